//! Runs job scripts on this machine, as a scheduler would.
//!
//! Runs on different GPUs go side by side. CPU runs go one at a time unless `max_parallel` says
//! otherwise, so that none disturbs the time and energy of another.

use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::signals::Stop;
use crate::energy::cards;
use crate::run::Run;
use crate::store::submission::{Draft, Terms};
use crate::store::sweep::Sweep;

/// How the runs of one group share the machine.
pub struct Slots {
    /// The cards of each; none where the supervisor is left to choose.
    cards: Vec<Vec<String>>,
}

impl Slots {
    pub fn new(terms: &Terms, runs: &[Run]) -> Self {
        let most = terms.resources.max_parallel.map(|most| most as usize);
        let visible = cards::visible();
        let needed = runs
            .iter()
            .map(|run| {
                run.count("gpus").map_or(usize::from(visible.confirmed), |gpus| gpus as usize)
            })
            .max()
            .unwrap_or(0);
        let mut cards: Vec<Vec<String>> = match needed {
            0 => vec![Vec::new(); most.unwrap_or(1).min(runs.len())],
            _ => visible.cards.chunks_exact(needed).map(<[String]>::to_vec).collect(),
        };
        cards.truncate(most.unwrap_or(usize::MAX).min(runs.len()));
        Self { cards: if cards.len() > 1 { cards } else { vec![Vec::new()] } }
    }

    pub fn count(&self) -> usize {
        self.cards.len()
    }

    fn start(&self, slot: usize, script: &Path, job: usize, login_shell: bool) -> Result<Child> {
        let mut bash = Command::new("bash");
        // Standard output is kept for the results.
        bash.args(login_shell.then_some("-l"))
            .arg(script)
            .arg(job.to_string())
            .stdout(std::io::stderr());
        if !self.cards[slot].is_empty() {
            bash.env("CUDA_VISIBLE_DEVICES", self.cards[slot].join(","));
        }
        if self.count() > 1 {
            let threads =
                (std::thread::available_parallelism().map_or(1, usize::from) / self.count()).max(1);
            bash.arg("--no-progress").env(
                "OMP_NUM_THREADS",
                std::env::var("OMP_NUM_THREADS").unwrap_or(threads.to_string()),
            );
        }
        bash.spawn().context("cannot start bash")
    }

    /// Returns early when asked to stop, once the running jobs have written their records.
    pub fn run(&self, sweep: &Sweep, draft: &Draft, stop: &Stop) -> Result<()> {
        let script = std::path::absolute(draft.write(&sweep.root)?)?;
        let mut waiting = 0..draft.jobs;
        let mut running: Vec<Option<Child>> = self.cards.iter().map(|_| None).collect();
        let mut passed_on = false;
        loop {
            for (slot, child) in running.iter_mut().enumerate() {
                child.take_if(|child| !matches!(child.try_wait(), Ok(None)));
                if child.is_none() && stop.signal().is_none() {
                    *child = waiting
                        .next()
                        .map(|job| {
                            self.start(slot, &script, job, sweep.manifest.cluster.login_shell)
                        })
                        .transpose()?;
                }
            }
            if running.iter().all(Option::is_none) {
                return Ok(());
            }
            if let Some(signal) = stop.signal().filter(|_| !passed_on) {
                passed_on = true;
                for child in running.iter().flatten() {
                    let _ = kill(Pid::from_raw(child.id() as i32), signal);
                }
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
