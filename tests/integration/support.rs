//! A scratch folder in which vbsweep sees no network, sensor, GPU, scheduler or settings of the machine.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const VBSWEEP: &str = env!("CARGO_BIN_EXE_vbsweep");

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn shared(path: &str) -> PathBuf {
    let root = std::env::var_os("VBSWEEP_SHARED").map_or(repository("../shared"), PathBuf::from);
    root.join(path)
        .canonicalize()
        .expect("this test needs the shared data; see docs/development.md")
}

pub struct Project {
    folder: tempfile::TempDir,
    /// `None` removes a variable.
    environment: Vec<(String, Option<String>)>,
    /// The script of the test cluster on which commands run.
    cluster: Option<PathBuf>,
    /// A script that sets a command up and then becomes it.
    wrapper: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no `{words}` in:\n{}", self.stderr);
        self
    }

    pub fn json(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub fn finish(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Project {
    pub fn new(grid: &str) -> Self {
        Self::inside(&std::env::temp_dir(), grid)
    }

    pub fn inside(parent: &Path, grid: &str) -> Self {
        let mut project = Self {
            folder: tempfile::tempdir_in(parent).unwrap(),
            environment: Vec::new(),
            cluster: None,
            wrapper: None,
        };
        for (name, folder) in [
            ("XDG_CONFIG_HOME", "config"),
            ("HF_HOME", "hub"),
            ("VBSWEEP_SYSFS", "sys"),
            ("VBSWEEP_STATE_DIR", "state"),
        ] {
            project.set(name, Some(project.path(folder).to_str().unwrap()));
        }
        let search_path = [project.path("bin"), repository("tests/fixtures/no-scheduler")]
            .map(|folder| folder.display().to_string())
            .join(":");
        project.set("PATH", Some(&format!("{search_path}:{}", std::env::var("PATH").unwrap())));
        project.set("HF_HUB_OFFLINE", Some("1"));
        project.set("CUDA_VISIBLE_DEVICES", Some(""));
        for name in ["HF_HUB_CACHE", "HF_TOKEN", "LD_LIBRARY_PATH", "LIBTORCH", "VBSWEEP_TRAINER"] {
            project.set(name, None);
        }
        project.write("grid.yaml", grid);
        project
    }

    /// A sweep whose command is `script`, with the values of `x` as its `$1`.
    pub fn with_script(script: &str, values: &str, more: &str) -> Self {
        let project = Self::new(&format!(
            "name: s\ncommand: [bash, script.sh, '{{{{ x }}}}']\nmatrix: {{x: {values}}}\n{more}"
        ));
        project.write("script.sh", script);
        project
    }

    /// The cluster's user gets the folder, and a copy of the program in it.
    pub fn move_to_cluster(&mut self, script: PathBuf) {
        finish(Command::new("cp").arg(VBSWEEP).arg(self.path("vbsweep"))).exits(0);
        finish(Command::new("chown").arg("vbsweep:").arg(self.path(""))).exits(0);
        self.set("VBSWEEP_CLUSTER_USER", Some("vbsweep"));
        self.set("CUDA_VISIBLE_DEVICES", None);
        self.set("PATH", Some("/usr/bin:/bin"));
        self.cluster = Some(script);
    }

    /// Commands meet the stand-in for CUDA, which logs to `cuda.PID`.
    #[cfg(feature = "train")]
    pub fn with_cuda(mut self, cards: usize) -> Self {
        self.set("STAND_IN_COUNT", Some(&cards.to_string()));
        self.set("STAND_IN_LOG", Some("cuda"));
        self.set("LIBTORCH", std::env::var("LIBTORCH").ok().as_deref());
        // A real card takes this path for its convolutions.
        self.set("TORCH_CUDNN_V8_API_DISABLED", Some("0"));
        self.wrapper = Some(repository("tests/cuda/with-stand-in.sh"));
        self
    }

    pub fn set(&mut self, name: &str, value: Option<&str>) {
        self.environment.retain(|(known, _)| known != name);
        self.environment.push((name.to_owned(), value.map(str::to_owned)));
    }

    #[cfg(feature = "train")]
    pub fn use_the_real_hub(&mut self) {
        self.environment.retain(|(name, _)| !name.starts_with("HF_"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// A script that is found on the PATH before any program of that name. It notes its calls.
    pub fn stand_in(&self, name: &str, body: &str) {
        let path = format!("bin/{name}");
        self.write(&path, format!("#!/bin/bash\necho {name} \"$@\" >>calls\n{body}\n"));
        std::fs::set_permissions(self.path(&path), PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn sorted_lines(&self, name: &str) -> Vec<String> {
        let mut lines: Vec<String> = self.read(name).lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let script = self.cluster.as_deref().or(self.wrapper.as_deref());
        let mut command = Command::new(script.unwrap_or(Path::new(program)));
        command.args(self.wrapper.iter().map(|_| program));
        if self.cluster.is_some() {
            command.args(["exec", if program == VBSWEEP { "./vbsweep" } else { program }]);
        }
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null());
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    pub fn vbsweep(&self, arguments: &[&str]) -> Output {
        finish(&mut self.command(VBSWEEP, arguments))
    }

    pub fn start(&self, program: &str, arguments: &[&str]) -> Child {
        self.command(program, arguments)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    }

    /// `vbsweep run`, which must exit with `code`; gives the table.
    #[track_caller]
    pub fn run(&self, options: &[&str], code: i32) -> Vec<Value> {
        self.vbsweep(&[&["run", "grid.yaml", "--json"], options].concat()).exits(code).json()
    }

    #[track_caller]
    pub fn rows(&self) -> Vec<Value> {
        self.vbsweep(&["collect", "--json"]).exits(0).json()
    }
}

/// One column, as in "done failed done"; an unknown value is `-`.
pub fn column(rows: &[Value], name: &str) -> String {
    let cell =
        |row: &Value| match row.get(name).unwrap_or_else(|| panic!("no column {name} in {row}")) {
            Value::Null => "-".to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
    rows.iter().map(cell).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn number(row: &Value, name: &str) -> f64 {
    row[name].as_f64().unwrap_or_else(|| panic!("{name} is not a number in {row}"))
}

pub fn run_file(row: &Value, name: &str) -> String {
    format!(
        "sweeps/{}/runs/{}/{name}",
        row["sweep"].as_str().unwrap(),
        row["run_id"].as_str().unwrap()
    )
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !holds() {
        assert!(Instant::now() < deadline, "waited five minutes in vain");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn signal(child: &Child, signal: nix::sys::signal::Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id() as i32), signal).unwrap();
}

/// A grid for the tiny model on the demo's texts, with `parameters` added in flow style.
pub fn tiny_grid(parameters: &str, more: &str) -> String {
    let (model, dataset) = (repository("tests/fixtures/tiny/model"), repository("configs/demo"));
    format!(
        "name: s\nparameters: {{model: {model:?}, dataset: {dataset:?}, threads: 1, {parameters}}}\n{more}"
    )
}

pub fn csv_rows(text: &str) -> Vec<std::collections::BTreeMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

/// Several columns of one row, as in "measured mixed -".
pub fn cells(row: &Value, names: &[&str]) -> String {
    names.iter().map(|name| column(std::slice::from_ref(row), name)).collect::<Vec<_>>().join(" ")
}

/// Red, green and blue noise in `images/train` and `images/val`, and a grid for the tiny ResNet on it.
#[cfg(feature = "train")]
pub fn with_images(parameters: &str, more: &str) -> Project {
    let model = repository("tests/fixtures/tiny-resnet/model");
    let project = Project::new(&format!(
        "name: s\nparameters: {{model: {model:?}, dataset: ./images, image_size: 16, threads: 1, warmup: 0 steps, {parameters}}}\n{more}"
    ));
    for (split, count) in [("train", 12), ("val", 5)] {
        for (colour, class) in ["red", "green", "blue"].into_iter().enumerate() {
            std::fs::create_dir_all(project.path(&format!("images/{split}/{class}"))).unwrap();
            for number in 0..count {
                let picture = image::RgbImage::from_fn(24 + number, 32 - number, |x, y| {
                    let mut pixel =
                        [3, 5, 7].map(|step| (x * step + y * number + count) as u8 % 128);
                    pixel[colour] += 120;
                    image::Rgb(pixel)
                });
                let extension = ["JPEG", "png", "bmp"][number as usize % 3];
                picture
                    .save(
                        project.path(&format!("images/{split}/{class}/it's {number}.{extension}")),
                    )
                    .unwrap();
            }
        }
    }
    project
}

/// The DistilBERT study's caps and clocks.
pub const LIMITS: &str = "power_cap,gpu_clock,duration_s,energy_wh
100%,100%,1400,544\n100%,85%,1600,420\n100%,70%,1850,360\n85%,100%,1400,525\n70%,100%,1500,500\n50%,100%,1700,401\n";

/// 400 made-up runs in the shape of the Cali3 grid. Only batch size and accumulation matter, beside 1% of noise.
pub fn four_hundred_runs() -> String {
    let mut text = "batch_size,precision,workers,tpu_cores,gradient_accumulation,accuracy,duration_s,gpu_energy_wh,gpu_energy_basis,cpu_energy_wh,cpu_energy_basis,gpu_model\n".to_owned();
    for run in 0..400_u32 {
        let (batch, accumulation) = (run / 100, run % 5);
        let noise = |salt: f64| 1.0 + 0.01 * (f64::from(run * run) * salt).sin();
        let seconds = f64::from(1500 - 100 * batch - 30 * accumulation) * noise(1.0);
        let accuracy = 0.944 - 0.001 * f64::from(batch * accumulation) * noise(2.0);
        let (precision, workers, cores) =
            (["fp32", "fp16"][run as usize / 50 % 2], 1 << (run / 10 % 5), run / 5 % 2 * 512);
        let (gpu, cpu) = (seconds * 0.3 * noise(3.0), seconds * 0.04);
        text += &format!(
            "{},{precision},{workers},{cores},{},{accuracy},{seconds},{gpu},measured,{cpu},modelled,L40\n",
            8 << batch,
            1 << accumulation
        );
    }
    text
}

/// A folder with the table `runs.csv`.
pub fn with_table(text: &str) -> Project {
    let project = Project::new("");
    project.write("runs.csv", text);
    project
}

/// A list of numbers in JSON, to `digits` decimals.
pub fn rounded(rows: &Value, name: &str, digits: usize) -> String {
    let cell = |row: &Value| {
        row[name].as_f64().map_or("-".to_owned(), |figure| format!("{figure:.digits$}"))
    };
    Vec::from_iter(rows.as_array().unwrap().iter().map(cell)).join(" ")
}
