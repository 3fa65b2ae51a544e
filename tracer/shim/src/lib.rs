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

/// Runs when the shim is loaded, before the program's own code.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn start() {
        loader::assembler::restart_to_keep_ptx();
        let (tell, fail) = (|text: &str| _ = process::tell_once(text), |text: &str| process::fail(text));
        warpreel_libraries::speak_with(warpreel_libraries::Voice { tell, fail });
    }
    start
};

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
