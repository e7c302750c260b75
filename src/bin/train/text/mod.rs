//! Text classification with an encoder.

pub mod attention;
pub mod collation;
pub mod dropout;
mod encoder;
mod kernel;
mod layer;
mod names;
pub mod tokens;

use std::path::Path;

use anyhow::Result;
use vbsweep::internal::{
    CONFIG_FILE, EncoderConfig, Examples, TOKENIZER_FILE, TOKENIZER_SETTINGS_FILE, Training,
    read_keys,
};

use crate::fit::Workload;
use crate::saving::Description;
use crate::weights::Weights;
use collation::Texts;
pub use encoder::Encoder;
pub use kernel::{Choice, Kernel};

pub fn workload(
    kernel: Kernel,
    folder: &Path,
    config: EncoderConfig,
    training: &Training,
    examples: Examples,
    weights: &mut Weights,
) -> Result<Workload<Encoder>> {
    let config = config.with_dropout(training.dropout);
    let max_length = config.max_length(training.max_length)?;
    let splits = tokens::tokenize(folder, &config, max_length, [examples.train, examples.eval])?;
    let [train, eval] = splits.map(|samples| {
        Box::new(Texts {
            samples,
            config: config.clone(),
            padding: training.padding,
            max_length,
            kernel,
        })
    });
    let keys = read_keys(&folder.join(CONFIG_FILE))?;
    let description = Description {
        architecture: names::architecture(keys["model_type"].as_str().unwrap_or_default()),
        config: keys,
        copied: [TOKENIZER_FILE, TOKENIZER_SETTINGS_FILE].map(|file| folder.join(file)).into(),
        written: Vec::new(),
    };
    let model = Encoder::new(config, examples.classes.len() as i64, weights)?;
    Ok(Workload { model, train, eval, description })
}
