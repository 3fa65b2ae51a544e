//! The shim's own table of exported functions, for callers that ask for one by name.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::sync::LazyLock;

/// The address that this library is loaded at, and the loader's handle for it.
static LIBRARY: LazyLock<(u64, usize)> = LazyLock::new(|| {
    let Some(library) = library_of(base as *const c_void) else { return (0, 0) };
    // SAFETY: the name is the loader's own, and with RTLD_NOLOAD no code runs.
    let handle = unsafe { libc::dlopen(library.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    (library.dli_fbase as u64, handle as usize)
});

/// The address that this library is loaded at.
pub(crate) fn base() -> u64 {
    LIBRARY.0
}

/// Our function of that name.
pub(crate) fn address(name: &CStr) -> Option<u64> {
    // SAFETY: the handle is never closed, and the name is terminated.
    let address = unsafe { libc::dlsym(LIBRARY.1 as *mut c_void, name.as_ptr()) };
    (!address.is_null()).then_some(address as u64)
}

fn library_of(address: *const c_void) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: dladdr fills `info` whenever it returns non-zero.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}
