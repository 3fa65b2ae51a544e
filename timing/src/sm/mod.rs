//! The streaming multiprocessor.
//!
//! An [`Sm`] owns its stages, and `cycle.rs` runs them.

mod block;
mod cache;
mod code;
mod cycle;
mod diagnosis;
mod effects;
mod fetch;
pub(crate) mod hooks;
mod issue;
pub(crate) mod keys;
mod lsu;
mod operands;
mod profile;
mod residency;
pub(crate) mod scheduler;
mod scoreboard;
mod stall;
mod state;
mod statistics;
#[cfg(test)]
pub(crate) mod tests;
mod units;
pub(crate) mod warp;
mod warp_set;

use warpreel_formats::config::{Config, ConfigError};

use self::block::Barriers;
pub use self::block::ResidentBlock;
pub(crate) use self::cache::Read;
pub(crate) use self::code::KernelCode;
use self::cycle::IssueInputs;
use self::fetch::Fetch;
use self::hooks::{Hook, Mechanisms};
use self::issue::{MAX_SCHEDULERS, Policy, Seat};
use self::lsu::LoadStoreUnit;
use self::operands::OperandStage;
pub(crate) use self::profile::Profile;
pub(crate) use self::residency::RetiredBlock;
use self::state::{MAX_CAUSES, State};
pub(crate) use self::statistics::{COUNTERS, RATIOS};
pub use self::statistics::{Failure, SlotUse};
use self::statistics::{SmCounts, Work};
use self::units::Units;
use self::warp::Warps;
pub use self::warp_set::{MAX_WARPS, WarpSet, WarpSlot};
use crate::dispatch::keys::LaunchConfig;
use crate::memory::dram::keys::DramConfig;
use crate::sm::keys::{L1Config, SmConfig};
use crate::{Cycle, NEVER, Registry, Tally};

/// Adds the warp schedulers and the mechanisms for SMs.
pub(crate) fn register(registry: &mut Registry) {
    scheduler::register(registry);
    crate::mechanism::register(registry);
}

/// An offset that takes code and local memory beyond all data, and keeps their channel, bank and set.
fn apart_from_data(config: &Config) -> u64 {
    u64::from(DramConfig::of(config).channels) << 48
}

/// Something that a warp asked of the device runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ChildEvent {
    pub cycle: Cycle,
    /// Its block's slot and number, and its number in the block.
    pub slot: u32,
    pub block: u64,
    pub warp: u32,
    pub kind: ChildEventKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChildEventKind {
    /// It launched this many kernels.
    Launched(u32),
    /// It is blocked until [`Sm::resume_block_waiters`].
    Wait,
}

/// The keys that the stages read as they run.
struct Rules {
    /// Whether it has two schedulers, and no mechanism, profile, ticking scheduler, dual issue or wide fetch.
    is_plain: bool,
    is_gto: bool,
    dual_issue: bool,
    dual_issue_same_unit: bool,
    fence_waits_for_stores: bool,
    flushes_l1: bool,
    fetch_width: u32,
    warp_slots: u64,
    launch_call: u64,
    launch_call_per_child: u64,
}

/// One SM. It runs blocks of one launch at a time.
pub(crate) struct Sm {
    /// The next cycles in which issue and fetch, and the stages from operands to write-back, have work.
    front_wake: Cycle,
    back_wake: Cycle,
    /// The next cycle in which the port may give a reply, if it has one.
    reply_wake: Cycle,
    /// What the front saw last. It wakes when that changes.
    seen: IssueInputs,
    /// The first cycle that has not been simulated.
    clock: Cycle,
    /// The first cycle whose issue slots have not been charged.
    charged: Cycle,
    /// The scheduler that goes first in the next cycle.
    first_scheduler: usize,
    warp_instructions: u64,
    /// Thread instructions that are no longer in `work`.
    earlier_work: u64,
    rules: Rules,
    seats: [Seat; MAX_SCHEDULERS],
    policies: Vec<Policy>,
    state: State,
    fetch: Fetch,
    operands: OperandStage,
    units: Units,
    lsu: LoadStoreUnit,
    counts: SmCounts,
    work: [u64; Work::COUNT],
    /// By block slot.
    barriers: Vec<Barriers>,
    /// The first cycle whose resident warps have not been counted.
    occupancy_since: Cycle,
    /// Blocks started so far.
    serial: u32,
    /// The last cap that the engine can know of.
    known_cap: u32,
    /// For the engine to take.
    pub retired: Vec<RetiredBlock>,
    pub child_events: Vec<ChildEvent>,
}

impl Sm {
    pub fn new(id: u16, config: &Config, registry: &Registry, profile: bool) -> Result<Self, ConfigError> {
        let seats = Seat::all(SmConfig::of(config));
        let policies = Policy::all(&seats, config, registry)?;
        let mechanisms = Mechanisms::new(config, registry)?;
        let causes = || SlotUse::DECLARED.iter().chain(&mechanisms.causes);
        let state = State {
            now: 0,
            code: Default::default(),
            profile: profile.then(|| Box::new(Profile::new(causes()))),
            warps: Warps::new(policies.iter().any(|policy| policy.ticks)),
            blocks: Vec::new(),
            block_slots: Vec::new(),
            slots: [0; MAX_CAUSES],
            mechanisms,
            sm: id,
        };
        let extras = profile || state.mechanisms.any() || state.warps.tracks_loads;
        let rules = Rules {
            is_plain: !extras
                && SmConfig::of(config).issue_per_warp == 1
                && SmConfig::of(config).fetch_width == 1
                && SmConfig::of(config).schedulers == 2,
            is_gto: SmConfig::of(config).scheduler == "gto",
            dual_issue: SmConfig::of(config).issue_per_warp > 1,
            dual_issue_same_unit: SmConfig::of(config).dual_issue_same_unit,
            fence_waits_for_stores: SmConfig::of(config).fence_waits_for_stores,
            flushes_l1: L1Config::of(config).flush && L1Config::of(config).enabled,
            fetch_width: SmConfig::of(config).fetch_width,
            warp_slots: (SmConfig::of(config).max_threads / 32).into(),
            launch_call: LaunchConfig::of(config).call_latency.into(),
            launch_call_per_child: LaunchConfig::of(config).call_latency_per_child.into(),
        };
        let mut lsu = LoadStoreUnit::new(config, registry)?;
        (lsu.planner.local.sm, lsu.planner.local.sms) = (id.into(), SmConfig::of(config).count.into());
        Ok(Self {
            front_wake: NEVER,
            back_wake: NEVER,
            reply_wake: 0,
            seen: IssueInputs::default(),
            clock: 0,
            charged: 0,
            first_scheduler: 0,
            warp_instructions: 0,
            earlier_work: 0,
            rules,
            seats,
            policies,
            state,
            fetch: Fetch::new(config, registry)?,
            operands: OperandStage::new(SmConfig::of(config)),
            units: Units::new(SmConfig::of(config)),
            lsu,
            counts: SmCounts::default(),
            work: [0; Work::COUNT],
            barriers: Vec::new(),
            occupancy_since: 0,
            serial: 0,
            known_cap: u32::MAX,
            retired: Vec::new(),
            child_events: Vec::new(),
        })
    }

    /// The warp and thread instructions that it has issued.
    #[inline]
    pub fn issued(&self) -> (u64, u64) {
        (self.warp_instructions, self.earlier_work + self.work.iter().sum::<u64>())
    }

    fn flush_l1(&mut self) {
        if self.rules.flushes_l1 {
            self.lsu.l1.flush();
            self.state.tell(Hook::Rare, |mechanism, sm| mechanism.flushed(sm));
        }
    }

    /// Adds its counts of the cycles before `until` to a tally, and starts again from zero.
    pub fn take_counters(&mut self, until: Cycle, tally: &mut Tally) {
        self.catch_up::<false>(until);
        self.count_occupancy(until);
        self.counts.bank_waits = std::mem::take(&mut self.operands.bank_waits);
        tally.add(SlotUse::DECLARED, &self.state.slots[..SlotUse::COUNT]);
        self.counts.drain_into(tally);
        self.earlier_work = self.issued().1;
        tally.add(Work::DECLARED, &std::mem::take(&mut self.work));
        self.fetch.counts.drain_into(tally);
        self.lsu.drain_counters(until, &mut self.state, tally);
        self.state.mechanisms.drain_counters(&mut self.state.slots, tally);
    }

    /// The profile since it was last taken. Take the counters first, which charges the last cycles.
    pub fn take_profile(&mut self) -> Option<Profile> {
        self.state.profile.as_mut().map(|profile| profile.take())
    }
}
