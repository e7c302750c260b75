//! Multiplies the axes, then excludes, samples, includes and repeats.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::Places;
use super::axes::{self, Axis, Point};
use super::document::Document;
use super::evaluate::{Assignment, Evaluated};
use super::matcher::Matcher;
use super::resources::ResourceSettings;
use super::setting::{Compiler, Setting};
use crate::diagnostic::{Checked, Diagnostic, counted, unknown};
use crate::hashing::{derive_seed, draw};
use crate::run::identity::{ConfigId, RunId};
use crate::run::kind::{Kind, POSITIVE, show};
use crate::run::parameters::Parameters;
use crate::run::{Format, Run};
use crate::sections;
use crate::yaml::{Content, Node};

const MAX_RUNS: u64 = 1_000_000;

#[derive(Debug, Clone, Copy, Deserialize)]
struct Sample {
    count: u64,
    #[serde(default)]
    seed: u64,
}

/// All that decides which runs there are.
pub struct Space {
    fixed: Point,
    axes: Vec<Axis>,
    includes: Vec<Point>,
    excludes: Vec<Matcher>,
    baseline: Option<Matcher>,
    pub command: Vec<Arc<Setting>>,
    /// The command as written, which is what ids hash.
    template: Option<Vec<String>>,
    sample: Option<Sample>,
    repeats: u64,
    vary_seed: bool,
    warnings: Vec<Diagnostic>,
}

/// A run before it is repeated.
struct Configuration<'a> {
    points: Vec<&'a Point>,
    first_id: RunId,
    id: ConfigId,
    is_baseline: bool,
}

impl Space {
    pub fn new(document: &Document, compiler: &mut Compiler) -> Checked<Self> {
        let list = |key| document.get(key).map_or(&[][..], Node::items);
        let mut warnings = Vec::new();
        let fixed = document
            .parameters
            .iter()
            .map(|entry| compiler.parameter(&entry.key, &entry.value))
            .collect::<Checked<_>>()?;
        let arguments = document.get("command").map(arguments).transpose()?;
        let mut space = Self {
            fixed: Point { variant: None, settings: fixed },
            axes: axes::read(document, compiler, &mut warnings)?,
            includes: Vec::new(),
            excludes: list("exclude")
                .iter()
                .map(|node| Matcher::read(node, "an `exclude` entry", document, &[], compiler))
                .collect::<Checked<_>>()?,
            baseline: document
                .get("baseline")
                .map(|node| Matcher::read(node, "`baseline`", document, &document.pinned, compiler))
                .transpose()?,
            command: list("command")
                .iter()
                .map(|node| compiler.setting("command", node, Some(Kind::Argument)))
                .collect::<Checked<_>>()?,
            template: arguments,
            sample: document.get("sample").map(sample).transpose()?,
            repeats: document.option("repeats", POSITIVE)?.unwrap_or(1),
            vary_seed: document.option("vary_seed", Kind::Flag)?.unwrap_or(true),
            warnings,
        };
        for node in list("include") {
            let point = Point::read(node, "an `include` entry", document, compiler)?;
            let variants = || document.variants.iter().map(|entry| entry.key.as_str());
            if let Some(name) =
                point.variant.as_deref().filter(|name| !variants().any(|known| known == *name))
            {
                return Err(unknown("variant", name, variants()).at(&node.location));
            }
            space.includes.push(point);
        }
        Ok(space)
    }

    /// Every setting of a parameter, in the order of the table's columns.
    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        let points = self
            .axes
            .iter()
            .flat_map(|axis| &axis.points)
            .chain([&self.fixed])
            .chain(&self.includes);
        points.flat_map(|point| &point.settings).map(|setting| &**setting)
    }

    pub fn matchers(&self) -> impl Iterator<Item = &Matcher> {
        self.excludes.iter().chain(&self.baseline)
    }

    pub fn axis_names(&self) -> Vec<String> {
        self.axes.iter().flat_map(|axis| axis.names.clone()).collect()
    }

    pub fn columns(&self, runs: &[Run]) -> Vec<String> {
        let set: HashSet<&String> = runs.iter().flat_map(|run| run.parameters.keys()).collect();
        let others =
            self.settings().map(|setting| &setting.name).filter(|name| set.contains(name)).cloned();
        let mut seen = HashSet::new();
        self.axis_names()
            .into_iter()
            .chain(others)
            .chain(["seed".to_owned()])
            .filter(|name| seen.insert(name.clone()))
            .collect()
    }

    /// The runs in grid order, and the baseline.
    pub fn expand(
        &self,
        document: &Document,
        compiler: &Compiler,
        resources: &ResourceSettings,
        places: &mut Places,
        warnings: &mut Vec<Diagnostic>,
    ) -> Checked<(Vec<Run>, ConfigId)> {
        warnings.extend(self.warnings.iter().cloned());
        let reads_variant = self
            .command
            .iter()
            .map(|setting| &**setting)
            .chain(resources.settings())
            .any(|setting| setting.needs.iter().any(|name| name == "variant"));
        let expansion = Expansion { space: self, document, compiler, reads_variant };
        let configurations = expansion.configurations(warnings)?;
        expansion.refuse_too_many(Some(configurations.len() as u64))?;
        let baseline = match (
            &self.baseline,
            configurations.iter().find(|configuration| configuration.is_baseline),
        ) {
            (_, Some(configuration)) => configuration.id.clone(),
            (Some(matcher), None) => {
                return Err(matcher
                    .location
                    .error("no run matches the `baseline`")
                    .help("use values that the axes have, or add the run under `include`"));
            }
            (None, None) => configurations[0].id.clone(),
        };
        let mut runs = Vec::new();
        for configuration in &configurations {
            for repeat in 0..self.repeats {
                runs.push(expansion.run(configuration, repeat, places)?);
            }
        }
        let mut seeds = HashSet::new();
        if self.vary_seed
            && self.repeats > 1
            && !runs.iter().all(|run| seeds.insert((&run.config_id, run.count("seed"))))
        {
            warnings.push(
                Diagnostic::new("`repeats` counts up from each `seed`, so some seeds run twice")
                    .help("use the `seed` axis or `repeats`, not both"),
            );
        }
        places.0.extend(
            document.get("cluster").map(|node| ("cluster".to_owned(), node.location.clone())),
        );
        Ok((runs, baseline))
    }
}

struct Expansion<'a> {
    space: &'a Space,
    document: &'a Document,
    compiler: &'a Compiler,
    /// The variant's name is part of an id only when it can reach the program.
    reads_variant: bool,
}

impl<'a> Expansion<'a> {
    fn refuse_too_many(&self, configurations: Option<u64>) -> Checked<()> {
        if configurations
            .and_then(|count| count.checked_mul(self.space.repeats))
            .is_some_and(|runs| runs <= MAX_RUNS)
        {
            return Ok(());
        }
        Err(self
            .document
            .start
            .error(format!("the grid has more than {MAX_RUNS} runs"))
            .help("shorten an axis, or keep a part with `sample: {count: 500}`"))
    }

    /// One point of each axis for every combination, the last axis changing fastest.
    /// A space too large to list is sampled by drawing each axis at random.
    fn combinations(&self) -> Checked<(bool, impl Iterator<Item = Vec<&'a Point>> + use<'a>)> {
        let Space { axes, fixed, sample, .. } = self.space;
        let size =
            axes.iter().try_fold(1u64, |size, axis| size.checked_mul(axis.points.len() as u64));
        let listed = size.filter(|size| *size <= MAX_RUNS);
        self.refuse_too_many(
            sample.map(|sample| sample.count.min(size.unwrap_or(u64::MAX))).or(size),
        )?;
        let seed = sample.map_or(0, |sample| sample.seed);
        let combination = move |number: u64| {
            let mut rest = number;
            let mut points = vec![fixed; axes.len() + 1];
            for (position, axis) in axes.iter().enumerate().rev() {
                let choice = if listed.is_some() {
                    rest
                } else {
                    derive_seed(seed, "sample", &[number, position as u64])
                };
                points[position + 1] = &axis.points[(choice % axis.points.len() as u64) as usize];
                rest /= axis.points.len() as u64;
            }
            points
        };
        Ok((listed.is_none(), (0..listed.unwrap_or(MAX_RUNS)).map(combination)))
    }

    fn configurations(&self, warnings: &mut Vec<Diagnostic>) -> Checked<Vec<Configuration<'a>>> {
        let space = self.space;
        let count = space.sample.map_or(usize::MAX, |sample| sample.count as usize);
        let mut unused: Vec<&Matcher> = space.excludes.iter().collect();
        let (mut kept, mut seen, mut twins) = (Vec::new(), HashSet::new(), Vec::new());
        let (drawn, combinations) = self.combinations()?;
        for points in combinations {
            let run = Assignment::new(points.iter().copied()).evaluate(self.compiler, 0, 0);
            let mut excluded = false;
            for matcher in &space.excludes {
                if matcher.matches(&run, self.compiler)? {
                    excluded = true;
                    unused.retain(|other| !std::ptr::eq(*other, matcher));
                }
            }
            if !excluded {
                let configuration = self.configuration(points, &run)?;
                if seen.insert(configuration.first_id.clone()) {
                    kept.push(configuration);
                } else if !drawn {
                    twins.push(self.describe(&run));
                }
            }
            if drawn && kept.len() == count {
                break;
            }
        }
        if let Some(sample) = space.sample.filter(|_| kept.len() > count) {
            // By id, so that reordering the grid keeps the sample. The baseline always stays.
            let baseline = kept
                .iter()
                .find(|configuration| configuration.is_baseline)
                .map(|configuration| configuration.first_id.clone());
            let rank = |configuration: &Configuration<'_>| {
                (
                    Some(&configuration.first_id) != baseline.as_ref(),
                    draw(sample.seed, configuration.first_id.as_str()),
                )
            };
            let mut ranks: Vec<_> = kept.iter().map(rank).collect();
            let last = *ranks.select_nth_unstable(count - 1).1;
            kept.retain(|configuration| rank(configuration) <= last);
            seen = kept.iter().map(|configuration| configuration.first_id.clone()).collect();
        }
        for include in &space.includes {
            let points = self.points_around(include);
            let run = Assignment::new(points.iter().copied()).evaluate(self.compiler, 0, 0);
            let configuration = self.configuration(points, &run)?;
            if seen.insert(configuration.first_id.clone()) {
                kept.push(configuration)
            } else {
                twins.push(self.describe(&run))
            }
        }
        warnings.extend(unused.iter().filter(|_| !drawn).map(|matcher| {
            matcher
                .location
                .error("this entry excludes no run")
                .help("check its values against the axes")
        }));
        if let Some(first) = twins.first() {
            let message = format!(
                "{} would repeat another run and will not run again (the first: {first})",
                counted(twins.len(), "combination")
            );
            warnings.push(Diagnostic::new(message).help("look for a variant or an `include` that sets what an axis or a default already does"));
        }
        if kept.is_empty() {
            let place =
                space.excludes.first().map_or(&self.document.start, |matcher| &matcher.location);
            return Err(place.error("every run is excluded").help("narrow `exclude`"));
        }
        Ok(kept)
    }

    /// For each axis, its first point that agrees with `include`, or else its first.
    fn points_around(&self, include: &'a Point) -> Vec<&'a Point> {
        let agrees = |point: &&Point| match &point.variant {
            Some(_) => include.variant.is_none() || include.variant == point.variant,
            None => point.settings.iter().all(|own| {
                include
                    .settings
                    .iter()
                    .all(|wanted| wanted.name != own.name || wanted.constant == own.constant)
            }),
        };
        let nearest = self
            .space
            .axes
            .iter()
            .map(|axis| axis.points.iter().find(agrees).unwrap_or(&axis.points[0]));
        [&self.space.fixed].into_iter().chain(nearest).chain([include]).collect()
    }

    fn describe(&self, run: &Evaluated<'_>) -> String {
        let pair = |name: String| Some(format!("{name}={}", show(&run.lookup(&name)?)));
        self.space.axis_names().into_iter().filter_map(pair).collect::<Vec<_>>().join(" ")
    }

    fn in_run(&self, run: &Evaluated<'_>, mut error: Diagnostic) -> Diagnostic {
        if !self.space.axes.is_empty() {
            error.message = format!("{} (in the run with {})", error.message, self.describe(run));
        }
        error
    }

    fn identifying<'r>(&self, run: &'r Evaluated<'_>) -> Checked<std::borrow::Cow<'r, Parameters>> {
        if let Some(error) = &run.error {
            return Err(self.in_run(run, error.clone()));
        }
        let mut parameters = std::borrow::Cow::Borrowed(&run.parameters);
        if let Some(variant) = run.variant.filter(|_| self.reads_variant) {
            parameters.to_mut().insert("variant".into(), variant.into());
        }
        Ok(parameters)
    }

    fn configuration(
        &self,
        points: Vec<&'a Point>,
        run: &Evaluated<'_>,
    ) -> Checked<Configuration<'a>> {
        let (parameters, template) = (self.identifying(run)?, self.space.template.as_deref());
        let is_baseline = self
            .space
            .baseline
            .as_ref()
            .map_or(Ok(false), |matcher| matcher.matches(run, self.compiler))?;
        Ok(Configuration {
            points,
            first_id: RunId::new(&parameters, template, 0),
            id: ConfigId::new(&parameters, template),
            is_baseline,
        })
    }

    fn run(
        &self,
        configuration: &Configuration<'a>,
        repeat: u64,
        places: &mut Places,
    ) -> Checked<Run> {
        let space = self.space;
        let assignment = Assignment::new(configuration.points.iter().copied());
        let evaluated =
            assignment.evaluate(self.compiler, repeat, if space.vary_seed { repeat } else { 0 });
        let run_id = RunId::new(&*self.identifying(&evaluated)?, space.template.as_deref(), repeat);
        let lookup = |name: &str| {
            evaluated.lookup(name).or_else(|| (name == "run_id").then(|| run_id.as_str().into()))
        };
        let arguments: Checked<Vec<Value>> = space
            .command
            .iter()
            .map(|argument| self.compiler.evaluate(argument, &lookup))
            .collect();
        let arguments = arguments.map_err(|error| self.in_run(&evaluated, error))?;
        let command = space.template.as_ref().map(|_| {
            arguments.iter().filter_map(Value::as_str).map(str::to_owned).collect::<Vec<_>>()
        });
        super::checks::run(&evaluated, &assignment, command.as_deref(), self.document)
            .map_err(|error| self.in_run(&evaluated, error))?;
        let mut folders = BTreeMap::new();
        for name in ["model", "dataset"].into_iter().filter(|_| command.is_none()) {
            if let (Some(setting), Some(value)) =
                (assignment.settings.get(name), evaluated.parameters.get(name))
            {
                folders.extend(
                    self.document
                        .other_folder(&setting.location)
                        .map(|folder| (name.to_owned(), folder)),
                );
                places
                    .0
                    .entry(Places::input_key(name, value))
                    .or_insert_with(|| setting.location.clone());
            }
        }
        let variant = evaluated.variant.map(str::to_owned);
        Ok(Run {
            format: Format,
            run_id,
            config_id: configuration.id.clone(),
            repeat,
            variant,
            parameters: evaluated.parameters,
            command,
            folders,
        })
    }
}

fn sample(node: &Node) -> Checked<Sample> {
    let keys = &[("count", POSITIVE), ("seed", Kind::Seed)];
    let read = sections::read(node.entries("`sample`")?, "sample", keys);
    read.map_err(|error| {
        if error.location.is_some() {
            error
        } else {
            error.at(&node.location).help("write `sample: {count: 20, seed: 1}`")
        }
    })
}

fn arguments(command: &Node) -> Checked<Vec<String>> {
    let is_shell_line =
        matches!(&command.content, Content::Scalar { text, .. } if text.contains(' '));
    if is_shell_line || command.items().is_empty() {
        let help = "write `[python, train.py, --lr, \"{{ learning_rate }}\"]`; for a shell, `[bash, -c, \"...\"]`";
        return Err(command
            .location
            .error("`command` must be a list of arguments, not a shell line")
            .help(help));
    }
    let argument = |item: &Node| {
        item.text("command")
            .map(str::to_owned)
            .map_err(|error| error.help("put this argument in quotes"))
    };
    command.items().iter().map(argument).collect()
}
