//! The supervisor. It claims a run, starts its program, and alone writes its record,
//! however the program ends.

mod children;
mod claim;
mod command;
mod devices;
pub mod local;
mod metrics;
pub mod signals;
pub mod trainer;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail};

use crate::energy::{Profiler, Sensors};
use crate::run::job::Report;
use crate::run::journal::{Event, Journal};
use crate::run::record::{Fingerprint, Record};
use crate::run::status::{Status, Verdict};
use crate::run::support::unsupported;
use crate::run::{Format, Run};
use crate::store::submission::{Submission, Terms};
use crate::store::sweep::Sweep;
use crate::units::Timestamp;
use claim::Claim;
use signals::Stop;

/// What the supervisor has to tell the user.
pub enum News<'a> {
    /// The run is done, or another supervisor holds it.
    Skipped(Status),
    Started {
        log: &'a Path,
    },
    Progress(Report),
    Ended(&'a Record),
    /// The run has no new record.
    Lost(&'a anyhow::Error),
}

pub struct Supervisor {
    pub sweep: Sweep,
    submission: Submission,
    stop: Stop,
    /// The line of `setup` or `stage` that failed, if one did.
    setup_failed: Option<String>,
}

impl Supervisor {
    pub fn new(submission_folder: &Path, setup_failed: Option<String>) -> Result<Self> {
        let stop = Stop::watch()?;
        let folder = std::path::absolute(submission_folder)?;
        let submission = Submission::read(&folder)?;
        let sweep = Sweep::open(folder.ancestors().nth(2).unwrap_or(&folder))?;
        Ok(Self { sweep, submission, stop, setup_failed })
    }

    /// Runs the job's runs in turn; one that fails does not stop the others. True if none failed.
    pub fn run_job(&self, index: usize, tell: &dyn Fn(&Run, News<'_>)) -> Result<bool> {
        let runs = self
            .submission
            .jobs()
            .nth(index)
            .with_context(|| format!("the submission has no job {index}"))?;
        let mut all_well = true;
        for run in runs {
            if self.stop.signal().is_some() {
                return Ok(false);
            }
            all_well &= self.supervise(run, &|news| tell(run, news)).unwrap_or_else(|error| {
                tell(run, News::Lost(&error));
                false
            });
        }
        Ok(all_well)
    }

    fn supervise(&self, run: &Run, tell: &dyn Fn(News<'_>)) -> Result<bool> {
        let terms = &self.submission.terms;
        let claim = match Claim::take(&self.sweep.run_folder(&run.run_id), terms)? {
            Ok(claim) => claim,
            Err(status) => {
                tell(News::Skipped(status));
                return Ok(true);
            }
        };
        tell(News::Started { log: &claim.attempt.log() });
        let mut fingerprint = terms.fingerprint();
        let outcome = self.carry_out(run, &claim, &mut fingerprint, tell);
        let record = Record {
            format: Format,
            vbsweep_version: crate::VERSION.to_owned(),
            run: run.clone(),
            attempt: claim.attempt.number,
            verdict: outcome.unwrap_or_else(|error| Status::Failed.because(format!("{error:#}"))),
            fingerprint,
            job_id: claim.owner.job.as_ref().map(|job| job.id.clone()),
            started_at: claim.owner.started_at,
            ended_at: Timestamp::now(),
            work: claim.attempt.work(),
            lost: claim.attempt.lost_before(),
        };
        if !claim.attempt.publish(&record)? {
            bail!(
                "a later attempt took the run over, so attempt {} publishes nothing",
                record.attempt
            );
        }
        tell(News::Ended(&record));
        Ok(record.verdict.status == Status::Done)
    }

    fn carry_out(
        &self,
        run: &Run,
        claim: &Claim,
        fingerprint: &mut Fingerprint,
        tell: &dyn Fn(News<'_>),
    ) -> Result<Verdict> {
        let terms = &self.submission.terms;
        let journal =
            Journal::open(&claim.attempt.journal(0)).context("cannot open the journal")?;
        journal
            .append(&Event::Opened { format: Format, host: claim.owner.host.clone() })
            .context("cannot write the journal")?;
        let log = File::options()
            .create(true)
            .append(true)
            .open(claim.attempt.log())
            .context("cannot open the log")?;
        if let Some(line) = &self.setup_failed {
            bail!("a line of `setup` or `stage` failed: {line}");
        }
        let wishes = unsupported(run, &terms.resources, &terms.profiling);
        if !wishes.is_empty() {
            bail!("this version of vbsweep does not support {}", wishes.join(", "));
        }
        let gpus = devices::choose(run.count("gpus"), claim.owner.job.is_some())?;
        let task =
            Task { run, terms, sweep: &self.sweep, claim, stop: &self.stop, journal, log, gpus };
        match &run.command {
            Some(arguments) => command::run(&task, arguments),
            None => trainer::run(&task, fingerprint, &|report| tell(News::Progress(report))),
        }
    }
}

/// One attempt at one run, ready to start its program.
struct Task<'a> {
    run: &'a Run,
    terms: &'a Terms,
    sweep: &'a Sweep,
    claim: &'a Claim,
    stop: &'a Stop,
    journal: Journal,
    log: File,
    gpus: devices::Gpus,
}

impl Task<'_> {
    fn workdir(&self) -> PathBuf {
        self.sweep.manifest.grid_folder.join(&self.terms.workdir)
    }

    /// `program`, in the container if there is one, with the run's own cards and its log.
    fn command(&self, program: &std::ffi::OsStr) -> Result<Command> {
        let mut words = self.terms.resources.container.iter().map(AsRef::as_ref).chain([program]);
        let mut command = Command::new(words.next().unwrap_or(program));
        command
            .args(words)
            .stdin(Stdio::null())
            .stdout(self.log.try_clone()?)
            .stderr(self.log.try_clone()?);
        command.envs(self.gpus.visible().map(|cards| ("CUDA_VISIBLE_DEVICES", cards)));
        if let Some(threads) = self.run.count("threads") {
            command
                .env("OMP_NUM_THREADS", threads.to_string())
                .env("MKL_NUM_THREADS", threads.to_string());
        }
        Ok(command)
    }

    /// Waits for the cool-down, then starts to measure this process and its children.
    fn start_profiler(&self) -> Result<Profiler> {
        let profiling = &self.terms.profiling;
        if let Some(cooldown) = profiling.cooldown {
            let end = Instant::now() + cooldown.duration();
            while Instant::now() < end && self.stop.signal().is_none() {
                std::thread::sleep(children::TICK);
            }
        }
        self.journal.start_profiler(Sensors::discover(&self.gpus.cards), profiling, true)
    }
}
