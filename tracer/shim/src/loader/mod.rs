//! The programs and libraries in this process: which CUDA runtime each uses, and how its calls get here.

pub(crate) mod assembler;
pub(crate) mod elf;
pub(crate) mod exports;
mod libraries;
mod patch;
mod stripped;
pub(crate) mod version;
