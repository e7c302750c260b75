//! Cuts runs into job arrays that the site accepts, each with its script.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::diagnostic::{Checked, Diagnostic};
use crate::hashing::digest;
use crate::run::Run;
use crate::scheduler::profile::Cluster;
use crate::scheduler::script::{Renderer, Request};
use crate::store::files;
use crate::store::submission::{self, Draft, Submission, Terms};
use crate::store::sweep::Sweep;

/// How a script names the sweep folder and the program.
pub struct Paths {
    root: String,
    vbsweep: String,
}

impl Paths {
    pub fn new(root: &Path, relative: bool) -> Result<Self> {
        let text = |path: PathBuf| {
            let refusal = |path| {
                Diagnostic::new(format!("the path {path:?} is not UTF-8"))
                    .help("choose another folder")
            };
            path.components().collect::<PathBuf>().into_os_string().into_string().map_err(refusal)
        };
        if relative {
            return Ok(Self { root: text(root.to_owned())?, vbsweep: "vbsweep".into() });
        }
        let program = std::env::current_exe().context("cannot find the path of vbsweep itself")?;
        Ok(Self { root: text(std::path::absolute(root)?)?, vbsweep: text(program)? })
    }
}

pub struct Drafter<'a> {
    name: &'a str,
    cluster: &'a Cluster,
    renderer: Renderer<'a>,
    paths: Paths,
}

impl<'a> Drafter<'a> {
    pub fn new(name: &'a str, cluster: &'a Cluster, paths: Paths) -> Checked<Self> {
        if let Some(why) = cluster.scheduler().refuse_path(&paths.root) {
            return Err(Diagnostic::new(format!("the sweep cannot be at {:?}: {why}", paths.root))
                .help("choose another folder with `--out`"));
        }
        Ok(Self { name, cluster, renderer: Renderer::new(cluster)?, paths })
    }

    pub fn draft(&self, terms: &Terms, runs: &[&Run]) -> Result<Vec<Draft>> {
        let most_jobs = self.cluster.limits.max_array_size.unwrap_or(usize::MAX);
        runs.chunks(most_jobs.saturating_mul(terms.resources.runs_per_job()))
            .map(|runs| self.draft_array(terms, runs))
            .collect()
    }

    fn draft_array(&self, terms: &Terms, runs: &[&Run]) -> Result<Draft> {
        let Paths { root, vbsweep } = &self.paths;
        let render = |hash: &str| {
            let (submission, logs) =
                (&format!("{root}/{}/{hash}", submission::FOLDER), &format!("{root}/logs"));
            self.renderer.render(&Request {
                sweep_name: self.name,
                resources: &terms.resources,
                runs: runs.len(),
                vbsweep,
                submission,
                logs,
            })
        };
        let mut lines = Vec::new();
        files::write_lines(&mut lines, runs)?;
        let terms_text = serde_json::to_string_pretty(terms)? + "\n";
        let hash = digest([render("")?.as_bytes(), terms_text.as_bytes(), &lines].concat())[..12]
            .to_owned();
        Ok(Draft {
            script: render(&hash)?,
            script_name: format!("job.{}", self.cluster.scheduler().extension()),
            hash,
            terms: terms_text,
            runs: lines,
            jobs: runs.len().div_ceil(terms.resources.runs_per_job()),
        })
    }
}

/// Submissions for those of the sweep's runs that `wanted` accepts.
pub fn for_runs(sweep: &Sweep, wanted: impl Fn(&Run) -> bool) -> Result<Vec<Draft>> {
    let mut groups: Vec<Submission> = Vec::new();
    for script in &sweep.manifest.scripts {
        let mut submission =
            Submission::read(&sweep.root.join(submission::FOLDER).join(&script.submission))?;
        submission.runs.retain(&wanted);
        match groups.last_mut().filter(|group| group.terms == submission.terms) {
            Some(group) => group.runs.append(&mut submission.runs),
            None => groups.push(submission),
        }
    }
    let drafter = Drafter::new(
        &sweep.manifest.name,
        &sweep.manifest.cluster,
        Paths::new(&sweep.root, false)?,
    )?;
    let mut drafts = Vec::new();
    for group in &groups {
        drafts.extend(drafter.draft(&group.terms, &Vec::from_iter(&group.runs))?);
    }
    Ok(drafts)
}
