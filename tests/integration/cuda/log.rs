//! What a process asked of the stand-in. `tests/cuda/README.md` has the format.

use crate::support::Project;

#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    pub thread: String,
    pub card: String,
    pub kind: String,
    pub detail: String,
}

pub struct Log(pub Vec<Event>);

/// One log for each process that has used a card since the last call, in the order of their cards.
pub fn take_logs(project: &Project) -> Vec<Log> {
    let event = |line: &str| {
        let mut fields = line.splitn(4, '\t').map(str::to_owned);
        let mut next = || fields.next().unwrap();
        Event { thread: next(), card: next(), kind: next(), detail: next() }
    };
    let mut logs = Vec::new();
    for path in project.path("").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.file_stem().is_some_and(|stem| stem == "cuda") {
            logs.push(Log(std::fs::read_to_string(&path).unwrap().lines().map(event).collect()));
            std::fs::remove_file(path).unwrap();
        }
    }
    logs.sort_by_key(|log| log.0.last().map(|event| event.card.clone()));
    logs
}

impl Log {
    /// The events from one batch's loss to the next one's: a whole step, but for where it starts.
    /// The first is left out, since it warms the allocators and cuDNN up. The run must have one epoch.
    pub fn steps(&self) -> Vec<Log> {
        let is_loss = |event: &Event| event.detail == "aten::nll_loss_backward";
        let parts: Vec<&[Event]> = self.0.split(is_loss).collect();
        assert!(parts.len() > 3, "the run has too few steps");
        parts[2..parts.len() - 1].iter().map(|events| Log(events.to_vec())).collect()
    }

    pub fn details(&self, kind: &str) -> Vec<&str> {
        self.0
            .iter()
            .filter(|event| event.kind == kind)
            .map(|event| event.detail.as_str())
            .collect()
    }

    pub fn has_operator(&self, name: &str) -> bool {
        self.details("operator").contains(&format!("aten::{name}").as_str())
    }

    /// The bytes of all its calls of this collective.
    pub fn nccl_bytes(&self, collective: &str) -> usize {
        let bytes = |launch: &str| launch.strip_prefix(collective)?.trim().parse::<usize>().ok();
        self.details("launch").into_iter().filter_map(bytes).sum()
    }

    #[track_caller]
    pub fn assert_steps_upload_once_and_never_wait(&self) {
        for step in self.steps() {
            assert_eq!((step.details("sync"), step.details("download")), (vec![], vec![]));
            assert_eq!(step.details("upload").len(), 1);
        }
    }
}
