//! `--like`: the design and the options that a stored result states.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use warpreel_formats::config::{Kind, Loaded, Value};
use warpreel_formats::results::{RunOptions, RunResult};
use warpreel_formats::trace::Trace;

use crate::build_id::build_id;
use crate::cli::App;
use crate::output::warn;
use crate::scope::Scope;

/// A result that names no build is from a model that always behaved as this preset does.
const PRESET_OF_FIRST_RELEASE: &str = "gtx480-gpgpusim";

pub(crate) struct Like {
    path: PathBuf,
    result: RunResult,
}

impl Like {
    pub(crate) fn read(path: &Path) -> anyhow::Result<Self> {
        Ok(Self { path: path.to_owned(), result: RunResult::read(path).context("--like")? })
    }

    pub(crate) fn design_name(&self) -> String {
        format!("the design of {}", self.path.display())
    }

    /// A result that states none still shows whether it had a profile and units.
    pub(crate) fn options(&self) -> RunOptions {
        self.result.options.clone().unwrap_or_else(|| {
            let mut options = RunOptions::default();
            options.profile = !self.result.profile.is_empty();
            options.per_unit = !self.result.sms.is_empty();
            options
        })
    }

    pub(crate) fn design(&self, app: &App) -> anyhow::Result<Loaded> {
        let mut design = match self.result.build {
            Some(_) => Loaded::default(),
            None => app.schema.load(PRESET_OF_FIRST_RELEASE, Path::new(""))?,
        };
        design.warnings.clone_from(&self.result.config_warnings);
        let cannot = || format!("this build cannot make {}", self.design_name());
        for (key, text) in self.result.settings() {
            // With its unit, a small number is not taken for one that lacks it.
            let text =
                match (app.schema.setting(&design.config, &key).with_context(cannot)?.kind, text.parse()) {
                    (kind @ Kind::Number(..), Ok(number)) => kind.format(&Value::Number(number)),
                    _ => text,
                };
            app.schema.set(&mut design.config, &key, &text).with_context(cannot)?;
        }
        Ok(design)
    }

    /// Tells what stands between this replay and the same numbers.
    pub(crate) fn check_repeats(&self, trace: &Trace, scope: &Scope) -> anyhow::Result<()> {
        let (path, result) = (self.path.display(), &self.result);
        let is_same_trace = result.trace_hash == trace.hash();
        if result.options.is_none() && *scope == Scope::default() {
            let is_whole = match is_same_trace {
                true => result.total.warp_instructions == scope.work_in(trace),
                false => result.status == Default::default(),
            };
            ensure!(
                is_whole,
                "{path} covers a part of its trace, and is too old to state the options that chose it; \
                 add them to this command"
            );
        }
        if !is_same_trace {
            warn(format_args!("{path} is the result of another trace, of {}", result.program));
        }
        if result.build.as_deref() != Some(build_id()) {
            warn(format_args!("another build made {path}, so the numbers may differ"));
        }
        Ok(())
    }
}
