//! What all stages of an SM share.

use std::sync::Arc;

use super::code::KernelCode;
use super::hooks::Mechanisms;
use super::profile::{Column, Profile};
use super::warp::Warps;
use super::{ResidentBlock, WarpSlot};
use crate::{Cycle, Requester};

/// The most causes that issue slots can have, those of mechanisms included.
pub(crate) const MAX_CAUSES: usize = 64;

pub(crate) struct State {
    /// The cycle that is being simulated.
    pub now: Cycle,
    pub code: Arc<KernelCode>,
    pub profile: Option<Box<Profile>>,
    pub warps: Warps,
    /// Oldest first.
    pub blocks: Vec<ResidentBlock>,
    /// What each block slot holds or last held.
    pub block_slots: Vec<ResidentBlock>,
    /// Issue slots by cause: each [`SlotUse`](super::SlotUse), then the mechanisms' own causes.
    pub slots: [u64; MAX_CAUSES],
    pub mechanisms: Mechanisms,
    pub sm: u16,
}

impl State {
    #[inline]
    pub fn block_of(&self, warp: WarpSlot) -> &ResidentBlock {
        &self.block_slots[usize::from(self.warps[warp].block_slot)]
    }

    /// Names a warp's next instruction in a request.
    #[inline]
    pub fn requester(&self, warp: WarpSlot) -> Requester {
        Requester {
            issued: self.now,
            block: self.warps[warp].block,
            instruction: self.warps[warp].instruction,
            sm: self.sm,
            warp: warp.0.into(),
            ..Requester::default()
        }
    }

    /// Adds to the profile, if there is one.
    #[inline(always)]
    pub fn attribute(&mut self, instruction: u32, column: Column, count: u64) {
        if let Some(profile) = &mut self.profile {
            profile.add(instruction, column, count);
        }
    }
}
