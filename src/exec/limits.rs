//! Holds a run's GPU limits, and puts back what was there.
//!
//! Limits outlive the process that set them. So what to put back is first written to a file of
//! the node, and every later run on that card undoes what a killed one has left.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::energy::controls::{Card, Clocks, GpuControl, Limits};
use crate::run::Format;
use crate::run::journal::{Event, Journal};
use crate::run::status::{Life, ProcessId, Status, Verdict};
use crate::store::{files, liveness};

/// How to undo the limits on one card.
#[derive(Debug, Serialize, Deserialize)]
struct Undo {
    format: Format,
    holder: Option<ProcessId>,
    /// The cap that was found, in milliwatts.
    power_limit: Option<u32>,
    locked: Clocks,
}

/// `VBSWEEP_STATE_DIR` is for sites that give each job a private /var/tmp.
fn undo_file(uuid: &str) -> Result<PathBuf> {
    let user = std::fs::metadata("/proc/self")?.uid();
    let folder = std::env::var_os("VBSWEEP_STATE_DIR")
        .map_or_else(|| format!("/var/tmp/vbsweep-{user}").into(), PathBuf::from);
    let is_own = folder.metadata().map_or(true, |metadata| metadata.uid() == user);
    ensure!(
        is_own,
        "{} belongs to another user; name a folder of your own in VBSWEEP_STATE_DIR",
        folder.display()
    );
    Ok(folder.join(format!("{}.json", uuid.replace('/', "_"))))
}

/// Whether a killed run has left limits on the card.
pub fn is_left_over(uuid: &str) -> bool {
    let undo = undo_file(uuid).and_then(|file| files::read_json::<Undo>(&file)).ok().flatten();
    undo.is_some_and(|undo| {
        undo.holder.is_none_or(|holder| liveness::process_life(&holder) != Life::Alive)
    })
}

fn undo(uuid: &str, control: &GpuControl) -> Result<()> {
    let file = undo_file(uuid)?;
    let Some(undo) = files::read_json::<Undo>(&file)? else { return Ok(()) };
    let mut card = Card::open(uuid, control)?;
    let power = undo.power_limit.map_or(Ok(()), |limit| card.set_power_limit(limit));
    card.unlock(undo.locked).and(power)?;
    Ok(std::fs::remove_file(file)?)
}

/// Dropping it also puts the limits back, but only `release` says whether that worked.
pub struct HeldLimits<'a> {
    control: &'a GpuControl,
    changed: Vec<&'a str>,
    /// In milliwatts, as read back.
    caps: Vec<(&'a str, u32)>,
    locks: BTreeMap<String, Clocks>,
    /// The job step for whose sake Slurm holds the clocks.
    step: Option<Child>,
}

impl<'a> HeldLimits<'a> {
    /// A limit that cannot be set is an error: an uncapped run must never be labelled capped.
    pub fn apply(
        limits: &Limits,
        cards: &'a [String],
        control: &'a GpuControl,
        journal: &Journal,
    ) -> Result<Self> {
        for uuid in cards {
            if is_left_over(uuid) {
                undo(uuid, control).with_context(|| {
                    format!("a killed run left limits on {uuid}, and they cannot be undone")
                })?;
            }
            ensure!(!undo_file(uuid)?.exists(), "another run holds limits on {uuid}");
        }
        let mut held = Self {
            control,
            changed: Vec::new(),
            caps: Vec::new(),
            locks: BTreeMap::new(),
            step: None,
        };
        if limits.is_empty() {
            return Ok(held);
        }
        ensure!(!cards.is_empty(), "a power cap or a clock needs a GPU, and the run has none");
        for uuid in cards {
            held.limit(uuid, limits).with_context(|| format!("cannot set the limits of {uuid}"))?;
        }
        if control.gpu_freq {
            held.hold_with_slurm().context("cannot set the clocks through Slurm")?;
        }
        journal.append(&Event::Locks(held.locks.clone())).context("cannot write the journal")?;
        Ok(held)
    }

    fn limit(&mut self, uuid: &'a str, limits: &Limits) -> Result<()> {
        let mut card = Card::open(uuid, self.control)?;
        let (power, clocks) = card.targets(limits)?;
        let locked = if self.control.gpu_freq { Clocks::default() } else { clocks };
        let file = undo_file(uuid)?;
        file.parent().map_or(Ok(()), |folder| {
            std::fs::DirBuilder::new().recursive(true).mode(0o755).create(folder)
        })?;
        let power_limit = power.map(|_| card.power_limit()).transpose()?;
        let note = |locked| {
            files::write_json(
                &file,
                &Undo { format: Format, holder: liveness::this_process(), power_limit, locked },
            )
        };
        note(Clocks::default())?;
        self.changed.push(uuid);
        power.map_or(Ok(()), |milliwatts| card.set_power_limit(milliwatts))?;
        self.caps.extend(power.map(|_| card.power_limit()).transpose()?.map(|cap| (uuid, cap)));
        note(locked)?;
        card.lock(locked).inspect_err(|_| {
            // Whoever may not lock may not unlock either, and must not leave a debt that blocks later runs.
            let _ = (card.unlock(locked), note(Clocks::default()));
        })?;
        self.locks.extend((clocks != Clocks::default()).then(|| (uuid.to_owned(), clocks)));
        Ok(())
    }

    /// `--gpu-freq` lasts as long as a step, so an idle step runs beside the program. Slurm
    /// resets the clocks when that ends, which it does with its input, even after a SIGKILL.
    fn hold_with_slurm(&mut self) -> Result<()> {
        let Some(clocks) = self.locks.values().next() else { return Ok(()) };
        let settings = clocks
            .graphics_mhz
            .map(|mhz| mhz.to_string())
            .into_iter()
            .chain(clocks.memory_mhz.map(|mhz| format!("memory={mhz}")));
        let node = std::env::var("SLURMD_NODENAME").context("this is no Slurm job")?;
        let mut srun = Command::new("srun");
        srun.args([
            "--nodes=1",
            "--ntasks=1",
            "--overlap",
            &format!("--nodelist={node}"),
            &format!("--gpu-freq={}", Vec::from_iter(settings).join(",")),
        ]);
        srun.args(["sh", "-c", "echo started; exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0);
        let step = self.step.insert(srun.spawn().context("cannot run `srun`")?);
        let mut lines =
            BufReader::new(step.stdout.as_mut().context("no pipe")?).lines().map_while(Result::ok);
        ensure!(lines.any(|line| line.ends_with("started")), "`srun` failed; see the job's log");
        for (uuid, clocks) in &self.locks {
            if !Card::open(uuid, self.control)?
                .gets_application_clocks(*clocks, Duration::from_secs(3))
            {
                bail!("{uuid} did not take them; Slurm needs its NVML plugin for that");
            }
        }
        Ok(())
    }

    fn put_back(&mut self) -> Vec<String> {
        if let Some(mut step) = self.step.take() {
            drop(step.stdin.take());
            let _ = step.wait();
        }
        let failure = |uuid: &str| {
            undo(uuid, self.control)
                .err()
                .map(|error| format!("the limits of {uuid} could not be put back: {error:#}"))
        };
        std::mem::take(&mut self.changed).into_iter().filter_map(failure).collect()
    }

    /// Gives a failure if a limit has not held. What cannot be put back is noted,
    /// but costs the run nothing: its figures are right.
    pub fn release(mut self, journal: &Journal) -> Option<Verdict> {
        let cap_now =
            |uuid| Card::open(uuid, self.control).and_then(|card| card.power_limit()).ok();
        let changed = self
            .caps
            .iter()
            .find(|(uuid, cap)| cap_now(uuid).is_some_and(|now| now != *cap))
            .copied();
        for failure in self.put_back() {
            let _ = journal.append(&Event::Note(failure));
        }
        if let Some((uuid, _)) = changed {
            return Some(
                Status::Failed
                    .because(format!("the power cap of {uuid} was changed during the run")),
            );
        }
        let seen = (!self.locks.is_empty())
            .then(|| journal.summary().ok()?.measurement.usage(|_| true))??
            .cards;
        let (uuid, (top, lock)) = self
            .locks
            .iter()
            .find_map(|(uuid, lock)| Some((uuid, lock.passed_by(seen.get(uuid)?)?)))?;
        Some(
            Status::Failed
                .because(format!("{uuid} ran at {top} MHz, above its lock of {lock} MHz")),
        )
    }
}

impl Drop for HeldLimits<'_> {
    fn drop(&mut self) {
        self.put_back();
    }
}
