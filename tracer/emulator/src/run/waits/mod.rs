//! Records what warps wait for, as the trace's sync points.
//!
//! In a kernel that has polls, the writes that might end one go to a [`log`]. When a poll passes, its
//! [`test`] is tried on the location's earlier values, which finds the first write that would have let it
//! through. When the block or the launch ends, [`gates`] turns the locations that were waited on into signals,
//! waits and locks. A failed poll is taken out of the trace when the warp comes back to it.

mod gates;
mod log;
mod mbarrier;
mod site;
mod test;

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use warpreel_formats::trace::{Gate, LaneMask, LaunchWriter, WarpRecorder};

use self::log::Log;
pub(crate) use self::mbarrier::BarrierEvent;
pub(crate) use self::site::{Role, Site, Subject};
pub(crate) use self::test::Test;
use super::code::Pc;

/// Threads that run different blocks seldom want the same lock.
const SHARDS: usize = 64;

/// What the warps of a traced launch have written and waited for.
#[derive(Default)]
pub(crate) struct Waits {
    /// A kernel that polls global memory runs on one thread.
    global: Mutex<Log>,
    /// By block. Other blocks of its cluster write here too. Most launches never need it.
    shared: OnceLock<[Mutex<FxHashMap<u64, BlockWaits>>; SHARDS]>,
}

#[derive(Clone, Default)]
struct BlockWaits {
    log: Log,
    /// By their offsets, which are also the numbers of their gates.
    mbarriers: FxHashMap<u32, mbarrier::Signals>,
}

/// What a warp remembers between its polls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Polling {
    failed: Option<Failed>,
    /// The clock when the warp last read it outside a loop that waits for it.
    timer: Option<u64>,
}

/// A poll that failed in all its lanes, before which the recorder has its mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Failed {
    pc: Pc,
    lanes: LaneMask,
    /// The step by which the lanes are back, unless they have left the loop after all.
    deadline: u64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Waits {
    fn in_block<T>(&self, block: u64, action: impl FnOnce(&mut BlockWaits) -> T) -> T {
        let shards = self.shared.get_or_init(|| std::array::from_fn(|_| Mutex::default()));
        action(lock(&shards[block as usize % SHARDS]).entry(block).or_default())
    }

    /// A copy of what it has for blocks, which is all that a kernel has if it may run on several threads.
    pub fn copy_of_blocks(&self) -> Self {
        let shared =
            self.shared.get().map(|shards| shards.each_ref().map(|shard| Mutex::new(lock(shard).clone())));
        Self { shared: shared.map_or_else(OnceLock::new, OnceLock::from), ..Self::default() }
    }

    /// Adds the waits through a block's shared memory, before the block goes to the trace.
    #[inline]
    pub fn close_block(&self, block: u64, recorders: &mut [WarpRecorder]) {
        let waits =
            self.shared.get().and_then(|shards| lock(&shards[block as usize % SHARDS]).remove(&block));
        if let Some(BlockWaits { log, .. }) = waits {
            let gate = |_, address| Gate::Block(address as u32);
            gates::resolve(&log, gate, |by, point| recorders[usize::from(by.warp)].sync_at(point));
        }
    }

    /// Adds the waits through global memory, when no block will run any more.
    pub fn close_launch(&self, trace: &LaunchWriter) {
        let log = std::mem::take(&mut *lock(&self.global));
        gates::resolve(
            &log,
            |number, _| Gate::Grid(number),
            |by, point| trace.sync_at(by.block, by.warp.into(), point),
        );
    }
}
