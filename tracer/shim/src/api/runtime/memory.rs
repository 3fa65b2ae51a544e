//! Allocating, freeing and asking about linear memory.

use super::copies::PitchedPointer;
use super::{call, context, registry};
use crate::api::abi::{Out, entry_points};
use crate::context::{Allocation, Context, MemoryKind};
use crate::error::{Error, Result, valid};
use crate::worker::Location;

/// The start of `cudaPointerAttributes`, which all versions share.
#[derive(Clone, Copy)]
#[repr(C)]
struct PointerAttributes {
    memory_type: u32,
    device: i32,
    device_pointer: u64,
    host_pointer: u64,
}

/// CUDA's number for no device.
pub(super) const NO_DEVICE: i32 = -2;

/// `cudaExtent`: width, height and depth.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Extent(pub [u64; 3]);

fn pinned(address: u64) -> Result<Allocation> {
    context()?
        .allocation(address)
        .filter(|allocation| allocation.kind.location() == Location::Pinned)
        .ok_or(Error::InvalidValue)
}

entry_points! { via call;
    fn cudaMalloc(out: Out<u64>, bytes: u64) { out.required()?.set(context()?.allocate(bytes)?) }
    fn cudaMallocManaged(out: Out<u64>, bytes: u64, flags: u32) { out.required()?.set(context()?.allocate_managed(bytes, flags)?) }
    fn cudaMallocPitch(out: Out<u64>, pitch_out: Out<u64>, row_bytes: u64, rows: u64) {
        valid(!out.is_null() && !pitch_out.is_null())?;
        let (address, pitch) = context()?.allocate_pitched(row_bytes, rows)?;
        out.set(address).and(pitch_out.set(pitch))
    }
    fn cudaMalloc3D(out: Out<PitchedPointer>, extent: Extent) {
        let (out, [row_bytes, rows, slices]) = (out.required()?, extent.0);
        let (address, pitch) = context()?.allocate_pitched(row_bytes, rows.saturating_mul(slices))?;
        out.set(PitchedPointer { address, pitch, row_bytes, rows })
    }
    fn cudaFree(address: u64) { context()?.free(address) }

    fn cudaMallocHost(out: Out<u64>, bytes: u64) { out.required()?.set(context()?.allocate_host(bytes, 0)?) }
    fn cudaHostAlloc(out: Out<u64>, bytes: u64, flags: u32) { out.required()?.set(context()?.allocate_host(bytes, flags)?) }
    fn cudaFreeHost(address: u64) { context()?.free_host(address) }
    fn cudaHostRegister(address: u64, bytes: u64, flags: u32) { context()?.register_host(address, bytes, flags) }
    fn cudaHostUnregister(address: u64) { context()?.unregister_host(address) }
    fn cudaHostGetFlags(out: Out<u32>, address: u64) { out.set(pinned(address)?.flags) }
    fn cudaHostGetDevicePointer(out: Out<u64>, address: u64, flags: u32) {
        let visible = context()?.allocation(address).is_some_and(|allocation| allocation.kind.is_host_visible());
        valid(flags == 0 && visible).and_then(|()| out.set(address))
    }

    fn cudaMemGetInfo(free_out: Out<u64>, total_out: Out<u64>) {
        let (free, total) = context()?.memory_info();
        free_out.offer(free);
        total_out.offer(total);
        Ok(())
    }
    fn cudaPointerGetAttributes(out: Out<PointerAttributes>, address: u64) {
        let kind = Context::get()?.allocation(address).map(|allocation| allocation.kind);
        let (memory_type, device, device_pointer, host_pointer) = match kind.map(MemoryKind::location) {
            None | Some(Location::Pageable) => (0, NO_DEVICE, 0, address),
            Some(Location::Pinned) => (1, 0, address, address),
            Some(Location::Device) => (2, 0, address, 0),
            Some(Location::Managed) => (3, 0, address, address),
        };
        out.set(PointerAttributes { memory_type, device, device_pointer, host_pointer })
    }
    fn cudaGetSymbolAddress(out: Out<u64>, symbol: u64) { out.set(registry::variable(symbol)?.address) }
    fn cudaGetSymbolSize(out: Out<u64>, symbol: u64) { out.set(registry::variable(symbol)?.bytes) }
}
