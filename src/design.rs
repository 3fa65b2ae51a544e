//! The options that choose a design, shared by the commands that need one.

use std::path::Path;

use anyhow::Context;
use warpreel_formats::config::{Config, Loaded};
use warpreel_timing::design::PRESETS;

use crate::cli::App;
use crate::output::warn;

#[derive(Clone, Default, clap::Args)]
pub(crate) struct DesignArgs {
    /// A preset's name, a TOML file or a gpgpusim.config [default: gtx480]
    #[arg(long, value_name = "C")]
    pub(crate) config: Option<String>,
    /// Change one key of the config; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
}

impl DesignArgs {
    pub(crate) fn name(&self) -> &str {
        self.config.as_deref().unwrap_or(PRESETS[0].name)
    }

    /// Loads the config, applies the settings, checks the whole and prints its warnings.
    pub(crate) fn resolve(&self, app: &App) -> anyhow::Result<Loaded> {
        let mut loaded = app.schema.load(self.name(), Path::new(""))?;
        self.apply(app, &mut loaded.config)?;
        app.schema
            .check(&loaded.config)
            .with_context(|| format!("the design `{}` is impossible", self.name()))?;
        loaded.warnings.iter().for_each(warn);
        Ok(loaded)
    }

    pub(crate) fn apply(&self, app: &App, config: &mut Config) -> anyhow::Result<()> {
        for setting in &self.set {
            let (key, value) = split_assignment(setting, "--set sm.count=30")?;
            app.schema.set(config, key, value).with_context(|| format!("--set {setting}"))?;
        }
        Ok(())
    }
}

pub(crate) fn split_assignment<'a>(text: &'a str, example: &str) -> anyhow::Result<(&'a str, &'a str)> {
    text.split_once('=').with_context(|| format!("`{text}` has no `=`; write it like `{example}`"))
}
