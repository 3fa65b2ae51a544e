//! `warpreel config`: list the presets, and show or check a design.

use std::io::{Write, stdout};
use std::process::ExitCode;

use indicatif::BinaryBytes;
use warpreel_timing::design::{L2Config, PRESETS};

use crate::cli::App;
use crate::design::DesignArgs;
use crate::table::Table;

#[derive(clap::Subcommand)]
pub(crate) enum Args {
    /// List the presets
    List,
    /// Print a design in full, as commented TOML
    Show(Target),
    /// Check a design without running it
    Check(Target),
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The same as --config
    #[arg(value_name = "CONFIG", conflicts_with = "config")]
    name: Option<String>,
    #[command(flatten)]
    design: DesignArgs,
}

impl Target {
    fn into_design(self) -> DesignArgs {
        DesignArgs { config: self.name.or(self.design.config), ..self.design }
    }
}

impl Args {
    pub(crate) fn run(self, app: &App) -> anyhow::Result<ExitCode> {
        match self {
            Self::List => {
                let mut table = Table::new(["<Preset", "<Models"]);
                for preset in PRESETS {
                    table.row([preset.name, preset.summary()]);
                }
                write!(stdout(), "{table}")?;
            }
            Self::Show(target) => {
                let design = target.into_design().resolve(app)?;
                write!(stdout(), "{}", app.schema.to_toml(&design.config))?;
                let (bytes, slices) = (L2Config::capacity(&design.config), L2Config::slices(&design.config));
                writeln!(stdout(), "\n# The L2 holds {} in all, in {slices} slices.", BinaryBytes(bytes))?;
            }
            Self::Check(target) => {
                let design = target.into_design();
                design.resolve(app)?;
                writeln!(stdout(), "{} is a valid design", design.name())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
