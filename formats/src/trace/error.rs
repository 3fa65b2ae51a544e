//! What can go wrong with a trace.

use super::FORMAT_VERSION;

/// A failure to read or write a trace. It does not name the file, which the caller knows.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    /// The file system refused.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file does not start as a trace does.
    #[error("this is not a .reel trace; make one with `warpreel record` or `warpreel import`")]
    NotATrace,
    /// A later release wrote the file.
    #[error(
        "the trace has format version {0}, but this build reads up to version {FORMAT_VERSION}; upgrade warpreel"
    )]
    NewerVersion(u32),
    /// The bytes are not those that were written, or make no sense.
    #[error("the trace is corrupt: {0}; copy or record it again")]
    Corrupt(String),
    /// The content breaks a rule or a limit of the format.
    #[error("invalid trace: {0}")]
    Invalid(String),
}

/// Why some bytes do not decode. It is small, because every step returns one or a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Malformed(pub &'static str);

impl Malformed {
    #[cold]
    pub fn at(self, place: impl std::fmt::Display) -> TraceError {
        TraceError::Corrupt(format!("{} in {place}", self.0))
    }
}

/// Returns [`TraceError::Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::trace::TraceError::Invalid(format!($($message)+)));
        }
    };
}
pub(super) use require;
