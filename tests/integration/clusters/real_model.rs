//! The real DistilBERT, stopped and requeued by the real schedulers.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{Scheduler, Site};
use crate::support::{Project, column, finish, number, repository, run_file, wait_until};

on_both!(a_distilbert_run_that_is_signalled_mid_epoch_resumes_and_ends_like_an_unbroken_one);

/// Hard links where possible. The cluster's user cannot enter root's home, and has no network.
fn share(from: &Path, to: &Path) {
    let line = "cp -rLl \"$0\" \"$1\" 2>/dev/null || { rm -rf \"$1\"; cp -rL \"$0\" \"$1\"; }";
    finish(Command::new("bash").args(["-c", line]).args([from, to])).exits(0);
}

fn a_distilbert_run_that_is_signalled_mid_epoch_resumes_and_ends_like_an_unbroken_one(
    scheduler: Scheduler,
) {
    let grid = "parameters: {model: ./model, dataset: ./demo, gpus: 0, threads: 1, epochs: 1}\nmatrix: {workers: [1, 2]}\nresources: {setup: ['export LD_LIBRARY_PATH=$(echo LIBRARIES/*/lib | tr \" \" :)']}";
    let site = Site::new(scheduler, grid, "");
    let project = &site.project;
    project.write(
        "grid.yaml",
        project.read("grid.yaml").replace("LIBRARIES", project.path("libraries").to_str().unwrap()),
    );
    let mut fetcher = Project::new("");
    fetcher.use_the_real_hub();
    fetcher.vbsweep(&["generate", repository("configs/demo.yaml").to_str().unwrap()]).exits(0);
    let manifest: Value = serde_json::from_str(&fetcher.read("sweeps/demo/sweep.json")).unwrap();
    share(
        Path::new(manifest["inputs"][0]["input"]["files"][0].as_str().unwrap()).parent().unwrap(),
        &project.path("model"),
    );
    share(&repository("configs/demo"), &project.path("demo"));
    share(Path::new(env!("CARGO_BIN_EXE_vbsweep-train")), &project.path("vbsweep-train"));
    let libtorch = std::path::PathBuf::from(std::env::var_os("LIBTORCH").expect("set by make"));
    std::fs::create_dir(project.path("libraries")).unwrap();
    share(&libtorch, &project.path("libraries/torch"));
    if libtorch.with_file_name("nvidia").exists() {
        share(&libtorch.with_file_name("nvidia"), &project.path("libraries/nvidia"));
    }

    project.vbsweep(&["generate", "grid.yaml"]).exits(0);
    project.vbsweep(&["submit"]).exits(0);
    let first = project.rows().remove(0);
    wait_until(|| {
        project.read(&run_file(&first, "attempt-1/journal-0.jsonl")).matches("\"train\"").count()
            >= 2
    });
    site.warn(&project.rows()[0]);
    let rows = site.wait_for("done done");
    assert_eq!((column(&rows, "attempts"), column(&rows, "steps")), ("2 1".into(), "20 20".into()));
    let log = project.read(&run_file(&first, "attempt-2/log.txt"));
    assert!((1..20).any(|step| log.contains(&format!("resumed at step {step} "))), "{log}");
    for name in ["train_loss", "eval_loss", "accuracy"] {
        assert_eq!(rows[0][name], rows[1][name], "{name}");
    }
    assert!(number(&rows[0], "wasted_energy_wh") > 0.0, "{}", rows[0]);
    // It goes only after the record is safe.
    wait_until(|| !project.path(&run_file(&first, "checkpoint")).exists());
}
