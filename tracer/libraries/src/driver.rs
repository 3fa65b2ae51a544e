//! The calls of the CUDA driver that the libraries make, and the kernels that they have loaded through it.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::fmt::{self, Display};
use std::ptr::{from_mut, from_ref, null, null_mut};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use libloading::Library;

use crate::kernels::{Element, Kernel, Source};

/// A `CUstream`, which is also a `cudaStream_t`.
pub(crate) type Stream = u64;

/// A call that failed, and how.
#[derive(Debug)]
pub(crate) struct Error {
    call: &'static str,
    status: u32,
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} gave CUDA error {}", self.call, self.status)
    }
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// `CUDA_ERROR_NOT_FOUND`
const NOT_FOUND: u32 = 500;

// SAFETY: the driver is made to be loaded by any program at any time.
static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new("libcuda.so.1").ok() });

/// Calls a function of the driver, with each argument as `value => its C type`.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),* $(,)?)) => {{
        type Function = unsafe extern "C" fn($($type),*) -> u32;
        // SAFETY: the types are those of the driver's header.
        let function = DRIVER.as_ref().and_then(|driver| unsafe { driver.get::<Function>(stringify!($name).as_bytes()).ok() });
        // SAFETY: each pointer is to a live value of ours, or is the program's own to vouch for.
        match function.map_or(NOT_FOUND, |function| unsafe { function($($argument),*) }) {
            0 => Ok(()),
            status => Err(Error { call: stringify!($name), status }),
        }
    }};
}

/// Runs a call that gives its result through a pointer.
fn answer<T: Default>(call: impl FnOnce(*mut T) -> Result) -> Result<T> {
    let mut value = T::default();
    call(from_mut(&mut value)).map(|()| value)
}

/// The `CUdevice_attribute`s that the libraries ask for.
#[derive(Clone, Copy)]
pub(crate) enum Attribute {
    ClockKilohertz = 13,
    SmCount = 16,
    MemoryClockKilohertz = 36,
    MemoryBusBits = 37,
    CapabilityMajor = 75,
    CapabilityMinor = 76,
    OptInSharedBytes = 97,
}

/// A GPU, by its ordinal.
#[derive(Clone, Copy)]
pub(crate) struct Device(i32);

impl Device {
    pub(crate) fn first() -> Result<Self> {
        call!(cuInit(0 => u32)).map(|()| Self(0))
    }

    /// The device of the calling thread's context. Like the runtime, this makes the primary context current if none is.
    pub(crate) fn current() -> Result<Self> {
        let first = Self::first()?;
        if answer(|context| call!(cuCtxGetCurrent(context => *mut u64)))? == 0 {
            let primary =
                answer(|context| call!(cuDevicePrimaryCtxRetain(context => *mut u64, first.0 => i32)))?;
            call!(cuCtxSetCurrent(primary => u64))?;
        }
        answer(|device| call!(cuCtxGetDevice(device => *mut i32))).map(Self)
    }

    pub(crate) fn attribute(self, attribute: Attribute) -> Result<u32> {
        answer(|value| call!(cuDeviceGetAttribute(value => *mut u32, attribute as u32 => u32, self.0 => i32)))
    }

    /// As in 90.
    pub(crate) fn capability(self) -> Result<u32> {
        Ok(10 * self.attribute(Attribute::CapabilityMajor)? + self.attribute(Attribute::CapabilityMinor)?)
    }

    pub(crate) fn name(self) -> Result<String> {
        let mut name = [0u8; 96];
        call!(cuDeviceGetName(name.as_mut_ptr() => *mut u8, name.len() as u32 => u32, self.0 => i32))?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub(crate) fn uuid(self) -> Result<[u8; 16]> {
        answer(|uuid| call!(cuDeviceGetUuid(uuid => *mut [u8; 16], self.0 => i32)))
    }

    /// The free bytes and all the bytes.
    pub(crate) fn memory(self) -> Result<[u64; 2]> {
        let mut total = 0;
        let free = answer(|free| call!(cuMemGetInfo_v2(free => *mut u64, from_mut(&mut total) => *mut u64)))?;
        Ok([free, total])
    }
}

/// The driver's CUDA version, as in 13000.
pub(crate) fn version() -> Result<u32> {
    answer(|version| call!(cuDriverGetVersion(version => *mut u32)))
}

/// The version of the program's runtime if the driver knows it, as the shim does, and else the driver's.
pub(crate) fn runtime_version() -> Result<u32> {
    answer(|version| call!(cudaRuntimeGetVersion(version => *mut u32))).or_else(|_| version())
}

pub(crate) fn synchronize(stream: Stream) -> Result {
    call!(cuStreamSynchronize(stream => Stream))
}

/// Queues a copy between any two kinds of memory.
pub(crate) fn copy(to: u64, from: u64, bytes: u64, stream: Stream) -> Result {
    call!(cuMemcpyAsync(to => u64, from => u64, bytes => u64, stream => Stream))
}

/// Queues a copy of `lines` of `bytes` each. Each side is an address and a pitch.
pub(crate) fn copy_lines(to: [u64; 2], from: [u64; 2], bytes: u64, lines: u64, stream: Stream) -> Result {
    const UNIFIED: u64 = 4;
    // A `CUDA_MEMCPY2D`, whose two enums are padded to words.
    let side = |[address, pitch]: [u64; 2]| [0, 0, UNIFIED, 0, address, 0, pitch];
    let request = [&side(from)[..], &side(to), &[bytes, lines]].concat();
    call!(cuMemcpy2DAsync_v2(request.as_ptr() => *const u64, stream => Stream))
}

/// Copies from the device once the stream's work is done.
pub(crate) fn download(to: &mut [u8], from: u64, stream: Stream) -> Result {
    copy(to.as_mut_ptr() as u64, from, to.len() as u64, stream).and_then(|()| synchronize(stream))
}

/// Copies to the device after the stream's work.
pub(crate) fn upload(to: u64, from: &[u8], stream: Stream) -> Result {
    copy(to, from.as_ptr() as u64, from.len() as u64, stream).and_then(|()| synchronize(stream))
}

pub(crate) fn zero(address: u64, bytes: u64, stream: Stream) -> Result {
    call!(cuMemsetD8Async(address => u64, 0 => u8, bytes => u64, stream => Stream))
}

/// Queues the writing of one word, which unlike a copy needs no memory on the host.
pub(crate) fn fill(address: u64, word: u64, stream: Stream) -> Result {
    call!(cuMemsetD32Async(address => u64, word as u32 => u32, 1 => u64, stream => Stream))?;
    call!(cuMemsetD32Async(address + 4 => u64, (word >> 32) as u32 => u32, 1 => u64, stream => Stream))
}

/// Device memory for the work that a stream gets while this lives.
pub(crate) struct Scratch {
    pub address: u64,
    stream: Stream,
}

impl Scratch {
    pub(crate) fn new(bytes: u64, stream: Stream) -> Result<Self> {
        let address =
            answer(|address| call!(cuMemAllocAsync(address => *mut u64, bytes => u64, stream => Stream)))?;
        Ok(Self { address, stream })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _seen_by_the_next_call = call!(cuMemFreeAsync(self.address => u64, self.stream => Stream));
    }
}

/// A kernel's argument: a number in the first word, or a whole `CUtensorMap`.
#[derive(Clone, Copy, Default)]
#[repr(C, align(128))]
pub(crate) struct Argument([u64; 16]);

impl Argument {
    /// A map in three dimensions, with boxes that are swizzled by 128 bytes. Singles are rounded to tf32 on the way.
    pub(crate) fn tensor_map(
        element: Element,
        address: u64,
        extents: [u64; 3],
        strides: [u64; 2],
        tile: [u32; 3],
    ) -> Result<Self> {
        const UINT16: u32 = 1;
        const TFLOAT32: u32 = 11;
        const SWIZZLE_128_BYTES: u32 = 3;
        const PROMOTE_128_BYTES: u32 = 2;
        let code = if element == Element::F32 { TFLOAT32 } else { UINT16 };
        let every_element = [1u32; 3];
        answer(|map| {
            call!(cuTensorMapEncodeTiled(
                map => *mut Argument, code => u32, 3 => u32, address => u64, extents.as_ptr() => *const u64,
                strides.as_ptr() => *const u64, tile.as_ptr() => *const u32, every_element.as_ptr() => *const u32,
                0 => u32, SWIZZLE_128_BYTES => u32, PROMOTE_128_BYTES => u32, 0 => u32,
            ))
        })
    }
}

/// Arguments by name. A kernel takes those that it declares.
#[derive(Default)]
pub(crate) struct Arguments(HashMap<String, Argument>);

impl Arguments {
    pub(crate) fn set(&mut self, name: impl Into<String>, number: impl Into<i128>) -> &mut Self {
        let mut argument = Argument::default();
        argument.0[0] = number.into() as u64;
        self.insert(name, argument)
    }

    pub(crate) fn insert(&mut self, name: impl Into<String>, argument: Argument) -> &mut Self {
        self.0.insert(name.into(), argument);
        self
    }
}

/// A kernel in one context.
struct Loaded {
    function: u64,
    source: Source,
}

/// Queues a kernel in the current context, where it is written and loaded if this is its first launch.
pub(crate) fn launch(kernel: Kernel, blocks: [u32; 2], arguments: &Arguments, stream: Stream) -> Result {
    let Loaded { function, source } = &*load(kernel)?;
    let pointers: Vec<_> = source.parameters.iter().map(|name| from_ref(&arguments.0[name])).collect();
    call!(cuLaunchKernel(
        *function => u64, blocks[0] => u32, blocks[1] => u32, 1 => u32, source.threads => u32, 1 => u32, 1 => u32,
        source.shared_bytes => u32, stream => Stream, pointers.as_ptr() => *const *const Argument, null() => *const c_void,
    ))
}

fn load(kernel: Kernel) -> Result<Arc<Loaded>> {
    const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
    type Cache = HashMap<(u64, Kernel), Arc<Loaded>>;
    static LOADED: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

    let context = answer(|id| call!(cuCtxGetId(null_mut() => *mut c_void, id => *mut u64)))?;
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = loaded.get(&(context, kernel)) {
        return Ok(Arc::clone(known));
    }
    let source = kernel.source();
    let [text, name] =
        [&source.text, &source.name].map(|text| CString::new(text.as_str()).unwrap_or_default());
    let module =
        answer(|module| call!(cuModuleLoadData(module => *mut u64, text.as_ptr() => *const c_char)))?;
    let function = answer(
        |function| call!(cuModuleGetFunction(function => *mut u64, module => u64, name.as_ptr() => *const c_char)),
    )?;
    call!(cuFuncSetAttribute(function => u64, MAX_DYNAMIC_SHARED_BYTES => u32, source.shared_bytes => u32))?;
    Ok(Arc::clone(loaded.entry((context, kernel)).or_insert(Arc::new(Loaded { function, source }))))
}
