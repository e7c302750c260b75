//! OAR. `#OAR` values are literal, quotes included, and a script's path is read by a shell.

use std::collections::HashMap;
use std::process::Command;

use super::{Refusal, Scheduler, check_one_line, query, refuse};
use crate::run::settings::Resources;
use crate::run::status::{JobId, Life, Status};

pub struct Oar;

impl Scheduler for Oar {
    fn name(&self) -> &'static str {
        "oar"
    }

    fn extension(&self) -> &'static str {
        "oar"
    }

    fn template(&self) -> &'static str {
        include_str!("../../templates/oar.oar.tera")
    }

    fn submit_command(&self) -> &'static str {
        "oarsub -S"
    }

    fn check(&self, resources: &Resources) -> Result<(), Refusal> {
        if resources.constraint.is_some() {
            return refuse(
                "constraint",
                "`constraint` is for Slurm",
                "under OAR, use `properties`",
            );
        }
        if resources.qos.is_some() {
            return refuse(
                "qos",
                "`qos` is for Slurm",
                "under OAR, use `partition` for the queue, or `types`",
            );
        }
        if resources.max_parallel.is_some() {
            return refuse(
                "max_parallel",
                "OAR cannot limit how many jobs of an array run at once",
                "use `runs_per_job` to make fewer jobs",
            );
        }
        if resources.memory.is_some() && !resources.exclusive {
            return refuse(
                "memory",
                "OAR reserves no memory by itself",
                "set `exclusive: true`, or select nodes with `properties`",
            );
        }
        // OAR reads its directives from every line of a script, not only from the top.
        let texts = [
            ("setup", &resources.setup),
            ("stage", &resources.stage),
            ("env", &resources.env.values().cloned().collect()),
        ];
        if let Some((key, _)) = texts.iter().find(|(_, texts)| {
            texts.iter().any(|text| text.lines().any(|line| line.starts_with("#OAR")))
        }) {
            return refuse(
                key,
                format!("a line of `{key}` would be read as a directive"),
                "move it to `directives`",
            );
        }
        check_one_line(resources)
    }

    fn refuse_path(&self, path: &str) -> Option<&'static str> {
        (!path.chars().all(|c| c.is_ascii_alphanumeric() || "-_./+,=@".contains(c)))
            .then_some("OAR takes no space or special character in a script's path")
    }

    fn current_job(&self) -> Option<JobId> {
        Some(JobId {
            scheduler: self.name().into(),
            id: std::env::var("OAR_JOB_ID").ok()?,
            restarts: 0,
        })
    }

    fn lives(&self, jobs: &[&JobId]) -> HashMap<String, Life> {
        let answer = query(
            Command::new("oarstat")
                .args(["-s", "-J"])
                .args(jobs.iter().flat_map(|job| ["-j", &job.id])),
        );
        let states: HashMap<String, Option<String>> =
            answer.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        let life = |(id, state): (String, Option<String>)| {
            let state = state.filter(|state| state == "Terminated" || state == "Error")?;
            let verdict =
                Status::Interrupted.because(format!("OAR says job {id} ended as {state}"));
            Some((id, Life::Ended(verdict)))
        };
        states.into_iter().filter_map(life).collect()
    }
}
