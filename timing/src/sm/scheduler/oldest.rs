//! Oldest first.

use super::{Schedulable, WarpScheduler};
use crate::{Plugin, WarpSet, WarpSlot};

pub(super) const PLUGIN: Plugin<dyn WarpScheduler> =
    Plugin::<dyn WarpScheduler>::new("oldest", "Takes the oldest warp that can issue.", |_, _| {
        Box::new(Oldest)
    });

struct Oldest;

impl WarpScheduler for Oldest {
    fn pick(&mut self, candidates: WarpSet, warps: &Schedulable) -> Option<WarpSlot> {
        warps.oldest(candidates)
    }
}
