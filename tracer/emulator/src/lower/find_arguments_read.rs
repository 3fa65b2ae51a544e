//! Finds which bytes of its arguments a kernel can read. The others may be padding, which holds anything.

use warpreel_formats::trace::Space;

use crate::ir::{Function, Instruction, Integer, Kernel, Memory, Move, Opcode, Register, Value};
use crate::memory::{space_of, window};

/// The most copies and sums through which an address is followed.
const MAX_STEPS: u32 = 16;

pub(super) fn run(kernel: &mut Kernel, bytes: usize) {
    let mut is_read = vec![false; bytes];
    let are_known = kernel.functions.iter().all(|function| mark(function, &mut is_read).is_some());
    kernel.arguments_read = if are_known { is_read } else { vec![true; bytes] };
}

/// `None` if the function may read any.
fn mark(function: &Function, is_read: &mut [bool]) -> Option<()> {
    // The instruction that writes each register, unless several or a caller may.
    let (mut writers, mut counts) =
        (vec![None; function.registers.len()], vec![0_u32; function.registers.len()]);
    function.formal_registers().for_each(|register| counts[register.index()] = 1);
    for instruction in &function.instructions {
        for register in instruction.writes().filter_map(Register::declared) {
            counts[register] += 1;
            writers[register] = (counts[register] == 1).then_some(instruction);
        }
    }
    for instruction in &function.instructions {
        match instruction.opcode {
            Opcode::Memory(Memory::Load(load)) if load.space == Some(Space::Parameter) => {
                let start = constant(&writers, instruction.sources[0].value, MAX_STEPS)? as usize;
                is_read.iter_mut().skip(start).take(load.bytes() as usize).for_each(|byte| *byte = true);
            }
            Opcode::Move(Move::Rebase(shift)) if shift == window(Space::Parameter) => return None,
            _ if instruction.access().is_some_and(|access| access.space.is_none()) => {
                let is_argument =
                    |value| matches!(value, Value::Literal(at) if space_of(at) == Space::Parameter);
                (!is_argument(instruction.sources[0].value)).then_some(())?;
            }
            _ => {}
        }
    }
    Some(())
}

fn constant(writers: &[Option<&Instruction>], value: Value, steps: u32) -> Option<u64> {
    let (register, offset) = match value {
        Value::Literal(bits) => return Some(bits),
        Value::Register(register) => (register, 0),
        Value::Offset(register, offset) => (register, offset),
        _ => return None,
    };
    let writer = writers[register.declared()?].filter(|writer| writer.guard.is_none())?;
    match (&writer.opcode, &writer.sources[..]) {
        (Opcode::Move(Move::Copy), [source]) => Some((source.value, 0)),
        (Opcode::Integer(Integer::Add { saturate: false }), [source, added]) => {
            Some((source.value, constant(writers, added.value, 0)?))
        }
        _ => None,
    }
    .and_then(|(source, added)| Some(constant(writers, source, steps.checked_sub(1)?)?.wrapping_add(added)))
    .map(|base| base.wrapping_add(offset) & u64::from(u32::MAX))
}
