//! Hands a model its parameters by transformers' names, from a file or newly drawn.

use std::path::Path;

use anyhow::{Context, Result, bail};
use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};
use tch::{Device, Kind, Tensor};
use vbsweep::internal::WEIGHTS_FILE;

use crate::bridge;

pub struct Parameter {
    pub name: String,
    pub tensor: Tensor,
    pub decays: bool,
    pub is_new: bool,
    /// A step has a gradient only for the rows of its tokens.
    pub is_word_embedding: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Initial {
    Normal { deviation: f64 },
    Uniform { bound: f64 },
    Constant(f64),
}

/// A tensor that a model asks for.
pub struct Wanted<'a> {
    pub name: String,
    /// What other libraries, or older files, call it.
    pub aliases: Vec<String>,
    pub shape: &'a [i64],
    pub initial: Initial,
    /// Only a part of the head may be missing from the file, or have another shape there.
    pub is_head: bool,
}

struct File {
    bytes: Mmap,
    data_start: usize,
    index: Metadata,
}

pub struct Weights {
    file: Option<File>,
    pub device: Device,
    pub parameters: Vec<Parameter>,
    pub statistics: Vec<Parameter>,
}

impl Weights {
    /// Without a folder, every parameter is drawn anew. Draws are on the CPU, to be the same on any device.
    pub fn open(folder: Option<impl AsRef<Path>>, device: Device, seed: u64) -> Result<Self> {
        let read = |path: &Path| -> Result<File> {
            let bytes = bridge::map_file(path)?;
            let (header_length, index) = SafeTensors::read_metadata(&bytes)?;
            Ok(File { bytes, data_start: size_of::<u64>() + header_length, index })
        };
        let path = folder.map(|folder| folder.as_ref().join(WEIGHTS_FILE));
        let file = path
            .map(|path| read(&path).with_context(|| format!("cannot read {}", path.display())))
            .transpose()?;
        tch::manual_seed(seed as i64);
        Ok(Self { file, device, parameters: Vec::new(), statistics: Vec::new() })
    }

    pub fn parameter(&mut self, wanted: Wanted<'_>, decays: bool) -> Result<Tensor> {
        Ok(self.learn(Parameter { decays, ..self.load(wanted)? }))
    }

    pub fn word_embedding(&mut self, wanted: Wanted<'_>) -> Result<Tensor> {
        Ok(self.learn(Parameter { decays: true, is_word_embedding: true, ..self.load(wanted)? }))
    }

    fn learn(&mut self, parameter: Parameter) -> Tensor {
        let tensor = parameter.tensor.set_requires_grad(true);
        self.parameters.push(parameter);
        tensor
    }

    /// A running statistic, which has no gradient.
    pub fn statistic(&mut self, wanted: Wanted<'_>) -> Result<Tensor> {
        let statistic = self.load(wanted)?;
        let tensor = statistic.tensor.shallow_clone();
        self.statistics.push(statistic);
        Ok(tensor)
    }

    fn load(&self, wanted: Wanted<'_>) -> Result<Parameter> {
        let Wanted { name, aliases, shape, initial, is_head } = wanted;
        let stored = self.file.as_ref().map(|file| file.find(&name, &aliases)).transpose()?;
        let stored = match stored {
            Some(Some(tensor)) if tensor.size() == shape => Some(tensor),
            Some(Some(tensor)) if !is_head => bail!(
                "{WEIGHTS_FILE} has {name} as {:?}, but config.json makes it {shape:?}",
                tensor.size()
            ),
            Some(None) if !is_head => bail!(
                "{WEIGHTS_FILE} lacks {name}; to start from random weights, set `pretrained: false`"
            ),
            _ => None,
        };
        let is_new = stored.is_none();
        let mut tensor = stored.unwrap_or_else(|| initial.draw(shape)).to_kind(Kind::Float);
        if shape.len() == 4 {
            // Channels last, in which convolutions are fastest on both kinds of device.
            tensor = tensor.permute([0, 2, 3, 1]).contiguous().permute([0, 3, 1, 2]).detach();
        }
        Ok(Parameter {
            name,
            tensor: tensor.to_device(self.device),
            decays: false,
            is_new,
            is_word_embedding: false,
        })
    }
}

impl Initial {
    fn draw(self, shape: &[i64]) -> Tensor {
        let mut tensor = Tensor::empty(shape, (Kind::Float, Device::Cpu));
        match self {
            Self::Normal { deviation } => tensor.normal_(0.0, deviation),
            Self::Uniform { bound } => tensor.uniform_(-bound, bound),
            Self::Constant(value) => tensor.fill_(value),
        }
    }
}

impl File {
    fn find(&self, name: &str, aliases: &[String]) -> Result<Option<Tensor>> {
        let info = self
            .index
            .info(name)
            .or_else(|| aliases.iter().find_map(|alias| self.index.info(alias)));
        let Some(info) = info else { return Ok(None) };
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
