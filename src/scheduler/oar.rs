//! OAR. `#OAR` values are literal, quotes included, and a script's path is read by a shell.

mod commands;

use super::batch::Batch;
use super::{Refusal, Scheduler, check_directives, check_one_line, refuse};
use crate::run::settings::Resources;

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
        if resources.memory.is_some() && !resources.exclusive {
            return refuse(
                "memory",
                "OAR reserves no memory by itself",
                "set `exclusive: true`, or select nodes with `properties`",
            );
        }
        let job_seconds =
            resources.walltime.map(|run| run.0 * resources.runs_per_job.unwrap_or(1) as f64);
        if resources.max_requeues > Some(0) && job_seconds.is_some_and(|seconds| seconds < 70.0) {
            return refuse(
                "max_requeues",
                "OAR resubmits only a job that has run for over a minute",
                "use a `walltime` of 70s or more",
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
        check_directives(resources, &["--name", "-n", "--array", "--array-param-file"])?;
        check_one_line(resources)
    }

    fn refuse_path(&self, path: &str) -> Option<&'static str> {
        (!path.chars().all(|c| c.is_ascii_alphanumeric() || "-_./+,=@".contains(c)))
            .then_some("OAR takes no space or special character in a script's path")
    }

    fn batch(&self) -> Option<&dyn Batch> {
        Some(self)
    }

    fn throttles(&self) -> bool {
        false
    }
}
