//! Stream-ordered allocation and its pools.

use super::managed::MemoryLocation;
use super::{call, context, only_device};
use crate::api::abi::{In, Out, entry_points};
use crate::context::{Pool, PoolInfo, Stream, pools};
use crate::error::{Error, Result, valid};
use crate::process::unsupported;

/// The only kind of allocation that pools make.
const PINNED: u32 = 1;
const READ_WRITE: u32 = 3;
/// The attributes of graphs' memory, as the pool attributes that mean the same.
const GRAPH_ATTRIBUTES: [u32; 4] = [7, 8, 5, 6];

/// `cudaMemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct PoolProperties {
    allocation_type: u32,
    handle_types: u32,
    location: MemoryLocation,
    windows_attributes: u64,
    max_bytes: u64,
    reserved: [u8; 56],
}

impl PoolProperties {
    pub(super) const DEFAULT: Self = Self {
        allocation_type: PINNED,
        handle_types: 0,
        location: MemoryLocation::DEVICE,
        windows_attributes: 0,
        max_bytes: 0,
        reserved: [0; 56],
    };

    pub(super) fn check(&self) -> Result {
        if self.handle_types != 0 {
            return Err(unsupported("a memory pool that other processes share"));
        }
        check_kind(self.location, self.allocation_type)
    }
}

/// `cudaMemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Access {
    location: MemoryLocation,
    flags: u32,
}

fn check_kind(location: MemoryLocation, allocation_type: u32) -> Result {
    valid(allocation_type == PINNED).and(location.require_device())
}

fn graph_attribute(device: i32, attribute: u32) -> Result<u32> {
    only_device(device)?;
    GRAPH_ATTRIBUTES.get(attribute as usize).copied().ok_or(Error::InvalidValue)
}

fn get_attribute(pool: &PoolInfo, attribute: u32, out: Out<u64>) -> Result {
    out.set(match attribute {
        1..=3 => return out.cast().set(u32::from(!pool.reuse_forbidden[attribute as usize - 1])),
        4 => pool.release_threshold,
        5 => pool.reserved.current,
        6 => pool.reserved.peak,
        7 => pool.used.current,
        8 => pool.used.peak,
        _ => return Err(Error::InvalidValue),
    })
}

fn set_attribute(pool: &mut PoolInfo, attribute: u32, value: In<u64>) -> Result {
    match attribute {
        1..=3 => pool.reuse_forbidden[attribute as usize - 1] = value.cast::<u32>().get()? == 0,
        4 => pool.release_threshold = value.get()?,
        6 if value.get()? == 0 => pool.reserved.peak = pool.reserved.current,
        8 if value.get()? == 0 => pool.used.peak = pool.used.current,
        _ => return Err(Error::InvalidValue),
    }
    Ok(())
}

entry_points! { via call;
    fn cudaMallocAsync | cudaMallocAsync_ptsz(out: Out<u64>, bytes: u64, stream: Stream) {
        out.required()?.set(pools::allocate(context()?, bytes, None, stream)?)
    }
    fn cudaMallocFromPoolAsync | cudaMallocFromPoolAsync_ptsz(out: Out<u64>, bytes: u64, pool: Pool, stream: Stream) {
        out.required()?.set(pools::allocate(context()?, bytes, Some(pool), stream)?)
    }
    fn cudaFreeAsync | cudaFreeAsync_ptsz(address: u64, stream: Stream) { pools::free(context()?, address, stream) }

    fn cudaMemPoolCreate(out: Out<Pool>, properties: In<PoolProperties>) {
        let properties = properties.get()?;
        properties.check()?;
        out.required()?.set(pools::create(context()?, properties.max_bytes))
    }
    fn cudaMemPoolDestroy(pool: Pool) { pools::destroy(context()?, pool) }
    fn cudaMemPoolTrimTo(pool: Pool, keep: u64) { pools::info(context()?, pool, |pool| pool.trim(keep)) }
    fn cudaMemPoolGetAttribute(pool: Pool, attribute: u32, out: Out<u64>) {
        pools::info(context()?, pool, |pool| get_attribute(pool, attribute, out))?
    }
    fn cudaMemPoolSetAttribute(pool: Pool, attribute: u32, value: In<u64>) {
        pools::info(context()?, pool, |pool| set_attribute(pool, attribute, value))?
    }
    fn cudaMemPoolSetAccess(pool: Pool, accesses: In<Access>, count: usize) {
        pools::info(context()?, pool, |_| ())?;
        accesses.to_vec(count)?.iter().try_for_each(|access| access.location.require_device().and(valid(access.flags == READ_WRITE)))
    }
    fn cudaMemPoolGetAccess(out: Out<u32>, pool: Pool, location: In<MemoryLocation>) {
        pools::info(context()?, pool, |_| out.set(location.get()?.require_device().map_or(0, |()| READ_WRITE)))?
    }

    fn cudaDeviceGetDefaultMemPool(out: Out<Pool>, device: i32) { only_device(device).and_then(|()| out.set(Pool::DEFAULT)) }
    fn cudaDeviceGetMemPool(out: Out<Pool>, device: i32) { only_device(device).and_then(|()| out.set(pools::current(context()?, None)?)) }
    fn cudaDeviceSetMemPool(device: i32, pool: Pool) { only_device(device).and_then(|()| pools::current(context()?, Some(pool)).map(drop)) }
    fn cudaMemGetDefaultMemPool(out: Out<Pool>, location: In<MemoryLocation>, kind: u32) {
        check_kind(location.get()?, kind).and_then(|()| out.set(Pool::DEFAULT))
    }
    fn cudaMemGetMemPool(out: Out<Pool>, location: In<MemoryLocation>, kind: u32) {
        check_kind(location.get()?, kind).and_then(|()| out.set(pools::current(context()?, None)?))
    }
    fn cudaMemSetMemPool(location: In<MemoryLocation>, kind: u32, pool: Pool) {
        check_kind(location.get()?, kind).and_then(|()| pools::current(context()?, Some(pool)).map(drop))
    }

    fn cudaDeviceGraphMemTrim(device: i32) { only_device(device).and(context()).map(|context| pools::graph_memory_info(context, |pool| pool.trim(0))) }
    fn cudaDeviceGetGraphMemAttribute(device: i32, attribute: u32, out: Out<u64>) {
        pools::graph_memory_info(context()?, |pool| get_attribute(pool, graph_attribute(device, attribute)?, out))
    }
    fn cudaDeviceSetGraphMemAttribute(device: i32, attribute: u32, value: In<u64>) {
        pools::graph_memory_info(context()?, |pool| set_attribute(pool, graph_attribute(device, attribute)?, value))
    }
}
