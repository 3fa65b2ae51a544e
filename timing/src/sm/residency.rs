//! The launches and blocks on an SM, and the slots that they hold.

use std::sync::Arc;

use super::accounts::Accounts;
use super::{KernelCode, WarpSet, WarpSlot};
use crate::Cycle;
use crate::message::LaunchSlot;

/// A launch that an SM is to run blocks of.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    pub launch: LaunchSlot,
    pub code: Arc<KernelCode>,
    pub warps_per_block: u32,
    /// The most of its blocks that an SM holds.
    pub blocks_per_sm: u32,
    /// The shared memory of an SM that runs it. The L1 has what that leaves of `shared.size`.
    pub shared_bytes: u32,
    /// Whether it has started before the launch that it depends on has ended.
    pub has_prerequisite: bool,
}

/// A block on an SM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResidentBlock {
    /// Its number in the grid.
    pub number: u64,
    /// The SM's block slot that it has.
    pub slot: u32,
    /// Its warp slots, those of warps that have ended too.
    pub warps: WarpSet,
    /// The cycle in which it was dispatched.
    pub start: Cycle,
    pub(crate) launch: LaunchSlot,
    /// Like `slot`, but counted among the blocks of its own launch.
    pub(crate) place: u8,
}

/// A block whose slot is free again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RetiredBlock {
    pub launch: LaunchSlot,
    pub slot: u32,
    pub number: u64,
    /// The cycles at whose ends it came and left.
    pub start: Cycle,
    pub end: Cycle,
}

pub(crate) struct Residency {
    /// Oldest first.
    blocks: Vec<ResidentBlock>,
    /// What each block slot holds or last held.
    block_slots: Vec<ResidentBlock>,
    launches: Vec<Assignment>,
    warp_slots: WarpSet,
    /// Warp slots that no block holds.
    free: WarpSet,
    /// The first cycle whose resident warps have not been counted.
    counted: Cycle,
    retired: Vec<RetiredBlock>,
}

impl Residency {
    pub fn new(warp_slots: u32) -> Self {
        let warp_slots = WarpSet::below(warp_slots as usize);
        Self {
            blocks: Vec::new(),
            block_slots: Vec::new(),
            launches: Vec::new(),
            warp_slots,
            free: warp_slots,
            counted: 0,
            retired: Vec::new(),
        }
    }

    /// Oldest first.
    #[inline(always)]
    pub fn blocks(&self) -> &[ResidentBlock] {
        &self.blocks
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    #[inline]
    pub fn block_in(&self, slot: u32) -> &ResidentBlock {
        &self.block_slots[slot as usize]
    }

    /// The oldest of some warps. Within a block, lower slots are older.
    pub fn oldest(&self, warps: WarpSet) -> Option<WarpSlot> {
        self.blocks.iter().find_map(|block| (block.warps & warps).first())
    }

    pub fn has_launches(&self) -> bool {
        !self.launches.is_empty()
    }

    pub fn assignment(&self, launch: LaunchSlot) -> Option<&Assignment> {
        self.launches.iter().find(|assignment| assignment.launch == launch)
    }

    pub fn assign(&mut self, assignment: &Assignment) {
        self.launches.push(assignment.clone());
    }

    pub fn release(&mut self, launch: LaunchSlot) {
        self.launches.retain(|assignment| assignment.launch != launch);
    }

    /// Gives a block the lowest free slots.
    pub fn admit(&mut self, now: Cycle, assignment: &Assignment, number: u64) -> ResidentBlock {
        let launch = assignment.launch;
        let slots = self.blocks.iter().fold(0u64, |taken, block| taken | 1 << block.slot);
        let own = self.blocks.iter().filter(|block| block.launch == launch);
        let places = own.fold(0u64, |taken, block| taken | 1 << block.place);
        let warps = self.free.iter().take(assignment.warps_per_block.max(1) as usize).collect();
        let (slot, place) = (slots.trailing_ones(), places.trailing_ones() as u8);
        let block = ResidentBlock { number, slot, warps, start: now, launch, place };
        self.free -= warps;
        self.blocks.push(block);
        self.block_slots.resize(self.block_slots.len().max(slot as usize + 1), block);
        self.block_slots[slot as usize] = block;
        block
    }

    /// Removes the oldest block that has no `resident` warp.
    pub fn retire_one(&mut self, now: Cycle, resident: WarpSet) -> Option<ResidentBlock> {
        let age = self.blocks.iter().position(|block| (block.warps & resident).is_empty())?;
        let block @ ResidentBlock { number, slot, start, launch, .. } = self.blocks.remove(age);
        self.free |= block.warps;
        self.retired.push(RetiredBlock { launch, slot, number, start, end: now });
        Some(block)
    }

    pub fn take_retired(&mut self) -> std::vec::Drain<'_, RetiredBlock> {
        self.retired.drain(..)
    }

    /// Counts the `resident` warps of the cycles before `until`. Launches that share the SM share its cycles as
    /// they do its warps.
    pub fn count_occupancy(&mut self, until: Cycle, resident: WarpSet, accounts: &mut Accounts) {
        let cycles = until.saturating_sub(self.counted);
        self.counted += cycles;
        let (mut cycles_left, mut slots_left) = (cycles, cycles * self.warp_slots.len() as u64);
        let mut warps_left = resident.len() as u64;
        for &Assignment { launch, .. } in &self.launches {
            let own = self.blocks.iter().filter(|block| block.launch == launch);
            let warps = own.map(|block| (block.warps & resident).len() as u64).sum::<u64>();
            if warps > 0 {
                let (active, slots) = (cycles_left * warps / warps_left, slots_left * warps / warps_left);
                (cycles_left, slots_left, warps_left) =
                    (cycles_left - active, slots_left - slots, warps_left - warps);
                let counts = &mut accounts.of_launch(Some(launch)).sm;
                counts.active_cycles += active;
                counts.slot_cycles += slots;
                counts.warp_cycles += cycles * warps;
            }
        }
    }
}
