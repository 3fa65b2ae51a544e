//! Floating-point arithmetic.

use std::num::FpCategory;

use crate::numeric::format::{Format, Rounding};
use crate::numeric::mode::Mode;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Float {
    Arithmetic(FloatArithmetic, FloatModifiers),
    Divide(FloatModifiers),
    Reciprocal(FloatModifiers),
    Root(FloatModifiers),
    Approximate {
        function: Approximation,
        flush: bool,
    },
    Extreme(Extreme),
    Absolute {
        flush: bool,
    },
    Negate {
        flush: bool,
    },
    /// The magnitude of the second source with the sign of the first.
    CopySign,
    /// Whether the source is of one of these kinds.
    Test(&'static [FpCategory]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FloatArithmetic {
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    /// The `mad` of sm_1x, which truncates the product.
    TruncatedMultiplyAdd,
}

/// How a result is rounded and limited. Only the rounding applies to doubles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FloatModifiers {
    pub rounding: Rounding,
    /// Whether subnormals become zero.
    pub flush: bool,
    pub saturate: bool,
    pub relu: bool,
}

impl FloatModifiers {
    pub fn new(rounding: Rounding, flush: bool) -> Self {
        Self { rounding, flush, saturate: false, relu: false }
    }

    pub fn on(self, format: Format) -> Mode {
        Mode { format, rounding: self.rounding, flush: self.flush, saturate: self.saturate, relu: self.relu }
    }
}

/// A function that hardware only approximates. The coarse ones read and write the upper word of a double.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Approximation {
    Divide,
    ReciprocalRoot,
    CoarseReciprocal,
    CoarseReciprocalRoot,
    Sine,
    Cosine,
    Log2,
    Exp2,
    Tanh,
}

/// `min` and `max` of two or three sources. A number beats a NaN unless `nan_wins`, and -0 is less than +0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extreme {
    pub greatest: bool,
    pub flush: bool,
    pub nan_wins: bool,
    pub xor_sign: bool,
    pub absolute: bool,
}
