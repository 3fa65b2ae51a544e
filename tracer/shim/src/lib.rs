//! The CUDA runtime and driver C ABI over the warpreel emulator.
//!
//! `warpreel record` preloads this library in place of NVIDIA's. A call passes through three layers:
//! an entry point turns C arguments into typed ones, the `context` checks the request and orders it,
//! and the `worker` carries it out on another thread and writes the trace.

#![cfg(feature = "code")]

mod api;
mod code;
mod context;
mod device;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod host;
mod image;
mod loader;
mod process;
mod worker;

/// Closes the recording. The loader runs this after the program's exit handlers, which may still call CUDA.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn shut_down() {
        let _unreportable =
            process::guard(|| Ok(context::Context::started().map(context::Context::shut_down)));
    }
    shut_down
};
