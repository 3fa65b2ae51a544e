//! Special registers: a thread's position, the launch's shape, and clocks.

use warpreel_formats::trace::WARP_SIZE;

use crate::ir::{LaneSet, Special};
use crate::run::Machine;
use crate::run::lanes::{Operation, Vectors};
use crate::run::registers::{Slot, Width, blend, each_lane};

/// An operation that copies a special register to a slot.
pub(super) fn read(vectors: Vectors, special: Special, to: Slot) -> Operation {
    let uniform = |value, argument: u8| uniform(vectors, to, value, argument.into());
    match special {
        Special::ThreadIndex(axis) => broadcast(
            vectors,
            to,
            #[inline(always)]
            move |m| m.thread_index()[usize::from(axis)].0,
        ),
        Special::LaneIndex => by_lane(vectors, to, each_lane(|lane| lane as u32)),
        Special::LaneMask(set) => by_lane(vectors, to, each_lane(|lane| lane_mask(set, lane as u32))),
        Special::BlockSize(axis) => uniform(|m, axis| m.launch.spec.block.0[axis].into(), axis),
        Special::BlockIndex(axis) => uniform(|m, axis| m.block.coordinates[axis].into(), axis),
        Special::GridSize(axis) => uniform(|m, axis| m.launch.spec.grid.0[axis].into(), axis),
        Special::ClusterIndex(axis) => {
            uniform(|m, axis| (m.block.coordinates[axis] / m.launch.cluster().0[axis]).into(), axis)
        }
        Special::ClusterCount(axis) => {
            uniform(|m, axis| (m.launch.spec.grid.0[axis] / m.launch.cluster().0[axis]).into(), axis)
        }
        Special::IndexInCluster(axis) => {
            uniform(|m, axis| (m.block.coordinates[axis] % m.launch.cluster().0[axis]).into(), axis)
        }
        Special::ClusterSize(axis) => uniform(|m, axis| m.launch.cluster().0[axis].into(), axis),
        Special::ClusterRank => uniform(|m, _| m.rank().into(), 0),
        Special::ClusterBlocks => uniform(|m, _| m.launch.cluster_blocks as u64, 0),
        Special::IsExplicitCluster => uniform(|m, _| m.launch.spec.cluster.is_some().into(), 0),
        Special::OwnShared(address) => self::uniform(
            vectors,
            to,
            |m, address| m.own_bits().wrapping_add(address as u64),
            address as usize,
        ),
        Special::WarpIndex => uniform(|m, _| m.warp.number.into(), 0),
        Special::SmIndex => uniform(|m, _| m.block.number % u64::from(m.launch.spec.sm_count.max(1)), 0),
        Special::SmCount => uniform(|m, _| m.launch.spec.sm_count.into(), 0),
        Special::GridId => uniform(|m, _| m.launch.spec.id, 0),
        Special::DynamicSharedBytes => uniform(|m, _| m.launch.spec.dynamic_shared_bytes.into(), 0),
        Special::TotalSharedBytes => uniform(|m, _| m.launch.shared_bytes, 0),
        Special::Clock { shift } | Special::Timer { shift } => uniform(|m, shift| m.clock() >> shift, shift),
        Special::Workspace { shift } => uniform(|m, shift| m.launch.workspace >> shift & 0xffff_ffff, shift),
    }
}

fn lane_mask(set: LaneSet, lane: u32) -> u32 {
    let (own, from_own) = (1 << lane, u32::MAX << lane);
    match set {
        LaneSet::Equal => own,
        LaneSet::Less => !from_own,
        LaneSet::LessOrEqual => !from_own | own,
        LaneSet::Greater => from_own & !own,
        LaneSet::GreaterOrEqual => from_own,
    }
}

fn by_lane(vectors: Vectors, to: Slot, words: [u32; WARP_SIZE]) -> Operation {
    broadcast(
        vectors,
        to,
        #[inline(always)]
        move |_| words,
    )
}

/// An operation that writes the same value in every lane.
fn uniform(vectors: Vectors, to: Slot, value: fn(&Machine, usize) -> u64, argument: usize) -> Operation {
    if to.width() == Width::Narrow {
        return broadcast(
            vectors,
            to,
            #[inline(always)]
            move |m| [value(m, argument) as u32; WARP_SIZE],
        );
    }
    Box::new(move |machine| {
        machine.set(to, &[value(machine, argument); WARP_SIZE]);
        Ok(())
    })
}

/// An operation that writes a word for each lane.
fn broadcast(
    vectors: Vectors,
    to: Slot,
    words: impl Fn(&Machine) -> [u32; WARP_SIZE] + Send + Sync + 'static,
) -> Operation {
    if to.width() != Width::Narrow {
        return Box::new(move |machine| {
            machine.set(to, &words(machine).map(u64::from));
            Ok(())
        });
    }
    vectors.compile(
        #[inline(always)]
        move |machine| {
            // SAFETY: the slot is one row.
            unsafe { blend(machine.registers.row(to).cast(), machine.executed, &words(machine)) };
            Ok(())
        },
    )
}
