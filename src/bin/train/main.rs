//! `vbsweep-train`: fine-tunes one run's model under its own profiler. The supervisor starts it.

mod attention;
mod batch;
mod bridge;
mod checkpoint;
mod distilbert;
mod dropout;
mod epochs;
mod evaluation;
mod fit;
mod learner;
mod loader;
mod optimizer;
mod order;
#[cfg(test)]
mod parity;
mod schedule;
mod tokens;
mod weights;

use std::io::{IsTerminal, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use vbsweep::internal::{Event, Job, Journal, Report, Sampling, Sensors, Status};

use epochs::Ending;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn main() -> ExitCode {
    let argument = std::env::args_os().nth(1);
    if argument.is_some() || std::io::stdin().is_terminal() {
        let is_question = argument.is_some_and(|argument| {
            ["--version", "-V", "--help", "-h"].iter().any(|flag| argument == *flag)
        });
        let _ = writeln!(
            std::io::stdout(),
            "vbsweep-train {VERSION}, {} CUDA devices\nvbsweep starts this program: use `vbsweep run GRID`",
            tch::Cuda::device_count()
        );
        return ExitCode::from(if is_question { 0 } else { 2 });
    }
    match supervised() {
        Ok(Ending::Finished) => ExitCode::SUCCESS,
        Ok(Ending::Stopped) => ExitCode::FAILURE,
        Err(error) => {
            log(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn supervised() -> Result<Ending> {
    let job: Job = serde_json::from_reader(std::io::stdin().lock())
        .context("vbsweep-train takes its job from vbsweep: use `vbsweep run GRID`")?;
    ensure!(
        job.version == VERSION,
        "vbsweep is {} but vbsweep-train is {VERSION}; install both from one release",
        job.version
    );
    let journal = Journal::open(&job.journal)
        .with_context(|| format!("cannot open {}", job.journal.display()))?;
    // Checked again here: a container may hide a sensor that the supervisor can read.
    let sensors = Sensors::discover(&job.gpus);
    sensors.require(&job.profiling.require)?;
    let sampling = Sampling {
        interval: job.profiling.interval.duration(),
        with_descendants: false,
        trace: Some(job.trace.clone()),
    };
    let sampler = journal.start_sampler(sensors, &sampling)?;
    report(Report::Measuring);

    // tch turns libtorch's errors, such as running out of memory, into panics.
    let outcome = catch_unwind(AssertUnwindSafe(|| fit::fit(&job, &journal, &sampler)))
        .unwrap_or_else(|panic| {
            let message = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied())
                .unwrap_or("the trainer panicked");
            let from_libtorch = message
                .split_once("Torch(\"")
                .map_or(message, |(_, rest)| rest.split("\\n").next().unwrap_or(rest));
            Err(anyhow!("{from_libtorch}"))
        });
    let failure = match &outcome {
        Ok(Ending::Finished) => None,
        Ok(Ending::Stopped) => Some(Status::Interrupted.because("stopped by a signal")),
        Err(error) => {
            let reason = format!("{error:#}");
            Some(Status::of_error(&reason).because(reason.lines().next().unwrap_or_default()))
        }
    };
    let noted = failure.map_or(Ok(()), |failure| journal.append(&Event::Failure(failure)));
    let finished = journal.finish_sampler(sampler);
    let ending = outcome?;
    noted?;
    finished.map(|()| ending)
}

/// Training goes on even if nobody listens.
fn report(report: Report) {
    let _ = serde_json::to_string(&report).map(|line| writeln!(std::io::stdout(), "{line}"));
}

fn log(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
