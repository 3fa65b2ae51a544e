//! Conversions, from the type of the sources to that of the result.

use super::FloatModifiers;
use crate::numeric::format::{Format, Rounding};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Convert {
    BetweenIntegers {
        saturate: bool,
    },
    FromInteger(FloatModifiers),
    /// It always saturates.
    ToInteger {
        rounding: Rounding,
        flush: bool,
    },
    BetweenFloats {
        to_whole: Option<Rounding>,
        flush_source: bool,
        result: FloatModifiers,
    },
    Narrow(Narrowing),
    /// `d = a, b, rest?`: two saturated integers, below the low bits of `rest` if they leave room.
    Pack {
        signed: bool,
        width: u32,
    },
}

/// The forms that serve machine learning: pairs of halves, 8-bit floats and tf32. Of two sources, the first
/// makes the upper element.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Narrowing {
    pub to: Format,
    pub from: Format,
    /// The elements in the result.
    pub count: u32,
    pub rounding: Rounding,
    /// Whether half a last place is added before the rounding, which is then toward zero.
    pub ties_away: bool,
    pub relu: bool,
    /// Whether an infinity becomes the largest finite value.
    pub finite: bool,
}
