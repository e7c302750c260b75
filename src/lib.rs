//! Training sweeps on Slurm and OAR clusters, with time, accuracy and labelled energy for each run.
//!
//! The interface is the `vbsweep` program; its [`profiler`] is also a library.

mod analysis;
mod cli;
mod diagnostic;
mod energy;
mod exec;
mod generate;
mod grid;
mod hashing;
mod install;
pub mod profiler;
#[cfg(test)]
mod properties;
mod report;
mod results;
mod rows;
mod run;
mod scheduler;
mod sections;
mod store;
mod submit;
mod text;
mod tune;
mod units;
mod workload;
mod yaml;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// For the package's own two programs. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::cli::main;
    pub use crate::diagnostic::counted;
    pub use crate::energy::{Phase, Processes, Sampler, Sampling, Sensors};
    pub use crate::exec::signals::Stop;
    pub use crate::hashing::{derive_seed, shuffled};
    pub use crate::install::Sources;
    pub use crate::results::table::STEP_PARTS;
    pub use crate::run::Format;
    pub use crate::run::job::{
        CHECK_GPUS, Checkpoints, Extent, Finding, Job, Place, Report, TIMED_BLOCKS,
    };
    pub use crate::run::journal::{Event, Journal, Point};
    pub use crate::run::status::{Status, Verdict};
    pub use crate::run::support::TF32_ON_A_CPU;
    pub use crate::run::training::{Optimizer, Padding, Precision, Schedule, Training};
    pub use crate::units::tidy;
    pub use crate::workload::dataset::Dataset;
    pub use crate::workload::examples::{Example, Examples};
    pub use crate::workload::model::encoder::{Activation, EncoderConfig, Family};
    pub use crate::workload::model::resnet::{Convolution, ResNetConfig};
    pub use crate::workload::model::{
        CONFIG_FILE, ModelConfig, TOKENIZER_FILE, TOKENIZER_SETTINGS_FILE, WEIGHTS_FILE, read_keys,
    };
    pub use crate::workload::selection::limit;
}
