//! What tells this build from any other, one with a user's own mechanisms too.

use std::fs::File;
use std::sync::LazyLock;

use object::{Object, ReadCache};

/// This process's own image, even if a rebuild has replaced the file that it was started from.
pub(crate) const EXECUTABLE: &str = "/proc/self/exe";

const DIGITS: usize = 16;

/// The start of the linker's hash of this executable or, if it made none, of ours.
pub(crate) fn build_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(|| {
        let hash = linker_hash().or_else(|| Some(executable_hash().ok()?.to_string()));
        hash.map_or_else(|| "unknown".into(), |hash| hash.chars().take(DIGITS).collect())
    });
    &ID
}

/// Reading it takes a few pages, where hashing takes the whole file.
fn linker_hash() -> Option<String> {
    let file = ReadCache::new(File::open(EXECUTABLE).ok()?);
    let bytes = object::File::parse(&file).ok()?.build_id().ok()??;
    Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

pub(crate) fn executable_hash() -> std::io::Result<blake3::Hash> {
    file_hash(EXECUTABLE.as_ref())
}

pub(crate) fn file_hash(path: &std::path::Path) -> std::io::Result<blake3::Hash> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize())
}
