//! Each traced instruction is one machine instruction, as in GPGPU-Sim and for imported machine code.

use std::borrow::Cow;

use warpreel_formats::trace::Kernel;

use super::MachineInstruction;

pub(super) fn identity(kernel: &Kernel) -> Vec<MachineInstruction<'_>> {
    let same = |(instruction, origin)| MachineInstruction { origin, instruction: Cow::Borrowed(instruction) };
    kernel.instructions.iter().zip(0..).map(same).collect()
}
