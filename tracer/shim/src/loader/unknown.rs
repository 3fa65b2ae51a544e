//! Stands in for functions of a toolkit that is newer than the shim, so that each names itself when it is called.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::io;
use std::sync::Mutex;

use memmap2::{Mmap, MmapMut};

use super::version::NEWEST;
use crate::error::status;
use crate::process::{self, lock};

/// Each stand-in holds the address of its name, so neither is ever dropped.
static STAND_INS: Mutex<BTreeMap<CString, Mmap>> = Mutex::new(BTreeMap::new());

/// The address of a function that says that `name` is not supported, and returns the status for that.
pub(crate) fn stand_in(name: &CStr) -> io::Result<u64> {
    let mut stand_ins = lock(&STAND_INS);
    if !stand_ins.contains_key(name) {
        let name = name.to_owned();
        let [text, target] = [name.as_ptr() as u64, refuse as *const () as u64].map(u64::to_le_bytes);
        // movabs rdi, text; movabs rax, target; jmp rax.
        let code = [&[0x48, 0xbf][..], &text, &[0x48, 0xb8], &target, &[0xff, 0xe0]].concat();
        let mut page = MmapMut::map_anon(code.len())?;
        page.copy_from_slice(&code);
        stand_ins.insert(name, page.make_exec()?);
    }
    Ok(stand_ins[name].as_ptr() as u64)
}

/// # Safety
///
/// `name` must be a terminated string.
unsafe extern "C" fn refuse(name: *const c_char) -> u32 {
    // SAFETY: the caller vouches for it.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let (major, minor) = (NEWEST / 1000, NEWEST % 1000 / 10);
    status::<()>(process::guard(|| {
        Err(process::unsupported(format_args!("{name}, which CUDA {major}.{minor} lacks,")))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn a_stand_in_names_itself_and_fails_the_recording() {
        let address = stand_in(c"cudaFromTheFuture").unwrap();
        // SAFETY: it is a function that reads no arguments.
        let function = unsafe { std::mem::transmute::<u64, extern "C" fn() -> u32>(address) };
        assert_eq!(function(), Error::NotSupported as u32);
        assert!(!process::tell_once("cudaFromTheFuture, which CUDA 13.5 lacks, is not supported"));
    }
}
