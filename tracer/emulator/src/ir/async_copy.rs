//! Copies that do not hold the warp.

use warpreel_formats::trace::CacheOperator;

#[derive(Clone, Copy, Debug)]
pub(crate) enum AsyncCopy {
    /// `= shared address, global address, limit`. The limit is the bytes to read, or a predicate that says to
    /// read none. The rest are written as zeros.
    Copy {
        bytes: u8,
        cache: CacheOperator,
    },
    Commit,
    /// Waits until at most this many groups are in flight.
    Wait(u32),
}
