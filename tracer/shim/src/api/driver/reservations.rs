//! Virtual memory management: reserved ranges of addresses, and physical memory mapped into them.
//!
//! A range is an ordinary allocation. Physical memory lives where it is mapped, and is copied aside while
//! it is not, so it can be in only one place at a time.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::after_init;
use crate::api::abi::{In, Out, entry_points};
use crate::context::{Call, Context, Memcpy, Place, Side, unsupported};
use crate::error::{Error, Result, valid};
use crate::process::lock;

const GRANULE_BYTES: u64 = 2 << 20;
const PINNED: u32 = 1;
const ON_DEVICE: u32 = 1;
const READ_WRITE: u64 = 3;

static BOOKS: Mutex<Books> =
    Mutex::new(Books { ranges: BTreeMap::new(), physical: BTreeMap::new(), handles_made: 0 });

/// A `CUmemAllocationProp`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Properties {
    kind: u32,
    handle_types: u32,
    location: [u32; 2],
    rest: [u64; 2],
}

struct Books {
    ranges: BTreeMap<u64, Reserved>,
    physical: BTreeMap<u64, Physical>,
    handles_made: u64,
}

struct Reserved {
    bytes: u64,
    /// The allocation that it is an aligned part of.
    allocation: u64,
}

struct Physical {
    bytes: u64,
    properties: Properties,
    holders: u64,
    contents: Contents,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Unwritten,
    MappedAt(u64),
    /// In an allocation of ours.
    Aside(u64),
}

impl Books {
    fn physical(&mut self, handle: u64) -> Result<&mut Physical> {
        self.physical.get_mut(&handle).filter(|physical| physical.holders > 0).ok_or(Error::InvalidValue)
    }

    /// The handles that are mapped somewhere in a range, each with its address.
    fn mapped_in(&self, address: u64, bytes: u64) -> Vec<(u64, u64)> {
        let overlaps = |(&handle, physical): (&u64, &Physical)| match physical.contents {
            Contents::MappedAt(at) if at < address.saturating_add(bytes) && address < at + physical.bytes => {
                Some((handle, at))
            }
            _ => None,
        };
        self.physical.iter().filter_map(overlaps).collect()
    }

    fn map(&mut self, address: u64, bytes: u64, handle: u64) -> Result {
        let (start, range) = self.ranges.range(..=address).next_back().ok_or(Error::InvalidValue)?;
        valid(is_whole(address) && address.saturating_add(bytes) <= start + range.bytes)?;
        valid(self.mapped_in(address, bytes).is_empty())?;
        let physical = self.physical(handle)?;
        valid(bytes == physical.bytes)?;
        match physical.contents {
            Contents::MappedAt(_) => {
                return Err(unsupported("mapping physical memory at two addresses at once"));
            }
            Contents::Aside(aside) => {
                copy(address, aside, bytes).and_then(|()| Context::live()?.free(aside))?
            }
            Contents::Unwritten => {}
        }
        physical.contents = Contents::MappedAt(address);
        Ok(())
    }

    fn unmap(&mut self, handle: u64, address: u64) -> Result {
        let Ok(physical) = self.physical(handle) else {
            self.physical.remove(&handle);
            return Ok(());
        };
        let aside = Context::live()?.allocate(physical.bytes)?;
        physical.contents = Contents::Aside(aside);
        copy(aside, address, physical.bytes)
    }
}

fn is_whole(bytes: u64) -> bool {
    bytes > 0 && bytes.is_multiple_of(GRANULE_BYTES)
}

fn copy(to: u64, from: u64, bytes: u64) -> Result {
    let [to, from] = [to, from].map(|address| Place::flat(address, Side::Device));
    let context = Context::live()?;
    context.synchronize()?;
    context.memcpy(Memcpy::flat(to, from, bytes), Call::Blocking)
}

entry_points! { via after_init;
    fn cuMemGetAllocationGranularity(bytes: Out<u64>, _properties: u64, _option: u32) { bytes.set(GRANULE_BYTES) }

    /// The address that the program would like is only a hint.
    fn cuMemAddressReserve(address: Out<u64>, bytes: u64, alignment: u64, _hint: u64, flags: u64) {
        valid(!address.is_null() && is_whole(bytes) && flags == 0 && alignment.count_ones() <= 1)?;
        let alignment = alignment.max(GRANULE_BYTES);
        let allocation = Context::live()?.allocate(bytes.saturating_add(alignment))?;
        let start = allocation.next_multiple_of(alignment);
        lock(&BOOKS).ranges.insert(start, Reserved { bytes, allocation });
        address.set(start)
    }

    fn cuMemAddressFree(address: u64, bytes: u64) {
        let mut books = lock(&BOOKS);
        let allocation = books.ranges.get(&address).filter(|range| range.bytes == bytes).ok_or(Error::InvalidValue)?.allocation;
        valid(books.mapped_in(address, bytes).is_empty())?;
        books.ranges.remove(&address);
        Context::live()?.free(allocation)
    }

    fn cuMemCreate(handle: Out<u64>, bytes: u64, properties: In<Properties>, flags: u64) {
        let properties = properties.get()?;
        valid(!handle.is_null() && is_whole(bytes) && flags == 0 && properties.kind == PINNED)?;
        if properties.location != [ON_DEVICE, 0] {
            return Err(unsupported("cuMemCreate anywhere but on device 0"));
        }
        let mut books = lock(&BOOKS);
        books.handles_made += 1;
        let made = books.handles_made;
        books.physical.insert(made, Physical { bytes, properties, holders: 1, contents: Contents::Unwritten });
        handle.set(made)
    }

    fn cuMemRelease(handle: u64) {
        let mut books = lock(&BOOKS);
        let physical = books.physical(handle)?;
        physical.holders -= 1;
        match physical.contents {
            Contents::Aside(aside) if physical.holders == 0 => Context::live()?.free(aside)?,
            Contents::Unwritten if physical.holders == 0 => {}
            _ => return Ok(()),
        }
        books.physical.remove(&handle);
        Ok(())
    }

    fn cuMemMap(address: u64, bytes: u64, offset: u64, handle: u64, flags: u64) {
        valid(offset == 0 && flags == 0)?;
        lock(&BOOKS).map(address, bytes, handle)
    }

    fn cuMemUnmap(address: u64, bytes: u64) {
        let mut books = lock(&BOOKS);
        books.mapped_in(address, bytes).into_iter().try_for_each(|(handle, at)| books.unmap(handle, at))
    }

    /// Kernels may read and write a whole range, whatever the program sets.
    fn cuMemSetAccess(address: u64, bytes: u64, _access: u64, _count: u64) {
        valid(!lock(&BOOKS).mapped_in(address, bytes).is_empty())
    }

    fn cuMemGetAccess(flags: Out<u64>, _location: u64, address: u64) {
        valid(!lock(&BOOKS).mapped_in(address, 1).is_empty()).and_then(|()| flags.set(READ_WRITE))
    }

    fn cuMemRetainAllocationHandle(handle: Out<u64>, address: u64) {
        let mut books = lock(&BOOKS);
        let (found, _) = books.mapped_in(address, 1).pop().ok_or(Error::InvalidValue)?;
        books.physical.entry(found).and_modify(|physical| physical.holders += 1);
        handle.set(found)
    }

    fn cuMemGetAllocationPropertiesFromHandle(properties: Out<Properties>, handle: u64) {
        properties.set(lock(&BOOKS).physical(handle)?.properties)
    }
}
