//! Loose round-robin.

use super::{Schedulable, WarpScheduler};
use crate::{Plugin, WarpSet, WarpSlot};

pub(super) const PLUGIN: Plugin<dyn WarpScheduler> = Plugin::<dyn WarpScheduler>::new(
    "lrr",
    "Takes the warps in turn, and skips those that cannot issue.",
    |_, _| Box::new(LooseRoundRobin),
);

struct LooseRoundRobin;

impl WarpScheduler for LooseRoundRobin {
    fn pick(&mut self, candidates: WarpSet, warps: &Schedulable) -> Option<WarpSlot> {
        warps.next_in_turn(candidates)
    }
}
