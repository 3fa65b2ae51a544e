//! `warpreel verify`: check every byte and every step of a trace.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use crate::table::grouped;
use crate::trace_file::TraceFile;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A .reel file
    trace: PathBuf,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let file = TraceFile::open(&self.trace)?;
        let (bar, mut launches) = (file.progress_bar("verify"), 0);
        let verified = file.trace.verify(|traced| {
            launches += 1;
            bar.inc(traced.summary.warp_instructions);
        });
        let instructions = grouped(bar.position());
        drop(bar);
        verified.with_context(|| file.unreadable())?;
        file.require_sound()?;
        let (path, hash) = (self.trace.display(), file.trace.hash());
        writeln!(
            stdout(),
            "{path}: ok; launches: {launches}, warp instructions: {instructions}, hash: {hash}"
        )?;
        Ok(ExitCode::SUCCESS)
    }
}
