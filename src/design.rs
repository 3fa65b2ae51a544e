//! The options that choose a design, shared by the commands that need one.

use std::path::{Path, PathBuf};

use anyhow::Context;
use warpreel_formats::config::Loaded;
use warpreel_timing::design::PRESETS;

use crate::cli::App;
use crate::idle_keys::why_idle;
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

    /// The file that the config may be.
    pub(crate) fn file(&self) -> Option<PathBuf> {
        self.config.as_ref().map(PathBuf::from).filter(|path| path.exists())
    }

    pub(crate) fn resolve(&self, app: &App) -> anyhow::Result<Loaded> {
        self.change(app, app.schema.load(self.name(), Path::new(""))?, self.name())
    }

    /// Applies the settings to a design, checks the whole and prints its warnings.
    pub(crate) fn change(&self, app: &App, mut design: Loaded, name: &str) -> anyhow::Result<Loaded> {
        let mut keys = Vec::new();
        for setting in &self.set {
            let (key, value) = split_assignment(setting, "--set sm.count=30")?;
            keys.push(
                app.schema
                    .set(&mut design.config, key, value)
                    .with_context(|| format!("--set {setting}"))?
                    .name,
            );
        }
        app.schema.check(&design.config).with_context(|| format!("the design `{name}` is impossible"))?;
        design.warnings.iter().for_each(warn);
        for key in keys {
            if let Some(why) = why_idle(app, &design.config, &key) {
                warn(format_args!("`{key}` changes nothing here: {why}"));
            }
        }
        Ok(design)
    }
}

pub(crate) fn split_assignment<'a>(text: &'a str, example: &str) -> anyhow::Result<(&'a str, &'a str)> {
    text.split_once('=').with_context(|| format!("`{text}` has no `=`; write it like `{example}`"))
}
