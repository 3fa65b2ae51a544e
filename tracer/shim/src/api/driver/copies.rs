//! Copies and memsets.

use super::in_context;
use super::memory::{ON_DEVICE, ON_HOST};
use crate::api::abi::{In, entry_points};
use crate::context::Call::{self, Async, Blocking};
use crate::context::{Array, Context, Memcpy, Memset, Place, Side, Stream, transfers};
use crate::error::{Error, Result};
use crate::host::Pointer;

const IN_ARRAY: u32 = 3;
const ANYWHERE: u32 = 4;

/// The fields that say what one end of a 2D or 3D copy is in.
#[derive(Clone, Copy)]
#[repr(C)]
struct Memory {
    kind: u32,
    host: Pointer,
    device: Pointer,
    array: Array,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct End2D {
    origin: [u64; 2],
    memory: Memory,
    pitch: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct End3D {
    origin: [u64; 3],
    level: u64,
    memory: Memory,
    context: u64,
    pitch: u64,
    rows: u64,
}

/// A `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Copy2D {
    from: End2D,
    to: End2D,
    extent: [u64; 2],
}

/// A `CUDA_MEMCPY3D` or a `CUDA_MEMCPY3D_PEER`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Copy3D {
    from: End3D,
    to: End3D,
    extent: [u64; 3],
}

impl Memory {
    fn place(self, origin: [u64; 3], pitch: u64, rows: u64) -> Result<Place> {
        let (base, side) = match self.kind {
            ON_HOST => (self.host, Side::Host),
            ON_DEVICE => (self.device, Side::Device),
            ANYWHERE => (self.device, Side::Either),
            IN_ARRAY => return Ok(Place::Array { array: self.array, origin }),
            _ => return Err(Error::InvalidValue),
        };
        let [x, y, z] = origin;
        let row = z.saturating_mul(rows).saturating_add(y);
        Ok(Place::Linear { pointer: base.offset(row.saturating_mul(pitch)).offset(x), pitch, rows, side })
    }
}

impl Copy2D {
    fn run(self, call: Call) -> Result {
        let place = |end: End2D| end.memory.place([end.origin[0], end.origin[1], 0], end.pitch, 0);
        let [row_bytes, rows] = self.extent;
        transfers::memcpy(
            Context::live()?,
            Memcpy { to: place(self.to)?, from: place(self.from)?, extent: [row_bytes, rows, 1] },
            call,
        )
    }
}

impl Copy3D {
    pub(super) fn read(self) -> Result<Memcpy> {
        let place = |end: End3D| end.memory.place(end.origin, end.pitch, end.rows);
        Ok(Memcpy { to: place(self.to)?, from: place(self.from)?, extent: self.extent })
    }

    fn run(self, call: Call) -> Result {
        transfers::memcpy(Context::live()?, self.read()?, call)
    }
}

fn host(address: Pointer) -> Place {
    Place::flat(address, Side::Host)
}

fn device(address: Pointer) -> Place {
    Place::flat(address, Side::Device)
}

fn either(address: Pointer) -> Place {
    Place::flat(address, Side::Either)
}

fn within(array: Array, offset: u64) -> Place {
    Place::Array { array, origin: [offset, 0, 0] }
}

fn copy(to: Place, from: Place, bytes: u64, call: Call) -> Result {
    transfers::memcpy(Context::live()?, Memcpy::flat(to, from, bytes), call)
}

/// Sets `width` elements of the type of `value` in each row.
fn fill<T: Into<u32>>(address: u64, pitch: u64, value: T, width: u64, rows: u64, call: Call) -> Result {
    let element_bytes = size_of::<T>() as u32;
    let extent = [width.saturating_mul(element_bytes.into()), rows, 1];
    transfers::memset(
        Context::live()?,
        Memset { address, pitch, rows, extent, value: value.into(), element_bytes },
        call,
    )
}

entry_points! { via in_context;
    fn cuMemcpy | cuMemcpy_ptds(to: Pointer, from: Pointer, bytes: u64) {
        copy(either(to), either(from), bytes, Blocking)
    }
    fn cuMemcpyAsync | cuMemcpyAsync_ptsz(to: Pointer, from: Pointer, bytes: u64, stream: Stream) {
        copy(either(to), either(from), bytes, Async(stream))
    }
    fn cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds(to: Pointer, from: Pointer, bytes: u64) {
        copy(device(to), host(from), bytes, Blocking)
    }
    fn cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz(to: Pointer, from: Pointer, bytes: u64, stream: Stream) {
        copy(device(to), host(from), bytes, Async(stream))
    }
    fn cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds(to: Pointer, from: Pointer, bytes: u64) {
        copy(host(to), device(from), bytes, Blocking)
    }
    fn cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz(to: Pointer, from: Pointer, bytes: u64, stream: Stream) {
        copy(host(to), device(from), bytes, Async(stream))
    }
    fn cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds(to: Pointer, from: Pointer, bytes: u64) {
        copy(device(to), device(from), bytes, Blocking)
    }
    fn cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz(to: Pointer, from: Pointer, bytes: u64, stream: Stream) {
        copy(device(to), device(from), bytes, Async(stream))
    }
    fn cuMemcpyPeer | cuMemcpyPeer_ptds(to: Pointer, _to_context: u64, from: Pointer, _from_context: u64, bytes: u64) {
        copy(device(to), device(from), bytes, Blocking)
    }
    fn cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz(to: Pointer, _to_context: u64, from: Pointer, _from_context: u64, bytes: u64, stream: Stream) {
        copy(device(to), device(from), bytes, Async(stream))
    }
    fn cuMemcpyHtoA_v2 | cuMemcpyHtoA_v2_ptds(to: Array, at: u64, from: Pointer, bytes: u64) {
        copy(within(to, at), host(from), bytes, Blocking)
    }
    fn cuMemcpyHtoAAsync_v2 | cuMemcpyHtoAAsync_v2_ptsz(to: Array, at: u64, from: Pointer, bytes: u64, stream: Stream) {
        copy(within(to, at), host(from), bytes, Async(stream))
    }
    fn cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds(to: Pointer, from: Array, at: u64, bytes: u64) {
        copy(host(to), within(from, at), bytes, Blocking)
    }
    fn cuMemcpyAtoHAsync_v2 | cuMemcpyAtoHAsync_v2_ptsz(to: Pointer, from: Array, at: u64, bytes: u64, stream: Stream) {
        copy(host(to), within(from, at), bytes, Async(stream))
    }
    fn cuMemcpyDtoA_v2 | cuMemcpyDtoA_v2_ptds(to: Array, at: u64, from: Pointer, bytes: u64) {
        copy(within(to, at), device(from), bytes, Blocking)
    }
    fn cuMemcpyAtoD_v2 | cuMemcpyAtoD_v2_ptds(to: Pointer, from: Array, at: u64, bytes: u64) {
        copy(device(to), within(from, at), bytes, Blocking)
    }
    fn cuMemcpyAtoA_v2 | cuMemcpyAtoA_v2_ptds(to: Array, to_at: u64, from: Array, from_at: u64, bytes: u64) {
        copy(within(to, to_at), within(from, from_at), bytes, Blocking)
    }
    fn cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds(copy: In<Copy2D>) {
        copy.get()?.run(Blocking)
    }
    fn cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz(copy: In<Copy2D>, stream: Stream) {
        copy.get()?.run(Async(stream))
    }
    fn cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds(copy: In<Copy2D>) {
        copy.get()?.run(Blocking)
    }
    fn cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds(copy: In<Copy3D>) {
        copy.get()?.run(Blocking)
    }
    fn cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz(copy: In<Copy3D>, stream: Stream) {
        copy.get()?.run(Async(stream))
    }
    fn cuMemcpy3DPeer | cuMemcpy3DPeer_ptds(copy: In<Copy3D>) {
        copy.get()?.run(Blocking)
    }
    fn cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz(copy: In<Copy3D>, stream: Stream) {
        copy.get()?.run(Async(stream))
    }
}

entry_points! { via in_context;
    fn cuMemsetD8_v2 | cuMemsetD8_v2_ptds(to: u64, value: u8, count: u64) {
        fill(to, 0, value, count, 1, Blocking)
    }
    fn cuMemsetD8Async | cuMemsetD8Async_ptsz(to: u64, value: u8, count: u64, stream: Stream) {
        fill(to, 0, value, count, 1, Async(stream))
    }
    fn cuMemsetD16_v2 | cuMemsetD16_v2_ptds(to: u64, value: u16, count: u64) {
        fill(to, 0, value, count, 1, Blocking)
    }
    fn cuMemsetD16Async | cuMemsetD16Async_ptsz(to: u64, value: u16, count: u64, stream: Stream) {
        fill(to, 0, value, count, 1, Async(stream))
    }
    fn cuMemsetD32_v2 | cuMemsetD32_v2_ptds(to: u64, value: u32, count: u64) {
        fill(to, 0, value, count, 1, Blocking)
    }
    fn cuMemsetD32Async | cuMemsetD32Async_ptsz(to: u64, value: u32, count: u64, stream: Stream) {
        fill(to, 0, value, count, 1, Async(stream))
    }
    fn cuMemsetD2D8_v2 | cuMemsetD2D8_v2_ptds(to: u64, pitch: u64, value: u8, width: u64, rows: u64) {
        fill(to, pitch, value, width, rows, Blocking)
    }
    fn cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz(to: u64, pitch: u64, value: u8, width: u64, rows: u64, stream: Stream) {
        fill(to, pitch, value, width, rows, Async(stream))
    }
    fn cuMemsetD2D16_v2 | cuMemsetD2D16_v2_ptds(to: u64, pitch: u64, value: u16, width: u64, rows: u64) {
        fill(to, pitch, value, width, rows, Blocking)
    }
    fn cuMemsetD2D16Async | cuMemsetD2D16Async_ptsz(to: u64, pitch: u64, value: u16, width: u64, rows: u64, stream: Stream) {
        fill(to, pitch, value, width, rows, Async(stream))
    }
    fn cuMemsetD2D32_v2 | cuMemsetD2D32_v2_ptds(to: u64, pitch: u64, value: u32, width: u64, rows: u64) {
        fill(to, pitch, value, width, rows, Blocking)
    }
    fn cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz(to: u64, pitch: u64, value: u32, width: u64, rows: u64, stream: Stream) {
        fill(to, pitch, value, width, rows, Async(stream))
    }
}
