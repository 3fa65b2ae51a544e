//! The one rule for every file that a command writes.
//!
//! An output never replaces an input, another output of the run, a file of another kind, or a file
//! that covers more than it does. [`Outputs::add`] refuses before the work what can be known then.
//! What shows only afterwards goes beside the old file, so neither is lost. `--force` lifts the rule.

mod draft;
mod kind;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

pub(crate) use self::draft::{Draft, DraftFolder, replace, write_file};
pub(crate) use self::kind::{Extent, Kind};
use crate::output::warn;

/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, Default, clap::Args)]
pub(crate) struct Force {
    /// Let an output replace an input, a file of another kind, or a more complete one
    #[arg(long, help_heading = None)]
    pub(crate) force: bool,
}

/// The files of one run of a command.
pub(crate) struct Outputs {
    force: bool,
    inputs: Vec<Identity>,
    taken: Vec<Identity>,
}

/// A place that a command may write to.
pub(crate) struct Output {
    /// With its links followed, unless it is a stream.
    path: PathBuf,
    /// Standard output, a pipe or a device, which is written to and never replaced.
    is_stream: bool,
    kind: Kind,
    force: bool,
    inputs: Vec<Identity>,
}

/// Where an output went.
pub(crate) struct Placed {
    pub(crate) path: PathBuf,
    /// Whether it had to leave the file of the given name alone. The command must then fail, or a
    /// script would go on with the old file.
    pub(crate) is_diverted: bool,
}

impl Placed {
    pub(crate) fn exit_code(&self) -> ExitCode {
        if self.is_diverted { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

impl Outputs {
    pub(crate) fn new(force: Force, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let inputs = inputs.into_iter().map(|path| Identity::of(path.as_ref())).collect();
        Self { force: force.force, inputs, taken: Vec::new() }
    }

    /// Admits an output that will cover `at_best` if all goes well. It may be a stream, and `-` is standard output.
    pub(crate) fn add(&mut self, named: &Path, kind: Kind, at_best: Extent) -> Result<Output> {
        let cannot = || format!("cannot write {}", named.display());
        ensure!(!named.is_dir(), "{}: it is not a regular file but a folder", cannot());
        let file = follow_links(named).with_context(cannot)?.filter(|_| !is_stdout(named));
        let (is_stream, path) = (file.is_none(), file.unwrap_or_else(|| named.to_owned()));
        let output = Output { path, is_stream, kind, force: self.force, inputs: self.inputs.clone() };
        let identity = Identity::of(named);
        let is_shared = match is_stream {
            true => is_stdout(named) && self.taken.contains(&identity),
            false => self.taken.contains(&identity) || identity.is_standard_output(),
        };
        ensure!(!is_shared, "two outputs would go to {}; they need different names", named.display());
        self.taken.push(identity);
        if !is_stream {
            if let Some(objection) = output.objection(&output.path, at_best) {
                bail!("{} {objection}; name another output, or add --force to replace it", named.display());
            }
            tempfile::tempfile_in(folder_of(&output.path)).with_context(cannot)?;
        }
        Ok(output)
    }

    /// Admits an output that cannot be a stream.
    pub(crate) fn add_file(&mut self, named: &Path, kind: Kind, at_best: Extent) -> Result<Output> {
        let output = self.add(named, kind, at_best)?;
        ensure!(!output.is_stream, "cannot write {}: it is not a regular file", named.display());
        Ok(output)
    }
}

impl Output {
    /// Absolute, unless it is a stream.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Why a file that covers `extent` may not take the place of what is at `path`.
    pub(crate) fn objection(&self, path: &Path, extent: Extent) -> Option<String> {
        if self.force {
            return None;
        }
        if self.inputs.contains(&Identity::of(path)) {
            return Some("is both an input and the output".into());
        }
        let old = fs::metadata(path).ok().filter(|old| !old.is_file() || old.len() > 0)?;
        let noun = self.kind.noun();
        match self.kind.examine(path) {
            None => Some(format!("exists and is no {noun}")),
            Some(held) if held > extent => Some(format!(
                "holds {} {noun}, and the new one is {} one",
                held.adjective(),
                extent.adjective()
            )),
            Some(_) => old.permissions().readonly().then(|| "is write-protected".into()),
        }
    }

    /// Writes the output, which appears only when it is whole.
    pub(crate) fn write(
        &self,
        extent: Extent,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Placed> {
        if !self.is_stream {
            let mut draft = self.draft()?;
            draft.fill(write)?;
            return self.publish(draft, extent);
        }
        let cannot = || format!("cannot write {}", self.path.display());
        let stream: Box<dyn Write> = match is_stdout(&self.path) {
            true => Box::new(io::stdout().lock()),
            // A shell's `>>` may stand behind it.
            false => Box::new(File::options().append(true).open(&self.path).with_context(cannot)?),
        };
        let mut out = BufWriter::new(stream);
        write(&mut out).and_then(|()| Ok(out.flush()?)).with_context(cannot)?;
        Ok(Placed { path: self.path.clone(), is_diverted: false })
    }

    /// An empty file to fill and then [`publish`](Self::publish).
    pub(crate) fn draft(&self) -> Result<Draft> {
        Draft::beside(&self.path)
    }

    /// Gives a draft the output's name or, if the rule forbids that, one like `NAME.partial.json`.
    pub(crate) fn publish(&self, draft: Draft, extent: Extent) -> Result<Placed> {
        let Some(objection) = self.objection(&self.path, extent) else {
            draft.persist(&self.path)?;
            return Ok(Placed { path: self.path.clone(), is_diverted: false });
        };
        let is_open = |path: &PathBuf| !path.is_symlink() && self.objection(path, extent).is_none();
        let path = beside(&self.path).find(is_open).context("no name is free")?;
        draft.persist(&path)?;
        self.tell_diverted(&self.path, &objection, &path);
        Ok(Placed { path, is_diverted: true })
    }

    pub(crate) fn tell_diverted(&self, spared: &Path, objection: &str, written: &Path) {
        let (spared, noun, written) = (shown(spared), self.kind.noun(), shown(written));
        warn(format_args!("{spared} is left as it was: it {objection}. The new {noun} is in {written}"));
    }
}

/// A file whatever it is called: by a link, a relative path or a second name.
#[derive(Clone)]
struct Identity {
    path: PathBuf,
    /// The device and the inode, if the file exists.
    inode: Option<(u64, u64)>,
}

impl Identity {
    fn of(path: &Path) -> Self {
        let inode =
            fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()));
        Self { path: follow_links(path).ok().flatten().unwrap_or_else(|| path.to_owned()), inode }
    }

    /// Whether the shell has sent our own words there.
    fn is_standard_output(&self) -> bool {
        [io::stdout().as_fd(), io::stderr().as_fd()].into_iter().any(|stream| {
            let file = stream.try_clone_to_owned().and_then(|stream| File::from(stream).metadata());
            file.is_ok_and(|file| self.inode == Some((file.dev(), file.ino())))
        })
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path || self.inode.is_some() && self.inode == other.inode
    }
}

/// The absolute path of the file that a write to `path` would make or change; `None` for a stream.
pub(crate) fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let name = path.file_name().ok_or(io::ErrorKind::InvalidFilename)?;
        let folder = folder_of(&path).canonicalize()?;
        path = folder.join(name);
        // `/dev/stdout` and `/dev/fd/3` lead here, and stand for a file that is already open.
        if folder.starts_with("/proc") || fs::metadata(&path).is_ok_and(|file| !file.is_file()) {
            return Ok(None);
        }
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(Some(path)),
        }
    }
    Err(io::Error::other("its links lead in a circle"))
}

/// The names for a file that must leave `path` alone: `app.partial.reel`, `app.partial-2.reel` and so on.
pub(crate) fn beside(path: &Path) -> impl Iterator<Item = PathBuf> {
    let tags = ["partial".to_owned()].into_iter().chain((2u64..).map(|number| format!("partial-{number}")));
    tags.map(|tag| path.with_extension(tag).with_added_extension(path.extension().unwrap_or_default()))
}

/// Whether a path given for output means standard output.
pub(crate) fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// The folder that a file is or will be in.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A path as the user would type it here.
pub(crate) fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}
