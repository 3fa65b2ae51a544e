//! Redirects the CUDA code that preloading cannot override, by writing a jump at its entry points.
//!
//! - A runtime that is linked statically (nvcc's default, and CuPy's), or loaded by its full path, jumps
//!   to the shim's functions of the same names.
//! - NVRTC's calls for machine code jump to its calls for PTX.
//! - NVIDIA's closed libraries jump to ours, or to a refusal.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::{io, ptr};

use super::elf::{self, ElfFile, Function, JUMP_BYTES};
use super::{exports, libraries, stripped};
use crate::{host, process};

const PAGE_BYTES: u64 = 4096;

const NVRTC_REDIRECTS: [(&CStr, &CStr); 2] =
    [(c"nvrtcGetCUBIN", c"nvrtcGetPTX"), (c"nvrtcGetCUBINSize", c"nvrtcGetPTXSize")];

static RUNTIME_VERSION: OnceLock<u32> = OnceLock::new();

/// The version of the first runtime that was redirected, as in 12090.
pub(crate) fn static_runtime_version() -> Option<u32> {
    RUNTIME_VERSION.get().copied()
}

/// A program or library in this process.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Object {
    /// What to add to the addresses in its file.
    base: u64,
    path: PathBuf,
}

/// A profiling hook that the start-up code of every program and library calls if it is defined.
///
/// It is the one moment when a new library is in memory but its constructors, which register kernels,
/// have not run.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    static SEEN: Mutex<BTreeSet<Object>> = Mutex::new(BTreeSet::new());
    // The loader runs one start-up at a time, so the lock is taken only if we are inside this function.
    let Ok(mut seen) = SEEN.try_lock() else { return };
    let _reported = process::guard(|| {
        let loaded = loaded_objects();
        for object in loaded.difference(&seen) {
            if let Err(error) = redirect(object) {
                process::fail(format_args!(
                    "cannot redirect the CUDA calls in {}: {error}",
                    object.path.display()
                ));
            }
        }
        *seen = loaded;
        Ok(())
    });
}

fn loaded_objects() -> BTreeSet<Object> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, objects: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and hands back our pointer to the set.
        let (base, name, objects) = unsafe {
            ((*info).dlpi_addr, CStr::from_ptr((*info).dlpi_name), &mut *objects.cast::<BTreeSet<Object>>())
        };
        let path =
            if name.is_empty() { "/proc/self/exe".as_ref() } else { OsStr::from_bytes(name.to_bytes()) };
        objects.insert(Object { base, path: path.into() });
        0
    }
    let mut objects = BTreeSet::new();
    // SAFETY: `add` treats the last argument as what it is.
    unsafe { libc::dl_iterate_phdr(Some(add), ptr::from_mut(&mut objects).cast()) };
    objects.retain(|object: &Object| object.base != exports::base());
    objects
}

fn redirect(object: &Object) -> io::Result<()> {
    // The kernel's own library has no file, and one that we cannot read is no worse off.
    let Ok(file) = ElfFile::open(&object.path) else { return Ok(()) };
    let functions = Some(file.cuda_functions()).filter(|named| !named.is_empty());
    let functions = functions.or_else(|| stripped::runtime_functions(&file)).unwrap_or_default();
    let mut jumps: Vec<(&Function, u64)> = Vec::new();
    if let Some(version) = elf::runtime_version(&functions) {
        RUNTIME_VERSION.get_or_init(|| version);
        jumps.extend(
            functions.iter().filter_map(|(name, function)| Some((function, exports::address(name)?))),
        );
    }
    for (from, to) in NVRTC_REDIRECTS {
        jumps.extend(functions.get(from).zip(functions.get(to).map(|to| object.base + to.address)));
    }
    write_jumps(object.base, &jumps)?;
    write_jumps(object.base, &libraries::jumps(&file.functions(&libraries::PREFIXES)))
}

fn write_jumps(base: u64, jumps: &[(&Function, u64)]) -> io::Result<()> {
    if jumps.iter().any(|(function, _)| function.room < JUMP_BYTES) {
        return Err(io::Error::other("a function is too short for a jump; build with -cudart shared"));
    }
    let entries = || jumps.iter().map(|(function, _)| base + function.address);
    let Some((first, last)) = entries().min().zip(entries().max()) else { return Ok(()) };
    let start = first / PAGE_BYTES * PAGE_BYTES;
    let protect = |protection| {
        // SAFETY: the range is code of an object that has not started, and it stays executable.
        let status =
            unsafe { libc::mprotect(start as *mut _, (last + JUMP_BYTES - start) as usize, protection) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    protect(libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC)?;
    for (entry, (_, target)) in entries().zip(jumps) {
        // movabs rax, target; jmp rax. No CUDA call is variadic, so rax is free.
        host::write(entry, &[&[0x48, 0xb8][..], &target.to_le_bytes(), &[0xff, 0xe0]].concat());
    }
    protect(libc::PROT_READ | libc::PROT_EXEC)
}
