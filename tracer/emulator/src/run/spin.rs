//! Telling a warp that waits in a loop from one that works.

use serde::{Deserialize, Serialize};
use warpreel_formats::trace::{LaneMask, WARP_SIZE, lane_flags};

use super::Machine;
use super::code::Pc;
use super::registers::{Slot, Word};

/// Polls in a row that saw nothing new, after which the warp gives up its turn.
const REPEATS_TO_YIELD: u32 = 3;
/// What a turn that ends in spinning takes of the patience of lanes that wait for the spinning ones.
pub(super) const SPUN: u32 = 4;
/// What a turn that only ran long takes. Lanes of a long loop should still meet at its end.
pub(super) const RAN_LONG: u32 = 1;
/// When it is used up, lanes that have not run meanwhile get to.
const PATIENCE: u32 = 16;
/// Turns in a row after which every lane of a spinning warp has had its chance.
pub(super) const TURNS_TO_STALL: u32 = 2 * PATIENCE / SPUN;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Spin {
    /// Digests of what the latest different polls saw.
    recent: [u64; 8],
    repeats: u32,
    /// Whether the turn has stored something or seen something new.
    has_progressed: bool,
    /// Lanes that have not run since the patience was last renewed.
    pub(super) idle: LaneMask,
    impatience: u32,
}

impl Spin {
    /// The warp did something that a waiting one would not.
    #[inline(always)]
    pub fn progress(&mut self) {
        (self.repeats, self.has_progressed) = (0, true);
    }

    #[inline(always)]
    pub(super) fn is_spinning(&self) -> bool {
        self.repeats >= REPEATS_TO_YIELD
    }

    /// Ends a turn that spun, and says whether anything came of it.
    pub(super) fn end_turn(&mut self) -> bool {
        self.repeats = 0;
        std::mem::take(&mut self.has_progressed)
    }
}

impl Machine<'_> {
    /// Notes what an instruction that a thread may wait on has seen.
    #[inline(always)]
    pub fn poll(&mut self, pc: Pc, watched: &[Slot]) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mut digest = (u64::from(pc) << 32 | u64::from(self.executed)).wrapping_mul(ODD);
        for &slot in watched {
            let (values, flags, mut sum) = (self.get(slot), lane_flags(self.executed), 0_u64);
            for lane in 0..WARP_SIZE {
                sum =
                    sum.wrapping_add(u64::select(flags[lane], values[lane], 0).rotate_left(2 * lane as u32));
            }
            digest = (digest ^ sum).wrapping_mul(ODD).rotate_left(29);
        }
        let spin = &mut self.warp.spin;
        if spin.recent.contains(&digest) {
            spin.repeats = spin.repeats.saturating_add(1);
        } else {
            spin.recent.rotate_right(1);
            spin.recent[0] = digest;
            spin.progress();
        }
    }

    /// Ends a turn in which lanes may have waited for others of their warp, and in time lets those run.
    pub(super) fn share_turn(&mut self, cost: u32) {
        let code = self.code();
        let (spin, paths) = (&mut self.warp.spin, &mut self.warp.paths);
        // The path that has been down the longest goes first, so each gets its turn.
        let waiting = paths.useful(code).filter(|(_, path)| path.lanes & spin.idle != 0).last();
        spin.impatience = spin.impatience.saturating_add(cost);
        match waiting {
            Some(_) if spin.impatience < PATIENCE => return,
            Some((position, path)) => paths.bring_up(position, path.lanes),
            None => {}
        }
        (spin.idle, spin.impatience) = (self.warp.live, 0);
    }
}
