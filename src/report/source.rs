//! The source files that a profile names, for the page to show with their costs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use warpreel_formats::results::RunResult;

/// A result may come from anyone, so a name in it brings nothing but code into the page.
const EXTENSIONS: [&str; 11] = ["cu", "cuh", "h", "hpp", "hh", "hxx", "inl", "c", "cc", "cpp", "py"];
const MAX_BYTES: u64 = 4 << 20;
/// Lines kept around each one with a cost. The rest of a file, such as its host code, stays out.
const CONTEXT: usize = 2;

/// Where to look for source files.
pub(crate) struct Sources {
    pub(crate) folder: PathBuf,
    /// When the result was written. The lines of a newer file may have moved.
    pub(crate) written: SystemTime,
}

#[derive(Serialize)]
pub(super) struct Listing<'a> {
    file: &'a str,
    /// Each line with its number. One without a number stands for a gap.
    lines: Option<Vec<(Option<usize>, String)>>,
    /// Why there are none.
    absence: Option<&'static str>,
}

impl Sources {
    pub(super) fn listings<'a>(&self, result: &'a RunResult) -> Vec<Listing<'a>> {
        let mut files = BTreeMap::<_, BTreeSet<usize>>::new();
        for (file, line) in result.profile.iter().filter_map(|line| line.source.as_ref()?.rsplit_once(':')) {
            files.entry(file).or_default().extend(line.parse::<usize>().ok().filter(|&line| line > 0));
        }
        let listing = |(file, costly)| {
            let lines = self.read(Path::new(file)).and_then(|text| excerpt(&text, &costly));
            Listing { file, absence: lines.as_ref().err().copied(), lines: lines.ok() }
        };
        files.into_iter().map(listing).collect()
    }

    /// Reads the file under the folder whose path ends most like this one. CUDA source may be anywhere.
    fn read(&self, named: &Path) -> Result<String, &'static str> {
        const ABSENT: &str = "This file was not found; `report --source DIR` says where to look.";
        let folder = self.folder.canonicalize().map_err(|_| ABSENT)?;
        let tails = (0..named.iter().count()).map(|skipped| named.iter().skip(skipped).collect::<PathBuf>());
        let is_code = |path: &Path| {
            let kinds = if path.starts_with(&folder) { &EXTENSIONS[..] } else { &EXTENSIONS[..2] };
            path.extension().is_some_and(|kind| kinds.iter().any(|known| kind == *known))
        };
        let mut found = tails.filter_map(|tail| folder.join(tail).canonicalize().ok());
        let path = found.find(|path| path.is_file() && is_code(path)).ok_or(ABSENT)?;
        let metadata = path.metadata().map_err(|_| ABSENT)?;
        if metadata.len() > MAX_BYTES {
            return Err("This file is over 4 MiB.");
        }
        if metadata.modified().is_ok_and(|changed| changed > self.written) {
            return Err(CHANGED);
        }
        fs::read(&path)
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .map_err(|_| "This file cannot be read.")
    }
}

const CHANGED: &str =
    "This file has changed since the run, so its lines may have moved. Record and replay again.";

fn excerpt(text: &str, costly: &BTreeSet<usize>) -> Result<Vec<(Option<usize>, String)>, &'static str> {
    if costly.last().is_some_and(|&last| last > text.lines().count()) {
        return Err(CHANGED);
    }
    let mut lines: Vec<(Option<usize>, String)> = Vec::new();
    for (number, line) in (1usize..).zip(text.lines()) {
        if costly.range(number.saturating_sub(CONTEXT)..=number + CONTEXT).next().is_some() {
            if lines.last().is_some_and(|(last, _)| *last != Some(number - 1)) {
                lines.push((None, String::new()));
            }
            lines.push((Some(number), line.to_owned()));
        }
    }
    Ok(lines)
}
