//! Sums a step's gradients over the ranks.
//!
//! The word embedding is a third of DistilBERT, but its gradient is zero outside the rows of the
//! step's tokens. Every rank knows all of the step's samples, so they agree on those rows without a message.

use anyhow::Result;
use tch::Tensor;

use crate::bridge::autograd::backward;
use crate::bridge::group::Buckets;
use crate::ranks::Ranks;
use crate::shards::Bucket;
use crate::weights::Parameter;

pub struct GradientSum<'a> {
    ranks: &'a Ranks,
    buckets: Buckets,
    word_embedding: Option<Tensor>,
}

impl<'a> GradientSum<'a> {
    /// `None` for a single rank. If `is_sharded`, a rank gets only the sums of the pieces that it updates.
    pub fn new(
        parameters: &[Parameter],
        ranks: &'a Ranks,
        is_sharded: bool,
    ) -> Result<Option<Self>> {
        let Some(buckets) = ranks.buckets(is_sharded)? else { return Ok(None) };
        let mut word_embedding = None;
        // Gradients come from the last layer to the first.
        for bucket in Bucket::all(parameters, ranks.count).iter().rev() {
            if let [parameter] = bucket.parameters
                && parameter.is_word_embedding
            {
                word_embedding = Some(parameter.tensor.shallow_clone());
                continue;
            }
            let (flat, slots) = bucket.zeros();
            let tensors: Vec<&Tensor> = bucket.parameters.iter().map(|own| &own.tensor).collect();
            buckets.add(&flat, &tensors, &slots)?;
        }
        Ok(Some(Self { ranks, buckets, word_embedding }))
    }

    /// The next backward pass is the step's last.
    pub fn send_as_they_fill(&self) {
        self.buckets.send_as_they_fill();
    }

    /// `tokens` are those of all ranks' samples, each once, on the model's device.
    pub fn finish(&self, tokens: Option<&Tensor>) -> Result<()> {
        self.buckets.finish()?;
        let Some((embedding, tokens)) = self.word_embedding.as_ref().zip(tokens) else {
            return Ok(());
        };
        // A rank may have no sample in an epoch's last step.
        if !embedding.grad().defined() {
            backward(embedding, &embedding.zeros_like())?;
        }
        let rows = embedding.grad().f_index_select(0, tokens)?;
        self.ranks.sum(&rows)?;
        let _ = embedding.grad().f_index_copy_(0, tokens, &rows)?;
        Ok(())
    }
}
