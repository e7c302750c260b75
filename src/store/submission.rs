//! `submissions/<hash>/`: a job script and the runs that its array indices mean.
//!
//! It is never rewritten, so a job that waited while the grid changed still runs what it was sent for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::files;
use crate::run::record::Fingerprint;
use crate::run::settings::{Profiling, Resources};
use crate::run::{Format, Launch, Run};

pub const FOLDER: &str = "submissions";
const TERMS: &str = "submission.json";
const RUNS: &str = "runs.jsonl";

/// What all the runs of a submission share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub format: Format,
    pub cluster: String,
    pub scheduler: String,
    pub resources: Resources,
    pub profiling: Profiling,
    pub launch: Launch,
    /// From the grid's folder.
    pub workdir: PathBuf,
}

impl Terms {
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::new(&self.cluster, &self.resources, self.launch)
    }
}

#[derive(Debug)]
pub struct Submission {
    pub terms: Terms,
    /// In the order in which they run.
    pub runs: Vec<Run>,
}

impl Submission {
    pub fn read(folder: &Path) -> Result<Self> {
        let terms = files::read_json(&folder.join(TERMS))?.with_context(|| {
            format!("{} is not a submission; generate the sweep again", folder.display())
        })?;
        Ok(Self { terms, runs: files::read_lines(&folder.join(RUNS))? })
    }

    /// The runs of each job, by its index from 0.
    pub fn jobs(&self) -> std::slice::Chunks<'_, Run> {
        self.runs.chunks(self.terms.resources.runs_per_job())
    }
}

/// A submission that is ready to be written.
#[derive(Debug)]
pub struct Draft {
    pub hash: String,
    pub script: String,
    pub script_name: String,
    pub terms: String,
    pub runs: Vec<u8>,
    pub jobs: usize,
}

impl Draft {
    /// Returns the script's path.
    pub fn write(&self, sweep_root: &Path) -> Result<PathBuf> {
        let folder = sweep_root.join(FOLDER).join(&self.hash);
        if !folder.exists() {
            files::create_folder(&folder, |draft| {
                files::write(&draft.join(TERMS), files::PLAIN, &self.terms)?;
                files::write(&draft.join(RUNS), files::PLAIN, &self.runs)?;
                files::write(&draft.join(&self.script_name), files::EXECUTABLE, &self.script)
            })?;
        }
        Ok(folder.join(&self.script_name))
    }
}
