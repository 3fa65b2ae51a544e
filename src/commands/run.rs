//! `warpreel run`: record a program, then replay it.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use warpreel_formats::recording::StopAfter;

use super::replay::ReplayArgs;
use crate::cli::App;
use crate::files::DraftFolder;
use crate::record::{ProgramArgs, Recording};
use crate::trace_file::TraceFile;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    phases: Phases,
    #[command(flatten)]
    program: ProgramArgs,
}

impl Args {
    pub(crate) fn run(self, app: &App) -> anyhow::Result<ExitCode> {
        self.phases.run(app, &self.program)
    }
}

/// The options of both phases that do not depend on the program.
#[derive(clap::Args)]
pub(super) struct Phases {
    /// Keep the trace in this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    replay: ReplayArgs,
}

impl Phases {
    pub(super) fn run(self, app: &App, program: &ProgramArgs) -> anyhow::Result<ExitCode> {
        let (output, replay) = (self.output, self.replay.resolve(app)?);
        let scope = replay.scope();
        let (mut all_outputs, outputs) = replay.admit_outputs(program.inputs(), scope.extent())?;

        let folder = DraftFolder::temporary()?;
        let temporary = folder.path().join(program.default_trace());
        let recording = Recording {
            program,
            config: &replay.design.config,
            is_config_named: replay.is_design_named(),
            output: Some(output.as_ref().unwrap_or(&temporary)),
            announce: output.is_some(),
            threads: replay.threads(),
            choice: scope.to_record()?,
            stop_after: match program.stop_early {
                true => Some(scope.choice.end()?),
                false => {
                    scope.max_instructions.filter(|_| !scope.choice.is_given()).map(StopAfter::Instructions)
                }
            },
            // A launch that lacked blocks would leave the machine half empty when the cap is reached.
            max_instructions: None,
            divert_output: replay.prints_json(),
        };
        let recorded = recording.run(&mut all_outputs)?;
        let name = program.path().display();
        if recorded.status != 0 {
            eprintln!("warpreel: error: {name} did not end well, so it is not replayed");
            return Ok(recorded.exit_code());
        }
        ensure!(
            recorded.traces.iter().any(|it| !it.is_empty()),
            "{name} launched no kernel, so there is no trace to replay"
        );
        ensure!(
            recorded.traces.len() == 1,
            "{name} ran kernels in {} processes; use `warpreel record`, and replay each trace",
            recorded.traces.len()
        );
        let path = &recorded.traces[0].path;
        replay.run(app, path, &TraceFile::open(path)?.trace, &outputs)
    }
}
