//! Times a few steps, from which a whole run's time and energy are predicted.
//!
//! The heaviest step warms up, and shows whether the run fits in memory. Those that are timed are
//! the nearest to the mean in work, so that few suffice.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use vbsweep::internal::{Phase, TIMED_BLOCKS};

use crate::batch::Samples;
use crate::epochs::{Ending, Epochs};
use crate::evaluation::Tally;
use crate::learner::Learner;
use crate::model::{Model, Pass};
use crate::order;
use crate::position::Stretch;
use crate::stopwatch::wait_for;

const UNTIMED: &str = "warmup";
const MOST_STEPS_IN_A_BLOCK: usize = 400;
/// How often a block that proves too short is made longer.
const MOST_GROWTHS: usize = 3;

/// Groups of `size` samples, by how near they are to the mean in work a sample. A short one is last.
fn typical_first<'o, L>(
    order: &'o [usize],
    size: usize,
    samples: &dyn Samples<L>,
) -> Vec<&'o [usize]> {
    let mut groups = Vec::from_iter(order.chunks(size));
    let total: usize = groups.iter().map(|group| samples.work(group)).sum();
    let mean = total as f64 / order.len() as f64 * size as f64;
    groups.sort_by_cached_key(|group| {
        (group.len() < size, (samples.work(group) as f64 - mean).abs() as u64)
    });
    groups
}

impl<M: Model> Epochs<'_, M> {
    /// A GPU's energy counter moves ten times a second, and its clocks take time to settle.
    fn block_seconds(&self) -> f64 {
        if self.train.device.is_cuda() { 1.5 } else { 0.25 }
    }

    pub fn pilot(&self, learner: &mut Learner<'_, M>) -> Result<Ending> {
        if self.time_training(learner)? == Ending::Stopped {
            return Ok(Ending::Stopped);
        }
        self.time_evaluation(learner)?;
        Ok(Ending::Early)
    }

    fn time_training(&self, learner: &mut Learner<'_, M>) -> Result<Ending> {
        let (training, samples, device) = (self.training, self.train.samples, self.train.device);
        let order = order::of_epoch(samples, training, 1);
        let mut typical = typical_first(&order, training.effective_batch_size(), samples);
        let heaviest = typical.iter().copied().max_by_key(|step| samples.work(step));
        let full = typical.first().map_or(0, |step| step.len());
        typical.retain(|step| step.len() == full);
        let most = MOST_STEPS_IN_A_BLOCK * (MOST_GROWTHS + TIMED_BLOCKS);
        let steps = heaviest.into_iter().chain(typical.into_iter().cycle().take(most));
        let steps = Vec::from_iter(steps.map(|all| (self.ranks.part(all), all)));
        let batches =
            Vec::from_iter(steps.iter().flat_map(|(own, _)| own.chunks(training.batch_size())));

        self.enter(UNTIMED, 0);
        self.train.load(&batches, Some(training.seed), |batches| {
            let mut steps = steps.iter().zip(0..);
            let mut take = |count: usize| -> Result<f64> {
                let (started, mut stretch) = (Instant::now(), Stretch::start(device)?);
                for ((_, indices), seed) in steps.by_ref().take(count) {
                    let step = learner.step(samples, indices, seed);
                    learner.accumulate(batches, step, &mut stretch)?;
                    // The same arithmetic as at any rate, and none can make it diverge.
                    learner.update(0.0, &mut stretch.stopwatch)?;
                }
                wait_for(device);
                Ok(started.elapsed().as_secs_f64())
            };
            take(1)?;
            let (mut count, mut timed, mut block) = (1, 0, 0);
            while timed < TIMED_BLOCKS {
                block += 1;
                self.enter(Phase::TRAIN, block as u64);
                let own = [
                    take(count)? / self.ranks.count as f64,
                    f64::from(self.stop.signal().is_some()),
                ];
                let [seconds, signals] = self.ranks.sums(&own)?[..] else {
                    unreachable!("two sums")
                };
                if signals > 0.0 {
                    return Ok(Ending::Stopped);
                }
                self.reporter.metrics(json!({"epoch": block, "samples": count * full}))?;
                if timed == 0 && block <= MOST_GROWTHS && seconds < self.block_seconds() {
                    let needed = count as f64 * 1.2 * self.block_seconds() / seconds;
                    count = (needed.ceil() as usize).min(MOST_STEPS_IN_A_BLOCK);
                } else {
                    timed += 1;
                }
            }
            self.enter(UNTIMED, 0);
            Ok(Ending::Early)
        })
    }

    /// Rank 0 has the largest part, so its share of that is the share of the whole.
    fn time_evaluation(&self, learner: &Learner<'_, M>) -> Result<()> {
        let (samples, device) = (self.eval.samples, learner.device);
        let own = self.ranks.part(&Vec::from_iter(0..samples.count()));
        let mut batches = typical_first(&own, self.training.eval_batch_size(), samples);
        // cuDNN tries its algorithms at the first batch of a shape.
        let untimed = usize::from(device.is_cuda()).min(batches.len());
        batches.splice(..0, batches[..untimed].to_vec());
        let (mut tally, mut timed, _no_gradients) =
            (Tally::new(self.classes, device), 0, tch::no_grad_guard());
        self.eval.load(&batches, None, |loaded| {
            let mut started = Instant::now();
            for (index, indices) in batches.iter().enumerate() {
                if index == untimed {
                    self.enter(Phase::EVAL, 0);
                    started = Instant::now();
                }
                let Some(batch) = loaded.next() else { break };
                let batch = batch?.on(device)?;
                if batch.size() > 0 {
                    tally.add(&learner.logits(&batch, Pass::Evaluate)?, &batch.labels);
                }
                timed += if index < untimed { 0 } else { indices.len() };
                if timed > 0 && started.elapsed().as_secs_f64() >= self.block_seconds() {
                    break;
                }
            }
            self.enter(UNTIMED, 0);
            Ok(())
        })?;
        let share = timed as f64 / own.len() as f64;
        self.reporter.metrics(json!({"timed_eval_rows": share * samples.count() as f64}))
    }
}
