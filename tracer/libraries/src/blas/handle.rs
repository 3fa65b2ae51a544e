//! Handles with their modes, and what the libraries say about themselves.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::{Mutex, PoisonError};

use super::entry::entry_points;
use super::status::{Result, Status, describe, null, require};
use super::types::{Compute, Precision, Scalar};
use crate::driver::{self, Device, Stream};
use crate::kernels::Element;
use crate::pointer::Pointer;

/// A `cublasHandle_t` or a `cublasLtHandle_t`. Programs pass the first kind for the second.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(super) struct Handle(u64);

/// What has been set on a handle.
#[derive(Clone, Copy, Default)]
pub(super) struct Modes {
    pub stream: Stream,
    pub scalars_on_device: bool,
    math: u32,
    /// These three only permit or hint, and are kept to be read back.
    atomics: u32,
    sm_count_target: u32,
    emulation_strategy: u32,
}

/// The part of a `cublasMath_t` that is not a flag.
const MATH_KIND: u32 = 3;

impl Modes {
    pub(super) fn scalar(&self, name: &str, pointer: Pointer, element: Element) -> Result<Scalar> {
        Scalar::at(name, pointer, element, self.scalars_on_device)
    }

    /// A compute type as the math mode changes it.
    pub(super) fn compute(&self, code: u32) -> Result<Compute> {
        let compute = Compute::of(code)?;
        let precision = match (compute.precision, self.math & MATH_KIND) {
            (Precision::Standard, 1 | 3) => Precision::Tf32,
            (Precision::Standard, 2) => Precision::Pedantic,
            (precision, _) => precision,
        };
        Ok(Compute { precision, ..compute })
    }
}

struct Handles {
    live: BTreeMap<Handle, Modes>,
    made: u64,
}

fn with_handles<T>(access: impl FnOnce(&mut Handles) -> T) -> T {
    static HANDLES: Mutex<Handles> = Mutex::new(Handles { live: BTreeMap::new(), made: 0 });
    access(&mut HANDLES.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Handle {
    fn access<T>(self, access: impl FnOnce(&mut Modes) -> T) -> Result<T> {
        let unknown =
            || Status::NotInitialized.because("the handle was never created, or has been destroyed");
        with_handles(|handles| handles.live.get_mut(&self).map(access)).ok_or_else(unknown)
    }

    pub(super) fn modes(self) -> Result<Modes> {
        self.access(|modes| *modes)
    }

    fn set(self, value: u32, largest: u32, field: impl FnOnce(&mut Modes) -> &mut u32) -> Result {
        self.modes()?;
        require!(value <= largest, "{} is not one of its values", value as i32);
        self.access(|modes| *field(modes) = value)
    }
}

pub(super) fn give(result: Pointer, value: u32) -> Result {
    result.write(&value.to_le_bytes()).ok_or_else(|| null("the place for the result"))
}

/// The libraries take the major and minor version of the program's CUDA runtime.
fn version() -> [u32; 3] {
    let runtime = driver::runtime_version().unwrap_or_default();
    [runtime / 1000, runtime % 1000 / 10, 0]
}

entry_points! {
    fn cublasCreate_v2 | cublasLtCreate(result: Pointer) {
        require!(!result.is_null(), "the place for the handle is null");
        Device::current().map_err(|error| Status::NotInitialized.because(error.to_string()))?;
        with_handles(|handles| {
            handles.made += 16;
            handles.live.insert(Handle(handles.made), Modes::default());
            result.write_number(handles.made, 8);
        });
        Ok(())
    }

    fn cublasDestroy_v2 | cublasLtDestroy(handle: Handle) {
        handle.modes().map(|_| with_handles(|handles| _ = handles.live.remove(&handle)))
    }

    fn cublasSetStream_v2(handle: Handle, stream: Stream) { handle.access(|modes| modes.stream = stream) }

    fn cublasGetStream_v2(handle: Handle, result: Pointer) {
        result.write_number(handle.modes()?.stream, 8).ok_or_else(|| null("the place for the stream"))
    }

    fn cublasSetWorkspace_v2(handle: Handle, workspace: Pointer) {
        handle.modes()?;
        require!(workspace.address().is_multiple_of(256), "the workspace is not aligned to 256 bytes");
        Ok(())
    }

    fn cublasSetPointerMode_v2(handle: Handle, mode: u32) {
        handle.modes()?;
        require!(mode <= 1, "{mode} is no cublasPointerMode_t");
        handle.access(|modes| modes.scalars_on_device = mode == 1)
    }

    fn cublasSetMathMode(handle: Handle, mode: u32) { handle.set(mode, 31, |modes| &mut modes.math) }
    fn cublasSetAtomicsMode(handle: Handle, mode: u32) { handle.set(mode, 1, |modes| &mut modes.atomics) }
    fn cublasSetSmCountTarget(handle: Handle, count: u32) { handle.set(count, i32::MAX as u32, |modes| &mut modes.sm_count_target) }
    fn cublasSetEmulationStrategy(handle: Handle, kind: u32) { handle.set(kind, 2, |modes| &mut modes.emulation_strategy) }
    fn cublasGetPointerMode_v2(handle: Handle, result: Pointer) { give(result, handle.modes()?.scalars_on_device.into()) }
    fn cublasGetMathMode(handle: Handle, result: Pointer) { give(result, handle.modes()?.math) }
    fn cublasGetAtomicsMode(handle: Handle, result: Pointer) { give(result, handle.modes()?.atomics) }
    fn cublasGetSmCountTarget(handle: Handle, result: Pointer) { give(result, handle.modes()?.sm_count_target) }
    fn cublasGetEmulationStrategy(handle: Handle, result: Pointer) { give(result, handle.modes()?.emulation_strategy) }
    fn cublasGetVersion_v2(_handle: Handle, result: Pointer) { give(result, cublasLtGetVersion() as u32) }
    fn cublasGetVersion(result: Pointer) { give(result, cublasLtGetVersion() as u32) }

    fn cublasGetProperty | cublasLtGetProperty(part: u32, result: Pointer) {
        require!(part < 3, "{part} is no libraryPropertyType");
        give(result, version()[part as usize])
    }

    // There is no log but the messages, and no cache of heuristics.
    fn cublasLoggerConfigure | cublasSetLoggerCallback | cublasLtLoggerSetCallback | cublasLtLoggerSetFile
        | cublasLtLoggerOpenFile | cublasLtLoggerSetLevel | cublasLtLoggerSetMask | cublasLtLoggerForceDisable
        | cublasLtHeuristicsCacheSetCapacity | cublasLtDisableCpuInstructionsSetMask() { Ok(()) }

    fn cublasGetLoggerCallback | cublasLtHeuristicsCacheGetCapacity(result: Pointer) {
        result.write_number(0, 8).ok_or_else(|| null("the place for the result"))
    }
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtGetVersion() -> u64 {
    version().into_iter().fold(0, |number, part| 100 * number + u64::from(part))
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetCudartVersion() -> u64 {
    driver::runtime_version().unwrap_or_default().into()
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtGetCudartVersion() -> u64 {
    cublasGetCudartVersion()
}

macro_rules! descriptions {
    ($($name:ident => $part:literal)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(status: u32) -> *const c_char {
            describe(status)[$part].as_ptr()
        }
    )*};
}

descriptions! {
    cublasGetStatusName => 0 cublasLtGetStatusName => 0 cublasGetStatusString => 1 cublasLtGetStatusString => 1
}
