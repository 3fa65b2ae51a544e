//! The L1 data cache: the queue before it, its one lookup a cycle, and its write policies.

use warpreel_formats::config::{Config, ConfigError};
use warpreel_formats::trace::Space;

use super::access::{Access, Accesses};
use super::delay::DelayLine;
use crate::cache::keys::{WriteHit, WriteMiss};
use crate::cache::{Evicted, Line, Place};
use crate::mechanism::{L1Operation, L1Request, Lookup, Route};
use crate::message::Reply;
use crate::sm::cache::{Cache, Read, Reader};
use crate::sm::hooks::Hook;
use crate::sm::keys::L1Config;
use crate::sm::profile::Column;
use crate::sm::state::State;
use crate::sm::statistics::Failure;
use crate::{Cycle, NEVER, Registry, Request, RequestKind, Requester, SEGMENT_BYTES, Tally, counters};

/// A load that does not hit needs room for its request and for a dirty victim.
const LOAD_QUEUE_ROOM: usize = 2;

counters! {
    /// What the L1 counts.
    pub(crate) struct L1Counts {
        /// Load and store transactions that were looked up in the L1. Retries and prefetches are not counted.
        accesses: "l1.accesses" in "transactions",
        /// The stores among them.
        stores: "l1.stores" in "transactions",
        /// Accesses that found a line that their own warp had brought in.
        own_hits: "l1.hits_within_warp" in "transactions",
        /// Accesses that found a line that another warp had brought in.
        shared_hits: "l1.hits_between_warps" in "transactions",
        /// Accesses whose line was on its way.
        pending_hits: "l1.pending_hits" in "transactions",
        /// Accesses whose line was absent, stores too.
        misses: "l1.misses" in "transactions",
        /// Lines that arrived from the L2.
        fills: "l1.fills" in "lines",
        /// Lines that made room for others.
        evictions: "l1.evictions" in "lines",
        /// The dirty ones among them.
        write_backs: "l1.write_backs" in "lines",
        /// Times that the L1 was invalidated, by a fence or because its SM had no block.
        flushes: "l1.flushes" in "flushes",
    }
}

/// What a lookup did for its transaction.
struct Served {
    /// `None` if it went past the cache.
    read: Option<Read>,
    /// Whether the transaction needs nothing more.
    done: bool,
}

pub(crate) struct L1 {
    pub pipeline: DelayLine<L1Request>,
    /// A request whose lookup failed, why, and the first cycle that has not been charged for it.
    pub blocked: Option<(L1Request, Failure, Cycle)>,
    /// Whether anything happened that can let the blocked request through.
    pub retry: bool,
    pub cache: Cache,
    counts: L1Counts,
    failures: [u64; Failure::COUNT],
    write_hit: WriteHit,
    write_miss: WriteMiss,
    /// For each place, the bytes that stores put in a line that was never fetched.
    written: Vec<u128>,
}

impl L1 {
    pub fn new(config: &Config, registry: &Registry) -> Result<Self, ConfigError> {
        let l1 = L1Config::of(config);
        let lines =
            if l1.write_miss == WriteMiss::FetchOnRead { l1.cache.size / l1.cache.line_size } else { 0 };
        Ok(Self {
            pipeline: DelayLine::new(l1.latency),
            blocked: None,
            retry: false,
            cache: Cache::new(RequestKind::Load, &l1.cache, config, registry)?,
            counts: L1Counts::default(),
            failures: [0; Failure::COUNT],
            write_hit: l1.write_hit,
            write_miss: l1.write_miss,
            written: vec![0; lines as usize],
        })
    }

    /// Whether its queue takes another request. One whose lookup failed still has the last stage,
    /// unless a mechanism stands between the queue and the lookup.
    #[inline(always)]
    pub fn has_room(&self, state: &State) -> bool {
        let holds_last_stage = self.blocked.is_some() && !state.mechanisms.uses(Hook::Intake);
        self.pipeline.free_stages() > usize::from(holds_last_stage)
    }

    /// The next cycle in which a lookup is worth trying.
    #[inline]
    pub fn next_lookup(&self) -> Cycle {
        match self.blocked {
            None => self.pipeline.due(),
            Some(_) if self.retry => 0,
            Some(_) => NEVER,
        }
    }

    /// One cycle of the lookup stage. Returns the access of a transaction that needs nothing more.
    #[inline(always)]
    pub fn cycle(&mut self, accesses: &mut Accesses, state: &mut State) -> Option<u32> {
        if state.mechanisms.any() {
            return self.cycle_with_mechanisms(accesses, state);
        }
        if self.next_lookup() > state.now {
            return None;
        }
        let request = self.take_blocked(state).or_else(|| self.pipeline.pop(state.now))?;
        self.look_up(request, accesses, state)
    }

    /// Mechanisms can take requests from the end of the queue, and give them back later. A prefetch
    /// takes a cycle that nothing else wants.
    #[inline(never)]
    fn cycle_with_mechanisms(&mut self, accesses: &mut Accesses, state: &mut State) -> Option<u32> {
        let mut passed = false;
        if let Some(head) = self.pipeline.peek(state.now) {
            match state.choose_keeper(head) {
                Some(keeper) => state.offer(keeper, &mut self.pipeline),
                None => passed = true,
            }
        }
        if self.blocked.is_some() && !self.retry {
            return None;
        }
        let request =
            self.take_blocked(state).or_else(|| if passed { self.pipeline.pop(state.now) } else { None });
        let request = request.or_else(|| state.release_request()).or_else(|| state.next_prefetch())?;
        state.mechanisms.poll_l1 = true;
        if request.operation == L1Operation::Prefetch {
            self.prefetch(&request, state);
            return None;
        }
        self.look_up(request, accesses, state)
    }

    #[inline]
    fn take_blocked(&mut self, state: &mut State) -> Option<L1Request> {
        self.blocked.as_ref()?;
        self.charge_failures(state.now, state);
        self.blocked.take().map(|(request, ..)| request)
    }

    /// The blocked request failed in every cycle before `until`, though it was not tried in all.
    pub fn charge_failures(&mut self, until: Cycle, state: &mut State) {
        let Some((request, failure, since)) = &mut self.blocked else { return };
        let cycles = until.saturating_sub(*since);
        *since += cycles;
        self.failures[*failure as usize] += cycles;
        if let Some(profile) = &mut state.profile {
            profile.add_failures(request.instruction, *failure, cycles);
        }
    }

    #[inline(always)]
    fn look_up(&mut self, request: L1Request, accesses: &mut Accesses, state: &mut State) -> Option<u32> {
        let access = &mut accesses[request.access];
        let owner = state.warps[request.warp].identity;
        let mut result = if request.operation == L1Operation::Store {
            self.store(&request, access, owner)
        } else {
            let reader =
                Reader { waiter: Some(request.access), owner, queue_room: LOAD_QUEUE_ROOM, dirties: false };
            let read = self.cache.read(request.line, reader, || access.requester);
            read.map(|read| Served { read: Some(read), done: matches!(read, Read::Hit(_)) })
        };
        if let Err(failure) = result
            && state.mechanisms.uses(Hook::LookupFailed)
        {
            result = self.escape(&request, failure, access, state);
        }
        match result {
            Ok(Served { read, done }) => {
                let requester = access.requester;
                self.dispose_of_victim(requester, state);
                read.inspect(|&read| self.count(&request, read, owner, state));
                if state.mechanisms.uses(Hook::LookedUp) {
                    state.looked_up(&request, read.map_or(Lookup::Bypassed, Lookup::of));
                }
                done.then_some(request.access)
            }
            Err(failure) => {
                (self.blocked, self.retry) = (Some((request, failure, state.now)), false);
                None
            }
        }
    }

    /// Lets a mechanism send a load whose lookup failed past the cache.
    #[cold]
    fn escape(
        &mut self,
        request: &L1Request,
        failure: Failure,
        access: &mut Access,
        state: &mut State,
    ) -> Result<Served, Failure> {
        let can_bypass = request.operation == L1Operation::Load && self.cache.queue.require(1).is_ok();
        if state.lookup_failed(request, failure) == Route::Bypass && can_bypass {
            self.cache.queue.push(super::send_directly(access, request.access, request.transaction.into()));
            return Ok(Served { read: None, done: false });
        }
        Err(failure)
    }

    #[inline]
    fn count(&mut self, request: &L1Request, read: Read, owner: u32, state: &mut State) {
        self.counts.accesses += 1;
        self.counts.stores += u64::from(request.operation == L1Operation::Store);
        state.attribute(request.instruction, Column::L1Accesses, 1);
        match read {
            Read::Hit(filler) => {
                self.counts.own_hits += u64::from(filler == owner);
                self.counts.shared_hits += u64::from(filler != owner);
            }
            Read::Pending => self.counts.pending_hits += 1,
            Read::Miss => {
                self.counts.misses += 1;
                state.attribute(request.instruction, Column::L1Misses, 1);
            }
        }
    }

    /// A prefetch never waits: it is dropped if its line is there, or if a load would fail.
    fn prefetch(&mut self, request: &L1Request, state: &mut State) {
        let (line, owner) = (request.line, state.warps[request.warp].identity);
        let requester = Requester { instruction: request.instruction, ..state.requester(request.warp) };
        let reader = Reader { waiter: None, owner, queue_room: LOAD_QUEUE_ROOM, dirties: false };
        let tags = &self.cache.tags;
        let absent = tags.find(tags.set_of(line), line).is_none() && !self.cache.awaits(line);
        let sent = absent && matches!(self.cache.read(line, reader, || requester), Ok(Read::Miss));
        self.dispose_of_victim(requester, state);
        state.looked_up(request, if sent { Lookup::Miss } else { Lookup::Dropped });
    }

    fn store(&mut self, request: &L1Request, access: &mut Access, owner: u32) -> Result<Served, Failure> {
        if self.cache.perfect {
            return Ok(Served { read: Some(Read::Hit(owner)), done: true });
        }
        let policy = match self.write_hit {
            WriteHit::LocalBack if request.space == Space::Local => WriteHit::Back,
            WriteHit::LocalBack => WriteHit::Evict,
            policy => policy,
        };
        let (line, tags) = (request.line, &self.cache.tags);
        let found = tags.find(tags.set_of(line), line);
        let (read, keeps_data) = match found {
            Some(place) if tags[place].valid != 0 => {
                (self.store_hit(place, policy)?, policy == WriteHit::Back)
            }
            _ => self.store_miss(request, access, owner, found, policy == WriteHit::Back)?,
        };
        if !keeps_data {
            self.cache.queue.push(super::send_directly(access, request.access, request.transaction.into()));
        }
        Ok(Served { read: Some(read), done: keeps_data })
    }

    fn store_hit(&mut self, place: Place, policy: WriteHit) -> Result<Read, Failure> {
        self.cache.queue.require(usize::from(policy != WriteHit::Back))?;
        let tags = &mut self.cache.tags;
        let read = Read::Hit(tags[place].owner);
        if policy == WriteHit::Evict {
            tags.invalidate(place);
        } else {
            tags[place].dirty |= u8::from(policy == WriteHit::Back);
            tags.touch(place);
        }
        Ok(read)
    }

    /// Also says whether the cache keeps the store's data, so that it need not go on to the L2.
    fn store_miss(
        &mut self,
        request: &L1Request,
        access: &Access,
        owner: u32,
        found: Option<Place>,
        write_back: bool,
    ) -> Result<(Read, bool), Failure> {
        let line = request.line;
        let awaited = found.is_some_and(|place| self.cache.tags[place].reserved != 0);
        let outcome = if awaited { Read::Pending } else { Read::Miss };
        let touched = access.transactions[usize::from(request.transaction)].touched;
        let whole_line = u128::MAX >> (128 - self.cache.line_bytes) << (line % SEGMENT_BYTES);
        let keeps_data =
            write_back && matches!(self.write_miss, WriteMiss::FetchOnWrite | WriteMiss::FetchOnRead);
        let sends = usize::from(!keeps_data);
        let fetches = match self.write_miss {
            WriteMiss::NoAllocate => return self.cache.queue.require(1).map(|()| (outcome, false)),
            WriteMiss::Allocate => true,
            WriteMiss::FetchOnWrite => awaited || touched != whole_line,
            WriteMiss::FetchOnRead => awaited,
        };
        if fetches {
            let reader =
                Reader { waiter: None, owner, queue_room: LOAD_QUEUE_ROOM + sends, dirties: keeps_data };
            return Ok((self.cache.read(line, reader, || access.requester)?, keeps_data));
        }

        self.cache.queue.require(1 + sends)?;
        let set = self.cache.tags.set_of(line);
        let place = found
            .or_else(|| self.cache.install(set, line, Line { owner, ..Line::default() }))
            .ok_or(Failure::NoWay)?;
        let mut written = touched;
        if let Some(so_far) = self.written.get_mut(place) {
            *so_far = if found.is_some() { *so_far | touched } else { touched };
            written = *so_far;
        }
        let entry = &mut self.cache.tags[place];
        (entry.valid, entry.dirty) = ((written == whole_line).into(), entry.dirty | u8::from(keeps_data));
        Ok((outcome, keeps_data))
    }

    /// Takes a reply to one of its own misses.
    #[inline]
    pub fn fill(&mut self, reply: &Reply, state: &mut State) {
        let Some(line) = self.cache.fill(reply) else { return };
        self.counts.fills += 1;
        self.retry = true;
        self.dispose_of_victim(Requester { issued: state.now, sm: state.sm, ..Requester::default() }, state);
        if state.mechanisms.uses(Hook::Filled) {
            state.filled(line);
        }
    }

    #[inline]
    fn dispose_of_victim(&mut self, requester: Requester, state: &mut State) {
        let Some(Evicted { address, line }) = self.cache.evicted.take() else { return };
        self.counts.evictions += 1;
        if line.dirty != 0 {
            self.counts.write_backs += 1;
            let request = Request::new(RequestKind::WriteBack, address, self.cache.line_bytes, requester, 0);
            self.cache.queue.push(
                request.writing(u128::MAX >> (128 - self.cache.line_bytes) << (address % SEGMENT_BYTES)),
            );
        }
        if state.mechanisms.uses(Hook::Evicted) {
            state.evicted(address, line.owner);
        }
    }

    /// Drops every line that is not awaited. Dirty ones go without traffic.
    pub fn flush(&mut self) {
        self.counts.flushes += 1;
        self.cache.tags.invalidate_all();
    }

    pub fn drain_counters(&mut self, tally: &mut Tally) {
        self.counts.drain_into(tally);
        tally.add(Failure::DECLARED, &std::mem::take(&mut self.failures));
    }
}
