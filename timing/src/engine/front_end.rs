//! The GPU's front end: it takes each launch and transfer from the head of its stream to its end.
//!
//! Its parts keep their own state, and meet here. An SM that frees a block slot pauses. When all SMs
//! have paused or reached the end of the window, the front end goes through what happened in order of
//! cycle, hands out blocks, and lets each paused SM go on. So dispatch costs no cycles, and a launch
//! ends in its exact cycle.

use warpreel_formats::results::RunResult;
use warpreel_formats::trace::Transfer;

use super::Inputs;
use super::agenda::{Agenda, Event};
use super::children::{Children, Waiter};
use super::copies::{self, CopyEngines};
use super::launches::Launches;
use super::ledger::Ledger;
use super::machine::Machine;
use super::placement::Placement;
use super::plan::{Job, Plan, PlannedChildren};
use super::step::{Outcome, Step};
use super::streams::{Queue, Streams, Work};
use crate::host::lock;
use crate::memory::l2::keys::L2Config;
use crate::sm::{ChildEvent, ChildEventKind};
use crate::{Cycle, ReplayError};

pub(super) struct FrontEnd<'a> {
    inputs: Inputs<'a>,
    machine: &'a Machine,
    agenda: Agenda,
    streams: Streams<'a>,
    copies: CopyEngines,
    launches: Launches<'a>,
    children: Children,
    placement: Placement<'a>,
    ledger: Ledger,
    /// The cycle after the last work that has ended.
    end: Cycle,
}

impl<'a> FrontEnd<'a> {
    /// It has taken the work that can start in cycle 0.
    pub(super) fn new(
        inputs: Inputs<'a>,
        machine: &'a Machine,
        plan: &'a Plan,
        children: PlannedChildren,
    ) -> Result<Self, ReplayError> {
        let Inputs { trace, config, registry, options } = inputs;
        let mut front = Self {
            inputs,
            machine,
            agenda: Agenda::default(),
            streams: Streams::new(plan.calls(trace, config)),
            copies: CopyEngines::default(),
            launches: Launches::new(inputs),
            children: Children::new(children),
            placement: Placement::new(inputs, machine)?,
            ledger: Ledger::new(config, registry, options)?,
            end: 0,
        };
        front.start_work(0)?;
        Ok(front)
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(super) fn is_finished(&self) -> bool {
        self.streams.is_finished()
    }

    /// The next cycle in which it has something to do, whatever the SMs do.
    pub(super) fn next_event(&self) -> Cycle {
        self.agenda.next_cycle()
    }

    /// Sees to every event before the step's end, in order. What SMs do when they go on is added to `outcome`.
    pub(super) fn settle(&mut self, step: &Step, outcome: &mut Outcome) -> Result<(), ReplayError> {
        self.agenda.take_reports(self.machine);
        while let now = self.agenda.next_cycle()
            && now < step.end
        {
            while let Some(event) = self.agenda.pop(now) {
                self.see_to(event, now)?;
            }
            if self.placement.dispatch(now, &mut self.launches, &mut self.ledger)? {
                self.agenda.schedule(now + 1, Event::Offer);
            }
            self.resume(step, outcome);
        }
        if self.children.are_awaited() {
            self.placement.swap_out_waiting_parents(step.end - 1, &mut self.launches, &mut self.ledger)?;
            self.resume(step, outcome);
        }
        Ok(())
    }

    fn resume(&mut self, step: &Step, outcome: &mut Outcome) {
        self.placement.resume(step, outcome);
        self.agenda.take_reports(self.machine);
    }

    fn see_to(&mut self, event: Event, now: Cycle) -> Result<(), ReplayError> {
        match event {
            Event::Copied(queue) => {
                self.end_transfer(queue, now);
                self.start_work(now)
            }
            Event::Ready(index) => self.make_ready(index, now),
            Event::Called { sm, serial } => {
                self.agenda.take_call(serial).map_or(Ok(()), |call| self.take_device_call(sm.into(), call))
            }
            Event::Paused(sm) => {
                let ended =
                    self.placement.take_pause(sm.into(), now, &mut self.launches, &mut self.ledger)?;
                ended.map_or(Ok(()), |index| self.end_blocks(index, now + 1))
            }
            Event::Offer => Ok(()),
        }
    }

    /// Starts all that the streams allow, at the start of cycle `now`.
    fn start_work(&mut self, now: Cycle) -> Result<(), ReplayError> {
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
            None => self.copies.schedule(now, &transfer, self.inputs.config),
        };
        self.ledger.note_transfer(&transfer, start, end);
        self.copies.hold(queue, transfer);
        if end == now {
            self.end_transfer(queue, now)
        } else {
            self.agenda.schedule(end, Event::Copied(queue))
        }
    }

    fn end_transfer(&mut self, queue: Queue, now: Cycle) {
        if let Some(transfer) = self.copies.take(queue) {
            copies::fill_l2(&transfer, self.inputs.config, self.machine);
        }
        self.streams.finish(queue);
        self.end = self.end.max(now);
    }

    fn start_launch(&mut self, queue: Queue, job: Box<Job>, now: Cycle) {
        if self.launches.len() == 0 {
            self.placement.charge_idle(now, &mut self.ledger);
        }
        self.ledger.open(&job, now);
        let index = job.index();
        self.agenda.schedule(self.launches.start(queue, job, now), Event::Ready(index));
    }

    fn make_ready(&mut self, index: u64, now: Cycle) -> Result<(), ReplayError> {
        if !self.launches[index].has_blocks_to_dispatch() {
            return self.end_blocks(index, now);
        }
        if self.launches.len() == 1 {
            // So that a launch takes the same time whenever it starts.
            self.machine.partitions.iter().for_each(|partition| lock(partition).restart_clock(now));
        }
        self.launches.make_ready(index);
        Ok(())
    }

    fn take_device_call(&mut self, sm: usize, call: ChildEvent) -> Result<(), ReplayError> {
        let Some(index) = self.placement.launch_on(sm) else { return Ok(()) };
        let (ChildEvent { cycle, slot, block, warp, kind, .. }, parent) = (call, &mut self.launches[index]);
        match kind {
            ChildEventKind::Launched(count) => {
                let count = count as usize;
                self.children.launch(parent, (block, warp), count, &mut self.streams, &mut self.ledger);
                self.start_work(cycle + 1)?;
            }
            ChildEventKind::Wait => {
                if !self.children.wait(parent, block, Waiter { sm, slot }) {
                    self.placement.release(index, Waiter { sm, slot }, cycle);
                }
            }
        }
        Ok(())
    }

    /// Notes that a launch's last block has ended before cycle `now`.
    fn end_blocks(&mut self, index: u64, now: Cycle) -> Result<(), ReplayError> {
        if let Some(slot) = self.launches.end_blocks(index) {
            self.ledger.charge_memory(self.machine, slot, index);
        }
        let job = &self.launches[index].job;
        if job.cut.is_none() {
            let [warp, thread] = self.ledger.instructions(index);
            job.traced.summary.check_totals(warp, thread)?;
        }
        if L2Config::of(self.inputs.config).flush && self.launches.placed().next().is_none() {
            self.machine.partitions.iter().for_each(|partition| lock(partition).flush());
        }
        self.children.launch_rest(&mut self.launches[index], &mut self.streams, &mut self.ledger);
        let mut next = Some(index);
        while let Some(index) = next
            && Children::has_ended(&mut self.launches[index], &mut self.streams)
        {
            next = self.end_launch(index, now)?;
        }
        self.start_work(now)
    }

    /// Returns its parent, which may have waited only for this.
    fn end_launch(&mut self, index: u64, now: Cycle) -> Result<Option<u64>, ReplayError> {
        if self.ledger.oldest() == Some(index) {
            self.placement.charge_idle(now, &mut self.ledger);
        }
        let ended = self.launches.remove(index);
        self.ledger.close(&ended.job, now, self.inputs.trace)?;
        self.streams.finish(ended.queue);
        self.end = self.end.max(now);
        let Some(parent) = ended.queue.parent() else { return Ok(None) };
        if let Some(waiter) = self.children.end(&mut self.launches[parent], &ended) {
            self.placement.release(parent, waiter, now - 1);
        }
        Ok(Some(parent))
    }

    /// Takes a sample of activity, if one is due before cycle `now`.
    pub(super) fn sample(&mut self, now: Cycle) {
        if now >= self.ledger.sample_due() {
            self.charge_everything(now);
            self.ledger.sample(now);
        }
    }

    /// Brings every account up to the cycle before `until`.
    fn charge_everything(&mut self, until: Cycle) {
        self.placement.charge_all(until, &mut self.ledger);
        for running in self.launches.placed() {
            if let Some(slot) = running.slot() {
                self.ledger.charge_memory(self.machine, slot, running.job.index());
            }
        }
    }

    /// A line for each warp, queue and stream that waits for something.
    pub(super) fn diagnose(&self) -> Vec<String> {
        let mut lines = self.machine.diagnose();
        self.placement.diagnose(&mut lines);
        self.streams.diagnose(&mut lines);
        lines
    }

    /// The most urgent launch that has an SM.
    pub(super) fn current_job(&self) -> Option<&Job> {
        self.launches.placed().next().map(|running| &*running.job)
    }

    /// The measured part of the result. `stopped` is where a replay ended that left work undone.
    pub(super) fn finish(mut self, stopped: Option<Cycle>) -> Result<RunResult, ReplayError> {
        if let Some(end) = stopped {
            self.charge_everything(end);
            for running in self.launches.iter() {
                self.ledger.close(&running.job, end, self.inputs.trace)?;
            }
        }
        self.ledger.finish(stopped.unwrap_or(self.end), self.inputs.trace)
    }
}
