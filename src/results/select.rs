//! `--only` and `--where`: which rows a command acts on.

use std::collections::HashSet;

use super::table::{Row, Table};
use crate::diagnostic::{Checked, Diagnostic, nearest};
use crate::grid::expression::Engine;
use crate::run::parameters::Program;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Selection {
    /// Only this run, by its id or the start of it; may be repeated
    #[arg(long, value_name = "RUN")]
    pub only: Vec<String>,
    /// Only the runs for which this holds, such as "batch_size > 8 and status == 'failed'"
    #[arg(long = "where", value_name = "EXPRESSION")]
    pub condition: Option<String>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.only.is_empty() && self.condition.is_none()
    }

    pub fn apply(&self, table: &mut Table) -> Checked<()> {
        let id = |row: &Row| row.get("run_id").as_str().unwrap_or_default().to_owned();
        for start in &self.only {
            let ids: HashSet<String> =
                table.rows.iter().map(id).filter(|id| id.starts_with(start)).collect();
            if ids.len() != 1 {
                return Err(Diagnostic::new(format!(
                    "`{start}` is the start of {} run ids",
                    ids.len()
                ))
                .help("`vbsweep plan` and `vbsweep collect` list them"));
            }
        }
        table.rows.retain(|row| {
            self.only.is_empty() || self.only.iter().any(|start| id(row).starts_with(start))
        });
        let Some(text) = &self.condition else { return Ok(()) };
        let mut engine = Engine::new();
        let condition = engine.compile_condition(text).map_err(|error| error.about("`--where`"))?;
        let column = |name: &str| {
            [name, Program::Trainer.normal_name(name)]
                .into_iter()
                .find_map(|name| table.columns.iter().find(|column| *column == name))
        };
        if let Some(name) = condition.needs.iter().find(|name| column(name).is_none()) {
            let help = match nearest(name, table.columns.iter().map(String::as_str)) {
                Some(near) => format!("did you mean `{near}`? Text goes in 'quotes'"),
                None => format!(
                    "text goes in quotes, as in '{name}'; docs/results.md lists the columns"
                ),
            };
            return Err(Diagnostic::new(format!("`--where`: unknown column `{name}`")).help(help));
        }
        let holds = |row: &Row| {
            engine.holds(&condition, &|name| {
                Some(row.get(column(name)?).clone()).filter(|value| !value.is_null())
            })
        };
        let kept: Vec<bool> = table
            .rows
            .iter()
            .map(holds)
            .collect::<Checked<_>>()
            .map_err(|error| error.about("`--where`"))?;
        let mut kept = kept.into_iter();
        table.rows.retain(|_| kept.next() == Some(true));
        Ok(())
    }
}
