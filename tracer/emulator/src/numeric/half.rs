//! Halves by way of singles: the common forms, eight lanes to a host instruction. All round to nearest.

const SIGN: u32 = 0x8000;
const INFINITY: u32 = 0x7c00;
const NAN: u32 = 0x7fff;

/// The value of the half in the low bits.
#[inline(always)]
pub(crate) fn to_single(half: u32) -> f32 {
    let aligned = (half & NAN) << 13;
    let finite = f32::from_bits(aligned) * f32::from_bits((127 + 112) << 23);
    let magnitude = if half & NAN >= INFINITY { aligned | f32::INFINITY.to_bits() } else { finite.to_bits() };
    f32::from_bits(magnitude | (half & SIGN) << 16)
}

#[inline(always)]
pub(crate) fn from_single(value: f32) -> u32 {
    const LEAST_NORMAL: u32 = (127 - 14) << 23;
    let magnitude = value.abs().to_bits().min(65536f32.to_bits());
    let exponent = (magnitude & f32::INFINITY.to_bits()).max(LEAST_NORMAL);
    // Adding this makes the host round to a half's last place, and count those places.
    let shifter = exponent + (13 << 23);
    let places = (f32::from_bits(magnitude) + f32::from_bits(shifter)).to_bits().wrapping_sub(shifter);
    let bits = ((exponent - LEAST_NORMAL) >> 13).wrapping_add(places) | value.to_bits() >> 16 & SIGN;
    if value.is_nan() { NAN } else { bits }
}

/// The nearest bfloat16.
#[inline(always)]
pub(crate) fn brain_from_single(value: f32) -> u32 {
    let bits = value.to_bits();
    if value.is_nan() { NAN } else { bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16 }
}

/// `a * b + c`. The product is exact in a single, and the sum is rounded to odd so as to round only once.
#[inline(always)]
pub(crate) fn fma(a: u32, b: u32, c: u32) -> u32 {
    let (product, c) = (to_single(a) * to_single(b), to_single(c));
    let sum = product + c;
    let part_of_c = sum - product;
    let error = (product - (sum - part_of_c)) + (c - part_of_c);
    let inexact = error.abs() > 0.0;
    let overshot = inexact & ((error < 0.0) != (sum < 0.0));
    from_single(f32::from_bits(sum.to_bits().wrapping_sub(overshot.into()) | u32::from(inexact)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::format::{Format, Rounding};
    use crate::numeric::mode::Mode;

    #[test]
    fn the_fast_forms_equal_the_general_ones() {
        let nearest = |format| Mode::new(format, Rounding::Nearest, false);
        for bits in (0..=u32::MAX).step_by(0x1000 - 1) {
            let (value, other) = (f32::from_bits(bits), bits.wrapping_mul(0x9e37_79b9) >> 16);
            assert_eq!(from_single(value), nearest(Format::F16).write(value.into()), "{bits:#x}");
            assert_eq!(brain_from_single(value), nearest(Format::BF16).write(value.into()), "{bits:#x}");
            assert_eq!(
                fma(bits, bits >> 16, other),
                nearest(Format::F16).fma(bits, bits >> 16, other),
                "{bits:#x}"
            );
        }
    }
}
