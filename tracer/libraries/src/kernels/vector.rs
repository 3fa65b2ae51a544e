//! Level 1 kernels that take each element of one or two vectors by itself.

use super::element::{Address, Element};
use super::ptx::{Class, Guard, Header, Ptx, Source, Value};

/// In a block of any level 1 kernel.
pub(crate) const THREADS: u32 = 256;

/// Neighbouring elements that a thread takes at once if the vectors are dense and aligned.
pub(crate) const DENSE_RUN: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    /// `y = x`
    Copy,
    Swap,
    /// `x = alpha * x`
    Scal,
    /// `y = alpha * x + y`
    Axpy,
    /// `x, y = c * x + s * y, c * y - s * x`
    Rot,
    /// `x, y = h11 * x + h12 * y, h21 * x + h22 * y`
    Rotm,
}

/// One variant of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Map {
    pub operation: Operation,
    pub element: Element,
    /// The type of the factors.
    pub scale: Element,
    pub scalars_on_device: bool,
    pub run: u32,
}

impl Map {
    pub(super) fn source(&self) -> Source {
        let kernel = Ptx::default();
        let (ptx, element) = (&kernel, self.element);
        let names: &[&str] = match self.operation {
            Operation::Copy | Operation::Swap => &[],
            Operation::Scal | Operation::Axpy => &["alpha"],
            Operation::Rot => &["c", "s"],
            Operation::Rotm => &["h11", "h21", "h12", "h22"],
        };
        let factors: Vec<_> =
            names.iter().map(|name| self.scale.scalar(ptx, name, self.scalars_on_device)).collect();
        let vectors: &[&str] = if self.operation == Operation::Scal { &["x"] } else { &["x", "y"] };
        for_each_run(ptx, vectors, self.run, |_, at| {
            let raw = |side: usize| element.load_raw(ptx, Guard::ALWAYS, at[side], self.run);
            let load = |side: usize| element.load(ptx, Guard::ALWAYS, at[side], self.run);
            let store =
                |side: usize, values: Vec<Value>| element.store(ptx, Guard::ALWAYS, at[side], &values);
            let rotate = |matrix: [[Value; 2]; 2]| {
                let (x, y) = (load(0), load(1));
                for (side, [of_x, of_y]) in matrix.into_iter().enumerate() {
                    let mix = |(&x, &y)| ptx.float("fma.rn", &[x, of_x, ptx.float("mul", &[y, of_y])]);
                    store(side, x.iter().zip(&y).map(mix).collect());
                }
            };
            match self.operation {
                Operation::Copy => element.store_raw(ptx, Guard::ALWAYS, at[1], &raw(0)),
                Operation::Swap => {
                    let swapped = [raw(1), raw(0)];
                    at.iter()
                        .zip(swapped)
                        .for_each(|(&to, values)| element.store_raw(ptx, Guard::ALWAYS, to, &values));
                }
                Operation::Scal => {
                    store(0, load(0).iter().map(|&x| ptx.float("mul", &[x, factors[0]])).collect())
                }
                Operation::Axpy => {
                    store(
                        1,
                        load(0)
                            .iter()
                            .zip(load(1))
                            .map(|(&x, y)| ptx.float("fma.rn", &[x, factors[0], y]))
                            .collect(),
                    );
                }
                Operation::Rot => {
                    rotate([[factors[0], factors[1]], [ptx.float("neg", &factors[1..]), factors[0]]])
                }
                Operation::Rotm => rotate([[factors[0], factors[2]], [factors[1], factors[3]]]),
            }
        });
        kernel.finish(header(format!("{:?}_{element}", self.operation), element, 0))
    }
}

pub(super) fn header(name: String, element: Element, shared_bytes: u32) -> Header {
    let (name, target) = (format!("warpreel_{}", name.to_lowercase()), super::target(0, &[element]));
    Header { name, target, threads: THREADS, resident_blocks: 1, shared_bytes }
}

/// Shares the `n` elements of the named vectors among the grid. `body` gets a run's index and its addresses.
pub(super) fn for_each_run(ptx: &Ptx, vectors: &[&str], run: u32, body: impl FnOnce(Value, &[Address])) {
    let index =
        ptx.variable(ptx.mad(ptx.mad(ptx.special("%ctaid.x"), THREADS, ptx.special("%tid.x")), run, 0));
    let (n, step) = (ptx.parameter("n", Class::B32), ptx.mad(ptx.special("%nctaid.x"), THREADS * run, 0));
    let cursor = |name: &&str| {
        let stride = ptx.parameter(&format!("{name}_stride"), Class::B64);
        (ptx.offset(ptx.parameter(name, Class::B64), index, stride), ptx.offset(0, step, stride))
    };
    let cursors: Vec<_> = vectors.iter().map(cursor).collect();
    // The index may pass the largest signed number.
    let inside = || ptx.op(Class::Pred, "setp.lt.u32", &[index, n]);
    ptx.when(inside(), || {
        ptx.repeat(|| {
            body(index, &cursors.iter().map(|&(pointer, _)| Address::global(pointer)).collect::<Vec<_>>());
            cursors.iter().for_each(|&(pointer, step)| ptx.advance(pointer, step));
            ptx.advance(index, step);
            inside()
        });
    });
}
