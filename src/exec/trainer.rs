//! Runs `vbsweep-train`, which profiles itself.
//!
//! Loading libtorch takes a second or more before the trainer's `main`. The supervisor measures
//! that stretch, and stops when the trainer reports that its own profiler runs.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, bail};

use super::children::{Children, Message};
use super::task::Task;
use crate::diagnostic::{Checked, Diagnostic};
use crate::run::job::{Checkpoints, Job, Report};
use crate::run::record::Fingerprint;
use crate::run::status::{Status, Verdict};
use crate::store::sweep::Manifest;
use crate::workload::inputs::{Input, Network, Request};

const NAME: &str = "vbsweep-train";

pub fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// `VBSWEEP_TRAINER`; or else beside this program, or on the PATH.
pub fn find() -> Checked<PathBuf> {
    if let Some(path) = std::env::var_os("VBSWEEP_TRAINER") {
        return Ok(path.into());
    }
    let beside = std::env::current_exe().ok().map(|program| program.with_file_name(NAME));
    beside.filter(|path| path.is_file()).or_else(|| on_path(NAME)).ok_or_else(|| {
        Diagnostic::new(format!("`{NAME}` is neither beside vbsweep nor on the PATH"))
            .help("build it with `make build`, or name it in VBSWEEP_TRAINER")
    })
}

pub(super) fn run(
    task: &Task<'_>,
    fingerprint: &mut Fingerprint,
    progress: &dyn Fn(Report),
) -> Result<Verdict> {
    let mut command = task.command(find()?.as_os_str())?;
    let mut inputs = Vec::new();
    for request in Request::all(task.run) {
        let input = resolve(&request, &task.sweep.manifest)?;
        fingerprint.add(&request.parameter, &input.version);
        inputs.push(input);
    }
    let [model, dataset] = &inputs[..] else { bail!("the run has no model or no data set") };
    let job = Job {
        version: crate::VERSION.to_owned(),
        parameters: task.run.parameters.clone(),
        model_folder: model.model_folder().to_owned(),
        train_files: dataset.files.clone(),
        eval_files: dataset.eval_files.clone(),
        gpus: task.gpus.cards.clone(),
        profiling: task.terms.profiling.clone(),
        journal: task.attempt.journal(0),
        trace: task.attempt.trace(0),
        checkpoints: Checkpoints {
            folder: task.sweep.run_folder(&task.run.run_id).checkpoint(),
            every: task.terms.resources.checkpoint_every(),
            attempt: task.attempt.number,
            conditions: fingerprint.digest(),
        },
    };
    let job_text = serde_json::to_vec(&job)?;

    let mut launch_profiler = Some(task.start_sampler()?);
    let mut children = Children::new();
    let mut child = children.spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let (mut input, output) =
        child.stdin.take().zip(child.stdout.take()).context("the trainer has no pipes")?;
    let sender = children.sender.clone();
    std::thread::spawn(move || {
        // If this fails the trainer has died, and its exit status will say why.
        let _ = std::io::Write::write_all(&mut input, &job_text);
        drop(input);
        for report in BufReader::new(output)
            .split(b'\n')
            .map_while(Result::ok)
            .filter_map(|line| serde_json::from_slice(&line).ok())
        {
            let _ = sender.send(Message::Report(report));
        }
    });
    let ending = children.wait(task, |report| match report {
        Some(Report::Measuring) => launch_profiler = None,
        Some(report) => progress(report),
        None => {}
    });
    drop(launch_profiler);

    let journal = task.journal.summary().context("cannot read the journal")?;
    Ok(match (ending.failure, ending.stopped) {
        (None, _) if !journal.measurement.torn => Status::Done.into(),
        (None, _) => Status::Failed.because("the trainer ended without finishing its journal"),
        (Some(failure), stopped) => stopped.or(journal.failure).unwrap_or(failure),
    })
}

/// The files on this node. They must be those that `generate` saw.
fn resolve(request: &Request, manifest: &Manifest) -> Result<Input> {
    let pinned = manifest.pinned(request);
    let find = |network| request.resolve(&manifest.grid_folder, network, pinned);
    let input = match find(Network::CacheOnly)? {
        Some(input) => input,
        None => find(Network::Allowed)
            .context("not in the cache; run `vbsweep generate` where there is a network")?
            .with_context(|| format!("{request} cannot be found"))?,
    };
    if pinned.is_some_and(|pinned| pinned.version != input.version) {
        bail!("{request} has changed since the sweep was generated; run `vbsweep generate` again");
    }
    Ok(input)
}
