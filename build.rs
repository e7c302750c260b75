//! Compiles the trainer's C++ bridge. Every flag is for `vbsweep-train` alone, so that
//! `vbsweep` starts on a login node that has no libtorch.

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    #[cfg(feature = "train")]
    trainer();
}

#[cfg(feature = "train")]
fn trainer() {
    use std::env;
    use std::path::PathBuf;

    let lib = PathBuf::from(env::var_os("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names libtorch"));
    let lib = lib.canonicalize().expect("libtorch has a lib folder");
    let include =
        env::var_os("LIBTORCH_INCLUDE").map_or(lib.join(".."), PathBuf::from).join("include");
    println!("cargo:rerun-if-env-changed=LIBTORCH_INCLUDE");
    for file in ["bridge.rs", "bridge.h", "bridge.cpp"] {
        println!("cargo:rerun-if-changed=src/bin/train/{file}");
    }
    cxx_build::bridge("src/bin/train/bridge.rs")
        .file("src/bin/train/bridge.cpp")
        .flag("-isystem")
        .flag(include)
        .std("c++17")
        .cargo_metadata(false)
        .compile("vbsweep_bridge");
    println!("cargo:rustc-link-search=native={}", env::var("OUT_DIR").expect("cargo sets OUT_DIR"));

    let link = |argument: &str| println!("cargo:rustc-link-arg-bin=vbsweep-train={argument}");
    // RPATH, not RUNPATH: it wins over the LD_LIBRARY_PATH of another torch's module.
    link(&format!("-Wl,--disable-new-dtags,-rpath,{}", lib.display()));
    if lib.join("libtorch_cuda.so").exists() {
        // No symbol of it is used, so the linker would drop it, and CUDA would look absent.
        link("-Wl,--push-state,--no-as-needed,-ltorch_cuda,--pop-state");
    }
}
