//! Gathers the evidence on runs, and hands it to the one function that gives a status.

use rayon::prelude::*;

use super::attempt::{Attempt, RunFolder};
use super::liveness;
use crate::run::record::{Record, Work};
use crate::run::status::{AttemptEvidence, Life, Owner, RecordEvidence, Status, Verdict, status};
use crate::units::Timestamp;

#[derive(Debug)]
pub struct RunState {
    pub verdict: Verdict,
    /// The record, if the verdict is its own.
    pub record: Option<Record>,
    /// Otherwise the latest attempt, if it has not been set aside.
    pub open: Option<OpenAttempt>,
    pub attempts: u32,
}

/// An attempt that has published nothing.
#[derive(Debug)]
pub struct OpenAttempt {
    pub attempt: Attempt,
    pub owner: Option<Owner>,
    pub work: Work,
}

struct Evidence {
    record: Result<Option<Record>, String>,
    open: Option<OpenAttempt>,
    retired: bool,
    attempts: u32,
}

impl Evidence {
    fn gather(folder: &RunFolder) -> Self {
        let read_record = || folder.record().map_err(|error| format!("{error:#}"));
        let record = read_record();
        if let Ok(Some(done)) = &record
            && done.verdict.status == Status::Done
        {
            return Self { attempts: done.attempt, record, open: None, retired: false };
        }
        let Some(attempt) = folder.latest_attempt() else {
            return Self {
                attempts: record.iter().flatten().map(|record| record.attempt).sum(),
                record,
                open: None,
                retired: false,
            };
        };
        let (attempts, retired, owner) = (attempt.number, attempt.is_retired(), attempt.owner());
        // Again, after the owner: an attempt publishes before it says that it has ended.
        let record = read_record();
        let is_published = record.iter().flatten().any(|record| record.attempt >= attempts);
        let open = (!is_published).then(|| OpenAttempt { work: attempt.work(), owner, attempt });
        Self { record, open, retired, attempts }
    }

    fn living_owner(&self) -> Option<&Owner> {
        self.open.as_ref()?.owner.as_ref().filter(|owner| !owner.ended && !self.retired)
    }

    fn judge(self, life: &Life, now: Timestamp) -> RunState {
        let record = match &self.record {
            Ok(None) => RecordEvidence::Missing,
            Ok(Some(record)) => {
                RecordEvidence::Written { attempt: record.attempt, verdict: &record.verdict }
            }
            Err(why) => RecordEvidence::Unreadable(why),
        };
        let latest = self.open.as_ref().map(|open| AttemptEvidence {
            number: open.attempt.number,
            owner: open.owner.as_ref(),
            retired: self.retired,
            failure: open.work.nodes.iter().find_map(|node| node.failure.as_ref()),
            life,
        });
        let verdict = status(record, latest, now);
        let record = self
            .record
            .ok()
            .flatten()
            .filter(|_| self.open.is_none() || verdict.status == Status::Done);
        let open = self.open.filter(|_| record.is_none() && !self.retired);
        RunState { verdict, record, open, attempts: self.attempts }
    }
}

/// Gives `digest` the index and the state of each run, and returns what it makes of them.
/// Settled runs are digested as they are read, so that their records need not all be in memory.
pub fn survey<T: Send>(
    folders: &[RunFolder],
    digest: impl Fn(usize, RunState) -> T + Sync,
) -> Vec<T> {
    let now = Timestamp::now();
    let first_look = |(index, folder)| match Evidence::gather(folder) {
        evidence if evidence.living_owner().is_some() => Err(Box::new(evidence)),
        evidence => Ok(digest(index, evidence.judge(&Life::Unknown, now))),
    };
    let looks: Vec<Result<T, Box<Evidence>>> =
        folders.par_iter().enumerate().map(first_look).collect();
    let owners: Vec<&Owner> =
        looks.iter().filter_map(|look| look.as_ref().err()?.living_owner()).collect();
    let mut lives = liveness::lives(&owners).into_iter();
    let second_look = |(index, look): (usize, Result<T, Box<Evidence>>)| {
        look.unwrap_or_else(|earlier| {
            // The run may have ended well, or been taken over, while the scheduler was being asked.
            let (evidence, life) = (Evidence::gather(&folders[index]), lives.next());
            let life =
                life.filter(|_| evidence.attempts == earlier.attempts).unwrap_or(Life::Unknown);
            digest(index, evidence.judge(&life, now))
        })
    };
    looks.into_iter().enumerate().map(second_look).collect()
}

pub fn of_run(folder: &RunFolder) -> RunState {
    survey(std::slice::from_ref(folder), |_, state| state).remove(0)
}
