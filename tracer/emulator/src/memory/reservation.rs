//! Ranges of addresses that hold no memory until some is mapped into them.

use std::ops::Range;
use std::sync::Arc;

use warpreel_formats::trace::AllocationKind;

use super::allocation::{Allocation, Storage};
use super::{Memory, out_of_memory};
use crate::fault::Fault;

/// Reserved device addresses. They take none of the device's capacity, and kernels cannot touch them.
#[derive(Debug)]
pub struct Reservation {
    addresses: Range<u64>,
    storage: Arc<Storage>,
}

impl Reservation {
    /// Reserves `bytes` bytes from a multiple of `alignment`.
    pub fn new(memory: &Memory, bytes: u64, alignment: u64) -> Result<Self, Fault> {
        let storage = Arc::new(Storage::mapped(0, bytes).ok_or_else(|| out_of_memory(bytes))?);
        let mut map = memory.edit();
        // Packed addresses ignore the alignment, which this must not.
        let spare = if map.gaps.is_some() { 0 } else { alignment };
        let start = map.place(bytes.saturating_add(spare), alignment)?.start.next_multiple_of(alignment);
        Ok(Self { addresses: start..start + bytes, storage })
    }

    /// Its addresses.
    pub fn addresses(&self) -> Range<u64> {
        self.addresses.clone()
    }

    /// Shows memory from [`Memory::allocate_mappable`], from `offset` on, at whole pages of this range.
    pub fn map(&self, at: Range<u64>, physical: &Allocation, offset: u64) -> Option<()> {
        self.storage.show(self.offsets(&at)?, &physical.storage, offset)
    }

    /// Lets go of what is shown at whole pages of this range.
    pub fn unmap(&self, at: Range<u64>) -> Option<()> {
        self.storage.clear(self.offsets(&at)?)
    }

    /// Lets kernels access a run of mappings as one allocation, in place of the shorter runs in it.
    pub fn open(&self, memory: &Memory, run: Range<u64>) -> Option<Arc<Allocation>> {
        let offsets = self.offsets(&run)?;
        let storage = Storage::part(&self.storage, offsets.start);
        let allocation = Allocation::new(AllocationKind::Device, run.clone(), run.end - run.start, storage);
        let mut map = memory.edit();
        let inside: Vec<u64> = map.allocations.range(run).map(|(&pointer, _)| pointer).collect();
        inside.into_iter().for_each(|pointer| _ = map.remove(pointer));
        Some(map.insert(Allocation { charge: 0, ..allocation }))
    }

    fn offsets(&self, part: &Range<u64>) -> Option<Range<u64>> {
        let Range { start, end } = self.addresses;
        (start <= part.start && part.start < part.end && part.end <= end)
            .then(|| part.start - start..part.end - start)
    }
}
