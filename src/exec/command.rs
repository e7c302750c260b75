//! Runs the user's own program, under the supervisor's profiler.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result, ensure};

use super::Task;
use super::children::Children;
use super::metrics::MetricsFile;
use crate::run::Launch;
use crate::run::journal::Event;
use crate::run::status::{Status, Verdict};

pub fn run(task: &Task<'_>, arguments: &[String]) -> Result<Verdict> {
    let (program, arguments) = arguments.split_first().context("the command is empty")?;
    let workdir = task.workdir();
    ensure!(
        workdir.is_dir(),
        "the command's folder {} is not there on this node",
        workdir.display()
    );
    let processes = match task.terms.launch {
        Launch::Once | Launch::PerNode => 1,
        Launch::PerRank => task.run.count("ranks").unwrap_or(task.gpus.cards.len() as u64).max(1),
    };
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|socket| socket.local_addr())
        .context("cannot find a free port")?
        .port();
    let metrics_path = task.claim.attempt.folder().join("metrics.jsonl");
    let mut metrics = MetricsFile::create(&metrics_path, &task.journal)?;

    let profiler = task.start_profiler()?;
    let mut children = Children::new();
    for rank in 0..processes {
        let mut command = task.command(program.as_ref())?;
        command.args(arguments).current_dir(&workdir);
        let numbers = [
            ("RANK", rank),
            ("LOCAL_RANK", rank),
            ("WORLD_SIZE", processes),
            ("LOCAL_WORLD_SIZE", processes),
            ("MASTER_PORT", port.into()),
        ];
        command.envs(numbers.map(|(name, number)| (name, number.to_string())));
        command
            .env("MASTER_ADDR", Ipv4Addr::LOCALHOST.to_string())
            .env("VBSWEEP_METRICS", &metrics_path);
        command
            .env("VBSWEEP_RUN_DIR", task.sweep.run_folder(&task.run.run_id).0)
            .env("VBSWEEP_RUN_ID", task.run.run_id.as_str());
        children.spawn(&mut command)?;
    }
    let ending = children.wait(task, |_| metrics.read(&profiler));
    let read = metrics.finish(&profiler);
    task.journal.finish_profiler(profiler)?;
    read.context("cannot keep the run's metrics")?;
    if task.gpus.cards.is_empty() {
        task.journal.append(&Event::PeakMemoryMib(ending.peak_kib as f64 / 1024.0))?;
    }
    // A program that was told to stop has not done its work, whatever its exit status.
    Ok(ending.stopped.or(ending.failure).unwrap_or(Status::Done.into()))
}
