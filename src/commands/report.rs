//! `warpreel report`: a run or a sweep as one HTML file.

use std::path::PathBuf;
use std::process::ExitCode;

use warpreel_formats::results::RunResult;

use crate::cli::App;
use crate::files::{Force, Kind, Outputs};
use crate::report::{self, source::Sources};
use crate::sweep::folder::table_to_report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A sweep's folder or its results.csv, or the JSON of a replay
    results: PathBuf,
    /// The page to write. It works offline
    #[arg(short, long, value_name = "FILE.html")]
    output: PathBuf,
    /// Where to look for the source files of a profile, whose costly lines the page shows
    #[arg(long, value_name = "DIR", default_value = ".")]
    source: PathBuf,
    /// Keep source code out of the page
    #[arg(long, conflicts_with = "source")]
    no_source: bool,
    #[command(flatten)]
    force: Force,
}

impl Args {
    pub(crate) fn run(self, app: &App) -> anyhow::Result<ExitCode> {
        let input = table_to_report(&self.results)?;
        let page = if input.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv")) {
            report::sweep::page(app, &input)?
        } else {
            let result = RunResult::read(&input)?;
            let sources = Sources { folder: self.source, written: input.metadata()?.modified()? };
            report::run::page(app, &result, (!self.no_source).then_some(&sources))?
        };
        let output = Outputs::new(self.force, [&input]).add(&self.output, Kind::Page, page.extent)?;
        Ok(output.write(page.extent, |out| page.write(out))?.exit_code())
    }
}
