//! What an SM's caches have in common: reading through tags, MSHRs and a miss queue.

use std::collections::VecDeque;

use smallvec::SmallVec;
use warpreel_formats::config::{Config, ConfigError};

use super::statistics::Failure;
use crate::cache::keys::{Allocate, CacheConfig};
use crate::cache::{Evicted, Line, Place, Tags};
use crate::host::prefetch;
use crate::message::Reply;
use crate::parts::Port;
use crate::{Cycle, NEVER, Registry, Request, RequestKind, Requester};

/// Requests that wait for the crossbar.
pub(crate) struct MissQueue {
    /// The next cycle in which it is worth trying to send.
    pub next_send: Cycle,
    requests: VecDeque<Request>,
    capacity: usize,
}

impl MissQueue {
    pub fn new(capacity: u32) -> Self {
        Self { next_send: NEVER, requests: VecDeque::new(), capacity: capacity as usize }
    }

    pub fn len(&self) -> usize {
        self.requests.len()
    }

    /// Fails unless `entries` are free. An empty queue has room for anything, or nothing could ever pass.
    #[inline]
    pub fn require(&self, entries: usize) -> Result<(), Failure> {
        if self.requests.len() + entries.min(self.capacity) <= self.capacity {
            Ok(())
        } else {
            Err(Failure::MissQueue)
        }
    }

    #[inline]
    pub fn push(&mut self, request: Request) {
        if self.requests.is_empty() {
            self.next_send = 0;
        }
        self.requests.push_back(request);
    }

    /// Sends the oldest request if the port takes it, and says whether it did.
    #[inline]
    pub fn send(&mut self, now: Cycle, port: &mut Port) -> bool {
        self.next_send <= now && self.try_send(now, port)
    }

    fn try_send(&mut self, now: Cycle, port: &mut Port) -> bool {
        let Some(&request) = self.requests.front() else { return false };
        self.next_send = port.ready_at(now, &request);
        if self.next_send > now {
            return false;
        }
        port.send(now, request);
        self.requests.pop_front();
        self.next_send = if self.requests.is_empty() { NEVER } else { now + 1 };
        true
    }
}

/// One line in flight.
#[derive(Default)]
#[repr(align(64))]
struct Mshr {
    /// The way that it has reserved, if the cache allocates on a miss.
    place: Option<u32>,
    /// Whether the line is dirty as soon as it arrives.
    dirty: bool,
    owner: u32,
    served: u16,
    waiters: SmallVec<[u32; 8]>,
}

/// Stands for no line: no line's address is odd.
pub(crate) const NO_LINE: u64 = 1;

/// A read that a cache took.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Read {
    /// The line is there, and this owner filled it.
    Hit(u32),
    /// The line is on its way.
    Pending,
    Miss,
}

/// A read to try.
#[derive(Clone, Copy)]
pub(crate) struct Reader {
    /// What to give back when the line arrives.
    pub waiter: Option<u32>,
    pub owner: u32,
    /// Free entries that the miss queue needs unless the read hits.
    pub queue_room: usize,
    /// Whether the read is for a store, which dirties the line.
    pub dirties: bool,
}

/// A cache of whole lines.
pub(crate) struct Cache {
    pub queue: MissQueue,
    /// MSHRs whose line has arrived and whose waiters are being served.
    arrived: VecDeque<u32>,
    pub tags: Tags,
    pub line_bytes: u32,
    pub perfect: bool,
    /// The line that the last operation displaced, for the cache's user to take.
    pub evicted: Option<Evicted>,
    kind: RequestKind,
    allocate: Allocate,
    mshr_limit: usize,
    merge_limit: usize,
    /// The line that each MSHR awaits. There are only as many MSHRs as were ever needed at once.
    awaited: Vec<u64>,
    /// The sectors that each awaits. Most replies touch nothing else.
    missing_sectors: Vec<u8>,
    /// For each place, the MSHR that last reserved it.
    last_mshr: Box<[u16]>,
    mshrs: Vec<Mshr>,
    free: Vec<u32>,
}

impl Cache {
    pub fn new(
        kind: RequestKind,
        cache: &CacheConfig,
        config: &Config,
        registry: &Registry,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            queue: MissQueue::new(cache.miss_queue),
            arrived: VecDeque::new(),
            tags: Tags::new(cache, config, registry)?,
            line_bytes: cache.line_size,
            perfect: cache.perfect,
            evicted: None,
            kind,
            allocate: cache.allocate,
            mshr_limit: cache.mshrs as usize,
            merge_limit: cache.mshr_merge as usize,
            awaited: Vec::new(),
            missing_sectors: Vec::new(),
            last_mshr: vec![0; (cache.size / cache.line_size) as usize].into(),
            mshrs: Vec::new(),
            free: Vec::new(),
        })
    }

    #[inline]
    pub fn line_of(&self, address: u64) -> u64 {
        address & !(u64::from(self.line_bytes) - 1)
    }

    pub fn mshrs_in_use(&self) -> usize {
        self.mshrs.len() - self.free.len()
    }

    /// Whether the line is on its way.
    pub fn awaits(&self, line: u64) -> bool {
        self.awaited.contains(&line)
    }

    /// Looks a line up, and asks for it if it is absent. A failure changes nothing.
    #[inline(always)]
    pub fn read(
        &mut self,
        line: u64,
        reader: Reader,
        requester: impl FnOnce() -> Requester,
    ) -> Result<Read, Failure> {
        if self.perfect {
            return Ok(Read::Hit(reader.owner));
        }
        let set = self.tags.set_of(line);
        match self.tags.find(set, line) {
            Some(place) if self.tags[place].valid != 0 => {
                self.tags.touch(place);
                Ok(Read::Hit(self.tags[place].owner))
            }
            found => self.read_missing(line, set, found, reader, requester()),
        }
    }

    /// `found` is a way that has the line's tag, because it is reserved or partly written.
    fn read_missing(
        &mut self,
        line: u64,
        set: usize,
        found: Option<Place>,
        reader: Reader,
        requester: Requester,
    ) -> Result<Read, Failure> {
        let reserves = self.allocate == Allocate::OnMiss;
        if reserves && found.is_none() && !self.tags.has_victim(set) {
            return Err(Failure::NoWay);
        }
        self.queue.require(reader.queue_room)?;
        if (found.is_some() || !reserves)
            && let Some(index) = self.mshr_of(line, found)
        {
            let mshr = &mut self.mshrs[index];
            if mshr.waiters.len() >= self.merge_limit {
                return Err(Failure::MshrMerge);
            }
            reader.waiter.inspect(|&waiter| mshr.waiters.push(waiter));
            mshr.dirty |= reader.dirties;
            found.inspect(|&place| self.tags.touch(place));
            return Ok(Read::Pending);
        }

        let index = self.take_mshr().ok_or(Failure::NoMshr)?;
        let request = Request::new(self.kind, line, self.line_bytes, requester, index);
        self.queue.push(request);
        let place = match found {
            Some(place) => {
                self.tags[place].reserved = 1;
                self.tags.touch(place);
                Some(place)
            }
            None if reserves => {
                self.install(set, line, Line { reserved: 1, owner: reader.owner, ..Line::default() })
            }
            None => None,
        };
        self.awaited[index as usize] = line;
        place.inspect(|&place| self.last_mshr[place] = index as u16);
        let mshr = &mut self.mshrs[index as usize];
        (mshr.place, mshr.dirty, mshr.owner) =
            (place.map(|place| place as u32), reader.dirties, reader.owner);
        reader.waiter.inspect(|&waiter| mshr.waiters.push(waiter));
        self.missing_sectors[index as usize] = request.sectors;
        Ok(Read::Miss)
    }

    /// The MSHR that awaits a line, which has its tag at `place` if that is known.
    #[inline]
    fn mshr_of(&self, line: u64, place: Option<Place>) -> Option<usize> {
        let likely = place.map(|place| usize::from(self.last_mshr[place]));
        let likely = likely.filter(|&index| self.awaited.get(index) == Some(&line));
        likely.or_else(|| self.awaited.iter().position(|&awaited| awaited == line))
    }

    fn take_mshr(&mut self) -> Option<u32> {
        self.free.pop().or_else(|| {
            (self.mshrs.len() < self.mshr_limit).then(|| {
                self.mshrs.push(Mshr::default());
                self.awaited.push(NO_LINE);
                self.missing_sectors.push(0);
                self.mshrs.len() as u32 - 1
            })
        })
    }

    /// Puts a line in a victim's place, unless every way is reserved.
    pub fn install(&mut self, set: usize, address: u64, line: Line) -> Option<Place> {
        let place = self.tags.victim(set)?;
        self.evicted = self.tags.install(place, address, line);
        Some(place)
    }

    /// Takes a reply unless it would complete its line, and says whether it did.
    #[inline(always)]
    pub fn fill_in_part(&mut self, reply: &Reply) -> bool {
        let missing = &mut self.missing_sectors[reply.token as usize];
        prefetch(&self.mshrs[reply.token as usize]);
        let is_partial = *missing != reply.sectors;
        *missing &= if is_partial { !reply.sectors } else { u8::MAX };
        is_partial
    }

    /// Takes a reply, and returns the line if that completed it.
    #[inline]
    pub fn fill(&mut self, reply: &Reply) -> Option<u64> {
        let missing = &mut self.missing_sectors[reply.token as usize];
        *missing &= !reply.sectors;
        (*missing == 0).then(|| self.complete(reply.token))
    }

    fn complete(&mut self, index: u32) -> u64 {
        let address = std::mem::replace(&mut self.awaited[index as usize], NO_LINE);
        let Mshr { place, dirty, owner, ref waiters, .. } = self.mshrs[index as usize];
        if waiters.is_empty() {
            self.free.push(index)
        } else {
            self.arrived.push_back(index)
        }

        let line = Line { valid: 1, reserved: 0, dirty: dirty.into(), owner };
        match place.map(|place| place as Place).or_else(|| self.tags.find(self.tags.set_of(address), address))
        {
            Some(place) => self.tags[place] = Line { dirty: line.dirty | self.tags[place].dirty, ..line },
            None => _ = self.install(self.tags.set_of(address), address, line),
        }
        address
    }

    /// Whether [`Self::next_waiter`] has one.
    #[inline]
    pub fn has_waiter(&self) -> bool {
        !self.arrived.is_empty()
    }

    /// The next waiter whose line has arrived. Its MSHR is freed with the last.
    #[inline]
    pub fn next_waiter(&mut self) -> Option<u32> {
        let index = *self.arrived.front()?;
        let mshr = &mut self.mshrs[index as usize];
        let waiter = mshr.waiters[usize::from(mshr.served)];
        mshr.served += 1;
        if usize::from(mshr.served) == mshr.waiters.len() {
            mshr.served = 0;
            mshr.waiters.clear();
            self.arrived.pop_front();
            self.free.push(index);
        }
        Some(waiter)
    }
}
