//! Saves and restores all that a run needs to go on exactly as if it had not stopped.
//!
//! That is the weights, the optimiser's state and a position. The schedule, the order of the
//! data and the dropout all follow from the seed and that position.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use safetensors::{Dtype, SafeTensors, View};
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use vbsweep::internal::{Checkpoints, Format, Point};

use crate::bridge;

const HEADER_KEY: &str = "vbsweep";

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Position {
    /// Those that are trained and evaluated.
    pub epochs: u64,
    pub steps: u64,
    pub samples: usize,
    /// Over the samples of the epoch that is under way.
    pub loss_sum: f64,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: Format,
    conditions: String,
    point: Point,
    position: Position,
}

/// Copies its bytes only when they are written, so that one tensor at a time is in memory twice.
struct Stored<'a> {
    tensor: &'a Tensor,
    shape: Vec<usize>,
}

impl View for Stored<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let mut bytes = vec![0; self.data_len()];
        self.tensor.copy_data_u8(&mut bytes, self.tensor.numel());
        bytes.into()
    }

    fn data_len(&self) -> usize {
        self.tensor.numel() * size_of::<f32>()
    }
}

fn path(checkpoints: &Checkpoints) -> PathBuf {
    checkpoints.folder.join("state.safetensors")
}

/// The earlier checkpoint stays until the new one is whole.
pub fn save(
    checkpoints: &Checkpoints,
    state: &[(String, &Tensor)],
    position: Position,
    mark: u64,
) -> Result<()> {
    let header = Header {
        format: Format,
        conditions: checkpoints.conditions.clone(),
        point: Point { attempt: checkpoints.attempt, mark },
        position,
    };
    let metadata = HashMap::from([(HEADER_KEY.to_owned(), serde_json::to_string(&header)?)]);
    let tensors = state.iter().map(|(name, tensor)| {
        (name, Stored { tensor, shape: tensor.size().iter().map(|size| *size as usize).collect() })
    });
    let draft = checkpoints.folder.join(format!("draft-{}", checkpoints.attempt));
    let write = || -> Result<()> {
        std::fs::create_dir_all(&checkpoints.folder)?;
        safetensors::serialize_to_file(tensors, Some(metadata), &draft)?;
        std::fs::File::open(&draft)?.sync_all()?;
        Ok(std::fs::rename(&draft, path(checkpoints))?)
    };
    write()
        .inspect_err(|_| drop(std::fs::remove_file(&draft)))
        .with_context(|| format!("cannot write {}", path(checkpoints).display()))
}

/// `None` when there is no checkpoint. After an error, `state` is as it was.
pub fn restore(
    checkpoints: &Checkpoints,
    state: &[(String, &Tensor)],
) -> Result<Option<(Position, Point)>> {
    if !path(checkpoints).exists() {
        return Ok(None);
    }
    let bytes = bridge::map_file(&path(checkpoints))?;
    let (_, index) = SafeTensors::read_metadata(&bytes)?;
    let header = index
        .metadata()
        .as_ref()
        .and_then(|metadata| metadata.get(HEADER_KEY))
        .context("it has no header")?;
    let header: Header = serde_json::from_str(header)?;
    ensure!(
        header.conditions == checkpoints.conditions,
        "it was made with another model, other data or other resources"
    );
    let file = SafeTensors::deserialize(&bytes)?;
    let find = |(name, tensor): &(String, &Tensor)| {
        let stored = file.tensor(name)?;
        ensure!(
            stored.dtype() == Dtype::F32
                && stored.data().len() == tensor.numel() * size_of::<f32>(),
            "{name} does not fit the model"
        );
        Ok(stored)
    };
    let stored: Vec<_> = state.iter().map(find).collect::<Result<_>>()?;
    for ((_, tensor), stored) in state.iter().zip(stored) {
        tensor.detach().copy_(&Tensor::from_data_size(stored.data(), &tensor.size(), Kind::Float));
    }
    Ok(Some((header.position, header.point)))
}
