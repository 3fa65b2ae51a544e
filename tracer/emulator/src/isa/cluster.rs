//! The barrier and the addresses that the blocks of a cluster share.

use warpreel_formats::trace::RANK_SHIFT;

use super::Emitter;
use crate::ir::Cluster;

/// The bits of an address that hold a rank. The window on a cluster is aligned, so a generic one has them too.
const RANK_BITS: u64 = 0xff << RANK_SHIFT;

pub(super) fn emit(e: &mut Emitter, cluster: Cluster) {
    match cluster {
        Cluster::Arrive | Cluster::Wait => e.warp(move |machine| {
            let meetings = &mut machine.warp.meetings;
            if matches!(cluster, Cluster::Arrive) {
                meetings.arrive()
            } else {
                meetings.wait_for_cluster()
            }
            Ok(())
        }),
        Cluster::MapAddress => e.per_lane(|x| x[0] & !RANK_BITS | x[1] << RANK_SHIFT & RANK_BITS),
        Cluster::RankOfAddress => e.per_lane(|x| (x[0] & RANK_BITS) >> RANK_SHIFT),
    }
}
