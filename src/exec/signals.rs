//! The signals that ask a run to stop.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

/// That the time limit nears. Not USR1, which NCCL takes.
pub const WARNING: Signal = Signal::SIGUSR2;
pub const STOP_SIGNALS: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, WARNING];

/// Those of them to handle. Under `nohup`, a closed terminal must not stop the work.
pub fn handled() -> impl Iterator<Item = Signal> {
    let ignored = procfs::process::Process::myself()
        .and_then(|process| process.status())
        .map_or(0, |status| status.sigign);
    let under_nohup = ignored & 1 << (Signal::SIGHUP as i32 - 1) != 0;
    STOP_SIGNALS.into_iter().filter(move |signal| *signal != Signal::SIGHUP || !under_nohup)
}

/// Remembers the last of them, in place of dying of it.
pub struct Stop {
    received: Arc<AtomicUsize>,
    warning_at: Option<Instant>,
    interrupted: Arc<AtomicBool>,
    first_interrupt: Cell<Option<Instant>>,
}

impl Stop {
    pub fn watch() -> Result<Self> {
        let received = Arc::new(AtomicUsize::new(0));
        for signal in handled() {
            signal_hook::flag::register_usize(signal as i32, received.clone(), signal as usize)
                .context("cannot handle signals")?;
        }
        let interrupted = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(Signal::SIGINT as i32, interrupted.clone())
            .context("cannot handle signals")?;
        Ok(Self { received, warning_at: None, interrupted, first_interrupt: Cell::default() })
    }

    /// Whether Ctrl-C has been pressed again since the last call. One press arrives twice within
    /// a moment: from the terminal, and from `vbsweep run`.
    pub fn is_insistent(&self) -> bool {
        if !self.interrupted.swap(false, Ordering::Relaxed) {
            return false;
        }
        let first = self.first_interrupt.get().unwrap_or_else(Instant::now);
        self.first_interrupt.set(Some(first));
        first.elapsed() > Duration::from_millis(500)
    }

    /// Acts as if the warning signal came at `time`.
    pub fn warn_at(&mut self, time: Instant) {
        self.warning_at = Some(time);
    }

    pub fn signal(&self) -> Option<Signal> {
        let received = Signal::try_from(self.received.load(Ordering::Relaxed) as i32).ok();
        received.or(self.warning_at.filter(|time| *time <= Instant::now()).map(|_| WARNING))
    }
}
