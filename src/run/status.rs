//! A run's status, as one pure function of what its folder and the scheduler say.
//!
//! Only a record proves that a run is done. Silence proves nothing until the heartbeat has
//! stopped for far longer than a slow file system or a wrong clock could explain.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Format;
use crate::units::Timestamp;

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(20);
const HEARTBEAT_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Done,
    Running,
    Pending,
    Failed,
    Timeout,
    OutOfMemory,
    Interrupted,
    Cancelled,
    Paused,
    Pruned,
}

impl Status {
    /// `out_of_memory` for the words in which CUDA, Python and C++ say so; else `failed`.
    pub fn of_error(message: &str) -> Self {
        let signs = ["out of memory", "MemoryError", "can't allocate memory", "bad_alloc"];
        if signs.iter().any(|sign| message.contains(sign)) {
            Self::OutOfMemory
        } else {
            Self::Failed
        }
    }

    pub fn because(self, reason: impl Into<String>) -> Verdict {
        Verdict { status: self, reason: Some(reason.into()) }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub status: Status,
    pub reason: Option<String>,
}

impl From<Status> for Verdict {
    fn from(status: Status) -> Self {
        Self { status, reason: None }
    }
}

/// The `owner` file: who holds an attempt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub format: Format,
    pub host: String,
    pub process: Option<ProcessId>,
    pub job: Option<JobId>,
    pub cluster: String,
    pub reserved_nodes: bool,
    pub started_at: Timestamp,
    /// In the file and not its modification time, which copying a folder would renew.
    pub heartbeat_at: Timestamp,
    pub ended: bool,
}

/// Names one process for ever, although process numbers are used again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    /// The boot and the process namespace.
    pub scope: String,
    pub pid: i32,
    pub start_ticks: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobId {
    pub scheduler: String,
    pub id: String,
    /// Slurm gives a requeued job its old id.
    pub restarts: u32,
}

/// What the process table or the scheduler says of an attempt's owner.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Life {
    Alive,
    Ended(Verdict),
    Unknown,
}

#[derive(Debug, Clone, Copy)]
pub enum RecordEvidence<'a> {
    Missing,
    Unreadable(&'a str),
    Written { attempt: u32, verdict: &'a Verdict },
}

#[derive(Debug, Clone, Copy)]
pub struct AttemptEvidence<'a> {
    pub number: u32,
    pub owner: Option<&'a Owner>,
    /// The user asked for the run again, and its record was set aside.
    pub retired: bool,
    /// From the journal.
    pub failure: Option<&'a Verdict>,
    pub life: &'a Life,
}

pub fn status(
    record: RecordEvidence<'_>,
    latest: Option<AttemptEvidence<'_>>,
    now: Timestamp,
) -> Verdict {
    if let RecordEvidence::Written { attempt, verdict } = record
        && (verdict.status == Status::Done || latest.is_none_or(|latest| latest.number <= attempt))
    {
        return verdict.clone();
    }
    let damaged = match record {
        RecordEvidence::Unreadable(why) => Some(Status::Failed.because(why)),
        _ => None,
    };
    let Some(attempt) = latest.filter(|attempt| !attempt.retired) else {
        return damaged.unwrap_or(Status::Pending.into());
    };
    let number = attempt.number;
    let ending = match (attempt.owner, attempt.life) {
        (None, _) => Status::Interrupted.because(format!("attempt {number} has no readable owner")),
        (Some(owner), _) if owner.ended => Status::Interrupted
            .because(format!("attempt {number} ended, but record.json is missing")),
        (_, Life::Ended(verdict)) => verdict.clone(),
        (Some(owner), Life::Unknown) if now.since(owner.heartbeat_at) > HEARTBEAT_PATIENCE => {
            Status::Interrupted.because(format!(
                "no sign of life from {} since {}",
                owner.host, owner.heartbeat_at
            ))
        }
        _ => return Status::Running.into(),
    };
    damaged.or_else(|| attempt.failure.cloned()).unwrap_or(ending)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp(10_000);

    fn owner(silent_for: u64) -> Owner {
        Owner {
            format: Format,
            host: "node7".into(),
            process: None,
            job: None,
            cluster: "slurm".into(),
            reserved_nodes: false,
            started_at: Timestamp(0),
            heartbeat_at: Timestamp(NOW.0 - silent_for),
            ended: false,
        }
    }

    fn second_attempt<'a>(owner: &'a Owner, life: &'a Life) -> AttemptEvidence<'a> {
        AttemptEvidence { number: 2, owner: Some(owner), retired: false, failure: None, life }
    }

    fn without_record(attempt: AttemptEvidence<'_>) -> Verdict {
        status(RecordEvidence::Missing, Some(attempt), NOW)
    }

    #[test]
    fn silence_means_running_until_the_heartbeat_has_long_stopped() {
        assert_eq!(
            without_record(second_attempt(&owner(599), &Life::Unknown)).status,
            Status::Running
        );
        let verdict = without_record(second_attempt(&owner(601), &Life::Unknown));
        assert_eq!(
            verdict,
            Status::Interrupted.because("no sign of life from node7 since 1970-01-01T02:36:39Z")
        );
    }

    #[test]
    fn a_process_seen_alive_keeps_its_run_after_the_laptop_slept() {
        assert_eq!(
            without_record(second_attempt(&owner(9000), &Life::Alive)).status,
            Status::Running
        );
    }

    #[test]
    fn the_scheduler_gives_the_cause_at_once_and_the_journal_a_better_one() {
        let timeout = Status::Timeout.because("Slurm says TIMEOUT");
        let (owner, life) = (owner(1), Life::Ended(timeout.clone()));
        let attempt = second_attempt(&owner, &life);
        assert_eq!(without_record(attempt), timeout);
        let failure = Status::OutOfMemory.because("CUDA out of memory");
        assert_eq!(without_record(AttemptEvidence { failure: Some(&failure), ..attempt }), failure);
    }

    #[test]
    fn a_new_attempt_outdates_a_failure_but_not_a_result() {
        let owner = owner(1);
        let with_record = |verdict: Verdict| {
            let record = RecordEvidence::Written { attempt: 1, verdict: &verdict };
            status(record, Some(second_attempt(&owner, &Life::Alive)), NOW).status
        };
        assert_eq!(with_record(Status::Failed.into()), Status::Running);
        assert_eq!(with_record(Status::Done.into()), Status::Done);
    }

    #[test]
    fn a_run_that_never_started_or_was_set_aside_is_pending() {
        assert_eq!(status(RecordEvidence::Missing, None, NOW).status, Status::Pending);
        let owner = owner(1);
        let retired = AttemptEvidence { retired: true, ..second_attempt(&owner, &Life::Unknown) };
        assert_eq!(without_record(retired).status, Status::Pending);
    }
}
