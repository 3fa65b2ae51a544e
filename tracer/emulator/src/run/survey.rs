//! The pattern of a warp's addresses, found in one pass over the register that holds them.

use warpreel_formats::trace::{LaneMask, WARP_SIZE};

use super::registers::{Row, Width};

/// Each executing lane's distance from the first one, and 0 for the others.
pub(super) type Offsets = [i32; WARP_SIZE];

/// How far from the first lane the others may be. Beyond that, lanes go one by one.
const REACH: i32 = 1 << 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Survey {
    /// The distance from one lane to the next, if it is constant and the first two lanes show it.
    pub stride: Option<i32>,
    /// The least and the greatest offset.
    pub low: i32,
    pub high: i32,
    /// Has a low bit set if any offset has.
    pub bits: i32,
}

/// A register of addresses, and the lanes that use theirs.
#[derive(Clone, Copy)]
pub(super) struct Bases {
    pub row: *const Row,
    pub width: Width,
    pub executed: LaneMask,
}

impl Bases {
    #[inline(always)]
    pub fn first_lane(self) -> usize {
        self.executed.trailing_zeros() as usize % WARP_SIZE
    }

    /// # Safety
    ///
    /// The row must be valid and as wide as `width`, here and below.
    #[inline(always)]
    pub unsafe fn lane(self, lane: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self.width {
                Width::Narrow => self.row.cast::<u32>().add(lane % WARP_SIZE).read().into(),
                _ => self.row.cast::<u64>().add(lane % WARP_SIZE).read(),
            }
        }
    }

    /// The distance between the first lane and its neighbour; 0 if that does not execute.
    #[inline(always)]
    unsafe fn first_step(self) -> i32 {
        let first = self.first_lane();
        // SAFETY: the caller's promise.
        let step = unsafe { self.lane(first + 1).wrapping_sub(self.lane(first)) as i32 };
        if self.executed >> first & 2 == 0 { 0 } else { step }
    }

    /// The survey of lanes that are `stride` apart.
    #[inline(always)]
    fn strided(self, stride: i32) -> Option<Survey> {
        let last = i64::from(stride) * i64::from(self.executed.ilog2() - self.first_lane() as u32);
        let last = i32::try_from(last).ok()?;
        Survey { stride: Some(stride), low: last.min(0), high: last.max(0), bits: stride }.within_reach()
    }
}

impl Survey {
    #[inline(always)]
    fn within_reach(self) -> Option<Self> {
        (-REACH < self.low && self.high < REACH).then_some(self)
    }
}

/// Fills `offsets` and describes them, unless some lane is out of reach.
///
/// # Safety
///
/// As for [`Bases::lane`].
pub(super) unsafe fn portable(bases: Bases, offsets: &mut Offsets) -> Option<Survey> {
    let first = bases.first_lane();
    // SAFETY: the caller's promise, here and in the loop.
    let (leader, stride) = unsafe { (bases.lane(first), bases.first_step()) };
    let (mut survey, mut is_strided) = (Survey { stride: None, low: 0, high: 0, bits: 0 }, true);
    *offsets = [0; WARP_SIZE];
    for lane in warpreel_formats::trace::lanes(bases.executed) {
        // SAFETY: as above.
        let distance = unsafe { bases.lane(lane) }.wrapping_sub(leader);
        let offset =
            if bases.width == Width::Narrow { distance as i32 } else { (distance as i64).try_into().ok()? };
        is_strided &= offset == stride.wrapping_mul((lane - first) as i32);
        survey = Survey {
            stride: None,
            low: survey.low.min(offset),
            high: survey.high.max(offset),
            bits: survey.bits | offset,
        };
        offsets[lane] = offset;
    }
    if is_strided { bases.strided(stride) } else { survey.within_reach() }
}

/// [`portable`] with AVX2, which compilers do not find by themselves.
///
/// # Safety
///
/// As for [`portable`], and the processor must have AVX2.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) unsafe fn avx2(bases: Bases, offsets: &mut Offsets) -> Option<Survey> {
    use std::arch::x86_64::*;
    /// Folds the eight words of a vector with a function on four.
    macro_rules! fold {
        ($vectors:ident, $wide:ident, $narrow:ident) => {{
            let all = $wide($wide($vectors[0], $vectors[1]), $wide($vectors[2], $vectors[3]));
            let half = $narrow(_mm256_castsi256_si128(all), _mm256_extracti128_si256::<1>(all));
            let quarter = $narrow(half, _mm_shuffle_epi32::<0b1110>(half));
            _mm_cvtsi128_si32($narrow(quarter, _mm_shuffle_epi32::<1>(quarter)))
        }};
    }
    // SAFETY: the caller's promise. A narrow row is four vectors, and a wide one eight.
    unsafe {
        let (first, row) = (bases.first_lane(), bases.row.cast::<__m256i>());
        let (leader, stride) = (bases.lane(first), bases.first_step());
        let keep: [__m256i; 4] = std::mem::transmute(warpreel_formats::trace::lane_flags(bases.executed));
        let (mut near, mut far) = ([_mm256_setzero_si256(); 4], _mm256_setzero_si256());
        if bases.width == Width::Narrow {
            for part in 0..4 {
                let distances = _mm256_sub_epi32(row.add(part).read(), _mm256_set1_epi32(leader as i32));
                near[part] = _mm256_and_si256(distances, keep[part]);
            }
        } else {
            for part in 0..4 {
                let leader = _mm256_set1_epi64x(leader as i64);
                let a = _mm256_castsi256_ps(_mm256_sub_epi64(row.add(2 * part).read(), leader));
                let b = _mm256_castsi256_ps(_mm256_sub_epi64(row.add(2 * part + 1).read(), leader));
                // The shuffles work within halves of a vector, and the permutation puts the lanes in order.
                let low = _mm256_castps_si256(_mm256_shuffle_ps::<0b1000_1000>(a, b));
                let high = _mm256_castps_si256(_mm256_shuffle_ps::<0b1101_1101>(a, b));
                let lost = _mm256_permute4x64_epi64::<0b1101_1000>(_mm256_xor_si256(
                    high,
                    _mm256_srai_epi32::<31>(low),
                ));
                far = _mm256_or_si256(far, _mm256_and_si256(lost, keep[part]));
                near[part] = _mm256_and_si256(_mm256_permute4x64_epi64::<0b1101_1000>(low), keep[part]);
            }
            if _mm256_testz_si256(far, far) == 0 {
                return None;
            }
        }
        let from_first =
            _mm256_sub_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(first as i32));
        let (mut expected, mut differing) =
            (_mm256_mullo_epi32(from_first, _mm256_set1_epi32(stride)), _mm256_setzero_si256());
        for part in 0..4 {
            _mm256_storeu_si256(offsets.as_mut_ptr().cast::<__m256i>().add(part), near[part]);
            differing = _mm256_or_si256(
                differing,
                _mm256_xor_si256(near[part], _mm256_and_si256(expected, keep[part])),
            );
            expected = _mm256_add_epi32(expected, _mm256_set1_epi32(stride.wrapping_mul(8)));
        }
        if _mm256_testz_si256(differing, differing) != 0 {
            return bases.strided(stride);
        }
        let (low, high) =
            (fold!(near, _mm256_min_epi32, _mm_min_epi32), fold!(near, _mm256_max_epi32, _mm_max_epi32));
        Survey { stride: None, low, high, bits: fold!(near, _mm256_or_si256, _mm_or_si128) }.within_reach()
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::with_cases(2000)
        })]

        #[test]
        fn vectors_find_what_the_plain_loop_does(
            executed in prop_oneof![Just(u32::MAX), 1_u32.., (1_u32..256).prop_map(|lanes| lanes << 12)],
            (base, stride, scale) in (any::<u64>(), -300_i64..300, 0_u32..30),
            (odd_lane, odd_bit) in (0_usize..64, 0_u32..64),
            width in prop_oneof![Just(Width::Narrow), Just(Width::Wide)],
        ) {
            let oddity = |lane| u64::from(lane == odd_lane) << odd_bit;
            let address = |lane| base.wrapping_add_signed((stride << scale) * lane as i64) ^ oddity(lane);
            let mut rows = [Row::default(); 2];
            match width {
                Width::Narrow => rows[0].0 = std::array::from_fn(|lane| address(lane) as u32),
                _ => *bytemuck::cast_mut::<_, [u64; WARP_SIZE]>(&mut rows) = std::array::from_fn(address),
            }
            let (bases, mut offsets) = (Bases { row: rows.as_ptr(), width, executed }, [[0; WARP_SIZE]; 2]);
            let fastest = if crate::Vectors::Fastest.uses_avx2() { avx2 } else { portable };
            // SAFETY: the rows are wide enough, and the processor has what the function needs.
            let (plain, fast) =
                unsafe { (portable(bases, &mut offsets[0]), fastest(bases, &mut offsets[1])) };
            prop_assert_eq!(plain, fast);
            prop_assert!(plain.is_none() || offsets[0] == offsets[1]);
        }
    }
}
