//! Logic, shifts and bit fields.

#[derive(Clone, Copy, Debug)]
pub(crate) enum Bits {
    /// `not` is an exclusive or with all ones.
    Logic(Logic),
    /// `cnot`
    IsZero,
    /// `d, flag? = a, b, c, other?`: any function of three bits. The flag combines `d != 0` with `other`.
    Lookup {
        table: u8,
        combiner: Option<Logic>,
    },
    /// A count beyond the width shifts everything out.
    ShiftLeft,
    ShiftRight,
    /// `d = low, high, count`: a word out of a pair.
    FunnelShift {
        left: bool,
        count: CountMode,
    },
    /// `d = low, high, selector`: four bytes out of eight. With a table, the selector's low bits pick from it.
    Permute(Option<[u16; 4]>),
    CountOnes,
    LeadingZeros,
    Reverse,
    /// The highest bit that differs from the sign.
    FindHighest {
        as_shift: bool,
    },
    /// `d = mask, base, n`: the n-th set bit from a position, upwards or downwards.
    FindNth,
    /// `d = a, start, length`
    Extract,
    /// `d = field, into, start, length`
    Insert,
    /// `d = start, length`
    Mask(CountMode),
    /// `d = a, width`
    Extend(CountMode),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Logic {
    And,
    Or,
    Xor,
}

impl Logic {
    pub const NAMES: [(&str, Self); 3] = [("and", Self::And), ("or", Self::Or), ("xor", Self::Xor)];

    #[inline(always)]
    pub fn apply(self, a: u32, b: u32) -> u32 {
        match self {
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
        }
    }
}

/// What becomes of a count of bits above 31.
#[derive(Clone, Copy, Debug)]
pub(crate) enum CountMode {
    Clamp,
    Wrap,
}
