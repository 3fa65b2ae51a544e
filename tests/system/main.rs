//! End-to-end tests that need more than a compiler. `tests/run --system` runs them.

#[path = "../support/mod.rs"]
mod support;

mod opengl;
mod python;
mod report;
mod slurm;
mod template;
mod timeline;
mod triton;
