//! `warpreel export`: write a trace in Accel-Sim's format.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use warpreel_formats::accelsim::{self, COMMAND_LIST, ExportOptions};
use warpreel_formats::trace::{Outcome, TracedLaunch};

use crate::choice::Choice;
use crate::files::{DraftFolder, Extent, Force, Kind, Output, Outputs, replace};
use crate::output::warn;
use crate::trace_file::TraceFile;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A .reel file
    trace: PathBuf,
    /// The folder for kernelslist.g and a file for each launch
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    choice: Choice,
    /// Compress each launch's file, as Accel-Sim's tracer does
    #[arg(long)]
    xz: bool,
    #[command(flatten)]
    force: Force,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let file = TraceFile::open_part(&self.trace, &self.choice)?;
        file.require_sound()?;
        let unwritable = || format!("cannot write {}", self.output.display());
        fs::create_dir_all(&self.output).with_context(unwritable)?;
        let extent =
            Extent::unless_chosen(file.is_chosen() || Extent::of_trace(&file.trace) != Extent::Whole);
        let list = Outputs::new(self.force, [&self.trace]).add_file(
            &self.output.join(COMMAND_LIST),
            Kind::ExportedList,
            extent,
        )?;
        let names = file.launches().flatten().map(|traced| accelsim::file_name(traced.launch.index, self.xz));
        let admit = |name: String| {
            let outputs = &mut Outputs::new(self.force, [&self.trace]);
            anyhow::Ok((outputs.add_file(&self.output.join(&name), Kind::ExportedLaunch, extent)?, name))
        };
        let launches = names.map(admit).collect::<anyhow::Result<Vec<_>>>()?;
        let staging = DraftFolder::within(&self.output)?;
        let bar = file.progress_bar("export");
        let progress = |traced: &TracedLaunch| bar.inc(traced.summary.warp_instructions);
        let options = ExportOptions {
            launches: file.chosen.as_ref(),
            is_part: extent != Extent::Whole,
            xz: self.xz,
            progress: Some(&progress),
        };
        accelsim::export(&file.trace, staging.path(), &options)
            .with_context(|| format!("cannot export {}", self.trace.display()))?;
        drop(bar);
        publish(staging.path(), &list, &launches).with_context(unwritable)?;

        if let Some(cut) =
            file.launches().flatten().find(|traced| traced.summary.outcome != Outcome::Finished)
        {
            warn(format_args!(
                "launch {} is not whole, and Accel-Sim runs only whole launches",
                cut.launch.index
            ));
        }
        if file.launches().flatten().any(|traced| traced.launch.parent.is_some()) {
            warn("Accel-Sim has no launches from the device, so it will run those as the host's");
        }
        if file.launches().flatten().any(|traced| traced.summary.sync_points > 0) {
            warn("the text has no waits through memory and no sleeps, so Accel-Sim will not time those");
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The old list goes first, with the launches that we exported for it, and the new one comes last.
/// So a list never names a mix of two traces.
fn publish(staging: &Path, list: &Output, launches: &[(Output, String)]) -> std::io::Result<()> {
    if list.path().exists() {
        let earlier = accelsim::listed_files(list.path()).unwrap_or_default();
        fs::remove_file(list.path())?;
        let is_ours = |path: &&PathBuf| !path.is_symlink() && Kind::ExportedLaunch.examine(path).is_some();
        earlier.iter().filter(is_ours).try_for_each(fs::remove_file)?;
    }
    launches.iter().try_for_each(|(output, name)| replace(&staging.join(name), output.path()))?;
    replace(&staging.join(COMMAND_LIST), list.path())
}
