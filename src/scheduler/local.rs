//! No scheduler: the script runs its jobs one after another on this machine.

use super::batch::Batch;
use super::{Refusal, Scheduler};
use crate::run::settings::Resources;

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

    fn batch(&self) -> Option<&dyn Batch> {
        None
    }

    fn check(&self, _: &Resources) -> Result<(), Refusal> {
        Ok(())
    }

    fn refuse_path(&self, _: &str) -> Option<&'static str> {
        None
    }
}
