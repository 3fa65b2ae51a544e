//! Moving matrices between memory and fragments.

use warpreel_formats::trace::{Space, WARP_SIZE, lanes};

use super::fragment::{Fragment, field};
use crate::ir;
use crate::isa::Emitter;
use crate::run::registers::{Values, each_lane};

/// The most bytes that a lane moves.
const SHARE_BYTES: usize = 32;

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
    let ([base, stride], stored_length) = (e.sources_from(0), if transposed { lines } else { length });
    // The index in the fragment's matrix of each element in memory.
    let cells: Vec<usize> = (0..lines * length)
        .map(|at| if transposed { at % lines * length + at / lines } else { at })
        .collect();
    e.warp(move |machine| {
        let (bases, strides) = (machine.get(base), machine.get(stride));
        let addresses: Values = each_lane(|lane| {
            let (line, position) = (lane * share / stored_length, lane * share % stored_length);
            bases[lane].wrapping_add((line as u64 * strides[lane] + position as u64) * bits as u64 / 8)
        });
        let mut matrix = if stores { fragment.gather(machine) } else { vec![0; cells.len()] };
        for lane in lanes(machine.executed) {
            let own = cells[lane * share..][..share].iter().zip((0..).step_by(bits));
            let mut words = [0u64; SHARE_BYTES / 8];
            if stores {
                own.for_each(|(&cell, at)| words[at / 64] |= matrix[cell] << (at % 64));
                machine.write(
                    space,
                    lane,
                    addresses[lane],
                    &bytemuck::bytes_of(&words)[..share * bits / 8],
                )?;
            } else {
                machine.read(
                    space,
                    lane,
                    addresses[lane],
                    &mut bytemuck::bytes_of_mut(&mut words)[..share * bits / 8],
                )?;
                own.for_each(|(&cell, at)| matrix[cell] = field(words[at / 64], at % 64, bits));
            }
        }
        machine.record_access(space, &addresses);
        if !stores {
            fragment.scatter(machine, &matrix);
        }
        Ok(())
    });
}

/// An 8 by 8 matrix of 16-bit elements, as the words of its fragment: lane `i` has word `i`.
type Tile = [u32; WARP_SIZE];

fn transposed(tile: &Tile) -> Tile {
    let element = |row: usize, column: usize| tile[4 * row + column / 2] >> (16 * (column % 2)) & 0xffff;
    each_lane(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
}

/// `ldmatrix` and `stmatrix`. Each lane names a row of 16 bytes; those left over repeat the first ones
/// in the trace.
pub(super) fn transfer_tiles(e: &mut Emitter, space: Option<Space>, stores: bool, transposes: bool) {
    let (rows, slots) = (e.source(0), if stores { e.sources(1..) } else { e.results() });
    e.warp(move |machine| {
        let (named, executed) = (machine.get(rows), machine.executed);
        let oriented = |tile: Tile| if transposes { transposed(&tile) } else { tile };
        for (index, &slot) in slots.iter().enumerate() {
            let mut tile = if stores {
                oriented(executing_words(&machine.get(slot), executed))
            } else {
                Tile::default()
            };
            for (lane, row) in
                (8 * index..).zip(tile.chunks_mut(4)).filter(|(lane, _)| executed >> lane & 1 != 0)
            {
                if stores {
                    machine.write(space, lane, named[lane], bytemuck::cast_slice(row))?;
                } else {
                    machine.read(space, lane, named[lane], bytemuck::cast_slice_mut(row))?;
                }
            }
            if !stores {
                machine.set(slot, &oriented(tile).map(u64::from));
            }
        }
        let namer = |lane: usize| {
            Some(lane % (8 * slots.len())).filter(|namer| executed >> namer & 1 != 0).unwrap_or(lane)
        };
        machine.record_access(space, &each_lane(|lane| named[namer(lane)]));
        Ok(())
    });
}

fn executing_words(values: &Values, executed: u32) -> Tile {
    each_lane(|lane| if executed >> lane & 1 != 0 { values[lane] as u32 } else { 0 })
}

/// `movmatrix`
pub(super) fn transpose(e: &mut Emitter) {
    let (result, [source]) = e.signature();
    e.warp(move |machine| {
        let tile = executing_words(&machine.get(source), machine.executed);
        machine.set(result, &transposed(&tile).map(u64::from));
        Ok(())
    });
}
