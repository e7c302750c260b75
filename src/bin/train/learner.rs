//! One optimiser step: forward and backward over this rank's batches, then the update.

use anyhow::Result;
use tch::{Device, Kind, Reduction, Tensor};
use vbsweep::internal::{Training, derive_seed};

use crate::batch::{Batch, Samples};
use crate::bridge::autograd::{autocast, backward};
use crate::bridge::device::{pin_together, upload};
use crate::checkpoint::Entry;
use crate::gradient_sum::GradientSum;
use crate::loader::Batches;
use crate::model::{Model, Pass};
use crate::optimizer::Optimizer;
use crate::position::Stretch;
use crate::ranks::Ranks;
use crate::stopwatch::{Part, Stopwatch};
use crate::weights::{Parameter, Weights};

pub struct Learner<'a, M> {
    model: M,
    training: &'a Training,
    ranks: &'a Ranks,
    pub device: Device,
    pub optimizer: Optimizer<'a>,
    /// The batch norms' running statistics. Those of rank 0 count, as in PyTorch.
    pub statistics: Vec<Parameter>,
    gradient_sum: Option<GradientSum<'a>>,
}

pub struct Step {
    /// This rank's; there may be none in an epoch's last step.
    batches: usize,
    /// Of all ranks.
    samples: usize,
    /// Those of all ranks' samples, if the ranks have a word embedding to sum.
    tokens: Option<Vec<i64>>,
    seed: u64,
}

/// Summed, not averaged, so that every sample weighs the same whatever the size of its batch.
pub fn loss_sum(logits: &Tensor, labels: &Tensor) -> Tensor {
    logits.cross_entropy_loss::<Tensor>(labels, None, Reduction::Sum, -100, 0.0)
}

impl<'a, M: Model> Learner<'a, M> {
    pub fn new(
        model: M,
        weights: Weights,
        training: &'a Training,
        ranks: &'a Ranks,
    ) -> Result<Self> {
        let Weights { device, parameters, statistics, .. } = weights;
        // Another kind of processor may draw slightly other numbers from the same seed.
        for parameter in parameters.iter().filter(|parameter| parameter.is_new) {
            ranks.broadcast(&crate::shards::flat(&parameter.tensor))?;
        }
        let gradient_sum = GradientSum::new(&parameters, ranks, training.zero_stage > 0)?;
        let optimizer = Optimizer::new(parameters, training, ranks, device);
        Ok(Self { model, training, ranks, device, optimizer, statistics, gradient_sum })
    }

    /// The step in which all ranks together learn the samples `indices`. `seed` fixes this rank's dropout.
    pub fn step(&self, samples: &dyn Samples<M::Layout>, indices: &[usize], seed: u64) -> Step {
        Step {
            batches: self.ranks.part(indices).len().div_ceil(self.training.batch_size()),
            samples: indices.len(),
            tokens: self.gradient_sum.as_ref().and_then(|_| samples.distinct_tokens(indices)),
            seed,
        }
    }

    /// In fp32.
    pub fn logits(&self, batch: &Batch<M::Layout>, pass: Pass) -> Result<Tensor> {
        let logits =
            autocast(self.device, self.training.precision, || self.model.logits(batch, pass))?;
        Ok(logits.to_kind(Kind::Float))
    }

    /// Leaves the gradient of the mean loss over the step's samples. Under ZeRO, a rank may have only its own pieces of it.
    pub fn accumulate(
        &self,
        batches: &mut Batches<'_, M::Layout>,
        step: Step,
        stretch: &mut Stretch,
    ) -> Result<()> {
        let watch = &mut stretch.stopwatch;
        let mut tokens = step.tokens.as_deref().map(Tensor::from_slice);
        if let Some(tokens) = tokens.as_mut().filter(|_| step.batches == 0) {
            pin_together(vec![tokens], self.device)?;
            upload(vec![tokens], self.device)?;
        }
        for (index, batch) in batches.take(step.batches).enumerate() {
            watch.lap(Part::SourceToHost)?;
            let with_first_batch = if index == 0 { tokens.as_mut() } else { None };
            let mut batch = batch?.on_together_with(self.device, with_first_batch)?;
            watch.lap(Part::HostToDevice)?;
            stretch.corrupt.extend(batch.corrupt.drain(..));
            if batch.size() == 0 {
                continue;
            }
            if index + 1 == step.batches {
                self.gradient_sum.iter().for_each(GradientSum::send_as_they_fill);
            }
            let seed = derive_seed(step.seed, "batch", &[index as u64]);
            let mut loss = self.learn(&batch, step.samples, seed, watch)?;
            // The step is skipped and the weights stay good, so the run is not lost.
            if self.optimizer.loss_scale.is_some() {
                stretch.overflowed_samples += loss.isfinite().logical_not() * batch.size() as f64;
                loss = loss.nan_to_num(0.0, 0.0, 0.0);
            }
            stretch.loss_sum += loss;
            stretch.samples += batch.size();
            watch.lap(Part::Backward)?;
        }
        if let Some(gradient_sum) = &self.gradient_sum {
            gradient_sum.finish(tokens.as_ref())?;
            watch.lap(Part::Communication)?;
        }
        Ok(())
    }

    /// Adds one batch's gradients, and gives its summed loss.
    fn learn(
        &self,
        batch: &Batch<M::Layout>,
        samples: usize,
        seed: u64,
        watch: &mut Stopwatch,
    ) -> Result<Tensor> {
        let stage = |index, input: &Tensor, pass| {
            autocast(self.device, self.training.precision, || {
                self.model.stage(index, input, &batch.layout, pass)
            })
        };
        // With checkpointing, each of these stages keeps only its input, and is computed again.
        let repeated =
            if self.training.gradient_checkpointing { self.model.stages() - 1 } else { 0 };
        let (mut inputs, mut hidden) = (Vec::new(), batch.input.shallow_clone());
        for index in 0..repeated {
            let output = tch::no_grad(|| stage(index, &hidden, Pass::Train { seed }))?;
            inputs.push(std::mem::replace(&mut hidden, output.detach().set_requires_grad(true)));
        }
        let mut boundary = hidden.shallow_clone();
        for index in repeated..self.model.stages() {
            hidden = stage(index, &hidden, Pass::Train { seed })?;
        }
        let loss = loss_sum(&hidden.to_kind(Kind::Float), &batch.labels);
        watch.lap(Part::Forward)?;

        let mean = &loss / samples as f64;
        match &self.optimizer.loss_scale {
            Some(loss_scale) => backward(&mean, &loss_scale.scale)?,
            None => mean.f_backward()?,
        }
        while let Some(input) = inputs.pop() {
            let gradient = std::mem::replace(&mut boundary, input).grad();
            backward(&stage(inputs.len(), &boundary, Pass::Repeat { seed })?, &gradient)?;
        }
        Ok(loss.detach())
    }

    pub fn update(&mut self, learning_rate: f64, watch: &mut Stopwatch) -> Result<()> {
        self.optimizer.step(learning_rate)?;
        watch.lap(Part::Optimizer)?;
        if let Some(buckets) = &self.optimizer.sharded {
            buckets.iter().try_for_each(|weights| self.ranks.all_gather(weights))?;
            watch.lap(Part::Communication)?;
        }
        Ok(())
    }

    /// What a checkpoint holds.
    pub fn state(&self) -> Vec<Entry<'_>> {
        let statistics = self
            .statistics
            .iter()
            .map(|statistic| Entry::whole(&statistic.name, &statistic.tensor));
        statistics.chain(self.optimizer.state()).collect()
    }
}
