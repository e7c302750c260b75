//! Keys that a grid may hold but this version cannot carry out.
//!
//! Such a run fails before it starts. Running it without the key would put, say, an
//! fp32 run's energy in a row labelled `precision: fp16`.

use super::Run;
use super::kind::show;
use super::parameters::{Program, is_image_run};
use super::settings::Resources;

/// These work only at their default.
const FIXED: &[&str] =
    &["precision", "gradient_checkpointing", "zero_stage", "save_model", "optimizer", "momentum"];

/// What the run asks for that cannot be done, each as the grid would write it.
pub fn unsupported(run: &Run, resources: &Resources) -> Vec<String> {
    let program = run.program();
    let mut keys: Vec<&str> = FIXED.to_vec();
    keys.retain(|name| {
        program.find(name).is_some()
            && run.value(name) != program.default_value(name, &run.parameters)
    });
    if program == Program::Trainer {
        keys.extend(["gpus", "ranks"].into_iter().filter(|name| run.count(name) > Some(1)));
        keys.extend(
            run.value("schedule").filter(|schedule| schedule == "plateau").map(|_| "schedule"),
        );
    }
    let written = |name: &str| format!("`{name}: {}`", show(&run.value(name).unwrap_or_default()));
    let others = [
        (program == Program::Trainer && is_image_run(&run.parameters), "image models"),
        (program == Program::Trainer && resources.nodes > 1, "training on several nodes"),
        (
            program == Program::Command && resources.checkpoint_every.is_some(),
            "`checkpoint_every` for a `command`",
        ),
    ];
    let others = others.into_iter().filter(|(asked, _)| *asked).map(|(_, what)| what.to_owned());
    keys.into_iter().map(written).chain(others).collect()
}
