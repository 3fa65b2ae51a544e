//! The barrier and the addresses that the blocks of a cluster share.

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cluster {
    Arrive,
    Wait,
    /// `address = address, rank`: the same place in the block of that rank.
    MapAddress,
    /// `rank = address`
    RankOfAddress,
}
