//! A thread's pointers into one factor, as it walks along the depth.
//!
//! Only the first step needs guards. It takes the part of the depth that is left over by whole steps, and rows beyond
//! the matrix read its last ones, into sums that the epilogue drops.

use super::{Along, Block};
use crate::kernels::element::Address;
use crate::kernels::ptx::{Class, Guard, Value};

/// Neighbouring elements that a thread reads at once.
pub(super) struct Run {
    /// Its row and its depth within the tile, counted from the reader's corner.
    pub place: [u32; 2],
    pointer: Value,
}

impl Run {
    pub(super) fn address(&self) -> Address {
        Address::global(self.pointer)
    }
}

pub(super) struct Reader<'a> {
    block: &'a Block<'a>,
    pub along: Along,
    /// Elements in a run.
    pub length: u32,
    /// The row and the depth within the tile at which this thread starts.
    pub corner: [Value; 2],
    pub runs: Vec<Run>,
    /// Bytes from one depth to the next, and from one step to the next.
    depth_stride: Value,
    step_stride: Value,
}

impl<'a> Reader<'a> {
    /// Reads runs of `length` at these places in factor `side`, which is 0 for A and 1 for B.
    pub(super) fn at(
        block: &'a Block<'a>,
        side: usize,
        length: u32,
        corner: [Value; 2],
        places: impl Iterator<Item = [u32; 2]>,
    ) -> Self {
        let (ptx, name, along) = (block.ptx, ["a", "b"][side], block.kernel.layouts[side].along);
        let line = ptx.parameter(&format!("{name}_line_stride"), Class::B64);
        let element = Value::from(block.kernel.input.bytes());
        let (row_stride, depth_stride, run_rows) =
            if along == Along::Rows { (element, line, length) } else { (line, element, 1) };
        let start = ptx.offset(block.matrix(name), corner[1], depth_stride);
        let (first_row, last_row) =
            (ptx.add(block.origin[side], corner[0]), ptx.sub(block.extents[side], run_rows));
        let run = |place: [u32; 2]| {
            let row = ptx.offset(start, ptx.min(ptx.add(first_row, place[0]), last_row), row_stride);
            Run { place, pointer: if place[1] == 0 { row } else { ptx.offset(row, place[1], depth_stride) } }
        };
        let runs = places.map(run).collect();
        let step_stride = ptx.offset(0, block.kernel.tile.depth, depth_stride);
        Self { block, along, length, corner, runs, depth_stride, step_stride }
    }

    /// Shares the whole tile of a factor among the threads, neighbours reading neighbouring runs. A run has `vector`
    /// elements if the factor is aligned. Threads beyond a small tile repeat the work of others.
    pub(super) fn of_tile(block: &'a Block<'a>, side: usize, vector: u32) -> Self {
        let (ptx, tile, layout) = (block.ptx, block.kernel.tile, block.kernel.layouts[side]);
        let length = if layout.aligned { vector } else { 1 };
        // From row and depth to place in a line and line, and back.
        fn turn<T>(along: Along, [first, second]: [T; 2]) -> [T; 2] {
            if along == Along::Rows { [first, second] } else { [second, first] }
        }
        let [line_length, lines] = turn(layout.along, [[tile.rows, tile.columns][side], tile.depth]);
        let runs_in_line = line_length / length;
        let lines_at_once = (tile.workers() / runs_in_line).min(lines);
        let in_line = ptx.mad(ptx.field(block.thread, 1, runs_in_line), length, 0);
        let corner = turn(layout.along, [in_line, ptx.field(block.thread, runs_in_line, lines_at_once)]);
        let places = (0..lines).step_by(lines_at_once as usize).map(|line| turn(layout.along, [0, line]));
        Self::at(block, side, length, corner, places)
    }

    /// Whether a run lies within a first step of this depth.
    pub(super) fn within(&self, run: &Run, depth: Value) -> Guard {
        let ptx = self.block.ptx;
        ptx.test(ptx.add(self.corner[1], run.place[1]), "lt", depth).into()
    }

    /// Reads every run in the wide type. A first step, whose depth is given, reads zeros beyond it.
    pub(super) fn load(&self, first_depth: Option<Value>) -> Vec<Vec<Value>> {
        let guard = |run| first_depth.map_or(Guard::ALWAYS, |depth| self.within(run, depth));
        let load = |run| self.block.kernel.input.load(self.block.ptx, guard(run), run.address(), self.length);
        self.runs.iter().map(load).collect()
    }

    /// The row and the depth of one element of a run, counted from the corner.
    pub(super) fn place_of(&self, run: &Run, element: u32) -> [u32; 2] {
        let [row, depth] = run.place;
        if self.along == Along::Rows { [row + element, depth] } else { [row, depth + element] }
    }

    /// Moves past a whole step, or past a first step whose depth is given.
    pub(super) fn advance(&self, first_depth: Option<Value>) {
        let ptx = self.block.ptx;
        let stride = first_depth.map_or(self.step_stride, |depth| ptx.offset(0, depth, self.depth_stride));
        self.runs.iter().for_each(|run| ptx.advance(run.pointer, stride));
    }
}
