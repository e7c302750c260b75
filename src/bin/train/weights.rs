//! Hands a model its parameters by transformers' names, from a checkpoint or newly drawn.

use std::path::Path;

use anyhow::{Context, Result, bail};
use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};
use tch::{Device, Kind, Tensor};
use vbsweep::internal::WEIGHTS_FILE;

use crate::{bridge, log};

pub struct Parameter {
    pub name: String,
    pub tensor: Tensor,
}

impl Parameter {
    /// As in Trainer, biases and layer norms get no weight decay.
    pub fn decays(&self) -> bool {
        !self.name.ends_with("bias") && !self.name.to_lowercase().contains("norm")
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Initial {
    Normal { deviation: f64 },
    Constant(f64),
}

struct Checkpoint {
    bytes: Mmap,
    data_start: usize,
    index: Metadata,
}

pub struct Weights {
    checkpoint: Option<Checkpoint>,
    device: Device,
    parameters: Vec<Parameter>,
}

impl Weights {
    /// Without a folder, every parameter is drawn anew. Draws are on the CPU, to be the same on any device.
    pub fn open(folder: Option<impl AsRef<Path>>, device: Device, seed: u64) -> Result<Self> {
        let read = |path: &Path| -> Result<Checkpoint> {
            let bytes = bridge::map_file(path)?;
            let (header_length, index) = SafeTensors::read_metadata(&bytes)?;
            Ok(Checkpoint { bytes, data_start: size_of::<u64>() + header_length, index })
        };
        let path = folder.map(|folder| folder.as_ref().join(WEIGHTS_FILE));
        let checkpoint = path
            .map(|path| read(&path).with_context(|| format!("cannot read {}", path.display())))
            .transpose()?;
        tch::manual_seed(seed as i64);
        Ok(Self { checkpoint, device, parameters: Vec::new() })
    }

    /// A checkpoint that lacks it is an error, unless it is part of the `head`.
    pub fn take(
        &mut self,
        name: &str,
        shape: &[i64],
        initial: Initial,
        head: bool,
    ) -> Result<Tensor> {
        let stored =
            self.checkpoint.as_ref().map(|checkpoint| checkpoint.find(name)).transpose()?;
        let tensor = match stored {
            Some(Some(tensor)) if tensor.size() == shape => tensor,
            Some(Some(tensor)) if !head => bail!(
                "{WEIGHTS_FILE} has {name} as {:?}, but config.json makes it {shape:?}",
                tensor.size()
            ),
            Some(None) if !head => bail!(
                "{WEIGHTS_FILE} lacks {name}; to start from random weights, set `pretrained: false`"
            ),
            _ => {
                if stored.is_some() {
                    log(&format!("{name} is new"));
                }
                match initial {
                    Initial::Normal { deviation } => {
                        Tensor::randn(shape, (Kind::Float, Device::Cpu)) * deviation
                    }
                    Initial::Constant(value) => {
                        Tensor::full(shape, value, (Kind::Float, Device::Cpu))
                    }
                }
            }
        };
        let tensor = tensor.to_kind(Kind::Float).to_device(self.device).set_requires_grad(true);
        self.parameters.push(Parameter { name: name.to_owned(), tensor: tensor.shallow_clone() });
        Ok(tensor)
    }

    pub fn into_parameters(self) -> Vec<Parameter> {
        self.parameters
    }
}

impl Checkpoint {
    /// A bare encoder is saved without the model's prefix.
    fn find(&self, name: &str) -> Result<Option<Tensor>> {
        let Some(info) =
            self.index.info(name).or_else(|| self.index.info(name.strip_prefix("distilbert.")?))
        else {
            return Ok(None);
        };
        let kind = match info.dtype {
            Dtype::F32 => Kind::Float,
            Dtype::F16 => Kind::Half,
            Dtype::BF16 => Kind::BFloat16,
            other => {
                bail!("{WEIGHTS_FILE} has {name} as {other:?}; save the model without quantisation")
            }
        };
        let shape: Vec<i64> = info.shape.iter().map(|size| *size as i64).collect();
        let (start, end) = info.data_offsets;
        Ok(Some(Tensor::f_from_data_size(
            &self.bytes[self.data_start..][start..end],
            &shape,
            kind,
        )?))
    }
}
