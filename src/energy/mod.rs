//! Sensors, the sampler, and the models that stand in where a node has no sensor.
//!
//! What is measured is kept raw, in a [`Measurement`]. Labelled figures are made from it
//! later, in [`figures`], so that a wrong assumption can be corrected without a new run.

pub mod figures;
mod measurement;
mod node;
pub mod nvml;
mod perf;
mod powercap;
mod profiler;
mod rapl;

pub use measurement::{Component, Device, Inventory, Measurement, Phase, Slice, Usage};
pub use profiler::{Profiler, Sensors};

use crate::units::Joules;

/// One energy counter.
trait Sensor: Send {
    /// The energy since the last call; `None` when some of it is unknown.
    fn take(&mut self) -> Option<Joules>;
}

type Found = Vec<(Device, Box<dyn Sensor>)>;

/// A one-line file of sysfs.
fn read_line(path: impl AsRef<std::path::Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

#[cfg(test)]
fn write_tree(root: &std::path::Path, files: &[(&str, &str)]) {
    for (path, text) in files {
        let path = root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{text}\n")).unwrap();
    }
}
