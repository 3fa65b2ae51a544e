//! Hashes of what the program gives the device, by which a resumed run knows that it gives the same.

use std::cell::OnceCell;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Where Linux puts a process's own memory, at addresses that change from run to run.
pub(super) const HOST_ADDRESSES: Range<u64> = 0x5000_0000_0000..0x8000_0000_0000;

/// The bytes that are searched for addresses at once.
const CHUNK_BYTES: usize = 1 << 16;

pub(super) type Hash = [u8; 16];

pub(super) fn finish(hasher: &blake3::Hasher) -> Hash {
    std::array::from_fn(|index| hasher.finalize().as_bytes()[index])
}

/// Data is the same in two runs if either hash is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Digest {
    pub exact: Hash,
    /// With zeros for the process's own addresses. Format 1 lacks it.
    pub without_addresses: Option<Hash>,
}

/// Makes a [`Digest`] of data that comes in pieces.
#[derive(Default)]
pub(super) struct Digester {
    exact: blake3::Hasher,
    /// It is the same as the other until the first address.
    without_addresses: Option<blake3::Hasher>,
    mappings: Mappings,
}

impl Digester {
    /// Words count from the start of each piece.
    pub fn add(&mut self, piece: &[u8]) {
        for chunk in piece.chunks(CHUNK_BYTES) {
            let kept =
                |word: &[u8; 8]| self.mappings.without_address(u64::from_le_bytes(*word)).to_le_bytes();
            let (words, rest) = chunk.as_chunks();
            if words.iter().any(|word| kept(word) != *word) {
                let hasher = self.without_addresses.get_or_insert_with(|| self.exact.clone());
                hasher.update(&words.iter().flat_map(kept).collect::<Vec<_>>()).update(rest);
            } else if let Some(hasher) = &mut self.without_addresses {
                hasher.update(chunk);
            }
            self.exact.update(chunk);
        }
    }

    pub fn finish(&self) -> Digest {
        let without_addresses = self.without_addresses.as_ref().unwrap_or(&self.exact);
        Digest { exact: finish(&self.exact), without_addresses: Some(finish(without_addresses)) }
    }
}

/// The process's memory, in the order of addresses. It is read when a word first might point there.
#[derive(Default)]
pub(super) struct Mappings(OnceCell<Vec<Range<u64>>>);

impl Mappings {
    /// A word that points into the process becomes zero. So does an upper half that is left of such a pointer,
    /// as in the padding after an `int`.
    #[inline]
    pub fn without_address(&self, word: u64) -> u64 {
        if !HOST_ADDRESSES.contains(&word) {
            return word;
        }
        let (mappings, lower) = (self.0.get_or_init(Self::read), word & u64::from(u32::MAX));
        let reaches = |first: u64, last: u64| {
            mappings
                .get(mappings.partition_point(|mapping| mapping.end < first))
                .is_some_and(|next| next.start <= last)
        };
        match (reaches(word, word), reaches(word - lower, word | u64::from(u32::MAX))) {
            (true, _) => 0,
            (_, true) => lower,
            _ => word,
        }
    }

    fn read() -> Vec<Range<u64>> {
        let range = |line: &str| {
            let (start, end) = line.split_once(' ')?.0.split_once('-')?;
            Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
        };
        String::from_utf8_lossy(&std::fs::read("/proc/self/maps").unwrap_or_default())
            .lines()
            .filter_map(range)
            .collect()
    }
}
