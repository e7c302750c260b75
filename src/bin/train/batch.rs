//! Samples, and the tensors that are made of a few of them.

use anyhow::Result;
use tch::{Device, Tensor};

use crate::bridge;

pub struct Batch<L> {
    pub input: Tensor,
    /// One for each sample that could be read.
    pub labels: Tensor,
    pub layout: L,
    /// Each sample that could not, with the reason.
    pub corrupt: Vec<String>,
}

/// What a model must know of a batch beside its input.
pub trait Layout: Send {
    /// Those that go to the device.
    fn tensors(&mut self) -> Vec<&mut Tensor> {
        Vec::new()
    }
}

impl Layout for () {}

/// One split of the data.
pub trait Samples<L>: Sync {
    fn count(&self) -> usize;

    /// What `group_by_length` sorts by.
    fn length(&self, _index: usize) -> usize {
        0
    }

    /// What a batch of them costs to compute, in any unit.
    fn work(&self, indices: &[usize]) -> usize {
        indices.len()
    }

    /// The tokens that occur in them, each once and in rising order. Images have none.
    fn distinct_tokens(&self, _indices: &[usize]) -> Option<Vec<i64>> {
        None
    }

    /// `seed` fixes the augmentation; evaluation has none.
    fn batch(&self, indices: &[usize], seed: Option<u64>) -> Result<Batch<L>>;
}

impl<L: Layout> Batch<L> {
    pub fn size(&self) -> usize {
        self.labels.numel()
    }

    fn tensors(&mut self) -> Vec<&mut Tensor> {
        let mut tensors = self.layout.tensors();
        tensors.extend([&mut self.input, &mut self.labels]);
        tensors
    }

    /// Only from pinned memory can a GPU copy while the host goes on.
    pub fn pinned_for(mut self, device: Device) -> Result<Self> {
        bridge::device::pin_together(self.tensors(), device)?;
        Ok(self)
    }

    pub fn on(self, device: Device) -> Result<Self> {
        self.on_together_with(device, None)
    }

    /// `other` goes to the device in the same upload.
    pub fn on_together_with(mut self, device: Device, other: Option<&mut Tensor>) -> Result<Self> {
        let mut tensors = self.tensors();
        tensors.extend(other);
        bridge::device::upload(tensors, device)?;
        Ok(self)
    }
}
