//! Everything that warpreel stores: traces, configs and results.
//!
//! The tracer and the timing model meet only here, and this crate knows neither.

// The two commands that use it are the interface.
#[doc(hidden)]
pub mod accelsim;
pub mod config;
// The rule that the shim and the model share, which is no interface of its own.
#[doc(hidden)]
pub mod occupancy;
// How `record` and the shim that it carries talk. Both come from one build, so it promises nothing.
#[doc(hidden)]
pub mod recording;
pub mod results;
// What `record`, the shim and `replay` share to choose launches. The options are the interface.
#[doc(hidden)]
pub mod selection;
pub mod trace;
