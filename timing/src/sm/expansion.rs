//! Takes a warp through the machine instructions that one step of its trace stands for.

use warpreel_formats::trace::{Addresses, Detail, LaneMask, Space, Step};

use super::code::{Group, KernelCode};
use super::pipe::MemoryPipe;
use super::warp::{Prepared, Warp};
use super::{WarpSet, WarpSlot};
use crate::machine::Added;

/// The step that a warp is in, and what the trace said of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Expansion {
    group: Group,
    executed: LaneMask,
    prepared: Prepared,
}

impl Expansion {
    /// Whether the step has an op after this one.
    #[inline(always)]
    pub fn continues_after(&self, op: u32) -> bool {
        op + 1 < self.group.end
    }
}

/// Takes a warp that is ready for the traced op of a group back to the group's first.
pub(super) fn enter(group: Group, slot: WarpSlot, warp: &mut Warp, code: &KernelCode, pipe: &mut MemoryPipe) {
    warp.expansion = Expansion { group, executed: warp.executed, prepared: warp.prepared };
    go_to(group.first, slot, warp, code, pipe);
}

/// Takes a warp to an op of its step.
#[inline(never)]
pub(super) fn go_to(index: u32, slot: WarpSlot, warp: &mut Warp, code: &KernelCode, pipe: &mut MemoryPipe) {
    let Expansion { executed, prepared, .. } = warp.expansion;
    warp.instruction = index;
    let (executed, detail) = match code.details[index as usize].added {
        None => return (warp.executed, warp.prepared) = (executed, prepared),
        Some(Added::Fence) => (executed, Detail::None),
        Some(Added::Spill(offset)) => {
            (warp.active, Detail::Access(Space::Local, Addresses::Strided { base: offset.into(), stride: 0 }))
        }
    };
    let step = Step { instruction: code.origin(index), active: warp.active, executed, detail };
    // Mechanisms do not hold the loads that the compiler added.
    let access = pipe.prepare(slot, &code.ops[index as usize], &step, &mut WarpSet::default());
    (warp.executed, warp.prepared) = (executed, Prepared::Access(access));
}
