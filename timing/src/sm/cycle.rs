//! An SM's cycle, and the cycles that it skips.
//!
//! A cycle works from back to front: write-back, the load/store unit, execution, operand collection,
//! issue, decode and fetch. The front (issue and fetch), the back (operands to write-back) and the
//! load/store unit each sleep until they have work, and the slots of a sleep are charged at its end.
//!
//! The stages take a constant `PLAIN`, which leaves out all that an ordinary design does not use.

use warpreel_formats::trace::TraceError;

use super::hooks::Hook;
use super::issue::MAX_SCHEDULERS;
use super::operands::BankSet;
use super::units::{ClassSet, UnitClass};
use super::{Sm, WarpSet};
use crate::host::with_bit_instructions;
use crate::parts::Port;
use crate::{Cycle, NEVER, RequestKind};

/// What the later stages can change for the issue stage.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct IssueInputs {
    hazard: WarpSet,
    awaiting_memory: WarpSet,
    blocked: WarpSet,
    full: ClassSet,
}

impl Sm {
    /// The next cycle in which it has work.
    #[inline(always)]
    pub fn next_wake(&self, port: &Port) -> Cycle {
        self.front_wake.min(self.back_wake).min(self.lsu.wake).min(self.next_reply(port)).max(self.clock)
    }

    #[inline(always)]
    fn next_reply(&self, port: &Port) -> Cycle {
        port.next_reply_at().max(self.reply_wake)
    }

    /// Simulates the cycles before `until`. It stops early after a cycle in which a block retired or
    /// [`Self::block_cap`] rose, and returns that cycle.
    #[inline]
    pub fn advance(&mut self, until: Cycle, port: &mut Port) -> Result<Option<Cycle>, TraceError> {
        if self.next_wake(port) >= until {
            return Ok(None);
        }
        if self.rules.is_plain {
            with_bit_instructions(
                #[inline(always)]
                || self.run::<true>(until, port),
            )
        } else {
            with_bit_instructions(
                #[inline(always)]
                || self.run::<false>(until, port),
            )
        }
    }

    #[inline(always)]
    fn run<const PLAIN: bool>(&mut self, until: Cycle, port: &mut Port) -> Result<Option<Cycle>, TraceError> {
        let mut next_reply = self.next_reply(port);
        let mut now = self.next_wake(port);
        while now < until {
            self.state.now = now;
            if next_reply <= now {
                self.take_replies(now, until, port);
                next_reply = self.next_reply(port);
            }
            if self.cycle::<PLAIN>(now, port)? {
                self.clock = now + 1;
                return Ok(Some(now));
            }
            now += 1;
            if self.back_wake > now {
                self.clock = now;
                now = now.max(self.front_wake.min(self.back_wake).min(self.lsu.wake).min(next_reply));
            } else if now == until {
                self.clock = now;
            }
        }
        Ok(None)
    }

    /// Returns whether the SM may take another block.
    #[inline(always)]
    fn cycle<const PLAIN: bool>(&mut self, now: Cycle, port: &mut Port) -> Result<bool, TraceError> {
        if !PLAIN && self.state.mechanisms.any() {
            self.catch_up::<PLAIN>(now);
            if self.state.mechanisms.wake <= now && !self.state.blocks.is_empty() {
                self.state.wake_mechanisms();
                self.lsu.wake = now;
            }
        }
        // While the back sleeps no result is due, and the load/store unit finds every bank free.
        let mut back_is_awake = self.back_wake <= now;
        let written = if back_is_awake { self.write_back::<PLAIN>(now) } else { BankSet::default() };
        if self.lsu.wake <= now {
            self.lsu.cycle(written, port, &mut self.state);
            if !back_is_awake && self.can_start_access() {
                self.units.finish(now, &self.state.code, |_| {});
                back_is_awake = true;
            }
        }
        if back_is_awake {
            self.back_wake = self.execute(now);
        }
        let warps = &self.state.warps;
        let mut has_room = false;
        if self.front_wake <= now
            || self.issue_inputs() != self.seen
            || !(warps.drained | warps.polled).is_empty()
            || (!PLAIN
                && (warps.tracks_loads || self.state.mechanisms.changed)
                && !self.state.blocks.is_empty())
        {
            has_room = self.issue_and_fetch::<PLAIN>(now, port)?;
        }
        if !PLAIN && self.state.mechanisms.any() {
            has_room |= self.follow_orders(now);
        }
        Ok(has_room)
    }

    #[inline(always)]
    fn issue_inputs(&self) -> IssueInputs {
        let warps = &self.state.warps;
        let (hazard, awaiting_memory, blocked) = (warps.hazard, warps.awaiting_memory, warps.blocked);
        IssueInputs { hazard, awaiting_memory, blocked, full: self.operands.full() }
    }

    /// Takes this cycle's reply from the port, if there is room for it. It also takes the replies of
    /// later cycles, one for each, for as long as they only count down.
    #[inline(always)]
    fn take_replies(&mut self, now: Cycle, until: Cycle, port: &mut Port) {
        let Some(&reply) = port.peek() else { return };
        self.reply_wake = now + 1;
        if reply.kind == RequestKind::Instruction {
            self.catch_up::<false>(now);
            self.fetch.fill(&reply);
            self.front_wake = now;
        } else if !self.lsu.accepts_reply() {
            return;
        } else if !self.lsu.absorb(&reply) {
            self.lsu.receive(reply);
        }
        port.pop(now);
        while let Some(next) = port.peek()
            && let cycle = next.arrival.max(self.reply_wake)
            && cycle < until
            && self.lsu.absorb(next)
        {
            port.pop(cycle);
            self.reply_wake = cycle + 1;
        }
    }

    /// Completes the arithmetic of this cycle, and returns the banks that it writes.
    #[inline(always)]
    fn write_back<const PLAIN: bool>(&mut self, now: Cycle) -> BankSet {
        let (warps, code) = (&mut self.state.warps, &*self.state.code);
        self.units.finish(
            now,
            code,
            #[inline(always)]
            |finished| {
                warps.complete(finished.warp(), finished.instruction(), code);
                if !PLAIN && warps.tracks_loads {
                    warps.mark_loaded(finished.warp(), finished.instruction(), false, code);
                }
            },
        )
    }

    #[inline(always)]
    fn can_start_access(&self) -> bool {
        self.lsu.is_free() && self.operands.path(UnitClass::LoadStore).oldest_ready().is_some()
    }

    /// Moves instructions into the units and up their paths. Returns the back's next cycle with work.
    #[inline(always)]
    fn execute(&mut self, now: Cycle) -> Cycle {
        let occupied = self.operands.occupied();
        if occupied.is_empty() {
            return self.units.next_result(now);
        }
        let written_next = BankSet(self.units.write_banks(now + 1).0 | self.lsu.write_banks().0);
        let mut busy = self.operands.begin_cycle(written_next);
        let mut next = NEVER;
        if occupied.contains(UnitClass::Sp) {
            busy |= self.execute_arithmetic(now, UnitClass::Sp);
            busy |= self.operands.path(UnitClass::Sp).oldest_ready().is_some();
        }
        if !occupied.is_common() {
            for class in occupied.uncommon().iter() {
                busy |= self.execute_arithmetic(now, class);
                if !busy && self.operands.path(class).oldest_ready().is_some() {
                    next = next.min(self.units.next_free(class));
                }
            }
        }
        if occupied.contains(UnitClass::LoadStore) {
            let path = self.operands.path_mut(UnitClass::LoadStore);
            if self.lsu.is_free()
                && let Some(instruction) = path.oldest_ready()
            {
                path.take_ready();
                self.lsu.start(instruction, &mut self.state);
            }
            busy |= self.operands.cycle(UnitClass::LoadStore, &self.state.code);
            busy |= self.can_start_access();
        }
        if busy { now + 1 } else { next.min(self.units.next_result(now)).max(now + 1) }
    }

    #[inline(always)]
    fn execute_arithmetic(&mut self, now: Cycle, class: UnitClass) -> bool {
        self.units.start(now, class, self.operands.path_mut(class), &self.state.code);
        self.operands.cycle(class, &self.state.code)
    }

    /// The front's cycle. Returns whether a block retired.
    #[inline(always)]
    fn issue_and_fetch<const PLAIN: bool>(
        &mut self,
        now: Cycle,
        port: &mut Port,
    ) -> Result<bool, TraceError> {
        if self.state.blocks.is_empty() {
            (self.front_wake, self.seen) = (NEVER, self.issue_inputs());
            return Ok(false);
        }
        self.catch_up::<PLAIN>(now);
        self.charged = now + 1;
        let mut timer = NEVER;
        if !self.state.warps.polled.is_empty() {
            timer = self.poll_blocked();
        }
        if !PLAIN {
            self.state.mechanisms.changed = false;
        }
        let before = self.warp_instructions;
        let mut busy = self.issue_stage::<PLAIN>()?;
        if self.warp_instructions != before {
            self.back_wake = now + 1;
        }

        let mut retiring = WarpSet::EMPTY;
        for _ in 0..if PLAIN { 1 } else { self.rules.fetch_width } {
            let (changed, finished) = self.fetch.turn(&mut self.state);
            (busy, retiring) = (busy | changed, retiring | finished);
            busy |= self.fetch.send(now, port);
        }
        self.front_wake = now + 1;
        if !retiring.is_empty() {
            return Ok(self.retire(retiring));
        }
        if !busy {
            (self.front_wake, self.seen) = (timer.min(self.fetch.cache.queue.next_send), self.issue_inputs());
        }
        Ok(false)
    }

    /// Wakes the stages that mechanisms have work for. Returns whether the cap on blocks rose.
    pub(super) fn follow_orders(&mut self, now: Cycle) -> bool {
        let mechanisms = &mut self.state.mechanisms;
        if !self.state.blocks.is_empty() {
            self.front_wake =
                self.front_wake.min(if mechanisms.changed { now + 1 } else { mechanisms.wake.max(now + 1) });
        }
        if std::mem::take(&mut mechanisms.poll_l1) {
            self.lsu.wake = now + 1;
        }
        // A mechanism can take requests from the queue even while the L1 is blocked.
        if mechanisms.uses(Hook::Intake) && self.lsu.l1.pipeline.due() > now {
            self.lsu.wake = self.lsu.wake.min(self.lsu.l1.pipeline.due());
        }
        std::mem::replace(&mut self.known_cap, mechanisms.block_cap) < mechanisms.block_cap
    }

    /// Charges the cycles before `until` that the front slept through.
    #[inline(always)]
    pub(super) fn catch_up<const PLAIN: bool>(&mut self, until: Cycle) {
        if until > self.charged {
            self.charge_sleep::<PLAIN>(until - self.charged);
            self.charged = until;
        }
    }

    #[inline(always)]
    fn charge_sleep<const PLAIN: bool>(&mut self, cycles: u64) {
        let (count, is_active) = (self.scheduler_count::<PLAIN>(), !self.state.blocks.is_empty());
        for index in 0..count {
            self.charge_slots::<PLAIN>(self.seats[index % MAX_SCHEDULERS].stall, cycles);
            if !PLAIN && self.policies[index].ticks && is_active {
                self.policies[index].tick(cycles, self.seats[index].last_issued, &self.state.blocks);
            }
        }
        if is_active {
            let (turns, count) = (self.first_scheduler as u64 + cycles, count as u64);
            self.first_scheduler =
                if count & (count - 1) == 0 { turns & (count - 1) } else { turns % count } as usize;
        }
        if !self.fetch.refused.is_empty() {
            self.fetch.skip_refused(cycles * u64::from(self.rules.fetch_width));
        }
    }
}
