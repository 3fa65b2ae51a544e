//! Copies and memsets. Each form is turned into the context's one description of a copy or a memset.

use super::memory::Extent;
use super::{call, context, only_device, registry, version};
use crate::api::abi::{In, Word, entry_points};
use crate::context::Call::{self, Async, Blocking};
use crate::context::{Array, Memcpy, Memset, Place, Side, Stream, arrays, streams, transfers};
use crate::error::{Error, Result, ensure, valid};
use crate::host::Pointer;

/// `cudaMemcpyKind`s.
const DEVICE_TO_DEVICE: u32 = 3;
const BY_POINTER: u32 = 4;

/// `cudaPitchedPtr`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct PitchedPointer<Address = Pointer> {
    pub address: Address,
    pub pitch: u64,
    pub row_bytes: u64,
    pub rows: u64,
}

/// One end of a `cudaMemcpy3DParms`. An array's positions count texels, and linear memory's count bytes.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct End<Address = Pointer> {
    array: Array,
    position: [u64; 3],
    pointer: PitchedPointer<Address>,
}

/// `cudaMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Copy3d<Address = Pointer> {
    from: End<Address>,
    to: End<Address>,
    extent: [u64; 3],
    kind: u32,
}

/// `cudaMemcpy3DPeerParms`.
#[derive(Clone, Copy)]
#[repr(C)]
struct PeerCopy3d {
    from: End,
    from_device: i32,
    to: End,
    to_device: i32,
    extent: [u64; 3],
}

/// `cudaMemcpy3DOperand`.
#[derive(Clone, Copy)]
#[repr(C)]
struct BatchEnd {
    kind: u32,
    /// An address or an array.
    handle: Pointer,
    /// The texels in a row and the rows in a slice, with 0 for no padding; or a position in the array.
    layout: [u64; 3],
}

/// `cudaMemcpy3DBatchOp`.
#[derive(Clone, Copy)]
#[repr(C)]
struct BatchCopy3d {
    from: BatchEnd,
    to: BatchEnd,
    extent: [u64; 3],
    hints: [u32; 2],
}

/// `cudaMemcpyAttributes`, which starts with the order in which the source may be read.
type Hints = [u32; 6];

impl BatchCopy3d {
    fn run(self, stream: Stream) -> Result {
        copy_with_order(self.to_memcpy(), self.hints[0], stream)
    }

    fn to_memcpy(self) -> Result<Memcpy> {
        const ARRAY: u32 = 2;
        let array = |end: BatchEnd| Array(if end.kind == ARRAY { end.handle.address() } else { 0 });
        let texel_bytes = texel_bytes([array(self.from), array(self.to)])?;
        let end = |end: BatchEnd| {
            let [width, rows] =
                [0, 1].map(|axis| if end.layout[axis] == 0 { self.extent[axis] } else { end.layout[axis] });
            let pitch = width.saturating_mul(texel_bytes);
            match end.kind {
                ARRAY => End { array: array(end), position: end.layout, ..End::default() },
                _ => End {
                    pointer: PitchedPointer { address: end.handle, pitch, row_bytes: pitch, rows },
                    ..End::default()
                },
            }
        };
        Copy3d { from: end(self.from), to: end(self.to), extent: self.extent, kind: BY_POINTER }.to_memcpy()
    }
}

/// The sides that a kind of copy goes to and comes from.
fn sides(kind: u32) -> Result<(Side, Side)> {
    use Side::{Device, Either, Host};
    let by_kind = [(Host, Host), (Device, Host), (Host, Device), (Device, Device), (Either, Either)];
    by_kind.get(kind as usize).copied().ok_or(Error::InvalidMemcpyDirection)
}

fn on_device(side: Side) -> Result {
    ensure(side != Side::Host, Error::InvalidMemcpyDirection)
}

/// The size of the texels in whichever end is an array; 1 if neither is.
fn texel_bytes(arrays: [Array; 2]) -> Result<u64> {
    let arrays = arrays.into_iter().filter(|&array| array != Array::default());
    let sizes = arrays
        .map(|array| Ok(arrays::shape_of(context()?, array)?.format.bytes() as u64))
        .collect::<Result<Vec<_>>>()?;
    valid(sizes.first() == sizes.last()).map(|()| sizes.first().copied().unwrap_or(1))
}

impl End {
    fn place(self, side: Side, texel_bytes: u64, extent: [u64; 3]) -> Result<Place> {
        let ([x, y, z], PitchedPointer { address, pitch, rows, .. }) = (self.position, self.pointer);
        valid((self.array == Array::default()) != address.is_null())?;
        if address.is_null() {
            return on_device(side)
                .map(|()| Place::Array { array: self.array, origin: [x.saturating_mul(texel_bytes), y, z] });
        }
        ensure(extent[0] <= pitch || extent[1..] == [1, 1], Error::InvalidPitchValue)?;
        let offset = z.saturating_mul(rows).saturating_add(y).saturating_mul(pitch).saturating_add(x);
        let pitch = if extent[1..] == [1, 1] { pitch.max(extent[0]) } else { pitch };
        Ok(Place::Linear { pointer: address.offset(offset), pitch, rows, side })
    }
}

impl End<u64> {
    fn of(place: Place, texel_bytes: u64, row_bytes: u64) -> Self {
        let linear = |address, pitch, rows| Self {
            pointer: PitchedPointer { address, pitch, row_bytes, rows },
            ..Self::default()
        };
        match place {
            Place::Linear { pointer, pitch, rows, .. } => linear(pointer.address(), pitch, rows),
            Place::Device(address) | Place::Symbol(address) => linear(address, 0, 0),
            Place::Array { array, origin: [x, y, z] } => {
                Self { array, position: [x / texel_bytes, y, z], ..Self::default() }
            }
        }
    }
}

impl Copy3d {
    pub(super) fn to_memcpy(self) -> Result<Memcpy> {
        let ((to, from), texel_bytes) = (sides(self.kind)?, texel_bytes([self.from.array, self.to.array])?);
        let extent = [self.extent[0].saturating_mul(texel_bytes), self.extent[1], self.extent[2]];
        Ok(Memcpy {
            to: self.to.place(to, texel_bytes, extent)?,
            from: self.from.place(from, texel_bytes, extent)?,
            extent,
        })
    }
}

impl Copy3d<u64> {
    pub(super) fn of(Memcpy { to, from, extent: [row_bytes, rows, slices] }: Memcpy) -> Result<Self> {
        let parts = |place| match place {
            Place::Array { array, .. } => (array, Side::Device),
            Place::Linear { side, .. } => (Array::default(), side),
            Place::Device(_) | Place::Symbol(_) => (Array::default(), Side::Device),
        };
        let ((to_array, to_side), (from_array, from_side)) = (parts(to), parts(from));
        let texel_bytes = texel_bytes([to_array, from_array])?;
        Ok(Self {
            from: End::of(from, texel_bytes, row_bytes),
            to: End::of(to, texel_bytes, row_bytes),
            extent: [row_bytes / texel_bytes, rows, slices],
            kind: (0..BY_POINTER).find(|&kind| sides(kind) == Ok((to_side, from_side))).unwrap_or(BY_POINTER),
        })
    }
}

impl PeerCopy3d {
    fn to_memcpy(self) -> Result<Memcpy> {
        only_device(self.from_device | self.to_device)?;
        Copy3d { from: self.from, to: self.to, extent: self.extent, kind: DEVICE_TO_DEVICE }.to_memcpy()
    }
}

pub(super) fn flat(to: Pointer, from: Pointer, bytes: u64, kind: u32) -> Result<Memcpy> {
    let (to_side, from_side) = sides(kind)?;
    Ok(Memcpy::flat(Place::flat(to, to_side), Place::flat(from, from_side), bytes))
}

fn in_symbol(symbol: Pointer, bytes: u64, offset: u64, side: Side) -> Result<Place> {
    let variable = registry::variable(symbol)?;
    let address = variable.address.saturating_add(offset);
    valid(bytes == 0 || variable.holds(address, bytes))?;
    on_device(side).map(|()| Place::Symbol(address))
}

pub(super) fn to_symbol(
    symbol: Pointer,
    from: Pointer,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result<Memcpy> {
    let (to_side, from_side) = sides(kind)?;
    Ok(Memcpy::flat(in_symbol(symbol, bytes, offset, to_side)?, Place::flat(from, from_side), bytes))
}

pub(super) fn from_symbol(
    to: Pointer,
    symbol: Pointer,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result<Memcpy> {
    let (to_side, from_side) = sides(kind)?;
    Ok(Memcpy::flat(Place::flat(to, to_side), in_symbol(symbol, bytes, offset, from_side)?, bytes))
}

/// One end of a copy in at most two dimensions.
#[derive(Clone, Copy)]
enum Plane {
    /// An address and a pitch.
    Rows(Pointer, u64),
    /// An array from a byte of a row on.
    Texels(Array, u64, u64),
    /// A single run of bytes from an address.
    Run(Pointer),
    /// A single run of an array's bytes, which goes on from row to row.
    TexelRun(Array, u64, u64),
}
use Plane::{Rows, Run, TexelRun, Texels};

fn planar(to: Plane, from: Plane, row_bytes: u64, rows: u64, kind: u32) -> Result<Memcpy> {
    let place = |plane, side| match plane {
        Rows(address, pitch) => ensure(
            pitch >= row_bytes || rows == 0,
            if rows == 1 { Error::InvalidValue } else { Error::InvalidPitchValue },
        )
        .map(|()| Place::Linear { pointer: address, pitch, rows, side }),
        Texels(array, x, y) => on_device(side).map(|()| Place::Array { array, origin: [x, y, 0] }),
        Run(address) => Ok(Place::flat(address, side)),
        TexelRun(array, x, y) => on_device(side).and_then(|()| arrays::run(context()?, array, x, y)),
    };
    let (to_side, from_side) = sides(kind)?;
    Ok(Memcpy { to: place(to, to_side)?, from: place(from, from_side)?, extent: [row_bytes, rows, 1] })
}

fn copy(copy: Result<Memcpy>, call: Call) -> Result {
    transfers::memcpy(context()?, copy?, call)
}

/// Queues a copy. If its source lasts only as long as the call, the call waits for it.
fn copy_with_order(what: Result<Memcpy>, source_order: u32, stream: Stream) -> Result {
    const DURING_THE_CALL: u32 = 2;
    copy(what, Async(stream))?;
    if source_order == DURING_THE_CALL { streams::synchronize(context()?, stream) } else { Ok(()) }
}

/// Queues copies. Each entry of `hints` holds from the copy that `starts` gives for it.
fn copy_batch(
    [to, from]: [In<Pointer>; 2],
    sizes: &[u64],
    hints: In<Hints>,
    starts: &[usize],
    stream: Stream,
) -> Result {
    sizes.iter().enumerate().try_for_each(|(index, &bytes)| {
        let own = starts.partition_point(|&start| start <= index).checked_sub(1);
        let source_order = own.map_or(Ok(0), |own| hints.at(own).map(|hints| hints[0]))?;
        copy_with_order(flat(to.at(index)?, from.at(index)?, bytes, BY_POINTER), source_order, stream)
    })
}

fn fill(address: u64, pitch: u64, rows: u64, value: u32, extent: [u64; 3], call: Call) -> Result {
    transfers::memset(context()?, Memset { address, pitch, rows, extent, value, element_bytes: 1 }, call)
}

entry_points! { via call;
    fn cudaMemcpy | cudaMemcpy_ptds(to: Pointer, from: Pointer, bytes: u64, kind: u32) { copy(flat(to, from, bytes, kind), Blocking) }
    fn cudaMemcpyAsync | cudaMemcpyAsync_ptsz(to: Pointer, from: Pointer, bytes: u64, kind: u32, stream: Stream) {
        copy(flat(to, from, bytes, kind), Async(stream))
    }
    fn cudaMemcpyPeer(to: Pointer, to_device: i32, from: Pointer, from_device: i32, bytes: u64) {
        copy(only_device(to_device | from_device).and(flat(to, from, bytes, DEVICE_TO_DEVICE)), Blocking)
    }
    fn cudaMemcpyPeerAsync(to: Pointer, to_device: i32, from: Pointer, from_device: i32, bytes: u64, stream: Stream) {
        copy(only_device(to_device | from_device).and(flat(to, from, bytes, DEVICE_TO_DEVICE)), Async(stream))
    }
    fn cudaMemcpyWithAttributesAsync | cudaMemcpyWithAttributesAsync_ptsz(to: Pointer, from: Pointer, bytes: u64, hints: In<u32>, stream: Stream) {
        copy_with_order(flat(to, from, bytes, BY_POINTER), hints.get()?, stream)
    }
    fn cudaMemcpy3DWithAttributesAsync | cudaMemcpy3DWithAttributesAsync_ptsz(what: In<BatchCopy3d>, flags: u64, stream: Stream) {
        valid(flags == 0).and_then(|()| what.get()?.run(stream))
    }
    fn cuMemcpyBatchAsync_v2 | cuMemcpyBatchAsync_v2_ptsz(
        to: In<Pointer>, from: In<Pointer>, sizes: In<u64>, count: usize, hints: In<Hints>, starts: In<usize>, hint_count: usize, stream: Stream,
    ) {
        copy_batch([to, from], &sizes.to_vec(count)?, hints, &starts.to_vec(hint_count)?, stream)
    }
    fn cuMemcpy3DBatchAsync_v2 | cuMemcpy3DBatchAsync_v2_ptsz(count: usize, copies: In<BatchCopy3d>, _flags: u64, stream: Stream) {
        copies.to_vec(count)?.into_iter().try_for_each(|each| each.run(stream))
    }
    fn cudaMemcpyBatchAsync | cudaMemcpyBatchAsync_ptsz(
        to: In<Pointer>, from: In<Pointer>, sizes: In<u64>, count: usize, hints: In<Hints>, starts: In<usize>, hint_count: usize, eighth: Word, ninth: Word,
    ) {
        let stream = Stream(if version::is_13() { eighth } else { ninth }.value());
        copy_batch([to, from], &sizes.to_vec(count)?, hints, &starts.to_vec(hint_count)?, stream)
    }

    fn cudaMemcpyToSymbol | cudaMemcpyToSymbol_ptds(symbol: Pointer, from: Pointer, bytes: u64, offset: u64, kind: u32) {
        copy(to_symbol(symbol, from, bytes, offset, kind), Blocking)
    }
    fn cudaMemcpyToSymbolAsync | cudaMemcpyToSymbolAsync_ptsz(symbol: Pointer, from: Pointer, bytes: u64, offset: u64, kind: u32, stream: Stream) {
        copy(to_symbol(symbol, from, bytes, offset, kind), Async(stream))
    }
    fn cudaMemcpyFromSymbol | cudaMemcpyFromSymbol_ptds(to: Pointer, symbol: Pointer, bytes: u64, offset: u64, kind: u32) {
        copy(from_symbol(to, symbol, bytes, offset, kind), Blocking)
    }
    fn cudaMemcpyFromSymbolAsync | cudaMemcpyFromSymbolAsync_ptsz(to: Pointer, symbol: Pointer, bytes: u64, offset: u64, kind: u32, stream: Stream) {
        copy(from_symbol(to, symbol, bytes, offset, kind), Async(stream))
    }

    fn cudaMemcpy2D | cudaMemcpy2D_ptds(to: Pointer, to_pitch: u64, from: Pointer, from_pitch: u64, row_bytes: u64, rows: u64, kind: u32) {
        copy(planar(Rows(to, to_pitch), Rows(from, from_pitch), row_bytes, rows, kind), Blocking)
    }
    fn cudaMemcpy2DAsync | cudaMemcpy2DAsync_ptsz(
        to: Pointer, to_pitch: u64, from: Pointer, from_pitch: u64, row_bytes: u64, rows: u64, kind: u32, stream: Stream,
    ) {
        copy(planar(Rows(to, to_pitch), Rows(from, from_pitch), row_bytes, rows, kind), Async(stream))
    }
    fn cudaMemcpy2DToArray | cudaMemcpy2DToArray_ptds(to: Array, x: u64, y: u64, from: Pointer, pitch: u64, row_bytes: u64, rows: u64, kind: u32) {
        copy(planar(Texels(to, x, y), Rows(from, pitch), row_bytes, rows, kind), Blocking)
    }
    fn cudaMemcpy2DToArrayAsync | cudaMemcpy2DToArrayAsync_ptsz(
        to: Array, x: u64, y: u64, from: Pointer, pitch: u64, row_bytes: u64, rows: u64, kind: u32, stream: Stream,
    ) {
        copy(planar(Texels(to, x, y), Rows(from, pitch), row_bytes, rows, kind), Async(stream))
    }
    fn cudaMemcpy2DFromArray | cudaMemcpy2DFromArray_ptds(to: Pointer, pitch: u64, from: Array, x: u64, y: u64, row_bytes: u64, rows: u64, kind: u32) {
        copy(planar(Rows(to, pitch), Texels(from, x, y), row_bytes, rows, kind), Blocking)
    }
    fn cudaMemcpy2DFromArrayAsync | cudaMemcpy2DFromArrayAsync_ptsz(
        to: Pointer, pitch: u64, from: Array, x: u64, y: u64, row_bytes: u64, rows: u64, kind: u32, stream: Stream,
    ) {
        copy(planar(Rows(to, pitch), Texels(from, x, y), row_bytes, rows, kind), Async(stream))
    }
    fn cudaMemcpy2DArrayToArray | cudaMemcpy2DArrayToArray_ptds(
        to: Array, to_x: u64, to_y: u64, from: Array, from_x: u64, from_y: u64, row_bytes: u64, rows: u64, kind: u32,
    ) {
        copy(planar(Texels(to, to_x, to_y), Texels(from, from_x, from_y), row_bytes, rows, kind), Blocking)
    }

    fn cudaMemcpyToArray | cudaMemcpyToArray_ptds(to: Array, x: u64, y: u64, from: Pointer, bytes: u64, kind: u32) {
        copy(planar(TexelRun(to, x, y), Run(from), bytes, 1, kind), Blocking)
    }
    fn cudaMemcpyToArrayAsync | cudaMemcpyToArrayAsync_ptsz(to: Array, x: u64, y: u64, from: Pointer, bytes: u64, kind: u32, stream: Stream) {
        copy(planar(TexelRun(to, x, y), Run(from), bytes, 1, kind), Async(stream))
    }
    fn cudaMemcpyFromArray | cudaMemcpyFromArray_ptds(to: Pointer, from: Array, x: u64, y: u64, bytes: u64, kind: u32) {
        copy(planar(Run(to), TexelRun(from, x, y), bytes, 1, kind), Blocking)
    }
    fn cudaMemcpyFromArrayAsync | cudaMemcpyFromArrayAsync_ptsz(to: Pointer, from: Array, x: u64, y: u64, bytes: u64, kind: u32, stream: Stream) {
        copy(planar(Run(to), TexelRun(from, x, y), bytes, 1, kind), Async(stream))
    }
    fn cudaMemcpyArrayToArray | cudaMemcpyArrayToArray_ptds(
        to: Array, to_x: u64, to_y: u64, from: Array, from_x: u64, from_y: u64, bytes: u64, kind: u32,
    ) {
        copy(planar(TexelRun(to, to_x, to_y), TexelRun(from, from_x, from_y), bytes, 1, kind), Blocking)
    }

    fn cudaMemcpy3D | cudaMemcpy3D_ptds(what: In<Copy3d>) { copy(what.get()?.to_memcpy(), Blocking) }
    fn cudaMemcpy3DAsync | cudaMemcpy3DAsync_ptsz(what: In<Copy3d>, stream: Stream) { copy(what.get()?.to_memcpy(), Async(stream)) }
    fn cudaMemcpy3DBatchAsync | cudaMemcpy3DBatchAsync_ptsz(count: usize, copies: In<BatchCopy3d>, _third: Word, fourth: Word, fifth: Word) {
        let stream = Stream(if version::is_13() { fourth } else { fifth }.value());
        copies.to_vec(count)?.into_iter().try_for_each(|each| each.run(stream))
    }
    fn cudaMemcpy3DPeer | cudaMemcpy3DPeer_ptds(what: In<PeerCopy3d>) { copy(what.get()?.to_memcpy(), Blocking) }
    fn cudaMemcpy3DPeerAsync | cudaMemcpy3DPeerAsync_ptsz(what: In<PeerCopy3d>, stream: Stream) { copy(what.get()?.to_memcpy(), Async(stream)) }

    fn cudaMemset | cudaMemset_ptds(address: u64, value: u32, bytes: u64) { fill(address, 0, 0, value, [bytes, 1, 1], Blocking) }
    fn cudaMemsetAsync | cudaMemsetAsync_ptsz(address: u64, value: u32, bytes: u64, stream: Stream) {
        fill(address, 0, 0, value, [bytes, 1, 1], Async(stream))
    }
    fn cudaMemset2D | cudaMemset2D_ptds(address: u64, pitch: u64, value: u32, row_bytes: u64, rows: u64) {
        fill(address, pitch, rows, value, [row_bytes, rows, 1], Blocking)
    }
    fn cudaMemset2DAsync | cudaMemset2DAsync_ptsz(address: u64, pitch: u64, value: u32, row_bytes: u64, rows: u64, stream: Stream) {
        fill(address, pitch, rows, value, [row_bytes, rows, 1], Async(stream))
    }
    fn cudaMemset3D | cudaMemset3D_ptds(to: PitchedPointer<u64>, value: u32, extent: Extent) {
        fill(to.address, to.pitch, to.rows, value, extent.0, Blocking)
    }
    fn cudaMemset3DAsync | cudaMemset3DAsync_ptsz(to: PitchedPointer<u64>, value: u32, extent: Extent, stream: Stream) {
        fill(to.address, to.pitch, to.rows, value, extent.0, Async(stream))
    }
}
