//! Runs job scripts on this machine, as a scheduler would: one at a time, so that no run
//! disturbs the time and energy of another.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::signals::Stop;
use crate::store::submission::Draft;
use crate::store::sweep::Sweep;

/// Returns early when asked to stop, once the running job has written its record.
pub fn run_jobs(sweep: &Sweep, drafts: &[Draft], stop: &Stop) -> Result<()> {
    for draft in drafts {
        let script = std::path::absolute(draft.write(&sweep.root)?)?;
        for job in (0..draft.jobs).take_while(|_| stop.signal().is_none()) {
            let mut bash = Command::new("bash");
            // Standard output is kept for the results.
            bash.args(sweep.manifest.cluster.login_shell.then_some("-l"))
                .arg(&script)
                .arg(job.to_string())
                .stdout(std::io::stderr());
            let mut child = bash.spawn().context("cannot start bash")?;
            let mut passed_on = false;
            let mut pause = Duration::from_millis(2);
            while child.try_wait()?.is_none() {
                if let Some(signal) = stop.signal().filter(|_| !passed_on) {
                    passed_on = kill(Pid::from_raw(child.id() as i32), signal).is_ok();
                }
                std::thread::sleep(pause);
                pause = (pause * 2).min(super::children::TICK);
            }
        }
    }
    Ok(())
}
