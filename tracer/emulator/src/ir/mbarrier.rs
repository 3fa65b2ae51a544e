//! A barrier that lives in eight bytes of shared memory, and that threads poll.

use warpreel_formats::trace::Space;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Mbarrier {
    /// `result? = address, operand`, with a generic address if there is no space.
    Act { action: MbarrierAction, space: Option<Space> },
    /// `count = token`
    PendingCount,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MbarrierAction {
    /// The operand is the arrivals of each phase.
    Init,
    /// It gives a token. The operand counts arrivals, or if it `expects`, the bytes that come with one.
    Arrive {
        drops: bool,
        expects: bool,
    },
    /// An arrival when the thread's copies are done. The operand is 1 if that counts, else 0.
    ArriveAfterCopies,
    ExpectBytes,
    CompleteBytes,
    /// It tells whether the phase of a token, or of a parity, is over.
    Test {
        by_parity: bool,
    },
}
