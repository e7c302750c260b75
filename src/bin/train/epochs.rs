//! Trains and evaluates epoch by epoch, saving at an interval and when asked to stop.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tch::{Cuda, Kind, Tensor};
use vbsweep::internal::{
    Checkpoints, Event, Journal, Phase, Report, Sampler, Stop, Training, derive_seed,
};

use crate::checkpoint::{self, Position};
use crate::evaluation::{Scores, evaluate};
use crate::learner::Learner;
use crate::loader::Loader;
use crate::{log, order, report};

/// Seeds take the rank, so that results will not change when there can be several.
const RANK: u64 = 0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// On a signal.
    Stopped,
}

pub struct Epochs<'a> {
    pub training: &'a Training,
    pub checkpoints: &'a Checkpoints,
    pub train: Loader<'a>,
    pub eval: Loader<'a>,
    pub journal: &'a Journal,
    pub sampler: &'a Sampler,
}

/// What changes as the run goes on.
struct Progress {
    learner: Learner,
    position: Position,
    marks: u64,
    saved_at: Instant,
    stop: Stop,
}

impl Epochs<'_> {
    pub fn run(&self, mut learner: Learner) -> Result<Ending> {
        let position = self.resume(&learner)?;
        learner.steps_taken = position.steps;
        // Until now there was nothing to save, and a signal could simply end the process.
        let mut progress = Progress {
            learner,
            position,
            marks: 0,
            saved_at: Instant::now(),
            stop: Stop::watch()?,
        };
        let samples = self.train.samples.len();
        for epoch in position.epochs + 1
            ..=self.training.total_steps(samples).div_ceil(self.training.steps_per_epoch(samples))
        {
            let Some(train_loss) = self.train_epoch(epoch, &mut progress)? else {
                return Ok(Ending::Stopped);
            };
            // An evaluation that is cut short starts again, so its checkpoint is of this moment.
            let mark = self.mark(&mut progress)?;
            let Some(scores) = self.evaluate(epoch, &progress)? else {
                self.save(epoch, mark, &mut progress)?;
                return Ok(Ending::Stopped);
            };
            ensure!(
                train_loss.is_finite() && scores.loss.is_finite(),
                "the loss diverged in epoch {epoch}; lower `learning_rate`"
            );
            progress.position = Position { epochs: epoch, loss_sum: 0.0, ..progress.position };
            self.record(progress.position, train_loss, &scores)?;
        }
        Ok(Ending::Finished)
    }

    fn resume(&self, learner: &Learner) -> Result<Position> {
        match checkpoint::restore(self.checkpoints, &learner.state()) {
            Ok(Some((position, point))) => {
                log(&format!("resumed at step {} of attempt {}", position.steps, point.attempt));
                self.journal.append(&Event::Resumed(point))?;
                return Ok(position);
            }
            Ok(None) => {}
            Err(error) => self
                .note(format!("started again, because the checkpoint cannot be used: {error:#}"))?,
        }
        Ok(Position::default())
    }

    fn note(&self, note: String) -> Result<()> {
        log(&note);
        Ok(self.journal.append(&Event::Note(note))?)
    }

    fn enter(&self, phase: &str, epoch: u64) {
        if self.train.device.is_cuda() {
            Cuda::synchronize(0);
        }
        self.sampler.enter(Phase::new(phase, Some(epoch)));
    }

    /// The epoch's mean loss; `None` if it stopped, with a checkpoint.
    fn train_epoch(&self, epoch: u64, progress: &mut Progress) -> Result<Option<f64>> {
        let (training, samples) = (self.training, self.train.samples);
        let (step_size, steps) =
            (training.effective_batch_size(), training.total_steps(samples.len()));
        let first_step = (epoch - 1) * training.steps_per_epoch(samples.len());
        let samples_until =
            |step: u64| ((step - first_step) as usize).saturating_mul(step_size).min(samples.len());
        self.enter(Phase::TRAIN, epoch);
        let order = order::of_epoch(samples, training, epoch);
        let rest = &order[samples_until(progress.position.steps)..samples_until(steps)];
        let mut loss_sum =
            Tensor::full([0; 0], progress.position.loss_sum, (Kind::Double, self.train.device));
        let stopped = self.train.load(rest, training.batch_size(), |batches| -> Result<bool> {
            for step_samples in rest.chunks(step_size).map(<[usize]>::len) {
                let (step, is_asked) = (progress.position.steps, progress.stop.signal().is_some());
                report(Report::Progress { epoch, step, steps });
                if is_asked || progress.saved_at.elapsed() >= self.checkpoints.every.duration() {
                    progress.position.loss_sum = loss_sum.double_value(&[]);
                    let mark = self.mark(progress)?;
                    self.save(epoch, mark, progress)?;
                    if is_asked {
                        return Ok(true);
                    }
                    self.enter(Phase::TRAIN, epoch);
                }
                let seed = derive_seed(training.seed, "dropout", &[epoch, step, RANK]);
                loss_sum += progress.learner.accumulate(
                    batches.take(training.gradient_accumulation),
                    step_samples,
                    seed,
                )?;
                progress.learner.update()?;
                progress.position.steps += 1;
                progress.position.samples += step_samples;
            }
            Ok(false)
        })?;
        progress.position.loss_sum = loss_sum.double_value(&[]);
        report(Report::Progress { epoch, step: progress.position.steps, steps });
        Ok((!stopped).then(|| progress.position.loss_sum / samples_until(steps) as f64))
    }

    /// `None` if it was asked to stop first.
    fn evaluate(&self, epoch: u64, progress: &Progress) -> Result<Option<Scores>> {
        self.enter(Phase::EVAL, epoch);
        let all = Vec::from_iter(0..self.eval.samples.len());
        self.eval.load(&all, self.training.eval_batch_size(), |batches| {
            evaluate(
                &progress.learner.model,
                batches.take_while(|_| progress.stop.signal().is_none()),
                all.len(),
            )
        })
    }

    fn mark(&self, progress: &mut Progress) -> Result<u64> {
        progress.marks += 1;
        self.journal.mark(self.sampler, progress.marks).context("cannot write the journal")?;
        Ok(progress.marks)
    }

    /// A checkpoint that cannot be written is no reason to give up a run that may well finish.
    fn save(&self, epoch: u64, mark: u64, progress: &mut Progress) -> Result<()> {
        self.enter(Phase::CHECKPOINT, epoch);
        let saved =
            checkpoint::save(self.checkpoints, &progress.learner.state(), progress.position, mark);
        progress.saved_at = Instant::now();
        match saved {
            Ok(()) => {
                log(&format!("saved a checkpoint at step {}", progress.position.steps));
                Ok(self.journal.append(&Event::Saved(mark))?)
            }
            Err(error) => self.note(format!("{error:#}")),
        }
    }

    fn record(&self, position: Position, train_loss: f64, scores: &Scores) -> Result<()> {
        let metrics = json!({
            "epoch": position.epochs,
            "steps": position.steps,
            "steps_per_epoch": self.training.steps_per_epoch(self.train.samples.len()),
            "samples": position.samples,
            "effective_batch_size": self.training.effective_batch_size(),
            "effective_learning_rate": self.training.effective_learning_rate(),
            "train_loss": train_loss,
            "eval_loss": scores.loss,
            "accuracy": scores.accuracy,
            "macro_f1": scores.macro_f1,
        });
        log(&format!(
            "epoch {}: train_loss {train_loss:.4}, eval_loss {:.4}, accuracy {:.4}",
            position.epochs, scores.loss, scores.accuracy
        ));
        self.journal
            .append(&Event::Metrics(serde_json::from_value(metrics)?))
            .context("cannot write the journal")
    }
}
