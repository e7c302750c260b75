//! The learning rate at each step, as transformers' schedules give it.

use vbsweep::internal::{Schedule, Training, Warmup};

pub struct LearningRate {
    peak: f64,
    schedule: Schedule,
    warmup_steps: u64,
    total_steps: u64,
}

impl LearningRate {
    pub fn new(training: &Training, samples: usize) -> Self {
        let total_steps = training.total_steps(samples);
        let warmup_steps = match training.warmup {
            Warmup::Steps(steps) => steps,
            Warmup::Epochs(epochs) => {
                (epochs * training.steps_per_epoch(samples) as f64).ceil() as u64
            }
            Warmup::Percent(percent) => (percent * total_steps as f64 / 100.0).ceil() as u64,
        };
        Self {
            peak: training.effective_learning_rate(),
            schedule: training.schedule,
            warmup_steps,
            total_steps,
        }
    }

    /// `step` counts from 0.
    pub fn at(&self, step: u64) -> f64 {
        if step < self.warmup_steps {
            return self.peak * step as f64 / self.warmup_steps as f64;
        }
        let progress = (step - self.warmup_steps) as f64
            / self.total_steps.saturating_sub(self.warmup_steps).max(1) as f64;
        self.peak
            * match self.schedule {
                Schedule::Linear => 1.0 - progress,
                Schedule::Cosine => 0.5 * (1.0 + (std::f64::consts::PI * progress).cos()),
                // The supervisor refuses `plateau` before the trainer starts.
                Schedule::Constant | Schedule::Plateau => 1.0,
            }
    }
}
