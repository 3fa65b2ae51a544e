//! Virtual memory management: reserved ranges of addresses, and physical memory mapped into them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use warpreel_emulator::{self as emulator, Reservation};
use warpreel_formats::trace::{AllocationKind, Event};

use super::handles::Table;
use super::memory::{self, Allocations};
use super::timeline::Timeline;
use super::{Context, MemoryKind, Physical};
use crate::error::{Error, Result, valid};

/// Ranges, physical memory and mappings come in multiples of this.
pub(crate) const GRANULE_BYTES: u64 = 2 << 20;

/// The program's description of physical memory, kept to be given back.
pub(crate) type Properties = [u32; 8];

struct PhysicalState {
    allocation: Arc<emulator::Allocation>,
    properties: Properties,
    /// The program's references, and its mappings.
    references: u64,
    mappings: u64,
}

#[derive(Default)]
pub(super) struct Reservations {
    /// By their first addresses, as are the mappings.
    ranges: BTreeMap<u64, Reservation>,
    /// Each one's end, and what it shows.
    mappings: BTreeMap<u64, (u64, Physical)>,
    physical: Table<Physical, PhysicalState>,
    physical_bytes: u64,
}

impl Reservations {
    pub(super) fn physical_bytes(&self) -> u64 {
        self.physical_bytes
    }

    /// Frees all. The device must be idle.
    pub(super) fn release_everything(&mut self, allocations: &mut Allocations, timeline: &mut Timeline) {
        let memory = &timeline.worker().memory;
        for &start in self.mappings.keys() {
            _ = (allocations.forget(start), memory.free(start));
            timeline.note(Event::Free(start));
        }
        self.physical.0.values().for_each(|physical| _ = memory.free(physical.allocation.pointer()));
        *self = Self::default();
    }

    fn range_around(&self, part: &Range<u64>) -> Result<&Reservation> {
        let before = self.ranges.range(..=part.start).next_back().map(|(_, range)| range);
        before.filter(|range| part.end <= range.addresses().end).ok_or(Error::InvalidValue)
    }

    fn mapping_at(&self, address: u64) -> Result<Physical> {
        let before = self.mappings.range(..=address).next_back().map(|(_, &mapping)| mapping);
        before.filter(|&(end, _)| address < end).map(|(_, physical)| physical).ok_or(Error::InvalidValue)
    }

    fn is_unmapped(&self, part: &Range<u64>) -> bool {
        self.mappings.range(..part.end).next_back().is_none_or(|(_, &(end, _))| end <= part.start)
    }

    /// Physical memory that the program still has a reference to.
    fn held(&mut self, handle: Physical) -> Result<&mut PhysicalState> {
        self.physical
            .get_mut(handle)
            .ok()
            .filter(|physical| physical.references > 0)
            .ok_or(Error::InvalidValue)
    }

    fn free_if_unused(&mut self, timeline: &Timeline, handle: Physical) -> Result {
        if let PhysicalState { references: 0, mappings: 0, .. } = self.physical.get(handle)? {
            let (allocation, memory) = (self.physical.remove(handle)?.allocation, &timeline.worker().memory);
            self.physical_bytes -= allocation.bytes();
            memory.free(allocation.pointer());
            memory.recycle(allocation.addresses());
        }
        Ok(())
    }

    /// Makes a run of mappings one allocation, since an array may span them.
    fn open(&self, allocations: &mut Allocations, timeline: &Timeline, run: Range<u64>) -> Result {
        if !run.is_empty() {
            let allocation =
                self.range_around(&run)?.open(&timeline.worker().memory, run).ok_or(Error::InvalidValue)?;
            allocations.enter(&allocation, MemoryKind::Mappings, 0);
        }
        Ok(())
    }

    fn map(
        &mut self,
        allocations: &mut Allocations,
        timeline: &Timeline,
        part: Range<u64>,
        handle: Physical,
        offset: u64,
    ) -> Result {
        valid(self.is_unmapped(&part))?;
        let physical = Arc::clone(&self.held(handle)?.allocation);
        let range = self.range_around(&part)?;
        range.map(part.clone(), &physical, offset).ok_or(Error::InvalidValue)?;
        let mut run = part.clone();
        for beside in
            [part.start - 1, part.end].into_iter().filter(|address| range.addresses().contains(address))
        {
            if let Some(&neighbour) = allocations.at(beside) {
                run = run.start.min(neighbour.address)..run.end.max(neighbour.address + neighbour.bytes);
                allocations.forget(neighbour.address)?;
            }
        }
        self.held(handle)?.mappings += 1;
        self.mappings.insert(part.start, (part.end, handle));
        timeline.note(Event::Allocate {
            address: part.start,
            bytes: part.end - part.start,
            kind: AllocationKind::Device,
        });
        self.open(allocations, timeline, run)
    }

    fn unmap(&mut self, allocations: &mut Allocations, timeline: &Timeline, start: u64) -> Result {
        let (end, handle) = self.mappings.remove(&start).ok_or(Error::InvalidValue)?;
        let run = *allocations.at(start).ok_or(Error::InvalidValue)?;
        allocations.forget(run.address)?;
        timeline.worker().memory.free(run.address);
        self.open(allocations, timeline, run.address..start)?;
        self.open(allocations, timeline, end..run.address + run.bytes)?;
        self.range_around(&(start..end))?.unmap(start..end).ok_or(Error::OperatingSystem)?;
        timeline.note(Event::Free(start));
        self.physical.get_mut(handle)?.mappings -= 1;
        self.free_if_unused(timeline, handle)
    }
}

/// The range of whole granules at an address.
fn granules(address: u64, bytes: u64) -> Result<Range<u64>> {
    valid(bytes > 0 && (address | bytes).is_multiple_of(GRANULE_BYTES))?;
    Ok(address..address.checked_add(bytes).ok_or(Error::InvalidValue)?)
}

pub(crate) fn reserve(context: &Context, bytes: u64, alignment: u64) -> Result<u64> {
    valid(granules(0, bytes).is_ok() && alignment.count_ones() <= 1)?;
    let ranges = &mut context.state().reservations.ranges;
    let range = Reservation::new(&context.worker.memory, bytes, alignment.max(GRANULE_BYTES))
        .map_err(|_| Error::MemoryAllocation)?;
    let start = range.addresses().start;
    ranges.insert(start, range);
    Ok(start)
}

pub(crate) fn free_addresses(context: &Context, address: u64, bytes: u64) -> Result {
    let (reservations, whole) = (&mut context.state().reservations, granules(address, bytes)?);
    valid(reservations.range_around(&whole)?.addresses() == whole && reservations.is_unmapped(&whole))?;
    reservations.ranges.remove(&address);
    context.worker.memory.recycle(whole);
    Ok(())
}

pub(crate) fn create(context: &Context, bytes: u64, properties: Properties) -> Result<Physical> {
    granules(0, bytes)?;
    let reservations = &mut context.state().reservations;
    let allocation = context.worker.make_room_for(|memory| memory.allocate_mappable(bytes))?;
    reservations.physical_bytes += bytes;
    Ok(reservations.physical.add(PhysicalState { allocation, properties, references: 1, mappings: 0 }))
}

/// Adds a reference to what is mapped at an address.
pub(crate) fn retain(context: &Context, address: u64) -> Result<Physical> {
    let reservations = &mut context.state().reservations;
    let handle = reservations.mapping_at(address)?;
    reservations.physical.get_mut(handle)?.references += 1;
    Ok(handle)
}

pub(crate) fn release(context: &Context, handle: Physical) -> Result {
    let state = &mut *context.state();
    state.reservations.held(handle)?.references -= 1;
    state.reservations.free_if_unused(&state.timeline, handle)
}

pub(crate) fn properties(context: &Context, handle: Physical) -> Result<Properties> {
    Ok(context.state().reservations.held(handle)?.properties)
}

pub(crate) fn map(context: &Context, address: u64, bytes: u64, handle: Physical, offset: u64) -> Result {
    granules(offset, bytes)?;
    let state = &mut *context.state();
    state.reservations.map(&mut state.allocations, &state.timeline, granules(address, bytes)?, handle, offset)
}

/// Takes away every mapping that starts in a range, once the device is idle.
pub(crate) fn unmap(context: &Context, address: u64, bytes: u64) -> Result {
    let part = granules(address, bytes)?;
    memory::wait_before_freeing(context)?;
    let state = &mut *context.state();
    let starts: Vec<u64> = state.reservations.mappings.range(part).map(|(&start, _)| start).collect();
    starts
        .into_iter()
        .try_for_each(|start| state.reservations.unmap(&mut state.allocations, &state.timeline, start))
}

/// Fails unless memory is mapped at an address.
pub(crate) fn check_mapped(context: &Context, address: u64) -> Result {
    context.state().reservations.mapping_at(address).map(drop)
}
