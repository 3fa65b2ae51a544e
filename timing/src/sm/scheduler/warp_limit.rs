//! Static warp limiting (Rogers, O'Connor and Aamodt, MICRO 2012).

use warpreel_formats::config::{Key, Kind};

use super::{Schedulable, WarpScheduler};
use crate::{Plugin, WarpSet, WarpSlot};

const WARPS: Key = Key {
    name: "warp_limit.warps",
    kind: Kind::count(1, 64),
    default: "4",
    help: "Warps of each scheduler that may issue.",
};

pub(super) const PLUGIN: Plugin<dyn WarpScheduler> = Plugin::<dyn WarpScheduler>::new(
    "warp-limit",
    "`gto` among the few oldest warps that are not blocked.",
    |config, _| Box::new(WarpLimit(config.number(&WARPS) as usize)),
)
.keys(&[WARPS]);

struct WarpLimit(usize);

impl WarpScheduler for WarpLimit {
    fn pick(&mut self, candidates: WarpSet, warps: &Schedulable) -> Option<WarpSlot> {
        let by_age = warps.blocks.iter().flat_map(|block| (block.warps & warps.runnable).iter());
        // The greedy warp keeps its turn even when it is not among the oldest.
        let allowed: WarpSet = by_age.take(self.0).chain(warps.last_issued).collect();
        warps.greedy_then_oldest(candidates & allowed)
    }
}
