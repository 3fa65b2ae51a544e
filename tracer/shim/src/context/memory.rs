//! Linear memory of every kind: who may touch it, which call may free it, and when its addresses are free again.

use std::collections::BTreeMap;
use std::ops::Range;

use warpreel_emulator as emulator;
use warpreel_formats::trace::{AllocationKind, Awaited, Event};

use super::timeline::{Lane, Timeline};
use super::{Context, Pool, State, pools};
use crate::device;
use crate::error::{Error, Result, valid};
use crate::host::Pointer;
use crate::worker::{Location, Release, Ticket, Work};

/// Rows of pitched memory start at multiples of this.
const PITCH_ALIGNMENT: u64 = 512;
/// The flags of pinned or registered memory, and the one that all such memory has here.
const HOST_FLAGS: u32 = 0xf;
const MAPPED: u32 = 2;

/// How an allocation was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryKind {
    Device,
    Pooled(Pool),
    /// A graph's, which is live from its allocation node until it is freed.
    Graph,
    /// Reserved addresses at which memory is mapped without a break.
    Mappings,
    Array,
    Variable,
    ManagedVariable,
    Managed,
    /// Host memory that we allocated.
    Pinned,
    /// Host memory that the program allocated.
    Registered,
}

impl MemoryKind {
    pub(crate) fn location(self) -> Location {
        match self {
            Self::Pinned | Self::Registered => Location::Pinned,
            Self::Managed | Self::ManagedVariable => Location::Managed,
            _ => Location::Device,
        }
    }

    pub(crate) fn is_host_visible(self) -> bool {
        self.location() != Location::Device
    }
}

/// A range of memory that kernels can use. Memory that the host can use too has one pointer for both.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allocation {
    pub address: u64,
    pub bytes: u64,
    pub kind: MemoryKind,
    /// The flags that the program gave.
    pub flags: u32,
    /// What the trace calls `address`.
    pub canonical: u64,
    /// A number that no other allocation ever has.
    pub id: u64,
}

impl Allocation {
    pub(crate) fn holds(&self, address: u64, bytes: u64) -> bool {
        address
            .checked_sub(self.address)
            .and_then(|offset| offset.checked_add(bytes))
            .is_some_and(|end| end <= self.bytes)
    }

    /// The kind of memory, and the canonical form, of an address in it.
    pub(super) fn locate(&self, address: u64) -> (Location, u64) {
        (self.kind.location(), self.canonical + (address - self.address))
    }
}

#[derive(Default)]
pub(super) struct Allocations {
    /// By address, each with the canonical addresses that are free again once it is.
    live: BTreeMap<u64, (Allocation, Range<u64>)>,
    made: u64,
    device_bytes: u64,
    /// The addresses of those that the device is to free once it has done all earlier work.
    retired: BTreeMap<Ticket, Range<u64>>,
}

impl Allocations {
    pub(super) fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    /// The allocation that holds an address.
    pub(super) fn at(&self, address: u64) -> Option<&Allocation> {
        self.last_before(address.saturating_add(1)).filter(|allocation| allocation.holds(address, 1))
    }

    pub(super) fn starting_at(&self, address: u64) -> Result<&Allocation> {
        self.live.get(&address).map(|(allocation, _)| allocation).ok_or(Error::InvalidValue)
    }

    fn last_before(&self, end: u64) -> Option<&Allocation> {
        self.live.range(..end).next_back().map(|(_, (allocation, _))| allocation)
    }

    /// Allocates `bytes`, which is not 0.
    pub(super) fn allocate(
        &mut self,
        timeline: &Timeline,
        bytes: u64,
        kind: MemoryKind,
        flags: u32,
    ) -> Result<u64> {
        let traced = match kind {
            MemoryKind::Array => AllocationKind::Array,
            MemoryKind::Managed => AllocationKind::Managed,
            MemoryKind::Pinned => AllocationKind::Mapped,
            _ => AllocationKind::Device,
        };
        let allocation = timeline.worker().make_room_for(|memory| memory.allocate(bytes, traced))?;
        Ok(self.admit(timeline, &allocation, kind, flags))
    }

    /// Enters an allocation in the books and the trace.
    pub(super) fn admit(
        &mut self,
        timeline: &Timeline,
        allocation: &emulator::Allocation,
        kind: MemoryKind,
        flags: u32,
    ) -> u64 {
        timeline.note(Event::Allocate {
            address: allocation.canonical(),
            bytes: allocation.bytes(),
            kind: allocation.kind(),
        });
        self.enter(allocation, kind, flags)
    }

    /// Enters an allocation in the books alone.
    pub(super) fn enter(&mut self, allocation: &emulator::Allocation, kind: MemoryKind, flags: u32) -> u64 {
        let (address, canonical, bytes) = (allocation.pointer(), allocation.canonical(), allocation.bytes());
        self.made += 1;
        self.device_bytes += device_bytes(kind, bytes);
        // A module frees its variables again when its last launch is dropped, so nothing else may come there.
        let is_variable = matches!(kind, MemoryKind::Variable | MemoryKind::ManagedVariable);
        let addresses = if is_variable { 0..0 } else { allocation.addresses() };
        self.live.insert(
            address,
            (Allocation { address, bytes, kind, flags, canonical, id: self.made }, addresses),
        );
        address
    }

    /// Takes an allocation off the books. The device keeps it until it gets the first of the results.
    pub(super) fn forget(&mut self, address: u64) -> Result<(Release, Range<u64>)> {
        let (Allocation { bytes, kind, canonical, .. }, addresses) =
            self.live.remove(&address).ok_or(Error::InvalidValue)?;
        self.device_bytes -= device_bytes(kind, bytes);
        Ok((Release { address, canonical }, addresses))
    }

    /// Frees an allocation that no work uses any more.
    pub(super) fn release_now(&mut self, timeline: &Timeline, address: u64) -> Result {
        let (Release { address, canonical }, addresses) = self.forget(address)?;
        timeline.worker().memory.free(address);
        timeline.worker().memory.recycle(addresses);
        timeline.note(Event::Free(canonical));
        Ok(())
    }

    /// Frees an allocation once all work so far is done.
    pub(super) fn release_later(&mut self, timeline: &mut Timeline, address: u64) {
        if let Ok((release, addresses)) = self.forget(address) {
            self.retired.insert(timeline.push_after_everything(Work::Release(release)), addresses);
        }
    }

    /// Frees an allocation when a lane gets there. Returns its addresses, which only that lane may use yet.
    pub(super) fn release_in(
        &mut self,
        timeline: &mut Timeline,
        lane: &mut Lane,
        address: u64,
    ) -> Result<Range<u64>> {
        let (release, addresses) = self.forget(address)?;
        timeline.push(lane, Work::Release(release));
        Ok(addresses)
    }

    /// Lets new allocations have the addresses of those that the host has seen go.
    pub(super) fn reclaim(&mut self, timeline: &mut Timeline) {
        while let Some(oldest) = self.retired.first_entry().filter(|oldest| timeline.has_seen(*oldest.key()))
        {
            timeline.worker().memory.recycle(oldest.remove());
        }
    }

    /// Frees all. The device must be idle.
    pub(super) fn release_everything(&mut self, timeline: &mut Timeline) {
        let mut all: Vec<_> =
            self.live.values().map(|(allocation, _)| (allocation.id, allocation.address)).collect();
        all.sort_unstable();
        all.into_iter().for_each(|(_, address)| _ = self.release_now(timeline, address));
    }
}

/// What an allocation takes of the device's memory.
fn device_bytes(kind: MemoryKind, bytes: u64) -> u64 {
    if matches!(kind, MemoryKind::Pinned | MemoryKind::Registered | MemoryKind::Mappings) { 0 } else { bytes }
}

/// Allocates device memory. No bytes give a null pointer, here and below.
pub(crate) fn allocate(context: &Context, bytes: u64) -> Result<u64> {
    allocate_kind(&mut context.state(), bytes, MemoryKind::Device, 0)
}

/// Allocates aligned rows. Returns their address and pitch.
pub(crate) fn allocate_pitched(context: &Context, row_bytes: u64, rows: u64) -> Result<(u64, u64)> {
    let pitch = row_bytes.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Error::MemoryAllocation)?;
    Ok((allocate(context, pitch.saturating_mul(rows))?, pitch))
}

/// Allocates pinned memory, which kernels can use at the same address.
pub(crate) fn allocate_host(context: &Context, bytes: u64, flags: u32) -> Result<u64> {
    valid(flags & !HOST_FLAGS == 0)?;
    allocate_kind(&mut context.state(), bytes, MemoryKind::Pinned, flags | MAPPED)
}

pub(crate) fn allocate_managed(context: &Context, bytes: u64, flags: u32) -> Result<u64> {
    valid(matches!(flags, 1 | 2))?;
    let state = &mut *context.state();
    let address = allocate_kind(state, bytes, MemoryKind::Managed, flags)?;
    state.managed.add(context.worker.memory.find(address));
    Ok(address)
}

fn allocate_kind(state: &mut State, bytes: u64, kind: MemoryKind, flags: u32) -> Result<u64> {
    state.captures.forbid_uncapturable_call()?;
    if bytes == 0 { Ok(0) } else { state.allocations.allocate(&state.timeline, bytes, kind, flags) }
}

/// Lets kernels use memory of the program's own.
pub(crate) fn register_host(context: &Context, start: Pointer, bytes: u64, flags: u32) -> Result {
    valid(!start.is_null() && bytes > 0 && flags & !HOST_FLAGS == 0 && start.is_mapped(bytes))?;
    let (state, address) = (&mut *context.state(), start.address());
    match state.allocations.last_before(address + bytes).filter(|other| other.address + other.bytes > address)
    {
        Some(other) if other.kind == MemoryKind::Registered => {
            return Err(Error::HostMemoryAlreadyRegistered);
        }
        other => valid(other.is_none())?,
    }
    // SAFETY: CUDA obliges the program to keep the range until it unregisters it, which waits for kernels.
    let allocation = unsafe { context.worker.memory.register(address as *mut u8, bytes) }
        .map_err(|_| Error::InvalidValue)?;
    state.allocations.admit(&state.timeline, &allocation, MemoryKind::Registered, flags | MAPPED);
    Ok(())
}

pub(crate) fn unregister_host(context: &Context, address: u64) -> Result {
    valid(address != 0)?;
    let allocation = find(context, address).ok_or(Error::HostMemoryNotRegistered)?;
    valid(allocation.kind == MemoryKind::Registered && allocation.address == address)?;
    wait_and_release(context, allocation)
}

/// Frees device or managed memory, once the device is idle.
pub(crate) fn free(context: &Context, address: u64) -> Result {
    if address == 0 {
        return Ok(());
    }
    let allocation = *context.state().allocations.starting_at(address)?;
    match allocation.kind {
        MemoryKind::Device | MemoryKind::Managed | MemoryKind::Pooled(_) => {
            wait_and_release(context, allocation)
        }
        MemoryKind::Graph => context.change(|state| pools::free_graph_memory(state, address)),
        _ => Err(Error::InvalidValue),
    }
}

pub(crate) fn free_host(context: &Context, address: u64) -> Result {
    if address == 0 {
        return Ok(());
    }
    let allocation = *context.state().allocations.starting_at(address)?;
    valid(allocation.kind == MemoryKind::Pinned)?;
    wait_and_release(context, allocation)
}

/// CUDA frees memory only when the device is idle.
pub(super) fn wait_before_freeing(context: &Context) -> Result {
    context.state().captures.forbid_uncapturable_call()?;
    context.wait(Awaited::Device, None)
}

fn wait_and_release(context: &Context, allocation: Allocation) -> Result {
    wait_before_freeing(context)?;
    let state = &mut *context.state();
    valid(state.allocations.starting_at(allocation.address)?.id == allocation.id)?;
    state.pools.credit(&allocation);
    state.managed.remove(allocation.address);
    state.allocations.release_now(&state.timeline, allocation.address)
}

/// The allocation that holds an address.
pub(crate) fn find(context: &Context, address: u64) -> Option<Allocation> {
    context.state().allocations.at(address).copied()
}

/// The free and the total bytes of device memory.
pub(crate) fn info(context: &Context) -> (u64, u64) {
    let (state, total) = (context.state(), device::design().memory_bytes);
    (total.saturating_sub(state.allocations.device_bytes + state.reservations.physical_bytes()), total)
}
