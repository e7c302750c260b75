//! What RAPL's two interfaces, perf and powercap, have in common.
//!
//! Only `package` and `dram` domains are read: `core`, `uncore` and `psys` overlap them.

use std::path::Path;

use super::{Component, Device, Found, perf, powercap};

/// Where a counter sits. Intel's dies add up; AMD's all show their socket's one counter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub socket: u32,
    pub die: u32,
}

impl Place {
    pub fn merged(self, mirrored_dies: bool) -> Self {
        if mirrored_dies { Self { die: 0, ..self } } else { self }
    }

    pub fn device(self, component: Component, method: String) -> Device {
        let domain = if component == Component::Dram { "dram" } else { "package" };
        let die = if self.die == 0 { String::new() } else { format!("-die-{}", self.die) };
        Device {
            id: format!("{domain}-{}{die}", self.socket),
            component,
            method,
            model: None,
            tdp: None,
            power_limit: None,
            shared: false,
        }
    }
}

/// The sensors of the first interface that works, or why neither does.
pub fn discover(sysfs: &Path, mirrored_dies: bool) -> Result<Found, String> {
    perf::discover(sysfs, mirrored_dies).or_else(|perf| {
        powercap::discover(sysfs, mirrored_dies).map_err(|powercap| format!("{perf}; {powercap}"))
    })
}
