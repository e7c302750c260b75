//! Image classification with a ResNet.

mod crop;
mod decoding;
mod pictures;
mod resnet;

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use vbsweep::internal::{Examples, ResNetConfig, Training};

use crate::fit::Workload;
use crate::saving::Description;
use crate::weights::Weights;
use pictures::Pictures;
pub use resnet::ResNet;

/// `folders` are those of the training and of the evaluation images.
pub fn workload(
    folders: [&PathBuf; 2],
    config: &ResNetConfig,
    training: &Training,
    examples: Examples,
    weights: &mut Weights,
) -> Result<Workload<ResNet>> {
    if weights.device.is_cuda() {
        crate::bridge::driver::load_cudnn_parts();
    }
    let size = training.image_size();
    let split =
        |folder: &PathBuf, examples| Box::new(Pictures { folder: folder.clone(), examples, size });
    let mut keys = serde_json::to_value(config)?;
    keys["model_type"] = "resnet".into();
    let preprocessing = json!({
        "image_processor_type": "ConvNextImageProcessor",
        "size": {"shortest_edge": size},
        "crop_pct": crop::CENTRAL_PART,
        "resample": 2,
        "image_mean": resnet::MEAN,
        "image_std": resnet::DEVIATION,
    });
    Ok(Workload {
        model: ResNet::new(config, examples.classes.len() as i64, weights)?,
        train: split(folders[0], examples.train),
        eval: split(folders[1], examples.eval),
        description: Description {
            config: keys,
            architecture: "ResNetForImageClassification",
            copied: Vec::new(),
            written: vec![("preprocessor_config.json", preprocessing)],
        },
    })
}
