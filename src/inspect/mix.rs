//! Warp instructions by kind.

use serde::{Serialize, Serializer};
use warpreel_formats::trace::{Detail, Instruction, NumberKind, OpClass, Space};

#[derive(Clone, Copy)]
enum Kind {
    Simple,
    Integer,
    Half,
    Single,
    Double,
    Special,
    Matrix,
    Collective,
    Control,
    Sync,
    Global,
    Shared,
    Local,
    Constant,
    Texture,
    Atomic,
}

/// In the order of [`Kind`].
const NAMES: [&str; 16] = [
    "simple",
    "integer",
    "fp16",
    "fp32",
    "fp64",
    "special",
    "matrix",
    "collective",
    "control",
    "sync",
    "global",
    "shared",
    "local",
    "constant",
    "texture",
    "atomic",
];

fn kind(instruction: &Instruction, detail: &Detail) -> Kind {
    let space = match *detail {
        Detail::Access(space, _) => space,
        _ => instruction.memory.and_then(|memory| memory.space).unwrap_or_default(),
    };
    match instruction.class {
        OpClass::Simple => Kind::Simple,
        OpClass::Arithmetic(_, NumberKind::Integer) => Kind::Integer,
        OpClass::Arithmetic(_, NumberKind::Half) => Kind::Half,
        OpClass::Arithmetic(_, NumberKind::Single) => Kind::Single,
        OpClass::Arithmetic(_, NumberKind::Double) => Kind::Double,
        OpClass::Special(_) => Kind::Special,
        OpClass::Matrix(_) => Kind::Matrix,
        OpClass::Shuffle | OpClass::Vote => Kind::Collective,
        OpClass::Branch | OpClass::Call | OpClass::Return | OpClass::Exit | OpClass::DeviceRuntime => {
            Kind::Control
        }
        OpClass::Texture => Kind::Texture,
        OpClass::Atomic | OpClass::Reduction => Kind::Atomic,
        OpClass::BulkCopy(_) => Kind::Global,
        OpClass::Load | OpClass::Store | OpClass::AsyncCopy | OpClass::Prefetch(_) => match space {
            Space::Global => Kind::Global,
            Space::Shared | Space::Cluster => Kind::Shared,
            Space::Local => Kind::Local,
            Space::Constant | Space::Parameter => Kind::Constant,
        },
        // Barriers, fences, and the groups of asynchronous work.
        _ => Kind::Sync,
    }
}

/// In JSON it is an object with every kind.
#[derive(Default)]
pub(super) struct Mix([u64; NAMES.len()]);

impl Mix {
    pub(super) fn count(&mut self, instruction: &Instruction, detail: &Detail) {
        self.0[kind(instruction, detail) as usize] += 1;
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        NAMES.into_iter().zip(self.0)
    }
}

impl Serialize for Mix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
