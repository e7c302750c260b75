//! The buckets in which ranks exchange parameters, and each rank's part of them under ZeRO stage 1.
//!
//! There, a rank updates an equal part of each bucket, and keeps state for that part alone. So one
//! reduce-scatter brings it a bucket's gradients, and one all-gather shares out the new weights.

use std::ops::Range;

use tch::{Kind, Tensor};

use crate::ranks::Ranks;
use crate::weights::Parameter;

/// In elements. Matrix kernels are slower on what starts elsewhere.
const ALIGNMENT: usize = 64;
/// In elements: 25 MiB, as in PyTorch's DistributedDataParallel.
const FULL_BUCKET: usize = (25 << 20) / size_of::<f32>();

/// A dense tensor's elements, in the order in which they lie in memory.
pub fn flat(tensor: &Tensor) -> Tensor {
    tensor.as_strided([tensor.numel() as i64], [1], None)
}

/// What this rank updates of one parameter.
#[derive(Debug, Clone)]
pub enum Piece {
    Whole,
    /// Of its [`flat`] form; it may be empty.
    Part(Range<usize>),
}

impl Piece {
    /// `tensor` is the parameter, or one that is laid out like it.
    pub fn of(&self, tensor: &Tensor) -> Tensor {
        match self {
            Self::Whole => tensor.detach(),
            Self::Part(range) => {
                flat(&tensor.detach()).narrow(0, range.start as i64, range.len() as i64)
            }
        }
    }
}

/// Neighbouring parameters, laid out in one buffer. The word embedding has a bucket of its own.
pub struct Bucket<'a> {
    pub parameters: &'a [Parameter],
    starts: Vec<usize>,
    /// The buffer has this many elements for each rank.
    share: usize,
    ranks: usize,
}

fn room(parameter: &Parameter) -> usize {
    parameter.tensor.numel().next_multiple_of(ALIGNMENT)
}

impl<'a> Bucket<'a> {
    /// In the order of the parameters.
    pub fn all(parameters: &'a [Parameter], ranks: usize) -> Vec<Self> {
        let mut buckets = Vec::new();
        let (mut starts, mut size) = (Vec::new(), 0);
        for (index, parameter) in parameters.iter().enumerate() {
            starts.push(size);
            size += room(parameter);
            let is_last = parameters.get(index + 1).is_none_or(|next| next.is_word_embedding);
            if is_last || parameter.is_word_embedding || size >= FULL_BUCKET {
                buckets.push(Self {
                    parameters: &parameters[index + 1 - starts.len()..=index],
                    starts: std::mem::take(&mut starts),
                    share: std::mem::take(&mut size).div_ceil(ranks).next_multiple_of(ALIGNMENT),
                    ranks,
                });
            }
        }
        buckets
    }

    /// A new buffer, and each parameter's slot in it, laid out like that parameter.
    pub fn zeros(&self) -> (Tensor, Vec<Tensor>) {
        let device = self.parameters[0].tensor.device();
        let buffer = Tensor::zeros([(self.share * self.ranks) as i64], (Kind::Float, device));
        let slot = |(parameter, start): (&Parameter, &usize)| {
            buffer.as_strided(parameter.tensor.size(), parameter.tensor.stride(), *start as i64)
        };
        let slots = self.parameters.iter().zip(&self.starts).map(slot).collect();
        (buffer, slots)
    }
}

/// Moves the parameters into a buffer for each bucket. Gives those, and this rank's piece of each parameter.
pub fn shard(parameters: &[Parameter], ranks: &Ranks) -> (Vec<Tensor>, Vec<Piece>) {
    let (mut buffers, mut pieces) = (Vec::new(), Vec::new());
    for bucket in Bucket::all(parameters, ranks.count) {
        let (buffer, slots) = bucket.zeros();
        buffers.push(buffer);
        for ((parameter, mut slot), start) in
            bucket.parameters.iter().zip(slots).zip(&bucket.starts)
        {
            let mut tensor = parameter.tensor.shallow_clone();
            slot.copy_(&tensor.detach());
            tensor.set_data(&slot);
            let within =
                |rank: usize| (rank * bucket.share).saturating_sub(*start).min(tensor.numel());
            pieces.push(Piece::Part(within(ranks.own)..within(ranks.own + 1)));
        }
    }
    (buffers, pieces)
}
