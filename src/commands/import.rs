//! `warpreel import`: turn an Accel-Sim trace into a `.reel`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use indicatif::HumanBytes;
use warpreel_formats::accelsim::{self, ImportOptions};
use warpreel_formats::trace::Outcome;

use crate::files::{Extent, Force, Kind, Outputs, shown};
use crate::output::warn;
use crate::progress;
use crate::table::grouped;
use crate::trace_file::TraceFile;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The trace's kernelslist.g, or the folder that holds it
    list: PathBuf,
    /// The .reel file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Accept launches that lack blocks or have empty warps, and mark them as capped
    #[arg(long)]
    allow_incomplete: bool,
    #[command(flatten)]
    force: Force,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let list = if self.list.is_dir() { self.list.join(accelsim::COMMAND_LIST) } else { self.list };
        let output = Outputs::new(self.force, [&list]).add_file(&self.output, Kind::Trace, Extent::Whole)?;
        let draft = output.draft()?;
        let bar = progress::bar("import", 1);
        let progress = |done, total| {
            bar.set_length(total);
            bar.set_position(done);
        };
        let options = ImportOptions { allow_incomplete: self.allow_incomplete, progress: Some(&progress) };
        let losses = accelsim::import(&list, draft.path(), &options).context("cannot import")?;
        drop(bar);
        let extent = Kind::Trace.examine(draft.path()).unwrap_or(Extent::Empty);
        let placed = output.publish(draft, extent)?;

        let file = TraceFile::open(&placed.path)?;
        let (mut launches, mut instructions) = (0, 0);
        for traced in file.launches().flatten() {
            (launches, instructions) = (launches + 1, instructions + traced.summary.warp_instructions);
            if traced.summary.outcome != Outcome::Finished {
                warn(format_args!("launch {} is incomplete, and is marked as capped", traced.launch.index));
            }
        }
        if losses.copies > 0 {
            warn(format_args!(
                "{} bulk copies have no addresses in this tracer's text, and move nothing",
                losses.copies
            ));
        }
        if losses.launches_with_waits > 0 {
            warn(format_args!(
                "in {} launches the text does not show what ends each wait at an mbarrier, so those waits take no \
                 time; trace with version 6 and its register values",
                losses.launches_with_waits
            ));
        }
        let (path, size) = (shown(&placed.path), HumanBytes(file.trace.file_bytes()));
        eprintln!(
            "warpreel: wrote {path} ({size}); launches: {launches}, warp instructions: {}",
            grouped(instructions)
        );
        Ok(placed.exit_code())
    }
}
