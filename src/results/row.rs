//! One run's row: who it is, where it ran, and what it reached.

use std::collections::BTreeSet;

use super::energy::{Account, WHOLE};
use super::table::{QUALITY, Row, parameter_column};
use crate::energy::{Component, Phase};
use crate::run::Run;
use crate::run::journal::Metrics;
use crate::run::record::Work;
use crate::run::status::Status;
use crate::store::state::RunState;
use crate::store::sweep::Manifest;

pub struct Rows<'a> {
    pub manifest: &'a Manifest,
    pub parameters: &'a [String],
}

impl Rows<'_> {
    fn identity(&self, run: &Run, state: &RunState) -> Row {
        let mut row = Row::new();
        row.set("sweep", self.manifest.name.as_str());
        row.set("run_id", run.run_id.as_str());
        row.set("config_id", run.config_id.0.as_str());
        row.set("repeat", run.repeat);
        row.set("status", state.verdict.status.to_string());
        (row.progress.status, row.progress.queued) = (state.verdict.status, state.queued);
        row.progress.is_damaged = state.is_damaged;
        row.set("reason", state.verdict.reason.clone());
        for name in self.parameters {
            row.set(&parameter_column(name), run.value(name));
        }
        row
    }

    /// Only a run that is done has quality, time and energy; what any other did is lost,
    /// unless a checkpoint holds it.
    pub fn result(&self, run: &Run, state: &RunState) -> Row {
        let mut row = self.identity(run, state);
        row.set("cluster", self.cluster(state));
        row.set("attempts", state.attempts);
        let Some(ledger) = state.ledger() else { return row };
        let kept = self.account(&ledger.kept);
        let is_done = state.verdict.status == Status::Done;
        place(
            &mut row,
            state,
            &Vec::from_iter(ledger.course()),
            self.account(ledger.course().filter(|_| !is_done).chain(&ledger.kept)).exclusive(),
        );
        self.account(&ledger.lost).write_wasted(&mut row);
        row.progress.spent = self.account(ledger.kept.iter().chain(&ledger.lost)).total();
        row.progress.kept_seconds = kept.seconds(WHOLE).unwrap_or(0.0);
        if is_done {
            // Later attempts win, and within one, the first node.
            let nodes = || ledger.kept.iter().flat_map(|work| work.nodes.iter().rev());
            set_metrics(&mut row, &nodes().flat_map(|node| node.metrics.clone()).collect());
            row.set_figure(
                "peak_memory_mib",
                nodes().filter_map(|node| node.peak_memory_mib).reduce(f64::max),
            );
            kept.write_result(&mut row, self.manifest.facility);
        }
        row
    }

    pub fn history(&self, run: &Run, state: &RunState) -> Vec<Row> {
        let Some(ledger) = state.ledger() else { return Vec::new() };
        let works: Vec<&Work> = if state.verdict.status == Status::Done {
            ledger.kept.iter().collect()
        } else {
            ledger.course().collect()
        };
        let first_nodes = || works.iter().filter_map(|work| work.nodes.first());
        let points: Vec<&Metrics> = first_nodes().flat_map(|node| &node.history).collect();
        let epoch_of = |point: &Metrics| {
            point
                .get("epoch")?
                .as_f64()
                .filter(|epoch| epoch.fract() == 0.0)
                .map(|epoch| epoch as u64)
        };
        // Time and energy go to epochs only if a command marked every phase of every epoch, on every node.
        let is_marked = |work: &&Work| {
            work.nodes.iter().all(|node| {
                node.measurement.phases.iter().any(|slice| slice.phase.epoch.is_some())
                    || work.nodes.len() == 1
            })
        };
        let phases = || {
            first_nodes()
                .flat_map(|node| &node.measurement.phases)
                .map(|slice| &slice.phase)
                .filter(|phase| phase.name != Phase::STARTUP)
        };
        let marked: BTreeSet<Option<u64>> = phases().map(|phase| phase.epoch).collect();
        let divisible = works.iter().all(is_marked)
            && !marked.contains(&None)
            && points.iter().all(|point| marked.contains(&epoch_of(point)));
        let account = self.account(works.iter().copied());
        let epoch_row = |point: &Metrics| {
            let mut row = self.identity(run, state);
            set_metrics(&mut row, point);
            if divisible {
                account.write_totals(&mut row, &|phase: &Phase| phase.epoch == epoch_of(point));
            }
            row
        };
        points.into_iter().map(epoch_row).collect()
    }

    fn cluster<'s>(&'s self, state: &'s RunState) -> &'s str {
        let recorded = state.record.as_ref().and_then(|record| record.fingerprint.get("cluster"));
        recorded
            .or(state.owner().map(|owner| owner.cluster.as_str()))
            .unwrap_or(&self.manifest.cluster.name)
    }

    fn account<'w>(&self, works: impl IntoIterator<Item = &'w Work>) -> Account<'w> {
        Account::new(works, self.manifest.cluster.hardware.cpu_tdp)
    }
}

fn place(row: &mut Row, state: &RunState, works: &[&Work], exclusive: Option<bool>) {
    let joined = |names: Vec<&str>, separator| {
        Some(Vec::from_iter(BTreeSet::from_iter(names)).join(separator))
            .filter(|text| !text.is_empty())
    };
    let nodes = || works.iter().flat_map(|work| &work.nodes);
    let cards = || nodes().flat_map(|node| node.measurement.inventory.devices_of(Component::Gpu));
    let started_at = state
        .record
        .as_ref()
        .map(|record| record.started_at)
        .or(state.owner().map(|owner| owner.started_at));
    row.set("job_id", state.job().map(|job| job.id.clone()));
    row.set("started_at", started_at.map(|time| time.to_string()));
    row.set("hosts", joined(nodes().map(|node| node.host.as_str()).collect(), " "));
    row.set("nodes", works.iter().map(|work| work.nodes.len()).max().filter(|nodes| *nodes > 0));
    row.set(
        "cpu_model",
        joined(
            nodes().filter_map(|node| node.measurement.inventory.cpu_model.as_deref()).collect(),
            "; ",
        ),
    );
    row.set("gpu_model", joined(cards().filter_map(|card| card.model.as_deref()).collect(), "; "));
    row.set_figure(
        "power_cap_w",
        cards().filter_map(|card| Some(card.power_limit?.0)).reduce(f64::min),
    );
    row.set("exclusive", exclusive);
    row.set(
        "notes",
        joined(nodes().flat_map(|node| &node.notes).map(String::as_str).collect(), "; "),
    );
}

/// A metric may fill a quality column. Under the name of any other column, it gets a prefix.
fn set_metrics(row: &mut Row, metrics: &Metrics) {
    for (key, value) in metrics {
        let mut column = key.clone();
        while row.has(&column) && !QUALITY.contains(&column.as_str()) {
            column.insert_str(0, "metric_");
        }
        row.set(&column, value.clone());
    }
}
