//! Tells each branch where lanes that part there meet again: at its immediate post-dominator.

use crate::ir::{Control, Kernel, Opcode};

pub(super) fn run(kernel: &mut Kernel) {
    for function in &mut kernel.functions {
        let flow = function.flow();
        for (index, instruction) in function.instructions.iter_mut().enumerate() {
            if let Opcode::Control(Control::Branch { join, .. } | Control::Switch { join, .. }) =
                &mut instruction.opcode
            {
                *join = flow.reconvergence(index);
            }
        }
    }
}
