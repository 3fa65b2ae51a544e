//! Level 1 kernels that reduce vectors to one number, in an order that does not depend on timing.
//!
//! Each block of a first launch leaves a partial result, and one block of a second launch joins them.

use super::element::{Address, Element};
use super::ptx::{Class, Guard, Ptx, Source, Value, emit};
use super::vector::{THREADS, for_each_run, header};

/// Room for a partial result, which has up to three parts.
pub(crate) const PARTIAL_BYTES: u32 = 3 * PART_BYTES;
const PART_BYTES: u32 = 8;
const WARP: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Dot,
    Asum,
    Nrm2,
    /// The first index, from 1, of the largest magnitude.
    Iamax,
    Iamin,
}

/// One variant of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reduction {
    pub operation: Operation,
    pub element: Element,
    pub run: u32,
    /// Whether `x` holds partial results, and not elements.
    pub joins: bool,
    /// The bytes of the result, or `None` to leave a partial one for each block.
    pub result_bytes: Option<u32>,
}

impl Reduction {
    pub(super) fn source(&self) -> Source {
        let ptx = Ptx::default();
        let state: Vec<_> = self.identity().into_iter().map(|part| ptx.variable(part)).collect();
        let vectors: &[&str] =
            if self.operation == Operation::Dot && !self.joins { &["x", "y"] } else { &["x"] };
        for_each_run(&ptx, vectors, self.run, |first, at| {
            if self.joins {
                return self.join(&ptx, &state, &load_partial(&ptx, "global", at[0], &state));
            }
            let runs: Vec<_> =
                at.iter().map(|&at| self.element.load(&ptx, Guard::ALWAYS, at, self.run)).collect();
            for next in 0..self.run {
                let elements: Vec<_> = runs.iter().map(|run| run[next as usize]).collect();
                self.join(&ptx, &state, &self.of_elements(&ptx, &elements, first, next));
            }
        });

        for distance in (0..WARP.ilog2()).rev().map(|power| 1 << power) {
            self.join(
                &ptx,
                &state,
                &state.iter().map(|&part| shuffle(&ptx, part, distance)).collect::<Vec<_>>(),
            );
        }
        let (thread, shared) = (ptx.special("%tid.x"), ptx.shared());
        ptx.when(ptx.test(ptx.field(thread, 1, WARP), "eq", 0), || {
            let slot = ptx.mad(ptx.field(thread, WARP, THREADS / WARP), PARTIAL_BYTES, shared);
            store_partial(&ptx, "shared", Address::shared(slot), &state);
        });
        emit!(ptx, "bar.sync 0");
        emit!(ptx, "@{} ret", ptx.test(thread, "ne", 0));
        for warp in 1..THREADS / WARP {
            let slot = Address::shared(shared).plus(warp * PARTIAL_BYTES);
            self.join(&ptx, &state, &load_partial(&ptx, "shared", slot, &state));
        }
        let result =
            ptx.offset(ptx.parameter("result", Class::B64), ptx.special("%ctaid.x"), PARTIAL_BYTES.into());
        match self.result_bytes {
            Some(bytes) => self.store_result(&ptx, Address::global(result), bytes, &state),
            None => store_partial(&ptx, "global", Address::global(result), &state),
        }
        let name = format!("{:?}_{}{}", self.operation, self.element, if self.joins { "_join" } else { "" });
        ptx.finish(header(name, self.element, THREADS / WARP * PARTIAL_BYTES))
    }

    fn identity(&self) -> Vec<Value> {
        let number = |value| self.element.constant(value);
        let no_index = Value::from(i32::MAX as u32);
        match self.operation {
            Operation::Dot | Operation::Asum => vec![number(0.0)],
            Operation::Nrm2 => vec![number(0.0); 3],
            Operation::Iamax => vec![number(-1.0), no_index],
            Operation::Iamin => vec![number(f64::INFINITY), no_index],
        }
    }

    /// Blue's method sums small, ordinary and large squares apart, so that none overflows or vanishes. These are the
    /// bounds of the ordinary magnitudes, and the scales of the small and the large ones.
    fn norm_ranges(&self) -> [f64; 4] {
        let exponents =
            if self.element == Element::F64 { [-511, 486, 537, -538] } else { [-63, 52, 75, -76] };
        exponents.map(|exponent| 2f64.powi(exponent))
    }

    /// The partial result of the one place `first + next`.
    fn of_elements(&self, ptx: &Ptx, elements: &[Value], first: Value, next: u32) -> Vec<Value> {
        let magnitude = || ptx.float("abs", elements);
        match self.operation {
            Operation::Dot => vec![ptx.float("mul", elements)],
            Operation::Asum => vec![magnitude()],
            Operation::Iamax | Operation::Iamin => vec![magnitude(), ptx.add(first, next)],
            Operation::Nrm2 => {
                let [least, most, up, down] = self.norm_ranges().map(|value| self.element.constant(value));
                let (x, [zero, one]) = (magnitude(), [0.0, 1.0].map(|value| self.element.constant(value)));
                let (small, large) = (ptx.test_float(x, "lt", least), ptx.test_float(x, "gt", most));
                let scaled = ptx.float("mul", &[x, ptx.select(small, up, ptx.select(large, down, one))]);
                let square = ptx.float("mul", &[scaled, scaled]);
                let ordinary = ptx.select(small, zero, ptx.select(large, zero, square));
                vec![ptx.select(small, square, zero), ordinary, ptx.select(large, square, zero)]
            }
        }
    }

    fn join(&self, ptx: &Ptx, state: &[Value], other: &[Value]) {
        let relation = match self.operation {
            Operation::Iamax => "gt",
            Operation::Iamin => "lt",
            _ => {
                return state
                    .iter()
                    .zip(other)
                    .for_each(|(sum, part)| emit!(ptx, "add.{} {sum}, {sum}, {part}", sum.class()));
            }
        };
        let earlier = [ptx.test_float(other[0], "eq", state[0]), ptx.test(other[1], "lt", state[1])];
        let reasons =
            [ptx.test_float(other[0], relation, state[0]), ptx.op(Class::Pred, "and.pred", &earlier)];
        let wins = ptx.op(Class::Pred, "or.pred", &reasons);
        state.iter().zip(other).for_each(|(own, new)| emit!(ptx, "@{wins} mov.{} {own}, {new}", own.class()));
    }

    fn store_result(&self, ptx: &Ptx, to: Address, bytes: u32, state: &[Value]) {
        let number = match self.operation {
            Operation::Dot | Operation::Asum => state[0],
            Operation::Nrm2 => self.norm(ptx, state),
            Operation::Iamax | Operation::Iamin => {
                // A vector of NaNs has no winner, and gives its first index.
                let index =
                    ptx.select(ptx.test(state[1], "eq", i32::MAX as u32), 1.into(), ptx.add(state[1], 1));
                let index = if bytes == 8 { ptx.op(Class::B64, "cvt.u64.u32", &[index]) } else { index };
                return emit!(ptx, "st.global.{} {to}, {index}", index.class());
            }
        };
        self.element.store(ptx, Guard::ALWAYS, to, &[number]);
    }

    /// The root of the largest kind of sum that is not zero, with the next smaller kind scaled to it.
    fn norm(&self, ptx: &Ptx, sums: &[Value]) -> Value {
        let [_, _, up, down] = self.norm_ranges();
        let scaled = |value, scale| ptx.float("mul.rn", &[value, self.element.constant(scale)]);
        let root = |sum, smaller, scale| {
            ptx.float("sqrt.rn", &[ptx.float("add", &[sum, scaled(scaled(smaller, scale), scale)])])
        };
        let small = scaled(ptx.float("sqrt.rn", &sums[..1]), 1.0 / up);
        let (ordinary, large) =
            (root(sums[1], sums[0], 1.0 / up), scaled(root(sums[2], sums[1], down), 1.0 / down));
        let has = |sum| ptx.test_float(sum, "neu", self.element.constant(0.0));
        ptx.select(has(sums[2]), large, ptx.select(has(sums[1]), ordinary, small))
    }
}

fn load_partial(ptx: &Ptx, space: &str, from: Address, like: &[Value]) -> Vec<Value> {
    let parts: Vec<_> = like.iter().map(|part| ptx.register(part.class())).collect();
    for (part, index) in parts.iter().zip(0..) {
        emit!(ptx, "ld.{space}.{} {part}, {}", part.class(), from.plus(index * PART_BYTES));
    }
    parts
}

fn store_partial(ptx: &Ptx, space: &str, to: Address, parts: &[Value]) {
    for (part, index) in parts.iter().zip(0..) {
        emit!(ptx, "st.{space}.{} {}, {part}", part.class(), to.plus(index * PART_BYTES));
    }
}

/// The value of the lane whose number differs in the bit `distance`.
fn shuffle(ptx: &Ptx, value: Value, distance: u32) -> Value {
    if value.class() != Class::F64 {
        return ptx.op(
            value.class(),
            "shfl.sync.bfly.b32",
            &[value, distance.into(), 31.into(), u32::MAX.into()],
        );
    }
    let ([low, high], result) = ([(); 2].map(|()| ptx.register(Class::B32)), ptx.register(Class::F64));
    emit!(ptx, "mov.b64 {{{low}, {high}}}, {value}");
    emit!(ptx, "mov.b64 {result}, {{{}, {}}}", shuffle(ptx, low, distance), shuffle(ptx, high, distance));
    result
}
