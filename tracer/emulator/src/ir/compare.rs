//! Comparison and selection.

use super::Logic;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Compare {
    /// `p, q? = a, b, other?`. `q` is the opposite comparison, or for pairs of halves that of the upper ones.
    SetPredicate(Comparison),
    /// `d = a, b, other?`. True is 1.0 in a float, and all ones in an integer.
    Set(Comparison),
    /// `d = a, b, p`
    Select,
    /// `d = a, b, c`: `a` if `c` is at least zero.
    SelectBySign { flush: bool },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Comparison {
    pub relation: Relation,
    pub swapped: bool,
    pub inverted: bool,
    pub flush: bool,
    /// What joins the outcome with the last source.
    pub combiner: Option<Logic>,
}

/// The few relations that, with swapped operands or an inverted result, give all of PTX's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Equal,
    Less,
    LessOrEqual,
    LessOrGreater,
    Unordered,
}
