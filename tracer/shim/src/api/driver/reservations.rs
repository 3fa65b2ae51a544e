//! Virtual memory management: reserved ranges of addresses, and physical memory mapped into them.

use super::after_init;
use crate::api::abi::{In, Out, entry_points};
use crate::context::reservations::{self, GRANULE_BYTES, Properties};
use crate::context::{Context, Physical};
use crate::error::valid;
use crate::process::unsupported;

const PINNED: u32 = 1;
const ON_DEVICE: u32 = 1;
const READ_WRITE: u64 = 3;

entry_points! { via after_init;
    fn cuMemGetAllocationGranularity(bytes: Out<u64>, _properties: u64, _option: u32) { bytes.set(GRANULE_BYTES) }

    /// The address that the program would like is only a hint.
    fn cuMemAddressReserve(address: Out<u64>, bytes: u64, alignment: u64, _hint: u64, flags: u64) {
        valid(flags == 0)?;
        address.required()?.set(reservations::reserve(Context::live()?, bytes, alignment)?)
    }

    fn cuMemAddressFree(address: u64, bytes: u64) { reservations::free_addresses(Context::live()?, address, bytes) }

    fn cuMemCreate(handle: Out<Physical>, bytes: u64, properties: In<Properties>, flags: u64) {
        let properties @ [kind, _handle_types, location, device, ..] = properties.get()?;
        valid(flags == 0 && kind == PINNED)?;
        if (location, device) != (ON_DEVICE, 0) {
            return Err(unsupported("cuMemCreate anywhere but on device 0"));
        }
        handle.required()?.set(reservations::create(Context::live()?, bytes, properties)?)
    }

    fn cuMemRelease(handle: Physical) { reservations::release(Context::live()?, handle) }

    fn cuMemMap(address: u64, bytes: u64, offset: u64, handle: Physical, flags: u64) {
        valid(flags == 0)?;
        reservations::map(Context::live()?, address, bytes, handle, offset)
    }

    fn cuMemUnmap(address: u64, bytes: u64) { reservations::unmap(Context::live()?, address, bytes) }

    /// Kernels may read and write all that is mapped, whatever the program sets.
    fn cuMemSetAccess(address: u64, _bytes: u64, _access: u64, _count: u64) { reservations::check_mapped(Context::live()?, address) }

    fn cuMemGetAccess(flags: Out<u64>, _location: u64, address: u64) {
        reservations::check_mapped(Context::live()?, address).and_then(|()| flags.set(READ_WRITE))
    }

    fn cuMemRetainAllocationHandle(handle: Out<Physical>, address: u64) {
        handle.required()?.set(reservations::retain(Context::live()?, address)?)
    }

    fn cuMemGetAllocationPropertiesFromHandle(properties: Out<Properties>, handle: Physical) {
        properties.set(reservations::properties(Context::live()?, handle)?)
    }
}
