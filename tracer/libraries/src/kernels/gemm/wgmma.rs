//! The main loop on Hopper, for 16-bit factors, and for tf32 factors that lie along the depth.
//!
//! One thread of an extra warp has the copy engine fill a ring of stages, and each warpgroup multiplies 64 rows straight
//! from them. Two mbarriers a stage say when it is full and when it is empty again. The engine pads edges with zeros.

use super::{Along, Block, Gemm, Sums, WARP};
use crate::kernels::Element;
use crate::kernels::ptx::{Class, Ptx, Value, emit, list};

pub(super) const GROUP_ROWS: u32 = 64;

/// A line of a box is as long as the swizzle.
const LINE_BYTES: u32 = 128;
const INSTRUCTIONS_PER_STEP: u32 = 4;
const BARRIER_BYTES: u32 = 8;

/// Elements in a line of a box. This is also a step's depth.
pub(crate) fn box_line(element: Element) -> u32 {
    LINE_BYTES / element.bytes()
}

fn stage_bytes(kernel: &Gemm) -> u32 {
    (kernel.tile.rows + kernel.tile.columns) * LINE_BYTES
}

pub(super) fn shared_bytes(kernel: &Gemm, stages: u32) -> u32 {
    (stages * stage_bytes(kernel)).max(Sums::of(kernel).bytes()) + 2 * stages * BARRIER_BYTES
}

/// Where two blocks fit an SM's shared memory, one multiplies while the other writes its tile.
pub(super) fn resident_blocks(shared_bytes: u32) -> u32 {
    const HALF_AN_SM: u32 = 113 << 10;
    1 + u32::from(shared_bytes <= HALF_AN_SM)
}

/// A thread's place in the ring.
struct Ring<'a> {
    ptx: &'a Ptx,
    stages: u32,
    barriers: Value,
    stage: Value,
    /// The phase that the thread waits to see completed.
    parity: Value,
}

impl<'a> Ring<'a> {
    fn new(ptx: &'a Ptx, stages: u32, barriers: Value, parity: u32) -> Self {
        Self { ptx, stages, barriers, stage: ptx.variable(0), parity: ptx.variable(parity) }
    }

    fn full(&self) -> Value {
        self.ptx.mad(self.stage, 2 * BARRIER_BYTES, self.barriers)
    }

    fn empty(&self) -> Value {
        self.ptx.add(self.full(), BARRIER_BYTES)
    }

    fn wait(&self, barrier: Value) {
        self.ptx.repeat(|| {
            let done = self.ptx.register(Class::Pred);
            emit!(self.ptx, "mbarrier.try_wait.parity.shared::cta.b64 {done}, [{barrier}], {}", self.parity);
            self.ptx.op(Class::Pred, "not.pred", &[done])
        });
    }

    fn turn(&self) {
        let Self { ptx, stage, parity, .. } = *self;
        ptx.advance(stage, 1);
        let wraps = ptx.test(stage, "eq", self.stages);
        emit!(ptx, "@{wraps} mov.b32 {stage}, 0");
        emit!(ptx, "@{wraps} xor.b32 {parity}, {parity}, 1");
    }
}

pub(super) fn multiply(block: &Block, stages: u32) {
    let (ptx, workers) = (block.ptx, block.kernel.tile.workers());
    let barriers = ptx.add(ptx.shared(), shared_bytes(block.kernel, stages) - 2 * stages * BARRIER_BYTES);
    let is_producer = ptx.test(block.thread, "eq", workers);
    let maps = ["a_map", "b_map"].map(|name| ptx.tensor_map(name));
    ptx.when(is_producer, || {
        maps.iter().for_each(|map| emit!(ptx, "prefetch.tensormap [{map}]"));
        for (index, arrivals) in (0..2 * stages).zip([1, workers / WARP].into_iter().cycle()) {
            emit!(ptx, "mbarrier.init.shared::cta.b64 [{barriers}+{}], {arrivals}", index * BARRIER_BYTES);
        }
        emit!(ptx, "fence.proxy.async.shared::cta");
    });
    emit!(ptx, "bar.sync 0");
    // A new barrier counts as having completed a phase of parity 1, so every stage starts out empty.
    ptx.when(is_producer, || produce(block, &Ring::new(ptx, stages, barriers, 1), maps));
    // The assembler runs `wgmma` at full rate only where it can see that whole warps go the same way.
    let warp = ptx.register(Class::B32);
    emit!(ptx, "shfl.sync.idx.b32 {warp}, {}, 0, 31, -1", ptx.field(block.thread, WARP, WARP));
    emit!(ptx, "@{} ret", ptx.test(warp, "eq", workers / WARP));
    consume(block, &Ring::new(ptx, stages, barriers, 0), warp);
}

fn produce(block: &Block, ring: &Ring, maps: [Value; 2]) {
    let (ptx, kernel) = (block.ptx, block.kernel);
    // A factor that all batches share has one matrix in its map.
    let batches =
        ["a_last_batch", "b_last_batch"].map(|name| ptx.min(block.batch, ptx.parameter(name, Class::B32)));
    let ((steps, _), depth) = (block.steps(), ptx.variable(0));
    ptx.repeat(|| {
        ring.wait(ring.empty());
        let (full, stage) = (ring.full(), ptx.mad(ring.stage, stage_bytes(kernel), ptx.shared()));
        emit!(ptx, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{full}], {}", stage_bytes(kernel));
        for (side, rows) in [kernel.tile.rows, kernel.tile.columns].into_iter().enumerate() {
            let along = kernel.layouts[side].along;
            for first in
                (0..rows).step_by(if along == Along::Rows { kernel.tile.depth } else { rows } as usize)
            {
                let (row, batch) = (ptx.add(block.origin[side], first), batches[side]);
                let corner =
                    list(&if along == Along::Rows { [row, depth, batch] } else { [depth, row, batch] });
                let to = ptx.add(stage, (side as u32 * kernel.tile.rows + first) * LINE_BYTES);
                let copy = "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes";
                emit!(ptx, "{copy} [{to}], [{}, {corner}], [{full}]", maps[side]);
            }
        }
        ring.turn();
        ptx.advance(depth, kernel.tile.depth);
        ptx.assign(steps, ptx.sub(steps, 1));
        ptx.test(steps, "gt", 0)
    });
}

fn consume(block: &Block, ring: &Ring, warp: Value) {
    let (ptx, kernel, tile) = (block.ptx, block.kernel, block.kernel.tile);
    let group = ptx.field(warp, 4, tile.rows / GROUP_ROWS);
    let starts = [
        ptx.mad(group, GROUP_ROWS * LINE_BYTES, ptx.shared()),
        ptx.add(ptx.shared(), tile.rows * LINE_BYTES),
    ];
    let first_descriptors = starts.map(|start| descriptor(ptx, start, tile.depth * LINE_BYTES));
    let transposed = kernel.layouts.map(|layout| u32::from(layout.along == Along::Rows));
    let (sums, input) = (block.zeros(tile.columns / 2), kernel.input);
    let (instruction_depth, factor) = (tile.depth / INSTRUCTIONS_PER_STEP, input.on_tensor_cores());
    let opcode = format!(
        "wgmma.mma_async.sync.aligned.m64n{}k{instruction_depth}.f32.{factor}.{factor}",
        tile.columns
    );
    let transposes =
        if input == Element::F32 { String::new() } else { format!(", {}, {}", transposed[0], transposed[1]) };
    let is_first_lane = ptx.test(ptx.field(block.thread, 1, WARP), "eq", 0);
    let ((steps, _), finished) = (block.steps(), ptx.variable(0));
    let reports = ptx.test(finished, "ne", 0);
    ptx.repeat(|| {
        ring.wait(ring.full());
        emit!(ptx, "wgmma.fence.sync.aligned");
        let staged =
            first_descriptors.map(|first| ptx.offset(first, ring.stage, (stage_bytes(kernel) >> 4).into()));
        for depth in (0..INSTRUCTIONS_PER_STEP).map(|index| index * instruction_depth) {
            let [a, b] = [0, 1].map(|side| {
                let bytes = depth * if transposed[side] == 1 { LINE_BYTES } else { input.bytes() };
                ptx.op(Class::B64, "add.s64", &[staged[side], (bytes >> 4).into()])
            });
            emit!(ptx, "{opcode} {}, {a}, {b}, 1, 1, 1{transposes}", list(&sums));
        }
        emit!(ptx, "wgmma.commit_group.sync.aligned");
        // This step goes on while the one before it gives back its stage.
        emit!(ptx, "wgmma.wait_group.sync.aligned 1");
        emit!(ptx, "@{reports} mbarrier.arrive.shared::cta.b64 _, [{finished}]");
        ptx.assign(finished, ring.empty());
        ptx.assign(reports, is_first_lane);
        ring.turn();
        ptx.assign(steps, ptx.sub(steps, 1));
        ptx.test(steps, "gt", 0)
    });
    emit!(ptx, "wgmma.wait_group.sync.aligned 0");
    block.synchronize();
    let pair = |i: u32, j: u32| [0, 1].map(|next| sums[(4 * j + 2 * i + next) as usize]);
    block.leave_fragments([ptx.mad(warp, GROUP_ROWS / 4, 0), 0.into()], [2, tile.columns / 8], pair);
}

/// Describes swizzled boxes from `start` on. Addresses and strides count 16 bytes.
fn descriptor(ptx: &Ptx, start: Value, box_bytes: u32) -> Value {
    const SWIZZLE_128_BYTES: u32 = 1 << 30;
    const NEXT_EIGHT_LINES: u32 = (8 * LINE_BYTES) >> 4;
    let (low, result) =
        (ptx.add(ptx.field(start, 16, 1 << 14), (box_bytes >> 4) << 16), ptx.register(Class::B64));
    emit!(ptx, "mov.b64 {result}, {{{low}, {}}}", ptx.variable(SWIZZLE_128_BYTES | NEXT_EIGHT_LINES));
    result
}
