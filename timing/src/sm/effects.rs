//! What some instructions do to their warp as they issue, and what ends the waits that they begin.

use warpreel_formats::trace::{OpClass, Space};

use super::code::Effect;
use super::lsu::Target;
use super::operands::InFlight;
use super::scoreboard::Producer;
use super::warp::{Prepared, Wait};
use super::{ChildEvent, ChildEventKind, Sm, WarpSet, WarpSlot};
use crate::{Cycle, NEVER, Requester};

impl Sm {
    /// Returns what kind of producer the instruction is.
    #[inline(always)]
    pub(super) fn take_effect(&mut self, instruction: InFlight, effect: Effect) -> Producer {
        let (slot, mut producer) = (instruction.warp(), Producer::Short);
        if let Prepared::Access(id) = self.state.warps[slot].prepared {
            self.lsu.expect(instruction, id);
            producer = self.issue_access(slot, id);
        }
        if effect != Effect::Memory && self.state.warps[slot].executed != 0 {
            self.take_control_effect(slot, self.state.code.ops[instruction.instruction()].class);
        }
        producer
    }

    #[inline(always)]
    fn issue_access(&mut self, slot: WarpSlot, id: u32) -> Producer {
        let access = &mut self.lsu.accesses[id];
        let (space, cache) = (access.requester.space, access.requester.cache);
        access.requester = Requester { space, cache, ..self.state.requester(slot) };
        let warps = &mut self.state.warps;
        warps.loading.remove(slot);
        if access.blocks_warp {
            warps.block(slot, Wait::Atomic);
        }
        if access.is_copy {
            let warp = &mut warps[slot];
            warp.copies.push((id, warp.copy_groups));
        }
        if warps.tracks_loads
            && (access.is_long() || (access.target, space) == (Target::Constant, Space::Parameter))
        {
            warps.mark_loaded(slot, access.instruction(), true, &self.state.code);
        }
        if access.is_long() { Producer::Long } else { Producer::Short }
    }

    fn take_control_effect(&mut self, slot: WarpSlot, class: OpClass) {
        let (block, now) = (*self.state.block_of(slot), self.state.now);
        let warps = &mut self.state.warps;
        match (class, warps[slot].prepared) {
            // Lanes that end take the buffer with them, even if others go on.
            (OpClass::Exit, _) => warps.buffered.remove(slot),
            (OpClass::Fence, _) => warps.block(slot, Wait::Fence),
            (OpClass::AsyncCommit, _) => warps[slot].copy_groups += 1,
            // The trace does not tell a wait for all copies from a wait for all closed groups.
            (OpClass::AsyncWait(0), _) => warps.block(slot, Wait::Copies(u64::MAX)),
            (OpClass::AsyncWait(groups), _) => {
                warps.block(slot, Wait::Copies(warps[slot].copy_groups.saturating_sub(groups.into())));
            }
            (_, Prepared::Barrier(arrival)) => {
                self.counts.barrier_arrivals += 1;
                self.barriers[block.slot as usize].arrive(slot, arrival, block.warps, warps);
            }
            (_, Prepared::Launched(kernels)) => {
                let cycles =
                    self.rules.launch_call + self.rules.launch_call_per_child * u64::from(kernels.min(32));
                warps.block(slot, Wait::LaunchCall(kernels, now + cycles));
            }
            (_, Prepared::WaitForChildren) => {
                warps.block(slot, Wait::Children);
                self.report_child_event(slot, ChildEventKind::Wait);
            }
            _ => {}
        }
    }

    fn report_child_event(&mut self, slot: WarpSlot, kind: ChildEventKind) {
        let block = self.state.block_of(slot);
        let warp = block.warps.iter().take_while(|&other| other != slot).count() as u32;
        self.child_events.push(ChildEvent {
            cycle: self.state.now,
            slot: block.slot,
            block: block.number,
            warp,
            kind,
        });
    }

    #[inline(never)]
    pub(super) fn exit_warp(&mut self, slot: WarpSlot) {
        let block = *self.state.block_of(slot);
        let warps = &mut self.state.warps;
        warps.drained.insert_if(slot, warps[slot].in_flight == 0);
        warps.running.remove(slot);
        warps.buffered.remove(slot);
        warps.unblock(WarpSet::of(slot) & warps.at_barrier);
        self.barriers[block.slot as usize].release_complete(block.warps, warps);
    }

    /// Frees the warps whose fence, copies or launch call are over. Returns the next cycle in which
    /// one will be free without any other event.
    #[cold]
    pub(super) fn poll_blocked(&mut self) -> Cycle {
        let mut next = NEVER;
        for slot in self.state.warps.polled.iter() {
            let warp = &self.state.warps[slot];
            match warp.wait {
                Wait::Fence if warp.scoreboard.has_pending_write() => continue,
                Wait::Fence if self.rules.fence_waits_for_stores && warp.in_flight > 0 => continue,
                Wait::Fence => self.flush_l1(),
                Wait::Copies(group) if warp.copies.iter().any(|&(_, other)| other < group) => continue,
                Wait::LaunchCall(_, until) if until > self.state.now => {
                    next = next.min(until);
                    continue;
                }
                Wait::LaunchCall(kernels, _) => {
                    self.report_child_event(slot, ChildEventKind::Launched(kernels))
                }
                _ => {}
            }
            self.state.warps.unblock(WarpSet::of(slot));
        }
        next
    }
}
