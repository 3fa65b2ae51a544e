//! The C functions that programs call. Each turns C arguments into typed ones, and asks the context.

mod abi;
mod arguments;
mod driver;
mod examine;
mod graphics;
mod jit_link;
mod legacy;
mod nvtx;
mod runtime;
mod threads;
mod unsupported;
