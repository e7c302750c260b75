//! One run from start to end: loads the model and the data, then runs the epochs.

use anyhow::{Context, Result, ensure};
use tch::{Cuda, Device};
use vbsweep::internal::{
    Dataset, Event, Examples, Job, Journal, ModelConfig, Sampler, Training, derive_seed, limit,
};

use crate::batch::Collator;
use crate::distilbert::DistilBert;
use crate::epochs::{Ending, Epochs};
use crate::learner::Learner;
use crate::loader::Loader;
use crate::tokens::{Sample, tokenize};
use crate::weights::Weights;
use crate::{bridge, log};

pub fn fit(job: &Job, journal: &Journal, sampler: &Sampler) -> Result<Ending> {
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
    let learner = Learner::new(model, &weights.into_parameters(), &training, train.len());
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

    log(&format!(
        "{} training and {} evaluation texts, {classes} classes, {} steps on {device:?} with {} threads",
        train.len(),
        eval.len(),
        training.total_steps(train.len()),
        tch::get_num_threads()
    ));
    let epochs = Epochs {
        training: &training,
        checkpoints: &job.checkpoints,
        train: loader(&train),
        eval: loader(&eval),
        journal,
        sampler,
    };
    let ending = epochs.run(learner)?;
    // A figure that cannot be had is unknown; it is no reason to lose the run.
    if let Some(peak) = peak_memory_mib(device) {
        journal.append(&Event::PeakMemoryMib(peak)).context("cannot write the journal")?;
    }
    Ok(ending)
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
    let steps = training.total_steps(train.len());
    if training.warmup_steps(train.len()) > steps {
        notes.push(format!(
            "the warm-up is longer than the run's {steps} steps, so the full rate is never reached"
        ));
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
