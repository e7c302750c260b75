//! One optimiser step: forward and backward over its batches, then the update.

use anyhow::{Context, Result};
use tch::{Reduction, Tensor};
use vbsweep::internal::{Training, derive_seed};

use crate::batch::Batch;
use crate::distilbert::DistilBert;
use crate::dropout::Dropout;
use crate::optimizer::AdamW;
use crate::schedule::LearningRate;
use crate::weights::Parameter;

pub struct Learner {
    pub model: DistilBert,
    optimizer: AdamW,
    learning_rate: LearningRate,
    pub steps_taken: u64,
}

/// Summed, not averaged, so that every sample weighs the same whatever the size of its batch.
pub fn loss_sum(logits: &Tensor, labels: &Tensor) -> Tensor {
    logits.cross_entropy_loss::<Tensor>(labels, None, Reduction::Sum, -100, 0.0)
}

impl Learner {
    pub fn new(
        model: DistilBert,
        parameters: &[Parameter],
        training: &Training,
        samples: usize,
    ) -> Self {
        let optimizer = AdamW::new(parameters, training.weight_decay, training.max_grad_norm);
        Self {
            model,
            optimizer,
            learning_rate: LearningRate::new(training, samples),
            steps_taken: 0,
        }
    }

    /// Leaves the gradient of the mean loss over the step's `samples`, and returns the summed loss.
    /// The loss stays on its device: reading it would make the host wait.
    pub fn accumulate(
        &self,
        batches: impl Iterator<Item = Batch>,
        samples: usize,
        seed: u64,
    ) -> Result<Tensor> {
        let losses = batches.zip(0..).map(|(batch, index)| {
            let mut dropout = Dropout::seeded(derive_seed(seed, "batch", &[index]), &batch);
            let loss = loss_sum(&self.model.logits(&batch, &mut dropout), &batch.labels);
            (&loss / samples as f64).backward();
            loss.detach()
        });
        losses.reduce(|sum, loss| sum + loss).context("a loader worker ended early")
    }

    /// What a checkpoint holds.
    pub fn state(&self) -> Vec<(String, &Tensor)> {
        self.optimizer.state()
    }

    pub fn update(&mut self) -> Result<()> {
        self.optimizer.step(self.learning_rate.at(self.steps_taken), self.steps_taken + 1)?;
        self.steps_taken += 1;
        Ok(())
    }
}
