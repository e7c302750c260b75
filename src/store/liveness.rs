//! Whether the owners of attempts still live, from the process table and the scheduler.

use std::collections::HashMap;

use procfs::process::Process;

use crate::run::status::{JobId, Life, Owner, ProcessId, Status};
use crate::scheduler;

/// Process numbers mean the same only within one boot and one namespace.
fn scope() -> Option<String> {
    let boot = procfs::sys::kernel::random::boot_id().ok()?;
    Some(format!("{} {}", boot.trim(), std::fs::read_link("/proc/self/ns/pid").ok()?.display()))
}

pub fn this_process() -> Option<ProcessId> {
    let stat = Process::myself().ok()?.stat().ok()?;
    Some(ProcessId { scope: scope()?, pid: stat.pid, start_ticks: stat.starttime })
}

fn process_life(process: &ProcessId) -> Life {
    if scope().as_ref() != Some(&process.scope) {
        return Life::Unknown;
    }
    let ended = Life::Ended(Status::Interrupted.because("its supervisor was killed"));
    match Process::new(process.pid).and_then(|found| found.stat()) {
        Ok(stat) if stat.starttime == process.start_ticks && stat.state != 'Z' => Life::Alive,
        Ok(_) => ended,
        // /proc may hide other users' processes; a signal of 0 still finds them.
        Err(_)
            if nix::sys::signal::kill(nix::unistd::Pid::from_raw(process.pid), None)
                == Err(nix::errno::Errno::ESRCH) =>
        {
            ended
        }
        Err(_) => Life::Unknown,
    }
}

/// The life of each owner. Each scheduler is asked at most once.
pub fn lives(owners: &[&Owner]) -> Vec<Life> {
    let by_process: Vec<Life> = owners
        .iter()
        .map(|owner| owner.process.as_ref().map_or(Life::Unknown, process_life))
        .collect();
    let mut jobs: HashMap<&str, Vec<&JobId>> = HashMap::new();
    for job in owners
        .iter()
        .zip(&by_process)
        .filter(|(_, life)| **life != Life::Alive)
        .filter_map(|(owner, _)| owner.job.as_ref())
    {
        jobs.entry(&job.scheduler).or_default().push(job);
    }
    let answers: HashMap<&str, _> = jobs
        .iter()
        .filter_map(|(name, jobs)| Some((*name, scheduler::by_name(name)?.lives(jobs))))
        .collect();
    let by_job = |job: &JobId| {
        let current = scheduler::by_name(&job.scheduler)?.current_job();
        if current.is_some_and(|current| current.id == job.id && current.restarts > job.restarts) {
            return Some(Life::Ended(
                Status::Interrupted.because(format!("job {} was requeued", job.id)),
            ));
        }
        answers
            .get(job.scheduler.as_str())?
            .get(&job.id)
            .filter(|life| **life != Life::Unknown)
            .cloned()
    };
    let life = |(owner, process): (&&Owner, Life)| {
        if process == Life::Alive {
            process
        } else {
            owner.job.as_ref().and_then(by_job).unwrap_or(process)
        }
    };
    owners.iter().zip(by_process).map(life).collect()
}
