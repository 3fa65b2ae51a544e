//! Ends a function with a `ret` if a thread can get past its last instruction.
//!
//! It follows the search for joins, since lanes need not meet only to leave.

use crate::ir::{Control, Instruction, Kernel, Opcode};

pub(super) fn run(kernel: &mut Kernel) {
    for (position, function) in kernel.functions.iter_mut().enumerate() {
        if runs_off_the_end(&function.instructions) {
            let leave = if position == 0 { Control::Exit } else { Control::Return };
            function.instructions.push(Instruction::new(Opcode::Control(leave)));
        }
    }
}

fn runs_off_the_end(instructions: &[Instruction]) -> bool {
    use Control::{Branch, Exit, Return, Switch};
    let end = instructions.len() as u32;
    let jumps_there = |instruction: &Instruction| match &instruction.opcode {
        Opcode::Control(Branch { target, .. }) => *target == end,
        Opcode::Control(Switch { targets, .. }) => targets.contains(&end),
        _ => false,
    };
    let leaves = |last: &Instruction| {
        last.guard.is_none()
            && matches!(last.opcode, Opcode::Control(Branch { .. } | Switch { .. } | Return | Exit))
    };
    !instructions.last().is_some_and(leaves) || instructions.iter().any(jumps_there)
}
