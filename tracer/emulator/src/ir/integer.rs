//! Integer arithmetic.

/// A product has an addend if it has a third source.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Integer {
    Add {
        saturate: bool,
    },
    Subtract {
        saturate: bool,
    },
    Multiply {
        half: Half,
        saturate: bool,
    },
    /// The whole product, in twice the width.
    MultiplyWide,
    Multiply24 {
        half: Half,
        saturate: bool,
    },
    Divide,
    Remainder,
    Extreme {
        greatest: bool,
        relu: bool,
    },
    Absolute,
    Negate,
    /// `d = a, b, c`: the distance between `a` and `b`, plus `c`.
    AbsoluteDifference,
    /// `dp4a`
    DotBytes,
    /// `dp2a`, on one half of the second source's bytes.
    DotHalves(Half),
    /// On both 16-bit halves of a word.
    Paired {
        operation: Paired,
        signed: bool,
    },
    /// `d, carry? = terms, carry`
    Chained(Chained),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Half {
    Low,
    High,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Paired {
    Add,
    Subtract,
    Extreme { greatest: bool, relu: bool },
}

/// A step of extended-precision arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Chained {
    Add,
    /// As in hardware it adds the complement, so its carry is set when there is no borrow.
    Subtract,
    MultiplyAdd(Half),
}
