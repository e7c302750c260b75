//! Slurm. `#SBATCH` lines are not shell: they have their own quoting, and paths expand `%`.

mod commands;

use super::batch::Batch;
use super::{Refusal, Scheduler, check_directives, check_one_line, refuse};
use crate::run::settings::Resources;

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
        check_directives(resources, &["--job-name", "-J", "--array", "-a"])?;
        check_one_line(resources)
    }

    fn refuse_path(&self, path: &str) -> Option<&'static str> {
        path.contains(|c: char| c == '\\' || c.is_control())
            .then_some("Slurm takes no backslash or line break in a log's path")
    }

    fn batch(&self) -> Option<&dyn Batch> {
        Some(self)
    }
}
