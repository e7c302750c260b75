//! `vbsweep plan`

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::{GridArguments, output};
use crate::diagnostic::{Checked, Diagnostic, counted};
use crate::generate::inputs::{Inspector, requests};
use crate::generate::site_refusal;
use crate::grid::Grid;
use crate::run::Run;
use crate::run::identity::{ConfigId, RunId};
use crate::run::parameters::Parameters;
use crate::run::training::Training;
use crate::scheduler::script::shell_quote;
use crate::store::files::write_lines;
use crate::store::sweep::Pin;
use crate::workload::inputs::Network;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    grid: GridArguments,
    /// Print one JSON object a run
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Planned<'a> {
    run_id: &'a RunId,
    config_id: &'a ConfigId,
    repeat: u64,
    variant: Option<&'a str>,
    parameters: Parameters,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<&'a [String]>,
    #[serde(flatten)]
    size: Size,
}

/// `None` where it takes data that is not at hand.
#[derive(Debug, Clone, Copy, Default, Serialize)]
struct Size {
    effective_batch_size: Option<usize>,
    steps_per_epoch: Option<u64>,
    steps: Option<u64>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let grid = arguments.grid.load(false)?;
    site_refusal(&grid).iter().for_each(output::warn);
    let sizes = sizes(&grid)?;
    if arguments.json {
        let planned = grid.runs.iter().zip(sizes).map(|(run, size)| Planned {
            run_id: &run.run_id,
            config_id: &run.config_id,
            repeat: run.repeat,
            variant: run.variant.as_deref(),
            parameters: grid
                .columns
                .iter()
                .filter_map(|name| {
                    Some((name.clone(), run.program().value(name, &run.parameters)?))
                })
                .collect(),
            command: run.command.as_deref(),
            size,
        });
        output::print(|out| write_lines(out, planned))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut shown = grid.axes.clone();
    if grid.runs.iter().any(|run| run.repeat > 0) && !shown.iter().any(|axis| axis == "seed") {
        shown.push("seed".into());
    }
    let last = if grid.runs[0].command.is_some() { "command" } else { "steps" };
    let header: Vec<String> =
        ["run_id".to_owned()].into_iter().chain(shown.clone()).chain([last.to_owned()]).collect();
    let row = |(run, size): (&Run, Size)| {
        let values = shown.iter().map(|name| output::text(&run.value(name).unwrap_or_default()));
        let command = run.command.as_ref().map(|words| {
            output::text(
                &words.iter().map(|word| shell_quote(word)).collect::<Vec<_>>().join(" ").into(),
            )
        });
        let last = command
            .or(size.steps.map(|steps| steps.to_string()))
            .unwrap_or_else(|| "unknown".into());
        [run.run_id.to_string()].into_iter().chain(values).chain([last]).collect()
    };
    output::print_table(&header, grid.runs.iter().zip(sizes).map(row))?;
    output::print(|out| {
        Ok(writeln!(
            out,
            "\n{} on {}{}",
            counted(grid.runs.len(), "run"),
            grid.cluster.name,
            requested_gpu_hours(&grid)
        )?)
    })?;
    let next = if grid.cluster.scheduler().is_local() { "run" } else { "generate" };
    output::note(&format!("next: vbsweep {next} {}", arguments.grid.as_typed()));
    Ok(ExitCode::SUCCESS)
}

/// A grid may be planned far from its data, so what is wrong with the data is only a warning.
fn sizes(grid: &Grid) -> Checked<Vec<Size>> {
    let mut pins = Vec::new();
    for request in requests(grid) {
        match request.resolve(&grid.folder, Network::CacheOnly, None) {
            Ok(input) => pins.extend(input.map(|input| Pin { request, input })),
            Err(_) if request.is_for_the_node() => {}
            Err(error) => {
                let diagnostic =
                    error.downcast().unwrap_or_else(|error| Diagnostic::new(format!("{error:#}")));
                output::warn(&grid.at_input(&request.parameter, &request.value, diagnostic));
            }
        }
    }
    let mut inspector = Inspector::new(grid, &pins);
    let mut warned = std::collections::HashSet::new();
    let mut size = |run: &Run| {
        if run.command.is_some() {
            return Ok(Size::default());
        }
        let samples = inspector.samples(run).unwrap_or_else(|problem| {
            if warned.insert(problem.message.clone()) {
                output::warn(&problem);
            }
            None
        });
        let training = Training::new(&run.parameters)?;
        Ok(Size {
            effective_batch_size: Some(training.effective_batch_size()),
            steps_per_epoch: samples.map(|samples| training.steps_per_epoch(samples)),
            steps: samples.map(|samples| training.total_steps(samples)).or(training.max_steps),
        })
    };
    let sizes = grid.runs.iter().map(&mut size).collect();
    inspector.notes.into_iter().for_each(|note| output::warn(&Diagnostic::new(note)));
    sizes
}

fn requested_gpu_hours(grid: &Grid) -> String {
    let hours = grid.resources.iter().map(|asked| {
        Some(asked.nodes as f64 * asked.gpus_per_node as f64 * asked.walltime?.0 / 3600.0)
    });
    let total = hours.sum::<Option<f64>>().filter(|hours| *hours > 0.0);
    let hardware = &grid.cluster.hardware;
    let memory = hardware.gpu_memory.map(|memory| format!(" with {memory}")).unwrap_or_default();
    let card =
        hardware.gpu_model.as_ref().map(|model| format!(" of {model}{memory}")).unwrap_or_default();
    total
        .map(|hours| {
            format!("; their walltimes come to {} GPU-hours{card}", output::cell(&hours.into()))
        })
        .unwrap_or_default()
}
