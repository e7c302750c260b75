//! What the supervisors of a job on several nodes say to each other.
//!
//! The lines travel through srun's or oarsh's standard streams, not through the shared file
//! system, where a new file can take a minute to show on another node.

use std::io::{BufRead, Write};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::watch::Halt;
use crate::run::status::Verdict;

/// Tells a message from what `setup` lines and login scripts print.
const PREFIX: &str = "@vbsweep ";

/// One node's part in a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Node {
    pub index: usize,
    pub count: usize,
    pub in_job: bool,
    /// The job's cards here, if the scheduler lists them.
    pub gpus: Vec<u32>,
    pub master_address: String,
    pub master_port: u16,
}

impl Node {
    /// This node's part of `total` things, numbered over all nodes. Earlier nodes take the remainder.
    pub fn share(&self, total: u64) -> Range<u64> {
        let start =
            |node: u64| node * (total / self.count as u64) + node.min(total % self.count as u64);
        start(self.index as u64)..start(self.index as u64 + 1)
    }
}

/// From the first node.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Order {
    /// `position` is the run's, in the submission.
    Begin {
        position: usize,
        attempt: u32,
        node: Node,
    },
    Go,
    Halt(Halt),
    Finish,
}

/// To the first node, in this order. `Ready` and `Exited` are left out when a node fails early.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Reply {
    Hello,
    Ready,
    Exited(Verdict),
    /// The journal is closed; with the error, if the node could not do its part.
    Closed(Option<String>),
}

/// If the other side is gone, its reader finds that out.
pub fn send(out: &mut impl Write, message: &impl Serialize) {
    let line = format!("{PREFIX}{}\n", serde_json::to_string(message).unwrap_or_default());
    let _ = out.write_all(line.as_bytes()).and_then(|()| out.flush());
}

/// Reads until the stream ends. All but the messages goes to the job's log.
pub fn receive<T: DeserializeOwned>(stream: impl BufRead, mut deliver: impl FnMut(T)) {
    for line in stream.split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        match line.split_once(PREFIX).and_then(|(_, message)| serde_json::from_str(message).ok()) {
            Some(message) => deliver(message),
            None => drop(writeln!(std::io::stderr(), "{line}")),
        }
    }
}
