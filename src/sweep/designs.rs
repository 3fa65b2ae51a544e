//! Expands a study to its designs, and validates them all.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use warpreel_formats::config::{Loaded, Setting, suggest};
use warpreel_timing::design::PRESETS;

use super::axis::{Axis, label};
use super::study::{Baseline, Recipe, Study};
use crate::cli::App;
use crate::idle_keys::why_idle;
use crate::output::warn;

const MAX_DESIGNS: usize = 100_000;

pub(crate) struct Designs {
    pub(crate) all: Vec<Design>,
    /// The index of the one that speed-ups are measured against.
    pub(crate) baseline: usize,
    /// The keys that get a column.
    pub(crate) keys: Vec<String>,
}

pub(crate) struct Design {
    pub(crate) name: String,
    /// The preset or file that it starts from.
    pub(super) config_name: String,
    /// The changes that all designs of the sweep share.
    pub(super) set: String,
    pub(crate) loaded: Loaded,
    /// A hash of every key's value and of the warnings, which both reach the result.
    pub(crate) fingerprint: blake3::Hash,
}

/// A config with the changes that all designs share.
struct Start {
    config_name: String,
    set: String,
    loaded: Loaded,
}

impl Designs {
    pub(crate) fn expand(app: &App, study: &Study) -> anyhow::Result<Self> {
        let base_name = study.base.config.as_ref().map_or(PRESETS[0].name, |(name, _)| name);
        let start = |recipe: &Recipe| {
            let (name, folder) =
                recipe.config.as_ref().map_or((base_name, Path::new("")), |(name, folder)| (name, folder));
            let mut loaded = app.schema.load(name, folder)?;
            loaded.warnings.iter().for_each(warn);
            study.base.settings.iter().for_each(|setting| app.schema.apply(&mut loaded.config, setting));
            anyhow::Ok(Start { config_name: name.to_owned(), set: label(&study.base.settings), loaded })
        };
        let base = start(&study.base)?;
        let mut designs = Self { all: Vec::new(), baseline: 0, keys: varied_keys(study)? };
        if !study.axes.is_empty() {
            for settings in grid(&study.axes)? {
                designs.all.push(Design::new(app, label(&settings), &base, &settings)?);
            }
        }
        for (name, recipe) in &study.named {
            let start = if recipe.config.is_some() { &start(recipe)? } else { &base };
            designs.all.push(Design::new(app, name.clone(), start, &recipe.settings)?);
            designs.add_keys(&recipe.settings);
        }
        designs.baseline = match &study.baseline {
            Some(Baseline::Named(name))
                if designs.all.iter().any(|design| design.name == *name) || name != base_name =>
            {
                designs.find(name)?
            }
            Some(Baseline::Settings(settings)) if !settings.is_empty() => {
                designs.add_keys(settings);
                designs.find_or_add(Design::new(app, label(settings), &base, settings)?)
            }
            None if !study.axes.is_empty() => {
                designs.all.iter().position(|design| design.loaded == base.loaded).unwrap_or(0)
            }
            _ => designs.find_or_add(Design::new(app, base_name.to_owned(), &base, &[])?),
        };
        let mut names = HashSet::new();
        if let Some(design) = designs.all.iter().find(|design| !names.insert(&design.name)) {
            bail!("two designs are called `{}`; rename one", design.name);
        }
        for key in &designs.keys {
            designs.require_acting(app, key)?;
        }
        Ok(designs)
    }

    /// Refuses a key that differs between designs and acts in none, whose rows would pass for a finding.
    fn require_acting(&self, app: &App, key: &str) -> anyhow::Result<()> {
        let reasons: Option<Vec<_>> =
            self.all.iter().map(|it| why_idle(app, &it.loaded.config, key)).collect();
        match reasons.as_deref() {
            Some([why, ..]) => bail!("`{key}` is varied, but cannot act in any design of this sweep: {why}"),
            _ => Ok(()),
        }
    }

    fn add_keys(&mut self, settings: &[Setting]) {
        for setting in settings {
            if !self.keys.contains(&setting.name) {
                self.keys.push(setting.name.clone());
            }
        }
    }

    fn find(&self, name: &str) -> anyhow::Result<usize> {
        let names: Vec<_> = self.all.iter().map(|design| design.name.as_str()).collect();
        names.iter().position(|known| *known == name).ok_or_else(|| {
            anyhow!(
                "the baseline `{name}` is no design of this sweep{}; give a design's name or KEY=VALUE pairs",
                suggest(name, &names)
            )
        })
    }

    fn find_or_add(&mut self, design: Design) -> usize {
        self.all.iter().position(|known| known.fingerprint == design.fingerprint).unwrap_or_else(|| {
            self.all.push(design);
            self.all.len() - 1
        })
    }
}

impl Design {
    fn new(app: &App, name: String, start: &Start, settings: &[Setting]) -> anyhow::Result<Self> {
        let mut loaded = start.loaded.clone();
        settings.iter().for_each(|setting| app.schema.apply(&mut loaded.config, setting));
        app.schema
            .check(&loaded.config)
            .with_context(|| format!("the design `{name}` is impossible, so nothing was run"))?;
        let fingerprint =
            blake3::hash(&serde_json::to_vec(&(app.schema.to_json(&loaded.config), &loaded.warnings))?);
        Ok(Self { name, config_name: start.config_name.clone(), set: start.set.clone(), loaded, fingerprint })
    }
}

fn varied_keys(study: &Study) -> anyhow::Result<Vec<String>> {
    let mut keys = Vec::new();
    for Setting { name, .. } in study.axes.iter().flat_map(|axis| &axis.steps[0]) {
        ensure!(!keys.contains(name), "`{name}` is varied twice; put all of its values in one list");
        ensure!(
            study.base.settings.iter().all(|set| set.name != *name),
            "`{name}` is both set and varied; keep one"
        );
        keys.push(name.clone());
    }
    Ok(keys)
}

/// Every combination of the axes' steps. The last axis changes fastest.
fn grid(axes: &[Axis]) -> anyhow::Result<Vec<Vec<Setting>>> {
    let size = axes.iter().fold(1, |size: usize, axis| size.saturating_mul(axis.steps.len()));
    ensure!(size <= MAX_DESIGNS, "the grid has {size} designs, and the limit is {MAX_DESIGNS}; vary less");
    Ok(axes.iter().fold(vec![Vec::new()], |grid, axis| {
        grid.iter()
            .flat_map(|earlier| axis.steps.iter().map(move |step| [&earlier[..], step].concat()))
            .collect()
    }))
}
