//! Files and folders in the making. They go away unless they are finished, also at Ctrl-C, and
//! their names are not hidden, so that what `kill -9` leaves is in plain sight.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::{Builder, NamedTempFile, TempDir};

use super::folder_of;
use crate::interrupt::Scratch;

const PREFIX: &str = "warpreel-unfinished-";

pub(crate) struct Draft {
    file: NamedTempFile,
    _scratch: Scratch,
    /// The name to give in errors.
    destination: PathBuf,
}

impl Draft {
    /// It lies in the destination's folder, so that one rename puts it in place.
    pub(crate) fn beside(destination: &Path) -> Result<Self> {
        let mut builder = Builder::new();
        builder.prefix(PREFIX).permissions(Permissions::from_mode(0o666));
        let (file, _scratch) = Scratch::make(|| builder.tempfile_in(folder_of(destination)))
            .with_context(|| format!("cannot write {}", destination.display()))?;
        Ok(Self { file, _scratch, destination: destination.to_owned() })
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) fn file(&mut self) -> &mut File {
        self.file.as_file_mut()
    }

    pub(super) fn fill(&mut self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut out = BufWriter::new(self.file.as_file_mut());
        write(&mut out)
            .and_then(|()| Ok(out.flush()?))
            .with_context(|| format!("cannot write {}", self.destination.display()))
    }

    pub(crate) fn persist(mut self, path: &Path) -> Result<()> {
        replace(self.path(), path).with_context(|| format!("cannot write {}", path.display()))?;
        self.file.disable_cleanup(true);
        Ok(())
    }
}

/// Renames a file. One that it replaces hands on who may read it, and goes only once the new one is on disk.
pub(crate) fn replace(new: &Path, place: &Path) -> io::Result<()> {
    if let Ok(old) = fs::metadata(place) {
        File::open(new)?.sync_all()?;
        // Some file systems have no permissions to set.
        let _ = fs::set_permissions(new, old.permissions());
    }
    fs::rename(new, place)
}

pub(crate) struct DraftFolder {
    folder: TempDir,
    _scratch: Scratch,
}

impl DraftFolder {
    pub(crate) fn within(parent: &Path) -> Result<Self> {
        let (folder, _scratch) = Scratch::make(|| TempDir::with_prefix_in(PREFIX, parent))
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        Ok(Self { folder, _scratch })
    }

    /// One among the system's temporary files.
    pub(crate) fn temporary() -> Result<Self> {
        Self::within(&std::env::temp_dir()).context("set TMPDIR to a folder that you can write")
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Writes a file whose name we made up from a hash, so that it can be nobody else's.
pub(crate) fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut draft = Draft::beside(path)?;
    draft.fill(write)?;
    draft.persist(path)
}
