//! Questions about the device, which need no context.

use super::after_init;
use crate::api::abi::aliases;
use crate::api::abi::{Out, Text, entry_points};
use crate::api::runtime::only_device;
use crate::context::{Context, Pool, pools, questions};
use crate::device;
use crate::error::{Error, Result, ensure};

/// The attributes that make up a `CUdevprop`, in the order of its fields.
const OLD_PROPERTIES: [u32; 14] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14];

entry_points! { via after_init;
    fn cuDeviceGetCount(count: Out<i32>) { count.set(1) }
    fn cuDeviceGet(device: Out<i32>, ordinal: i32) { only_device(ordinal).and_then(|()| device.set(0)) }
    fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, ordinal: i32) { only_device(ordinal).and_then(|()| uuid.set(device::UUID)) }

    fn cuDeviceGetName(name: Out<u8>, capacity: i32, ordinal: i32) {
        only_device(ordinal)?;
        name.set_text(&device::design().name, capacity.max(0) as usize)
    }

    fn cuDeviceTotalMem_v2(bytes: Out<u64>, ordinal: i32) {
        only_device(ordinal).and_then(|()| bytes.set(device::design().memory_bytes))
    }

    fn cuDeviceGetAttribute(value: Out<u32>, id: u32, ordinal: i32) {
        only_device(ordinal)?;
        value.set(questions::attribute(Context::get()?, id)?)
    }

    fn cuDeviceComputeCapability(major: Out<u32>, minor: Out<u32>, ordinal: i32) {
        only_device(ordinal)?;
        let capability = device::capability::reveal();
        major.set(capability / 10).and(minor.set(capability % 10))
    }

    fn cuDeviceGetProperties(properties: Out<u32>, ordinal: i32) {
        only_device(ordinal)?;
        let context = Context::get()?;
        properties.set_all(&OLD_PROPERTIES.iter().map(|&id| questions::attribute(context, id)).collect::<Result<Vec<_>>>()?)
    }

    fn cuDeviceGetPCIBusId(text: Out<u8>, capacity: i32, ordinal: i32) {
        only_device(ordinal)?;
        text.set_text(device::PCI_BUS_ID, capacity.max(0) as usize)
    }

    fn cuDeviceGetByPCIBusId(ordinal: Out<i32>, text: Text) {
        ensure(device::PCI_BUS_ID.contains(&text.get()?), Error::InvalidDevice).and_then(|()| ordinal.set(0))
    }

    fn cuDeviceGetTexture1DLinearMaxWidth(texels: Out<u64>, _format: u32, _channels: u32, ordinal: i32) {
        only_device(ordinal).and_then(|()| texels.set(device::MAX_LINEAR_TEXELS))
    }

    fn cuDeviceCanAccessPeer(can: Out<i32>, ordinal: i32, peer: i32) {
        only_device(ordinal).and(only_device(peer)).and_then(|()| can.set(0))
    }

    fn cuDeviceGetDefaultMemPool(pool: Out<Pool>, ordinal: i32) {
        only_device(ordinal).and_then(|()| pool.set(Pool::DEFAULT))
    }

    fn cuDeviceGetMemPool(pool: Out<Pool>, ordinal: i32) {
        only_device(ordinal)?;
        pool.set(pools::current(Context::live()?, None)?)
    }

    fn cuDeviceSetMemPool(ordinal: i32, pool: Pool) {
        only_device(ordinal)?;
        pools::current(Context::live()?, Some(pool)).map(drop)
    }
}

aliases! {
    cuDeviceGetUuid = cuDeviceGetUuid_v2;
}
