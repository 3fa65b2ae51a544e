//! A matrix product in its most general form, and its launch.

use std::sync::LazyLock;

use super::status::{Result, lacking, require};
use super::tiles::{self, Gpu, Shape};
use super::types::{Precision, Scalar};
use crate::driver::{self, Argument, Arguments, Stream};
use crate::kernels::gemm::{Activation, Along, Epilogue, Gemm, Layout, MainLoop, Tile};
use crate::kernels::{Element, Kernel, VECTOR_BYTES};

/// Blocks along the second axis of a grid, which counts the batch.
const MAX_BATCHES_AT_ONCE: u32 = 65_535;

/// A matrix, or a batch of them. Strides count elements, and in a mask bits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Matrix {
    pub address: u64,
    pub element: Element,
    /// From row to row and from column to column. In a factor, one of them is 1.
    pub strides: [i64; 2],
    pub batch_stride: i64,
}

impl Matrix {
    /// A matrix that lies column after column. It must have room for `rows`.
    pub(super) fn column_major(
        name: &str,
        address: u64,
        element: Element,
        rows: u32,
        leading: i64,
    ) -> Result<Self> {
        let least = rows.max(1);
        require!(
            leading >= least.into(),
            "{name} is {leading}, and must be at least {least}, the length of a column"
        );
        Ok(Self { address, element, strides: [1, leading], batch_stride: 0 })
    }

    /// A vector as one column. With a negative increment it starts at its far end.
    pub(super) fn column(address: u64, element: Element, length: u32, increment: i64) -> Self {
        let back =
            increment.min(0).wrapping_mul(i64::from(length.saturating_sub(1)) * i64::from(element.bytes()));
        Self { address: address.wrapping_sub(back as u64), element, strides: [increment, 1], batch_stride: 0 }
    }

    pub(super) fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    pub(super) fn transposed_if(self, transposes: bool) -> Self {
        if transposes { self.transposed() } else { self }
    }

    pub(super) fn bytes(&self, elements: i64) -> i64 {
        elements.wrapping_mul(self.element.bytes().into())
    }

    /// As a factor: the direction of its lines, and the stride from one line to the next.
    fn lines(&self) -> (Along, i64) {
        if self.strides[1] == 1 { (Along::Depth, self.strides[0]) } else { (Along::Rows, self.strides[1]) }
    }
}

/// `D = activation(alpha * A * transpose(B) + beta * C + bias)`
#[derive(Clone, Copy, Debug)]
pub(super) struct Product {
    /// m, n and k.
    pub extents: [u32; 3],
    pub batches: u32,
    /// Whether the addresses of A, B, C and D are those of arrays of pointers.
    pub indirect: bool,
    /// A as m by k, and B as n by k. A missing B is all ones.
    pub a: Matrix,
    pub b: Option<Matrix>,
    pub c: Matrix,
    pub d: Matrix,
    pub alpha: Scalar,
    pub beta: Scalar,
    pub precision: Precision,
    pub bias: Option<Matrix>,
    pub activation: Activation,
    pub aux: Option<Matrix>,
}

impl Product {
    /// `C = alpha * A * transpose(B) + beta * C`
    pub(super) fn plain(extents: [u32; 3], [a, b, c]: [Matrix; 3], [alpha, beta]: [Scalar; 2]) -> Self {
        let (batches, indirect, precision) = (1, false, Precision::Standard);
        let (b, bias, activation, aux) = (Some(b), None, Activation::None, None);
        Self { extents, batches, indirect, a, b, c, d: c, alpha, beta, precision, bias, activation, aux }
    }

    /// Writes the sum of each row of `matrix` to the column `sums`.
    pub(super) fn row_sums(matrix: Matrix, [rows, columns]: [u32; 2], sums: Matrix, batches: u32) -> Self {
        let scalars = [1.0, 0.0].map(|value| Scalar::of(value, matrix.element));
        Self { b: None, batches, ..Self::plain([rows, 1, columns], [matrix, matrix, sums], scalars) }
    }

    /// How many kernels can compute it.
    pub(super) fn choices(&self) -> Result<usize> {
        let gpu = Gpu::current()?;
        Ok(self.oriented(&gpu).kernels(&gpu).len())
    }

    /// Queues the kernel that is expected to be fastest, or with a `choice` above 0 one of the others.
    pub(super) fn launch(&self, choice: usize, stream: Stream) -> Result {
        if self.extents[..2].contains(&0) || self.batches == 0 {
            return Ok(());
        }
        let gpu = Gpu::current()?;
        let product = self.oriented(&gpu);
        let kernels = product.kernels(&gpu);
        let kernel = kernels[choice % kernels.len()];
        let tiles =
            [product.extents[0].div_ceil(kernel.tile.rows), product.extents[1].div_ceil(kernel.tile.columns)];
        let blocks = tiles[0].checked_mul(tiles[1]).filter(|&blocks| blocks <= i32::MAX as u32);
        let blocks = blocks.ok_or_else(|| lacking("a kernel for a result of this size"))?;
        let mut arguments = product.arguments(&kernel)?;
        arguments.set("column_tiles", tiles[1]);
        for first in (0..self.batches).step_by(MAX_BATCHES_AT_ONCE as usize) {
            let grid = [blocks, MAX_BATCHES_AT_ONCE.min(self.batches - first)];
            driver::launch(Kernel::Gemm(kernel), grid, arguments.set("first_batch", first), stream)?;
        }
        Ok(())
    }

    /// The kernels write along the rows, and can be narrow only in the columns. Where the transposed product suits them
    /// better, this is that one.
    fn oriented(&self, gpu: &Gpu) -> Self {
        let ([m, n, k], narrow) =
            (self.extents, tiles::most_skinny_columns(gpu, self.a.element, self.precision()));
        let turns = if m.min(n) <= narrow { m < n } else { self.d.strides[0] != 1 };
        let Some(b) = self.b.filter(|_| turns && !self.activation.has_mask()) else { return *self };
        let (c, d) = (self.c.transposed(), self.d.transposed());
        let (bias, aux) = (self.bias.map(Matrix::transposed), self.aux.map(Matrix::transposed));
        Self { extents: [n, m, k], a: b, b: Some(self.a), c, d, bias, aux, ..*self }
    }

    fn precision(&self) -> Precision {
        static FORBIDS_TF32: LazyLock<bool> =
            LazyLock::new(|| std::env::var_os("NVIDIA_TF32_OVERRIDE").is_some_and(|value| value == "0"));
        if self.precision == Precision::Tf32 && *FORBIDS_TF32 { Precision::Standard } else { self.precision }
    }

    fn factors(&self) -> [Matrix; 2] {
        [self.a, self.b.unwrap_or(self.a)]
    }

    /// The kernels that can compute it, from the fastest on.
    fn kernels(&self, gpu: &Gpu) -> Vec<Gemm> {
        let [m, n, k] = self.extents;
        let layouts = [0, 1].map(|side| {
            let (factor, rows) = (self.factors()[side], self.extents[side]);
            let (along, stride) = factor.lines();
            let (length, lines) = if along == Along::Rows { (rows, k) } else { (k, rows) };
            let vector = (VECTOR_BYTES / factor.element.bytes()).max(Epilogue::VECTOR);
            Layout {
                along,
                aligned: self.is_aligned(&factor, vector, length, if lines > 1 { stride } else { 0 }),
            }
        });
        let reads_c = !self.beta.is_zero();
        let mut outputs =
            [Some(self.d), reads_c.then_some(self.c), self.bias, self.aux].into_iter().flatten();
        let aligned = outputs.all(|matrix| {
            matrix.strides[0] == 1
                && self.is_aligned(&matrix, Epilogue::VECTOR, m, if n > 1 { matrix.strides[1] } else { 0 })
        });
        let epilogue = Epilogue {
            output: self.d.element,
            scale: self.alpha.element,
            scalars_on_device: self.alpha.on_device,
            reads_c,
            bias: self.bias.map(|bias| bias.element),
            activation: self.activation,
            aux: self.aux.unwrap_or(self.d).element,
            aligned,
        };
        let shape = Shape {
            extents: [m, n, if self.alpha.is_zero() { 0 } else { k }],
            batches: self.batches,
            precision: self.precision(),
            sums_rows: self.b.is_none(),
            has_tensor_maps: self.factors().iter().all(|factor| self.map_strides(factor).is_some()),
        };
        let (input, indirect) = (self.a.element, self.indirect);
        tiles::rank(gpu, &shape, |tile| Gemm { input, layouts, indirect, tile, epilogue })
    }

    /// Whether lines of `length`, `stride` apart, consist of whole aligned vectors in every batch.
    fn is_aligned(&self, matrix: &Matrix, vector: u32, length: u32, stride: i64) -> bool {
        let bytes = (vector * matrix.element.bytes()).min(VECTOR_BYTES);
        let batch_stride = if self.batches > 1 { matrix.batch_stride } else { 0 };
        let places = [matrix.address as i64, matrix.bytes(stride), matrix.bytes(batch_stride)];
        !self.indirect
            && length.is_multiple_of(vector)
            && places.iter().all(|place| place % i64::from(bytes) == 0)
    }

    /// A factor's strides from line to line and from batch to batch, if a tensor map can hold them.
    fn map_strides(&self, factor: &Matrix) -> Option<[u64; 2]> {
        let line = factor.bytes(factor.lines().1);
        let batch = if self.last_batch(factor) == 0 { line } else { factor.bytes(factor.batch_stride) };
        let fits = |stride: &i64| (1..1 << 40).contains(stride) && stride % i64::from(VECTOR_BYTES) == 0;
        [line, batch].iter().all(fits).then_some([line as u64, batch as u64])
    }

    fn last_batch(&self, factor: &Matrix) -> u32 {
        if factor.batch_stride == 0 { 0 } else { self.batches.saturating_sub(1) }
    }

    fn arguments(&self, kernel: &Gemm) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        let [m, n, k] = self.extents;
        arguments
            .set("m", m)
            .set("n", n)
            .set("k", k)
            .set("alpha", self.alpha.word)
            .set("beta", self.beta.word);
        let matrices = [("a", Some(self.a)), ("b", self.b), ("c", Some(self.c)), ("d", Some(self.d))];
        for (name, matrix) in matrices.into_iter().chain([("bias", self.bias), ("aux", self.aux)]) {
            let Some(matrix) = matrix else { continue };
            let is_mask = name == "aux" && self.activation.has_mask();
            let bytes = |stride: i64| if is_mask { stride / 8 } else { matrix.bytes(stride) };
            arguments
                .set(name, matrix.address)
                .set(
                    format!("{name}_batch_stride"),
                    if self.indirect { 8 } else { bytes(matrix.batch_stride) },
                )
                .set(format!("{name}_line_stride"), bytes(matrix.lines().1))
                .set(format!("{name}_row_stride"), if is_mask { 1 } else { bytes(matrix.strides[0]) })
                .set(format!("{name}_column_stride"), bytes(matrix.strides[1]));
        }
        if let MainLoop::Wgmma { .. } = kernel.tile.main_loop {
            for (side, name) in ["a", "b"].into_iter().enumerate() {
                arguments.set(format!("{name}_last_batch"), self.last_batch(&self.factors()[side]));
                arguments.insert(format!("{name}_map"), self.tensor_map(side, kernel.tile)?);
            }
        }
        Ok(arguments)
    }

    fn tensor_map(&self, side: usize, tile: Tile) -> Result<Argument> {
        let (factor, rows, k) = (self.factors()[side], self.extents[side], self.extents[2]);
        let (length, lines, box_lines) = match factor.lines().0 {
            Along::Rows => (rows, k, tile.depth),
            Along::Depth => (k, rows, [tile.rows, tile.columns][side]),
        };
        let extents = [length, lines, self.last_batch(&factor) + 1].map(u64::from);
        let strides = self.map_strides(&factor).unwrap_or_default();
        Ok(Argument::tensor_map(
            factor.element,
            factor.address,
            extents,
            strides,
            [tile.depth, box_lines, 1],
        )?)
    }
}
