//! Slurm. `#SBATCH` lines are not shell: they have their own quoting, and paths expand `%`.

use std::collections::HashMap;
use std::process::Command;

use super::{Refusal, Scheduler, check_one_line, query, refuse};
use crate::run::settings::Resources;
use crate::run::status::{JobId, Life, Status};

pub struct Slurm;

/// A value as an `#SBATCH` line must spell it.
pub fn quote(value: &str) -> String {
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:,%+=@".contains(c)) {
        return value.to_owned();
    }
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

impl Scheduler for Slurm {
    fn name(&self) -> &'static str {
        "slurm"
    }

    fn extension(&self) -> &'static str {
        "sbatch"
    }

    fn template(&self) -> &'static str {
        include_str!("../../templates/slurm.sbatch.tera")
    }

    fn submit_command(&self) -> &'static str {
        "sbatch"
    }

    fn check(&self, resources: &Resources) -> Result<(), Refusal> {
        if resources.properties.is_some() {
            return refuse(
                "properties",
                "`properties` is for OAR",
                "under Slurm, use `constraint`",
            );
        }
        if !resources.types.is_empty() {
            return refuse("types", "`types` is for OAR", "under Slurm, use `qos` or `directives`");
        }
        check_one_line(resources)
    }

    fn refuse_path(&self, path: &str) -> Option<&'static str> {
        path.contains(|c: char| c == '\\' || c.is_control())
            .then_some("Slurm takes no backslash or line break in a log's path")
    }

    fn current_job(&self) -> Option<JobId> {
        let variable = |name| std::env::var(name).ok();
        let task = variable("SLURM_ARRAY_JOB_ID")
            .zip(variable("SLURM_ARRAY_TASK_ID"))
            .map(|(array, task)| format!("{array}_{task}"));
        let restarts =
            variable("SLURM_RESTART_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
        Some(JobId {
            scheduler: self.name().into(),
            id: task.or_else(|| variable("SLURM_JOB_ID"))?,
            restarts,
        })
    }

    fn lives(&self, jobs: &[&JobId]) -> HashMap<String, Life> {
        // Without `--jobs`: squeue fails on an id that it has forgotten.
        let queue = query(Command::new("squeue").args([
            "--noheader",
            "--array",
            "--states=all",
            "--me",
            "--format=%i|%T",
        ]));
        let mut lives = read_states(&queue.unwrap_or_default());
        let forgotten: Vec<&str> =
            jobs.iter().map(|job| job.id.as_str()).filter(|id| !lives.contains_key(*id)).collect();
        if !forgotten.is_empty() {
            let history = query(Command::new("sacct").args([
                "--noheader",
                "--parsable2",
                "--allocations",
                "--format=JobID,State",
                "--jobs",
                &forgotten.join(","),
            ]));
            lives = read_states(&history.unwrap_or_default()).into_iter().chain(lives).collect();
        }
        lives
    }
}

/// Lines of `id|STATE`. A running job says nothing of its supervisor, so its heartbeat decides.
fn read_states(lines: &str) -> HashMap<String, Life> {
    let life = |line: &str| {
        let (id, state) = line.trim().split_once('|')?;
        let status = match state.split(' ').next()? {
            "TIMEOUT" | "DEADLINE" => Some(Status::Timeout),
            "OUT_OF_MEMORY" => Some(Status::OutOfMemory),
            "CANCELLED" => Some(Status::Cancelled),
            "FAILED" => Some(Status::Failed),
            "COMPLETED" | "NODE_FAIL" | "BOOT_FAIL" | "PREEMPTED" => Some(Status::Interrupted),
            "SUSPENDED" | "STOPPED" => return Some((id.to_owned(), Life::Alive)),
            _ => None,
        };
        Some((
            id.to_owned(),
            status.map_or(Life::Unknown, |status| {
                Life::Ended(status.because(format!("Slurm says job {id} ended as {state}")))
            }),
        ))
    };
    lines.lines().filter_map(life).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_that_is_not_known_to_be_an_end_is_never_taken_for_one() {
        let lives =
            read_states("7_0|TIMEOUT\n7_1|CANCELLED by 0\n7_2|RUNNING\n7_3|SOMETHING_NEW\nnoise\n");
        assert_eq!(
            lives["7_0"],
            Life::Ended(Status::Timeout.because("Slurm says job 7_0 ended as TIMEOUT"))
        );
        assert!(
            matches!(&lives["7_1"], Life::Ended(verdict) if verdict.status == Status::Cancelled)
        );
        assert_eq!(
            (&lives["7_2"], &lives["7_3"], lives.len()),
            (&Life::Unknown, &Life::Unknown, 4)
        );
    }
}
