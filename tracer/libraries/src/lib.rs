//! The libraries that `warpreel record` supplies in place of NVIDIA's closed ones: cuBLAS, cuBLASLt and NVML.
//!
//! Like NVIDIA's, they are clients of the driver API in `libcuda.so.1`. Linked into the shim, their kernels are emulated
//! and traced like a program's own. Built alone as a shared library, they run on a real GPU, which is how they are timed.
//!
//! `blas` checks a call and chooses a kernel, `kernels` writes its PTX, and `driver` launches it.

#![cfg(feature = "code")]

mod blas;
mod driver;
mod kernels;
mod nvml;
mod pointer;
mod voice;

pub use self::voice::{Voice, speak_with};

/// The library of ours that wrote this PTX, if one did.
pub fn author_of(ptx: &str) -> Option<&'static str> {
    ptx.starts_with(kernels::SIGNATURE).then_some("cuBLAS")
}
