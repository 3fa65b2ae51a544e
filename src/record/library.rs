//! Puts the shim that this executable carries where the dynamic loader finds it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result};

static SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

const FILE_NAME: &str = "libwarpreel.so";

/// The libraries that programs load, with their versions. All are links to one file, which so loads once.
const ALIASES: [(&str, &str); 6] = [
    ("libcuda.so", "1"),
    ("libcudart.so", "3 4 5.0 5.5 6.0 6.5 7.0 7.5 8.0 9.0 9.1 9.2 10.0 10.1 10.2 11.0 12 13"),
    // NVIDIA's linker makes machine code. A client that finds it empty gives its PTX to the driver.
    ("libnvJitLink.so", "12 13"),
    ("libcublas.so", "12 13"),
    ("libcublasLt.so", "12 13"),
    ("libnvidia-ml.so", "1"),
];

/// How long the shim of another build may lie unused in the cache.
const CACHE_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// A folder that holds the shim under all its names.
pub(crate) struct Library {
    folder: PathBuf,
}

impl Library {
    /// Finds the shim in the user's cache or puts it there; failing that, in `scratch`.
    pub(crate) fn install(scratch: &Path) -> Result<Self> {
        let private = scratch.join("lib");
        if let Some(other) = env::var_os("WARPREEL_SHIM") {
            let other = fs::canonicalize(&other).with_context(|| format!("WARPREEL_SHIM names {other:?}"))?;
            fs::create_dir(&private)?;
            symlink(other, private.join(FILE_NAME))?;
            link_aliases(&private)?;
            return Ok(Self { folder: private });
        }
        if let Some(folder) = cache_folder().and_then(|cache| install_in_cache(&cache).ok()) {
            return Ok(Self { folder });
        }
        fs::create_dir(&private)
            .and_then(|()| unpack(&private))
            .with_context(|| format!("cannot write the CUDA shim to {}; set TMPDIR", scratch.display()))?;
        Ok(Self { folder: private })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The shim's file.
    pub(crate) fn path(&self) -> PathBuf {
        self.folder.join(FILE_NAME)
    }

    /// Makes a command, and all that it starts, use the shim.
    ///
    /// The search path serves programs that ask for a library by name. Preloading serves those with
    /// an RPATH, which overrides the search path, and those that link the runtime statically.
    pub(crate) fn inject(&self, command: &mut Command) {
        let path = self.path();
        // The loader splits LD_PRELOAD at spaces, but looks for a bare name on the search path.
        let has_space = path.as_os_str().as_bytes().contains(&b' ');
        let preload = if has_space { FILE_NAME.as_ref() } else { path.as_os_str() };
        command.env("LD_LIBRARY_PATH", prepended(self.folder.as_os_str(), "LD_LIBRARY_PATH"));
        command.env("NVTX_INJECTION64_PATH", &path);
        command.env("LD_PRELOAD", prepended(preload, "LD_PRELOAD"));
    }
}

pub(super) fn prepended(first: &OsStr, variable: &str) -> OsString {
    match env::var_os(variable).filter(|rest| !rest.is_empty()) {
        Some(rest) => [first, &rest].join(OsStr::new(":")),
        None => first.to_owned(),
    }
}

pub(super) fn cache_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = named.or_else(|| Some(env::home_dir()?.join(".cache")))?;
    let fits_search_path = cache.is_absolute() && env::join_paths([&cache]).is_ok();
    fits_search_path.then(|| cache.join("warpreel"))
}

fn install_in_cache(cache: &Path) -> io::Result<PathBuf> {
    let folder = cache.join(concat!("shim-", env!("WARPREEL_SHIM_HASH")));
    let is_whole = || fs::metadata(folder.join(FILE_NAME)).is_ok_and(|file| file.len() == SHIM.len() as u64);
    if is_whole() {
        return Ok(folder);
    }
    fs::create_dir_all(cache)?;
    remove_unused_shims(cache)?;
    // Many copies may get here at once. One rename wins, and the others use its folder.
    let draft = tempfile::tempdir_in(cache)?;
    unpack(draft.path())?;
    match fs::rename(draft.path(), &folder) {
        Err(error) if !is_whole() => Err(error),
        _ => Ok(folder),
    }
}

fn remove_unused_shims(cache: &Path) -> io::Result<()> {
    for entry in fs::read_dir(cache)? {
        let folder = entry?.path();
        let last_use = fs::metadata(folder.join(FILE_NAME)).and_then(|file| file.accessed());
        if last_use.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > CACHE_LIFETIME)) {
            fs::remove_dir_all(folder)?;
        }
    }
    Ok(())
}

fn unpack(folder: &Path) -> io::Result<()> {
    fs::write(folder.join(FILE_NAME), SHIM)?;
    link_aliases(folder)
}

fn link_aliases(folder: &Path) -> io::Result<()> {
    for (name, versions) in ALIASES {
        symlink(FILE_NAME, folder.join(name))?;
        for version in versions.split(' ') {
            symlink(FILE_NAME, folder.join(format!("{name}.{version}")))?;
        }
    }
    Ok(())
}
