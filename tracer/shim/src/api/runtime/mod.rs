//! The C functions of the CUDA runtime, as thin wrappers over the [`Context`].
//!
//! Structs and numbers follow the ABI of CUDA 12 and 13. Where the two give one name different
//! meanings, [`version`] tells which the program was linked with.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the signatures are CUDA's")]

pub(crate) mod arrays;
mod copies;
mod device;
mod execution_contexts;
mod graph_nodes;
mod graph_parameters;
mod graphs;
pub(crate) mod kernels;
mod libraries;
mod managed;
mod memory;
mod pools;
mod properties;
pub(crate) mod registry;
mod streams;
pub(crate) mod textures;

use std::cell::Cell;
use std::ffi::c_char;

use super::{driver, legacy};
use crate::api::abi::Body;
use crate::context::{Context, threads};
use crate::error::{self, Error, Result, ensure, status};
use crate::loader::version;
use crate::process;

thread_local! {
    static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
}

/// Runs an entry point's body, and keeps a failure for `cudaGetLastError`.
pub(crate) fn call(body: Body) -> u32 {
    driver::use_primary_context();
    let result = threads::in_call(|| process::guard(body));
    let status = legacy::errors::for_program(status(result));
    if !matches!(result, Ok(()) | Err(Error::NotReady)) {
        LAST_ERROR.set(status);
    }
    status
}

/// The context, for a call that a kernel's fault must fail.
fn context() -> Result<&'static Context> {
    Context::live()
}

/// Fails unless this is the number of our one device.
pub(crate) fn only_device(device: i32) -> Result {
    ensure(device == 0, Error::InvalidDevice)
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> u32 {
    LAST_ERROR.take()
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> u32 {
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(code: u32) -> *const c_char {
    error::describe(legacy::errors::from_program(code)).0.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(code: u32) -> *const c_char {
    error::describe(legacy::errors::from_program(code)).1.as_ptr()
}
