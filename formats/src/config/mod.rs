//! The machinery of keys: how one is declared, and the files that people keep their values in.
//!
//! No key of any hardware is here. Each part of the model declares its own, and a [`Schema`] that has
//! been told of them all is the only way from text to a [`Config`] and back.

#[doc(hidden)]
pub mod declare;
mod error;
mod key;
mod schema;
mod toml_file;
mod units;
mod values;

#[doc(hidden)]
pub use declare::Nesting;
pub use error::ConfigError;
pub use key::{Key, Kind, Value};
pub use schema::{Loaded, Schema, Setting};
pub use units::Unit;
pub use values::Config;

// What the model and the command line need to read their own files. It is no interface.
#[doc(hidden)]
pub use self::{
    error::Source, error::suggest, schema::Dialect, schema::Preset, schema::Rule, toml_file::Entry,
};
#[doc(hidden)]
pub use crate::{choice, section};

/// The bytes in a kibibyte.
pub const KIB: u32 = 1024;
