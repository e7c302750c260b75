//! NVIDIA cards through NVML, which is loaded at run time if the node has it.
//!
//! NVML ignores `CUDA_VISIBLE_DEVICES` and numbers cards in its own way, so cards are always
//! named by UUID: to NVML here, and to CUDA by the supervisor.

use std::sync::LazyLock;
use std::time::Instant;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::{Component, Device, Found, Sensor};
use crate::units::{Joules, Watts};

fn library() -> Result<&'static Nvml, String> {
    static NVML: LazyLock<Result<Nvml, NvmlError>> = LazyLock::new(Nvml::init);
    NVML.as_ref().map_err(|error| match error {
        NvmlError::LibloadingError(_) => {
            "NVIDIA's driver library (libnvidia-ml.so.1) is not on this node".to_owned()
        }
        other => format!("NVML does not start: {other}"),
    })
}

/// The UUIDs of the node's cards, in NVML's order; `None` for a card that does not answer.
pub fn cards() -> Result<Vec<Option<String>>, String> {
    let nvml = library()?;
    let count =
        nvml.device_count().map_err(|error| format!("NVML cannot count the cards: {error}"))?;
    Ok((0..count)
        .map(|index| nvml.device_by_index(index).and_then(|card| card.uuid()).ok())
        .collect())
}

/// The sensors of the cards that have one, and why another has none.
pub(super) fn discover(uuids: &[String]) -> (Found, Option<String>) {
    let mut found = Vec::new();
    let mut missing = None;
    for uuid in uuids {
        match library().and_then(|nvml| {
            open(nvml, uuid).map_err(|error| format!("NVML gives no energy for {uuid}: {error}"))
        }) {
            Ok(sensor) => found.push(sensor),
            Err(reason) => missing = Some(reason),
        }
    }
    (found, missing)
}

fn open(nvml: &'static Nvml, uuid: &str) -> Result<(Device, Box<dyn Sensor>), NvmlError> {
    let card = nvml.device_by_uuid(uuid)?;
    let watts = |milliwatts: u32| Watts(f64::from(milliwatts) / 1e3);
    let (model, tdp, power_limit) = (
        card.name().ok(),
        card.power_management_limit_default().ok().map(watts),
        card.enforced_power_limit().ok().map(watts),
    );
    let (method, sensor): (_, Box<dyn Sensor>) = match card.total_energy_consumption() {
        Ok(last_mj) => ("NVML energy counter", Box::new(EnergyCounter { card, last_mj })),
        Err(_) => (
            "NVML power, integrated",
            Box::new(PowerMeter { last: (Instant::now(), card.power_usage()?), card }),
        ),
    };
    Ok((
        Device {
            id: uuid.to_owned(),
            component: Component::Gpu,
            method: method.to_owned(),
            model,
            tdp,
            power_limit,
        },
        sensor,
    ))
}

/// Volta and later.
struct EnergyCounter {
    card: nvml_wrapper::Device<'static>,
    last_mj: u64,
}

impl Sensor for EnergyCounter {
    fn take(&mut self) -> Option<Joules> {
        let now_mj = self.card.total_energy_consumption().ok()?;
        let gained_mj = now_mj.checked_sub(std::mem::replace(&mut self.last_mj, now_mj))?;
        Some(Joules(gained_mj as f64 / 1e3))
    }
}

struct PowerMeter {
    card: nvml_wrapper::Device<'static>,
    /// When, and how many milliwatts.
    last: (Instant, u32),
}

impl Sensor for PowerMeter {
    fn take(&mut self) -> Option<Joules> {
        let now = (Instant::now(), self.card.power_usage().ok()?);
        let last = std::mem::replace(&mut self.last, now);
        let mean = Watts((f64::from(last.1) + f64::from(now.1)) / 2e3);
        Some(mean.over((now.0 - last.0).as_secs_f64()))
    }
}
