//! Tells each call which of the caller's registers it must keep. Every function uses the same rows.

use warpreel_ptx::RegisterId;

use crate::ir::{Control, Kernel, Opcode, Register};

/// What a kernel's calls may cost, in registers looked at: a few seconds, or some hundred megabytes.
const MAX_COST: u64 = 1 << 32;
const COST_OF_KEEPING: u64 = 256;

pub(super) fn run(kernel: &mut Kernel) -> Result<(), String> {
    let mut cost = 0;
    for function in &mut kernel.functions {
        for (index, instruction) in (0..).zip(&mut function.instructions) {
            let Opcode::Control(Control::Call(call)) = &mut instruction.opcode else { continue };
            let live = (0..).zip(&function.lives).filter(|(_, life)| life.spans(index));
            let declared = live.map(|(register, _)| Register::Ptx(RegisterId(register)));
            call.preserved = declared.chain([Register::FramePointer, Register::StackPointer]).collect();
            cost += function.lives.len() as u64 + COST_OF_KEEPING * call.preserved.len() as u64;
            if cost > MAX_COST {
                return Err("it has too many calls and registers".into());
            }
        }
    }
    Ok(())
}
