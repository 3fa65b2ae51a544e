//! Ctrl-C and termination: a long run stops with what it has, and nothing unfinished stays on disk.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::{fs, io};

/// The shell's exit status for a command that Ctrl-C ended.
pub(crate) const EXIT_STATUS: u8 = 130;

static FLAG: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// Whether someone watches the flag. If not, the first signal ends the process.
static WATCHED: AtomicBool = AtomicBool::new(false);
static SCRATCH: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Sets the returned flag at the first signal, and exits at the second.
pub(crate) fn catch() -> Arc<AtomicBool> {
    WATCHED.store(true, Ordering::Relaxed);
    install_handler();
    FLAG.clone()
}

pub(crate) fn requested() -> bool {
    FLAG.load(Ordering::Relaxed)
}

/// While this lives, a signal that ends the process removes a file or a folder first.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn make<T: AsRef<Path>>(create: impl FnOnce() -> io::Result<T>) -> io::Result<(T, Self)> {
        install_handler();
        let mut paths = scratch_paths();
        let created = create()?;
        let path = created.as_ref().to_owned();
        paths.push(path.clone());
        Ok((created, Self(path)))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        scratch_paths().retain(|path| *path != self.0);
    }
}

fn scratch_paths() -> MutexGuard<'static, Vec<PathBuf>> {
    SCRATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

fn install_handler() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        // SAFETY: ignoring a signal runs none of our code.
        let ignore_hangups = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
        let is_under_nohup = ignore_hangups() == libc::SIG_IGN;
        // It fails if the crate that calls `main` has set its own, which then stays in charge.
        let _ = ctrlc::set_handler(|| {
            if FLAG.swap(true, Ordering::Relaxed) || !WATCHED.load(Ordering::Relaxed) {
                clean_up_and_exit();
            }
        });
        if is_under_nohup {
            ignore_hangups();
        }
    });
}

fn clean_up_and_exit() -> ! {
    // The lock stays taken, so no other thread starts a file now.
    let paths = scratch_paths();
    for path in paths.iter() {
        // Another thread may add one more file to a folder while it is emptied.
        let _ =
            fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).or_else(|_| fs::remove_dir_all(path));
    }
    std::process::exit(EXIT_STATUS.into())
}
