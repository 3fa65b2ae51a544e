//! What a replay will run, decided before its first cycle: which launches, how much of each, whether
//! the design can run them, and what a reader of the result must be told.

mod child_order;
mod remarks;
mod selection;

use std::collections::{BTreeMap, VecDeque};

use warpreel_formats::config::{Config, Schema, Value};
use warpreel_formats::results::Status;
use warpreel_formats::trace::{Awaited, Event, MarkId, StreamId, Trace, TraceError, TracedLaunch, Transfer};

use self::child_order::order_children;
use self::remarks::{name_launches, remarks_on};
use self::selection::{Cut, Role, choose, cut};
use crate::dispatch::occupancy::{Occupancy, occupancy};
use crate::{Options, ReplayError};

/// A launch to run.
pub(super) struct Job {
    pub(super) traced: TracedLaunch,
    pub(super) occupancy: Occupancy,
    /// False if it only warms the caches.
    pub(super) timed: bool,
    pub(super) cut: Option<Cut>,
    /// Of a child, the indexes of the children in other streams that it waits for through events.
    pub(super) after: Vec<u64>,
}

impl Job {
    pub(super) fn index(&self) -> u64 {
        self.traced.launch.index
    }

    pub(super) fn blocks(&self) -> u64 {
        self.cut.as_ref().map_or(self.traced.summary.blocks, |cut| cut.whole_blocks + 1)
    }
}

/// A call of the host program that bears on time.
pub(super) enum Call {
    Launch(Box<Job>),
    Transfer(Transfer),
    Mark(StreamId, MarkId),
    StreamWait(StreamId, MarkId),
    HostWait(Awaited),
}

/// Launches that the device makes, by the parent's index, block and warp, in order.
pub(super) type PlannedChildren = BTreeMap<(u64, u64, u32), VecDeque<Job>>;

pub(super) struct Plan {
    /// The role of each launch in the trace's order, up to the last that runs.
    roles: Vec<Role>,
    /// The cut of that last launch.
    cut: Option<Cut>,
    /// Whether what follows that launch is left out.
    ends_early: bool,
    pub(super) children: PlannedChildren,
    pub(super) status: Status,
    pub(super) warnings: Vec<String>,
}

impl Plan {
    pub(super) fn new(
        trace: &Trace,
        config: &Config,
        schema: &Schema,
        options: &Options,
    ) -> Result<Self, ReplayError> {
        let mut plan = Self {
            roles: choose(trace, options)?,
            cut: None,
            ends_early: options.launches.is_some(),
            children: PlannedChildren::new(),
            status: Status::Complete,
            warnings: Vec::new(),
        };
        if let Some(cap) = options.max_instructions {
            plan.cap(trace, cap)?;
        }
        plan.examine_launches(trace, config)?;
        if !plan.children.is_empty() {
            order_children(trace, &mut plan.children)?;
        }
        plan.compare_properties(trace, config, schema)?;
        if !trace.is_complete() && options.launches.is_none() && plan.status != Status::Capped {
            let why = "the trace is incomplete: its recording stopped early, and only its finished launches were replayed";
            plan.mark(Status::Partial, why.into());
        }
        Ok(plan)
    }

    pub(super) fn mark(&mut self, status: Status, why: String) {
        self.status = self.status.max(status);
        self.warnings.push(why);
    }

    /// Keeps the first `cap` timed warp instructions, in the order of launches and blocks.
    fn cap(&mut self, trace: &Trace, cap: u64) -> Result<(), TraceError> {
        let mut left = cap;
        for (position, traced) in trace.launches().take(self.roles.len()).enumerate() {
            let traced = traced?;
            if !matches!(self.roles[position], Role::Host { timed: true } | Role::Child { timed: true }) {
                continue;
            }
            if let Some(rest) = left.checked_sub(traced.summary.warp_instructions) {
                left = rest;
                continue;
            }
            self.cut = if left == 0 { None } else { Some(cut(trace, &traced, left)?) };
            self.roles.truncate(position + usize::from(left > 0));
            self.ends_early = true;
            self.mark(Status::Capped, format!("the replay was capped at {cap} warp instructions"));
            break;
        }
        Ok(())
    }

    /// Refuses a launch that does not fit, sets children aside, and notes what is special about each.
    fn examine_launches(&mut self, trace: &Trace, config: &Config) -> Result<(), ReplayError> {
        let mut remarks = BTreeMap::<_, Vec<u64>>::new();
        for (position, traced) in trace.launches().take(self.roles.len()).enumerate() {
            let Some(job) = self.job(position, traced?, trace, config).map_err(ReplayError::Refused)? else {
                continue;
            };
            for remark in remarks_on(&job, config).into_iter().flatten().filter(|_| job.timed) {
                remarks.entry(remark).or_default().push(job.traced.launch.index);
            }
            if let (Role::Child { .. }, Some(parent)) = (self.roles[position], job.traced.launch.parent) {
                self.children.entry((parent.launch, parent.block, parent.warp)).or_default().push_back(job);
            }
        }
        for ((status, remark), launches) in remarks {
            self.mark(status, format!("{}: {remark}", name_launches(&launches)));
        }
        Ok(())
    }

    fn job(
        &self,
        position: usize,
        traced: TracedLaunch,
        trace: &Trace,
        config: &Config,
    ) -> Result<Option<Job>, String> {
        let Some(&(Role::Host { timed } | Role::Child { timed })) = self.roles.get(position) else {
            return Ok(None);
        };
        let (launch, kernel) = (&traced.launch, trace.kernel(traced.launch.kernel));
        let occupancy = occupancy(config, kernel, launch).map_err(|why| {
            format!("this design cannot run launch {} ({}): {why}", launch.index, kernel.name)
        })?;
        let cut = self.cut.clone().filter(|_| position + 1 == self.roles.len());
        Ok(Some(Job { traced, occupancy, timed, cut, after: Vec::new() }))
    }

    fn compare_properties(
        &mut self,
        trace: &Trace,
        config: &Config,
        schema: &Schema,
    ) -> Result<(), TraceError> {
        let settings = schema.settings(config);
        let mut differences = BTreeMap::new();
        for event in trace.events() {
            if let Event::PropertyQuery { key, value } = event?
                && let Some(setting) = settings.iter().find(|setting| setting.name == key)
                && setting.value != Value::Number(value)
            {
                let [then, now] =
                    [&Value::Number(value), &setting.value].map(|value| setting.kind.format(value));
                differences.insert(&setting.name, format!("`{key}` was {then} and is {now}"));
            }
        }
        if !differences.is_empty() {
            let differences = differences.into_values().collect::<Vec<_>>().join(", ");
            self.warnings.push(format!(
                "the program read device properties and may have sized its work by them, but this design differs \
                 from the one it was recorded on: {differences}"
            ));
        }
        Ok(())
    }

    /// The host's calls, read as they are needed.
    pub(super) fn calls<'a>(
        &'a self,
        trace: &'a Trace,
        config: &'a Config,
    ) -> impl Iterator<Item = Result<Call, TraceError>> + Send + 'a {
        let (mut events, mut launches) = (trace.events(), trace.launches().enumerate());
        let (mut seen, mut timing, mut held) = (0, true, None);
        let mut next = move || {
            while held.is_none() && !(self.ends_early && seen == self.roles.len()) {
                held = match events.next().transpose()? {
                    None => break,
                    Some(Event::Transfer(transfer)) => Some(Call::Transfer(transfer)),
                    Some(Event::Mark(stream, mark)) => Some(Call::Mark(stream, mark)),
                    Some(Event::StreamWait(stream, mark)) => Some(Call::StreamWait(stream, mark)),
                    Some(Event::HostWait(awaited)) => Some(Call::HostWait(awaited)),
                    Some(Event::Launch(_)) => {
                        let Some((position, traced)) = launches.next() else { break };
                        seen += 1;
                        let job = self.job(position, traced?, trace, config).map_err(TraceError::Invalid)?;
                        job.filter(|_| matches!(self.roles[position], Role::Host { .. }))
                            .map(|job| Call::Launch(job.into()))
                    }
                    Some(_) => None,
                };
            }
            match &held {
                // Timed and untimed launches never overlap.
                Some(Call::Launch(job)) if job.timed != timing => {
                    timing = job.timed;
                    Ok(Some(Call::HostWait(Awaited::Device)))
                }
                _ => Ok(held.take()),
            }
        };
        std::iter::from_fn(move || next().transpose())
    }
}
