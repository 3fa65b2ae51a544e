//! Moving matrices between memory and fragments.

use warpreel_formats::trace::{Space, WARP_SIZE};
use warpreel_ptx::Type;

use super::fragment::Fragment;
use crate::ir;
use crate::isa::Emitter;
use crate::run::Machine;
use crate::run::pieces::Pieces;
use crate::run::registers::{ALL_LANES, Slot, blend, each_lane};

/// The most bytes that a lane moves.
const SHARE_BYTES: usize = 32;
/// The bytes of a row of a tile.
const ROW_BYTES: usize = 16;

/// `wmma.load` and `wmma.store`. Lane `i` moves the `i`-th 32nd of the matrix, in the order of memory.
pub(super) fn transfer_matrix(
    e: &mut Emitter,
    layout: ir::Fragment,
    space: Option<Space>,
    stores: bool,
    transposed: bool,
) {
    let fragment = Fragment::new(layout, if stores { e.sources(2..) } else { e.results() });
    let ((lines, length), share, bits) = (layout.lines(), layout.share(), layout.element.bits());
    let stored_length = if transposed { lines } else { length };
    let words =
        Word::all(&fragment, bits, |at| if transposed { at % length * lines + at / length } else { at });

    let ([base, stride], addresses) = (e.sources_from(0), e.temporary(Type::U64));
    let [line, position] = [|at, length| at / length, |at, length| at % length]
        .map(|part: fn(usize, usize) -> usize| each_lane(|lane| part(lane * share, stored_length) as u64));
    e.vector_warp(
        #[inline(always)]
        move |machine| {
            let (bases, strides, shift) = (machine.get(base), machine.get(stride), bits.ilog2());
            let start = |lane: usize| (line[lane] * strides[lane] + position[lane]) << shift >> 3;
            machine.set(addresses, &each_lane(|lane| bases[lane].wrapping_add(start(lane))));
            Ok(())
        },
    );
    let pieces = Pieces::new(e.vectors(), e.access_at(addresses, space, (share * bits / 8) as u64));
    e.vector_warp(
        #[inline(always)]
        move |machine| {
            let mut matrix = [0; SHARE_BYTES * WARP_SIZE];
            if stores {
                words.iter().rev().for_each(|word| word.store(machine, &mut matrix));
                return pieces.write(machine, &matrix, WARP_SIZE);
            }
            pieces.read(machine, &mut matrix, WARP_SIZE)?;
            for word in &words {
                word.load(machine, &matrix);
            }
            Ok(())
        },
    );
}

/// A matrix as memory has it, without the gaps between its lines.
type Packed = [u8; SHARE_BYTES * WARP_SIZE];

/// A register of a fragment, and where its bytes are in the [`Packed`] matrix.
struct Word {
    slot: Slot,
    /// For each of its equal parts, the lowest first, each lane's offset.
    offsets: Vec<[u16; WARP_SIZE]>,
}

impl Word {
    /// `stored` gives an element's position in memory from that in its matrix.
    fn all(fragment: &Fragment, bits: usize, stored: impl Fn(usize) -> usize) -> Vec<Self> {
        let word = |(&slot, cells): (&Slot, &[[u16; WARP_SIZE]])| {
            let at = |element: usize, lane: usize| stored(cells[element][lane].into());
            let is_whole = bits < 8 || (0..cells.len()).all(|element| at(element, 0) == at(0, 0) + element);
            let parts = 0..if is_whole { 1 } else { cells.len() };
            Self {
                slot,
                offsets: parts.map(|part| each_lane(|lane| (at(part, lane) * bits / 8) as u16)).collect(),
            }
        };
        fragment.registers().map(word).collect()
    }

    fn part_bytes(&self) -> usize {
        self.slot.ty().bytes() as usize / self.offsets.len()
    }

    #[inline(always)]
    fn load(&self, machine: &mut Machine, matrix: &Packed) {
        let (halves, words): (&[[u8; 2]], &[[u8; 4]]) = (matrix.as_chunks().0, matrix.as_chunks().0);
        let half =
            |offset: u16| u32::from(u16::from_le_bytes(halves[usize::from(offset / 2) % halves.len()]));
        let values = match (self.part_bytes(), &self.offsets[..]) {
            (4, [at]) => each_lane(|lane| u32::from_le_bytes(words[usize::from(at[lane] / 4) % words.len()])),
            (2, [low, high]) => each_lane(|lane| half(low[lane]) | half(high[lane]) << 16),
            (bytes, parts) => {
                let own = |lane: usize| parts.iter().flat_map(move |at| &matrix[at[lane].into()..][..bytes]);
                let value = |lane| own(lane).rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
                return machine.set(self.slot, &each_lane(value));
            }
        };
        set_words(machine, self.slot, &values);
    }

    fn store(&self, machine: &Machine, matrix: &mut Packed) {
        let (values, bytes) = (machine.get(self.slot), self.part_bytes());
        for (part, offsets) in self.offsets.iter().enumerate() {
            for lane in machine.lanes() {
                matrix[offsets[lane].into()..][..bytes]
                    .copy_from_slice(&values[lane].to_le_bytes()[part * bytes..][..bytes]);
            }
        }
    }
}

/// An 8 by 8 matrix of 16-bit elements, as the words of its fragment: lane `i` has word `i`.
type Tile = [u32; WARP_SIZE];

#[inline(always)]
fn transposed(tile: &Tile) -> Tile {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_unpackhi_epi16, _mm_unpacklo_epi16};
        let mut rows: [__m128i; 8] = bytemuck::cast(*tile);
        // Each round interleaves the two halves, which moves one bit of an element's row to its column.
        for _ in 0..3 {
            let before = rows;
            for pair in 0..4 {
                let (upper, lower) = (before[pair], before[pair + 4]);
                // SAFETY: every x86-64 has SSE2.
                unsafe {
                    (rows[2 * pair], rows[2 * pair + 1]) =
                        (_mm_unpacklo_epi16(upper, lower), _mm_unpackhi_epi16(upper, lower))
                };
            }
        }
        bytemuck::cast(rows)
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        let element = |row: usize, column: usize| tile[4 * row + column / 2] >> (16 * (column % 2)) & 0xffff;
        each_lane(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
    }
}

/// `ldmatrix` and `stmatrix`. Each lane names a row; those left over repeat the first ones in the trace.
pub(super) fn transfer_tiles(e: &mut Emitter, space: Option<Space>, stores: bool, transposes: bool) {
    let slots = if stores { e.sources(1..) } else { e.results() };
    let rows = 8 * slots.len();
    let access = if rows == WARP_SIZE {
        e.access(0, space, ROW_BYTES as u64)
    } else {
        let (named, repeated) = (e.source(0), e.temporary(Type::U64));
        e.vector_warp(
            #[inline(always)]
            move |machine| {
                let (named, executed) = (machine.get(named), machine.executed);
                let namer = |lane: usize| Some(lane & (rows - 1)).filter(|namer| executed >> namer & 1 != 0);
                machine.set(repeated, &each_lane(|lane| named[namer(lane).unwrap_or(lane)]));
                Ok(())
            },
        );
        e.access_at(repeated, space, ROW_BYTES as u64)
    };
    let pieces = Pieces::new(e.vectors(), access);
    e.vector_warp(
        #[inline(always)]
        move |machine| {
            let mut tiles = [Tile::default(); 4];
            if stores {
                for (tile, &slot) in tiles.iter_mut().zip(&slots) {
                    let words = executing_words(machine, slot);
                    *tile = if transposes { transposed(&words) } else { words };
                }
                return pieces.write(machine, bytemuck::cast_slice(&tiles), rows);
            }
            pieces.read(machine, bytemuck::cast_slice_mut(&mut tiles), rows)?;
            for (tile, &slot) in tiles.iter().zip(&slots) {
                set_words(machine, slot, &if transposes { transposed(tile) } else { *tile });
            }
            Ok(())
        },
    );
}

/// A 32-bit slot, with zeros in the lanes that do not execute.
#[inline(always)]
fn executing_words(machine: &Machine, slot: Slot) -> Tile {
    let mut words = Tile::default();
    // SAFETY: the array is a whole row.
    unsafe { blend(&raw mut words, machine.executed, &machine.registers.words(slot)) };
    words
}

#[inline(always)]
fn set_words(machine: &mut Machine, slot: Slot, words: &Tile) {
    if machine.executed == ALL_LANES {
        machine.registers.set_words(slot, words);
    } else {
        machine.set(slot, &words.map(u64::from));
    }
}

/// `movmatrix`
pub(super) fn transpose(e: &mut Emitter) {
    let (result, [source]) = e.signature();
    e.warp(move |machine| {
        set_words(machine, result, &transposed(&executing_words(machine, source)));
        Ok(())
    });
}
