//! Fused AdamW, with the constants of Hugging Face's Trainer.
//!
//! Clipping costs no pass of its own: the kernel divides each gradient as it reads it.

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use crate::bridge::{self, AdamWSettings};
use crate::weights::Parameter;

struct Group {
    names: Vec<String>,
    parameters: Vec<Tensor>,
    means: Vec<Tensor>,
    variances: Vec<Tensor>,
    weight_decay: f64,
}

pub struct AdamW {
    groups: [Group; 2],
    max_grad_norm: f64,
    device: Device,
}

impl AdamW {
    pub fn new(parameters: &[Parameter], weight_decay: f64, max_grad_norm: f64) -> Self {
        let group = |decays: bool| {
            let members = || parameters.iter().filter(|parameter| parameter.decays() == decays);
            Group {
                names: members().map(|parameter| parameter.name.clone()).collect(),
                parameters: members().map(|parameter| parameter.tensor.shallow_clone()).collect(),
                means: members().map(|parameter| parameter.tensor.zeros_like()).collect(),
                variances: members().map(|parameter| parameter.tensor.zeros_like()).collect(),
                weight_decay: if decays { weight_decay } else { 0.0 },
            }
        };
        let device = parameters.first().map_or(Device::Cpu, |parameter| parameter.tensor.device());
        Self { groups: [group(true), group(false)], max_grad_norm, device }
    }

    /// Every parameter and its two moments, by name.
    pub fn state(&self) -> Vec<(String, &Tensor)> {
        let mut state = Vec::new();
        for group in &self.groups {
            for (suffix, tensors) in
                [("", &group.parameters), (":mean", &group.means), (":variance", &group.variances)]
            {
                state.extend(group.names.iter().map(|name| format!("{name}{suffix}")).zip(tensors));
            }
        }
        state
    }

    /// Makes update `number`, counted from 1, and clears the gradients.
    pub fn step(&mut self, learning_rate: f64, number: u64) -> Result<()> {
        let norm = (self.max_grad_norm > 0.0).then(|| {
            bridge::gradient_norm(
                self.groups.iter().flat_map(|group| &group.parameters),
                self.device,
            )
        });
        let divisor =
            norm.transpose()?.map(|norm| ((norm + 1e-6) / self.max_grad_norm).clamp_min(1.0));
        let number = Tensor::full([0; 0], number as f64, (Kind::Float, self.device));
        for Group { parameters, means, variances, weight_decay, .. } in &self.groups {
            let settings = AdamWSettings {
                learning_rate,
                beta1: 0.9,
                beta2: 0.999,
                epsilon: 1e-8,
                weight_decay: *weight_decay,
            };
            bridge::fused_adamw(parameters, means, variances, &number, divisor.as_ref(), settings)?;
            bridge::clear_gradients(parameters)?;
        }
        Ok(())
    }
}
