//! The load/store unit: one in-order unit for all address spaces, and one port back to the registers.

mod access;
mod banks;
mod coalescer;
mod completion;
mod delay;
mod l1;
mod sending;
mod texture;

use std::collections::VecDeque;

use warpreel_formats::config::{Config, ConfigError};

use self::access::TRANSACTION;
pub(crate) use self::access::{Access, Accesses, Planner, Target};
pub(crate) use self::delay::DelayLine;
pub(crate) use self::l1::{L1, L1Counts};
use self::texture::TextureCache;
use super::WarpSlot;
use super::cache::Cache;
use super::operands::{BankSet, InFlight};
use super::profile::Column;
use super::state::State;
use super::statistics::LoadLatency;
use crate::message::Reply;
use crate::parts::Port;
use crate::sm::keys::{ConstantCacheConfig, SharedConfig, SmConfig};
use crate::{Cycle, NEVER, Registry, Request, RequestKind, Tally, counters};

/// Marks a token that names an access, and not an MSHR.
const DIRECT: u32 = 1 << 31;

counters! {
    /// What the load/store unit counts outside the L1.
    pub(crate) struct Counts {
        /// Warp instructions that accessed global or local memory.
        coalesced: "coalescer.instructions" in "warp instructions",
        /// The transactions that they became.
        transactions: "coalescer.transactions" in "transactions",
        /// Transactions that went from the load/store unit straight to the crossbar, atomics too.
        bypasses: "l1.bypasses" in "transactions",
        /// The atomics among them.
        atomics: "sm.atomic_transactions" in "transactions",
        /// Warp instructions that passed through shared memory.
        shared_accesses: "shared.accesses" in "warp instructions",
        /// Their passes after the first, which bank conflicts cause.
        shared_conflicts: "shared.conflicts" in "cycles",
        /// Transactions that the constant cache took, for constants and kernel arguments.
        constant_accesses: "constant_cache.accesses" in "transactions",
        /// Those that had to wait for their line, whether or not it was on its way already.
        constant_misses: "constant_cache.misses" in "transactions",
        /// Cycles in which the constant cache could not take another miss, and held the unit.
        constant_failed: "constant_cache.failed" in "cycles",
        /// Transactions that the texture cache took.
        texture_accesses: "texture_cache.accesses" in "transactions",
        /// Those that asked the L2 for their line.
        texture_misses: "texture_cache.misses" in "transactions",
        /// Cycles in which a queue of the texture cache was full, and held the unit.
        texture_failed: "texture_cache.failed" in "cycles",
        /// Loads and atomics that completed on global, local or texture memory.
        loads: "load_latency.loads" in "loads",
        /// The cycles from their issue to their result.
        load_cycles: "load_latency.cycles" in "cycles",
    }
}

/// The instruction in the unit.
#[derive(Clone, Copy)]
struct Current {
    access: u32,
    /// Its transactions that have not gone out.
    unsent: usize,
    /// The next cycle in which it may get further; `NEVER` if something else must happen first.
    next_step: Cycle,
    /// The first cycle of a wait for the constant or texture cache that has not been charged.
    refused_since: Option<Cycle>,
}

/// Data that has the write-back port, and is written in the next cycle that its banks are free.
#[derive(Clone, Copy)]
struct Writing {
    banks: BankSet,
    /// The access, if this is its last transaction.
    completes: Option<u32>,
}

pub(crate) struct LoadStoreUnit {
    /// The next cycle in which it has work, replies aside.
    pub wake: Cycle,
    next_client: u32,
    writing: Option<Writing>,
    current: Option<Current>,
    /// A reply that goes to a register and not into a cache: its access, and how many sectors it has.
    direct: Option<(u32, u32)>,
    /// The instructions on their way to the unit, and their accesses.
    coming: Vec<(InFlight, u32)>,
    shared: DelayLine<u32>,
    replies: VecDeque<Reply>,
    reply_limit: usize,
    pub accesses: Accesses,
    pub planner: Planner,
    pub l1: L1,
    counts: Counts,
    latencies: [u64; LoadLatency::COUNT],
    constants: Cache,
    textures: TextureCache,
}

/// The request for a transaction whose replies go straight to its access, a sector at a time.
fn send_directly(access: &mut Access, id: u32, transaction: usize) -> Request {
    let transaction = access.transactions[transaction];
    let (address, bytes) = transaction.extent();
    let request = Request::new(access.kind, address, bytes, access.requester, DIRECT | id);
    access.remaining = access.remaining - TRANSACTION + request.sectors.count_ones();
    if access.kind == RequestKind::Load { request } else { request.writing(transaction.touched) }
}

impl LoadStoreUnit {
    pub fn new(config: &Config, registry: &Registry) -> Result<Self, ConfigError> {
        Ok(Self {
            wake: NEVER,
            coming: Vec::new(),
            next_client: 0,
            writing: None,
            current: None,
            direct: None,
            shared: DelayLine::new(SharedConfig::of(config).latency),
            replies: VecDeque::new(),
            reply_limit: SmConfig::of(config).reply_buffer as usize,
            accesses: Accesses::default(),
            planner: Planner::new(config),
            l1: L1::new(config, registry)?,
            counts: Counts::default(),
            latencies: [0; LoadLatency::COUNT],
            constants: Cache::new(
                RequestKind::Constant,
                &ConstantCacheConfig::of(config).cache,
                config,
                registry,
            )?,
            textures: TextureCache::new(config, registry)?,
        })
    }

    #[inline]
    pub fn is_free(&self) -> bool {
        self.current.is_none()
    }

    /// The banks that it writes in the next cycle.
    #[inline(always)]
    pub fn write_banks(&self) -> BankSet {
        self.writing.map_or(BankSet::default(), |writing| writing.banks)
    }

    /// Notes the access of an instruction that has issued.
    #[inline(always)]
    pub fn expect(&mut self, instruction: InFlight, access: u32) {
        self.coming.push((instruction, access));
    }

    /// Takes an instruction, which gets its first cycle after this one. The unit must be free.
    #[inline(always)]
    pub fn start(&mut self, instruction: InFlight, state: &mut State) {
        let Some(position) = self.coming.iter().position(|&(other, _)| other == instruction) else { return };
        let (_, id) = self.coming.swap_remove(position);
        let access = &self.accesses[id];
        let (next_step, unsent) = (state.now + u64::from(access.passes), access.transactions.len());
        self.current = Some(Current { access: id, unsent, next_step, refused_since: None });
        self.wake = self.wake.min(next_step);
        match access.target {
            Target::Shared => {
                self.counts.shared_accesses += 1;
                self.counts.shared_conflicts += u64::from(access.passes - 1);
                state.attribute(
                    access.requester.instruction,
                    Column::SharedConflicts,
                    (access.passes - 1).into(),
                );
            }
            Target::L1 | Target::Crossbar => {
                self.counts.coalesced += 1;
                self.counts.transactions += unsent as u64;
                state.attribute(access.requester.instruction, Column::Transactions, unsent as u64);
            }
            _ => {}
        }
    }

    /// One cycle, back to front. `written` is the register banks that arithmetic writes in it.
    #[inline(always)]
    pub fn cycle(&mut self, written: BankSet, port: &mut Port, state: &mut State) {
        let now = state.now;
        self.write_back(written, state);
        self.take_reply(state);
        if self.textures.len() > 0 {
            self.textures.queue.send(now, port);
            self.textures.deliver();
        }
        self.constants.queue.send(now, port);
        self.l1.retry |= self.l1.cache.queue.send(now, port);
        if let Some(id) = self.l1.cycle(&mut self.accesses, state) {
            self.finish_parts(id, TRANSACTION, state);
        }
        if let Some(current) = self.current
            && (current.next_step <= now || current.next_step == NEVER)
        {
            self.step(current, port, state);
        }
        self.wake = self.next_event(now);
    }

    #[inline(always)]
    fn next_event(&self, now: Cycle) -> Cycle {
        if self.writing.is_some()
            | self.direct.is_some()
            | !self.replies.is_empty()
            | self.l1.cache.has_waiter()
        {
            return now + 1;
        }
        let mut next = self.shared.due().min(self.l1.next_lookup()).min(self.l1.cache.queue.next_send);
        next = next
            .min(self.constants.queue.next_send)
            .min(self.current.map_or(NEVER, |current| current.next_step));
        if self.constants.has_waiter() || self.textures.len() + self.textures.results.len() > 0 {
            let busy = self.constants.has_waiter()
                || self.textures.can_deliver()
                || !self.textures.results.is_empty();
            next = next.min(if busy { now } else { self.textures.queue.next_send });
        }
        next.max(now + 1)
    }

    /// Gives up its counts of the cycles before `until`.
    pub fn drain_counters(&mut self, until: Cycle, state: &mut State, tally: &mut Tally) {
        self.charge_refusal(until);
        self.l1.charge_failures(until, state);
        self.counts.drain_into(tally);
        self.l1.drain_counters(tally);
        tally.add(LoadLatency::DECLARED, &std::mem::take(&mut self.latencies));
    }

    /// A line for each of its queues that holds something.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(Current { access, unsent, .. }) = self.current {
            let Access { warp: WarpSlot(warp), target, .. } = self.accesses[access];
            lines.push(format!(
                "the load/store unit holds warp {warp}, with {unsent} transactions to send ({target:?})"
            ));
        }
        if let Some((request, failure, _)) = &self.l1.blocked {
            lines.push(format!(
                "the L1 lookup of line {:#x} for warp {} fails ({failure:?})",
                request.line, request.warp.0
            ));
        }
        let queues = [
            ("the queue before the L1", self.l1.pipeline.len()),
            ("the L1's MSHRs", self.l1.cache.mshrs_in_use()),
            ("the L1's miss queue", self.l1.cache.queue.len()),
            ("the shared memory pipeline", self.shared.len()),
            ("the constant cache's MSHRs", self.constants.mshrs_in_use()),
            ("the constant cache's miss queue", self.constants.queue.len()),
            ("the texture queue", self.textures.len()),
            ("the texture cache's miss queue", self.textures.queue.len()),
            ("the reply buffer", self.replies.len()),
        ];
        lines.extend(
            queues.iter().filter(|(_, len)| *len > 0).map(|(name, len)| format!("{name}: {len} in use")),
        );
        lines
    }
}
