//! The serial part of a step: everything that involves more than one process.
//!
//! An SM that frees a block slot pauses. When all SMs have paused or reached the end of the window,
//! the coordinator goes through what happened in order of cycle, hands out blocks, and lets each
//! paused SM go on. So dispatch costs no cycles, and a launch ends in its exact cycle.

mod blocks;
mod children;
mod launches;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use blocks::Seat;
use launches::{Priority, Running};
use rustc_hash::FxHashMap;
use warpreel_formats::config::Config;
use warpreel_formats::results::{RunResult, Status};
use warpreel_formats::trace::{KernelId, Trace, Transfer};

use super::copies::CopyEngines;
use super::ledger::Ledger;
use super::machine::{Machine, Outcome, Step, window};
use super::plan::{Children, Plan};
use super::sm_process::Report;
use super::streams::{Queue, Streams};
use super::watchdog::{Watchdog, excerpt};
use crate::dispatch::keys::LaunchConfig;
use crate::dispatch::{BlockDispatcher, Vacancy};
use crate::host::lock;
use crate::message::LaunchSlot;
use crate::sm::{ChildEvent, KernelCode};
use crate::{Cycle, NEVER, Options, Registry, ReplayError};

/// No run is longer, so that the cycles of every clock fit 64 bits. It is over a day at 700 MHz.
const LAST_CYCLE: Cycle = 1 << 46;

/// Steps between reports of progress.
const PROGRESS_STEPS: u64 = 256;

/// Something to see to. Within a cycle, they are taken in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// The transfer at the head of this queue has ended before the cycle.
    Copied(Queue),
    /// The latency of the launch with this index has passed before the cycle.
    Ready(u64),
    /// An SM made the device call with this serial number in the cycle.
    Called { sm: u16, serial: u64 },
    /// An SM has paused after the cycle.
    Paused(u16),
    /// Idle SMs may be able to take a block.
    Offer,
}

/// What a replay is of.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub(super) trace: &'a Trace,
    pub(super) config: &'a Config,
    pub(super) registry: &'a Registry,
    pub(super) options: &'a Options,
}

/// Why a replay stopped before its end.
#[derive(Clone, Copy)]
enum Stop {
    Interrupted,
    CycleLimit,
}

pub(super) struct Coordinator<'a> {
    inputs: Inputs<'a>,
    machine: &'a Machine,
    step: Step,
    /// What the SMs did in this step when they were let go on, besides what the processes did.
    outcome: Outcome,
    events: BinaryHeap<Reverse<(Cycle, Event)>>,
    streams: Streams<'a>,
    copy_engines: CopyEngines,
    transfers: FxHashMap<Queue, Transfer>,
    /// Launches that have started and not ended, by index.
    running: BTreeMap<u64, Running>,
    /// Those whose latency has passed, and that have not been given an SM.
    ready: BTreeSet<Priority>,
    /// Those that have been given an SM, and still have blocks.
    placed: BTreeSet<Priority>,
    free_slots: BTreeSet<LaunchSlot>,
    code: FxHashMap<KernelId, Arc<KernelCode>>,
    dispatcher: Box<dyn BlockDispatcher>,
    seats: Box<[Seat]>,
    /// SMs that belong to no launch.
    idle: usize,
    /// SMs to let go on after this cycle.
    touched: Vec<usize>,
    vacancies: Vec<Vacancy>,
    children: Children,
    calls: FxHashMap<u64, ChildEvent>,
    serial: u64,
    pending_parameter_bytes: u64,
    /// Blocks that wait for their children.
    waiting_blocks: usize,
    ledger: Ledger,
    watchdog: Watchdog,
    steps: u64,
    unreported: u64,
    /// The cycle after the last work that has ended.
    end: Cycle,
    stop: Option<Stop>,
}

impl<'a> Coordinator<'a> {
    pub(super) fn new(
        inputs: Inputs<'a>,
        machine: &'a Machine,
        plan: &'a Plan,
        children: Children,
    ) -> Result<Self, ReplayError> {
        let Inputs { trace, config, registry, options } = inputs;
        Ok(Self {
            inputs,
            machine,
            step: Step { window: window(config), ..Step::default() },
            outcome: Outcome::IDLE,
            events: BinaryHeap::new(),
            streams: Streams::new(plan.calls(trace, config)),
            copy_engines: CopyEngines::default(),
            transfers: FxHashMap::default(),
            running: BTreeMap::new(),
            ready: BTreeSet::new(),
            placed: BTreeSet::new(),
            free_slots: BTreeSet::new(),
            code: FxHashMap::default(),
            dispatcher: registry.get::<dyn BlockDispatcher>(&LaunchConfig::of(config).dispatch)?(config),
            seats: machine.sms.iter().map(|_| Seat::default()).collect(),
            idle: machine.sms.len(),
            touched: Vec::new(),
            vacancies: Vec::new(),
            children,
            calls: FxHashMap::default(),
            serial: 0,
            pending_parameter_bytes: 0,
            waiting_blocks: 0,
            ledger: Ledger::new(config, registry, options)?,
            watchdog: Watchdog::new(config),
            steps: 0,
            unreported: 0,
            end: 0,
            stop: None,
        })
    }

    /// Ends the step in which the processes did `outcome`, and gives the next; `None` after the last.
    pub(super) fn next_step(&mut self, outcome: Outcome) -> Result<Option<Step>, ReplayError> {
        self.outcome = outcome;
        if self.steps == 0 {
            self.start_work(0)?;
        }
        self.settle_window()?;
        self.report_progress();
        if self.streams.is_finished() {
            return Ok(None);
        }
        let limit = self.cycle_limit();
        let interrupted = self.inputs.options.interrupt.load(Relaxed);
        if interrupted || self.step.end >= limit {
            self.stop = Some(if interrupted { Stop::Interrupted } else { Stop::CycleLimit });
            return Ok(None);
        }
        let next_event = self.events.peek().map_or(NEVER, |&Reverse((cycle, _))| cycle);
        let wake = if self.outcome.messages > 0 { 0 } else { self.outcome.wake.min(next_event) };
        if self.watchdog.has_stalled(self.step.end, &self.outcome, next_event != NEVER) || wake == NEVER {
            return Err(self.stall());
        }
        if wake.min(limit) > LAST_CYCLE {
            return Err(ReplayError::Refused(format!("the run would last more than {LAST_CYCLE} cycles")));
        }
        if self.step.end >= self.ledger.sample_due() {
            self.charge_everything(self.step.end);
            self.ledger.sample(self.step.end);
        }
        self.open_step(wake.min(limit - 1), limit);
        Ok(Some(self.step))
    }

    fn cycle_limit(&self) -> Cycle {
        self.inputs.options.max_cycles.map_or(NEVER, |cycles| self.ledger.cycle_at(cycles))
    }

    /// Goes on to the next window, or past idle ones to the window that holds `wake`.
    fn open_step(&mut self, wake: Cycle, limit: Cycle) {
        let Step { window, end, side, .. } = self.step;
        let first = if wake < end + window { end } else { wake - wake % window };
        if first > end && first >= self.ledger.sample_due() {
            self.charge_everything(first);
            self.ledger.sample(first);
        }
        self.step = Step { first, window, end: limit.min(first + window), side: side ^ 1 };
        self.steps += 1;
    }

    /// Sees to every event of the window, in order.
    fn settle_window(&mut self) -> Result<(), ReplayError> {
        self.take_reports()?;
        while let Some(&Reverse((now, _))) = self.events.peek()
            && now < self.step.end
        {
            while let Some(&Reverse((cycle, event))) = self.events.peek()
                && cycle == now
            {
                self.events.pop();
                match event {
                    Event::Copied(queue) => self.end_transfer(queue, now)?,
                    Event::Ready(index) => self.make_ready(index, now)?,
                    Event::Called { sm, serial } => self.take_device_call(sm.into(), serial)?,
                    Event::Paused(sm) => self.take_pause(sm.into(), now)?,
                    Event::Offer => {}
                }
            }
            self.dispatch(now)?;
            self.resume_touched()?;
        }
        if self.waiting_blocks > 0 {
            self.swap_out_waiting_parents(self.step.end - 1)?;
            self.resume_touched()?;
        }
        Ok(())
    }

    fn resume_touched(&mut self) -> Result<(), ReplayError> {
        for sm in self.touched.drain(..) {
            self.outcome.add(lock(&self.machine.sms[sm]).resume(&self.step, self.machine));
        }
        self.take_reports()
    }

    fn take_reports(&mut self) -> Result<(), ReplayError> {
        let machine = self.machine;
        let mut reports = lock(&machine.reports);
        // Threads report in any order. Serial numbers, and which error is told, must not depend on it.
        reports.sort_by_key(|report| report.sm);
        for Report { sm, paused, has_child_events } in reports.drain(..) {
            if has_child_events {
                for call in lock(&machine.sms[usize::from(sm)]).child_events.drain(..) {
                    self.serial += 1;
                    self.calls.insert(self.serial, call);
                    self.schedule(call.cycle, Event::Called { sm, serial: self.serial });
                }
            }
            self.events.extend(paused.map(|cycle| Reverse((cycle, Event::Paused(sm)))));
        }
        Ok(())
    }

    fn schedule(&mut self, cycle: Cycle, event: Event) {
        self.events.push(Reverse((cycle.min(NEVER - 1), event)));
    }

    fn report_progress(&mut self) {
        self.unreported += self.outcome.instructions;
        if self.steps.is_multiple_of(PROGRESS_STEPS) {
            self.inputs.options.progress.fetch_add(std::mem::take(&mut self.unreported), Relaxed);
        }
    }

    /// Brings every account up to the cycle before `until`.
    fn charge_everything(&mut self, until: Cycle) {
        (0..self.seats.len()).for_each(|sm| self.charge_sm(sm, until));
        for &Priority { index, .. } in &self.placed {
            if let Some(Running { slot: Some(slot), account, .. }) = self.running.get_mut(&index) {
                self.ledger.charge_memory(self.machine, *slot, account);
            }
        }
    }

    fn whereabouts(&self) -> Vec<String> {
        let mut lines = self.machine.diagnose();
        self.describe_parked(&mut lines);
        self.streams.diagnose(&mut lines);
        lines
    }

    fn stall(&self) -> ReplayError {
        let launches = self.placed.iter().filter_map(|priority| self.running.get(&priority.index));
        let name = |running: &Running| {
            let launch = &running.job.traced.launch;
            format!(" in launch {} ({})", launch.index, self.inputs.trace.kernel(launch.kernel).name)
        };
        let (since, place) =
            (self.ledger.timed(self.watchdog.last_issue()), launches.take(1).map(name).collect::<String>());
        let waits = excerpt(&self.whereabouts());
        ReplayError::Stalled(format!(
            "the model stopped making progress{place}: no warp has issued since cycle {since}\n{waits}"
        ))
    }

    /// The measured part of the result, with a warning if the replay stopped early.
    pub(super) fn finish(mut self) -> Result<RunResult, ReplayError> {
        self.inputs.options.progress.fetch_add(self.unreported, Relaxed);
        let mut warnings = Vec::new();
        if let Some(stop) = self.stop {
            self.end = self.step.end;
            let (cycle, waits) = (self.ledger.timed(self.end), excerpt(&self.whereabouts()));
            let what = match stop {
                Stop::Interrupted => "was interrupted at",
                Stop::CycleLimit => "reached its limit at",
            };
            warnings.push(
                format!("the replay {what} cycle {cycle}, so its numbers are partial\n{waits}")
                    .trim_end()
                    .to_owned(),
            );
            self.charge_everything(self.end);
            for Running { job, account, .. } in self.running.values() {
                self.ledger.close(job, account, self.end, self.inputs.trace)?;
            }
        }
        let status = if self.stop.is_some() { Status::Partial } else { Status::Complete };
        Ok(RunResult { status, warnings, ..self.ledger.finish(self.end, self.inputs.trace)? })
    }
}
