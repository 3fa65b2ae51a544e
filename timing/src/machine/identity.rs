//! Each traced instruction is one machine instruction, as in GPGPU-Sim and for imported machine code.

use std::borrow::Cow;

use warpreel_formats::trace::Kernel;

use super::{MachineInstruction, Role};

pub(super) fn identity(kernel: &Kernel) -> Vec<MachineInstruction<'_>> {
    let same = |(instruction, origin): (_, u32)| MachineInstruction {
        origin,
        role: Role::Traced,
        address: kernel.instructions[origin as usize].address,
        instruction: Cow::Borrowed(instruction),
    };
    kernel.instructions.iter().zip(0..).map(same).collect()
}
