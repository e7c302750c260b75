fn main() -> std::process::ExitCode {
    vbsweep::internal::main()
}
