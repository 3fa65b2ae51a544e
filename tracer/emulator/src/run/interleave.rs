//! Vector accesses of a whole warp. Memory has each lane's words side by side, and a register has one word of
//! every lane, so four lanes at a time are transposed.

use warpreel_formats::trace::WARP_SIZE;

use super::survey::Offsets;

type Square = [[u32; 4]; 4];

#[inline(always)]
fn transposed(square: Square) -> Square {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::*;
        let [a, b, c, d]: [__m128i; 4] = bytemuck::cast(square);
        // SAFETY: every x86-64 has SSE2.
        unsafe {
            let (low, high) = (_mm_unpacklo_epi32, _mm_unpackhi_epi32);
            let [ab, cd, later_ab, later_cd] = [low(a, b), low(c, d), high(a, b), high(c, d)];
            let (low, high) = (_mm_unpacklo_epi64, _mm_unpackhi_epi64);
            bytemuck::cast([low(ab, cd), high(ab, cd), low(later_ab, later_cd), high(later_ab, later_cd)])
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::array::from_fn(|word| square.map(|lane| lane[word]))
}

/// Loads `N` words a lane, at most four, into as many rows.
///
/// # Safety
///
/// The words at each offset from `first` must be valid for reads, and the rows for writes.
#[inline(always)]
pub(super) unsafe fn gather<const N: usize>(first: *const u8, offsets: &Offsets, rows: [*mut u8; N]) {
    for lane in (0..WARP_SIZE).step_by(4) {
        let mut square = Square::default();
        // SAFETY: the caller's promise.
        unsafe {
            for (words, &offset) in square.iter_mut().zip(&offsets[lane..]) {
                words[..N]
                    .copy_from_slice(&first.offset(offset as isize).cast::<[u32; N]>().read_unaligned());
            }
            for (row, words) in rows.into_iter().zip(transposed(square)) {
                row.add(4 * lane).cast::<[u32; 4]>().write(words);
            }
        }
    }
}

/// The opposite of [`gather`]. The last lane wins where several store to one place.
///
/// # Safety
///
/// As for [`gather`], with reads and writes exchanged.
#[inline(always)]
pub(super) unsafe fn scatter<const N: usize>(first: *mut u8, offsets: &Offsets, rows: [*mut u8; N]) {
    for lane in (0..WARP_SIZE).step_by(4) {
        let mut square = Square::default();
        // SAFETY: the caller's promise.
        unsafe {
            for (words, row) in square.iter_mut().zip(rows) {
                *words = row.add(4 * lane).cast::<[u32; 4]>().read();
            }
            for (words, &offset) in transposed(square).iter().zip(&offsets[lane..]) {
                first.offset(offset as isize).copy_from_nonoverlapping(words.as_ptr().cast(), 4 * N);
            }
        }
    }
}
