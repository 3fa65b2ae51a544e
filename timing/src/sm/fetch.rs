//! The front of an SM: one warp at a time refills its buffer from the instruction cache.

use warpreel_formats::config::{Config, ConfigError};

use super::cache::{Cache, NO_LINE, Read, Reader};
use super::state::State;
use super::{WarpSet, WarpSlot};
use crate::message::Reply;
use crate::parts::Port;
use crate::sm::keys::InstructionCacheConfig;
use crate::{Cycle, Registry, RequestKind, counters};

/// Instructions in a warp's buffer.
const BUFFER: u8 = 2;
/// Where code starts in memory.
const CODE_BASE: u64 = 0xF000_0000;

counters! {
    /// What fetch counts.
    pub(crate) struct Counts {
        /// Fetches of a pair of instructions that the instruction cache took.
        accesses: "instruction_cache.accesses" in "accesses",
        /// Those that had to wait for their line, whether or not it was on its way already.
        misses: "instruction_cache.misses" in "accesses",
        /// Fetch turns that were lost because the instruction cache could not take another miss.
        failed: "instruction_cache.failed" in "cycles",
        /// Instruction buffers that were dropped because the warp went elsewhere.
        flushes: "sm.buffer_flushes" in "flushes",
    }
}

pub(crate) struct Fetch {
    /// The warp that was fetched in the last turn, and is decoded in this one.
    decoding: WarpSet,
    /// Warps that wait in an MSHR.
    pub missing: WarpSet,
    /// Warps that the cache turned away, and will again until it changes.
    pub refused: WarpSet,
    /// Where the round-robin stands.
    previous: WarpSlot,
    /// The line of the last access, if that hit. Touching it again would change nothing.
    last_hit: u64,
    code_base: u64,
    pub counts: Counts,
    pub cache: Cache,
}

impl Fetch {
    pub fn new(config: &Config, registry: &Registry) -> Result<Self, ConfigError> {
        Ok(Self {
            decoding: WarpSet::EMPTY,
            missing: WarpSet::EMPTY,
            refused: WarpSet::EMPTY,
            previous: WarpSlot(0),
            last_hit: NO_LINE,
            code_base: super::apart_from_data(config) + CODE_BASE,
            counts: Counts::default(),
            cache: Cache::new(
                RequestKind::Instruction,
                &InstructionCacheConfig::of(config).cache,
                config,
                registry,
            )?,
        })
    }

    pub fn fill(&mut self, reply: &Reply) {
        if self.cache.fill(reply).is_some() {
            (self.last_hit, self.refused) = (NO_LINE, WarpSet::EMPTY);
        }
    }

    /// Sends a miss, and says whether it did. That can make room for a refused warp.
    #[inline(always)]
    pub fn send(&mut self, now: Cycle, port: &mut Port) -> bool {
        let sent = self.cache.queue.send(now, port);
        if sent {
            self.refused = WarpSet::EMPTY;
        }
        sent
    }

    /// Decodes the last fetch and starts the next. Returns whether anything changed, and the
    /// warps that retire: those that the search for a warp to fetch passes on its way.
    #[inline(always)]
    pub fn turn(&mut self, state: &mut State) -> (bool, WarpSet) {
        let warps = &mut state.warps;
        let decoded = std::mem::take(&mut self.decoding);
        if let Some(slot) = decoded.first() {
            warps[slot].buffered = BUFFER;
            warps.buffered |= decoded;
        }
        if self.cache.has_waiter()
            && let Some(waiter) = self.cache.next_waiter()
        {
            self.decoding = WarpSet::of(WarpSlot(waiter as u8));
            self.missing -= self.decoding;
            self.refused = WarpSet::EMPTY;
            return (true, WarpSet::EMPTY);
        }
        // A new buffer changes nothing for a warp that has to wait anyway.
        let stalled = (warps.blocked | (warps.hazard - warps.wrong_path)).only_if(!warps.tracks_loads);
        let finished = warps.drained - warps.blocked;
        let hungry = warps.running - warps.buffered - self.missing;
        let Some(slot) = hungry.next_after(self.previous) else {
            return (!(decoded - stalled).is_empty(), finished);
        };
        let retiring = if finished.is_empty() { finished } else { finished.between(self.previous, slot) };
        self.previous = slot;

        let line = self.cache.line_of(self.code_base + u64::from(warps[slot].fetch_address));
        if line == self.last_hit {
            self.counts.accesses += 1;
            self.decoding = WarpSet::of(slot);
            return (true, retiring);
        }
        let was_refused = self.refused.contains(slot);
        self.look_up(slot, line, state);
        // A search that stops at each refused warp in turn still has to come to the finished ones.
        let at_rest = was_refused && hungry == self.refused && (decoded | finished).is_empty();
        (!at_rest, retiring)
    }

    #[inline(always)]
    fn look_up(&mut self, slot: WarpSlot, line: u64, state: &State) {
        let reader =
            Reader { waiter: Some(slot.0.into()), owner: slot.0.into(), queue_room: 1, dirties: false };
        match self.cache.read(line, reader, || state.requester(slot)) {
            Ok(Read::Hit(_)) => {
                self.counts.accesses += 1;
                (self.decoding, self.last_hit) = (WarpSet::of(slot), line);
            }
            Ok(Read::Pending | Read::Miss) => {
                self.counts.accesses += 1;
                self.counts.misses += 1;
                self.missing.insert(slot);
                (self.last_hit, self.refused) = (NO_LINE, WarpSet::EMPTY);
            }
            Err(_) => {
                self.counts.failed += 1;
                self.refused.insert(slot);
            }
        }
    }

    /// Accounts for turns that the SM slept through, in each of which a refused warp tried again.
    #[cold]
    pub fn skip_refused(&mut self, turns: u64) {
        let refused = self.refused;
        self.counts.failed += turns;
        for _ in 0..turns % refused.len() as u64 {
            self.previous = refused.next_after(self.previous).unwrap_or(self.previous);
        }
    }
}
