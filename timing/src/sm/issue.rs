//! The issue stage: each scheduler starts an instruction, and its warp reads the next from the trace.

use warpreel_formats::config::{Config, ConfigError};
use warpreel_formats::trace::{Detail, LaneMask, Step, TraceError};

use super::code::{Effect, Op};
use super::hooks::Hook;
use super::lsu::{LoadStoreUnit, Target};
use super::profile::Column;
use super::scheduler::{GreedyThenOldest, Schedulable, WarpScheduler};
use super::scoreboard::Producer;
use super::stall::Stall;
use super::state::State;
use super::units::UnitClass;
use super::warp::{Prepared, Warp};
use super::{ResidentBlock, SlotUse, Sm, WarpSet, WarpSlot};
use crate::mechanism::Issue;
use crate::sm::keys::SmConfig;
use crate::{Registry, RequestKind};

pub(super) const MAX_SCHEDULERS: usize = 8;

/// One of an SM's schedulers, apart from its policy.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    slots: WarpSet,
    /// The cause of its last slot, which also holds while the SM sleeps.
    pub stall: Stall,
    pub last_issued: Option<WarpSlot>,
}

impl Seat {
    /// Deals the warp slots to the design's schedulers, which come first.
    pub fn all(config: &SmConfig) -> [Self; MAX_SCHEDULERS] {
        std::array::from_fn(|index| {
            let slots = (0..config.max_threads / 32).filter(|slot| slot % config.schedulers == index as u32);
            Self {
                slots: slots.map(|slot| WarpSlot(slot as u8)).collect(),
                stall: Stall::IDLE,
                last_issued: None,
            }
        })
    }
}

/// A scheduler's policy and, if that ticks, what it saw last.
pub(super) struct Policy {
    chooser: Box<dyn WarpScheduler>,
    pub ticks: bool,
    just_issued: bool,
    runnable: WarpSet,
    reading_load: WarpSet,
}

impl Policy {
    pub fn all(seats: &[Seat], config: &Config, registry: &Registry) -> Result<Vec<Self>, ConfigError> {
        let build = registry.get::<dyn WarpScheduler>(&SmConfig::of(config).scheduler)?;
        let policy = |seat: &Seat| {
            let (chooser, none) = (build(config, seat.slots), WarpSet::EMPTY);
            Self { ticks: chooser.ticks(), chooser, just_issued: false, runnable: none, reading_load: none }
        };
        Ok(seats.iter().take(SmConfig::of(config).schedulers as usize).map(policy).collect())
    }

    /// Lets time pass for a policy that ticks.
    pub fn tick(&mut self, cycles: u64, last_issued: Option<WarpSlot>, blocks: &[ResidentBlock]) {
        let Self { runnable, reading_load, just_issued, .. } = *self;
        self.chooser.tick(cycles, &Schedulable { runnable, reading_load, last_issued, just_issued, blocks });
        self.just_issued = false;
    }
}

/// Keeps what the trace says of an instruction that has an effect, until it issues.
#[inline(always)]
fn prepare(step: &Step, warp: WarpSlot, op: &Op, lsu: &mut LoadStoreUnit, loading: &mut WarpSet) -> Prepared {
    if op.unit == UnitClass::LoadStore {
        let id = lsu.accesses.allocate();
        let access = &mut lsu.accesses[id];
        lsu.planner.plan(access, warp, op, step);
        loading.insert_if(warp, (access.target == Target::L1) & (access.kind == RequestKind::Load));
        return Prepared::Access(id);
    }
    match step.detail {
        Detail::Barrier(arrival) => Prepared::Barrier(arrival),
        Detail::Launched(kernels) => Prepared::Launched(kernels),
        Detail::WaitForChildren => Prepared::WaitForChildren,
        _ => Prepared::None,
    }
}

/// The rare case, kept out of the loop.
#[inline(never)]
fn prepare_without_detail(
    step: &Step,
    warp: WarpSlot,
    op: &Op,
    lsu: &mut LoadStoreUnit,
    loading: &mut WarpSet,
) -> Prepared {
    prepare(step, warp, op, lsu, loading)
}

#[inline(always)]
fn schedulable<'a>(seat: &Seat, held: WarpSet, state: &'a State) -> Schedulable<'a> {
    Schedulable {
        runnable: (seat.slots & state.warps.running) - state.warps.blocked - held,
        reading_load: WarpSet::EMPTY,
        last_issued: seat.last_issued,
        just_issued: false,
        blocks: &state.blocks,
    }
}

impl Sm {
    /// One cycle of all schedulers. Returns whether the next cycle has work for them.
    #[inline(always)]
    pub(super) fn issue_stage<const PLAIN: bool>(&mut self) -> Result<bool, TraceError> {
        let (count, first) = (self.scheduler_count::<PLAIN>(), self.first_scheduler);
        let next = |index: usize| {
            if PLAIN {
                index ^ 1
            } else if index + 1 == count {
                0
            } else {
                index + 1
            }
        };
        self.first_scheduler = next(first);
        let (mut busy, mut index) = (false, first);
        loop {
            busy |= self.run_scheduler::<PLAIN>(index % MAX_SCHEDULERS)?;
            index = next(index);
            if index == first {
                return Ok(busy);
            }
        }
    }

    #[inline(always)]
    pub(super) fn scheduler_count<const PLAIN: bool>(&self) -> usize {
        if PLAIN { 2 } else { self.policies.len() }
    }

    /// The warps whose next instruction finds its issue latch full.
    #[inline(always)]
    fn without_latch(&self) -> WarpSet {
        let (full, wanting) = (self.operands.full(), &self.state.warps.wanting);
        let of = |class: UnitClass| wanting[class as usize].only_if(full.contains(class));
        if full.is_empty() {
            WarpSet::EMPTY
        } else if full.is_common() {
            of(UnitClass::Sp) | of(UnitClass::LoadStore)
        } else {
            UnitClass::ALL.into_iter().fold(WarpSet::EMPTY, |set, class| set | of(class))
        }
    }

    #[inline(always)]
    pub(super) fn held<const PLAIN: bool>(&self) -> WarpSet {
        let mechanisms = &self.state.mechanisms;
        if PLAIN {
            WarpSet::EMPTY
        } else {
            mechanisms.held | mechanisms.loads_held & self.state.warps.loading
        }
    }

    #[inline(always)]
    fn run_scheduler<const PLAIN: bool>(&mut self, index: usize) -> Result<bool, TraceError> {
        let (warps, slots, held) = (&self.state.warps, self.seats[index].slots, self.held::<PLAIN>());
        let buffered = (slots & warps.buffered) - warps.blocked;
        let ready = buffered - warps.wrong_path - warps.hazard;
        let without_latch = if ready.is_empty() { ready } else { self.without_latch() };
        let mut candidates = (ready - without_latch - held) | (buffered & warps.wrong_path);
        let mut busy = false;
        if !PLAIN && self.policies[index].ticks {
            let policy = &mut self.policies[index];
            policy.runnable = (slots & warps.running) - warps.blocked - held;
            policy.reading_load = (buffered & warps.reading_load) - warps.wrong_path;
            policy.tick(1, self.seats[index].last_issued, &self.state.blocks);
            busy = !candidates.is_empty();
        }
        while !candidates.is_empty() {
            let Some(slot) = self.pick::<PLAIN>(index, candidates) else { break };
            if self.state.warps.wrong_path.contains(slot) {
                self.redirect_fetch(slot);
                self.fetch.counts.flushes += 1;
                candidates.remove(slot);
                busy = true;
                continue;
            }
            self.seats[index].last_issued = Some(slot);
            let instruction = Some(self.state.warps[slot].instruction);
            self.charge_slots::<PLAIN>(Stall { cause: SlotUse::Issued as usize, instruction }, 1);
            let unit = self.issue::<PLAIN>(slot)?;
            if !PLAIN {
                self.policies[index].just_issued = true;
                if self.rules.dual_issue {
                    self.issue_second(slot, unit)?;
                }
            }
            return Ok(true);
        }
        let stall = self.find_stall::<PLAIN>(slots, ready, without_latch);
        self.seats[index].stall = stall;
        self.charge_slots::<PLAIN>(stall, 1);
        Ok(busy)
    }

    #[inline(always)]
    fn pick<const PLAIN: bool>(&mut self, index: usize, candidates: WarpSet) -> Option<WarpSlot> {
        if self.rules.is_gto && (PLAIN || self.state.mechanisms.demoted.is_empty()) {
            // The default policy is called by name, so that it is inlined.
            let warps = schedulable(&self.seats[index], self.held::<PLAIN>(), &self.state);
            return GreedyThenOldest.pick(candidates, &warps);
        }
        self.ask_policy(index, candidates)
    }

    #[inline(never)]
    fn ask_policy(&mut self, index: usize, candidates: WarpSet) -> Option<WarpSlot> {
        let warps = schedulable(&self.seats[index], self.held::<false>(), &self.state);
        let Policy { chooser, reading_load, .. } = &mut self.policies[index];
        let warps = Schedulable { reading_load: *reading_load, ..warps };
        let preferred = candidates - self.state.mechanisms.demoted;
        let mut first = None;
        if preferred != candidates && !preferred.is_empty() {
            first = chooser.pick(preferred, &warps);
        }
        first.or_else(|| chooser.pick(candidates, &warps)).filter(|&slot| candidates.contains(slot))
    }

    /// Empties a warp's buffer, and points its fetch at its next instruction.
    #[inline(always)]
    pub(super) fn redirect_fetch(&mut self, slot: WarpSlot) {
        let warps = &mut self.state.warps;
        warps[slot].fetch_address = self.state.code.ops[warps[slot].instruction as usize].address;
        warps.buffered.remove(slot);
        warps.wrong_path.remove(slot);
    }

    #[inline(never)]
    fn issue_second(&mut self, slot: WarpSlot, first: UnitClass) -> Result<(), TraceError> {
        let warps = &self.state.warps;
        let same_unit = warps.wanting[first as usize].only_if(!self.rules.dual_issue_same_unit);
        let stopped = warps.blocked | warps.wrong_path | warps.hazard | same_unit;
        if (warps.buffered - stopped - self.without_latch() - self.held::<false>()).contains(slot) {
            self.issue::<false>(slot)?;
        }
        Ok(())
    }

    /// Starts a warp's next instruction, and returns its unit.
    #[inline(always)]
    fn issue<const PLAIN: bool>(&mut self, slot: WarpSlot) -> Result<UnitClass, TraceError> {
        let warps = &mut self.state.warps;
        let warp = &mut warps[slot];
        let (instruction, executed) = (warp.instruction, warp.executed);
        let op = &self.state.code.ops[instruction as usize];
        let (unit, effect, registers) = (op.unit, op.effect, op.registers);
        self.warp_instructions += 1;
        self.work[op.work as usize] += u64::from(executed.count_ones());
        self.counts.active_lanes += u64::from(warp.active.count_ones());
        self.counts.register_reads += u64::from(op.read_count);
        self.counts.register_writes += u64::from(op.write_count);

        warp.in_flight += 1;
        warp.fetch_address = op.next_address;
        warp.buffered -= 1;
        let emptied = warp.buffered == 0;
        warps.buffered -= WarpSet::of(slot).only_if(emptied);
        warps.wanting[unit as usize].remove(slot);
        let in_flight = self.operands.issue(unit, slot, instruction);
        let producer =
            if effect == Effect::None { Producer::Short } else { self.take_effect(in_flight, effect) };
        let lists = || &self.state.code.details[instruction as usize].registers;
        self.state.warps[slot].scoreboard.reserve(&registers, producer, lists);
        if !PLAIN && (self.state.profile.is_some() || self.state.mechanisms.uses(Hook::Issued)) {
            self.report_issue(slot, instruction, executed);
        }
        self.advance_warp::<PLAIN>(slot)?;
        Ok(unit)
    }

    #[inline(never)]
    fn report_issue(&mut self, warp: WarpSlot, instruction: u32, executed: LaneMask) {
        self.state.attribute(instruction, Column::WarpInstructions, 1);
        self.state.attribute(instruction, Column::ThreadInstructions, executed.count_ones().into());
        let issue =
            Issue { warp, instruction, class: self.state.code.ops[instruction as usize].class, executed };
        self.state.tell(Hook::Issued, |mechanism, sm| mechanism.issued(sm, &issue));
    }

    /// Reads a warp's next instruction from the trace, and checks it against the scoreboard.
    #[inline(always)]
    pub(super) fn advance_warp<const PLAIN: bool>(&mut self, slot: WarpSlot) -> Result<(), TraceError> {
        let code = &*self.state.code;
        let (warp, loading) = self.state.warps.with_loading(slot);
        let op;
        if warp.plain_steps > 0 {
            warp.plain_steps -= 1;
            (warp.instruction, warp.executed) = (warp.instruction + 1, warp.active);
            op = &code.ops[warp.instruction as usize];
            if op.effect != Effect::None {
                let Warp { instruction, active, executed, .. } = *warp;
                let step = Step { instruction, active, executed, detail: Detail::None };
                warp.prepared = prepare_without_detail(&step, slot, op, &mut self.lsu, loading);
            }
        } else if let Some(step) = warp.cursor.next()? {
            op = &code.ops[step.instruction as usize];
            if op.effect != Effect::None {
                warp.prepared = prepare(&step, slot, op, &mut self.lsu, loading);
            }
            (warp.instruction, warp.active, warp.executed) = (step.instruction, step.active, step.executed);
            warp.plain_steps = warp.cursor.take_plain_steps();
        } else {
            self.exit_warp(slot);
            return Ok(());
        }
        let elsewhere = op.address != warp.fetch_address;
        let warps = &mut self.state.warps;
        warps.wrong_path.insert_if(slot, elsewhere);
        warps.wanting[op.unit as usize].insert(slot);
        warps.check_hazards(slot, code);
        if !PLAIN && warps.tracks_loads {
            warps.update_reading_load(slot, code);
        }
        Ok(())
    }
}
