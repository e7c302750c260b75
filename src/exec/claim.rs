//! Holds a run: creates its next attempt, and keeps that attempt's heartbeat going.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;

use anyhow::Result;

use crate::run::Format;
use crate::run::status::{HEARTBEAT_INTERVAL, Owner, Status};
use crate::scheduler;
use crate::store::attempt::{Attempt, RunFolder};
use crate::store::submission::Terms;
use crate::store::{liveness, state};
use crate::units::Timestamp;

/// Dropping it marks the attempt as ended.
pub struct Claim {
    pub attempt: Attempt,
    pub owner: Owner,
    superseded: Arc<AtomicBool>,
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Claim {
    /// The inner error is the status of a run that needs no attempt now.
    pub fn take(folder: &RunFolder, terms: &Terms) -> Result<Result<Self, Status>> {
        let state = state::of_run(folder);
        if matches!(state.verdict.status, Status::Done | Status::Running) {
            return Ok(Err(state.verdict.status));
        }
        let job =
            scheduler::by_name(&terms.scheduler).and_then(|scheduler| scheduler.current_job());
        let owner = Owner {
            format: Format,
            host: nix::unistd::gethostname()?.to_string_lossy().into_owned(),
            process: liveness::this_process(),
            reserved_nodes: terms.resources.exclusive && job.is_some(),
            job,
            cluster: terms.cluster.clone(),
            started_at: Timestamp::now(),
            heartbeat_at: Timestamp::now(),
            ended: false,
        };
        let Some(attempt) = folder.claim(state.attempts + 1, &owner)? else {
            return Ok(Err(Status::Running));
        };
        let claim = Self::beating(attempt, owner);
        // The predecessor may have published between the first look and the claim.
        let is_done = folder
            .record()
            .is_ok_and(|record| record.is_some_and(|record| record.verdict.status == Status::Done));
        Ok(if is_done { Err(Status::Done) } else { Ok(claim) })
    }

    fn beating(attempt: Attempt, owner: Owner) -> Self {
        let superseded = Arc::new(AtomicBool::new(false));
        let (stop, stopped) = mpsc::channel();
        let (held, mut beat, flag) = (attempt.clone(), owner.clone(), superseded.clone());
        let thread = std::thread::spawn(move || {
            while !beat.ended {
                beat.ended =
                    stopped.recv_timeout(HEARTBEAT_INTERVAL) != Err(RecvTimeoutError::Timeout);
                beat.heartbeat_at = Timestamp::now();
                // A missed beat is no reason to stop a run; the next may get through.
                let _ = held.write_owner(&beat);
                flag.store(held.is_superseded(), Ordering::Relaxed);
            }
        });
        Self { attempt, owner, superseded, heartbeat: Some((stop, thread)) }
    }

    pub fn is_superseded(&self) -> bool {
        self.superseded.load(Ordering::Relaxed)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.heartbeat.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
