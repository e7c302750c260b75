//! One run from start to end: load, then train and evaluate epoch by epoch.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tch::{Cuda, Device, Kind, Tensor};
use vbsweep::internal::{
    Dataset, Event, Examples, Job, Journal, ModelConfig, Phase, Profiler, Report, Training,
    derive_seed, limit,
};

use crate::batch::Collator;
use crate::distilbert::DistilBert;
use crate::evaluation::evaluate;
use crate::learner::Learner;
use crate::loader::Loader;
use crate::tokens::{Sample, tokenize};
use crate::weights::Weights;
use crate::{bridge, log, order, report};

/// Seeds take the rank, so that results will not change when there can be several.
const RANK: u64 = 0;

pub fn fit(job: &Job, journal: &Journal, profiler: &Profiler) -> Result<()> {
    let training = Training::new(&job.parameters)?;
    let device = prepare_device(job, &training)?;
    let config = ModelConfig::read(&job.model_folder)?.with_dropout(training.dropout);
    let max_length = config.max_length(training.max_length)?;
    let (train, eval, classes) = load_data(job, &training, &config, max_length, journal)?;
    let mut weights = Weights::open(
        training.pretrained.then_some(&job.model_folder),
        device,
        derive_seed(training.seed, "weights", &[]),
    )?;
    let model = DistilBert::new(&config, classes as i64, &mut weights)?;
    let mut learner = Learner::new(model, &weights.into_parameters(), &training, train.len());
    let collator = Collator {
        padding: training.padding,
        max_length,
        pad_token: config.pad_token_id,
        fused_attention: device.is_cuda(),
    };
    let loader = |samples| Loader {
        samples,
        collator,
        workers: training.workers,
        prefetch: training.prefetch,
        device,
    };

    let (steps_per_epoch, steps) =
        (training.steps_per_epoch(train.len()), training.total_steps(train.len()));
    log(&format!(
        "{} training and {} evaluation texts, {classes} classes, {steps} steps on {device:?} with {} threads",
        train.len(),
        eval.len(),
        tch::get_num_threads()
    ));
    let enter = |name, epoch| {
        if device.is_cuda() {
            Cuda::synchronize(0);
        }
        profiler.enter(Phase::new(name, Some(epoch)));
    };
    let mut samples_seen = 0;
    for epoch in 1..=steps.div_ceil(steps_per_epoch) {
        enter(Phase::TRAIN, epoch);
        let mut order = order::of_epoch(&train, &training, epoch);
        order.truncate(
            ((steps - learner.steps_taken) as usize)
                .saturating_mul(training.effective_batch_size()),
        );
        let loss_sum =
            loader(&train).load(&order, training.batch_size(), |batches| -> Result<Tensor> {
                let mut loss_sum = Tensor::zeros([0; 0], (Kind::Double, device));
                for step_samples in
                    order.chunks(training.effective_batch_size()).map(<[usize]>::len)
                {
                    report(Report::Progress { epoch, step: learner.steps_taken, steps });
                    let seed =
                        derive_seed(training.seed, "dropout", &[epoch, learner.steps_taken, RANK]);
                    loss_sum += learner.accumulate(
                        batches.take(training.gradient_accumulation),
                        step_samples,
                        seed,
                    )?;
                    learner.update()?;
                }
                Ok(loss_sum)
            })?;
        let train_loss = loss_sum.double_value(&[]) / order.len() as f64;
        samples_seen += order.len();
        report(Report::Progress { epoch, step: learner.steps_taken, steps });

        enter(Phase::EVAL, epoch);
        let all: Vec<usize> = (0..eval.len()).collect();
        let scores = loader(&eval)
            .load(&all, training.eval_batch_size(), |batches| evaluate(&learner.model, batches))?;
        ensure!(
            train_loss.is_finite() && scores.loss.is_finite(),
            "the loss diverged in epoch {epoch}; lower `learning_rate`"
        );
        let metrics = json!({
            "epoch": epoch,
            "steps": learner.steps_taken,
            "steps_per_epoch": steps_per_epoch,
            "samples": samples_seen,
            "effective_batch_size": training.effective_batch_size(),
            "effective_learning_rate": training.effective_learning_rate(),
            "train_loss": train_loss,
            "eval_loss": scores.loss,
            "accuracy": scores.accuracy,
            "macro_f1": scores.macro_f1,
        });
        log(&format!(
            "epoch {epoch}: train_loss {train_loss:.4}, eval_loss {:.4}, accuracy {:.4}",
            scores.loss, scores.accuracy
        ));
        journal
            .append(&Event::Metrics(serde_json::from_value(metrics)?))
            .context("cannot write the journal")?;
    }
    // A figure that cannot be had is unknown; it is no reason to lose the run.
    peak_memory_mib(device)
        .map_or(Ok(()), |peak| journal.append(&Event::PeakMemoryMib(peak)))
        .context("cannot write the journal")
}

fn prepare_device(job: &Job, training: &Training) -> Result<Device> {
    // libtorch counts the machine's cores, not those that the job may use.
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    tch::set_num_threads(
        training.threads.unwrap_or(allowed.min(tch::get_num_threads() as usize)).min(4096) as i32,
    );
    if job.gpus.is_empty() {
        bridge::keep_freed_memory();
        return Ok(Device::Cpu);
    }
    ensure!(
        Cuda::is_available(),
        "the run has a GPU, but libtorch finds no CUDA device; it needs a CUDA build and a driver that fits it, or set `gpus: 0`"
    );
    Ok(Device::Cuda(0))
}

/// The training and the evaluation samples, and the number of classes.
fn load_data(
    job: &Job,
    training: &Training,
    config: &ModelConfig,
    max_length: usize,
    journal: &Journal,
) -> Result<(Vec<Sample>, Vec<Sample>, usize)> {
    let dataset = Dataset::new(job.parameters.get("dataset").context("the run has no data set")?);
    let Examples { mut train, mut eval, classes, mut notes } =
        Examples::read(&dataset, &job.train_files, &job.eval_files, training.data_seed)?;
    for (key, examples, most) in [
        ("train_limit", &mut train, training.train_limit),
        ("eval_limit", &mut eval, training.eval_limit),
    ] {
        notes.extend(
            most.filter(|most| *most > examples.len()).map(|most| {
                format!("`{key}` is {most}, but there are only {} rows", examples.len())
            }),
        );
        limit(examples, most, training.subset, training.data_seed);
    }
    for note in notes {
        log(&note);
        journal.append(&Event::Note(note))?;
    }
    let [train, eval] = tokenize(&job.model_folder, config, max_length, [train, eval])?;
    Ok((train, eval, classes.len()))
}

fn peak_memory_mib(device: Device) -> Option<f64> {
    let resident =
        || Some(procfs::process::Process::myself().ok()?.status().ok()?.vmhwm? as f64 * 1024.0);
    let bytes = if device.is_cuda() { bridge::peak_gpu_bytes().ok()? as f64 } else { resident()? };
    Some((bytes / f64::from(1 << 20)).round())
}
