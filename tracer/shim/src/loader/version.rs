//! Which CUDA runtime the program was linked with. We answer to the names of all.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use crate::host;

const NEWEST: u32 = 13_000;
/// A library's name gives only the major version of these, so they report their last release.
const LAST_RELEASES: [(&str, u32); 2] = [("11.0", 11_080), ("12", 12_090)];

/// Tags in an ELF dynamic section.
const DT_NULL: u64 = 0;
const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;

/// The version, as in 12040, taking the newest if the program does not show one.
pub(crate) fn linked() -> u32 {
    known().unwrap_or(NEWEST)
}

/// The version, if the program shows one.
pub(crate) fn known() -> Option<u32> {
    static FOUND: OnceLock<u32> = OnceLock::new();
    FOUND.get().copied().or_else(|| {
        let version = needed_libraries().iter().find_map(|library| of_library(library));
        let version = version.or_else(super::patch::static_runtime_version)?;
        Some(*FOUND.get_or_init(|| version))
    })
}

/// Whether the program uses the signatures that CUDA 13 changed.
pub(crate) fn is_13() -> bool {
    linked() >= 13_000
}

fn of_library(name: &str) -> Option<u32> {
    let suffix = name.rsplit_once("libcudart.so.")?.1;
    if let Some(&(_, version)) = LAST_RELEASES.iter().find(|&&(known, _)| known == suffix) {
        return Some(version);
    }
    let mut parts = suffix.split('.').map(|part| part.parse::<u8>().ok().map(u32::from));
    Some(parts.next()?? * 1000 + parts.next().flatten().unwrap_or(0) * 10)
}

/// The libraries that the loaded objects ask for by name.
fn needed_libraries() -> Vec<String> {
    extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, names: *mut c_void) -> c_int {
        // SAFETY: the loader describes a loaded object, and `names` is the vector below.
        let (object, names) = unsafe { (&*object, &mut *names.cast::<Vec<String>>()) };
        // SAFETY: the loader gives the program headers with their count.
        let headers = unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        for dynamic in headers.iter().filter(|header| header.p_type == libc::PT_DYNAMIC) {
            let entries = (object.dlpi_addr.wrapping_add(dynamic.p_vaddr)..).step_by(16);
            let entries = entries
                .map(|entry| (host::word(entry), host::word(entry + 8)))
                .take_while(|&(tag, _)| tag != DT_NULL);
            let Some((_, strings)) = entries.clone().find(|&(tag, _)| tag == DT_STRTAB) else { continue };
            // The loader relocates this entry only where the section is writable.
            let strings = if strings < object.dlpi_addr { strings + object.dlpi_addr } else { strings };
            names.extend(
                entries.filter(|&(tag, _)| tag == DT_NEEDED).map(|(_, offset)| host::text(strings + offset)),
            );
        }
        0
    }
    let mut names = Vec::<String>::new();
    // SAFETY: `visit` uses the pointer only during this call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut names).cast()) };
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn library_names_give_versions() {
        let names =
            ["libcudart.so.9.2", "libcudart.so.10.1", "libcudart.so.11.0", "libcudart.so.13", "libc.so.6"];
        assert_eq!(names.map(of_library), [Some(9020), Some(10_010), Some(11_080), Some(13_000), None]);
        assert!(needed_libraries().iter().any(|name| name == "libc.so.6"));
    }
}
