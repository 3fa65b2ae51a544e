//! Binary floating-point formats of up to 32 bits, and rounding into them.
//!
//! A double holds any of their values exactly, so each operation is done on doubles and rounded once.
//! Nothing here branches on a value, so one vector loop serves every format and rounding mode.

use warpreel_ptx::Type;

/// The layout of a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    pub width: u32,
    pub mantissa_bits: u32,
    /// The bits of the greatest finite value.
    pub largest: u32,
}

/// Which neighbour stands for a value that a format lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    /// The modifiers that round to a float.
    pub const TO_FLOAT: [(&str, Self); 4] =
        [("rn", Self::Nearest), ("rz", Self::Zero), ("rm", Self::Down), ("rp", Self::Up)];
    /// The modifiers that round to a whole number.
    pub const TO_WHOLE: [(&str, Self); 4] =
        [("rni", Self::Nearest), ("rzi", Self::Zero), ("rmi", Self::Down), ("rpi", Self::Up)];

    /// Whether a directed mode takes a value of this sign away from zero.
    #[inline(always)]
    pub fn is_outward(self, negative: bool) -> bool {
        (self == Self::Up) & !negative | (self == Self::Down) & negative
    }
}

const SIGN: u64 = 1 << 63;

impl Format {
    pub const F32: Self = Self::ieee(8, 23);
    pub const TF32: Self = Self::ieee(8, 10);
    pub const F16: Self = Self::ieee(5, 10);
    pub const BF16: Self = Self::ieee(8, 7);
    pub const E5M2: Self = Self::ieee(5, 2);
    /// It has no infinity, and one NaN for each sign.
    pub const E4M3: Self = Self { width: 8, mantissa_bits: 3, largest: 0x7e };

    const fn ieee(exponent_bits: u32, mantissa_bits: u32) -> Self {
        let infinity = ((1 << exponent_bits) - 1) << mantissa_bits;
        Self { width: 1 + exponent_bits + mantissa_bits, mantissa_bits, largest: infinity - 1 }
    }

    /// The format of a float type's elements. `None` for `.f64`, which is no `Format`.
    pub fn of(ty: Type) -> Option<Self> {
        match ty {
            Type::F32 => Some(Self::F32),
            Type::F16 | Type::F16x2 => Some(Self::F16),
            Type::Bf16 | Type::Bf16x2 => Some(Self::BF16),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn sign(self) -> u32 {
        1 << (self.width - 1)
    }

    /// The NaN that hardware makes.
    #[inline(always)]
    pub fn nan(self) -> u32 {
        self.sign() - 1
    }

    /// The NaN with the sign and the leading payload of a quiet `nan`.
    #[inline(always)]
    pub fn nan_like(self, nan: f64) -> u32 {
        let sign = if nan.is_sign_negative() { self.sign() } else { 0 };
        (nan.to_bits() >> (52 - self.mantissa_bits)) as u32 & self.nan()
            | 1 << (self.mantissa_bits - 1)
            | sign
    }

    /// The exponent of the least normal value.
    #[inline(always)]
    pub fn least_exponent(self) -> i64 {
        2 - (1 << (self.width - self.mantissa_bits - 2))
    }

    /// Turns a subnormal into a zero of the same sign.
    #[inline(always)]
    pub fn flush(self, bits: u32) -> u32 {
        if bits & self.nan() < 1 << self.mantissa_bits { bits & self.sign() } else { bits }
    }

    /// The value of the low bits. A NaN keeps its sign and payload.
    #[inline(always)]
    pub fn decode(self, bits: u32) -> f64 {
        let magnitude = bits & self.nan();
        let aligned = u64::from(magnitude) << (52 - self.mantissa_bits);
        let finite = f64::from_bits(aligned) * power_of_two(1022 + self.least_exponent());
        let value =
            if magnitude > self.largest { aligned | f64::INFINITY.to_bits() } else { finite.to_bits() };
        f64::from_bits(value | u64::from(bits & self.sign() != 0) << 63)
    }

    /// Rounds a value. With `flush`, what would be subnormal after rounding with an unbounded exponent
    /// becomes zero.
    #[inline(always)]
    pub fn encode(self, value: f64, rounding: Rounding, flush: bool) -> u32 {
        let negative = value.to_bits() & SIGN != 0;
        let (least, mantissa_bits) = (self.least_exponent(), i64::from(self.mantissa_bits));
        // Anything this large overflows in every format.
        let magnitude = if value.abs() < power_of_two(200) { value.abs() } else { power_of_two(200) };
        let exponent = ((magnitude.to_bits() >> 52) as i64 - 1023).max(least - i64::from(flush));
        // Adding this makes the host round to the format's last place, and count those places.
        let shifter = power_of_two(exponent + 52 - mantissa_bits);
        let shifted = magnitude + shifter;
        let outward = rounding.is_outward(negative);
        let inward = (rounding != Rounding::Nearest) & !outward;
        let nearest = shifted - shifter;
        let step = i64::from(outward & (nearest < magnitude)) - i64::from(inward & (nearest > magnitude));
        let places = shifted.to_bits() as i64 - shifter.to_bits() as i64 + step;
        let bits = ((exponent - least) << mantissa_bits) + places;
        let bits = if flush & (bits < 1 << mantissa_bits) { 0 } else { bits };
        let limit = self.largest + u32::from(!inward | value.is_infinite());
        let signed = bits.min(limit.into()) as u32 | if negative { self.sign() } else { 0 };
        if value.is_nan() { self.nan() } else { signed }
    }
}

/// `2^exponent`, for the exponent of a normal double.
#[inline(always)]
pub(crate) fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Limits a value to `0..=top`. Negative zero becomes positive, and a NaN stays.
#[inline(always)]
pub(crate) fn rectify(value: f64, top: f64) -> f64 {
    let value = if value <= 0.0 { 0.0 } else { value };
    if value > top { top } else { value }
}

/// `.sat`: limits a value to `0..=1`, with zero for a NaN.
#[inline(always)]
pub(crate) fn saturate(value: f64) -> f64 {
    if value.is_nan() { 0.0 } else { rectify(value, 1.0) }
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;

    #[test]
    fn every_half_decodes_to_its_value_and_back() {
        for bits in 0..=u16::MAX {
            for (format, value) in
                [(Format::F16, f16::from_bits(bits).to_f64()), (Format::BF16, bf16::from_bits(bits).to_f64())]
            {
                let decoded = format.decode(bits.into());
                assert!(
                    decoded.to_bits() == value.to_bits() || (decoded.is_nan() && value.is_nan()),
                    "{bits:#x}"
                );
                for (_, rounding) in Rounding::TO_FLOAT {
                    let expected = if value.is_nan() { 0x7fff } else { bits.into() };
                    assert_eq!(format.encode(decoded, rounding, false), expected);
                }
            }
        }
    }

    #[test]
    fn singles_round_to_halves_as_another_library_does() {
        for value in (0..=u32::MAX).step_by(0x1000 - 1).map(f32::from_bits).filter(|value| !value.is_nan()) {
            let rounded = Format::F16.encode(value.into(), Rounding::Nearest, false);
            assert_eq!(rounded, u32::from(f16::from_f32(value).to_bits()), "{value:e}");
        }
    }
}
