//! Where a warp meets others outside its block's barriers: at its cluster's, and over its warpgroup's products.

use serde::{Deserialize, Serialize};
use warpreel_formats::trace::OpClass;

use super::warp::Warp;

/// The warps that do a `wgmma` together.
pub(crate) const WARPGROUP_WARPS: usize = 4;

/// How far a warp has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Meetings {
    /// The phases of the cluster's barrier that it has arrived at, and those that it has waited for.
    arrivals: u64,
    waits: u64,
    /// The groups of products that it has committed.
    groups: u64,
    pub(super) hold: Option<Hold>,
}

/// The count that others must reach before a warp goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Hold {
    Cluster(u64),
    /// One thread may release a buffer for all four warps, so none may pass before all have read it.
    Warpgroup(u64),
}

impl Meetings {
    /// Lanes on several paths each come here, and make one arrival.
    pub fn arrive(&mut self) {
        self.arrivals = self.waits.wrapping_add(1);
    }

    pub fn wait_for_cluster(&mut self) {
        (self.waits, self.hold) = (self.arrivals, Some(Hold::Cluster(self.arrivals)));
    }

    /// The steps that it has made in a phase of the cluster's barrier after the first `completed`.
    pub(super) fn steps_after(&self, completed: u64) -> impl Iterator<Item = OpClass> {
        let steps = [(self.arrivals, OpClass::ClusterArrive), (self.waits, OpClass::ClusterWait)];
        steps.into_iter().filter(move |&(phase, _)| phase > completed).map(|(_, class)| class)
    }

    pub fn commit_products(&mut self) {
        self.groups = self.groups.wrapping_add(1);
    }

    pub fn wait_for_products(&mut self, pending: u32) {
        self.hold = Some(Hold::Warpgroup(self.groups.saturating_sub(pending.into())));
    }
}

/// The phases of the cluster's barrier at which all of these warps have arrived, if any has not exited.
pub(super) fn arrivals(warps: &[Warp]) -> Option<u64> {
    warps.iter().filter(|warp| warp.live != 0).map(|warp| warp.meetings.arrivals).min()
}

impl Hold {
    /// Whether it still holds warp `number` of a block. `peers` is [`arrivals`] of the cluster's other blocks.
    pub fn lasts(self, warps: &[Warp], number: usize, peers: Option<u64>) -> bool {
        match self {
            Self::Cluster(phase) => arrivals(warps).into_iter().chain(peers).any(|arrivals| arrivals < phase),
            Self::Warpgroup(groups) => {
                let group = warps.iter().skip(number - number % WARPGROUP_WARPS).take(WARPGROUP_WARPS);
                group.filter(|warp| warp.live != 0).any(|warp| warp.meetings.groups < groups)
            }
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Cluster(_) => "wait at the cluster's barrier, before",
            Self::Warpgroup(_) => "wait for the wgmma of their warpgroup's other warps, before",
        }
    }
}
