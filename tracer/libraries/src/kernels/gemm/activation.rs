//! What cuBLASLt's epilogues do to each element.

use std::f64::consts::{FRAC_2_PI, LN_2, LOG2_E};

use crate::kernels::ptx::{Class, Ptx, Value};

/// The cubic term of GELU in its tanh form, which is the one that cuBLASLt uses.
const CUBIC: f64 = 0.044715;

/// The last step of an epilogue. The *aux* matrix carries what a backward pass needs from the forward one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Activation {
    #[default]
    None,
    Relu,
    /// Also writes a bit of aux for each element that passes.
    ReluAux,
    /// Passes the elements whose bit of aux is set.
    ReluGradient,
    Gelu,
    /// Also writes GELU's input to aux.
    GeluAux,
    /// Multiplies by GELU's slope at aux.
    GeluGradient,
}

impl Activation {
    pub(crate) fn has_mask(self) -> bool {
        matches!(self, Self::ReluAux | Self::ReluGradient)
    }

    pub(crate) fn has_aux(self) -> bool {
        self.has_mask() || matches!(self, Self::GeluAux | Self::GeluGradient)
    }

    pub(super) fn suffix(self) -> &'static str {
        ["", "_relu", "_relu_aux", "_drelu", "_gelu", "_gelu_aux", "_dgelu"][self as usize]
    }
}

/// Keeps a NaN, as PyTorch's does.
pub(super) fn relu(ptx: &Ptx, x: Value) -> Value {
    let zero = Value::Float(x.class(), 0.0);
    ptx.select(ptx.test_float(x, "gtu", zero), x, zero)
}

pub(super) fn gelu(ptx: &Ptx, x: Value) -> Value {
    ptx.float("mul", &[x, gate(ptx, x)])
}

pub(super) fn gelu_slope(ptx: &Ptx, x: Value) -> Value {
    let gate = gate(ptx, x);
    let gate_slope = ptx.float("fma.rn", &[ptx.float("neg", &[gate]), gate, gate]);
    ptx.float("fma.rn", &[gate_slope, odd_cubic(ptx, x, 2.0 * FRAC_2_PI.sqrt(), 3.0 * CUBIC), gate])
}

/// `scale * (x + cubic * x^3)`
fn odd_cubic(ptx: &Ptx, x: Value, scale: f64, cubic: f64) -> Value {
    let [linear, cubic] = [scale, scale * cubic].map(|constant| Value::Float(x.class(), constant));
    ptx.float("mul", &[x, ptx.float("fma.rn", &[ptx.float("mul", &[x, x]), cubic, linear])])
}

/// GELU's `(1 + tanh(u)) / 2`, as `1 / (1 + exp(-2u))`.
fn gate(ptx: &Ptx, x: Value) -> Value {
    let exponent = odd_cubic(ptx, x, -2.0 * FRAC_2_PI.sqrt() * LOG2_E, CUBIC);
    let (power, reciprocal) = match x.class() {
        Class::F64 => (double_exp2(ptx, exponent), "rcp.rn"),
        _ => (ptx.float("ex2.approx.ftz", &[exponent]), "rcp.approx.ftz"),
    };
    ptx.float(reciprocal, &[ptx.float("add", &[power, Value::Float(x.class(), 1.0)])])
}

/// A whole power of two, made from its bits, times a Taylor series for the rest.
fn double_exp2(ptx: &Ptx, x: Value) -> Value {
    const TERMS: u32 = 14;
    let constant = |value| Value::Float(Class::F64, value);
    let x = ptx.float("min", &[ptx.float("max", &[x, constant(-1000.0)]), constant(1000.0)]);
    let whole = ptx.float("cvt.rni.f64", &[x]);
    let rest = ptx.float("mul", &[ptx.float("sub", &[x, whole]), constant(LN_2)]);
    let coefficient = |power: u32| constant(1.0 / (1..=power).map(f64::from).product::<f64>());
    let series = (0..TERMS)
        .rev()
        .fold(coefficient(TERMS), |sum, power| ptx.float("fma.rn", &[rest, sum, coefficient(power)]));
    let biased =
        ptx.op(Class::B64, "add.s64", &[ptx.op(Class::B64, "cvt.rni.s64.f64", &[whole]), 1023.into()]);
    ptx.float("mul", &[series, ptx.op(Class::F64, "shl.b64", &[biased, 52.into()])])
}
