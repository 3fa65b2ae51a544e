//! [`Floats::add`] with AVX2, where a product of matrices spends its time.
//!
//! A product of two factors is exact in a single, and a conversion to an integer cuts it off. That holds while
//! a sum's largest exponent is moderate. Any other element is left to [`Floats::dot`].

use std::arch::x86_64::*;

use bytemuck::cast;

use super::sum::{COLUMNS, Floats, Left, Line, MAX_DEPTH, MAX_TERMS, ROWS};
use crate::numeric::format::{Format, power_of_two};

/// The largest exponents, of either sign, at which no step overflows or loses a bit that counts.
const MODERATE: i16 = 100;
/// The exponent of a zero, which keeps any finite product out of the running.
const ZERO: i32 = -4000;
/// That of an infinity or a NaN, which makes even its product with zero immoderate.
const WILD: i32 = 8000;

/// Sixteen floats.
#[derive(Clone, Copy)]
struct Decoded {
    values: [__m256; 2],
    /// In 16 bits each, and in the order that packing leaves.
    exponents: __m256i,
}

/// A product in progress.
pub(super) struct VectorSum<'a> {
    formats: Floats,
    left: &'a Left,
    values: [[f32; MAX_TERMS]; ROWS],
    /// Each twice in its word.
    exponents: [[i32; MAX_TERMS]; ROWS],
    right: [Decoded; MAX_DEPTH],
}

impl<'a> VectorSum<'a> {
    #[target_feature(enable = "avx2,f16c")]
    pub fn new(formats: Floats, left: &'a Left) -> Self {
        let zeros = Decoded { values: [_mm256_setzero_ps(); 2], exponents: _mm256_setzero_si256() };
        let (values, exponents) = Default::default();
        let mut sum = Self { formats, left, values, exponents, right: [zeros; MAX_DEPTH] };
        for row in 0..ROWS {
            for first in (0..left.terms).step_by(8) {
                let bits =
                    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&left.elements[row][first..][..8]));
                let (values, exponents) = decode(bits, formats.left);
                let twice = _mm256_blend_epi16::<0xaa>(exponents, _mm256_slli_epi32::<16>(exponents));
                sum.values[row][first..][..8].copy_from_slice(&cast::<_, [f32; 8]>(values));
                sum.exponents[row][first..][..8].copy_from_slice(&cast::<_, [i32; 8]>(twice));
            }
        }
        sum
    }

    #[target_feature(enable = "avx2,f16c")]
    pub fn add(&mut self, right: &[Line], sums: &mut [Line; ROWS]) {
        for (decoded, &line) in self.right.iter_mut().zip(right) {
            *decoded = decode_line(line, self.formats.right);
        }
        for (row, sums) in sums.iter_mut().enumerate() {
            let (mut results, is_wrong) = self.add_row(row, *sums);
            if is_wrong != 0 {
                for column in (0..COLUMNS).filter(|column| is_wrong >> column & 1 != 0) {
                    results[column] = self.formats.dot(self.left, right, (row, column), sums[column]);
                }
            }
            *sums = results;
        }
    }

    /// The results, and a bit for each that this way cannot give.
    #[inline]
    #[target_feature(enable = "avx2,f16c")]
    fn add_row(&self, row: usize, addends: Line) -> (Line, i32) {
        let (formats, addends) = (self.formats, decode_line(addends, self.formats.sum));
        let picked = |term: usize| &self.right[usize::from(self.left.picks[row][term]) % MAX_DEPTH];
        let eights = self.left.terms.min(MAX_TERMS) / 8;

        let mut top = addends.exponents;
        for eight in 0..eights {
            for term in (0..8).map(|within| 8 * eight + within) {
                let own = _mm256_set1_epi32(self.exponents[row][term]);
                top = _mm256_max_epi16(top, _mm256_add_epi16(own, picked(term).exponents));
            }
        }
        let all = _mm256_set1_epi16;
        let is_zero = _mm256_cmpgt_epi16(all(ZERO as i16 / 2), top);
        top = _mm256_max_epi16(_mm256_andnot_si256(is_zero, top), all(formats.least_top() as i16));
        let is_immoderate = _mm256_cmpgt_epi16(_mm256_abs_epi16(top), all(MODERATE));
        let last_place = _mm256_sub_epi16(top, all(formats.kept_bits() as i16));
        let to_places = powers(_mm256_sub_epi16(all(0), last_place));

        // Eight terms and the addend fit in 32 bits, so the even and the odd ones are kept apart.
        let cut = |value, half: usize| _mm256_cvttps_epi32(_mm256_mul_ps(value, to_places[half]));
        let mut places = [[cut(addends.values[0], 0), cut(addends.values[1], 1)], [all(0); 2]];
        for eight in 0..eights {
            for within in 0..8 {
                let (term, places) = (8 * eight + within, &mut places[within % 2]);
                let (own, others) = (_mm256_set1_ps(self.values[row][term]), &picked(term).values);
                places[0] = _mm256_add_epi32(places[0], cut(_mm256_mul_ps(own, others[0]), 0));
                places[1] = _mm256_add_epi32(places[1], cut(_mm256_mul_ps(own, others[1]), 1));
            }
        }

        let ([even, odd], units, is_immoderate) = (places, powers(last_place), widen(is_immoderate));
        let finish = |half: usize| {
            let (bits, overflows) = round([even[half], odd[half]], units[half], formats);
            (bits, _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_or_si256(overflows, is_immoderate[half]))))
        };
        let (low, high) = (finish(0), finish(1));
        (cast([low.0, high.0]), low.1 | high.1 << 8)
    }
}

/// The values of eight floats, and the exponents that their fields stand for.
#[inline]
#[target_feature(enable = "avx2")]
fn decode(bits: __m256i, format: Format) -> (__m256, __m256i) {
    let (all, least) = (_mm256_set1_epi32, format.least_exponent());
    let magnitude = _mm256_and_si256(bits, all(format.nan() as i32));
    let aligned = _mm256_sllv_epi32(magnitude, all(23 - format.mantissa_bits as i32));
    let sign = _mm256_sllv_epi32(_mm256_xor_si256(bits, magnitude), all(32 - format.width as i32));
    let rebias = _mm256_set1_ps(power_of_two(126 + least) as f32);
    let value = _mm256_mul_ps(_mm256_castsi256_ps(_mm256_or_si256(aligned, sign)), rebias);
    let field = _mm256_max_epi32(_mm256_srli_epi32::<23>(aligned), all(1));
    let exponent = _mm256_add_epi32(field, all(least as i32 - 1));
    let exponent = _mm256_blendv_epi8(exponent, all(ZERO), _mm256_cmpeq_epi32(magnitude, all(0)));
    (
        value,
        _mm256_blendv_epi8(exponent, all(WILD), _mm256_cmpgt_epi32(magnitude, all(format.largest as i32))),
    )
}

#[inline]
#[target_feature(enable = "avx2")]
fn decode_line(line: Line, format: Format) -> Decoded {
    let [low, high]: [__m256i; 2] = cast(line);
    let (low, high) = (decode(low, format), decode(high, format));
    Decoded { values: [low.0, high.0], exponents: _mm256_packs_epi32(low.1, high.1) }
}

/// Undoes packing, with each number in the top half of its word.
#[inline]
#[target_feature(enable = "avx2")]
fn widen(packed: __m256i) -> [__m256i; 2] {
    let zeros = _mm256_setzero_si256();
    [_mm256_unpacklo_epi16(zeros, packed), _mm256_unpackhi_epi16(zeros, packed)]
}

/// Two to the power of each of sixteen packed exponents.
#[inline]
#[target_feature(enable = "avx2")]
fn powers(exponents: __m256i) -> [__m256; 2] {
    cast(widen(_mm256_slli_epi16::<7>(_mm256_add_epi16(exponents, _mm256_set1_epi16(127)))))
}

/// The bits of `(even + odd) * unit`, and a sign bit for each sum that overflows.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn round([even, odd]: [__m256i; 2], unit: __m256, formats: Floats) -> (__m256i, __m256i) {
    let (all, sum) = (_mm256_set1_epi32, _mm256_add_epi32(even, odd));
    let magnitude = _mm256_abs_epi32(sum);
    let wraps = _mm256_and_si256(_mm256_xor_si256(even, sum), _mm256_xor_si256(odd, sum));
    let nearest = _mm256_cvtepi32_ps(magnitude);
    let rest = _mm256_sub_epi32(magnitude, _mm256_cvttps_epi32(nearest));
    let cut = _mm256_add_epi32(_mm256_castps_si256(nearest), _mm256_srai_epi32::<31>(rest));
    let signed = _mm256_or_si256(cut, _mm256_and_si256(sum, all(i32::MIN)));
    let scaled = |bits| _mm256_mul_ps(_mm256_castsi256_ps(bits), unit);
    let bits = if formats.sum == Format::F32 {
        _mm256_and_si256(_mm256_castps_si256(scaled(signed)), all(formats.result_mask() as i32))
    } else {
        // A last bit that says whether anything was cut makes the second rounding the only one.
        let sticky = _mm256_or_si256(signed, _mm256_min_epu32(rest, all(1)));
        let halves = _mm256_cvtepu16_epi32(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(scaled(sticky)));
        _mm256_andnot_si256(_mm256_cmpeq_epi32(halves, all(Format::F16.sign() as i32)), halves)
    };
    (bits, _mm256_or_si256(wraps, magnitude))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::lanes::Vectors;

    #[test]
    fn vectors_give_the_bits_of_the_plain_sum() {
        assert!(Vectors::Fastest.uses_avx2(), "this test needs a processor with AVX2");
        let mut random = 1_u64;
        let mut next = |limit: u32| {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (random >> 32) as u32 % limit
        };
        let (half, single) = (Format::F16, Format::F32);
        let forms =
            [(half, single, 16), (half, half, 16), (Format::BF16, single, 16), (Format::TF32, single, 8)];
        let small = [(Format::E4M3, single, 32), (Format::E5M2, single, 32), (Format::E5M2, half, 32)];
        for (factor, sum, terms) in forms.into_iter().chain(small).cycle().take(700) {
            // Each round has its own range of exponents. Some have only the largest positive fractions.
            let (place, spread, zeros, is_full) = (next(256), 1 << next(9), next(8), next(8) == 0);
            let mut value = |format: Format| {
                let (fields, fraction) = (format.sign() >> format.mantissa_bits, 1 << format.mantissa_bits);
                if is_full {
                    return (fields / 2) * fraction - 1;
                }
                let magnitude = (place * fields / 256 + next(spread)) % fields * fraction + next(fraction);
                next(2) * format.sign() + if next(8) < zeros { 0 } else { magnitude }
            };
            let elements = [[0; MAX_TERMS]; ROWS].map(|row| row.map(|_| value(factor)));
            let right = [Line::default(); MAX_DEPTH].map(|line| line.map(|_| value(factor)));
            let mut plain = [Line::default(); ROWS].map(|line| line.map(|_| value(sum)));
            let picks = [[0; MAX_TERMS]; ROWS].map(|row| row.map(|_| next(MAX_DEPTH as u32) as u8));
            let (left, formats) =
                (Left { elements, picks, terms }, Floats { left: factor, right: factor, sum });
            let mut vector = plain;
            formats.add(&left, &right, &mut plain);
            // SAFETY: checked above.
            unsafe { VectorSum::new(formats, &left).add(&right, &mut vector) };
            assert_eq!(vector, plain, "{formats:?}");
        }
    }
}
