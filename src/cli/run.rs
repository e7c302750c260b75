//! `vbsweep run`

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::Result;

use super::generate::Destination;
use super::{GridArguments, collect, output};
use crate::diagnostic::counted;
use crate::exec::signals::Stop;
use crate::exec::{local, trainer};
use crate::generate::submissions;
use crate::results::collect::{Options, collect};
use crate::results::export;
use crate::results::select::Selection;
use crate::results::table::Row;
use crate::run::identity::RunId;
use crate::workload::inputs::Network;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    grid: GridArguments,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    selection: Selection,
    /// Run finished runs again too; their old records are kept beside their logs
    #[arg(long)]
    rerun: bool,
    /// Print one JSON object a run
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let grid = arguments.grid.load(true)?;
    if grid.runs[0].command.is_none() {
        trainer::find()?;
    }
    let sweeps = [arguments.destination.generate(&grid, Network::Allowed, false)?];
    let sweep = &sweeps[0];

    let mut before = collect(&sweeps, Options::default(), &|_| {})?;
    arguments.selection.apply(&mut before)?;
    let is_done = |row: &Row| row.get("status") == "done";
    let selected: HashSet<RunId> = before.rows.iter().filter_map(Row::run_id).collect();
    let mut finished: HashSet<RunId> =
        before.rows.iter().filter(|row| is_done(row)).filter_map(Row::run_id).collect();
    if arguments.rerun {
        finished.drain().try_for_each(|id| sweep.run_folder(&id).retire())?;
    }
    output::note(&format!(
        "{} to do, {} done before",
        counted(selected.len() - finished.len(), "run"),
        finished.len()
    ));

    let stop = Stop::watch()?;
    let drafts = submissions::for_runs(sweep, |run| {
        selected.contains(&run.run_id) && !finished.contains(&run.run_id)
    })?;
    local::run_jobs(sweep, &drafts, &stop)?;

    let table = collect(&sweeps, Options::default(), &output::warn)?;
    let path = sweep.root.join(collect::RESULTS);
    export::save(&table, &path)?;
    collect::show(&table, arguments.json)?;
    output::note(&format!("wrote {}", path.display()));
    let unfinished = table
        .rows
        .iter()
        .filter(|row| !is_done(row) && row.run_id().is_some_and(|id| selected.contains(&id)))
        .count();
    if unfinished > 0 {
        output::note(&format!(
            "next: the same command tries the {} again",
            counted(unfinished, "unfinished run")
        ));
    }
    Ok(ExitCode::from(u8::from(unfinished > 0)))
}
