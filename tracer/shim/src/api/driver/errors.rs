//! The driver's names and texts for a status.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::sync::Mutex;

use super::before_init;
use crate::api::abi::{Out, entry_points};
use crate::error::{self, Error, Result};
use crate::process::lock;

/// The driver's name for an error: the runtime's in capitals, with these exceptions.
fn name_of(error: Error) -> String {
    let words = match error {
        Error::MemoryAllocation => "OutOfMemory",
        Error::InitializationError => "NotInitialized",
        Error::CudartUnloading => "Deinitialized",
        Error::DevicesUnavailable => "DeviceUnavailable",
        Error::InvalidKernelImage => "InvalidImage",
        Error::DeviceUninitialized => "InvalidContext",
        Error::MapBufferObjectFailed => "MapFailed",
        Error::UnmapBufferObjectFailed => "UnmapFailed",
        Error::NoKernelImageForDevice => "NoBinaryForGpu",
        Error::ECCUncorrectable => "EccUncorrectable",
        Error::DeviceAlreadyInUse => "ContextAlreadyInUse",
        Error::UnsupportedDevSideSync => "UnsupportedDevsideSync",
        Error::InvalidResourceHandle => "InvalidHandle",
        Error::SymbolNotFound => "NotFound",
        Error::SetOnActiveProcess => "PrimaryContextActive",
        Error::LaunchFailure => "LaunchFailed",
        same => &format!("{same:?}"),
    };
    let letters =
        words.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_uppercase()));
    "CUDA_ERROR".chars().chain(letters).collect()
}

/// The driver's counterpart of an error that only the runtime has.
pub(super) fn in_driver_terms(error: Error) -> Error {
    match error {
        Error::InvalidDeviceFunction | Error::InvalidTexture | Error::InvalidSurface => {
            Error::InvalidResourceHandle
        }
        Error::InvalidSymbol => Error::SymbolNotFound,
        _ if (Error::InvalidConfiguration as u32..=Error::MemoryValueTooLarge as u32)
            .contains(&(error as u32)) =>
        {
            Error::InvalidValue
        }
        shared => shared,
    }
}

/// Stores a text about a status, or null if there is no such status.
fn describe(
    code: u32,
    text: Out<*const c_char>,
    find: impl FnOnce(Option<Error>) -> *const c_char,
) -> Result {
    text.set(std::ptr::null())?;
    text.set(find(if code == 0 { None } else { Some(Error::from_code(code).ok_or(Error::InvalidValue)?) }))
}

entry_points! { via before_init;
    fn cuGetErrorName(code: u32, name: Out<*const c_char>) {
        static NAMES: Mutex<BTreeMap<u32, CString>> = Mutex::new(BTreeMap::new());
        describe(code, name, |error| {
            let Some(error) = error else { return c"CUDA_SUCCESS".as_ptr() };
            lock(&NAMES).entry(code).or_insert_with(|| CString::new(name_of(error)).unwrap_or_default()).as_ptr()
        })
    }

    fn cuGetErrorString(code: u32, text: Out<*const c_char>) {
        describe(code, text, |_| error::describe(code).1.as_ptr())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_have_the_drivers_names() {
        let name = |error| name_of(in_driver_terms(error));
        assert_eq!(name(Error::IllegalAddress), "CUDA_ERROR_ILLEGAL_ADDRESS");
        assert_eq!(name(Error::MemoryAllocation), "CUDA_ERROR_OUT_OF_MEMORY");
        assert_eq!(name(Error::InvalidConfiguration), "CUDA_ERROR_INVALID_VALUE");
        assert_eq!(name(Error::InvalidDeviceFunction), "CUDA_ERROR_INVALID_HANDLE");
    }
}
