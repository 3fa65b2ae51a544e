//! A slice's way to DRAM: its miss queue, which moves one request a cycle into the longer queue behind it.

use warpreel_formats::config::Config;

use crate::clock::Clock;
use crate::memory::dram::DramRequest;
use crate::memory::l2::keys::L2Config;
use crate::parts::ring::Ring;
use crate::{Cycle, NEVER};

pub(super) struct Misses {
    clock: Clock,
    /// Both queues. A request's time is the first core cycle in which the channel can take it.
    requests: Ring<DramRequest>,
    /// The time of the oldest.
    next_at: Cycle,
    /// The L2 cycle in which the newest leaves the miss queue.
    last_leaves: u64,
    miss_queue: usize,
    to_dram_queue: usize,
}

impl Misses {
    pub(super) fn new(config: &Config, clock: Clock) -> Self {
        let (miss_queue, to_dram_queue) =
            (L2Config::of(config).slice.miss_queue as usize, L2Config::of(config).to_dram_queue as usize);
        Self { clock, requests: Ring::new(), next_at: NEVER, last_leaves: 0, miss_queue, to_dram_queue }
    }

    #[inline]
    fn in_miss_queue(&self, now: u64) -> usize {
        self.last_leaves.saturating_sub(now) as usize
    }

    /// Whether the miss queue takes this many more. An empty one takes what one lookup can make.
    #[inline]
    pub(super) fn has_room(&self, requests: usize, now: u64) -> bool {
        self.in_miss_queue(now) + requests.min(self.miss_queue) <= self.miss_queue
    }

    /// Whether the queue to DRAM is full, which stops all lookups.
    #[inline]
    pub(super) fn is_backed_up(&self, now: u64) -> bool {
        self.requests.len() >= self.to_dram_queue + self.in_miss_queue(now)
    }

    #[inline]
    pub(super) fn push(&mut self, request: DramRequest, now: u64) {
        self.last_leaves = self.last_leaves.max(now) + 1;
        let since = self.clock.core_cycle(self.last_leaves) + 1;
        self.next_at = self.next_at.min(since);
        self.requests.push_back(DramRequest { since, ..request });
    }

    #[inline]
    pub(super) fn next_at(&self) -> Cycle {
        self.next_at
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<DramRequest> {
        self.next_at = self.requests.get(1).map_or(NEVER, |request| request.since);
        self.requests.pop_front()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut DramRequest> {
        self.requests.iter_mut()
    }

    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }
}
