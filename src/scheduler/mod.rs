//! Slurm, OAR and this machine: what to ask of them, and what they say of a job.

mod local;
mod oar;
pub mod profile;
pub mod script;
mod slurm;

use std::collections::HashMap;
use std::process::{Command, Stdio};

use crate::diagnostic::Diagnostic;
use crate::run::settings::Resources;
use crate::run::status::{JobId, Life};

pub trait Scheduler: Sync {
    fn name(&self) -> &'static str;

    /// Of its job scripts.
    fn extension(&self) -> &'static str;

    fn template(&self) -> &'static str;

    /// What the user types before a script's path.
    fn submit_command(&self) -> &'static str;

    fn is_local(&self) -> bool {
        false
    }

    /// Refuses the keys that its directives cannot express.
    fn check(&self, resources: &Resources) -> Result<(), Refusal>;

    /// Why its directives cannot carry this path of a sweep folder, if they cannot.
    fn refuse_path(&self, path: &str) -> Option<&'static str>;

    /// The job that this process belongs to.
    fn current_job(&self) -> Option<JobId>;

    /// Asks once about all `jobs`. Those that it says nothing clear about are left out.
    fn lives(&self, jobs: &[&JobId]) -> HashMap<String, Life>;
}

const ALL: [&dyn Scheduler; 3] = [&local::Local, &slurm::Slurm, &oar::Oar];

pub fn by_name(name: &str) -> Option<&'static dyn Scheduler> {
    ALL.into_iter().find(|scheduler| scheduler.name() == name)
}

/// A request that would be refused, and the key of `resources` to change.
#[derive(Debug)]
pub struct Refusal {
    pub key: &'static str,
    pub diagnostic: Box<Diagnostic>,
}

fn refuse(
    key: &'static str,
    message: impl Into<String>,
    help: impl Into<String>,
) -> Result<(), Refusal> {
    Err(Refusal { key, diagnostic: Box::new(Diagnostic::new(message).help(help)) })
}

/// A directive is one line, so a line break in its value would start a command.
fn check_one_line(resources: &Resources) -> Result<(), Refusal> {
    let Resources { account, partition, qos, constraint, properties, types, directives, .. } =
        resources;
    let single = [
        ("account", account),
        ("partition", partition),
        ("qos", qos),
        ("constraint", constraint),
        ("properties", properties),
    ];
    let mut values = single
        .into_iter()
        .map(|(key, value)| (key, value.as_slice()))
        .chain([("types", &types[..]), ("directives", &directives[..])]);
    match values.find(|(_, values)| values.iter().any(|value| value.contains(char::is_control))) {
        Some((key, _)) => refuse(
            key,
            format!(
                "`{key}` holds a line break or a control character, which a directive cannot carry"
            ),
            "write it on one line",
        ),
        None => Ok(()),
    }
}

/// The standard output of a query that succeeded.
fn query(command: &mut Command) -> Option<String> {
    let output =
        command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
