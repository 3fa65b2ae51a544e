//! Kernels that the device launches, and the parents that wait for them.

use rustc_hash::FxHashMap;

use super::Coordinator;
use crate::engine::layout::LaunchCounters;
use crate::engine::plan::Job;
use crate::engine::streams::Queue;
use crate::host::lock;
use crate::sm::{ChildEvent, ChildEventKind, Sm};
use crate::{Cycle, NEVER, ReplayError};

/// CUDA's limit on how deeply parents can wait for children.
const MAX_SYNC_DEPTH: usize = 24;

/// An SM that mechanisms keep waking is taken to be stuck when it has not issued for this long.
const STUCK_AFTER: Cycle = 10_000;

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

#[derive(Default)]
struct Brood {
    unfinished: u64,
    /// The SM and the slot of the block, if it waits for them.
    waiter: Option<(usize, u32)>,
}

/// The whole state of an SM, put aside.
pub(super) struct Parked {
    sm: Sm,
    issued: (u64, u64),
    launch: Option<u64>,
    /// Block slots whose children have ended meanwhile.
    released: Vec<u32>,
}

impl Coordinator<'_> {
    pub(super) fn take_device_call(&mut self, sm: usize, serial: u64) -> Result<(), ReplayError> {
        let (Some(call), Some(parent)) = (self.calls.remove(&serial), self.seats[sm].launch) else {
            return Ok(());
        };
        let ChildEvent { cycle, slot, block, warp, kind } = call;
        match kind {
            ChildEventKind::Launched(count) => {
                let made = self.children.get_mut(&(parent, block, warp));
                let jobs: Vec<_> =
                    made.into_iter().flat_map(|made| made.drain(..made.len().min(count as usize))).collect();
                jobs.into_iter().for_each(|job| self.launch_child(parent, block, job));
                self.start_work(cycle + 1)?;
            }
            ChildEventKind::Wait => {
                match self
                    .running
                    .get_mut(&parent)
                    .and_then(|running| running.offspring.broods.get_mut(&block))
                {
                    Some(brood) => {
                        self.waiting_blocks += usize::from(brood.waiter.replace((sm, slot)).is_none())
                    }
                    None => self.release_waiter(parent, sm, slot, cycle),
                }
            }
        }
        Ok(())
    }

    fn launch_child(&mut self, parent: u64, block: u64, job: Job) {
        let Some(running) = self.running.get_mut(&parent) else { return };
        let launch = &job.traced.launch;
        self.pending_parameter_bytes += u64::from(launch.parameter_bytes);
        let counters =
            LaunchCounters { children: 1, peak_parameters: self.pending_parameter_bytes, swaps: 0 };
        self.ledger.charge(counters, &mut running.account);
        if launch.parent.is_some_and(|parent| parent.tail) {
            running.offspring.held_tails.push(job);
        } else {
            running.offspring.broods.entry(block).or_default().unfinished += 1;
            self.streams.push_child(Queue::Device { parent, block, stream: launch.stream }, job);
        }
    }

    /// Queues the children whose launching instructions were cut from the trace.
    pub(super) fn release_unlaunched_children(&mut self, parent: u64) {
        while let Some((&key, _)) = self.children.range((parent, 0, 0)..=(parent, u64::MAX, u32::MAX)).next()
        {
            let jobs = self.children.remove(&key).unwrap_or_default();
            jobs.into_iter().for_each(|job| self.launch_child(parent, key.1, job));
        }
    }

    /// Whether a launch and all that it launched are over. Queues its tail launches when their turn has come.
    pub(super) fn has_ended(&mut self, index: u64) -> bool {
        let running =
            self.running.get_mut(&index).filter(|running| running.blocks_done && !running.offspring.any());
        let Some(offspring) = running.map(|running| &mut running.offspring) else { return false };
        for job in offspring.held_tails.drain(..) {
            offspring.queued_tails += 1;
            self.streams.push_child(Queue::Tail { parent: index }, job);
        }
        offspring.queued_tails == 0
    }

    /// Notes that a launch of this queue has ended before cycle `now`. Returns its parent, if it has one.
    pub(super) fn end_child(&mut self, queue: Queue, job: &Job, now: Cycle) -> Option<u64> {
        let (Queue::Device { parent, .. } | Queue::Tail { parent }) = queue else { return None };
        self.pending_parameter_bytes -= u64::from(job.traced.launch.parameter_bytes);
        let offspring = &mut self.running.get_mut(&parent)?.offspring;
        let Queue::Device { block, .. } = queue else {
            offspring.queued_tails -= 1;
            return Some(parent);
        };
        let brood = offspring.broods.get_mut(&block)?;
        brood.unfinished -= 1;
        if brood.unfinished == 0
            && let Some((sm, slot)) = offspring.broods.remove(&block)?.waiter
        {
            self.waiting_blocks -= 1;
            self.release_waiter(parent, sm, slot, now - 1);
        }
        Some(parent)
    }

    fn release_waiter(&mut self, parent: u64, sm: usize, slot: u32, now: Cycle) {
        match self.seats[sm].parked.iter_mut().find(|parked| parked.launch == Some(parent)) {
            Some(parked) => parked.released.push(slot),
            None => {
                lock(&self.machine.sms[sm]).sm.resume_block_waiters(now, slot);
                self.touched.push(sm);
            }
        }
    }

    /// When children find no SM, an SM whose blocks can only wait puts them aside, as hardware swaps
    /// them out. It costs no cycles, and the children start with caches of their own.
    pub(super) fn swap_out_waiting_parents(&mut self, now: Cycle) -> Result<(), ReplayError> {
        for sm in 0..self.seats.len() {
            let Some(child) = self.most_urgent_launch().filter(|_| self.idle == 0) else { break };
            let Some(parent) = self.seats[sm].launch.filter(|_| self.is_stuck(sm, now)) else { continue };
            if child.depth.0 <= self.running[&parent].priority.depth.0
                || self.seats[sm].parked.len() == MAX_SYNC_DEPTH
            {
                continue;
            }
            self.charge_sm(sm, now + 1);
            if let Some(running) = self.running.get_mut(&parent) {
                self.ledger
                    .charge(LaunchCounters { swaps: 1, ..LaunchCounters::default() }, &mut running.account);
            }
            let incoming = match self.seats[sm].spares.pop() {
                Some(spare) => spare,
                None => {
                    let inputs = self.inputs;
                    let fresh = Sm::new(sm as u16, inputs.config, inputs.registry, inputs.options.profile)?;
                    Parked { sm: fresh, issued: (0, 0), launch: None, released: Vec::new() }
                }
            };
            let outgoing = self.exchange(sm, incoming, now);
            self.seats[sm].parked.push(outgoing);
            self.idle += 1;
            self.bind(sm, child.index, now)?;
            self.start_block(sm, child.index, now)?;
        }
        Ok(())
    }

    fn is_stuck(&self, sm: usize, now: Cycle) -> bool {
        let process = lock(&self.machine.sms[sm]);
        let is_silent = now > process.last_issue + STUCK_AFTER && !process.sm.is_in_timed_wait();
        process.port.awaited == 0
            && process.pause_after == NEVER
            && process.sm.waits_for_children()
            && (is_silent || process.sm.next_wake(&process.port) == NEVER)
    }

    /// Gives an SM that has just become idle the blocks that it put aside last.
    pub(super) fn swap_in_parent(&mut self, sm: usize, now: Cycle) {
        let Some(parked) = self.seats[sm].parked.pop() else { return };
        let slot = parked.launch.and_then(|index| self.running[&index].slot);
        let spare = self.exchange(sm, parked, now);
        self.seats[sm].spares.push(spare);
        let process = &mut *lock(&self.machine.sms[sm]);
        (process.is_bound, process.port.launch, process.pause_after) =
            (true, slot.unwrap_or_default(), now + 1);
        self.idle -= 1;
        self.touched.push(sm);
    }

    /// Replaces an SM's state at the end of cycle `now`.
    fn exchange(&mut self, sm: usize, mut other: Parked, now: Cycle) -> Parked {
        let (seat, process) = (&mut self.seats[sm], &mut *lock(&self.machine.sms[sm]));
        std::mem::swap(&mut process.sm, &mut other.sm);
        std::mem::swap(&mut seat.issued, &mut other.issued);
        std::mem::swap(&mut seat.launch, &mut other.launch);
        // The time for which it was away has been charged to the state that was there.
        self.ledger.charge_sm(sm, &mut process.sm, &mut seat.issued, now + 1, None);
        process.sm.resume_after(now);
        other.released.drain(..).for_each(|slot| process.sm.resume_block_waiters(now, slot));
        other
    }

    pub(super) fn describe_parked(&self, out: &mut Vec<String>) {
        for parked in self.seats.iter().flat_map(|seat| &seat.parked) {
            out.extend(parked.sm.diagnose().lines().map(|line| format!("{line} (swapped out)")));
        }
    }
}
