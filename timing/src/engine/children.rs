//! Kernels that the device launches, and the blocks that wait for them.

use rustc_hash::FxHashMap;

use super::launches::Running;
use super::layout::LaunchCounters;
use super::ledger::Ledger;
use super::plan::{Job, PlannedChildren};
use super::streams::{Queue, Streams};

/// Where a block is: its SM, and its block slot there.
#[derive(Clone, Copy)]
pub(super) struct Waiter {
    pub(super) sm: usize,
    pub(super) slot: u32,
}

/// The children of one block.
#[derive(Default)]
struct Brood {
    unfinished: u64,
    /// The block, if it waits for them.
    waiter: Option<Waiter>,
}

/// A launch's children that have not ended.
#[derive(Default)]
pub(super) struct Offspring {
    /// By the block that launched them. Tail launches are not here.
    broods: FxHashMap<u64, Brood>,
    /// Tail launches that have not been queued, and those that have.
    held_tails: Vec<Job>,
    queued_tails: usize,
}

impl Offspring {
    pub(super) fn any(&self) -> bool {
        !self.broods.is_empty()
    }
}

/// The device runtime.
pub(super) struct Children {
    /// Those that no instruction has launched yet.
    planned: PlannedChildren,
    pending_parameter_bytes: u64,
    waiting_blocks: usize,
}

impl Children {
    pub(super) fn new(planned: PlannedChildren) -> Self {
        Self { planned, pending_parameter_bytes: 0, waiting_blocks: 0 }
    }

    pub(super) fn are_awaited(&self) -> bool {
        self.waiting_blocks > 0
    }

    /// Queues the next `count` children of a warp of a block.
    pub(super) fn launch(
        &mut self,
        parent: &mut Running,
        (block, warp): (u64, u32),
        count: usize,
        streams: &mut Streams,
        ledger: &mut Ledger,
    ) {
        let index = parent.job.index();
        let Some(planned) = self.planned.get_mut(&(index, block, warp)) else { return };
        for job in planned.drain(..planned.len().min(count)) {
            let launch = &job.traced.launch;
            self.pending_parameter_bytes += u64::from(launch.parameter_bytes);
            let peak_parameters = self.pending_parameter_bytes;
            ledger.charge(index, LaunchCounters { children: 1, peak_parameters, ..Default::default() });
            if launch.parent.is_some_and(|parent| parent.tail) {
                parent.offspring.held_tails.push(job);
            } else {
                parent.offspring.broods.entry(block).or_default().unfinished += 1;
                streams.push_child(Queue::Device { parent: index, block, stream: launch.stream }, job);
            }
        }
        if planned.is_empty() {
            self.planned.remove(&(index, block, warp));
        }
    }

    /// Queues the children whose launching instructions were cut from the trace.
    pub(super) fn launch_rest(&mut self, parent: &mut Running, streams: &mut Streams, ledger: &mut Ledger) {
        let own = (parent.job.index(), 0, 0)..=(parent.job.index(), u64::MAX, u32::MAX);
        while let Some((&(_, block, warp), _)) = self.planned.range(own.clone()).next() {
            self.launch(parent, (block, warp), usize::MAX, streams, ledger);
        }
    }

    /// Has a block wait for its children. Returns whether it has any.
    pub(super) fn wait(&mut self, parent: &mut Running, block: u64, waiter: Waiter) -> bool {
        let Some(brood) = parent.offspring.broods.get_mut(&block) else { return false };
        self.waiting_blocks += usize::from(brood.waiter.replace(waiter).is_none());
        true
    }

    /// Whether a launch and all that it launched are over. Queues its tail launches when their turn has come.
    pub(super) fn has_ended(parent: &mut Running, streams: &mut Streams) -> bool {
        if !parent.blocks_done || parent.offspring.any() {
            return false;
        }
        for job in parent.offspring.held_tails.drain(..) {
            parent.offspring.queued_tails += 1;
            streams.push_child(Queue::Tail { parent: parent.job.index() }, job);
        }
        parent.offspring.queued_tails == 0
    }

    /// Notes that a child has ended. Returns the block that waited only for this.
    pub(super) fn end(&mut self, parent: &mut Running, child: &Running) -> Option<Waiter> {
        self.pending_parameter_bytes -= u64::from(child.job.traced.launch.parameter_bytes);
        let Queue::Device { block, .. } = child.queue else {
            parent.offspring.queued_tails -= 1;
            return None;
        };
        let brood = parent.offspring.broods.get_mut(&block)?;
        brood.unfinished -= 1;
        if brood.unfinished > 0 {
            return None;
        }
        parent.offspring.broods.remove(&block)?.waiter.inspect(|_| self.waiting_blocks -= 1)
    }
}
