//! What instructions read and write.

use warpreel_ptx::{RegisterId, Type};

/// A value, and the type that an instruction reads or writes it as.
///
/// A register may be wider or narrower than that. It is cut or filled with zeros when it is read, and filled by
/// the type's sign when it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Operand {
    pub value: Value,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Register(Register),
    /// The opposite of a predicate.
    Not(Register),
    /// These bits, zero-extended. The address of a variable is one, unless that is in a function's frame.
    Literal(u64),
    /// A register plus a constant, which wraps at the register's width. Every other address is one.
    Offset(Register, u64),
    Special(Special),
    /// A result that is thrown away.
    Sink,
}

/// A register of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Register {
    /// One that the function declares.
    Ptx(RegisterId),
    /// The carry flag, a predicate.
    Carry,
    /// Where the running function's frame starts in local memory, in 32 bits.
    FramePointer,
    /// Where it ends.
    StackPointer,
}

/// A special register whose value is not a constant. A number is an axis, with 0 for x.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Special {
    ThreadIndex(u8),
    BlockSize(u8),
    BlockIndex(u8),
    GridSize(u8),
    ClusterIndex(u8),
    ClusterCount(u8),
    IndexInCluster(u8),
    ClusterSize(u8),
    ClusterRank,
    ClusterBlocks,
    IsExplicitCluster,
    /// An address in shared memory with the block's rank added, in a kernel that names other blocks.
    OwnShared(u64),
    LaneIndex,
    LaneMask(LaneSet),
    WarpIndex,
    SmIndex,
    SmCount,
    GridId,
    DynamicSharedBytes,
    TotalSharedBytes,
    /// The SM's cycles, from bit `shift` up.
    Clock {
        shift: u8,
    },
    /// Nanoseconds, likewise.
    Timer {
        shift: u8,
    },
    /// A word of the address at which cooperative groups keep the grid's barrier.
    Workspace {
        shift: u8,
    },
}

/// Lanes, by how their numbers compare with the thread's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaneSet {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Operand {
    /// The register that it names or counts from.
    pub fn register(&self) -> Option<Register> {
        match self.value {
            Value::Register(register) | Value::Not(register) | Value::Offset(register, _) => Some(register),
            Value::Literal(_) | Value::Special(_) | Value::Sink => None,
        }
    }
}

impl Register {
    /// Its position among the function's declared registers, if it is one.
    pub fn declared(self) -> Option<usize> {
        match self {
            Self::Ptx(id) => Some(id.index()),
            Self::Carry | Self::FramePointer | Self::StackPointer => None,
        }
    }
}
