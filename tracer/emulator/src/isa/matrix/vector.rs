//! [`aligned`](super::aligned) with AVX2, straight from the registers, for the forms in which programs spend
//! their time: dense products of halves, `bf16` and `tf32`.
//!
//! A product of two such factors is exact in a single, and a conversion to an integer truncates it. That holds
//! while a sum's largest exponent is moderate. An instruction with any other sum is left to the general way.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_ref};
use warpreel_formats::trace::WARP_SIZE;

use super::aligned::least_top;
use super::fragment::Fragment;
use crate::ir::{Element, Product};
use crate::numeric::format::Format;
use crate::run::registers::{Registers, Slot};

/// The exponent fields of singles between which no step overflows or loses a bit that counts.
const MODERATE: [i32; 2] = [127 - 100, 127 + 100];
/// The field of a zero, which keeps any finite product out of the running.
const ZERO: i16 = -4000;
/// That of an infinity or a NaN, which makes even its product with zero immoderate.
const WILD: i16 = 8000;
/// Fractional bits that the terms keep.
const ALIGNED_BITS: i32 = 25;
/// The most tiles of 8 by 8 in a result.
const MAX_TILES: usize = 4;

/// A register: eight lines of a matrix, with four words of each.
type Words = [__m256i; 4];
/// The same lines with eight elements each, as singles: the even ones of a register of pairs, then the odd.
type Tile = [[__m256; 4]; 2];

/// A tile of a factor.
#[derive(Clone, Copy)]
struct Factors {
    values: Tile,
    /// The exponent fields of both halves of the tile, in 16 bits each.
    fields: Words,
}

/// A product that can be computed this way.
pub(super) struct VectorProduct {
    factor: Format,
    sum: Format,
    tiles: Vec<TileProduct>,
}

/// The registers that give one tile of the result.
struct TileProduct {
    result: Vec<Slot>,
    addend: Vec<Slot>,
    /// Each along `k`.
    down: Vec<Slot>,
    across: Vec<Slot>,
}

impl VectorProduct {
    pub fn new(product: &Product, [result, a, b, c]: [&Fragment; 4]) -> Option<Self> {
        let [Element::Float(sum), Element::Float(factor), ..] = product.fragments.map(|part| part.element)
        else {
            return None;
        };
        let alike =
            |one: usize, other: usize| product.fragments[one].element == product.fragments[other].element;
        let is_plain = product.sparse.is_none() && !product.saturates && !product.in_quads();
        // Two registers along `k` are as much as a tensor core sums at once.
        if !(is_plain && alike(0, 3) && alike(1, 2) && factor.width > 8 && a.tiles()[1] <= 2) {
            return None;
        }
        let (down, across) = if result.is_transposed() { (b, a) } else { (a, b) };
        let line = |factor: &Fragment, y| (0..factor.tiles()[1]).map(|x| factor.tile(y, x)[0]).collect();
        let [rows, columns] = result.tiles();
        let tiles =
            (0..rows * columns).map(|tile| (tile / columns, tile % columns)).map(|(y, x)| TileProduct {
                result: result.tile(y, x).to_vec(),
                addend: c.tile(y, x).to_vec(),
                down: line(down, y),
                across: line(across, x),
            });
        Some(Self { factor, sum, tiles: tiles.collect() })
    }

    /// Computes the product for all lanes, or leaves the registers alone and says false.
    #[target_feature(enable = "avx2,f16c")]
    pub fn run(&self, registers: &mut Registers) -> bool {
        let mut results = [[[_mm256_setzero_ps(); 4]; 2]; MAX_TILES];
        for (tile, sums) in self.tiles.iter().zip(&mut results) {
            *sums = unpack(registers, &tile.addend, self.sum);
            let factors = |slots: &[Slot]| factors(unpack(registers, slots, self.factor), self.factor);
            let is_moderate = if self.factor.width == 16 && tile.down.len() == 2 {
                let (down, across) = (&tile.down, &tile.across);
                let across = [transposed(&factors(&across[..1])), transposed(&factors(&across[1..]))];
                accumulate(&[factors(&down[..1]), factors(&down[1..])], &across, sums, self.sum)
            } else {
                accumulate(&[factors(&tile.down)], &[transposed(&factors(&tile.across))], sums, self.sum)
            };
            if !is_moderate {
                return false;
            }
        }
        for (tile, sums) in self.tiles.iter().zip(&results) {
            match tile.result[..] {
                [pairs] => registers.set_words(pairs, &cast(to_halves(sums))),
                _ => tile
                    .result
                    .iter()
                    .zip(sums)
                    .for_each(|(&slot, sums)| registers.set_words(slot, cast_ref(sums))),
            }
        }
        true
    }
}

/// A tile from one register of pairs, or from one or two of wider elements.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn unpack(registers: &Registers, slots: &[Slot], format: Format) -> Tile {
    let words = |slot| cast::<[u32; WARP_SIZE], Words>(registers.words(slot));
    let (first, mut tile) = (words(slots[0]), [[_mm256_setzero_ps(); 4]; 2]);
    // The bits of a single that the format has.
    let kept = _mm256_set1_epi32(-1 << (23 - format.mantissa_bits));
    let cut = |words| _mm256_castsi256_ps(_mm256_and_si256(words, kept));
    if format == Format::F16 {
        let apart = cast([[0_u8, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15]; 2]);
        for part in 0..4 {
            let sorted = _mm256_permute4x64_epi64::<0b1101_1000>(_mm256_shuffle_epi8(first[part], apart));
            tile[0][part] = _mm256_cvtph_ps(_mm256_castsi256_si128(sorted));
            tile[1][part] = _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(sorted));
        }
    } else if format == Format::BF16 {
        for part in 0..4 {
            (tile[0][part], tile[1][part]) = (cut(_mm256_slli_epi32::<16>(first[part])), cut(first[part]));
        }
    } else {
        let second = slots.get(1).map_or([_mm256_setzero_si256(); 4], |&slot| words(slot));
        for part in 0..4 {
            (tile[0][part], tile[1][part]) = (cut(first[part]), cut(second[part]));
        }
    }
    tile
}

/// The field of a single with a format's least normal exponent, which its subnormals count as.
fn least_field(format: Format) -> i32 {
    format.least_exponent() as i32 + 127
}

#[inline]
#[target_feature(enable = "avx2")]
fn factors(values: Tile, format: Format) -> Factors {
    let (all, mut fields) = (_mm256_set1_epi16, [_mm256_setzero_si256(); 4]);
    let uppers = |low, high| _mm256_blend_epi16::<0xaa>(_mm256_srli_epi32::<16>(low), high);
    let is_zero = |values| _mm256_castps_si256(_mm256_cmp_ps::<_CMP_EQ_OQ>(values, _mm256_setzero_ps()));
    for (part, fields) in fields.iter_mut().enumerate() {
        let (low, high) = (values[0][part], values[1][part]);
        let stored = uppers(_mm256_castps_si256(low), _mm256_castps_si256(high));
        let stored = _mm256_and_si256(_mm256_srli_epi16::<7>(stored), all(255));
        let wild = _mm256_and_si256(_mm256_cmpeq_epi16(stored, all(255)), all(WILD));
        let field = _mm256_max_epi16(_mm256_max_epi16(stored, all(least_field(format) as i16)), wild);
        *fields = _mm256_blendv_epi8(field, all(ZERO), uppers(is_zero(low), is_zero(high)));
    }
    Factors { values, fields }
}

/// Makes each vector hold one step along `k` of all eight lines: the even ones, and then the odd.
#[inline]
#[target_feature(enable = "avx2")]
fn transposed(factors: &Factors) -> Factors {
    let turn = |[a, b, c, d]: [__m256; 4]| {
        let (low, high) = (
            [_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)],
            [_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)],
        );
        let (first, second) = (
            |[x, y]: [__m256; 2]| _mm256_shuffle_ps::<0x44>(x, y),
            |[x, y]: [__m256; 2]| _mm256_shuffle_ps::<0xee>(x, y),
        );
        [first(low), second(low), first(high), second(high)]
    };
    Factors {
        values: [turn(factors.values[0]), turn(factors.values[1])],
        fields: cast(turn(cast(factors.fields))),
    }
}

/// Adds the products to a tile of sums, which are left rounded to odd if they are to become halves.
#[inline(never)]
#[target_feature(enable = "avx2")]
fn accumulate<const N: usize>(
    down: &[Factors; N],
    across: &[Factors; N],
    sums: &mut Tile,
    format: Format,
) -> bool {
    let (all, mut immoderate) = (_mm256_set1_epi32, _mm256_setzero_si256());
    let power = |field| _mm256_castsi256_ps(_mm256_slli_epi32::<23>(field));
    let [even, odd]: &mut [[__m128; 8]; 2] = bytemuck::cast_mut(sums);
    for row in 0..8 {
        let mut top = _mm256_set1_epi16(2 * ZERO);
        for (down, across) in down.iter().zip(across) {
            for (&own, &others) in cast_ref::<_, [[i32; 4]; 8]>(&down.fields)[row].iter().zip(&across.fields)
            {
                top = _mm256_max_epi16(top, _mm256_add_epi16(all(own), others));
            }
        }
        let top = _mm256_srai_epi32::<16>(_mm256_max_epi16(top, _mm256_slli_epi32::<16>(top)));
        let addend = _mm256_set_m128(odd[row], even[row]);
        let magnitude = _mm256_slli_epi32::<1>(_mm256_castps_si256(addend));
        let field = _mm256_max_epi32(_mm256_srli_epi32::<24>(magnitude), all(least_field(format)));
        let field = _mm256_blendv_epi8(field, all(ZERO.into()), _mm256_cmpeq_epi32(magnitude, all(0)));
        let top = _mm256_max_epi32(_mm256_sub_epi32(top, all(127)), field);

        let raised = _mm256_max_epi32(top, all(least_top(format) as i32 + 127));
        let moderate = _mm256_min_epi32(_mm256_max_epi32(raised, all(MODERATE[0])), all(MODERATE[1]));
        let has_terms = _mm256_cmpgt_epi32(top, all(i32::from(ZERO) / 2));
        immoderate =
            _mm256_or_si256(immoderate, _mm256_and_si256(_mm256_xor_si256(raised, moderate), has_terms));
        let to_units = power(_mm256_sub_epi32(all(2 * 127 + ALIGNED_BITS), moderate));
        let units = |term| _mm256_cvttps_epi32(_mm256_mul_ps(term, to_units));

        // Sixteen products fit in 32 bits, and the addend may not.
        let mut products = all(0);
        for (down, across) in down.iter().zip(across) {
            for (own, others) in cast_ref::<_, [[[f32; 4]; 8]; 2]>(&down.values).iter().zip(&across.values) {
                for (&own, &others) in own[row].iter().zip(others) {
                    products = _mm256_add_epi32(products, units(_mm256_mul_ps(_mm256_set1_ps(own), others)));
                }
            }
        }
        let unit = power(_mm256_sub_epi32(moderate, all(ALIGNED_BITS)));
        [even[row], odd[row]] = cast(_mm256_mul_ps(truncated_sum(products, units(addend), format), unit));
    }
    _mm256_testz_si256(immoderate, immoderate) != 0
}

/// `a + b` as singles. For a narrower format the last bit says whether any was lost.
#[inline]
#[target_feature(enable = "avx2")]
fn truncated_sum(a: __m256i, b: __m256i, format: Format) -> __m256 {
    const LOST: i64 = (1 << 29) - 1;
    let (lost, sticky) =
        (_mm256_set1_epi64x(LOST), _mm256_set1_epi64x(if format == Format::F32 { 0 } else { LOST }));
    let half = |a, b| {
        let exact = _mm256_castpd_si256(_mm256_add_pd(_mm256_cvtepi32_pd(a), _mm256_cvtepi32_pd(b)));
        let marked = _mm256_or_si256(exact, _mm256_add_epi64(_mm256_and_si256(exact, lost), sticky));
        _mm256_cvtpd_ps(_mm256_castsi256_pd(_mm256_andnot_si256(lost, marked)))
    };
    let (a, b): ([__m128i; 2], [__m128i; 2]) = (cast(a), cast(b));
    _mm256_set_m128(half(a[1], b[1]), half(a[0], b[0]))
}

/// A tile as the nearest pairs of halves. Zero is never negative.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn to_halves(sums: &Tile) -> Words {
    let nearest = |sums| _mm256_cvtepu16_epi32(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(sums));
    let mut words = [_mm256_setzero_si256(); 4];
    for (part, words) in words.iter_mut().enumerate() {
        let pairs = _mm256_or_si256(nearest(sums[0][part]), _mm256_slli_epi32::<16>(nearest(sums[1][part])));
        *words = _mm256_andnot_si256(_mm256_cmpeq_epi16(pairs, _mm256_set1_epi16(i16::MIN)), pairs);
    }
    words
}
