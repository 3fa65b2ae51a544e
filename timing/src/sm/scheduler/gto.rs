//! Greedy then oldest.

use super::{Schedulable, WarpScheduler};
use crate::{Plugin, WarpSet, WarpSlot};

pub(super) const PLUGIN: Plugin<dyn WarpScheduler> = Plugin::<dyn WarpScheduler>::new(
    "gto",
    "Stays with one warp until it stalls, then takes the oldest.",
    |_, _| Box::new(GreedyThenOldest),
);

pub(crate) struct GreedyThenOldest;

impl WarpScheduler for GreedyThenOldest {
    #[inline(always)]
    fn pick(&mut self, candidates: WarpSet, warps: &Schedulable) -> Option<WarpSlot> {
        warps.greedy_then_oldest(candidates)
    }
}
