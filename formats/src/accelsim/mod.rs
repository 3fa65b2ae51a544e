//! Accel-Sim's text traces, in and out.
//!
//! Such a trace is a folder: `kernelslist.g` lists copies and launches, and each launch is a file
//! with a line for every warp instruction. `docs/traces.md` says what each direction keeps.

mod export;
mod import;
mod kernel_file;
mod line;
mod lines;
mod list;
mod mbarriers;
mod nearest;
mod opcodes;
mod operands;
mod statics;
mod steps;
#[cfg(test)]
mod tests;
mod tracez;
mod write_line;

use std::io;
use std::path::PathBuf;

pub use export::{ExportOptions, export, file_name, is_whole_export};
pub use import::{ImportOptions, Losses, import};
pub use list::listed_files;

use crate::trace::TraceError;

/// The name of the file that lists a trace's copies and launches.
pub const COMMAND_LIST: &str = "kernelslist.g";

/// The size of the ranges of generic addresses that mean shared and local memory.
const WINDOW_BYTES: u64 = 16 << 20;

/// A failure to import or export.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AccelSimError {
    /// A text file could not be read or written.
    #[error("{0}: {1}")]
    Io(PathBuf, io::Error),
    /// A text file is not as the format has it.
    #[error("{path}, line {line}: {problem}")]
    Syntax {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: u64,
        /// What is wrong there.
        problem: String,
    },
    /// The `.reel` could not be read or written.
    #[error(transparent)]
    Trace(#[from] TraceError),
}
