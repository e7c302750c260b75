//! The trainer against transformers and torchvision, from the same weights, head and batches.
//! `scripts/reference.py` and `reference_resnet.py` make the reference values.

mod attention;
mod cpu;
mod gpu;
mod operators;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use serde_json::Value;
use tch::{Device, Kind, Tensor};
use vbsweep::internal::{Dataset, Examples, ModelConfig, Training};

use crate::batch::{Batch, Samples};
use crate::image::ResNet;
use crate::learner::Learner;
use crate::loader::Loader;
use crate::model::{Model, Pass};
use crate::position::Stretch;
use crate::ranks::Ranks;
use crate::schedule::{LearningRate, Plateau};
use crate::text::collation::TextLayout;
use crate::text::{self, Choice, Kernel};
use crate::weights::Weights;

const TOLERANCE: f64 = 1e-4;
const TEXT_FIXTURES: [&str; 3] = ["tiny", "tiny-bert", "tiny-roberta"];

/// What five steps give. Tensors are named as in the reference file.
struct Outcome {
    tensors: BTreeMap<String, Tensor>,
    losses: Vec<f64>,
    /// After each step, in fp16.
    loss_scales: Vec<f64>,
}

/// From the package's root, which is where cargo and `tests/gpu/run.sh` start the tests.
fn fixture(name: &str) -> PathBuf {
    Path::new("tests/fixtures").join(name)
}

fn case(folder: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join("case.json")).unwrap()).unwrap()
}

fn stored(folder: &Path) -> BTreeMap<String, Tensor> {
    Tensor::read_safetensors(folder.join("reference.safetensors")).unwrap().into_iter().collect()
}

fn reference(folder: &Path) -> Outcome {
    let mut tensors = stored(folder);
    tensors.retain(|name, _| name != "pixels" && name != "labels");
    let losses = serde_json::from_value(case(folder)["losses"].clone()).unwrap();
    Outcome { tensors, losses, loss_scales: Vec::new() }
}

/// The reference's own pixels and labels.
struct Pixels(Mutex<BTreeMap<String, Tensor>>);

impl Samples<()> for Pixels {
    fn count(&self) -> usize {
        self.0.lock().unwrap()["labels"].numel()
    }

    fn batch(&self, indices: &[usize], _: Option<u64>) -> Result<Batch<()>> {
        let pick =
            |name| self.0.lock().unwrap()[name].narrow(0, indices[0] as i64, indices.len() as i64);
        Ok(Batch { input: pick("pixels"), labels: pick("labels"), layout: (), corrupt: Vec::new() })
    }
}

#[derive(Clone, Copy)]
struct Machine {
    device: Device,
    /// In place of the device's own form of attention.
    kernel: Option<Kernel>,
    /// In place of the scale that fp16 starts with.
    loss_scale: Option<f64>,
    /// It is done to each batch, to show that a comparison notices.
    fault: fn(&mut TextLayout),
}

struct Faulty<'a>(&'a dyn Samples<TextLayout>, fn(&mut TextLayout));

impl Samples<TextLayout> for Faulty<'_> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn batch(&self, indices: &[usize], seed: Option<u64>) -> Result<Batch<TextLayout>> {
        let mut batch = self.0.batch(indices, seed)?;
        self.1(&mut batch.layout);
        Ok(batch)
    }
}

const CPU: Machine = Machine { device: Device::Cpu, kernel: None, loss_scale: None, fault: |_| {} };

/// `changes` go over the case's parameters.
fn train(folder: &Path, changes: Value, machine: Machine) -> Outcome {
    let mut parameters: BTreeMap<String, Value> =
        serde_json::from_value(case(folder)["parameters"].clone()).unwrap();
    parameters.insert("dropout".into(), 0.0.into());
    parameters.extend(changes.as_object().unwrap().clone());
    let (training, model) = (Training::new(&parameters).unwrap(), folder.join("model"));
    let mut weights =
        Weights::open(training.pretrained.then_some(&model), machine.device, 0).unwrap();
    match ModelConfig::read(&model).unwrap() {
        ModelConfig::Image(config) => {
            let model = ResNet::new(&config, 4, &mut weights).unwrap();
            five_steps(model, weights, &training, &Pixels(Mutex::new(stored(folder))), machine)
        }
        ModelConfig::Text(config) => {
            let files = [folder.join("train.csv")];
            let examples = Examples::read(&Dataset::default(), &files, &files, 0).unwrap();
            let kernel = machine
                .kernel
                .unwrap_or_else(|| Choice::new(machine.device, &training, &config).kernel);
            let workload =
                text::workload(kernel, &model, config, &training, examples, &mut weights).unwrap();
            five_steps(
                workload.model,
                weights,
                &training,
                &Faulty(&*workload.train, machine.fault),
                machine,
            )
        }
    }
    .unwrap()
}

fn five_steps<M: Model>(
    model: M,
    weights: Weights,
    training: &Training,
    samples: &dyn Samples<M::Layout>,
    machine: Machine,
) -> Result<Outcome> {
    assert!(weights.parameters.iter().all(|parameter| parameter.is_new != training.pretrained));
    let (device, ranks) = (weights.device, Ranks::ALONE);
    let mut learner = Learner::new(model, weights, training, &ranks)?;
    if let Some((own, first)) = learner.optimizer.loss_scale.as_mut().zip(machine.loss_scale) {
        let _ = own.scale.fill_(first);
    }
    let scale = learner.optimizer.loss_scale.as_ref().map(|own| own.scale.shallow_clone());
    let order = Vec::from_iter(0..samples.count());
    let first_batch = samples.batch(&order[..8], None)?.pinned_for(device)?.on(device)?;
    let logits =
        |learner: &Learner<'_, M>| tch::no_grad(|| learner.logits(&first_batch, Pass::Evaluate));
    let mut outcome = Outcome {
        tensors: BTreeMap::from([("logits".into(), logits(&learner)?)]),
        losses: Vec::new(),
        loss_scales: Vec::new(),
    };
    let loader = Loader { samples, workers: training.workers, prefetch: training.prefetch, device };
    let rate = LearningRate::new(training, order.len());
    loader.load(&Vec::from_iter(order.chunks(training.batch_size())), None, |batches| {
        for (seed, indices) in (0..).zip(order.chunks(training.effective_batch_size())) {
            let mut stretch = Stretch::start(device)?;
            let mut step = || {
                let step = learner.step(samples, indices, seed);
                learner.accumulate(batches, step, &mut stretch)?;
                for parameter in learner.optimizer.parameters().filter(|_| seed == 0) {
                    let gradient = parameter.tensor.grad();
                    let unscaled =
                        scale.as_ref().map_or_else(|| gradient.copy(), |scale| &gradient / scale);
                    outcome.tensors.insert(parameter.name.clone(), unscaled);
                }
                learner.update(rate.at(seed, Plateau::default()), &mut stretch.stopwatch)
            };
            if device.is_cuda() {
                crate::bridge::device::without_waiting(step)??
            } else {
                step()?
            }
            outcome.losses.push(stretch.loss_sum.double_value(&[]) / indices.len() as f64);
            outcome.loss_scales.extend(scale.iter().map(|scale| scale.double_value(&[])));
            assert!(stretch.stopwatch.stop()?.iter().sum::<f64>() > 0.0);
        }
        Ok(())
    })?;
    outcome.tensors.insert("logits after training".into(), logits(&learner)?);
    Ok(outcome)
}

/// The size of their difference, as a part of the size of `exact`.
fn relative_gap(ours: &Tensor, exact: &Tensor) -> f64 {
    let [ours, exact] = [ours, exact].map(|own| own.detach().to(Device::Cpu).to_kind(Kind::Double));
    ((ours - &exact).norm() / exact.norm()).double_value(&[])
}

#[derive(Debug, Clone, Copy)]
struct Gaps {
    logits: f64,
    logits_after: f64,
    /// In any element; `None` if the reference has none.
    gradients: Option<f64>,
    losses: f64,
}

fn gaps(ours: &Outcome, theirs: &Outcome) -> Gaps {
    assert_eq!((ours.losses.len(), theirs.losses.len()), (5, 5));
    assert!([2, ours.tensors.len()].contains(&theirs.tensors.len()));
    // Ordered so that a NaN wins, where `f64::max` would drop it.
    let largest = |gaps: &mut dyn Iterator<Item = f64>| gaps.map(f64::abs).max_by(f64::total_cmp);
    let gap = |name: &str| {
        let [ours, theirs] =
            [ours, theirs].map(|outcome| outcome.tensors[name].to_device(Device::Cpu));
        (ours - theirs).abs().max().double_value(&[])
    };
    Gaps {
        logits: gap("logits"),
        logits_after: gap("logits after training"),
        gradients: largest(
            &mut theirs
                .tensors
                .keys()
                .filter(|name| !name.starts_with("logits"))
                .map(|name| gap(name)),
        ),
        losses: largest(&mut ours.losses.iter().zip(&theirs.losses).map(|(a, b)| a - b)).unwrap(),
    }
}

/// `in_training` is the tolerance for all but the first logits.
fn assert_within(in_training: f64, ours: &Outcome, theirs: &Outcome, what: &str) {
    let Gaps { logits, logits_after, gradients, losses } = gaps(ours, theirs);
    let compared = gradients.map_or("not compared".into(), |gap| format!("{gap:.1e}"));
    let found = format!(
        "{what}: logits {logits:.1e} and then {logits_after:.1e}, gradients {compared}, losses {losses:.1e}"
    );
    println!("{found}");
    assert!(
        logits < TOLERANCE
            && [logits_after, losses].iter().chain(&gradients).all(|gap| *gap < in_training),
        "{found}"
    );
}

fn assert_agree(ours: &Outcome, theirs: &Outcome, what: &str) {
    assert_within(TOLERANCE, ours, theirs, what);
}

/// Half precision must leave its mark, and still follow fp32.
fn assert_follows_in_half_precision(name: &str, machine: Machine) {
    let gentle = |precision| serde_json::json!({"precision": precision, "learning_rate": 1e-4});
    let exact = train(&fixture(name), gentle("fp32"), CPU);
    for (precision, tolerance) in [("fp16", 0.01), ("bf16", 0.05)] {
        let Gaps { logits, losses, .. } =
            gaps(&train(&fixture(name), gentle(precision), machine), &exact);
        assert!(
            logits > TOLERANCE && losses < tolerance,
            "{name} in {precision}: {logits}, {losses}"
        );
    }
}
