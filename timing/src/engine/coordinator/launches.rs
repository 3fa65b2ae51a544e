//! The life of a launch or a transfer, from the head of its stream to its end.

use std::cmp::Reverse;

use warpreel_formats::trace::{LaunchReader, Transfer};

use super::children::Offspring;
use super::{Coordinator, Event};
use crate::dispatch::keys::LaunchConfig;
use crate::engine::copies;
use crate::engine::ledger::Account;
use crate::engine::plan::Job;
use crate::engine::streams::{Queue, Work};
use crate::host::lock;
use crate::memory::l2::keys::L2Config;
use crate::message::LaunchSlot;
use crate::{Cycle, ReplayError};

/// The order in which launches get SMs: children before their ancestors, and else the first to be ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Priority {
    pub(super) depth: Reverse<u64>,
    ready: Cycle,
    pub(super) index: u64,
}

pub(super) struct Running {
    pub(super) job: Box<Job>,
    pub(super) queue: Queue,
    pub(super) priority: Priority,
    pub(super) account: Account,
    /// These two are there from its first block to its last.
    pub(super) slot: Option<LaunchSlot>,
    pub(super) reader: Option<LaunchReader>,
    pub(super) dispatched: u64,
    /// The SMs that belong to it, those that have put its blocks aside included.
    pub(super) sms: usize,
    /// Whether its own blocks have all ended.
    pub(super) blocks_done: bool,
    pub(super) offspring: Offspring,
}

impl Running {
    pub(super) fn has_blocks_to_dispatch(&self) -> bool {
        self.dispatched < self.job.blocks()
    }
}

impl Coordinator<'_> {
    /// Starts all that the streams allow, at the start of cycle `now`.
    pub(super) fn start_work(&mut self, now: Cycle) -> Result<(), ReplayError> {
        while let Some((queue, work)) = self.streams.next_work()? {
            match work {
                Work::Launch(job) => self.start_launch(queue, job, now),
                Work::Transfer(transfer) => self.start_transfer(queue, transfer, now),
            }
        }
        Ok(())
    }

    fn start_transfer(&mut self, queue: Queue, transfer: Transfer, now: Cycle) {
        // Among chosen launches, copies only bring the L2 to its state.
        let (start, end) = match self.inputs.options.launches {
            Some(_) => (now, now),
            None => self.copy_engines.schedule(now, &transfer, self.inputs.config),
        };
        self.ledger.note_transfer(&transfer, start, end);
        if end == now {
            self.complete_transfer(queue, &transfer);
        } else {
            self.transfers.insert(queue, transfer);
            self.schedule(end, Event::Copied(queue));
        }
    }

    pub(super) fn end_transfer(&mut self, queue: Queue, now: Cycle) -> Result<(), ReplayError> {
        if let Some(transfer) = self.transfers.remove(&queue) {
            self.complete_transfer(queue, &transfer);
        }
        self.end = self.end.max(now);
        self.start_work(now)
    }

    fn complete_transfer(&mut self, queue: Queue, transfer: &Transfer) {
        copies::fill_l2(transfer, self.inputs.config, self.machine);
        self.streams.finish(queue);
    }

    fn start_launch(&mut self, queue: Queue, job: Box<Job>, now: Cycle) {
        if self.running.is_empty() {
            self.charge_idle_sms(now);
        }
        let (launch, rules) = (&job.traced.launch, LaunchConfig::of(self.inputs.config));
        let (depth, latency) = match queue {
            Queue::Host(_) => (0, rules.latency),
            Queue::Device { parent, .. } | Queue::Tail { parent } => {
                (self.running[&parent].priority.depth.0 + 1, rules.child_latency)
            }
        };
        let latency =
            launch.grid.count().saturating_mul(rules.latency_per_block.into()).saturating_add(latency.into());
        let priority =
            Priority { depth: Reverse(depth), ready: now.saturating_add(latency), index: launch.index };
        self.schedule(priority.ready, Event::Ready(priority.index));
        let running = Running {
            account: self.ledger.open(&job, now),
            job,
            queue,
            priority,
            slot: None,
            reader: None,
            dispatched: 0,
            sms: 0,
            blocks_done: false,
            offspring: Offspring::default(),
        };
        self.running.insert(priority.index, running);
    }

    pub(super) fn make_ready(&mut self, index: u64, now: Cycle) -> Result<(), ReplayError> {
        let running = &self.running[&index];
        if running.has_blocks_to_dispatch() {
            if self.running.len() == 1 {
                // So that a launch takes the same time whenever it starts.
                self.machine.partitions.iter().for_each(|partition| lock(partition).restart_clock(now));
            }
            self.ready.insert(running.priority);
            return Ok(());
        }
        self.end_blocks(index, now)
    }

    /// Notes that a launch's last block has ended before cycle `now`.
    pub(super) fn end_blocks(&mut self, index: u64, now: Cycle) -> Result<(), ReplayError> {
        let Some(running) = self.running.get_mut(&index) else { return Ok(()) };
        (running.blocks_done, running.reader) = (true, None);
        self.placed.remove(&running.priority);
        if let Some(slot) = running.slot.take() {
            self.ledger.charge_memory(self.machine, slot, &mut running.account);
            self.free_slots.insert(slot);
        }
        if running.job.cut.is_none() {
            let [warp, thread] = running.account.instructions();
            running.job.traced.summary.check_totals(warp, thread)?;
        }
        if L2Config::of(self.inputs.config).flush && self.placed.is_empty() {
            self.machine.partitions.iter().for_each(|partition| lock(partition).flush());
        }
        self.release_unlaunched_children(index);
        let mut next = Some(index);
        while let Some(index) = next.filter(|&index| self.has_ended(index)) {
            next = self.end_launch(index, now)?;
        }
        self.start_work(now)
    }

    /// Returns its parent, which may have waited only for this.
    fn end_launch(&mut self, index: u64, now: Cycle) -> Result<Option<u64>, ReplayError> {
        if self.running.first_key_value().is_some_and(|(&oldest, _)| oldest == index) {
            self.charge_idle_sms(now);
        }
        let Some(Running { job, queue, account, .. }) = self.running.remove(&index) else { return Ok(None) };
        self.ledger.close(&job, &account, now, self.inputs.trace)?;
        self.streams.finish(queue);
        self.end = self.end.max(now);
        Ok(self.end_child(queue, &job, now))
    }

    fn charge_idle_sms(&mut self, until: Cycle) {
        for sm in 0..self.seats.len() {
            if self.seats[sm].launch.is_none() {
                self.charge_sm(sm, until);
            }
        }
    }

    /// Charges an SM's counts to its launch. The oldest launch pays for an SM that has none.
    pub(super) fn charge_sm(&mut self, sm: usize, until: Cycle) {
        let seat = &mut self.seats[sm];
        let payer = match seat.launch {
            Some(index) => self.running.get_mut(&index),
            None => self.running.values_mut().next(),
        };
        let (process, account) =
            (&mut *lock(&self.machine.sms[sm]), payer.map(|running| &mut running.account));
        self.ledger.charge_sm(sm, &mut process.sm, &mut seat.issued, until, account);
    }
}
