//! No scheduler: the script runs its jobs one after another on this machine.

use std::collections::HashMap;

use super::{Refusal, Scheduler};
use crate::run::settings::Resources;
use crate::run::status::{JobId, Life};

pub struct Local;

impl Scheduler for Local {
    fn name(&self) -> &'static str {
        "local"
    }

    fn extension(&self) -> &'static str {
        "sh"
    }

    fn template(&self) -> &'static str {
        include_str!("../../templates/local.sh.tera")
    }

    fn submit_command(&self) -> &'static str {
        "bash"
    }

    fn is_local(&self) -> bool {
        true
    }

    fn check(&self, _: &Resources) -> Result<(), Refusal> {
        Ok(())
    }

    fn refuse_path(&self, _: &str) -> Option<&'static str> {
        None
    }

    fn current_job(&self) -> Option<JobId> {
        None
    }

    fn lives(&self, _: &[&JobId]) -> HashMap<String, Life> {
        HashMap::new()
    }
}
