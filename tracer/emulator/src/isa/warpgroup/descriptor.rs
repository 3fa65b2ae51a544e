//! Matrix descriptors, and reading the factors that they describe from shared memory.

use crate::tensor_map::{CHUNK_BYTES, Swizzle};

/// Sixteen bytes of one line of a matrix. Eight lines of them make a core matrix.
pub(super) type Chunk = [u8; CHUNK_BYTES as usize];

/// The addresses that a descriptor can name.
const ADDRESSES: u64 = 1 << 18;

/// Where a factor is. It is stored as lines, which run along K unless it is transposed.
#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    start: u64,
    /// From a line to the one eight further on.
    group_stride: u64,
    /// From one span of the swizzle to the next, along a line.
    span_stride: u64,
    swizzle: Swizzle,
    /// The 128-byte line, of eight, at which the swizzle's pattern starts.
    base: u64,
}

impl Descriptor {
    pub fn new(bits: u64, is_transposed: bool) -> Self {
        let [start, leading, stride] =
            [0, 16, 32].map(|first| (bits >> first) % (ADDRESSES / CHUNK_BYTES) * CHUNK_BYTES);
        let swizzle = Swizzle([0, 3, 2, 1][(bits >> 62) as usize]);
        let (group_stride, span_stride) =
            if is_transposed && swizzle.0 == 0 { (leading, stride) } else { (stride, leading) };
        Self { start, group_stride, span_stride, swizzle, base: bits >> 49 & 7 }
    }

    /// Chunk `index` of a line. The error is its address, if that is outside `shared`.
    #[inline(always)]
    pub fn chunk(self, shared: &[Chunk], line: usize, index: usize) -> Result<&Chunk, u64> {
        let (line, index, bits) = (line as u64, index as u64, self.swizzle.0);
        let across = line / 8 * self.group_stride + line % 8 * self.swizzle.span();
        let along = (index >> bits) * self.span_stride + (index & ((1 << bits) - 1)) * CHUNK_BYTES;
        let address = self.swizzle.apply((self.start + across + along) % ADDRESSES, self.base);
        shared.get((address / CHUNK_BYTES) as usize).ok_or(address)
    }
}
