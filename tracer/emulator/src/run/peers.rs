//! How a block reaches the shared memory of the others in its cluster.
//!
//! As on the GPU, an address in shared memory has its block's rank in its top byte. A kernel that never names
//! another block cannot tell, and there every block has the addresses of rank 0.

use std::ptr::NonNull;

use warpreel_formats::trace::{RANK_SHIFT, Space, limits};

use super::Machine;
use super::block::BlockState;
use crate::fault::{Executed, FaultKind, Trap};

/// The running block's view of its cluster. The default is a cluster of one.
#[derive(Default)]
pub(crate) struct Peers {
    pub rank: u8,
    /// What the addresses of its own shared memory start from.
    pub own_bits: u64,
    /// The phases of the cluster's barrier at which all the others have arrived, if any is left.
    pub arrivals: Option<u64>,
    /// The others, by rank.
    pub blocks: [Option<Peer>; limits::CLUSTER_BLOCKS as usize],
}

#[derive(Clone, Copy)]
pub(crate) struct Peer {
    /// Borrowed from the cluster for one turn, in which nothing else touches it.
    pub state: NonNull<BlockState>,
    pub has_exited: bool,
}

impl Machine<'_> {
    /// The block's number in its cluster.
    pub fn rank(&self) -> u8 {
        self.host.peers.rank
    }

    /// The address in [`Space::Cluster`] of the block's own shared memory.
    pub fn own_bits(&self) -> u64 {
        self.host.peers.own_bits
    }

    pub fn shared_memory(&self) -> &[u8] {
        bytemuck::cast_slice(&self.block.shared)
    }

    /// The block with this rank, or the running one if there is no other such.
    pub(super) fn block_of(&mut self, rank: u8) -> &mut BlockState {
        match self.host.peers.blocks.get_mut(usize::from(rank)) {
            // SAFETY: see `Peer::state`, and the result borrows the machine.
            Some(Some(peer)) => unsafe { peer.state.as_mut() },
            _ => self.block,
        }
    }

    pub(super) fn shared_of(&mut self, rank: u8) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.block_of(rank).shared)
    }

    /// Checks that an access to `space` can reach the other block that an address names, and gives its rank.
    pub(super) fn check_peer(&mut self, space: Option<Space>, lane: usize, address: u64) -> Executed<u8> {
        let rank = (address >> RANK_SHIFT) as u8;
        let Some(&Some(peer)) = self.host.peers.blocks.get(usize::from(rank)) else {
            let size = self.launch.cluster_blocks;
            let why =
                format!("{address:#x} is in the block of rank {rank}, and the cluster has {size} blocks");
            return Err(Trap::new(FaultKind::Trap, lane, why));
        };
        if space == Some(Space::Shared) {
            let why = format!("{address:#x} is in the block of rank {rank}, which needs .shared::cluster");
            return Err(Trap::new(FaultKind::IllegalInstruction, lane, why));
        }
        // Which block ends first is a race that a GPU often lets such a program win.
        if peer.has_exited {
            self.warn(self.pc, lane, || {
                format!(
                    "the block of rank {rank} has exited, and a GPU may fault here; end with cluster.sync()"
                )
            });
        }
        Ok(rank)
    }
}
