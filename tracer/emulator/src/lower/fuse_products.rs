//! Marks rows of plain single-precision `fma`s, which then run as one operation.
//!
//! The inner loop of a matrix product is dozens of them, and calling each costs as much as its arithmetic.

use warpreel_ptx::Type;

use crate::ir::{
    Float, FloatArithmetic, FloatModifiers, Instruction, Kernel, Opcode, Operand, Register, Value,
};
use crate::numeric::format::Rounding;

/// The fewest that are worth it.
const SHORTEST: usize = 4;

pub(super) fn run(kernel: &mut Kernel) {
    for function in &mut kernel.functions {
        let is_plain = |instruction: &Instruction| is_plain(instruction, &function.registers);
        let rows = function.instructions.chunk_by_mut(|one, next| is_plain(one) && is_plain(next));
        rows.filter(|row| row.len() >= SHORTEST)
            .flatten()
            .for_each(|instruction| instruction.is_fused = true);
    }
}

fn is_plain(instruction: &Instruction, registers: &[Type]) -> bool {
    const PLAIN: FloatModifiers =
        FloatModifiers { rounding: Rounding::Nearest, flush: false, saturate: false, relu: false };
    let is_single = |operand: &Operand| match operand.value {
        Value::Register(Register::Ptx(id)) => operand.ty == Type::F32 && registers[id.index()].bits() == 32,
        _ => false,
    };
    matches!(instruction.opcode, Opcode::Float(Float::Arithmetic(FloatArithmetic::MultiplyAdd, PLAIN)))
        && instruction.guard.is_none()
        && instruction.results.iter().chain(&instruction.sources).all(is_single)
}
