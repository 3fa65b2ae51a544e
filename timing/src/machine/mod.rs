//! The machine code pass: from a kernel as it was traced to the instructions that a core issues.
//!
//! It runs at replay, so a trace stays free of any design. Each pass is a file here, and [`translate`] calls
//! them in order.

mod identity;

use std::borrow::Cow;

use warpreel_formats::trace::{Instruction, Kernel};

/// An instruction that a core issues.
#[derive(Clone, Debug)]
pub(crate) struct MachineInstruction<'a> {
    /// The index of the traced instruction that it stands for, which profiles and mechanisms see.
    pub origin: u32,
    pub instruction: Cow<'a, Instruction>,
}

/// A kernel's machine instructions, in the order of their origins.
pub(crate) fn translate(kernel: &Kernel) -> Vec<MachineInstruction<'_>> {
    identity::identity(kernel)
}
