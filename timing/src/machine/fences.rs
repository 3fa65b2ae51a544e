//! A release becomes a fence and then the access, and an acquire the access and then a fence, as `ptxas` has it.
//! Within a block the L1 keeps the order by itself.

use warpreel_formats::trace::{Instruction, Kernel, MemoryOrder, MemoryScope, OpClass, Space};

use super::modifiers::{has, ordering};
use super::{Added, MachineInstruction, Role};

pub(super) fn fences(kernel: &Kernel) -> Vec<MachineInstruction<'static>> {
    let mut added = Vec::new();
    for (index, instruction) in kernel.instructions.iter().enumerate() {
        let (releases, acquires) = orders_beyond_block(instruction);
        let mut add = |role, ordering| {
            let fence = Instruction {
                class: OpClass::Fence,
                ordering,
                scope: MemoryScope::Gpu,
                ..Instruction::default()
            };
            added.push(MachineInstruction::added(index, role, fence));
        };
        if releases {
            add(Role::Before(Added::Fence), MemoryOrder::Release);
        }
        if acquires {
            add(Role::After(Added::Fence), MemoryOrder::Acquire);
        }
    }
    added
}

/// Whether it releases, and whether it acquires.
fn orders_beyond_block(instruction: &Instruction) -> (bool, bool) {
    use MemoryOrder::*;
    match instruction.class {
        OpClass::ClusterArrive => (!has(instruction, "relaxed"), false),
        OpClass::ClusterWait => (false, true),
        OpClass::Load | OpClass::Store | OpClass::Atomic | OpClass::Reduction
            if instruction.opcode() != "mbarrier"
                && instruction
                    .memory
                    .is_some_and(|memory| matches!(memory.space, None | Some(Space::Global))) =>
        {
            match ordering(instruction) {
                (_, MemoryScope::Block) => (false, false),
                (order, _) => {
                    (matches!(order, Release | AcquireRelease), matches!(order, Acquire | AcquireRelease))
                }
            }
        }
        _ => (false, false),
    }
}
