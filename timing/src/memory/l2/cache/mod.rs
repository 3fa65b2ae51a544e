//! What a lookup does to a slice's tags and MSHRs.

mod writes;

use warpreel_formats::config::{Config, ConfigError};

use super::input::Grain;
use super::misses::Misses;
use super::mshr::{Mshr, Mshrs};
use crate::cache::keys::{Allocate, WriteHit, WriteMiss};
use crate::cache::{Evicted, Line, Place, Tags};
use crate::clock::Clock;
use crate::compat::CompatConfig;
use crate::memory::dram::{Completion, DramRequest};
use crate::memory::l2::keys::L2Config;
use crate::memory::mechanism::{L2Event, L2Outcome};
use crate::memory::{Shared, Waiter};
use crate::message::{LaunchSlot, sector_count};
use crate::sm::Failure;
use crate::{Registry, Request, RequestKind, Requester, SECTOR_BYTES, SEGMENT_BYTES};

/// The owner of a line that a copy brought in.
const COPY: u32 = u32::MAX;

/// One lookup.
pub(super) struct Access<'a> {
    pub(super) request: &'a Request,
    /// The request's sectors that it covers.
    pub(super) sectors: u8,
    /// The L2 cycle.
    pub(super) now: u64,
}

/// What a lookup came to.
pub(super) struct Served {
    pub(super) outcome: L2Outcome,
    /// Whether the reply goes out now, rather than from an MSHR or when DRAM has the write.
    pub(super) answer_now: bool,
}

/// Where a line belongs in a slice and in its channel.
#[derive(Clone, Copy)]
struct Location {
    line: u64,
    set: usize,
    /// The line's offset in the channel.
    offset: u64,
}

/// The data that an access is about.
#[derive(Clone, Copy)]
struct Target {
    location: Location,
    place: Option<Place>,
    /// Its bit in the line's masks.
    part: u8,
    /// All sectors of that part, as a mask of its segment.
    sectors: u8,
}

/// What a slice keeps for each line besides its tag, by the sector's number in its segment.
#[derive(Clone, Copy, Default)]
struct Detail {
    written: [u32; 4],
    /// The MSHR that last fetched each sector. It may have moved on.
    mshr: [u16; 4],
}

pub(super) struct Cache {
    number: u8,
    tags: Tags,
    details: Box<[Detail]>,
    pub(super) mshrs: Mshrs,
    pub(super) misses: Misses,
    /// The last line looked up, since the next lookup is usually of the same.
    recent: Location,
    /// Where it was last seen.
    recent_place: Place,
    /// The first cycle in which the data port is free.
    pub(super) port_free: u64,
    /// Cycles for which a port is busy with one part of a line.
    pub(super) port_cycles: u64,
    pub(super) grain: Grain,
    line_bytes: u64,
    merge_limit: usize,
    allocate: Allocate,
    write_hit: WriteHit,
    write_miss: WriteMiss,
    perfect: bool,
    shift_upper_stores: bool,
    refetch_constants: bool,
}

impl Cache {
    pub(super) fn new(
        number: u8,
        config: &Config,
        registry: &Registry,
        clock: Clock,
    ) -> Result<Self, ConfigError> {
        let (l2, slice) = (L2Config::of(config), &L2Config::of(config).slice);
        let part_bytes = if l2.sectored { SECTOR_BYTES as u32 } else { slice.line_size };
        Ok(Self {
            number,
            tags: Tags::new(slice, config, registry)?,
            details: vec![Detail::default(); (slice.size / slice.line_size) as usize].into(),
            mshrs: Mshrs::new(slice.mshrs as usize),
            misses: Misses::new(config, clock),
            recent: Location { line: 1, set: 0, offset: 0 },
            recent_place: 0,
            port_free: 0,
            port_cycles: part_bytes.div_ceil(l2.port_width).into(),
            grain: Grain(part_bytes / SECTOR_BYTES as u32),
            line_bytes: slice.line_size.into(),
            merge_limit: slice.mshr_merge as usize,
            allocate: slice.allocate,
            write_hit: l2.write_hit,
            write_miss: l2.write_miss,
            perfect: slice.perfect,
            shift_upper_stores: CompatConfig::of(config).upper_half_store_shift && l2.sectored,
            refetch_constants: CompatConfig::of(config).constant_line_refetch && l2.sectored,
        })
    }

    #[inline(always)]
    fn locate(&self, line: u64, shared: &Shared) -> Location {
        let offset = shared.decoder.offset(line);
        Location { line, offset, set: self.tags.set_of(shared.decoder.within_slice(offset)) }
    }

    #[inline(always)]
    fn target(&mut self, segment: u64, sectors: u8, shared: &Shared) -> Target {
        let sectors = self.grain.first_of(sectors);
        let address = segment + u64::from(sectors.trailing_zeros()) * SECTOR_BYTES;
        let line = address & !(self.line_bytes - 1);
        if line != self.recent.line {
            self.recent = self.locate(line, shared);
        }
        let part = sectors & sectors.wrapping_neg();
        let place = self.tags.find_near(self.recent_place, self.recent.set, line);
        self.recent_place = place.unwrap_or(self.recent_place);
        Target { location: self.recent, place, part, sectors }
    }

    #[inline(always)]
    fn line(&self, target: &Target) -> Line {
        target.place.map_or_else(Line::default, |place| self.tags[place])
    }

    #[inline(always)]
    pub(super) fn access(&mut self, access: &Access, shared: &mut Shared) -> Result<Served, Failure> {
        let request = access.request;
        if self.perfect {
            self.port_free = access.now + self.port_cycles;
            return Ok(Served { outcome: L2Outcome::Hit { same_warp: false }, answer_now: true });
        }
        let shifted =
            self.shift_upper_stores && request.kind == RequestKind::Store && request.sectors == 0b1100;
        let segment = request.segment.wrapping_add(if shifted { SEGMENT_BYTES } else { 0 });
        let target = self.target(segment, access.sectors, shared);
        let line = self.line(&target);
        let is_write = request.kind.is_write();
        let present = line.valid | if is_write { line.dirty } else { 0 };
        let Some(place) = target.place.filter(|_| present & target.part != 0) else {
            return if is_write {
                self.write_miss(access, target, shared)
            } else {
                self.read_miss(access, target, shared)
            };
        };
        let answer_now = if is_write {
            self.write_hit(access, target, place, shared)?
        } else {
            self.tags.touch(place);
            self.tags[place].dirty |= if request.kind == RequestKind::Atomic { target.part } else { 0 };
            true
        };
        self.port_free = access.now + self.port_cycles;
        Ok(Served {
            outcome: L2Outcome::Hit { same_warp: line.owner == owner(&request.requester) },
            answer_now,
        })
    }

    #[inline(always)]
    fn read_miss(&mut self, access: &Access, target: Target, shared: &mut Shared) -> Result<Served, Failure> {
        let (id, outcome) = self.fetch(access, target, 2, shared)?;
        self.mshrs[id].dirties |= access.request.kind == RequestKind::Atomic;
        self.mshrs.add_waiter(id, Waiter::of(access.request, access.sectors));
        Ok(Served { outcome, answer_now: false })
    }

    /// Joins the fetch of the target, or starts one. `room` is what the miss queue must have.
    #[inline(always)]
    fn fetch(
        &mut self,
        access: &Access,
        target: Target,
        room: usize,
        shared: &mut Shared,
    ) -> Result<(u16, L2Outcome), Failure> {
        let Request { requester, launch, kind, sectors, .. } = *access.request;
        let reserves = self.allocate == Allocate::OnMiss;
        if reserves {
            self.require_way(&target)?;
        }
        self.require_room(room, access.now)?;
        // GPGPU-Sim files both sectors of a constant line under the first, and fills only one.
        let aliased = self.refetch_constants && kind == RequestKind::Constant && sector_count(sectors) == 2;
        let sector = if aliased { sectors } else { target.part }.trailing_zeros() as usize;
        let key = (target.location.line & !(SEGMENT_BYTES - 1)) + sector as u64 * SECTOR_BYTES;
        let awaited = self.line(&target).reserved & target.part != 0;
        let known = match target.place {
            _ if !reserves => self.mshrs.search(key),
            Some(place) if awaited || aliased => Some(self.details[place].mshr[sector]),
            _ => None,
        };
        if let Some(id) = known.filter(|&id| self.mshrs.has_key(id, key)) {
            if usize::from(self.mshrs[id].waiters) >= self.merge_limit {
                return Err(Failure::MshrMerge);
            }
            target.place.inspect(|&place| self.tags.touch(place));
            return Ok((id, if awaited || !reserves { L2Outcome::Pending } else { L2Outcome::Miss }));
        }
        if self.mshrs.is_full() {
            return Err(Failure::NoMshr);
        }
        let id = self.mshrs.open(key, target.location.line, target.part, requester);
        let read = self.to_dram(target.location.offset, target.sectors, requester, launch, shared);
        self.misses.push(DramRequest { completion: Completion::Fill(id), ..read }, access.now);
        if reserves {
            let place = self.claim(&target, &requester, launch, access.now, shared);
            self.tags[place].reserved |= target.part;
            (self.details[place].mshr[sector], self.mshrs[id].place) = (id, place as u32);
        }
        Ok((id, L2Outcome::Miss))
    }

    #[inline]
    fn require_way(&self, target: &Target) -> Result<(), Failure> {
        if target.place.is_some() || self.tags.has_victim(target.location.set) {
            Ok(())
        } else {
            Err(Failure::NoWay)
        }
    }

    #[inline]
    fn require_room(&self, requests: usize, now: u64) -> Result<(), Failure> {
        if self.misses.has_room(requests, now) { Ok(()) } else { Err(Failure::MissQueue) }
    }

    /// The target's line, for which it evicts another if need be. The caller makes it non-empty.
    #[inline(always)]
    fn claim(
        &mut self,
        target: &Target,
        by: &Requester,
        launch: LaunchSlot,
        now: u64,
        shared: &mut Shared,
    ) -> Place {
        if let Some(place) = target.place {
            self.tags.touch(place);
            return place;
        }
        self.make_room(target, by, launch, now, shared)
    }

    #[inline(never)]
    fn make_room(
        &mut self,
        target: &Target,
        by: &Requester,
        launch: LaunchSlot,
        now: u64,
        shared: &mut Shared,
    ) -> Place {
        let (place, evicted) = self.place(target, owner(by)).expect("the lookup made sure of a way");
        if let Some(Evicted { address, line }) = evicted {
            let counts = &mut shared.counts.of(launch).l2;
            counts.evictions += 1;
            if line.dirty != 0 {
                counts.write_backs += 1;
                let parts = sector_count(line.dirty);
                let write = self.to_dram(shared.decoder.offset(address), 0, *by, launch, shared);
                let bytes = (parts * self.grain.0 * SECTOR_BYTES as u32) as u8;
                self.misses.push(DramRequest { is_write: true, bytes, ..write }, now);
                self.port_free = now + u64::from(parts) * self.port_cycles;
            }
            shared.mechanisms.observe(L2Event::Evicted { address, line });
        }
        place
    }

    #[inline]
    fn place(&mut self, target: &Target, owner: u32) -> Option<(Place, Option<Evicted>)> {
        if let Some(place) = target.place {
            self.tags.touch(place);
            return Some((place, None));
        }
        let place = self.tags.victim(target.location.set)?;
        (self.details[place].written, self.recent_place) = ([0; 4], place);
        Some((place, self.tags.install(place, target.location.line, Line { owner, ..Line::default() })))
    }

    #[inline(always)]
    fn to_dram(
        &self,
        offset: u64,
        sectors: u8,
        requester: Requester,
        launch: LaunchSlot,
        shared: &Shared,
    ) -> DramRequest {
        let (bank, row) = shared.decoder.bank_and_row(offset);
        let bytes = sector_count(sectors) as u8 * SECTOR_BYTES as u8;
        DramRequest {
            row,
            bank: bank as u8,
            requester,
            launch,
            bytes,
            slice: self.number,
            ..DramRequest::default()
        }
    }

    /// Sends the access itself to DRAM, whose return answers it.
    pub(super) fn pass_on(&mut self, access: &Access, offset: u64, shared: &Shared) {
        let Access { request, sectors, now } = *access;
        let completion = Completion::answer(request, sectors);
        let plain = self.to_dram(offset, sectors, request.requester, request.launch, shared);
        self.misses.push(DramRequest { is_write: request.kind.is_write(), completion, ..plain }, now);
    }

    /// Starts to fetch what is neither present nor awaited, if nothing stands in the way.
    pub(super) fn prefetch(&mut self, request: &Request, now: u64, shared: &mut Shared) -> bool {
        let target = self.target(request.segment, request.sectors, shared);
        let line = self.line(&target);
        let access = Access { request, sectors: request.sectors, now };
        !self.perfect
            && (line.valid | line.reserved) & target.part == 0
            && matches!(self.fetch(&access, target, 2, shared), Ok((_, L2Outcome::Miss)))
    }

    #[inline(always)]
    pub(super) fn fill(&mut self, id: u16, launch: LaunchSlot, now: u64, shared: &mut Shared) {
        let Mshr { line, part, dirties, requester, place, .. } = self.mshrs[id];
        let mut place = Some(place as Place).filter(|&place| self.tags.holds(place, line));
        if place.is_none() || self.allocate == Allocate::OnFill {
            let location = self.locate(line, shared);
            place = self.tags.find(location.set, line);
            if self.allocate == Allocate::OnFill {
                let target = Target { location, place, part, sectors: part };
                place = Some(self.claim(&target, &requester, launch, now, shared));
            }
        }
        if let Some(line) = place.map(|place| &mut self.tags[place]) {
            (line.valid, line.reserved) = (line.valid | part, line.reserved & !part);
            line.dirty |= if dirties { part } else { 0 };
        }
        self.mshrs.mark_filled(id);
        let address = (line & !(SEGMENT_BYTES - 1)) + u64::from(part.trailing_zeros()) * SECTOR_BYTES;
        shared.mechanisms.observe(L2Event::Filled { address, requester });
    }

    /// Makes sectors valid and clean, with no traffic. A dirty victim vanishes.
    pub(super) fn take_copy(&mut self, segment: u64, mut sectors: u8, shared: &Shared) {
        let whole_line = Grain((self.line_bytes / SECTOR_BYTES) as u32);
        while sectors != 0 {
            let target = self.target(segment, sectors, shared);
            let in_line = whole_line.first_of(sectors);
            let parts = if self.grain.0 == 1 { in_line & sectors } else { target.part };
            sectors &= !in_line;
            let line = self.line(&target);
            // What is already present keeps its age.
            let known = target.place.filter(|_| parts & !(line.valid | line.dirty) == 0);
            if let Some(place) = known.or_else(|| Some(self.place(&target, COPY)?.0)) {
                let line = &mut self.tags[place];
                (line.valid, line.dirty) = (line.valid | parts, line.dirty & !parts);
            }
        }
    }

    pub(super) fn flush(&mut self) {
        self.tags.invalidate_all();
    }
}

#[inline]
fn owner(requester: &Requester) -> u32 {
    u32::from(requester.sm) << 16 | u32::from(requester.warp)
}
