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

impl Shuffle {
    /// The lane that lane `own` reads, or -1 if that is out of range. It has no branch, so that it vectorises.
    #[inline(always)]
    pub fn source(self, own: i32, distance: i32, control: i32) -> i32 {
        let (up, crossed, indexed) = (self == Self::Up, self == Self::Butterfly, self == Self::Index);
        let (distance, segment) = (distance & 31, control >> 8 & 31);
        let bound = own & segment | control & 31 & !segment;
        let moved = if up { own - distance } else { own + distance };
        let picked = if crossed { own ^ distance } else { own & segment | distance & !segment };
        let source = if crossed | indexed { picked } else { moved };
        if (up & (source >= bound)) | (!up & (source <= bound)) { source } else { -1 }
    }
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
