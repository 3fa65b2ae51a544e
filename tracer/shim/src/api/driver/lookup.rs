//! Finding driver functions by name, as the runtime and Python's clients do.

use std::ffi::CString;

use super::before_init;
use crate::api::abi::{In, Out, Text, entry_points};
use crate::api::examine::STRIPPED_RUNTIME;
use crate::api::runtime;
use crate::error::{Error, Result, ensure, valid};
use crate::loader::{exports, unknown, version};
use crate::{context, device, process};

/// The flag that asks for the variant in which stream 0 is the calling thread's own.
const PER_THREAD_STREAM: u64 = 2;
const NOT_FOUND: u32 = 1;

/// The first private table that NVIDIA's runtime asks its driver for.
const RUNTIME_TABLE: [u8; 16] = 0x6bd5_fb6c_5bf4_e74a_8987_d939_12fd_9df9_u128.to_be_bytes();

/// The versions of CUDA that brought a function's `_v2`, `_v3` and `_v4`, where its signature changed
/// after CUDA 4. Any other function has one signature, that of its newest symbol.
const REVISIONS: &[(&str, &[u32])] = &[
    ("cuCtxCreate", &[3020, 11040, 12050]),
    ("cuCtxGetDevice", &[13000]),
    ("cuCtxSynchronize", &[13000]),
    ("cuGetProcAddress", &[12000]),
    ("cuGraphAddDependencies", &[12030]),
    ("cuGraphAddKernelNode", &[12000]),
    ("cuGraphAddNode", &[12030, 13040]),
    ("cuGraphExecKernelNodeSetParams", &[12000]),
    ("cuGraphExecUpdate", &[12000]),
    ("cuGraphGetEdges", &[12030]),
    ("cuGraphKernelNodeGetParams", &[12000]),
    ("cuGraphKernelNodeSetParams", &[12000]),
    ("cuGraphNodeGetDependencies", &[12030]),
    ("cuGraphNodeGetDependentNodes", &[12030]),
    ("cuGraphNodeSetParams", &[13040]),
    ("cuGraphRemoveDependencies", &[12030]),
    ("cuLaunchHostFunc", &[13010]),
    ("cuMemAdvise", &[12020]),
    ("cuMemPrefetchAsync", &[12020]),
    ("cuMemcpy3DBatchAsync", &[13000]),
    ("cuMemcpyBatchAsync", &[13000]),
    ("cuMulticastBindAddr", &[13010]),
    ("cuMulticastBindMem", &[13010]),
    ("cuStreamBeginCapture", &[10010]),
    ("cuStreamGetCaptureInfo", &[11030, 12030]),
    ("cuStreamGetCtx", &[12050]),
    ("cuStreamUpdateCaptureDependencies", &[12030]),
];

/// The symbols that could serve a request, best first.
fn candidates(name: &str, version: u32, flags: u64) -> Vec<String> {
    let revisions = match REVISIONS.iter().find(|&&(revised, _)| revised == name) {
        Some((_, versions)) => vec![1 + versions.iter().filter(|&&since| since <= version).count()],
        None => vec![3, 2, 1],
    };
    let variants: &[&str] = if flags == PER_THREAD_STREAM { &["_ptsz", "_ptds", ""] } else { &[""] };
    let symbols =
        revisions.into_iter().map(|n| if n == 1 { name.to_owned() } else { format!("{name}_v{n}") });
    symbols.flat_map(|symbol| variants.iter().map(move |variant| format!("{symbol}{variant}"))).collect()
}

/// Stores the function that a program built for CUDA `version` means by `name`, or null.
fn look_up(name: Text, function: Out<u64>, version: u32, flags: u64, outcome: Out<u32>) -> Result {
    valid(flags <= PER_THREAD_STREAM)?;
    let name = name.get()?;
    let symbols = candidates(&name, version, flags).into_iter().filter(|_| name.starts_with("cu"));
    let address =
        symbols.filter_map(|symbol| CString::new(symbol).ok()).find_map(|symbol| exports::address(&symbol));
    // A newer toolkit's function may be one that we have not heard of. It says so if it is ever called.
    let is_new = version > device::DRIVER_VERSION && name.starts_with("cu");
    let address = address.or_else(|| unknown::stand_in(&CString::new(name).ok().filter(|_| is_new)?).ok());
    outcome.offer(if address.is_some() { 0 } else { NOT_FOUND });
    function.set(address.unwrap_or(0))
}

entry_points! { via before_init;
    fn cuDriverGetVersion(version: Out<u32>) { version.set(device::DRIVER_VERSION) }

    fn cuGetProcAddress(name: Text, function: Out<u64>, version: u32, flags: u64) {
        look_up(name, function, version, flags, Out::NULL)?;
        ensure(function.get()? != 0, Error::SymbolNotFound)
    }

    fn cuGetProcAddress_v2 | cuGetProcAddress_v2_ptsz(name: Text, function: Out<u64>, version: u32, flags: u64, outcome: Out<u32>) {
        look_up(name, function, version, with_default_stream(flags), outcome)
    }

    /// NVIDIA's private interfaces. NVRTC asks for one and does without; its runtime cannot.
    fn cuGetExportTable(table: Out<u64>, id: In<[u8; 16]>) {
        table.set(0)?;
        if id.get()? == RUNTIME_TABLE {
            process::fail(format_args!("cannot record this program or one of its libraries: {STRIPPED_RUNTIME}"));
        }
        Err(Error::NotSupported)
    }
}

/// The flags of a request, in which none mean the default stream of the caller's build.
fn with_default_stream(flags: u64) -> u64 {
    if flags == 0 && context::per_thread_default() { PER_THREAD_STREAM } else { flags }
}

entry_points! { via runtime::call;
    fn cudaGetDriverEntryPoint | cudaGetDriverEntryPoint_ptsz(name: Text, function: Out<u64>, flags: u64, outcome: Out<u32>) {
        let version = version::at_least();
        // CUDA 11 passes no place for the outcome.
        look_up(name, function, version, with_default_stream(flags), if version < 12_000 { Out::NULL } else { outcome })
    }

    fn cudaGetDriverEntryPointByVersion | cudaGetDriverEntryPointByVersion_ptsz(
        name: Text, function: Out<u64>, version: u32, flags: u64, outcome: Out<u32>,
    ) {
        look_up(name, function, version, with_default_stream(flags), outcome)
    }
}

/// NVIDIA's runtime answers null to every name too.
#[unsafe(no_mangle)]
extern "C" fn __cudaGetProcAddress() -> u64 {
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_gets_the_signature_of_its_version() {
        assert_eq!(candidates("cuCtxCreate", 12040, 0), ["cuCtxCreate_v3"]);
        assert_eq!(candidates("cuCtxGetDevice", 12090, 1), ["cuCtxGetDevice"]);
        assert_eq!(candidates("cuMemAlloc", 13000, 0), ["cuMemAlloc_v3", "cuMemAlloc_v2", "cuMemAlloc"]);
        assert_eq!(
            candidates("cuMemAdvise", 13000, PER_THREAD_STREAM)[..2],
            ["cuMemAdvise_v2_ptsz", "cuMemAdvise_v2_ptds"]
        );
    }
}
