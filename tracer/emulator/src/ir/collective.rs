//! Instructions that exchange values between the lanes of a warp.

/// All but `ActiveMask` have the member mask as their first source, and each lane sees those in its own mask.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Collective {
    /// `d, in range? = members, value, distance, control`
    Shuffle(Shuffle),
    /// `d = members, p`
    Vote(Vote),
    /// `d, any? = members, value`
    Match {
        unanimous: bool,
    },
    /// `d = members, value`
    Reduce(Fold),
    ActiveMask,
    /// `leader, is leader = members`
    Elect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
}

/// An operation that combines any number of integers in any order.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fold {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
}

impl Fold {
    pub const NAMES: [(&str, Self); 6] = [
        ("add", Self::Add),
        ("min", Self::Min),
        ("max", Self::Max),
        ("and", Self::And),
        ("or", Self::Or),
        ("xor", Self::Xor),
    ];

    pub fn apply(self, a: i128, b: i128) -> i128 {
        match self {
            Self::Add => a + b,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
        }
    }
}
