//! The main loop without tensor cores: each thread sums the outer products of a few rows and a few columns.
//!
//! Shared memory holds two steps of both factors in the wide type, depth after depth. While the threads multiply one,
//! the next is on its way to their registers.

use super::reader::Reader;
use super::{Along, Block, Gemm, Sums, WARP, grid};
use crate::kernels::element::{Address, VECTOR_BYTES};
use crate::kernels::ptx::{Guard, Value};

/// Elements between depths, which spread a transposing store over the banks.
const PADDING: u32 = 4;

/// A warp's lanes along the rows and along the columns. Each of its vector loads then takes one cycle.
const LANES: [u32; 2] = [8, 4];

/// Bytes from one depth of a factor to the next.
fn pitch(kernel: &Gemm, side: usize) -> u32 {
    ([kernel.tile.rows, kernel.tile.columns][side] + PADDING) * kernel.input.wide().bytes()
}

fn stage_bytes(kernel: &Gemm) -> u32 {
    (pitch(kernel, 0) + pitch(kernel, 1)) * kernel.tile.depth
}

pub(super) fn shared_bytes(kernel: &Gemm) -> u32 {
    2 * stage_bytes(kernel)
}

pub(super) fn multiply(block: &Block, each: [u32; 2], slices: u32) {
    let (ptx, kernel, tile) = (block.ptx, block.kernel, block.kernel.tile);
    let (wide, shared) = (kernel.input.wide(), ptx.shared());
    let vector = VECTOR_BYTES / wide.bytes();
    // A thread's rows are vectors that lie one vector of every thread apart, and so are its columns.
    let threads = [tile.rows / each[0], tile.columns / each[1]];
    let warps = [threads[0] / LANES[0], threads[1] / LANES[1]];
    let first = [0, 1].map(|side| {
        let lane = ptx.field(block.thread, [1, LANES[0]][side], LANES[side]);
        let warp = ptx.field(block.thread, [WARP, WARP * warps[0]][side], warps[side]);
        ptx.mad(ptx.mad(warp, LANES[side], lane), vector, 0)
    });
    let (slice, slice_depth) =
        (ptx.field(block.thread, threads[0] * threads[1], slices), tile.depth / slices);
    let place = |side: usize, row: Value, depth: Value| {
        let start = ptx.add(shared, side as u32 * tile.depth * pitch(kernel, 0));
        ptx.mad(row, wide.bytes(), ptx.mad(depth, pitch(kernel, side), start))
    };
    let readers = [0, 1].map(|side| Reader::of_tile(block, side, vector));
    let targets = [0, 1].map(|side| place(side, readers[side].corner[0], readers[side].corner[1]));
    let sources = [0, 1].map(|side| place(side, first[side], ptx.mad(slice, slice_depth, 0)));
    let sums = block.zeros(each[0] * each[1]);

    let (steps, first_depth) = block.steps();
    for (side, reader) in readers.iter().enumerate() {
        deposit(block, side, reader, targets[side], &reader.load(Some(first_depth)));
        reader.advance(Some(first_depth));
    }
    block.synchronize();
    let stage = ptx.variable(0);
    ptx.repeat(|| {
        ptx.assign(steps, ptx.sub(steps, 1));
        let more = ptx.test(steps, "gt", 0);
        let next = readers.each_ref().map(|reader| {
            let load = |address| kernel.input.load_raw(ptx, more.into(), address, reader.length);
            let values: Vec<_> = reader.runs.iter().map(|run| load(run.address())).collect();
            reader.advance(None);
            values
        });
        let sources = sources.map(|source| Address::shared(ptx.add(source, stage)));
        for depth in 0..slice_depth {
            let [rows, columns] = [0, 1].map(|side| {
                let offset = |part| depth * pitch(kernel, side) + part * threads[side] * VECTOR_BYTES;
                let load = |part| wide.load(ptx, Guard::ALWAYS, sources[side].plus(offset(part)), vector);
                (0..each[side] / vector).flat_map(load).collect::<Vec<_>>()
            });
            for (column, index) in grid(each[1], each[0]) {
                // Turning at the end of a column lets neighbouring instructions share an operand.
                let row = if column % 2 == 0 { index } else { each[0] - 1 - index };
                ptx.accumulate(
                    sums[(column * each[0] + row) as usize],
                    rows[row as usize],
                    columns[column as usize],
                );
            }
        }
        ptx.assign(stage, ptx.sub(stage_bytes(kernel).into(), stage));
        for (side, runs) in next.iter().enumerate() {
            let widen = |run: &Vec<Value>| run.iter().map(|&raw| kernel.input.widen(ptx, raw)).collect();
            let values: Vec<_> = runs.iter().map(widen).collect();
            deposit(block, side, &readers[side], ptx.add(targets[side], stage), &values);
        }
        block.synchronize();
        more
    });

    let shared = Sums::of(kernel);
    let start = shared.address(ptx, slice, first[0], first[1]);
    for ((column, part), values) in grid(each[1], each[0] / vector).zip(sums.chunks(vector as usize)) {
        let column = column / vector * threads[1] * vector + column % vector;
        wide.store(ptx, Guard::ALWAYS, start.plus(shared.offset(part * threads[0] * vector, column)), values);
    }
}

/// Puts a thread's runs into a stage, in which `corner` is the address of its reader's corner.
fn deposit(block: &Block, side: usize, reader: &Reader, corner: Value, runs: &[Vec<Value>]) {
    let wide = block.kernel.input.wide();
    for (run, values) in reader.runs.iter().zip(runs) {
        let together = if reader.along == Along::Rows { values.len() } else { 1 };
        for (values, index) in values.chunks(together).zip(0..) {
            let [row, depth] = reader.place_of(run, index);
            let address =
                Address::shared(corner).plus(depth * pitch(block.kernel, side) + row * wide.bytes());
            wide.store(block.ptx, Guard::ALWAYS, address, values);
        }
    }
}
