//! The launches that have reached the head of their streams and not ended, and the order in which they get SMs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpreel_formats::trace::{Block, KernelId, LaunchReader, TraceError};

use super::Inputs;
use super::children::Offspring;
use super::plan::Job;
use super::streams::Queue;
use crate::Cycle;
use crate::dispatch::keys::LaunchConfig;
use crate::message::LaunchSlot;
use crate::sm::KernelCode;

/// The order in which launches get SMs: children before their ancestors, and else the first to be ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    depth: Reverse<u64>,
    ready: Cycle,
    index: u64,
}

/// What a launch has from its first block to its last.
pub(super) struct Placed {
    pub(super) slot: LaunchSlot,
    pub(super) code: Arc<KernelCode>,
    reader: LaunchReader,
}

pub(super) struct Running {
    pub(super) job: Box<Job>,
    pub(super) queue: Queue,
    rank: Rank,
    placed: Option<Placed>,
    dispatched: u64,
    /// The SMs that hold its blocks, those that have put them aside included.
    pub(super) sms: usize,
    /// Whether its own blocks have all ended.
    pub(super) blocks_done: bool,
    pub(super) offspring: Offspring,
}

impl Running {
    /// How many ancestors it has.
    pub(super) fn depth(&self) -> u64 {
        self.rank.depth.0
    }

    pub(super) fn slot(&self) -> Option<LaunchSlot> {
        self.placed.as_ref().map(|placed| placed.slot)
    }

    pub(super) fn has_blocks_to_dispatch(&self) -> bool {
        self.dispatched < self.job.blocks()
    }

    /// The next block to dispatch, with its number.
    pub(super) fn next_block(&mut self) -> Result<(u64, Block), TraceError> {
        let placed = self.placed.as_ref().expect("a launch is placed before its first block");
        let number = self.dispatched;
        self.dispatched += 1;
        Ok((number, placed.reader.block(number)?))
    }
}

/// Index it by a launch's index.
pub(super) struct Launches<'a> {
    inputs: Inputs<'a>,
    running: BTreeMap<u64, Running>,
    /// Those whose latency has passed, and that have not been given an SM.
    ready: BTreeSet<Rank>,
    /// Those that have been given an SM, and still have blocks.
    placed: BTreeSet<Rank>,
    free_slots: BTreeSet<LaunchSlot>,
    code: FxHashMap<KernelId, Arc<KernelCode>>,
}

impl<'a> Launches<'a> {
    pub(super) fn new(inputs: Inputs<'a>) -> Self {
        Self {
            inputs,
            running: BTreeMap::new(),
            ready: BTreeSet::new(),
            placed: BTreeSet::new(),
            free_slots: BTreeSet::new(),
            code: FxHashMap::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.running.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Running> {
        self.running.values()
    }

    /// Those that have been given an SM and still have blocks, the most urgent first.
    pub(super) fn placed(&self) -> impl Iterator<Item = &Running> {
        self.placed.iter().map(|rank| &self[rank.index])
    }

    /// Takes a launch at the head of its stream. Returns the cycle in which it will be ready.
    pub(super) fn start(&mut self, queue: Queue, job: Box<Job>, now: Cycle) -> Cycle {
        let (launch, rules) = (&job.traced.launch, LaunchConfig::of(self.inputs.config));
        let (depth, latency) = match queue.parent() {
            None => (0, rules.latency),
            Some(parent) => (self[parent].depth() + 1, rules.child_latency),
        };
        let latency =
            launch.grid.count().saturating_mul(rules.latency_per_block.into()).saturating_add(latency.into());
        let rank = Rank { depth: Reverse(depth), ready: now.saturating_add(latency), index: launch.index };
        let offspring = Offspring::default();
        let running =
            Running { job, queue, rank, placed: None, dispatched: 0, sms: 0, blocks_done: false, offspring };
        self.running.insert(rank.index, running);
        rank.ready
    }

    pub(super) fn make_ready(&mut self, index: u64) {
        self.ready.insert(self[index].rank);
    }

    /// The launch that should get the next free SM.
    pub(super) fn most_urgent(&self) -> Option<u64> {
        let unfinished = self.placed().find(|running| running.has_blocks_to_dispatch());
        // Parents do not count, since they may be waiting for the launch that they would keep out.
        let is_admitted = |_: &&Rank| {
            self.placed().filter(|running| !running.offspring.any()).count()
                < LaunchConfig::of(self.inputs.config).max_concurrent as usize
        };
        let candidates = [unfinished.map(|running| &running.rank), self.ready.first().filter(is_admitted)];
        candidates.into_iter().flatten().min().map(|rank| rank.index)
    }

    /// Readies a launch for an SM.
    pub(super) fn place(&mut self, index: u64) -> Result<&Placed, TraceError> {
        let (Inputs { trace, config, .. }, rank) = (self.inputs, self[index].rank);
        if self.ready.remove(&rank) {
            let (reader, kernel) =
                (trace.launch_reader(&self[index].job.traced)?, self[index].job.traced.launch.kernel);
            let slot = self.free_slots.pop_first().unwrap_or(self.placed.len() as LaunchSlot);
            let decode = || Arc::new(KernelCode::new(trace.kernel(kernel), config));
            let code = self.code.entry(kernel).or_insert_with(decode).clone();
            self[index].placed = Some(Placed { slot, code, reader });
            self.placed.insert(rank);
        }
        Ok(self[index].placed.as_ref().expect("only a launch that is ready or placed gets an SM"))
    }

    /// Notes that a launch's last block has ended, and frees its slot, which it returns.
    pub(super) fn end_blocks(&mut self, index: u64) -> Option<LaunchSlot> {
        let running = &mut self[index];
        running.blocks_done = true;
        let (rank, slot) = (running.rank, running.placed.take()?.slot);
        self.placed.remove(&rank);
        self.free_slots.insert(slot);
        Some(slot)
    }

    pub(super) fn remove(&mut self, index: u64) -> Running {
        self.running.remove(&index).expect("a launch ends once")
    }
}

impl std::ops::Index<u64> for Launches<'_> {
    type Output = Running;

    fn index(&self, index: u64) -> &Running {
        &self.running[&index]
    }
}

impl std::ops::IndexMut<u64> for Launches<'_> {
    fn index_mut(&mut self, index: u64) -> &mut Running {
        self.running.get_mut(&index).expect("a launch outlives its blocks and children")
    }
}
