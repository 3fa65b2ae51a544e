//! Memory in a checkpoint: all of the device's own at the end, and on the way what kernels changed in
//! the memory that the host can read too.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpreel_emulator::{Allocation, Memory, Pools};
use warpreel_formats::trace::AllocationKind;

use super::digest::{Digest, Digester};
use super::file::{FileError, Reader, Stored, Writer, by_name};
use super::{Refusal, format_1};

const PAGE_BYTES: usize = 4096;
const CHUNK_BYTES: u64 = 1 << 20;

fn is_host_visible(allocation: &Allocation) -> bool {
    matches!(allocation.kind(), AllocationKind::Mapped | AllocationKind::Managed)
}

/// Bytes that a launch changed within one page of memory that the host can see.
#[derive(Serialize, Deserialize)]
pub(crate) struct Patch {
    /// The canonical address of the allocation.
    allocation: u64,
    offset: u64,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Stored for Option<Patch> {
    type Format1 = Option<format_1::Patch>;

    fn migrate(old: Self::Format1) -> Result<Self, FileError> {
        by_name(&old)
    }
}

/// Of all memory that the host can write with no call.
pub(super) fn digest_host_visible(memory: &Memory) -> Digest {
    let (mut digester, mut buffer) = (Digester::default(), Vec::new());
    for allocation in memory.allocations().iter().filter(|allocation| is_host_visible(allocation)) {
        for start in (0..allocation.bytes()).step_by(CHUNK_BYTES as usize) {
            buffer.resize((allocation.bytes() - start).min(CHUNK_BYTES) as usize, 0);
            if memory.read(allocation.pointer() + start, &mut buffer).is_ok() {
                digester.add(&buffer);
            }
        }
    }
    digester.finish()
}

/// A copy of the memory that the host can see, from before a launch.
pub(super) struct Shadow(Vec<(Arc<Allocation>, Vec<u8>)>);

impl Shadow {
    pub(super) fn of(memory: &Memory) -> Self {
        let visible = memory.allocations().into_iter().filter(|allocation| is_host_visible(allocation));
        Self(
            visible
                .map(|allocation| (Arc::clone(&allocation), allocation.read(0, allocation.bytes() as usize)))
                .collect(),
        )
    }

    /// Writes a patch for each page that has changed since, and then `None`.
    pub(super) fn write_changes(self, writer: &mut Writer) -> io::Result<()> {
        for (allocation, before) in self.0 {
            for (start, old) in (0..).step_by(PAGE_BYTES).zip(before.chunks(PAGE_BYTES)) {
                let patch = Some(allocation.read(start, old.len())).and_then(|new| {
                    let mut changed =
                        (0..if new == old { 0 } else { old.len() }).filter(|&at| old[at] != new[at]);
                    let first = changed.next()?;
                    let bytes = new[first..=changed.next_back().unwrap_or(first)].to_vec();
                    Some(Patch { allocation: allocation.canonical(), offset: start + first as u64, bytes })
                });
                patch.map_or(Ok(()), |patch| writer.value(&Some(patch)))?;
            }
        }
        writer.value(&None::<Patch>)
    }
}

/// Applies what [`Shadow::write_changes`] wrote.
pub(super) fn apply_changes(reader: &mut Reader, memory: &Memory) -> Result<(), Refusal> {
    let mut allocations = Vec::new();
    while let Some(Patch { allocation, offset, bytes }) = reader.value()? {
        if allocations.is_empty() {
            allocations = memory.allocations();
        }
        let found = allocations
            .binary_search_by_key(&allocation, |found| found.canonical())
            .ok()
            .map(|at| &allocations[at]);
        let found = found.filter(|found| {
            is_host_visible(found) && offset.saturating_add(bytes.len() as u64) <= found.bytes()
        });
        let written = found.and_then(|found| memory.write(found.pointer() + offset, &bytes).ok());
        written.ok_or_else(Refusal::other_allocations)?;
    }
    Ok(())
}

/// The allocations that only the device sees, as addresses and sizes. Their contents follow.
#[derive(Serialize, Deserialize)]
pub(crate) struct Layout {
    pools: Pools,
    allocations: Vec<(u64, u64)>,
}

impl Stored for Layout {
    type Format1 = format_1::Layout;

    fn migrate(old: Self::Format1) -> Result<Self, FileError> {
        by_name(&old)
    }
}

impl Layout {
    /// Each piece of the contents, as its address and size.
    fn chunks(&self) -> impl Iterator<Item = (u64, usize)> {
        self.allocations.iter().flat_map(|&(address, bytes)| {
            (0..bytes)
                .step_by(CHUNK_BYTES as usize)
                .map(move |offset| (address + offset, (bytes - offset).min(CHUNK_BYTES) as usize))
        })
    }
}

pub(super) fn save(writer: &mut Writer, memory: &Memory) -> io::Result<()> {
    let own = memory.allocations().into_iter().filter(|allocation| !is_host_visible(allocation));
    let layout = Layout {
        pools: memory.pools(),
        allocations: own.map(|allocation| (allocation.pointer(), allocation.bytes())).collect(),
    };
    writer.value(&layout)?;
    let mut buffer = vec![0; CHUNK_BYTES as usize];
    layout.chunks().try_for_each(|(address, bytes)| {
        memory.read(address, &mut buffer[..bytes]).map_err(io::Error::other)?;
        writer.raw(&buffer[..bytes])
    })
}

pub(super) fn restore(reader: &mut Reader, memory: &Memory) -> Result<(), Refusal> {
    let layout: Layout = reader.value()?;
    memory.restore_pools(layout.pools.clone()).map_err(|_| FileError::Damaged)?;
    let exists = |&(address, bytes): &(u64, u64)| {
        memory.find(address).is_some_and(|found| (found.pointer(), found.bytes()) == (address, bytes))
    };
    if !layout.allocations.iter().all(exists) {
        return Err(Refusal::other_allocations());
    }
    let mut buffer = vec![0; CHUNK_BYTES as usize];
    layout.chunks().try_for_each(|(address, bytes)| {
        reader.raw(&mut buffer[..bytes])?;
        memory.write(address, &buffer[..bytes]).map_err(|_| Refusal::other_allocations())
    })
}
