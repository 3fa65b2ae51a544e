//! The video instructions, which compute on bytes and halves of words.

use super::CountMode;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Video {
    /// `d = a, b, c?`, on the `parts` of `d`, `a` and `b`.
    Scalar {
        function: VideoFunction,
        parts: [Part; 3],
        /// For a shift.
        count: Option<CountMode>,
        saturate: bool,
        /// What combines the result with `c`.
        secondary: Option<VideoFunction>,
    },
    /// `d = a, b, c`
    MultiplyAdd {
        factors: [Part; 2],
        negate_product: bool,
        negate_addend: bool,
        plus_one: bool,
        saturate: bool,
        shift: u8,
    },
    /// `d = a, b, c`, on two halves or four bytes at once.
    Packed {
        function: VideoFunction,
        /// The bits of an element.
        width: u8,
        /// Of `d`, `a` and `b`.
        signed: [bool; 3],
        saturate: bool,
        accumulate: bool,
        /// A bit for each element that is computed.
        written: u8,
        /// For each element of `a` and of `b`, its position in the two words together.
        picked: [[u8; 4]; 2],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum VideoFunction {
    Add,
    Subtract,
    Average,
    AbsoluteDifference,
    Min,
    Max,
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// A byte, a half or the whole of a word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub start: u8,
    pub width: u8,
    pub signed: bool,
}
