//! From a tile's sums in shared memory to D. Each thread keeps to a short run of rows, and walks across the columns.

use super::activation::{Activation, gelu, gelu_slope, relu};
use super::{Block, Sums};
use crate::kernels::element::{Address, Element};
use crate::kernels::ptx::{Class, Guard, Value, emit};

/// What happens to the product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Epilogue {
    /// The type of C and D.
    pub output: Element,
    /// The type of alpha and beta.
    pub scale: Element,
    pub scalars_on_device: bool,
    /// False if beta is known to be zero.
    pub reads_c: bool,
    pub bias: Option<Element>,
    pub activation: Activation,
    pub aux: Element,
    /// Whether every matrix can be accessed by vectors of [`Self::VECTOR`] rows.
    pub aligned: bool,
}

impl Epilogue {
    pub(crate) const VECTOR: u32 = 4;

    /// The rows that a thread takes. With a mask they are the bits of a byte.
    fn run(&self) -> u32 {
        match (self.activation.has_mask(), self.aligned) {
            (true, _) => u8::BITS,
            (_, true) => Self::VECTOR,
            _ => 1,
        }
    }

    pub(super) fn write(&self, block: &Block) {
        let (ptx, tile) = (block.ptx, block.kernel.tile);
        let runs = tile.rows / self.run();
        let columns_at_once = tile.workers() / runs;
        let row = ptx.mad(ptx.field(block.thread, 1, runs), self.run(), 0);
        let column = ptx.variable(ptx.field(block.thread, runs, columns_at_once));
        let columns = ptx.min(ptx.sub(block.extents[1], block.origin[1]), tile.columns);
        let corner = [ptx.add(block.origin[0], row), ptx.add(block.origin[1], column)];
        emit!(ptx, "@{} ret", ptx.test(corner[0], "ge", block.extents[0]));
        emit!(ptx, "@{} ret", ptx.test(column, "ge", columns));

        let (alpha, zero) =
            (self.scale.scalar(ptx, "alpha", self.scalars_on_device), self.scale.constant(0.0));
        let beta = self.reads_c.then(|| self.scale.scalar(ptx, "beta", self.scalars_on_device));
        // A factor of zero also hides NaNs. For factors on the host, the choice of kernel has seen to that.
        let counts = |factor: Value| self.scalars_on_device.then(|| ptx.test_float(factor, "neu", zero));
        let (product_counts, c_counts) = (counts(alpha), beta.and_then(counts));
        let cursor = |name, element| Cursor::new(block, name, element, corner, columns_at_once);
        let (d, c) = (cursor("d", self.output), self.reads_c.then(|| cursor("c", self.output)));
        let bias = self.bias.map(|element| cursor("bias", element));
        let aux = self.activation.has_aux().then(|| cursor("aux", self.aux));
        ptx.repeat(|| {
            let mut values = self.product(block, row, column);
            for value in &mut values {
                let scaled = ptx.float("mul", &[alpha, *value]);
                *value = product_counts.map_or(scaled, |counts| ptx.select(counts, scaled, zero));
            }
            if let (Some(c), Some(beta)) = (&c, beta) {
                values.iter().zip(c.load(c_counts)).for_each(|(&sum, c)| ptx.accumulate(sum, beta, c));
            }
            if let Some(bias) = &bias {
                values = values
                    .iter()
                    .zip(bias.load(None))
                    .map(|(&sum, bias)| ptx.float("add", &[sum, bias]))
                    .collect();
            }
            d.store(&self.activate(block, values, aux.as_ref()));
            [Some(&d), c.as_ref(), bias.as_ref(), aux.as_ref()]
                .into_iter()
                .flatten()
                .for_each(Cursor::advance);
            ptx.advance(column, columns_at_once);
            ptx.test(column, "lt", columns)
        });
    }

    /// A run of the product, with the slices of the depth added up.
    fn product(&self, block: &Block, row: Value, column: Value) -> Vec<Value> {
        let (ptx, sums) = (block.ptx, Sums::of(block.kernel));
        let first = sums.address(ptx, 0.into(), row, column);
        let load =
            |slice| sums.element.load(ptx, Guard::ALWAYS, first.plus(slice * sums.slice_bytes()), self.run());
        let add = |left: Vec<Value>, right: Vec<Value>| {
            left.iter().zip(right).map(|(&left, right)| ptx.float("add", &[left, right])).collect()
        };
        (0..block.kernel.tile.slices()).map(load).reduce(add).unwrap_or_else(|| block.zeros(self.run()))
    }

    fn activate(&self, block: &Block, values: Vec<Value>, aux: Option<&Cursor>) -> Vec<Value> {
        let (ptx, zero) = (block.ptx, self.scale.constant(0.0));
        match (self.activation, aux) {
            (Activation::ReluAux, Some(aux)) => {
                let mask = ptx.variable(0);
                for ((&value, guard), bit) in values.iter().zip(&aux.guards).zip(0..) {
                    let passes = both(block, Some(ptx.test_float(value, "gt", zero)), guard.0);
                    emit!(ptx, "{passes}or.b32 {mask}, {mask}, {}", 1 << bit);
                }
                emit!(ptx, "st.global.u8 [{}], {mask}", aux.pointer);
            }
            (Activation::ReluGradient, Some(aux)) => {
                let mask = ptx.register(Class::B32);
                emit!(ptx, "ld.global.u8 {mask}, [{}]", aux.pointer);
                let pass = |(&value, bit)| {
                    ptx.select(ptx.test(ptx.field(mask, 1u32 << bit, 2), "ne", 0), value, zero)
                };
                return values.iter().zip(0u32..).map(pass).collect();
            }
            (Activation::GeluAux, Some(aux)) => aux.store(&values),
            (Activation::GeluGradient, Some(aux)) => {
                let scale = |(&value, x)| ptx.float("mul", &[value, gelu_slope(ptx, x)]);
                return values.iter().zip(aux.load(None)).map(scale).collect();
            }
            _ => {}
        }
        match self.activation {
            Activation::Relu | Activation::ReluAux => values.iter().map(|&x| relu(ptx, x)).collect(),
            Activation::Gelu | Activation::GeluAux => values.iter().map(|&x| gelu(ptx, x)).collect(),
            _ => values,
        }
    }
}

fn both(block: &Block, first: Option<Value>, second: Option<Value>) -> Guard {
    let joined =
        first.zip(second).map(|(first, second)| block.ptx.op(Class::Pred, "and.pred", &[first, second]));
    Guard(joined.or(first).or(second))
}

/// A thread's run in one of the matrices that have D's shape.
struct Cursor<'a> {
    block: &'a Block<'a>,
    element: Element,
    pointer: Value,
    row_stride: Value,
    step: Value,
    /// For each access of the run, whether it lies in the matrix.
    guards: Vec<Guard>,
}

impl<'a> Cursor<'a> {
    fn new(block: &'a Block<'a>, name: &str, element: Element, [row, column]: [Value; 2], step: u32) -> Self {
        let (ptx, epilogue) = (block.ptx, &block.kernel.epilogue);
        let [row_stride, column_stride] =
            ["row", "column"].map(|axis| ptx.parameter(&format!("{name}_{axis}_stride"), Class::B64));
        let has_mask = epilogue.activation.has_mask();
        let inside = |next| Guard::from(ptx.test(ptx.add(row, next), "lt", block.extents[0]));
        let guards = if has_mask { (0..epilogue.run()).map(inside).collect() } else { vec![Guard::ALWAYS] };
        let row = if has_mask && name == "aux" { ptx.field(row, u8::BITS, 1 << 28) } else { row };
        let pointer = ptx.offset(ptx.offset(block.matrix(name), row, row_stride), column, column_stride);
        Self { block, element, pointer, row_stride, step: ptx.offset(0, step, column_stride), guards }
    }

    fn accesses(&self) -> impl Iterator<Item = (Guard, Address)> {
        let pointer = |index| {
            if index == 0 {
                self.pointer
            } else {
                self.block.ptx.offset(self.pointer, index, self.row_stride)
            }
        };
        self.guards.iter().zip(0u32..).map(move |(&guard, index)| (guard, Address::global(pointer(index))))
    }

    /// Gives zeros where `wanted` fails.
    fn load(&self, wanted: Option<Value>) -> Vec<Value> {
        let (block, length) = (self.block, self.block.kernel.epilogue.run() / self.guards.len() as u32);
        let load = |(guard, from): (Guard, _)| {
            self.element.load(block.ptx, both(block, guard.0, wanted), from, length)
        };
        self.accesses().flat_map(load).collect()
    }

    fn store(&self, values: &[Value]) {
        for ((guard, to), values) in self.accesses().zip(values.chunks(values.len() / self.guards.len())) {
            self.element.store(self.block.ptx, guard, to, values);
        }
    }

    fn advance(&self) {
        self.block.ptx.advance(self.pointer, self.step);
    }
}
