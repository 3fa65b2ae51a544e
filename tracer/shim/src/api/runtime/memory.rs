//! Allocating, freeing and asking about linear memory.

use super::copies::PitchedPointer;
use super::{call, context, registry};
use crate::api::abi::{Out, entry_points};
use crate::context::{Allocation, Context, MemoryKind, memory};
use crate::error::{Error, Result, valid};
use crate::host::Pointer;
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
    memory::find(context()?, address)
        .filter(|allocation| allocation.kind.location() == Location::Pinned)
        .ok_or(Error::InvalidValue)
}

entry_points! { via call;
    fn cudaMalloc(out: Out<u64>, bytes: u64) { out.required()?.set(memory::allocate(context()?, bytes)?) }
    fn cudaMallocManaged(out: Out<u64>, bytes: u64, flags: u32) { out.required()?.set(memory::allocate_managed(context()?, bytes, flags)?) }
    fn cudaMallocPitch(out: Out<u64>, pitch_out: Out<u64>, row_bytes: u64, rows: u64) {
        valid(!out.is_null() && !pitch_out.is_null())?;
        let (address, pitch) = memory::allocate_pitched(context()?, row_bytes, rows)?;
        out.set(address).and(pitch_out.set(pitch))
    }
    fn cudaMalloc3D(out: Out<PitchedPointer<u64>>, extent: Extent) {
        let (out, [row_bytes, rows, slices]) = (out.required()?, extent.0);
        let (address, pitch) = memory::allocate_pitched(context()?, row_bytes, rows.saturating_mul(slices))?;
        out.set(PitchedPointer { address, pitch, row_bytes, rows })
    }
    fn cudaFree(address: u64) { memory::free(context()?, address) }

    fn cudaMallocHost(out: Out<u64>, bytes: u64) { out.required()?.set(memory::allocate_host(context()?, bytes, 0)?) }
    fn cudaHostAlloc(out: Out<u64>, bytes: u64, flags: u32) { out.required()?.set(memory::allocate_host(context()?, bytes, flags)?) }
    fn cudaFreeHost(address: u64) { memory::free_host(context()?, address) }
    fn cudaHostRegister(address: Pointer, bytes: u64, flags: u32) { memory::register_host(context()?, address, bytes, flags) }
    fn cudaHostUnregister(address: u64) { memory::unregister_host(context()?, address) }
    fn cudaHostGetFlags(out: Out<u32>, address: u64) { out.set(pinned(address)?.flags) }
    fn cudaHostGetDevicePointer(out: Out<u64>, address: u64, flags: u32) {
        let visible = memory::find(context()?, address).is_some_and(|allocation| allocation.kind.is_host_visible());
        valid(flags == 0 && visible).and_then(|()| out.set(address))
    }

    fn cudaMemGetInfo(free_out: Out<u64>, total_out: Out<u64>) {
        let (free, total) = memory::info(context()?);
        free_out.offer(free);
        total_out.offer(total);
        Ok(())
    }
    fn cudaPointerGetAttributes(out: Out<PointerAttributes>, address: u64) {
        let kind = memory::find(Context::get()?, address).map(|allocation| allocation.kind);
        let (memory_type, device, device_pointer, host_pointer) = match kind.map(MemoryKind::location) {
            None | Some(Location::Pageable) => (0, NO_DEVICE, 0, address),
            Some(Location::Pinned) => (1, 0, address, address),
            Some(Location::Device) => (2, 0, address, 0),
            Some(Location::Managed) => (3, 0, address, address),
        };
        out.set(PointerAttributes { memory_type, device, device_pointer, host_pointer })
    }
    fn cudaGetSymbolAddress(out: Out<u64>, symbol: Pointer) { out.set(registry::variable(symbol)?.address) }
    fn cudaGetSymbolSize(out: Out<u64>, symbol: Pointer) { out.set(registry::variable(symbol)?.bytes) }
}
