//! The sampler thread: it reads every sensor often, and hands on a slice now and then.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::node::{self, CpuTime};
use super::{Component, Found, Inventory, Phase, Slice, Usage, nvml, powercap, rapl};
use crate::units::Joules;

/// Slices start at a second and grow with the run, to keep a six-day journal small.
const SLICE_SECONDS: std::ops::RangeInclusive<f64> = 1.0..=60.0;
const SLICE_PART_OF_RUN: f64 = 0.005;
/// NVML's counter, the slowest, moves about ten times in this.
const PROBE_TIME: Duration = Duration::from_secs(1);

/// The sensors of this node and of the run's own cards.
pub struct Sensors {
    pub inventory: Inventory,
    found: Found,
}

impl Sensors {
    /// `VBSWEEP_SYSFS` replaces `/sys`, for a container that mounts the host's elsewhere.
    pub fn discover(gpus: &[String]) -> Self {
        let sysfs =
            std::env::var_os("VBSWEEP_SYSFS").map_or_else(|| PathBuf::from("/sys"), PathBuf::from);
        let (mut inventory, mirrored_dies) = node::describe();
        if let Some((tdp, sockets)) = powercap::tdp(&sysfs) {
            // A container's /proc/cpuinfo may show only a part of the node.
            (inventory.cpu_tdp, inventory.sockets) = (Some(tdp), sockets);
        }
        inventory.gpus = gpus.len() as u32;
        let (mut found, no_gpu) = nvml::discover(gpus);
        let no_rapl = rapl::discover(&sysfs, mirrored_dies).map(|rapl| found.extend(rapl)).err();
        inventory.devices = found.iter().map(|(device, _)| device.clone()).collect();
        let no_dram = inventory.devices_of(Component::Dram).next().is_none();
        let reasons = [
            (
                Component::Dram,
                no_dram.then(|| {
                    no_rapl
                        .clone()
                        .unwrap_or_else(|| "this processor's RAPL has no dram domain".into())
                }),
            ),
            (Component::Cpu, no_rapl),
            (
                Component::Gpu,
                no_gpu.or_else(|| gpus.is_empty().then(|| "the run uses no GPU".into())),
            ),
        ];
        inventory.missing = reasons
            .into_iter()
            .filter_map(|(component, reason)| Some((component, reason?)))
            .collect();
        Self { inventory, found }
    }

    /// Watches the sensors of `components` for a moment. One that stands still is as good as missing.
    pub fn probe(&mut self, components: &[Component]) {
        let deadline = Instant::now() + PROBE_TIME;
        for (device, sensor) in
            self.found.iter_mut().filter(|(device, _)| components.contains(&device.component))
        {
            while sensor.take() <= Some(Joules(0.0)) {
                if Instant::now() > deadline {
                    self.inventory.missing.insert(
                        device.component,
                        format!("the counter of {} does not move", device.id),
                    );
                    break;
                }
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }

    pub fn require(&self, components: &[Component]) -> anyhow::Result<()> {
        match self.inventory.missing.iter().find(|(component, _)| components.contains(component)) {
            Some((component, why)) => {
                anyhow::bail!("`energy.require` asks for measured {component} energy, but {why}")
            }
            None => Ok(()),
        }
    }
}

struct Meter {
    sensors: Found,
    with_descendants: bool,
    started: Instant,
    slice_started: Instant,
    cpu_time: CpuTime,
    slice: Slice,
    sink: Box<dyn FnMut(Slice) + Send>,
}

impl Meter {
    fn sample(&mut self) {
        let usage = &mut self.slice.usage;
        for (device, sensor) in &mut self.sensors {
            match sensor.take() {
                Some(joules) => *usage.joules.entry(device.id.clone()).or_default() += joules,
                None => drop(usage.gaps.insert(device.id.clone())),
            }
        }
    }

    fn slice_is_due(&self) -> bool {
        let length = self.started.elapsed().as_secs_f64() * SLICE_PART_OF_RUN;
        self.slice_started.elapsed().as_secs_f64()
            >= length.clamp(*SLICE_SECONDS.start(), *SLICE_SECONDS.end())
    }

    /// Shares are taken slice by slice, so runs that overlap only in part never claim the same joule.
    fn close_slice(&mut self) {
        let now = Instant::now();
        let mut cpu_time = CpuTime::read(self.with_descendants);
        cpu_time.own = cpu_time.own.max(self.cpu_time.own);
        let mut usage = std::mem::take(&mut self.slice.usage);
        usage.seconds = (now - self.slice_started).as_secs_f64();
        usage.cpu_seconds = cpu_time.own - self.cpu_time.own;
        let node_seconds = (cpu_time.node - self.cpu_time.node).max(usage.cpu_seconds);
        let share = if node_seconds > 0.0 { usage.cpu_seconds / node_seconds } else { 0.0 };
        usage.own_seconds = usage.seconds * share;
        let shared = self.sensors.iter().filter(|(device, _)| device.component != Component::Gpu);
        let own = shared.filter_map(|(device, _)| {
            Some((device.id.clone(), Joules(usage.joules.get(&device.id)?.0 * share)))
        });
        usage.own_joules = own.collect();
        (self.slice_started, self.cpu_time) = (now, cpu_time);
        (self.sink)(Slice { phase: self.slice.phase.clone(), usage });
    }
}

/// Measures from `start` until it is dropped.
pub struct Profiler {
    meter: Arc<Mutex<Meter>>,
    sampler: Option<(Sender<()>, JoinHandle<()>)>,
}

fn lock(meter: &Mutex<Meter>) -> MutexGuard<'_, Meter> {
    meter.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Profiler {
    /// Starts in the phase `startup`. The run is this process and, if asked, its descendants.
    pub fn start(
        mut sensors: Sensors,
        interval: Duration,
        with_descendants: bool,
        sink: impl FnMut(Slice) + Send + 'static,
    ) -> Self {
        let cpu_time = CpuTime::read(with_descendants);
        for (_, sensor) in &mut sensors.found {
            sensor.take();
        }
        let started = Instant::now();
        let meter = Arc::new(Mutex::new(Meter {
            sensors: sensors.found,
            with_descendants,
            started,
            slice_started: started,
            cpu_time,
            slice: Slice { phase: Phase::new(Phase::STARTUP, None), usage: Usage::default() },
            sink: Box::new(sink),
        }));
        let (stop, stopped) = mpsc::channel();
        let sampled = Arc::clone(&meter);
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                let mut meter = lock(&sampled);
                meter.sample();
                if meter.slice_is_due() {
                    meter.close_slice();
                }
            }
        });
        Self { meter, sampler: Some((stop, thread)) }
    }

    /// Hands on what has been measured so far.
    pub fn flush(&self) {
        let mut meter = lock(&self.meter);
        meter.sample();
        meter.close_slice();
    }

    /// The caller waits for its device first, or the device's work lands in the wrong phase.
    pub fn enter(&self, phase: Phase) {
        let mut meter = lock(&self.meter);
        if meter.slice.phase != phase {
            meter.sample();
            meter.close_slice();
            meter.slice.phase = phase;
        }
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.sampler.take() {
            drop(stop);
            let _ = thread.join();
        }
        self.flush();
    }
}
