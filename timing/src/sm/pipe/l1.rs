//! The L1 data cache: the queue before it, and its one lookup a cycle.

use warpreel_formats::config::{Config, ConfigError};
use warpreel_formats::trace::Space;

use super::access::{Access, Accesses};
use crate::message::{Reply, bytes_by_sector};
use crate::parts::Port;
use crate::parts::cache::{Evicted, FETCH_ROOM, Failure, Fate, Found, Read, Write, WritePolicy};
use crate::parts::delay::DelayLine;
use crate::sm::hooks::Hook;
use crate::sm::keys::L1Config;
use crate::sm::mechanism::{L1Operation, L1Request, Lookup, Route};
use crate::sm::port_cache::{Origin, PortCache};
use crate::sm::profile::Column;
use crate::sm::state::State;
use crate::{Cycle, NEVER, Registry, RequestKind, SEGMENT_BYTES};

/// What a lookup did for its transaction.
struct Served {
    /// `None` if it went past the cache.
    found: Option<Found>,
    /// Whether the transaction needs nothing more.
    done: bool,
}

pub(super) struct L1 {
    pipeline: DelayLine<L1Request>,
    /// A request whose lookup failed, why, and the first cycle that has not been charged for it.
    blocked: Option<(L1Request, Failure, Cycle)>,
    /// Whether anything happened that can let the blocked request through.
    retry: bool,
    cache: PortCache,
    policy: WritePolicy,
    flushes: bool,
}

impl L1 {
    pub fn new(config: &Config, registry: &Registry) -> Result<Self, ConfigError> {
        let l1 = L1Config::of(config);
        Ok(Self {
            pipeline: DelayLine::new(l1.latency),
            blocked: None,
            retry: false,
            cache: PortCache::new(RequestKind::Load, &l1.cache, config, registry)?,
            policy: WritePolicy { hit: l1.write_hit, miss: l1.write_miss, is_last_level: false },
            flushes: l1.flush && l1.enabled,
        })
    }

    #[inline(always)]
    pub fn line_of(&self, address: u64) -> u64 {
        self.cache.array.line_of(address)
    }

    /// Takes a request into its queue if that has room, and says whether it did. One whose lookup failed still
    /// has the last stage, unless a mechanism stands between the queue and the lookup.
    #[inline(always)]
    pub fn offer(&mut self, request: L1Request, state: &State) -> bool {
        let holds_last_stage = self.blocked.is_some() && !state.mechanisms.uses(Hook::Intake);
        let has_room = self.pipeline.free_stages() > usize::from(holds_last_stage);
        if has_room {
            self.pipeline.push(state.now, request);
        }
        has_room
    }

    /// When the oldest request comes to the end of the queue.
    pub fn next_arrival(&self) -> Cycle {
        self.pipeline.due()
    }

    /// The next cycle in which a lookup is worth trying.
    #[inline]
    fn next_lookup(&self) -> Cycle {
        match self.blocked {
            None => self.pipeline.due(),
            Some(_) if self.retry => 0,
            Some(_) => NEVER,
        }
    }

    /// The next cycle in which it looks up or sends, which may be past.
    #[inline(always)]
    pub fn next_event(&self) -> Cycle {
        self.next_lookup().min(self.cache.queue().next_send())
    }

    /// Sends a request from its miss queue, if the port takes it.
    #[inline(always)]
    pub fn send(&mut self, now: Cycle, port: &mut Port) {
        self.retry |= self.cache.queue_mut().send(now, port);
    }

    #[inline(always)]
    pub fn has_waiter(&self) -> bool {
        self.cache.has_waiter()
    }

    /// The next access whose line has arrived.
    #[inline(always)]
    pub fn next_waiter(&mut self) -> Option<u32> {
        self.retry = true;
        self.cache.next_waiter()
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
            match state.hooks().choose_keeper(head) {
                Some(keeper) => state.hooks().offer(keeper, &mut self.pipeline),
                None => passed = true,
            }
        }
        if self.blocked.is_some() && !self.retry {
            return None;
        }
        let request =
            self.take_blocked(state).or_else(|| if passed { self.pipeline.pop(state.now) } else { None });
        let request = request
            .or_else(|| state.hooks().release_request())
            .or_else(|| state.mechanisms.next_prefetch())?;
        state.mechanisms.poll_l1();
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
        let account = state.accounts.of(request.warp);
        *account.failed_lookups.of(*failure) += cycles;
        if let Some(profile) = &mut account.profile {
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
            let read = Read { waiter: Some(request.access), dirties: false, room: FETCH_ROOM };
            let found = self.cache.read(request.line, read, owner, || access.origin);
            found.map(|found| Served { found: Some(found), done: matches!(found, Found::Hit(_)) })
        };
        if let Err(failure) = result
            && state.mechanisms.uses(Hook::LookupFailed)
        {
            result = self.escape(&request, failure, access, state);
        }
        match result {
            Ok(Served { found, done }) => {
                if let Some(evicted) = self.cache.take_evicted() {
                    self.dispose(evicted, &access.origin, state);
                }
                found.inspect(|&found| count(&request, found, owner, state));
                if state.mechanisms.uses(Hook::LookedUp) {
                    state.hooks().looked_up(&request, found.map_or(Lookup::Bypassed, Lookup::of));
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
        let can_bypass = request.operation == L1Operation::Load && self.cache.queue().has_room(1);
        if state.hooks().lookup_failed(request, failure) == Route::Bypass && can_bypass {
            self.pass_on(request, access);
            return Ok(Served { found: None, done: false });
        }
        Err(failure)
    }

    /// Sends a transaction to the L2, whose replies go straight to its access.
    #[inline]
    fn pass_on(&mut self, request: &L1Request, access: &mut Access) {
        let request = access.direct_request(request.access, request.transaction.into());
        access.await_sectors(&request);
        self.cache.queue_mut().push(request);
    }

    /// A prefetch never waits: it is dropped if its line is there, or if a load would fail.
    fn prefetch(&mut self, request: &L1Request, state: &mut State) {
        let (line, owner, mut origin) =
            (request.line, state.warps[request.warp].identity, state.origin(request.warp));
        origin.requester.instruction = request.instruction;
        let read = Read { waiter: None, dirties: false, room: FETCH_ROOM };
        let sent = self.cache.array.lacks(&self.cache.array.target(line))
            && self.cache.read(line, read, owner, || origin) == Ok(Found::Miss);
        if let Some(evicted) = self.cache.take_evicted() {
            self.dispose(evicted, &origin, state);
        }
        state.hooks().looked_up(request, if sent { Lookup::Miss } else { Lookup::Dropped });
    }

    fn store(&mut self, request: &L1Request, access: &mut Access, owner: u32) -> Result<Served, Failure> {
        let bytes = &bytes_by_sector(access.transactions[usize::from(request.transaction)].touched);
        let write =
            Write { policy: self.policy, bytes, is_local: request.space == Space::Local, waiter: None };
        let (found, fate) = self.cache.write(request.line, write, owner, &access.origin)?;
        if fate == Fate::GoesOn {
            self.pass_on(request, access);
        }
        Ok(Served { found: Some(found), done: fate != Fate::GoesOn })
    }

    /// Takes a reply to one of its own misses unless it would complete its line, and says whether it did.
    #[inline(always)]
    pub fn fill_in_part(&mut self, reply: &Reply) -> bool {
        self.cache.fill_in_part(reply)
    }

    /// Takes a reply to one of its own misses.
    #[inline]
    pub fn fill(&mut self, reply: &Reply, state: &mut State) {
        let Some(line) = self.cache.fill(reply) else { return };
        state.accounts.current().l1.fills += 1;
        self.retry = true;
        if let Some(evicted) = self.cache.take_evicted() {
            self.dispose(evicted, &state.own_origin(), state);
        }
        if state.mechanisms.uses(Hook::Filled) {
            state.hooks().filled(line);
        }
    }

    #[inline]
    fn dispose(&mut self, Evicted { address, line }: Evicted, origin: &Origin, state: &mut State) {
        let counts = &mut state.accounts.of_launch(Some(origin.launch)).l1;
        counts.evictions += 1;
        if line.dirty != 0 {
            counts.write_backs += 1;
            self.write_back(address, origin);
        }
        if state.mechanisms.uses(Hook::Evicted) {
            state.hooks().evicted(address, line.owner);
        }
    }

    fn write_back(&mut self, line: u64, origin: &Origin) {
        let bytes = self.cache.array.line_bytes() as u32;
        let request = origin.request(RequestKind::WriteBack, line, bytes, 0);
        self.cache.queue_mut().push(request.writing(u128::MAX >> (128 - bytes) << (line % SEGMENT_BYTES)));
    }

    /// Drops every line that is not awaited, if the design says so. Dirty ones go without traffic.
    pub fn flush(&mut self, state: &mut State) {
        if self.flushes {
            state.accounts.current().l1.flushes += 1;
            self.empty();
            state.hooks().tell(Hook::Rare, |mechanism, sm| mechanism.flushed(sm));
        }
    }

    pub fn empty(&mut self) {
        self.cache.array.flush(|_| true);
    }

    pub fn describe(&self) -> Option<String> {
        let (L1Request { line, warp, .. }, failure, _) = self.blocked.as_ref()?;
        Some(format!("the L1 lookup of line {line:#x} for warp {} fails ({failure:?})", warp.0))
    }

    pub fn queues(&self) -> [(&'static str, usize); 3] {
        [
            ("the queue before the L1", self.pipeline.len()),
            ("the L1's MSHRs", self.cache.array.mshrs.in_use()),
            ("the L1's miss queue", self.cache.queue().len()),
        ]
    }

    #[cfg(test)]
    pub fn try_again(&mut self) {
        self.retry = true;
    }
}

#[inline]
fn count(request: &L1Request, found: Found, owner: u32, state: &mut State) {
    let account = state.accounts.of(request.warp);
    account.l1.accesses += 1;
    account.l1.stores += u64::from(request.operation == L1Operation::Store);
    account.attribute(request.instruction, Column::L1Accesses, 1);
    match found {
        Found::Hit(filler) => {
            account.l1.own_hits += u64::from(filler == owner);
            account.l1.shared_hits += u64::from(filler != owner);
        }
        Found::Pending => account.l1.pending_hits += 1,
        Found::Miss => {
            account.l1.misses += 1;
            account.attribute(request.instruction, Column::L1Misses, 1);
        }
    }
}
