//! Matrix products, `D = activation(alpha * A * B + beta * C + bias)`, with a block for each tile of D.
//!
//! A kernel is one of four main loops and then the epilogue. The loop leaves the tile's sums in shared memory, so the
//! one epilogue serves them all, and writes whole lines however the sums were spread over registers.
//!
//! Both factors are described alike, as *rows* by *depth*: A is m by k, and B is taken as n by k.

mod activation;
mod epilogue;
mod mma;
mod reader;
mod simt;
mod skinny;
mod wgmma;

pub(crate) use self::activation::Activation;
pub(crate) use self::epilogue::Epilogue;
pub(crate) use self::wgmma::box_line;
use super::element::{Address, Element};
use super::ptx::{Class, Guard, Header, Ptx, Source, Value, emit};

const WARP: u32 = 32;

/// The direction in which a factor's elements are neighbours in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Along {
    Rows,
    Depth,
}

/// How a factor lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub along: Along,
    /// Whether every line starts and ends on a multiple of 16 bytes.
    pub aligned: bool,
}

/// How a block multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum MainLoop {
    /// Not at all: there is no depth, or alpha is zero.
    Empty,
    /// From global memory straight to registers, for a few columns. With `sums_rows`, B is all ones.
    Skinny { slices: u32, sums_rows: bool },
    /// With multiply-adds, where each thread has this many rows and columns of one slice of the depth.
    Simt { each: [u32; 2], slices: u32 },
    /// With `mma` as on this capability, and this many warps along the rows and along the columns.
    Mma { warps: [u32; 2], capability: u32 },
    /// With Hopper's `wgmma`, fed by the copy engine.
    Wgmma { stages: u32 },
}

/// The part of the product that a block computes at a step, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tile {
    pub rows: u32,
    pub columns: u32,
    pub depth: u32,
    pub main_loop: MainLoop,
}

impl Tile {
    /// The threads that compute.
    fn workers(&self) -> u32 {
        match self.main_loop {
            MainLoop::Empty => 4 * self.rows,
            MainLoop::Skinny { slices, .. } => self.rows / skinny::SQUARE * slices,
            MainLoop::Simt { each, slices } => self.rows / each[0] * (self.columns / each[1]) * slices,
            MainLoop::Mma { warps, .. } => warps[0] * warps[1] * WARP,
            MainLoop::Wgmma { .. } => self.rows / wgmma::GROUP_ROWS * 4 * WARP,
        }
    }

    /// How many partial sums the main loop leaves for each element.
    fn slices(&self) -> u32 {
        match self.main_loop {
            MainLoop::Empty => 0,
            MainLoop::Skinny { slices, .. } | MainLoop::Simt { slices, .. } => slices,
            MainLoop::Mma { .. } | MainLoop::Wgmma { .. } => 1,
        }
    }
}

/// One variant of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gemm {
    pub input: Element,
    /// Of A and of B.
    pub layouts: [Layout; 2],
    /// Whether each matrix is given as an array of pointers, one for each batch.
    pub indirect: bool,
    pub tile: Tile,
    pub epilogue: Epilogue,
}

impl Gemm {
    pub(crate) fn shared_bytes(&self) -> u32 {
        let sums = Sums::of(self).bytes();
        match self.tile.main_loop {
            MainLoop::Empty | MainLoop::Skinny { .. } => sums,
            MainLoop::Simt { .. } => sums.max(simt::shared_bytes(self)),
            MainLoop::Mma { .. } => sums.max(mma::shared_bytes(self)),
            MainLoop::Wgmma { stages } => wgmma::shared_bytes(self, stages),
        }
    }

    pub(super) fn source(&self) -> Source {
        let ptx = Ptx::default();
        let block = Block::start(&ptx, self);
        let elements = [self.epilogue.output, self.epilogue.aux];
        let (mut threads, mut target) = (self.tile.workers(), super::target(0, &elements));
        // 256 threads of 128 registers each fit on every SM.
        let mut resident_blocks = 1 + u32::from(threads > 128);
        match self.tile.main_loop {
            MainLoop::Empty => {}
            MainLoop::Skinny { slices, sums_rows } => skinny::multiply(&block, slices, sums_rows),
            MainLoop::Simt { each, slices } => simt::multiply(&block, each, slices),
            MainLoop::Mma { warps, capability } => {
                target = super::target(capability, &elements);
                mma::multiply(&block, warps, capability);
            }
            MainLoop::Wgmma { stages } => {
                (threads, target) = (threads + WARP, "sm_90a".to_owned());
                resident_blocks = wgmma::resident_blocks(self.shared_bytes());
                wgmma::multiply(&block, stages);
            }
        }
        block.synchronize();
        self.epilogue.write(&block);
        ptx.finish(Header {
            name: self.name(),
            target,
            threads,
            resident_blocks,
            shared_bytes: self.shared_bytes(),
        })
    }

    /// As in `warpreel_gemm_f16_wgmma_128x256x64_tn_bias_gelu`.
    fn name(&self) -> String {
        let Tile { rows, columns, depth, main_loop } = self.tile;
        let (input, method) = match main_loop {
            MainLoop::Empty => (self.input.to_string(), "scale"),
            MainLoop::Skinny { sums_rows: true, .. } => (self.input.to_string(), "row_sums"),
            MainLoop::Skinny { .. } => (self.input.to_string(), "skinny"),
            MainLoop::Simt { .. } => (self.input.to_string(), "simt"),
            MainLoop::Mma { .. } => (self.input.on_tensor_cores(), "mma"),
            MainLoop::Wgmma { .. } => (self.input.on_tensor_cores(), "wgmma"),
        };
        let a = if self.layouts[0].along == Along::Rows { 'n' } else { 't' };
        let b = if self.layouts[1].along == Along::Depth { 'n' } else { 't' };
        let bias = if self.epilogue.bias.is_some() { "_bias" } else { "" };
        let activation = self.epilogue.activation.suffix();
        format!("warpreel_gemm_{input}_{method}_{rows}x{columns}x{depth}_{a}{b}{bias}{activation}")
    }
}

/// What every part of a kernel knows about its place.
struct Block<'a> {
    ptx: &'a Ptx,
    kernel: &'a Gemm,
    thread: Value,
    batch: Value,
    /// m and n.
    extents: [Value; 2],
    /// The tile's first row and first column.
    origin: [Value; 2],
}

impl<'a> Block<'a> {
    /// Neighbouring blocks share their rows of A, which is the larger factor in a layer of a network.
    fn start(ptx: &'a Ptx, kernel: &'a Gemm) -> Self {
        let place = [ptx.special("%ctaid.x"), ptx.parameter("column_tiles", Class::B32)];
        let (row, column) = (ptx.op(Class::B32, "div.u32", &place), ptx.op(Class::B32, "rem.u32", &place));
        Self {
            ptx,
            kernel,
            thread: ptx.special("%tid.x"),
            batch: ptx.add(ptx.special("%ctaid.y"), ptx.parameter("first_batch", Class::B32)),
            extents: ["m", "n"].map(|name| ptx.parameter(name, Class::B32)),
            origin: [ptx.mad(row, kernel.tile.rows, 0), ptx.mad(column, kernel.tile.columns, 0)],
        }
    }

    /// Where this block's matrix of the batch starts.
    fn matrix(&self, name: &str) -> Value {
        let ptx = self.ptx;
        let stride = ptx.parameter(&format!("{name}_batch_stride"), Class::B64);
        let start = ptx.offset(ptx.parameter(name, Class::B64), self.batch, stride);
        if self.kernel.indirect && ["a", "b", "c", "d"].contains(&name) {
            let pointer = ptx.register(Class::B64);
            emit!(ptx, "ld.global.b64 {pointer}, [{start}]");
            return pointer;
        }
        start
    }

    /// The number of steps along the depth, and the depth of the one that may be short.
    fn steps(&self) -> (Value, Value) {
        let (ptx, depth) = (self.ptx, self.kernel.tile.depth);
        let last = ptx.sub(ptx.parameter("k", Class::B32), 1);
        (ptx.add(ptx.field(last, depth, (1 << 31) / depth), 1), ptx.add(ptx.field(last, 1, depth), 1))
    }

    /// A barrier for the threads that compute.
    fn synchronize(&self) {
        match self.kernel.tile.main_loop {
            MainLoop::Wgmma { .. } => emit!(self.ptx, "bar.sync 1, {}", self.kernel.tile.workers()),
            _ => emit!(self.ptx, "bar.sync 0"),
        }
    }

    fn zeros(&self, count: u32) -> Vec<Value> {
        (0..count).map(|_| self.ptx.variable(self.kernel.input.constant(0.0))).collect()
    }

    /// Leaves a warp's tensor-core sums in shared memory. `pair(i, j)` is the thread's two of the 8 by 8 square that
    /// lies `i` squares down and `j` across from `corner`.
    fn leave_fragments(&self, corner: [Value; 2], squares: [u32; 2], pair: impl Fn(u32, u32) -> [Value; 2]) {
        let (ptx, sums) = (self.ptx, Sums::of(self.kernel));
        let row = ptx.add(corner[0], ptx.field(self.thread, 4, 8));
        let first = sums.address(ptx, 0.into(), row, ptx.mad(ptx.field(self.thread, 1, 4), 2, corner[1]));
        for (i, j) in grid(squares[0], squares[1]) {
            for (value, next) in pair(i, j).into_iter().zip(0..) {
                sums.element.store(
                    ptx,
                    Guard::ALWAYS,
                    first.plus(sums.offset(8 * i, 8 * j + next)),
                    &[value],
                );
            }
        }
    }
}

/// Every pair below the two limits, the second changing fastest.
fn grid(outer: u32, inner: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..outer).flat_map(move |i| (0..inner).map(move |j| (i, j)))
}

/// The tile's sums in shared memory: for each slice of the depth, column after column.
struct Sums {
    element: Element,
    tile: Tile,
}

impl Sums {
    /// Elements between columns, which put a fragment's columns in different banks.
    const PADDING: u32 = 4;

    fn of(kernel: &Gemm) -> Self {
        Self { element: kernel.input.wide(), tile: kernel.tile }
    }

    fn offset(&self, row: u32, column: u32) -> u32 {
        (column * (self.tile.rows + Self::PADDING) + row) * self.element.bytes()
    }

    fn slice_bytes(&self) -> u32 {
        self.offset(0, self.tile.columns)
    }

    fn bytes(&self) -> u32 {
        self.tile.slices() * self.slice_bytes()
    }

    fn address(&self, ptx: &Ptx, slice: Value, row: Value, column: Value) -> Address {
        let start = ptx.mad(slice, self.slice_bytes(), ptx.shared());
        Address::shared(ptx.mad(row, self.offset(1, 0), ptx.mad(column, self.offset(0, 1), start)))
    }
}
