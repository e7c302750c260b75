//! One attempt at one run on one node, ready to start its program.

use std::ffi::OsStr;
use std::fs::File;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};

use super::Supervisor;
use super::children::TICK;
use super::devices::{self, Gpus};
use super::protocol::Node;
use super::signals::Stop;
use super::watch::Team;
use crate::energy::{Profiler, Sensors};
use crate::run::journal::{Event, Journal};
use crate::run::{Format, Run};
use crate::store::attempt::Attempt;
use crate::store::submission::Terms;
use crate::store::sweep::Sweep;

pub struct Files {
    journal: Journal,
    log: File,
}

impl Files {
    pub fn open(attempt: &Attempt, node: usize) -> Result<Self> {
        let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let journal = Journal::open(&attempt.journal(node)).context("cannot open the journal")?;
        journal
            .append(&Event::Opened { format: Format, host })
            .context("cannot write the journal")?;
        let log = File::options()
            .create(true)
            .append(true)
            .open(attempt.log(node))
            .context("cannot open the log")?;
        Ok(Self { journal, log })
    }
}

pub struct Task<'a> {
    pub run: &'a Run,
    pub terms: &'a Terms,
    pub sweep: &'a Sweep,
    pub attempt: &'a Attempt,
    pub node: Node,
    pub team: &'a dyn Team,
    pub stop: &'a Stop,
    pub journal: Journal,
    pub gpus: Gpus,
    log: File,
}

impl Supervisor {
    pub(super) fn task<'a>(
        &'a self,
        run: &'a Run,
        attempt: &'a Attempt,
        files: Files,
        node: Node,
        team: &'a dyn Team,
    ) -> Result<Task<'a>> {
        let asked = run.count("gpus").map(|gpus| node.share(gpus).count() as u64);
        let gpus = devices::choose(asked, node.in_job, &node.gpus)?;
        Ok(Task {
            run,
            terms: &self.submission.header.terms,
            sweep: &self.sweep,
            attempt,
            node,
            team,
            stop: &self.stop,
            journal: files.journal,
            gpus,
            log: files.log,
        })
    }
}

impl Task<'_> {
    /// `program`, in the container if there is one, with the run's own cards and its log.
    pub fn command(&self, program: &OsStr) -> Result<Command> {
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

    /// Waits for the cool-down and the other nodes, then measures this process and its children.
    pub fn start_profiler(&self) -> Result<Profiler> {
        let profiling = &self.terms.profiling;
        let cool = Instant::now()
            + profiling.cooldown.map(|cooldown| cooldown.duration()).unwrap_or_default();
        while Instant::now() < cool && self.team.halt().is_none() {
            std::thread::sleep(TICK);
        }
        let mut sensors = Sensors::discover(&self.gpus.cards);
        sensors.probe(&profiling.require);
        sensors.require(&profiling.require)?;
        self.team.ready()?;
        self.journal.start_profiler(sensors, profiling, true)
    }
}
