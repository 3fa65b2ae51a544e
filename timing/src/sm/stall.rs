//! Charges each issue slot to one cause.

use super::state::MAX_CAUSES;
use super::units::UnitClass;
use super::warp::Wait;
use super::{SlotUse, Sm, WarpSet};

/// Why a scheduler did not issue.
#[derive(Clone, Copy)]
pub(crate) struct Stall {
    /// An index into the SM's counts of issue slots.
    pub cause: usize,
    /// Kept for a profile: the instruction that waited.
    pub instruction: Option<u32>,
}

impl Stall {
    pub const IDLE: Self = Self { cause: SlotUse::Idle as usize, instruction: None };
}

impl Sm {
    /// The first cause in the order of [`SlotUse`] that holds for one of these warp slots.
    #[inline(always)]
    pub(super) fn find_stall<const PLAIN: bool>(
        &self,
        slots: WarpSet,
        ready: WarpSet,
        without_latch: WarpSet,
    ) -> Stall {
        let warps = &self.state.warps;
        let running = slots & warps.running;
        let unblocked = running - warps.blocked;
        let charge = |cause: SlotUse, set: WarpSet| (!set.is_empty()).then_some((cause as usize, set));
        let (cause, waiting) = if ready.is_empty() {
            charge(SlotUse::MemoryData, unblocked & warps.awaiting_memory)
                .or_else(|| self.blocked_cause((slots & warps.blocked) - warps.at_barrier))
                .or_else(|| charge(SlotUse::Dependence, unblocked & warps.hazard))
                .or_else(|| {
                    charge(SlotUse::InstructionMiss, unblocked & (self.fetch.missing | self.fetch.refused))
                })
                .or_else(|| charge(SlotUse::Fetch, unblocked))
                .or_else(|| charge(SlotUse::Barrier, running))
                .or_else(|| charge(SlotUse::Draining, slots & warps.resident))
                .unwrap_or((SlotUse::NoWarp as usize, WarpSet::EMPTY))
        } else {
            charge(
                SlotUse::MemoryPipeline,
                ready & without_latch & warps.wanting[UnitClass::LoadStore as usize],
            )
            .or_else(|| charge(SlotUse::ArithmeticPipeline, ready & without_latch))
            .or_else(|| self.held_cause(ready & self.held::<PLAIN>()))
            .unwrap_or((SlotUse::Policy as usize, ready))
        };
        let instruction =
            if PLAIN || self.state.profile.is_none() { None } else { self.instruction_of_oldest(waiting) };
        Stall { cause, instruction }
    }

    #[inline(always)]
    fn blocked_cause(&self, blocked: WarpSet) -> Option<(usize, WarpSet)> {
        let slot = blocked.first()?;
        let cause = match self.state.warps[slot].wait {
            Wait::Atomic => SlotUse::Atomic,
            Wait::Barrier(_) => SlotUse::Barrier,
            Wait::Fence | Wait::Copies(_) => SlotUse::Fence,
            Wait::LaunchCall(..) | Wait::Children => SlotUse::DeviceRuntime,
        };
        Some((cause as usize, WarpSet::of(slot)))
    }

    #[inline(always)]
    fn held_cause(&self, held: WarpSet) -> Option<(usize, WarpSet)> {
        let slot = held.first()?;
        let (_, hold) = self.state.mechanisms.holder(slot, self.state.warps.loading)?;
        Some((hold.cause, WarpSet::of(slot)))
    }

    /// The instruction that the oldest of some warps waits to issue, or is blocked by.
    #[cold]
    fn instruction_of_oldest(&self, warps: WarpSet) -> Option<u32> {
        let slot = self.state.blocks.iter().find_map(|block| (block.warps & warps).first())?;
        let warp = &self.state.warps[slot];
        let instruction =
            if self.state.warps.blocked.contains(slot) { warp.blocked_at } else { warp.instruction };
        ((instruction as usize) < self.state.code.ops.len()).then_some(instruction)
    }

    #[inline(always)]
    pub(super) fn charge_slots<const PLAIN: bool>(&mut self, stall: Stall, count: u64) {
        self.state.slots[stall.cause % MAX_CAUSES] += count;
        if !PLAIN && let Some(profile) = &mut self.state.profile {
            profile.add_slots(stall.instruction, stall.cause, count);
        }
    }
}
