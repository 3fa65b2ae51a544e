//! Moving bytes: the device's part of a copy or a memset.

use std::borrow::Cow;

use warpreel_emulator::Memory;
use warpreel_formats::trace::{self, StreamId, TransferKind};

use crate::error::{Error, Result};
use crate::host;

/// The most that passes through a buffer of ours at once.
const CHUNK_BYTES: u64 = 1 << 20;

/// What kind of memory an end of a transfer is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Location {
    #[default]
    Pageable,
    Pinned,
    Managed,
    Device,
}

impl Location {
    pub(crate) fn is_on_device(self) -> bool {
        matches!(self, Self::Managed | Self::Device)
    }
}

/// Where the rows of one end of a transfer are.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Region {
    pub address: u64,
    /// What the trace calls `address`, unless the memory is pageable.
    pub canonical: u64,
    pub pitch: u64,
    pub slice_pitch: u64,
    pub location: Location,
}

impl Region {
    /// Bytes from the first of a non-empty extent to just after its last.
    pub(crate) fn span(&self, [row_bytes, rows, slices]: [u64; 3]) -> Option<u64> {
        let last_row =
            self.slice_pitch.checked_mul(slices - 1)?.checked_add(self.pitch.checked_mul(rows - 1)?)?;
        last_row.checked_add(row_bytes)
    }

    fn row(&self, slice: u64, row: u64) -> u64 {
        self.address
            .wrapping_add(slice.wrapping_mul(self.slice_pitch))
            .wrapping_add(row.wrapping_mul(self.pitch))
    }

    /// The address of each row.
    pub(crate) fn rows(self, [_, rows, slices]: [u64; 3]) -> impl Iterator<Item = u64> {
        (0..slices).flat_map(move |slice| (0..rows).map(move |row| self.row(slice, row)))
    }

    /// The rows of a region that the host can see, one after another.
    fn gather(self, extent: [u64; 3]) -> Vec<u8> {
        let mut data = Vec::new();
        self.rows(extent).for_each(|row| host::with_bytes(row, extent[0], |row| data.extend_from_slice(row)));
        data
    }
}

/// What a transfer writes.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) enum Source {
    Memory(Region),
    /// Rows, one after another.
    Bytes(Vec<u8>),
    /// These bytes over and over.
    Pattern(Vec<u8>),
}

impl Default for Source {
    fn default() -> Self {
        Self::Bytes(Vec::new())
    }
}

/// A checked copy or memset. The default moves nothing.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Transfer {
    pub to: Region,
    pub from: Source,
    /// Bytes in a row, rows, and slices.
    pub extent: [u64; 3],
    /// `None` if the device has no part in it.
    pub kind: Option<TransferKind>,
}

impl Transfer {
    pub(crate) fn bytes(&self) -> u64 {
        self.extent.iter().fold(1, |bytes, &size| bytes.saturating_mul(size))
    }

    /// Whether it touches only device memory that exists, as one that a kernel asks for must.
    pub(super) fn stays_in(&self, memory: &Memory) -> bool {
        let [row_bytes, rows, slices] = self.extent;
        let fits = |region: &Region| {
            let is_ordered =
                region.pitch >= row_bytes && (slices == 1 || region.slice_pitch / region.pitch >= rows);
            let exists = |span| {
                memory
                    .find(region.address)
                    .is_some_and(|found| found.host_range(region.address, span).is_some())
            };
            region.location == Location::Device && is_ordered && region.span(self.extent).is_some_and(exists)
        };
        !self.extent.contains(&0)
            && fits(&self.to)
            && !matches!(&self.from, Source::Memory(from) if !fits(from))
    }

    /// Reads pageable memory now, since the program may reuse it as soon as its call returns.
    pub(crate) fn stage_pageable_source(&mut self) {
        if let Source::Memory(from @ Region { location: Location::Pageable, .. }) = self.from {
            self.from = Source::Bytes(from.gather(self.extent));
        }
    }

    /// Moves the bytes. It fails if the program has freed device memory in the meantime.
    pub(crate) fn run(&self, memory: &Memory) -> Result {
        let [row_bytes, rows, _] = self.extent;
        let pattern = match &self.from {
            Source::Pattern(pattern) => {
                pattern.repeat((row_bytes.min(CHUNK_BYTES) as usize).div_ceil(pattern.len().max(1)))
            }
            _ => Vec::new(),
        };
        for (index, to) in (0..).zip(self.to.rows(self.extent)) {
            for offset in (0..row_bytes).step_by(CHUNK_BYTES as usize) {
                let (to, bytes) = (to + offset, (row_bytes - offset).min(CHUNK_BYTES));
                let write = |data: Option<&[u8]>| {
                    write(memory, self.to.location, to, data.ok_or(Error::IllegalAddress)?)
                };
                match &self.from {
                    Source::Pattern(_) => write(pattern.get(..bytes as usize)),
                    Source::Bytes(data) => write(
                        data.get((index * row_bytes + offset) as usize..)
                            .and_then(|rest| rest.get(..bytes as usize)),
                    ),
                    Source::Memory(from) => copy(
                        memory,
                        (from.location, from.row(index / rows, index % rows) + offset),
                        (self.to.location, to),
                        bytes,
                    ),
                }?;
            }
        }
        Ok(())
    }

    /// What the trace says of it: one entry, or one a slice if the slices are not evenly spaced rows.
    pub(crate) fn traced(&self, stream: StreamId) -> Vec<trace::Transfer> {
        let Some(kind) = self.kind else { return Vec::new() };
        let mut region = match self.from {
            Source::Memory(from) if !self.to.location.is_on_device() => from,
            _ => self.to,
        };
        region.address = region.canonical;
        let [row_bytes, mut rows, mut slices] = self.extent;
        if region.slice_pitch == region.pitch.saturating_mul(rows) {
            (rows, slices) = (rows.saturating_mul(slices), 1);
        }
        let entry = |slice| trace::Transfer {
            stream,
            kind,
            address: region.row(slice, 0),
            row_bytes,
            rows,
            pitch: region.pitch,
            source: None,
        };
        (0..slices).map(entry).collect()
    }
}

fn write(memory: &Memory, location: Location, address: u64, data: &[u8]) -> Result {
    if location != Location::Device {
        host::write(address, data);
        return Ok(());
    }
    memory.write(address, data).map_err(|_| Error::IllegalAddress)
}

fn copy(
    memory: &Memory,
    (source, from): (Location, u64),
    (target, to): (Location, u64),
    bytes: u64,
) -> Result {
    let read = |data: &mut [u8]| memory.read(from, data).map_err(|_| Error::IllegalAddress);
    match (source, target) {
        (Location::Device, Location::Device) => {
            let mut buffer = vec![0; bytes as usize];
            read(&mut buffer).and_then(|()| write(memory, target, to, &buffer))
        }
        (Location::Device, _) => host::with_bytes_mut(to, bytes, read),
        _ => host::with_bytes(from, bytes, |data| {
            // Two ranges of the host's can overlap.
            let data = if target == Location::Device { Cow::from(data) } else { data.to_vec().into() };
            write(memory, target, to, &data)
        }),
    }
}
