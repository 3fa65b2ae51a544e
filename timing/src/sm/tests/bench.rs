//! Runs a program on one SM, and notes when everything happened.

use std::cell::RefCell;
use std::sync::Arc;

use warpreel_formats::config::Config;
use warpreel_formats::trace::{LaunchReader, Trace};

use super::program::Program;
use crate::dispatch::keys::LaunchConfig;
use crate::mechanism::{Issue, SmControl, SmMechanism};
use crate::parts::Port;
use crate::plugin::MechanismsConfig;
use crate::sm::keys::{SharedConfig, SmConfig};
use crate::sm::{Assignment, ChildEvent, ChildEventKind, Core, KernelCode, Profile, RetiredBlock, Site};
use crate::{Cycle, NEVER, Plugin, Registry, Request, RequestKind, Tally};

/// From a request to its first reply.
pub const MEMORY_LATENCY: Cycle = 100;
/// How long a block that waits for its children is kept waiting.
pub const CHILD_TIME: Cycle = 500;
/// The settings that make an SM behave as GPGPU-Sim's.
pub const PEER: &str = "sm.full_scoreboard=false sm.atomics_block=true sm.fence_waits_for_stores=false \
    sm.arguments_are_operands=false shared.serial_atomics=false compat.wide_shared_at_once=true \
    compat.incoherent_l1=true compat.fences_ignore_scope=true compat.idle_sm_drops_l1=true \
    compat.ignore_spills=true compat.coarse_operation_times=true";
const WINDOW: Cycle = 32;

thread_local! {
    static ISSUES: RefCell<Vec<(Cycle, Issue)>> = const { RefCell::new(Vec::new()) };
}

struct IssueLog;

impl SmMechanism for IssueLog {
    fn issued(&mut self, sm: &mut SmControl, issue: &Issue) {
        ISSUES.with_borrow_mut(|issues| issues.push((sm.now(), *issue)));
    }
}

/// The default design with some `key=value` settings.
pub fn design(registry: &Registry, settings: &str) -> Config {
    let (schema, mut config) = (registry.schema().unwrap(), Config::default());
    for (key, value) in settings.split_whitespace().filter_map(|setting| setting.split_once('=')) {
        schema.set(&mut config, key, value).unwrap();
    }
    crate::design::schema().check(&config).unwrap();
    config
}

pub fn site(config: &Config, profile: bool) -> Site {
    let LaunchConfig { call_latency, call_latency_per_child, .. } = *LaunchConfig::of(config);
    let (launch_call, launch_call_per_child) = (call_latency.into(), call_latency_per_child.into());
    Site { id: 0, apart_from_data: 6 << 48, launch_call, launch_call_per_child, profile }
}

/// Runs a program on GPGPU-Sim's SM, whose times were measured.
pub fn run(program: &Program, settings: &str) -> Outcome {
    run_default(program, &format!("{PEER} {settings}"))
}

/// Runs a program with a perfect instruction cache, unless the settings say otherwise.
pub fn run_default(program: &Program, settings: &str) -> Outcome {
    Bench::new(Registry::builtin(), &format!("instruction_cache.perfect=true {settings}"))
        .run(&program.trace())
}

pub struct Bench {
    registry: Registry,
    config: Config,
    /// Whether to log issues and keep a profile, which takes the SM off its fastest path.
    pub observed: bool,
    /// Whether to wake every stage in every cycle.
    pub sleepless: bool,
}

/// What happened in a run. The first block starts at the end of cycle 0.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The cycle in which the last block retired.
    pub end: Cycle,
    pub issues: Vec<(Cycle, Issue)>,
    pub requests: Vec<(Cycle, Request)>,
    pub blocks: Vec<RetiredBlock>,
    pub child_events: Vec<ChildEvent>,
    pub tally: Tally,
    pub profile: Option<Profile>,
    /// What the SM said, if it stopped for good with work left.
    pub diagnosis: Option<String>,
}

impl Outcome {
    /// The cycles in which a warp slot issued.
    pub fn cycles(&self, warp: u8) -> Vec<Cycle> {
        self.issues.iter().filter(|(_, issue)| issue.warp.0 == warp).map(|&(cycle, _)| cycle).collect()
    }

    /// The cycles from one issue of warp 0 to its next.
    pub fn gap_after(&self, step: usize) -> Cycle {
        self.cycles(0)[step + 1] - self.cycles(0)[step]
    }

    /// The slots that issued, in order.
    pub fn order(&self) -> Vec<u8> {
        self.issues.iter().map(|(_, issue)| issue.warp.0).collect()
    }

    pub fn sent(&self, kind: RequestKind) -> Vec<Request> {
        self.requests.iter().map(|&(_, request)| request).filter(|request| request.kind == kind).collect()
    }

    pub fn counts<const N: usize>(&self, names: [&str; N]) -> [u64; N] {
        names.map(|name| self.tally.iter().find(|(counter, _)| counter.name == name).expect(name).1)
    }
}

impl Bench {
    pub fn new(registry: Registry, settings: &str) -> Self {
        let registry = registry.with(Plugin::<dyn SmMechanism>::new("issue-log", "", |_| Box::new(IssueLog)));
        Self { config: design(&registry, settings), registry, observed: true, sleepless: false }
    }

    pub fn run(&self, trace: &Trace) -> Outcome {
        let mut config = self.config.clone();
        MechanismsConfig::edit(&mut config).mechanisms.extend(self.observed.then(|| "issue-log".to_owned()));
        let traced = trace.launches().next().unwrap().unwrap();
        let (warps, blocks) = (traced.launch.warps_per_block() as u32, traced.launch.grid.count());
        let limit = (SmConfig::of(&config).max_threads / 32 / warps).min(SmConfig::of(&config).max_blocks);
        let mut sm = crate::sm::build(&site(&config, self.observed), &config, &self.registry).unwrap();
        let code = Arc::new(KernelCode::new(trace.kernel(traced.launch.kernel), None, &config));
        sm.assign(&Assignment {
            launch: 0,
            code,
            warps_per_block: warps,
            blocks_per_sm: limit,
            shared_bytes: SharedConfig::of(&config).size,
            has_prerequisite: false,
        });

        let mut port = Port::unlimited();
        let mut outcome =
            self.drive(&mut *sm, &mut port, &trace.launch_reader(&traced).unwrap(), blocks, limit);
        outcome.end = outcome.blocks.last().map_or(0, |block| block.end);
        sm.take_counters(outcome.end + 1, Some(0), &mut outcome.tally);
        outcome.profile = sm.take_profile(Some(0));
        // The last block may have left dirty lines.
        while outcome.diagnosis.is_none() && sm.common().pipe.has_write_backs() {
            sm.advance(sm.next_wake(&port) + 1, &mut port).unwrap();
        }
        outcome.requests.extend(port.outbox.iter().map(|timed| (timed.at, timed.item)));
        Outcome { issues: ISSUES.take(), ..outcome }
    }

    fn drive(
        &self,
        sm: &mut dyn Core,
        port: &mut Port,
        reader: &LaunchReader,
        blocks: u64,
        limit: u32,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        let (mut now, mut started, mut resumptions) = (0, 0, Vec::new());
        while (outcome.blocks.len() as u64) < blocks {
            let has_room = started < blocks && sm.resident_blocks() < limit && sm.is_below_block_cap();
            if has_room {
                sm.start_block(now, 0, started, &reader.block(started).unwrap()).unwrap();
                started += 1;
            }
            for (_, slot) in resumptions.extract_if(.., |&mut (cycle, _)| cycle == now) {
                sm.resume_block_waiters(now, slot);
            }
            if sm.next_wake(port) == NEVER && resumptions.is_empty() {
                return Outcome { diagnosis: Some(sm.diagnose()), ..outcome };
            }
            if self.sleepless {
                sm.wake_every_stage();
            }
            let last = if has_room || self.sleepless { now + 1 } else { now + WINDOW };
            let last = resumptions.iter().map(|&(cycle, _)| cycle).fold(last, Cycle::min);
            now = sm.advance(last + 1, port).unwrap().paused.unwrap_or(last);
            outcome.blocks.extend(sm.take_retired());

            outcome.requests.extend(port.outbox.iter().map(|timed| (timed.at, timed.item)));
            port.answer_after(MEMORY_LATENCY);
            let events: Vec<_> = sm.take_events().collect();
            let waits = events.iter().filter(|event| event.kind == ChildEventKind::Wait);
            resumptions.extend(waits.map(|event| (event.cycle + CHILD_TIME, event.slot)));
            outcome.child_events.extend(events);
            assert!(now < 10_000_000, "the SM never ends:\n{}", sm.diagnose());
        }
        outcome
    }
}
