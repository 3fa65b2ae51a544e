//! What launches that a trace leaves out have left in the caches.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Memory that omitted launches last used at about the same time, and in the same way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    /// How they used it.
    pub kind: FootprintKind,
    /// The places, by rising address.
    pub spans: Vec<SectorSpan>,
    /// For code and constants, how many blocks the launches that used them had, which tells how many SMs hold them.
    pub blocks: u32,
}

/// The uses of memory that a [`Footprint`] tells apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum FootprintKind {
    /// Global memory was read.
    #[default]
    Read,
    /// Global memory was written.
    Written,
    /// Instructions at these code addresses ran.
    Code,
    /// Constants or arguments were read.
    Constant,
    /// It was used too long ago for any cache, but its managed pages came to the device.
    Paged,
}

/// Consecutive sectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SectorSpan {
    /// The sectors between the end of the span before, or address 0, and its start.
    pub gap: u64,
    /// How many it has.
    pub sectors: u32,
}

impl Footprint {
    /// The bytes in a sector.
    pub const SECTOR_BYTES: u64 = 32;

    /// The addresses of each span.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        let after =
            |address: u64, sectors: u64| address.saturating_add(sectors.saturating_mul(Self::SECTOR_BYTES));
        self.spans.iter().scan(0, move |end, span| {
            let start = after(*end, span.gap);
            *end = after(start, span.sectors.into());
            Some(start..*end)
        })
    }

    /// The bytes of all its spans.
    pub fn bytes(&self) -> u64 {
        self.spans.iter().map(|span| u64::from(span.sectors) * Self::SECTOR_BYTES).sum()
    }
}
