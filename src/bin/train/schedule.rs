//! The learning rate at each step, as transformers' schedules give it.

use vbsweep::internal::{Schedule, Training};

pub struct LearningRate {
    peak: f64,
    schedule: Schedule,
    warmup_steps: u64,
    total_steps: u64,
}

impl LearningRate {
    pub fn new(training: &Training, samples: usize) -> Self {
        let total_steps = training.total_steps(samples);
        let warmup_steps = training.warmup_steps(samples);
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
