//! An SM as a process: it runs to the end of the window, or until the dispatcher must see to it.

use warpreel_formats::config::{Config, ConfigError};
use warpreel_formats::trace::TraceError;

use super::machine::Machine;
use super::step::{Outcome, Stage, Step};
use crate::clock::ClockConfig;
use crate::fabric::keys::CrossbarConfig;
use crate::host::lock;
use crate::parts::Port;
use crate::parts::credit::Credit;
use crate::parts::packet::Flits;
use crate::sm::{ChildEvent, Sm};
use crate::{Cycle, NEVER, Registry};

/// An SM that mechanisms keep waking is taken to be stuck when it has not issued for this long.
const STUCK_AFTER: Cycle = 10_000;

/// An SM has paused after this cycle, or has child events from this cycle on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Report {
    pub(super) sm: u16,
    pub(super) paused: Option<Cycle>,
    pub(super) has_child_events: bool,
}

pub(super) struct SmProcess {
    pub(super) id: u16,
    pub(super) sm: Sm,
    /// Its warp and thread instructions when they were last charged.
    pub(super) charged: (u64, u64),
    pub(super) port: Port,
    /// Whether it belongs to a launch. One that does not is left alone.
    pub(super) is_bound: bool,
    /// The dispatcher wants it to pause after this cycle.
    pub(super) pause_after: Cycle,
    pub(super) is_paused: bool,
    pub(super) child_events: Vec<ChildEvent>,
    /// The end of the last window in which it issued.
    last_issue: Cycle,
    /// Why it paused for good.
    pub(super) error: Option<TraceError>,
}

impl SmProcess {
    pub(super) fn new(
        id: u16,
        config: &Config,
        registry: &Registry,
        profile: bool,
        window: Cycle,
    ) -> Result<Self, ConfigError> {
        let crossbar = CrossbarConfig::of(config);
        let room = (crossbar.send_buffer + crossbar.input_buffer).div_ceil(crossbar.sms_per_port);
        let flit_cycles = ClockConfig::of(config).core as f64 / ClockConfig::of(config).crossbar as f64;
        let flits = Flits::new(crossbar.flit_size.into());
        Ok(Self {
            id,
            sm: Sm::new(id, config, registry, profile)?,
            port: Port::new(flits, flit_cycles, crossbar.send_buffer, Credit::new(room.into(), window)),
            charged: (0, 0),
            is_bound: false,
            pause_after: NEVER,
            is_paused: false,
            child_events: Vec::new(),
            last_issue: 0,
            error: None,
        })
    }

    /// Whether it has no block and awaits no reply.
    pub(super) fn is_quiet(&self) -> bool {
        self.sm.resident_blocks() == 0 && self.port.awaited == 0
    }

    /// Whether it can do nothing until the children of a block end.
    pub(super) fn is_stuck(&self, now: Cycle) -> bool {
        let is_silent = now > self.last_issue + STUCK_AFTER && !self.sm.is_in_timed_wait();
        self.port.awaited == 0
            && self.pause_after == NEVER
            && self.sm.waits_for_children()
            && (is_silent || self.sm.next_wake(&self.port) == NEVER)
    }

    #[inline]
    pub(super) fn run(&mut self, step: &Step, machine: &Machine) -> Outcome {
        let (id, links, port) = (usize::from(self.id), &machine.links, &mut self.port);
        links.to_sms[id].receive(step, |replies| port.inbox.extend(replies));
        port.credit.report(links.from_sms[id].drained(step), step.window_of(Stage::Requests).start);
        port.horizon = step.window_of(Stage::Sms).end;
        self.resume(step, machine)
    }

    /// Goes on from where it is, unless it is paused.
    pub(super) fn resume(&mut self, step: &Step, machine: &Machine) -> Outcome {
        let id = usize::from(self.id);
        let mut outcome = Outcome::IDLE;
        if self.is_bound && !self.is_paused {
            let before = self.sm.issued().0;
            let paused = self.advance(step.end).unwrap_or_else(|error| {
                self.error = Some(error);
                Some(step.end - 1)
            });
            self.is_paused = paused.is_some();
            let has_child_events = !self.sm.child_events.is_empty();
            if self.is_paused || has_child_events {
                self.child_events.append(&mut self.sm.child_events);
                lock(&machine.reports).push(Report { sm: self.id, paused, has_child_events });
            }
            outcome.instructions = self.sm.issued().0 - before;
            outcome.messages = machine.links.from_sms[id].post(step, &mut self.port.outbox);
            if outcome.instructions > 0 {
                self.last_issue = step.end;
            } else {
                outcome.is_busy = self.sm.is_in_timed_wait();
            }
            outcome.wake = self.sm.next_wake(&self.port).min(self.pause_after);
        }
        machine.links.to_sms[id].set_drained(step, self.port.taken);
        outcome
    }

    /// Returns the cycle after which it paused.
    fn advance(&mut self, end: Cycle) -> Result<Option<Cycle>, TraceError> {
        let until = end.min(self.pause_after.saturating_add(1));
        if self.sm.resident_blocks() > 0 {
            if let Some(cycle) = self.sm.advance(until, &mut self.port)? {
                return Ok(Some(cycle));
            }
        } else {
            // The launch can end in the very cycle of the last reply.
            while self.port.awaited > 0
                && let cycle = self.sm.next_wake(&self.port)
                && cycle < until
            {
                self.sm.advance(cycle + 1, &mut self.port)?;
                if self.port.awaited == 0 {
                    return Ok(Some(cycle));
                }
            }
        }
        Ok((self.pause_after < end).then_some(self.pause_after))
    }

    pub(super) fn diagnose(&self, out: &mut Vec<String>) {
        if self.is_bound {
            out.extend(self.sm.diagnose().lines().map(str::to_owned));
        }
        if self.port.awaited > 0 {
            out.push(format!("SM {}: awaits replies for {} sectors", self.id, self.port.awaited));
        }
    }
}
