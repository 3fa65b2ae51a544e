//! The CUDA driver API, over the same [`Context`] as the runtime.
//!
//! Many of its functions differ from the runtime's only by name; [`shared`] lists those.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the signatures are CUDA's")]

mod arrays;
mod contexts;
mod copies;
mod devices;
mod errors;
mod graphs;
mod kernels;
mod linking;
pub(super) mod loading;
mod lookup;
mod memory;
mod modules;
mod references;
mod reservations;
mod shared;
mod tensor_maps;

pub(crate) use self::contexts::use_primary_context;
use crate::api::abi::Body;
use crate::context::{Context, threads};
use crate::error::status;
use crate::process;

/// Runs an entry point that works even before `cuInit`.
pub(crate) fn before_init(body: Body) -> u32 {
    status(threads::in_call(|| process::guard(body)).map_err(errors::in_driver_terms))
}

/// Runs an entry point that needs `cuInit`, but no context.
fn after_init(body: Body) -> u32 {
    before_init(&mut || contexts::check_initialized().and_then(|()| body()))
}

/// Runs an entry point that needs a current context in which no kernel has faulted.
fn in_context(body: Body) -> u32 {
    after_init(&mut || contexts::current().and_then(|_| Context::live()).and_then(|_| body()))
}
