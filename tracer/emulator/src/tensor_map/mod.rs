//! Tensor maps: the 128 bytes that describe a tensor, and a box of it, to `cp.async.bulk.tensor`.
//!
//! The bits are an H100's, since programs copy maps, build them from zeros and edit them on the device.

mod encode;
mod footprint;

use warpreel_ptx::Type;

pub use self::encode::{Pixels, Tensor};
pub(crate) use self::footprint::{CHUNK_BYTES, Footprint, Request, Swizzle};

/// The most dimensions of a tensor.
pub const MAX_RANK: usize = 5;

/// An encoded map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMap(pub [u8; Self::BYTES]);

/// A field: its first bit, and its width.
#[derive(Clone, Copy)]
struct Bits(usize, usize);

impl Bits {
    /// Element `index` of an array that starts with this field.
    const fn nth(self, index: usize) -> Self {
        Self(self.0 + index * self.1, self.1)
    }
}

const ADDRESS: Bits = Bits(0, 64);
const IS_IM2COL: Bits = Bits(64, 1);
/// Counts are stored less one.
const RANK: Bits = Bits(68, 3);
/// An index into [`ELEMENTS`].
const ELEMENT: Bits = Bits(71, 4);
const INTERLEAVE: Bits = Bits(75, 2);
const SWIZZLE: Bits = Bits(77, 2);
const FILLS_NAN: Bits = Bits(79, 1);
const ROUNDS_TO_TF32: Bits = Bits(80, 1);
const L2_PROMOTION: Bits = Bits(81, 2);
/// Strides count chunks, and their top four bits are kept apart.
const STRIDE_LOW: Bits = Bits(96, 32);
const STRIDE_HIGH: Bits = Bits(224, 4);
const SIZE: Bits = Bits(256, 32);
const STEP: Bits = Bits(416, 3);
/// An im2col map has only the first, for its channels. Its corners and pixels take the place of the rest.
const BOX: Bits = Bits(440, 8);
const LOWER_CORNER: Bits = Bits(448, 16);
const UPPER_CORNER: Bits = Bits(464, 16);
const PIXELS: Bits = Bits(480, 10);
/// The driver notes these two for tools. No copy reads them.
const BOX_BYTES: Bits = Bits(512, 32);
const PATTERN_BYTES: Bits = Bits(576, 32);

/// The types of element, in the order of `tensormap.replace`. The second `F32` flushes subnormals in a sum.
const ELEMENTS: [Type; 11] = {
    use Type::{Bf16, F16, F32, F64, S32, S64, U8, U16, U32, U64};
    [U8, U16, U32, S32, U64, S64, F16, F32, F32, F64, Bf16]
};
const PLAIN_F32: u64 = 7;
const FLUSHING_F32: u64 = 8;

/// A field that `tensormap.replace` sets. A number is a dimension.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Field {
    Address,
    Rank,
    Box(u8),
    Size(u8),
    Stride(u8),
    Step(u8),
    Element,
    Interleave,
    Swizzle,
    Fill,
}

impl TensorMap {
    /// Its size.
    pub const BYTES: usize = 128;

    /// Sets a field to an operand of `tensormap.replace`, which is cut to fit.
    pub(crate) fn replace(&mut self, field: Field, value: u64) {
        let less_one = value.wrapping_sub(1);
        match field {
            Field::Address => self.set(ADDRESS, value),
            Field::Rank => self.set(RANK, value),
            Field::Box(dimension) => self.set(BOX.nth(dimension.into()), less_one),
            Field::Size(dimension) => self.set(SIZE.nth(dimension.into()), less_one),
            Field::Step(dimension) => self.set(STEP.nth(dimension.into()), less_one),
            Field::Stride(dimension) => {
                self.set(STRIDE_LOW.nth(dimension.into()), value / CHUNK_BYTES);
                self.set(STRIDE_HIGH.nth(dimension.into()), (value / CHUNK_BYTES) >> STRIDE_LOW.1);
            }
            Field::Element => {
                // The two numbers after the last type are the two kinds of `F32`, rounded. No other
                // number takes the rounding away again.
                let rounded = value.checked_sub(ELEMENTS.len() as u64);
                self.set(ELEMENT, rounded.map_or(value, |kind| PLAIN_F32 + kind % 2));
                self.set(ROUNDS_TO_TF32, self.get(ROUNDS_TO_TF32) | u64::from(rounded.is_some()));
            }
            Field::Interleave => self.set(INTERLEAVE, value),
            Field::Swizzle => self.set(SWIZZLE, value),
            Field::Fill => self.set(FILLS_NAN, value),
        }
    }

    /// The type of its elements, unless that field holds none.
    pub(crate) fn element(&self) -> Option<Type> {
        ELEMENTS.get(self.get(ELEMENT) as usize).copied()
    }

    /// Whether a sum flushes subnormals.
    pub(crate) fn flushes(&self) -> bool {
        self.get(ELEMENT) == FLUSHING_F32
    }

    pub(crate) fn rounds_to_tf32(&self) -> bool {
        self.get(ROUNDS_TO_TF32) != 0 && self.element() == Some(Type::F32)
    }

    /// The two bytes that a load repeats outside the tensor. These are a NaN in every float type.
    pub(crate) fn fill(&self) -> u16 {
        if self.get(FILLS_NAN) != 0 { 0x7ff7 } else { 0 }
    }

    fn rank(&self) -> usize {
        self.count(RANK) as usize
    }

    /// The bytes from one index of `dimension` to the next, for any but the first.
    fn stride(&self, dimension: usize) -> u64 {
        let [low, high] = [STRIDE_LOW, STRIDE_HIGH].map(|part| self.get(part.nth(dimension - 1)));
        (high << STRIDE_LOW.1 | low) * CHUNK_BYTES
    }

    /// The bytes of the slice of channels that each pixel of an interleaved tensor has in one place.
    fn slice_bytes(&self) -> Option<u64> {
        Some(self.get(INTERLEAVE) * CHUNK_BYTES).filter(|&bytes| bytes != 0)
    }

    /// The field of an im2col corner along one axis of the image. The axes share 16 bits.
    fn corner(&self, corner: Bits, axis: usize) -> Bits {
        Bits(corner.0, corner.1 / (self.rank() - 2)).nth(axis)
    }

    fn count(&self, bits: Bits) -> u64 {
        self.get(bits) + 1
    }

    fn signed(&self, bits: Bits) -> i64 {
        (self.get(bits) << (64 - bits.1)) as i64 >> (64 - bits.1)
    }

    fn get(&self, Bits(first, width): Bits) -> u64 {
        self.word(first) >> (first % 8) & u64::MAX >> (64 - width)
    }

    fn set(&mut self, Bits(first, width): Bits, value: u64) {
        let mask = u64::MAX >> (64 - width) << (first % 8);
        let word = self.word(first) & !mask | value << (first % 8) & mask;
        self.0[first / 8..][..8].copy_from_slice(&word.to_le_bytes());
    }

    /// The eight bytes from the one that holds a bit. They hold the whole of any field that starts there.
    fn word(&self, bit: usize) -> u64 {
        bytemuck::pod_read_unaligned(&self.0[bit / 8..][..8])
    }
}
