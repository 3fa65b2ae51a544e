//! nvJitLink for programs and libraries that were linked against it, such as cuSPARSE.
//!
//! The shim has that library's name, so that a client which looks for it by `dlsym` finds nothing and gives its PTX to
//! the driver. These symbols have versions that are not the default, which `dlsym` passes over and the loader does not.
//! Each hands its call to NVIDIA's own library.

use std::path::PathBuf;

use libloading::os::unix::Library;

use super::abi::Text;
use crate::error::Error;
use crate::loader::patch;
use crate::process;

/// `NVJITLINK_ERROR_INTERNAL`.
const FAILURE: u32 = 6;
/// Where toolkits put the library, beside the search path.
const USUAL_FOLDERS: [&str; 3] = ["/usr/local/cuda/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib64"];

// None takes more than five arguments, so the sixth can be its versioned name.
std::arch::global_asm!(
    r#"
    .macro forwarded name, major
        .pushsection .rodata
        1: .asciz "\name@libnvJitLink.so.\major"
        .popsection
        .globl forwarded_\name\()_\major
        .type forwarded_\name\()_\major, @function
        .symver forwarded_\name\()_\major, \name@libnvJitLink.so.\major
        forwarded_\name\()_\major:
            leaq 1b(%rip), %r9
            jmp {forward}@PLT
    .endm
    .macro numbered function, major, minor
        forwarded __nvJitLink\function\()_\major\()_\minor, \major
    .endm
    .macro release major, minors:vararg
        forwarded nvJitLinkVersion, \major
        forwarded __nvJitLinkAPI, \major
        .irp call, Create, Destroy, AddData, AddFile, Complete, GetLinkedCubin, GetLinkedCubinSize, GetLinkedPtx, GetLinkedPtxSize, GetLinkedLTOIR, GetLinkedLTOIRSize, GetErrorLog, GetErrorLogSize, GetInfoLog, GetInfoLogSize
            forwarded nvJitLink\call, \major
            .irp minor, \minors
                numbered \call, \major, \minor
            .endr
        .endr
    .endm
    release 12, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
    release 13, 0, 1, 2, 3, 4, 5
    "#,
    forward = sym forward,
    options(att_syntax),
);

/// Keeps this module's code in the library, since no Rust calls it.
#[used]
static KEPT: extern "C" fn(u64, u64, u64, u64, u64, Text) -> u32 = forward;

extern "C" fn forward(a: u64, b: u64, c: u64, d: u64, e: u64, symbol: Text) -> u32 {
    type Function = extern "C" fn(u64, u64, u64, u64, u64) -> u32;
    let found = process::guard(|| {
        let symbol = symbol.get()?;
        let (name, file) = symbol.split_once('@').ok_or(Error::Unknown)?;
        let function = candidates(file).into_iter().find_map(|path| {
            // SAFETY: it is the library that the program was linked against. It is never closed, and its
            // functions take their arguments in these registers.
            unsafe {
                let library = std::mem::ManuallyDrop::new(Library::new(path).ok()?);
                library.get::<Function>(name.as_bytes()).ok().map(|function| *function)
            }
        });
        function.ok_or_else(|| {
            process::fail(format_args!(
                "the program calls {name}, but NVIDIA's {file} is not on LD_LIBRARY_PATH"
            ));
            Error::SharedObjectSymbolNotFound
        })
    });
    found.map_or(FAILURE, |function| function(a, b, c, d, e))
}

/// Where NVIDIA's library may be, starting with a copy that is loaded already.
fn candidates(file: &str) -> Vec<PathBuf> {
    let mut paths = patch::loaded_files();
    paths.retain(|path| process::file_name(path).starts_with(file));
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = std::env::split_paths(&search_path).chain(USUAL_FOLDERS.map(PathBuf::from));
    paths.extend(folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join(file)));
    paths
}
