//! Takes away the results of atomics that nothing reads.
//!
//! Compilers write `atom` for `atomicAdd` whether or not its value is used. One whose value is not used cannot
//! make a thread wait for another, so it lets the kernel's blocks run in parallel.

use crate::ir::{Instruction, Kernel, Memory, Opcode, Register};

pub(super) fn run(kernel: &mut Kernel) {
    for function in &mut kernel.functions {
        let mut is_read = vec![false; function.registers.len()];
        let formals = function.formal_registers().map(Register::Ptx);
        let read = function.instructions.iter().flat_map(Instruction::reads).chain(formals);
        read.filter_map(Register::declared).for_each(|register| is_read[register] = true);
        for instruction in &mut function.instructions {
            if matches!(instruction.opcode, Opcode::Memory(Memory::Atomic { .. }))
                && !instruction.writes().filter_map(Register::declared).any(|register| is_read[register])
            {
                instruction.results.clear();
            }
        }
    }
}
