//! Strict round-robin.

use super::{Schedulable, WarpScheduler};
use crate::{Plugin, WarpSet, WarpSlot};

pub(super) const PLUGIN: Plugin<dyn WarpScheduler> = Plugin::<dyn WarpScheduler>::new(
    "strict-turns",
    "Takes the warps in turn, and waits for each unless it is blocked.",
    |_, _| Box::new(StrictTurns),
);

struct StrictTurns;

impl WarpScheduler for StrictTurns {
    fn pick(&mut self, candidates: WarpSet, warps: &Schedulable) -> Option<WarpSlot> {
        warps.next_in_turn(warps.runnable).filter(|&turn| candidates.contains(turn))
    }
}
