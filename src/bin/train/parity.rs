//! The trainer against Hugging Face's, from the same weights, head and batches.
//! `scripts/reference.py` makes the reference values.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tch::{Device, Tensor};
use vbsweep::internal::{Dataset, Examples, ModelConfig, Training};

use crate::batch::Collator;
use crate::distilbert::DistilBert;
use crate::dropout::Dropout;
use crate::learner::Learner;
use crate::loader::Loader;
use crate::tokens::tokenize;
use crate::weights::Weights;

const TOLERANCE: f64 = 1e-4;

/// What five steps give. Tensors are named as in the reference file.
struct Outcome {
    tensors: HashMap<String, Tensor>,
    losses: Vec<f64>,
}

fn committed() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/tiny")
}

fn case(folder: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join("case.json")).unwrap()).unwrap()
}

fn reference(folder: &Path) -> Outcome {
    Outcome {
        tensors: Tensor::read_safetensors(folder.join("reference.safetensors"))
            .unwrap()
            .into_iter()
            .collect(),
        losses: serde_json::from_value(case(folder)["losses"].clone()).unwrap(),
    }
}

/// `changes` go over the case's parameters. `fused` uses the GPU's form of attention.
fn train(folder: &Path, changes: Value, fused: bool) -> Outcome {
    let mut parameters: BTreeMap<String, Value> =
        serde_json::from_value(case(folder)["parameters"].clone()).unwrap();
    parameters.extend(changes.as_object().unwrap().clone());
    let training = Training::new(&parameters).unwrap();
    let (model_folder, files) = (folder.join("model"), [folder.join("train.csv")]);
    let config =
        ModelConfig::read(&model_folder).unwrap().with_dropout(training.dropout.or(Some(0.0)));
    let max_length = training.max_length.unwrap();
    let examples = Examples::read(&Dataset::default(), &files, &files, 0).unwrap();
    let [samples] = tokenize(&model_folder, &config, max_length, [examples.train]).unwrap();
    let mut weights = Weights::open(Some(&model_folder), Device::Cpu, 0).unwrap();
    let model = DistilBert::new(&config, examples.classes.len() as i64, &mut weights).unwrap();
    let parameters = weights.into_parameters();
    let mut learner = Learner::new(model, &parameters, &training, samples.len());

    let collator = Collator {
        padding: training.padding,
        max_length,
        pad_token: config.pad_token_id,
        fused_attention: fused,
    };
    let first_batch = collator.collate(&Vec::from_iter(&samples[..8]));
    let logits = |learner: &Learner| learner.model.logits(&first_batch, &mut Dropout::Off).detach();
    let mut outcome = Outcome {
        tensors: HashMap::from([("logits".into(), logits(&learner))]),
        losses: Vec::new(),
    };
    let order = Vec::from_iter(0..samples.len());
    let loader = Loader {
        samples: &samples,
        collator,
        workers: training.workers,
        prefetch: training.prefetch,
        device: Device::Cpu,
    };
    loader.load(&order, training.batch_size(), |batches| {
        for step in order.chunks(training.effective_batch_size()) {
            let loss = learner
                .accumulate(
                    batches.take(training.gradient_accumulation),
                    step.len(),
                    learner.steps_taken,
                )
                .unwrap();
            outcome.losses.push(loss.double_value(&[]) / step.len() as f64);
            for parameter in parameters.iter().filter(|_| learner.steps_taken == 0) {
                outcome.tensors.insert(parameter.name.clone(), parameter.tensor.grad().copy());
            }
            learner.update().unwrap();
        }
    });
    outcome.tensors.insert("logits after training".into(), logits(&learner));
    outcome
}

/// The largest difference in the logits, in any element of any gradient, and in the losses.
fn differences(ours: &Outcome, theirs: &Outcome) -> [f64; 3] {
    assert_eq!(
        (ours.tensors.len(), ours.losses.len(), theirs.losses.len()),
        (theirs.tensors.len(), 5, 5)
    );
    // Ordered so that a NaN wins, where `f64::max` would drop it.
    let largest =
        |gaps: &mut dyn Iterator<Item = f64>| gaps.map(f64::abs).max_by(f64::total_cmp).unwrap();
    let among = |logits: bool| {
        let chosen = theirs.tensors.iter().filter(|(name, _)| name.starts_with("logits") == logits);
        largest(
            &mut chosen
                .map(|(name, tensor)| (&ours.tensors[name] - tensor).abs().max().double_value(&[])),
        )
    };
    [
        among(true),
        among(false),
        largest(&mut ours.losses.iter().zip(&theirs.losses).map(|(a, b)| a - b)),
    ]
}

fn assert_agree(ours: &Outcome, theirs: &Outcome, what: &str) {
    let gaps @ [logits, gradients, losses] = differences(ours, theirs);
    println!("{what}: logits {logits:.1e}, gradients {gradients:.1e}, losses {losses:.1e}");
    assert!(gaps.iter().all(|gap| *gap < TOLERANCE), "{what}: {gaps:?}");
}

#[test]
fn a_tiny_model_agrees_under_a_large_rate_decay_clipping_and_a_short_last_batch() {
    let (folder, case) = (committed(), case(&committed()));
    let clip = case["parameters"]["max_grad_norm"].as_f64().unwrap();
    assert!(
        case["gradient_norms"].as_array().unwrap().iter().all(|norm| norm.as_f64().unwrap() > clip)
    );
    for padding in ["none", "longest", "max_length"] {
        for fused in [false, true] {
            let ours = train(&folder, json!({"padding": padding}), fused);
            assert_agree(&ours, &reference(&folder), &format!("padding {padding}, fused {fused}"));
        }
    }
}

/// The last step has three samples: a batch of two and a batch of one.
#[test]
fn accumulation_weighs_every_sample_the_same() {
    let ours = train(
        &committed(),
        json!({"batch_size": 2, "gradient_accumulation": 4, "workers": 3}),
        false,
    );
    assert_agree(&ours, &reference(&committed()), "4 batches of 2");
}

#[test]
fn the_comparison_notices_a_missing_decay_clipping_or_schedule() {
    for change in [
        json!({"weight_decay": 0.0}),
        json!({"max_grad_norm": 0.0}),
        json!({"schedule": "constant"}),
    ] {
        let [_, _, losses] =
            differences(&train(&committed(), change.clone(), false), &reference(&committed()));
        assert!(losses > 10.0 * TOLERANCE, "{change}: {losses}");
    }
}

#[test]
fn padding_changes_no_loss_with_dropout_on() {
    let with_dropout = |padding| {
        train(&committed(), json!({"dropout": 0.2, "padding": padding, "max_length": 48}), false)
    };
    let packed = with_dropout("none");
    assert_agree(&with_dropout("longest"), &packed, "longest");
    assert_agree(&with_dropout("max_length"), &packed, "max_length");
    assert!(differences(&packed, &train(&committed(), json!({"max_length": 48}), false))[2] > 0.01);
}

#[test]
#[ignore = "needs transformers and the real model: make test-parity"]
fn the_real_distilbert_and_a_fresh_tiny_model_agree() {
    let root =
        PathBuf::from(std::env::var_os("VBSWEEP_REFERENCE").expect("set by make test-parity"));
    for name in ["tiny", "distilbert"] {
        let folder = root.join(name);
        for padding in ["none", "longest"] {
            let ours = train(&folder, json!({"padding": padding}), false);
            assert_agree(&ours, &reference(&folder), &format!("{name}, padding {padding}"));
        }
    }
}
