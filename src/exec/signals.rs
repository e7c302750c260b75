//! The signals that ask a run to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

pub const STOP_SIGNALS: [Signal; 4] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGUSR2];

/// Remembers the last of them, in place of dying of it.
pub struct Stop(Arc<AtomicUsize>);

impl Stop {
    pub fn watch() -> Result<Self> {
        let received = Arc::new(AtomicUsize::new(0));
        let ignored = procfs::process::Process::myself()
            .and_then(|process| process.status())
            .map_or(0, |status| status.sigign);
        // Under `nohup`, a closed terminal must not stop the sweep.
        let under_nohup = ignored & 1 << (Signal::SIGHUP as i32 - 1) != 0;
        for signal in
            STOP_SIGNALS.into_iter().filter(|signal| *signal != Signal::SIGHUP || !under_nohup)
        {
            signal_hook::flag::register_usize(signal as i32, received.clone(), signal as usize)
                .context("cannot handle signals")?;
        }
        Ok(Self(received))
    }

    pub fn signal(&self) -> Option<Signal> {
        Signal::try_from(self.0.load(Ordering::Relaxed) as i32).ok()
    }
}
