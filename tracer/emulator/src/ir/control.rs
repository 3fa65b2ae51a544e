//! Branches, calls, exits and barriers.

use super::Register;

/// Targets and joins are positions in the function. Lanes that part meet again at the join, or if there is
/// none, only by leaving the function.
#[derive(Clone, Debug)]
pub(crate) enum Control {
    Branch {
        target: u32,
        join: Option<u32>,
    },
    /// `= index`
    Switch {
        targets: Vec<u32>,
        join: Option<u32>,
    },
    Call(Box<Call>),
    Return,
    Exit,
    Trap,
    /// `= nanoseconds`
    Sleep,
    /// `result? = number, threads?, vote?`; the result and the vote go with a reduction.
    Barrier {
        blocking: bool,
        counts_threads: bool,
        reduction: Option<ReductionKind>,
    },
}

/// What `bar.red` makes of the votes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ReductionKind {
    Count,
    All,
    Any,
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// `None` calls the pointer that is the first source.
    pub callee: Option<Callee>,
    /// Those in registers by their positions among the sources.
    pub arguments: Vec<Passed<usize>>,
    /// Likewise among the results.
    pub results: Vec<Passed<usize>>,
    /// The caller's registers that must outlive the call.
    pub preserved: Vec<Register>,
}

#[derive(Clone, Debug)]
pub(crate) enum Callee {
    /// A position among the kernel's functions.
    Routine(u32),
    Builtin(Builtin),
    /// A function that cannot run, and why. It stops only a thread that calls it.
    Refused(String),
}

/// A function that the device provides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    Printf,
    Malloc,
    Free,
    AssertFail,
    /// A function of the device runtime, by name.
    Runtime(String),
}

/// Where an argument or a result is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Passed<R> {
    /// In the function's frame in local memory, at a multiple of 4.
    InFrame {
        offset: u32,
        bytes: u32,
    },
    InRegister(R),
}

impl<R> Passed<R> {
    /// The same place, with a register named in another way.
    pub fn map<S>(self, rename: impl FnOnce(R) -> S) -> Passed<S> {
        match self {
            Self::InFrame { offset, bytes } => Passed::InFrame { offset, bytes },
            Self::InRegister(register) => Passed::InRegister(rename(register)),
        }
    }
}
