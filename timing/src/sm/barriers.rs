//! A block's barriers.

use warpreel_formats::trace::Arrival;

use super::warp::{Wait, Warps};
use super::{WarpSet, WarpSlot};

const BARRIERS: usize = 16;

/// One block's barriers.
#[derive(Clone, Default)]
pub(crate) struct Barriers {
    /// The warps that have arrived at each.
    arrived: [WarpSet; BARRIERS],
    /// A bit for each barrier that waits for the whole block.
    whole_block: u16,
}

impl Barriers {
    /// `block` is the warps of the arriving warp's block.
    pub fn arrive(&mut self, slot: WarpSlot, arrival: Arrival, block: WarpSet, warps: &mut Warps) {
        let barrier = usize::from(arrival.barrier) % BARRIERS;
        self.arrived[barrier].insert(slot);
        if arrival.blocking {
            warps.block(slot, Wait::Barrier(barrier as u8));
        }
        match arrival.warps {
            Some(count) if self.arrived[barrier].len() >= count.into() => self.release(barrier, warps),
            Some(_) => {}
            None => self.whole_block |= 1 << barrier,
        }
        self.release_complete(block, warps);
    }

    /// Frees the barriers that no longer wait for any warp, after an arrival or an exit.
    pub fn release_complete(&mut self, block: WarpSet, warps: &mut Warps) {
        let running = block & warps.running;
        let mut waiting = self.whole_block;
        while waiting != 0 {
            let barrier = waiting.trailing_zeros() as usize;
            waiting &= waiting - 1;
            if (running - self.arrived[barrier]).is_empty() {
                self.release(barrier, warps);
            }
        }
        // The recording got past this point, so the missing arrivals were cut from the trace.
        if (running - warps.at_barrier).is_empty() {
            warps.unblock(block & warps.at_barrier);
            *self = Self::default();
        }
    }

    fn release(&mut self, barrier: usize, warps: &mut Warps) {
        let arrived = std::mem::take(&mut self.arrived[barrier]) & warps.at_barrier;
        // A warp that arrived without waiting may be waiting at another barrier by now.
        let freed = arrived.iter().filter(|&slot| warps[slot].wait == Wait::Barrier(barrier as u8)).collect();
        warps.unblock(freed);
        self.whole_block &= !(1 << barrier);
    }
}
