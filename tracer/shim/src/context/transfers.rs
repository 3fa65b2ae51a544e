//! Copies and memsets of every shape: which memory they touch, and when the host must wait for them.

use warpreel_formats::trace::{Awaited, TransferKind};

use super::arrays::Arrays;
use super::memory::Allocations;
use super::{Array, Context, MemoryKind, State, Stream, Task, streams};
use crate::device;
use crate::error::{Error, Result, ensure, valid};
use crate::host::Pointer;
use crate::worker::{Location, Region, Source, Transfer, Work};

/// Where the program says that a pointer points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Host,
    Device,
    /// The pointer decides.
    Either,
}

/// One end of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Rows that are `pitch` bytes apart, with `rows` of them in each slice.
    Linear { pointer: Pointer, pitch: u64, rows: u64, side: Side },
    /// A single run of bytes from an address on the device.
    Device(u64),
    /// Likewise, in a variable that the program named by its symbol.
    Symbol(u64),
    /// An array, from an origin in bytes, rows and slices.
    Array { array: Array, origin: [u64; 3] },
}

impl Place {
    /// The start of a single run of bytes.
    pub(crate) fn flat(pointer: Pointer, side: Side) -> Self {
        Self::Linear { pointer, pitch: 0, rows: 0, side }
    }

    fn region(self, allocations: &Allocations, arrays: &Arrays, extent: [u64; 3]) -> Result<Region> {
        let (pointer, pitch, rows, side) = match self {
            Self::Array { array, origin } => return arrays.region(array, origin, extent),
            Self::Device(address) | Self::Symbol(address) => {
                return on_device(allocations, shape(address, 0, 0, extent)?);
            }
            Self::Linear { pointer, pitch, rows, side } => (pointer, pitch, rows, side),
        };
        let (region, span) = shape(pointer.address(), pitch, rows, extent)?;
        let is_pageable = match allocations.at(region.address) {
            None => side != Side::Device,
            // The program may have registered only the start of its buffer.
            Some(found) if found.kind == MemoryKind::Registered => !found.holds(region.address, span),
            // The program's own memory can have the same numbers as canonical device addresses.
            Some(found) => side == Side::Host && !found.kind.is_host_visible(),
        };
        if is_pageable && pointer.is_mapped(span) {
            Ok(Region { host: Some(pointer), ..region })
        } else {
            on_device(allocations, (region, span))
        }
    }
}

/// A copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Memcpy {
    pub to: Place,
    pub from: Place,
    /// Bytes in a row, rows, and slices.
    pub extent: [u64; 3],
}

impl Memcpy {
    /// A copy of a single run of bytes.
    pub(crate) fn flat(to: Place, from: Place, bytes: u64) -> Self {
        Self { to, from, extent: [bytes, 1, 1] }
    }

    pub(super) fn prepare(&self, allocations: &Allocations, arrays: &Arrays) -> Result<Transfer> {
        if self.extent.contains(&0) {
            return Ok(Transfer::default());
        }
        let region = |place: Place| place.region(allocations, arrays, self.extent);
        let (to, from) = (region(self.to)?, region(self.from)?);
        let kind = match (from.location.is_on_device(), to.location.is_on_device()) {
            (false, false) => None,
            (false, true) if matches!(self.to, Place::Symbol(_)) => Some(TransferKind::ToSymbol),
            (false, true) => Some(TransferKind::ToDevice),
            (true, false) if matches!(self.from, Place::Symbol(_)) => Some(TransferKind::FromSymbol),
            (true, false) => Some(TransferKind::ToHost),
            (true, true) => Some(TransferKind::OnDevice),
        };
        Ok(Transfer { to, from: Source::Memory(from), extent: self.extent, kind })
    }
}

/// A memset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Memset {
    pub address: u64,
    pub pitch: u64,
    /// Rows from one slice to the next.
    pub rows: u64,
    /// Bytes in a row, rows, and slices.
    pub extent: [u64; 3],
    pub value: u32,
    /// How many of the low bytes of `value` repeat: 1, 2 or 4.
    pub element_bytes: u32,
}

impl Memset {
    pub(super) fn prepare(&self, allocations: &Allocations) -> Result<Transfer> {
        let &Self { address, pitch, rows, extent, value, element_bytes } = self;
        valid(matches!(element_bytes, 1 | 2 | 4))?;
        if extent.contains(&0) {
            return Ok(Transfer::default());
        }
        let pitch = if extent[1..] == [1, 1] { 0 } else { pitch };
        valid((address | pitch).is_multiple_of(element_bytes.into()))?;
        let to =
            on_device(allocations, shape(address, pitch, rows, extent).map_err(|_| Error::InvalidValue)?)?;
        let pattern = value.to_le_bytes()[..element_bytes as usize].to_vec();
        Ok(Transfer { to, from: Source::Pattern(pattern), extent, kind: Some(TransferKind::Fill) })
    }
}

/// Which form of a call the program made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    /// The plain form, which uses the default stream.
    Blocking,
    Async(Stream),
}

/// Checks the rows of one end. Returns them, and the bytes from the first to the last.
fn shape(address: u64, pitch: u64, rows: u64, extent: [u64; 3]) -> Result<(Region, u64)> {
    let [row_bytes, row_count, slices] = extent;
    let single_row = row_count == 1 && slices == 1;
    let pitch = if single_row && pitch == 0 { row_bytes } else { pitch };
    ensure(pitch >= row_bytes && (single_row || pitch <= device::MAX_PITCH), Error::InvalidPitchValue)?;
    valid(address != 0 && (slices == 1 || rows >= row_count))?;
    let region = Region { address, pitch, slice_pitch: pitch.saturating_mul(rows), ..Region::default() };
    Ok((region, region.span(extent).ok_or(Error::InvalidValue)?))
}

/// Finds rows in memory that the device can address.
fn on_device(allocations: &Allocations, (region, span): (Region, u64)) -> Result<Region> {
    let allocation =
        allocations.at(region.address).filter(|allocation| allocation.holds(region.address, span));
    let (location, canonical) = allocation.ok_or(Error::InvalidValue)?.locate(region.address);
    Ok(Region { location, canonical, ..region })
}

pub(crate) fn memcpy(context: &Context, copy: Memcpy, call: Call) -> Result {
    transfer(context, Task::Memcpy(copy), call, &|state| copy.prepare(&state.allocations, &state.arrays))
}

pub(crate) fn memset(context: &Context, fill: Memset, call: Call) -> Result {
    transfer(context, Task::Memset(fill), call, &|state| fill.prepare(&state.allocations))
}

fn transfer(
    context: &Context,
    task: Task,
    call: Call,
    prepare: &dyn Fn(&State) -> Result<Transfer>,
) -> Result {
    let awaited = context.change(|state| {
        let mut transfer = prepare(state)?;
        let stream = if let Call::Async(stream) = call { stream } else { Stream::DEFAULT };
        let stream = state.streams.resolve(&mut state.timeline, stream)?;
        if call == Call::Blocking {
            state.captures.forbid_in(stream)?;
        } else if state.captures.graph_of(stream)?.is_some() {
            return streams::add_task(state, task, stream).map(|()| None);
        }
        if transfer.extent.contains(&0) {
            return Ok(None);
        }
        let waits = host_waits_for(&transfer, call);
        if !waits {
            transfer.stage_pageable_source();
        }
        state.managed.record_host_accesses(&state.timeline);
        streams::extend(state, stream, |state, lane| {
            state.timeline.push(lane, Work::Transfer(lane.id, Box::new(transfer)));
            Ok(waits.then_some(*lane))
        })
    })?;
    awaited.map_or(Ok(()), |lane| context.wait(Awaited::Stream(lane.id), Some(lane.last)))
}

/// CUDA's rules for when a call returns only after its transfer.
fn host_waits_for(transfer: &Transfer, call: Call) -> bool {
    let to = transfer.to.location;
    let from = if let Source::Memory(region) = &transfer.from { Some(region.location) } else { None };
    match call {
        Call::Blocking => from.into_iter().chain([to]).any(|location| !matches!(location, Location::Device)),
        Call::Async(_) => to == Location::Pageable || transfer.kind.is_none(),
    }
}
