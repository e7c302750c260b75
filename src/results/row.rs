//! One run's row: who it is, where it ran, and what it reached.

use std::collections::BTreeSet;

use super::energy::Account;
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

fn work(state: &RunState) -> Option<&Work> {
    state.record.as_ref().map(|record| &record.work).or(state.open.as_ref().map(|open| &open.work))
}

impl Rows<'_> {
    fn identity(&self, run: &Run, state: &RunState) -> Row {
        let mut row = Row::new();
        row.set("sweep", self.manifest.name.as_str());
        row.set("run_id", run.run_id.as_str());
        row.set("config_id", run.config_id.0.as_str());
        row.set("repeat", run.repeat);
        row.set("status", state.verdict.status.to_string());
        row.set("reason", state.verdict.reason.clone());
        for name in self.parameters {
            row.set(&parameter_column(name), run.value(name));
        }
        row
    }

    /// Only a run that is done has quality, time and energy; the work of any other was wasted.
    pub fn result(&self, run: &Run, state: &RunState) -> Row {
        let mut row = self.identity(run, state);
        row.set("cluster", self.cluster(state));
        row.set("attempts", state.attempts);
        let Some(work) = work(state) else { return row };
        let account = self.account([work]);
        place(&mut row, state, work, &account);
        let earlier =
            state.open.as_ref().map(|open| open.attempt.lost_before()).unwrap_or_default();
        let lost = state.record.iter().flat_map(|record| &record.lost).chain(&earlier);
        let is_wasted = !matches!(state.verdict.status, Status::Done | Status::Running);
        self.account(lost.chain(is_wasted.then_some(work))).write_wasted(&mut row);
        if state.verdict.status == Status::Done {
            work.nodes.iter().take(1).for_each(|node| set_metrics(&mut row, &node.metrics));
            row.set_figure(
                "peak_memory_mib",
                work.nodes.iter().filter_map(|node| node.peak_memory_mib).reduce(f64::max),
            );
            account.write_result(&mut row, self.manifest.facility);
        }
        row
    }

    pub fn history(&self, run: &Run, state: &RunState) -> Vec<Row> {
        let Some(work) = work(state) else { return Vec::new() };
        let account = self.account([work]);
        let epoch_row = |point: &Metrics| {
            let mut row = self.identity(run, state);
            set_metrics(&mut row, point);
            if let Some(epoch) = point
                .get("epoch")
                .and_then(|epoch| epoch.as_f64())
                .filter(|epoch| epoch.fract() == 0.0)
            {
                account.write_totals(&mut row, &|phase: &Phase| phase.epoch == Some(epoch as u64));
            }
            row
        };
        work.nodes.iter().take(1).flat_map(|node| &node.history).map(epoch_row).collect()
    }

    fn cluster<'s>(&'s self, state: &'s RunState) -> &'s str {
        let recorded = state.record.as_ref().and_then(|record| record.fingerprint.get("cluster"));
        let owner = state.open.as_ref().and_then(|open| open.owner.as_ref());
        recorded
            .or(owner.map(|owner| owner.cluster.as_str()))
            .unwrap_or(&self.manifest.cluster.name)
    }

    fn account<'w>(&self, works: impl IntoIterator<Item = &'w Work>) -> Account<'w> {
        Account::new(works, self.manifest.cluster.hardware.cpu_tdp)
    }
}

fn place(row: &mut Row, state: &RunState, work: &Work, account: &Account<'_>) {
    let owner = state.open.as_ref().and_then(|open| open.owner.as_ref());
    let record = state.record.as_ref();
    let joined = |names: Vec<&str>, separator| {
        Some(Vec::from_iter(BTreeSet::from_iter(names)).join(separator))
            .filter(|text| !text.is_empty())
    };
    let inventories = || work.nodes.iter().map(|node| &node.measurement.inventory);
    let cards = || inventories().flat_map(|inventory| inventory.devices_of(Component::Gpu));
    row.set(
        "job_id",
        record
            .and_then(|record| record.job_id.clone())
            .or_else(|| Some(owner?.job.as_ref()?.id.clone())),
    );
    row.set(
        "started_at",
        record
            .map(|record| record.started_at)
            .or(owner.map(|owner| owner.started_at))
            .map(|time| time.to_string()),
    );
    row.set("hosts", joined(work.nodes.iter().map(|node| node.host.as_str()).collect(), " "));
    row.set("nodes", Some(work.nodes.len()).filter(|nodes| *nodes > 0));
    row.set(
        "cpu_model",
        joined(
            inventories().filter_map(|inventory| inventory.cpu_model.as_deref()).collect(),
            "; ",
        ),
    );
    row.set("gpu_model", joined(cards().filter_map(|card| card.model.as_deref()).collect(), "; "));
    row.set_figure(
        "power_cap_w",
        cards().filter_map(|card| Some(card.power_limit?.0)).reduce(f64::min),
    );
    row.set("exclusive", account.exclusive());
    row.set(
        "notes",
        joined(work.nodes.iter().flat_map(|node| &node.notes).map(String::as_str).collect(), "; "),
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
