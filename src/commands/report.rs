//! `warpreel report`: a run or a sweep as one HTML file.

use std::path::PathBuf;
use std::process::ExitCode;

use warpreel_formats::results::RunResult;

use crate::cli::App;
use crate::files::{Force, Kind, Outputs};
use crate::report;
use crate::sweep::folder::table_to_report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A sweep's folder or its results.csv, or the JSON of a replay
    results: PathBuf,
    /// The page to write. It works offline
    #[arg(short, long, value_name = "FILE.html")]
    output: PathBuf,
    #[command(flatten)]
    force: Force,
}

impl Args {
    pub(crate) fn run(self, app: &App) -> anyhow::Result<ExitCode> {
        let input = table_to_report(&self.results)?;
        let page = if input.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv")) {
            report::sweep::page(app, &input)?
        } else {
            report::run::page(app, &RunResult::read(&input)?)?
        };
        let output = Outputs::new(self.force, [&input]).add(&self.output, Kind::Page, page.extent)?;
        Ok(output.write(page.extent, |out| page.write(out))?.exit_code())
    }
}
