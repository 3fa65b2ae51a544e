//! Integers of any width, as exact numbers.

use warpreel_ptx::Type;

/// The number that the low `width` bits stand for.
pub(crate) fn number(bits: u64, width: u32, signed: bool) -> i128 {
    let top = bits << (64 - width);
    if signed { (top as i64 >> (64 - width)).into() } else { (top >> (64 - width)).into() }
}

/// The number that `bits` stand for in an integer type.
pub(crate) fn value_of(bits: u64, ty: Type) -> i128 {
    number(bits, ty.bits(), ty.is_signed())
}

/// The nearest number that `width` bits can hold.
pub(crate) fn clamp(value: i128, width: u32, signed: bool) -> i128 {
    let lowest = if signed { -1 << (width - 1) } else { 0 };
    value.clamp(lowest, lowest + (1 << width) - 1)
}
