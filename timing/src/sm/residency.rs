//! Blocks coming to an SM and leaving it.

use std::sync::Arc;

use warpreel_formats::trace::{Block, TraceError};

use super::hooks::Hook;
use super::stall::Stall;
use super::warp::Wait;
use super::{KernelCode, MAX_WARPS, ResidentBlock, Sm, WarpSet};
use crate::{Cycle, NEVER};

/// A block whose slot is free again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RetiredBlock {
    pub slot: u32,
    pub number: u64,
    /// The cycles at whose ends it came and left.
    pub start: Cycle,
    pub end: Cycle,
}

impl Sm {
    /// Readies an empty SM for blocks of a launch, of which it will hold at most `blocks_per_sm`.
    pub fn assign(&mut self, code: &Arc<KernelCode>, warps_per_block: u32, blocks_per_sm: u32) {
        self.state.code = code.clone();
        let local = &mut self.lsu.planner.local;
        (local.warps_per_block, local.blocks_per_sm) = (warps_per_block.max(1).into(), blocks_per_sm.into());
        self.state.block_slots.resize(blocks_per_sm as usize, ResidentBlock::default());
        self.barriers.resize(blocks_per_sm as usize, Default::default());
        self.state.tell(Hook::Rare, |mechanism, sm| mechanism.launch_started(sm, blocks_per_sm));
    }

    pub fn resident_blocks(&self) -> u32 {
        self.state.blocks.len() as u32
    }

    /// The most blocks that its mechanisms allow.
    pub fn block_cap(&self) -> u32 {
        self.state.mechanisms.block_cap
    }

    /// Starts a block at the end of cycle `now`, in the lowest free slot, which it returns.
    /// A warp that `caps` has an entry for runs at most that many steps.
    pub fn start_block(
        &mut self,
        now: Cycle,
        number: u64,
        trace: &Block,
        caps: &[u64],
    ) -> Result<u32, TraceError> {
        self.resume_after(now);
        self.count_occupancy(now + 1);
        let taken = self.state.blocks.iter().fold(0u64, |taken, block| taken | 1 << block.slot);
        let (slot, size) = (taken.trailing_ones(), self.lsu.planner.local.warps_per_block as usize);
        let first = slot as usize * size;
        let warps = WarpSet::below(first + size) - WarpSet::below(first);
        let block = ResidentBlock { number, slot, warps, start: now };
        self.state.blocks.push(block);
        self.state.block_slots[slot as usize] = block;
        self.barriers[slot as usize] = Default::default();
        self.counts.blocks += 1;
        self.serial = self.serial.wrapping_add(1);
        self.state.warps.resident |= warps;
        self.state.warps.running |= warps;

        for (index, warp_slot) in warps.iter().enumerate() {
            let (registers, tracks_loads) = (self.state.code.register_count, self.state.warps.tracks_loads);
            let warp = &mut self.state.warps[warp_slot];
            trace.open_warp(index, &mut warp.cursor);
            if let Some(&steps) = caps.get(index) {
                warp.cursor.truncate(steps);
            }
            warp.scoreboard.reset(registers);
            warp.loaded.clear();
            warp.loaded.resize(if tracks_loads { registers } else { 0 }, false);
            (warp.block_slot, warp.instruction, warp.copy_groups) = (slot as u8, 0, 0);
            (warp.block, warp.plain_steps) = (number as u32, 0);
            warp.identity = self.serial.wrapping_mul(MAX_WARPS as u32) + u32::from(warp_slot.0);
            self.advance_warp::<false>(warp_slot)?;
            if self.state.warps.running.contains(warp_slot) {
                self.redirect_fetch(warp_slot);
            }
        }
        if self.state.mechanisms.any() {
            self.state.tell(Hook::Rare, |mechanism, sm| mechanism.block_started(sm, &block));
            self.follow_orders(now);
        }
        Ok(slot)
    }

    /// Frees, at the end of cycle `now`, the warps of a block that wait for its child kernels.
    pub fn resume_block_waiters(&mut self, now: Cycle, slot: u32) {
        self.resume_after(now);
        let warps = &mut self.state.warps;
        let blocked = self.state.block_slots[slot as usize].warps & warps.blocked;
        warps.unblock(blocked.iter().filter(|&warp| warps[warp].wait == Wait::Children).collect());
    }

    /// Prepares for a change from outside at the end of cycle `now`.
    pub fn resume_after(&mut self, now: Cycle) {
        self.clock = self.clock.max(now + 1);
        self.catch_up::<false>(self.clock);
        (self.state.now, self.front_wake) = (self.clock - 1, self.clock);
    }

    pub fn waits_for_children(&self) -> bool {
        self.state.warps.blocked.iter().any(|warp| self.state.warps[warp].wait == Wait::Children)
    }

    /// Whether a warp is in a call that ends by itself, however long it takes.
    pub fn is_in_timed_wait(&self) -> bool {
        self.state.warps.polled.iter().any(|warp| matches!(self.state.warps[warp].wait, Wait::LaunchCall(..)))
    }

    /// Frees the slots of warps that are done, and returns whether that ended a block.
    #[inline(never)]
    pub(super) fn retire(&mut self, warps: WarpSet) -> bool {
        let (now, before) = (self.state.now, self.state.blocks.len());
        self.count_occupancy(now + 1);
        self.state.warps.resident -= warps;
        self.state.warps.drained -= warps;
        while let Some(age) =
            self.state.blocks.iter().position(|block| (block.warps & self.state.warps.resident).is_empty())
        {
            let block = self.state.blocks.remove(age);
            self.retired.push(RetiredBlock {
                slot: block.slot,
                number: block.number,
                start: block.start,
                end: now,
            });
            if self.state.mechanisms.any() {
                self.state.mechanisms.forget(block.warps);
                self.state.tell(Hook::Rare, |mechanism, sm| mechanism.block_ended(sm, &block));
            }
        }
        if self.state.blocks.is_empty() {
            self.flush_l1();
            self.seats.iter_mut().for_each(|seat| seat.stall = Stall::IDLE);
            self.front_wake = NEVER;
        }
        self.state.blocks.len() < before
    }

    /// Counts the resident warps of the cycles before `until`.
    pub(super) fn count_occupancy(&mut self, until: Cycle) {
        let cycles = until.saturating_sub(self.occupancy_since);
        self.occupancy_since += cycles;
        if !self.state.blocks.is_empty() {
            self.counts.active_cycles += cycles;
            self.counts.slot_cycles += cycles * self.rules.warp_slots;
            self.counts.warp_cycles += cycles * self.state.warps.resident.len() as u64;
        }
    }
}
