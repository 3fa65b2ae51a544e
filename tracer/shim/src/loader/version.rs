//! Which CUDA runtime a caller was built with. We answer to the names of all, and one process can hold several.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Mutex;

use crate::process::lock;

/// A release of the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Release {
    /// As in 12040.
    pub version: u32,
    /// If not, only the major version is known, and this is its last release.
    pub is_exact: bool,
}

pub(crate) const NEWEST: u32 = 13_050;
/// A library's name gives only the major version of these.
const LAST_RELEASES: [(&str, u32); 3] = [("11.0", 11_080), ("12", 12_090), ("13", NEWEST)];
/// How far up the stack the caller may be.
const MAX_FRAMES: usize = 64;

/// The code of each object that holds or names a runtime, in the order that they were loaded.
static USERS: Mutex<Vec<(Range<u64>, Release)>> = Mutex::new(Vec::new());

impl Release {
    /// The release that a library's name stands for, if that is a runtime's.
    pub(crate) fn of_library(name: &str) -> Option<Self> {
        let suffix = name.rsplit_once("libcudart.so.")?.1;
        if let Some(&(_, version)) = LAST_RELEASES.iter().find(|&&(known, _)| known == suffix) {
            return Some(Self { version, is_exact: false });
        }
        let mut parts = suffix.split('.').map(|part| part.parse::<u8>().ok().map(u32::from));
        Some(Self {
            version: parts.next()?? * 1000 + parts.next().flatten().unwrap_or(0) * 10,
            is_exact: true,
        })
    }
}

/// Notes the runtime that some code uses.
pub(super) fn add_user(code: Range<u64>, release: Release) {
    let mut users = lock(&USERS);
    users.retain(|(other, _)| other.end <= code.start || code.end <= other.start); // Those were unloaded.
    users.push((code, release));
}

/// The version that the program shows first, if it shows one.
pub(crate) fn known() -> Option<u32> {
    lock(&USERS).first().map(|(_, release)| release.version)
}

/// The version of the code that made the current call, as in 12040; the newest if nothing shows one.
pub(crate) fn linked() -> u32 {
    of_caller().version
}

/// The oldest version that the caller can have been built with.
pub(crate) fn at_least() -> u32 {
    let Release { version, is_exact } = of_caller();
    if is_exact { version } else { version / 1000 * 1000 }
}

/// Whether the caller uses the signatures that CUDA 13 changed.
pub(crate) fn is_13() -> bool {
    linked() >= 13_000
}

fn of_caller() -> Release {
    let users = lock(&USERS);
    let Some(&(_, first)) = users.first() else { return Release { version: NEWEST, is_exact: false } };
    if users.iter().all(|&(_, release)| release == first) {
        return first;
    }
    drop(users); // Unwinding takes the loader's lock, whose holder may be waiting for ours.
    let mut frames = [std::ptr::null_mut::<c_void>(); MAX_FRAMES];
    // SAFETY: the array has the length that is passed.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), MAX_FRAMES as i32) };
    let users = lock(&USERS);
    let user_at = |frame: &*mut c_void| users.iter().find(|(code, _)| code.contains(&(*frame as u64)));
    frames.iter().take(depth as usize).find_map(user_at).map_or(first, |&(_, release)| release)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn library_names_give_versions() {
        let names =
            ["libcudart.so.9.2", "libcudart.so.10.1", "libcudart.so.11.0", "libcudart.so.12", "libc.so.6"];
        let versions = names.map(|name| Release::of_library(name).map(|release| release.version));
        assert_eq!(versions, [Some(9020), Some(10_010), Some(11_080), Some(12_090), None]);
    }
}
