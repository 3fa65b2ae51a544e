//! The main loop on a warp's tensor core.
//!
//! Shared memory holds three steps of both factors, in the order that they have in global memory. A *unit* is the 8 rows
//! and few depths that one register of each lane holds; every shape of `mma` takes a few of them. Volta has no such
//! shapes, and goes through `wmma`.

use std::collections::HashMap;

use super::reader::Reader;
use super::{Along, Block, Gemm, Sums, WARP, grid};
use crate::kernels::element::{Address, Element, VECTOR_BYTES};
use crate::kernels::ptx::{Class, Guard, Value, emit, list};

const STAGES: u32 = 3;
const UNIT_ROWS: u32 = 8;
/// The first capability with `cp.async`, and with a depth of 16.
const AMPERE: u32 = 80;
const VOLTA: u32 = 70;

fn unit_depth(element: Element) -> u32 {
    if element.bytes() == 2 { 8 } else { 4 }
}

/// One factor's part of a stage.
#[derive(Clone, Copy)]
struct Panel {
    along: Along,
    /// Bytes from one row to the next, and from one depth to the next.
    strides: [u32; 2],
    bytes: u32,
}

impl Panel {
    /// Lines are padded so that a unit lies in all the banks.
    fn of(kernel: &Gemm, side: usize) -> Self {
        let (rows, depth) = ([kernel.tile.rows, kernel.tile.columns][side], kernel.tile.depth);
        let (along, element) = (kernel.layouts[side].along, kernel.input.bytes());
        if along == Along::Depth {
            let pitch = (depth + unit_depth(kernel.input)) * element;
            Self { along, strides: [pitch, element], bytes: rows * pitch }
        } else {
            let pitch = rows * element + (UNIT_ROWS * element).min(2 * VECTOR_BYTES);
            Self { along, strides: [element, pitch], bytes: depth * pitch }
        }
    }

    fn offset(&self, [row, depth]: [u32; 2]) -> u32 {
        row * self.strides[0] + depth * self.strides[1]
    }
}

pub(super) fn shared_bytes(kernel: &Gemm) -> u32 {
    STAGES * (Panel::of(kernel, 0).bytes + Panel::of(kernel, 1).bytes)
}

pub(super) fn multiply(block: &Block, warps: [u32; 2], capability: u32) {
    let (ptx, kernel, tile) = (block.ptx, block.kernel, block.kernel.tile);
    let panels = [0, 1].map(|side| Panel::of(kernel, side));
    let stage_bytes = panels[0].bytes + panels[1].bytes;
    let place = |side: usize, [row, depth]: [Value; 2]| {
        let start = ptx.add(ptx.shared(), side as u32 * panels[0].bytes);
        ptx.mad(row, panels[side].strides[0], ptx.mad(depth, panels[side].strides[1], start))
    };
    let units = [tile.rows / warps[0] / UNIT_ROWS, tile.columns / warps[1] / UNIT_ROWS];
    let corner = [0, 1].map(|side| {
        ptx.mad(
            ptx.field(block.thread, [WARP, WARP * warps[0]][side], warps[side]),
            units[side] * UNIT_ROWS,
            0,
        )
    });
    let readers = [0, 1].map(|side| Reader::of_tile(block, side, VECTOR_BYTES / kernel.input.bytes()));
    let targets = [0, 1].map(|side| place(side, readers[side].corner));
    let sources = [0, 1].map(|side| {
        let [row, depth] =
            if capability == VOLTA { [0.into(); 2] } else { place_of_lane(block, side, panels[side].along) };
        place(side, [ptx.add(corner[side], row), depth])
    });
    let sums = block.zeros(2 * units[0] * units[1]);
    let pair = |i: u32, j: u32| [0, 1].map(|next| sums[(2 * (i * units[1] + j) + next) as usize]);

    let (steps, first_depth) = block.steps();
    let is_async = capability >= AMPERE;
    let fetch = |stage: Value, first_depth: Option<Value>| {
        for (side, reader) in readers.iter().enumerate() {
            copy(block, reader, panels[side], ptx.add(targets[side], stage), first_depth, is_async);
            reader.advance(first_depth);
        }
    };
    let commit = || is_async.then(|| emit!(ptx, "cp.async.commit_group"));
    fetch(0.into(), Some(first_depth));
    commit();
    for stage in 1..STAGES - 1 {
        ptx.when(ptx.test(steps, "gt", stage), || fetch((stage * stage_bytes).into(), None));
        commit();
    }
    let (reading, writing) = (ptx.variable(0), ptx.variable((STAGES - 1) * stage_bytes));
    ptx.repeat(|| {
        if is_async {
            emit!(ptx, "cp.async.wait_group {}", STAGES - 2);
        }
        block.synchronize();
        ptx.when(ptx.test(steps, "ge", STAGES), || fetch(writing, None));
        commit();
        let sources = sources.map(|source| Address::shared(ptx.add(source, reading)));
        for depth in (0..tile.depth).step_by(2 * unit_depth(kernel.input) as usize) {
            let starts = [0, 1].map(|side| sources[side].plus(panels[side].offset([0, depth])));
            if capability == VOLTA {
                multiply_squares(block, panels, starts, units, &sums);
                continue;
            }
            let factors = [0, 1].map(|side| load_units(block, side, panels[side], starts[side], units[side]));
            multiply_units(block, capability, units, &factors, pair);
        }
        ptx.assign(writing, reading);
        let next = ptx.add(reading, stage_bytes);
        ptx.assign(reading, ptx.select(ptx.test(next, "lt", STAGES * stage_bytes), next, 0.into()));
        ptx.assign(steps, ptx.sub(steps, 1));
        ptx.test(steps, "gt", 0)
    });
    block.synchronize();
    if capability == VOLTA {
        leave_squares(block, corner, units, &sums)
    } else {
        block.leave_fragments(corner, units, pair)
    }
}

/// Copies a thread's runs to a stage, in which `corner` is the address of its reader's corner.
fn copy(
    block: &Block,
    reader: &Reader,
    panel: Panel,
    corner: Value,
    first_depth: Option<Value>,
    is_async: bool,
) {
    let (ptx, element) = (block.ptx, block.kernel.input);
    let bytes = reader.length * element.bytes();
    let mut stores = Vec::new();
    for run in &reader.runs {
        let (from, to) = (run.address(), Address::shared(corner).plus(panel.offset(run.place)));
        let guard = first_depth.map_or(Guard::ALWAYS, |depth| reader.within(run, depth));
        if is_async && bytes >= 4 {
            let cache = if bytes == VECTOR_BYTES { "cg" } else { "ca" };
            let read = guard.0.map(|within| format!(", {}", ptx.select(within, bytes.into(), 0.into())));
            emit!(ptx, "cp.async.{cache}.shared.global {to}, {from}, {bytes}{}", read.unwrap_or_default());
        } else {
            let (word, zero) =
                if bytes == 2 { (element, 0.into()) } else { (Element::F32, element.constant(0.0)) };
            let values = word.load_raw(ptx, guard, from, bytes / word.bytes()).into_iter();
            let values = values.map(|value| guard.0.map_or(value, |within| ptx.select(within, value, zero)));
            stores.push((word, to, values.collect::<Vec<_>>()));
        }
    }
    stores.iter().for_each(|(word, to, values)| word.store_raw(ptx, Guard::ALWAYS, *to, values));
}

/// Which of the four units that `ldmatrix` reads at once lies where, in the order that `mma` takes them.
fn quarter(side: usize, index: u32) -> [u32; 2] {
    if side == 0 { [index % 2, index / 2] } else { [index / 2, index % 2] }
}

/// The row and the depth whose address a lane gives when its warp reads units.
fn place_of_lane(block: &Block, side: usize, along: Along) -> [Value; 2] {
    let field = |divisor, modulus| block.ptx.field(block.thread, divisor, modulus);
    if block.kernel.input.bytes() > 2 {
        return [field(4, 8), field(1, 4)];
    }
    let (low, high, line) = (field(8, 2), field(16, 2), field(1, 8));
    let units = if side == 0 { [low, high] } else { [high, low] };
    let lines = if along == Along::Depth { [line, 0.into()] } else { [0.into(), line] };
    [0, 1].map(|axis| block.ptx.mad(units[axis], 8, lines[axis]))
}

/// Reads `count` units along the rows by two along the depth.
fn load_units(
    block: &Block,
    side: usize,
    panel: Panel,
    start: Address,
    count: u32,
) -> HashMap<[u32; 2], Value> {
    let (ptx, element) = (block.ptx, block.kernel.input);
    let address = |i, depth| start.plus(panel.offset([i * UNIT_ROWS, depth * unit_depth(element)]));
    let mut units = HashMap::new();
    if element.bytes() == 2 {
        let transposed = if panel.along == Along::Rows { ".trans" } else { "" };
        for first in (0..count).step_by(2) {
            let four = [(); 4].map(|()| ptx.register(Class::B32));
            emit!(
                ptx,
                "ldmatrix.sync.aligned.m8n8.x4{transposed}.shared.b16 {}, {}",
                list(&four),
                address(first, 0)
            );
            let places = (0..4).map(|index| quarter(side, index)).map(|[i, depth]| [first + i, depth]);
            units.extend(places.zip(four));
        }
        return units;
    }
    for (i, depth) in grid(count, 2) {
        let value = element.load(ptx, Guard::ALWAYS, address(i, depth), 1);
        let value =
            if element == Element::F32 { ptx.op(Class::B32, "cvt.rna.tf32.f32", &value) } else { value[0] };
        units.insert([i, depth], value);
    }
    units
}

fn multiply_units(
    block: &Block,
    capability: u32,
    units: [u32; 2],
    [a, b]: &[HashMap<[u32; 2], Value>; 2],
    pair: impl Fn(u32, u32) -> [Value; 2],
) {
    let element = block.kernel.input;
    // The units that one instruction takes along the rows and along the depth.
    let (rows, depths) =
        if element == Element::F64 { (1, 1) } else { (2, 1 + u32::from(capability >= AMPERE)) };
    let input = element.on_tensor_cores();
    let (shape, sum) = (format!("m{}n8k{}", rows * UNIT_ROWS, depths * unit_depth(element)), element.wide());
    for first in (0..2).step_by(depths as usize) {
        for (i, j) in grid(units[0] / rows, units[1]) {
            let left: Vec<_> =
                grid(depths, rows).map(|(depth, row)| a[&[i * rows + row, first + depth]]).collect();
            let right: Vec<_> = (0..depths).map(|depth| b[&[j, first + depth]]).collect();
            let sums = list(&(0..rows).flat_map(|row| pair(i * rows + row, j)).collect::<Vec<_>>());
            let (left, right) = (list(&left), list(&right));
            emit!(
                block.ptx,
                "mma.sync.aligned.{shape}.row.col.{sum}.{input}.{input}.{sum} {sums}, {left}, {right}, {sums}"
            );
        }
    }
}

/// The side of a square of `wmma`, and the registers that hold one in each lane.
const SQUARE: u32 = 2 * UNIT_ROWS;
const SQUARE_REGISTERS: usize = 8;

fn multiply_squares(
    block: &Block,
    panels: [Panel; 2],
    starts: [Address; 2],
    units: [u32; 2],
    sums: &[Value],
) {
    let ptx = block.ptx;
    let orders =
        [0, 1].map(|side| if (panels[side].along == Along::Depth) == (side == 0) { "row" } else { "col" });
    let [a, b] = [0, 1].map(|side| {
        let (panel, name, order) = (panels[side], ["a", "b"][side], orders[side]);
        let line = panel.strides[0].max(panel.strides[1]) / block.kernel.input.bytes();
        let load = |index| {
            let square = list(&[(); SQUARE_REGISTERS].map(|()| ptx.register(Class::B32)));
            let from = starts[side].plus(panel.offset([index * SQUARE, 0]));
            emit!(ptx, "wmma.load.{name}.sync.aligned.{order}.m16n16k16.shared.f16 {square}, {from}, {line}");
            square
        };
        (0..units[side] / 2).map(load).collect::<Vec<_>>()
    });
    for ((i, j), sums) in grid(units[0] / 2, units[1] / 2).zip(sums.chunks(SQUARE_REGISTERS).map(list)) {
        let (orders, a, b) = (orders.join("."), &a[i as usize], &b[j as usize]);
        emit!(ptx, "wmma.mma.sync.aligned.{orders}.m16n16k16.f32.f32 {sums}, {a}, {b}, {sums}");
    }
}

fn leave_squares(block: &Block, corner: [Value; 2], units: [u32; 2], sums: &[Value]) {
    let (ptx, shared) = (block.ptx, Sums::of(block.kernel));
    let (first, line) =
        (shared.address(ptx, 0.into(), corner[0], corner[1]), shared.offset(0, 1) / shared.offset(1, 0));
    for ((i, j), sums) in grid(units[0] / 2, units[1] / 2).zip(sums.chunks(SQUARE_REGISTERS).map(list)) {
        let to = first.plus(shared.offset(i * SQUARE, j * SQUARE));
        emit!(ptx, "wmma.store.d.sync.aligned.col.m16n16k16.shared.f32 {to}, {sums}, {line}");
    }
}
