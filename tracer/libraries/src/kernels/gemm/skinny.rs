//! The main loop for a few columns, as in GEMV and in a language model that generates a token.
//!
//! Each element of A is used so seldom that it goes straight to a register. Threads share the depth among them, so that
//! a narrow product still fills the device.

use std::collections::HashMap;

use super::reader::Reader;
use super::{Along, Block, Sums, grid};
use crate::kernels::ptx::{Guard, Value};

/// A thread takes a square of A with this side at each step.
pub(super) const SQUARE: u32 = 4;

pub(super) fn multiply(block: &Block, slices: u32, sums_rows: bool) {
    let (ptx, kernel, tile) = (block.ptx, block.kernel, block.kernel.tile);
    let groups = tile.rows / SQUARE;
    let (group, slice) = match kernel.layouts[0].along {
        Along::Rows => (ptx.field(block.thread, 1, groups), ptx.field(block.thread, groups, slices)),
        Along::Depth => (ptx.field(block.thread, slices, groups), ptx.field(block.thread, 1, slices)),
    };
    let (row, depth) = (ptx.mad(group, SQUARE, 0), ptx.mad(slice, SQUARE, 0));
    let a = reader(block, 0, [row, depth], SQUARE);
    let b = (!sums_rows).then(|| reader(block, 1, [0.into(), depth], tile.columns));
    let sums = block.zeros(tile.columns * SQUARE);

    let step = |first_depth: Option<Value>| {
        let (left, right) = (elements(&a, first_depth), b.as_ref().map(|b| elements(b, first_depth)));
        for (depth, column) in grid(SQUARE, tile.columns) {
            let factor = right.as_ref().map_or(kernel.input.constant(1.0), |right| right[&[column, depth]]);
            for row in 0..SQUARE {
                ptx.accumulate(sums[(column * SQUARE + row) as usize], left[&[row, depth]], factor);
            }
        }
    };
    let (steps, first_depth) = block.steps();
    step(Some(first_depth));
    ptx.when(ptx.test(steps, "gt", 1), || {
        ptx.repeat(|| {
            step(None);
            ptx.assign(steps, ptx.sub(steps, 1));
            ptx.test(steps, "gt", 1)
        });
    });

    let shared = Sums::of(kernel);
    let first = shared.address(ptx, slice, row, 0.into());
    for (values, column) in sums.chunks(SQUARE as usize).zip(0..) {
        shared.element.store(ptx, Guard::ALWAYS, first.plus(shared.offset(0, column)), values);
    }
}

fn reader<'a>(block: &'a Block<'a>, side: usize, corner: [Value; 2], rows: u32) -> Reader<'a> {
    let layout = block.kernel.layouts[side];
    let [run_rows, run_depth] = match layout.along {
        Along::Rows if layout.aligned && rows.is_multiple_of(SQUARE) => [SQUARE, 1],
        Along::Depth if layout.aligned => [1, SQUARE],
        _ => [1, 1],
    };
    let places = grid(rows / run_rows, SQUARE / run_depth).map(|(i, j)| [i * run_rows, j * run_depth]);
    Reader::at(block, side, run_rows * run_depth, corner, places)
}

/// Reads a step's elements, by row and depth, and moves on.
fn elements(reader: &Reader, first_depth: Option<Value>) -> HashMap<[u32; 2], Value> {
    let mut elements = HashMap::new();
    for (run, values) in reader.runs.iter().zip(reader.load(first_depth)) {
        elements
            .extend(values.into_iter().zip(0..).map(|(value, index)| (reader.place_of(run, index), value)));
    }
    reader.advance(first_depth);
    elements
}
