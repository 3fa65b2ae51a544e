//! What every cache has in common: tags, and the policies that place and replace lines.

use crate::cache::keys::CacheConfig;

pub(crate) mod keys;
pub mod replacement;
pub mod set_index;
mod tags;

pub use tags::Line;
pub(crate) use tags::{Evicted, Place, Tags};

/// The shape of a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// Sets; any number from 1.
    pub sets: usize,
    /// Lines in a set.
    pub ways: usize,
    /// Bytes in a line; a power of two.
    pub line_bytes: u64,
}

impl Geometry {
    pub(crate) fn of(cache: &CacheConfig) -> Self {
        Self { sets: cache.sets() as usize, ways: cache.ways as usize, line_bytes: cache.line_size.into() }
    }

    /// Lines in the cache.
    pub fn lines(&self) -> usize {
        self.sets * self.ways
    }

    /// The number of the line that holds an address.
    #[inline]
    pub fn line_number(&self, address: u64) -> u64 {
        address >> self.line_bytes.trailing_zeros()
    }

    /// A number modulo the sets.
    #[inline]
    pub fn wrap(&self, number: u64) -> usize {
        let sets = self.sets as u64;
        (if sets & (sets - 1) == 0 { number & (sets - 1) } else { number % sets }) as usize
    }
}
