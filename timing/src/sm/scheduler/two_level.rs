//! Two-level scheduling (Gebhart and others, ISCA 2011): round-robin in a small active set, whose
//! members give way to waiting warps when they block or come to use a load's result.

use std::collections::VecDeque;

use warpreel_formats::config::{Key, Kind};

use super::{Schedulable, WarpScheduler};
use crate::{Plugin, WarpSet, WarpSlot};

const ACTIVE_WARPS: Key = Key {
    name: "two_level.active_warps",
    kind: Kind::count(1, 64),
    default: "6",
    help: "Warps in each scheduler's active set.",
};

pub(super) const PLUGIN: Plugin<dyn WarpScheduler> = Plugin::<dyn WarpScheduler>::new(
    "two-level",
    "Round-robin in a small active set, which a warp leaves when it blocks or needs a load's result.",
    |config, slots| {
        let mut waiting: VecDeque<_> = slots.iter().collect();
        let active = waiting.drain(..waiting.len().min(config.number(&ACTIVE_WARPS) as usize)).collect();
        Box::new(TwoLevel { active, waiting })
    },
)
.keys(&[ACTIVE_WARPS]);

struct TwoLevel {
    /// In order of priority.
    active: Vec<WarpSlot>,
    waiting: VecDeque<WarpSlot>,
}

impl TwoLevel {
    /// Swaps the active warps that may not `stay` for waiting ones, and says how many.
    fn swap(&mut self, stay: WarpSet) -> usize {
        let size = self.active.len();
        self.waiting.extend(self.active.extract_if(.., |&mut warp| !stay.contains(warp)));
        let swapped = size - self.active.len();
        self.active.extend(self.waiting.drain(..swapped));
        swapped
    }
}

impl WarpScheduler for TwoLevel {
    fn pick(&mut self, candidates: WarpSet, _: &Schedulable) -> Option<WarpSlot> {
        self.active.iter().copied().find(|&warp| candidates.contains(warp))
    }

    fn ticks(&self) -> bool {
        true
    }

    fn tick(&mut self, mut cycles: u64, warps: &Schedulable) {
        if warps.just_issued
            && let Some(position) = self.active.iter().position(|&warp| Some(warp) == warps.last_issued)
        {
            self.active.rotate_left(position + 1);
        }
        let stay = warps.runnable - warps.reading_load;
        let mut swaps_left = self.active.len() + self.waiting.len();
        while cycles > 0 {
            let swapped = self.swap(stay);
            cycles -= 1;
            if swapped == 0 {
                break;
            }
            // Once every warp that can stay is in, the others only go round, with this period.
            if swaps_left == 0 {
                cycles %= (swapped + self.waiting.len()) as u64;
            }
            swaps_left = swaps_left.saturating_sub(swapped);
        }
    }
}
