//! From raw usage to figures that say how they were obtained. An unknown one is never zero.

use std::fmt;

use serde::Serialize;

use super::{Component, Inventory, Measurement, Usage};
use crate::units::{Joules, Watts};

/// Assumed when neither RAPL nor the site profile gives a TDP; server CPUs have 2 to 5.
const WATTS_PER_LOGICAL_CPU: f64 = 4.0;
/// A run that used this much of all the CPU time spent on its node had the node to itself.
const ALONE: f64 = 0.9;
const GIB_PER_DIMM: f64 = 16.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Measured,
    /// A lower bound: a part of the run, or of the hardware, went uncounted.
    Incomplete,
    Modelled,
    Mixed,
    Unavailable,
}

impl fmt::Display for Basis {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Figure {
    /// `None` exactly when the basis is `Unavailable`.
    pub energy: Option<Joules>,
    pub basis: Basis,
}

impl Figure {
    pub const UNAVAILABLE: Self = Self { energy: None, basis: Basis::Unavailable };

    fn new(energy: Joules, basis: Basis) -> Self {
        Self { energy: Some(energy), basis }
    }

    /// The sum is only as good as its worst part.
    pub fn sum(parts: impl IntoIterator<Item = Self>) -> Self {
        let add = |a: Self, b: Self| {
            let basis = match (a.basis, b.basis) {
                (a, b) if a == b => a,
                (Basis::Incomplete | Basis::Unavailable, _)
                | (_, Basis::Incomplete | Basis::Unavailable) => Basis::Incomplete,
                _ => Basis::Mixed,
            };
            Self {
                energy: a.energy.into_iter().chain(b.energy).reduce(|a, b| Joules(a.0 + b.0)),
                basis,
            }
        };
        parts.into_iter().reduce(add).unwrap_or(Self::UNAVAILABLE)
    }
}

/// One node's measurement, with what is needed to interpret it.
#[derive(Debug, Clone, Copy)]
pub struct Node<'a> {
    pub measurement: &'a Measurement,
    pub exclusive: bool,
    /// Of all its sockets; `None` when nothing states it.
    pub cpu_tdp: Option<Watts>,
}

impl<'a> Node<'a> {
    pub fn new(measurement: &'a Measurement, reserved: bool, site_cpu_tdp: Option<Watts>) -> Self {
        let inventory = &measurement.inventory;
        let alone = measurement
            .usage(|_| true)
            .is_some_and(|usage| usage.own_seconds >= ALONE * usage.seconds);
        let cpu_tdp = inventory
            .cpu_tdp
            .or(site_cpu_tdp)
            .map(|socket| Watts(socket.0 * f64::from(inventory.sockets)));
        Self { measurement, exclusive: reserved || alone, cpu_tdp }
    }

    pub fn inventory(&self) -> &'a Inventory {
        &self.measurement.inventory
    }

    /// The time for which the whole node counts as the run's.
    pub fn charged_seconds(&self, usage: &Usage) -> f64 {
        if self.exclusive { usage.seconds } else { usage.own_seconds }
    }

    /// `None` for the GPUs of a run that has none.
    pub fn figure(&self, component: Component, usage: &Usage) -> Option<Figure> {
        let inventory = self.inventory();
        let devices: Vec<&String> =
            inventory.devices_of(component).map(|device| &device.id).collect();
        let shared = component != Component::Gpu && !self.exclusive;
        let counted = if shared { &usage.own_joules } else { &usage.joules };
        // Over a whole run, a counter that never moved is broken, as in many virtual machines.
        let is_live = |id: &&String| {
            self.measurement
                .phases
                .iter()
                .any(|slice| slice.usage.joules.get(*id) > Some(&Joules(0.0)))
        };
        let figure = match component {
            Component::Gpu if inventory.gpus == 0 => return None,
            _ if devices.iter().any(is_live) => {
                let cards_missing =
                    component == Component::Gpu && devices.len() < inventory.gpus as usize;
                let whole = devices.iter().all(|id| {
                    is_live(id) && usage.joules.contains_key(*id) && !usage.gaps.contains(*id)
                });
                let basis = match (whole && !cards_missing, shared) {
                    (false, _) => Basis::Incomplete,
                    (true, true) => Basis::Modelled,
                    (true, false) => Basis::Measured,
                };
                Figure::new(devices.iter().filter_map(|id| counted.get(*id).copied()).sum(), basis)
            }
            Component::Gpu => return Some(Figure::UNAVAILABLE),
            Component::Cpu => {
                Figure::new(self.watts_per_busy_cpu().over(usage.cpu_seconds), Basis::Modelled)
            }
            Component::Dram if inventory.memory_bytes == 0 => return Some(Figure::UNAVAILABLE),
            Component::Dram => Figure::new(
                dram_power(inventory).over(self.charged_seconds(usage)),
                Basis::Modelled,
            ),
        };
        let cut_short = self.measurement.torn && figure.basis == Basis::Measured;
        Some(if cut_short { Figure { basis: Basis::Incomplete, ..figure } } else { figure })
    }

    fn watts_per_busy_cpu(&self) -> Watts {
        let logical_cpus = f64::from(self.inventory().logical_cpus.max(1));
        Watts(self.cpu_tdp.map_or(WATTS_PER_LOGICAL_CPU, |tdp| tdp.0 / logical_cpus))
    }
}

/// 5 W a DIMM (1.5 W on ARM) for the first four, and 70% of that for each further one.
fn dram_power(inventory: &Inventory) -> Watts {
    let per_dimm = if inventory.architecture.starts_with("x86") { 5.0 } else { 1.5 };
    let dimms = (inventory.memory_bytes as f64 / f64::from(1 << 30) / GIB_PER_DIMM).ceil();
    Watts(per_dimm * (dimms.min(4.0) + 0.7 * (dimms - 4.0).max(0.0)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Two sockets of 200 W, 64 logical CPUs and 128 GiB, for 10 s.
    fn measurement(sensors: &[(&str, &str)], gpus: u32, usage: serde_json::Value) -> Measurement {
        let devices: Vec<_> = sensors
            .iter()
            .map(|(id, component)| json!({"id": id, "component": component, "method": ""}))
            .collect();
        let inventory = json!({
            "architecture": "x86_64", "sockets": 2, "logical_cpus": 64, "memory_bytes": 128u64 << 30,
            "cpu_tdp": 200.0, "gpus": gpus, "devices": devices,
        });
        serde_json::from_value(json!({"inventory": inventory, "phases": [{"phase": {"name": "train"}, "usage": usage}]})).unwrap()
    }

    fn figure(measurement: &Measurement, reserved: bool, component: Component) -> Option<Figure> {
        Node::new(measurement, reserved, None)
            .figure(component, &measurement.usage(|_| true).unwrap())
    }

    #[test]
    fn without_sensors_cpu_and_memory_are_modelled_and_a_gpu_is_unknown() {
        let node = measurement(
            &[],
            1,
            json!({"seconds": 10.0, "cpu_seconds": 160.0, "own_seconds": 10.0}),
        );
        assert_eq!(
            figure(&node, false, Component::Cpu),
            Some(Figure::new(Joules(1000.0), Basis::Modelled))
        );
        assert_eq!(
            figure(&node, false, Component::Dram),
            Some(Figure::new(Joules(340.0), Basis::Modelled))
        );
        assert_eq!(figure(&node, false, Component::Gpu), Some(Figure::UNAVAILABLE));
    }

    #[test]
    fn on_a_shared_node_the_run_gets_its_share_labelled_modelled() {
        let usage = json!({"seconds": 10.0, "own_seconds": 2.5, "joules": {"p": 2000.0}, "own_joules": {"p": 500.0}});
        let node = measurement(&[("p", "cpu")], 0, usage);
        assert_eq!(
            figure(&node, false, Component::Cpu),
            Some(Figure::new(Joules(500.0), Basis::Modelled))
        );
        assert_eq!(
            figure(&node, true, Component::Cpu),
            Some(Figure::new(Joules(2000.0), Basis::Measured))
        );
        assert_eq!(figure(&node, true, Component::Gpu), None);
    }

    #[test]
    fn a_gap_or_a_card_without_a_sensor_makes_a_figure_incomplete() {
        let usage = json!({"seconds": 10.0, "joules": {"p": 900.0, "g": 3000.0}, "gaps": ["p"]});
        let node = measurement(&[("p", "cpu"), ("g", "gpu")], 2, usage);
        assert_eq!(
            figure(&node, true, Component::Cpu),
            Some(Figure::new(Joules(900.0), Basis::Incomplete))
        );
        assert_eq!(
            figure(&node, true, Component::Gpu),
            Some(Figure::new(Joules(3000.0), Basis::Incomplete))
        );
    }

    #[test]
    fn a_counter_that_never_moved_is_not_a_measured_zero() {
        let node = measurement(
            &[("p", "cpu")],
            0,
            json!({"seconds": 10.0, "cpu_seconds": 16.0, "joules": {"p": 0.0}}),
        );
        assert_eq!(
            figure(&node, true, Component::Cpu),
            Some(Figure::new(Joules(100.0), Basis::Modelled))
        );
    }

    #[test]
    fn a_sum_is_labelled_by_its_parts() {
        let (measured, modelled) =
            (Figure::new(Joules(1.0), Basis::Measured), Figure::new(Joules(2.0), Basis::Modelled));
        assert_eq!(Figure::sum([measured, modelled]), Figure::new(Joules(3.0), Basis::Mixed));
        assert_eq!(
            Figure::sum([modelled, Figure::UNAVAILABLE]),
            Figure::new(Joules(2.0), Basis::Incomplete)
        );
        assert_eq!(Figure::sum([]), Figure::UNAVAILABLE);
    }
}
