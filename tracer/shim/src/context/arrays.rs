//! CUDA arrays and mipmaps. Their texels lie row after row in device memory, with no padding.

use warpreel_emulator::texture::{Level, TexelFormat};

use super::handles::Table;
use super::{Array, Context, MemoryKind, Mipmap, Place, State, memory};
use crate::error::{Error, Result, valid};
use crate::worker::{Location, Region};

const LAYERED: u32 = 1;
pub(super) const SURFACE_LOAD_STORE: u32 = 2;
const CUBEMAP: u32 = 4;
const TEXTURE_GATHER: u32 = 8;
const COLOR_ATTACHMENT: u32 = 0x20;
const CUBE_FACES: u64 = 6;
/// The largest width, height and depth.
const MAX_EXTENT: [u64; 3] = [1 << 17, 1 << 16, 1 << 14];

/// What a program asks for when it makes an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ArrayShape {
    pub format: TexelFormat,
    /// Width, height and depth in texels, with 0 for an axis that the array lacks.
    pub extent: [u64; 3],
    pub flags: u32,
}

impl ArrayShape {
    fn check(&self) -> Result {
        let [width, height, depth] = self.extent;
        let has = |flag| self.flags & flag != 0;
        valid(
            self.flags & !(LAYERED | SURFACE_LOAD_STORE | CUBEMAP | TEXTURE_GATHER | COLOR_ATTACHMENT) == 0,
        )?;
        valid(width > 0 && self.extent.iter().zip(MAX_EXTENT).all(|(&size, limit)| size <= limit))?;
        valid(if has(LAYERED) { depth > 0 } else { height > 0 || depth == 0 })?;
        let whole_cubes = if has(LAYERED) { depth.is_multiple_of(CUBE_FACES) } else { depth == CUBE_FACES };
        valid(!has(CUBEMAP) || width == height && whole_cubes)?;
        valid(!has(TEXTURE_GATHER) || height > 0 && depth == 0)
    }

    /// Bytes in a row, rows, and slices.
    pub(crate) fn byte_extent(&self) -> [u64; 3] {
        let [width, height, depth] = self.extent;
        [width * self.format.bytes() as u64, height.max(1), depth.max(1)]
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.byte_extent().iter().product()
    }

    /// The axes that shrink from one mipmap level to the next. Layers and faces do not.
    fn shrinking_axes(&self) -> usize {
        if self.flags & (LAYERED | CUBEMAP) == 0 { 3 } else { 2 }
    }

    fn at_level(mut self, level: u32) -> Self {
        let axes = self.shrinking_axes();
        self.extent[..axes].iter_mut().for_each(|size| *size = (*size >> level).max(1).min(*size));
        self
    }
}

#[derive(Clone, Copy)]
pub(super) struct ArrayState {
    pub shape: ArrayShape,
    address: u64,
    /// Whether it is a level of a mipmap, which then owns it.
    is_level: bool,
}

impl ArrayState {
    pub(super) fn level(&self) -> Level {
        let extent = self.shape.extent.map(|size| size.max(1) as u32);
        Level { address: self.address, extent, row_bytes: self.shape.byte_extent()[0] }
    }
}

#[derive(Default)]
pub(super) struct Arrays {
    arrays: Table<Array, ArrayState>,
    /// The levels of each.
    mipmaps: Table<Mipmap, Vec<Array>>,
}

impl Arrays {
    pub(super) fn get(&self, array: Array) -> Result<&ArrayState> {
        self.arrays.get(array)
    }

    pub(super) fn levels(&self, mipmap: Mipmap) -> Result<&[Array]> {
        self.mipmaps.get(mipmap).map(Vec::as_slice)
    }

    /// Where a box of an array's bytes is.
    pub(super) fn region(&self, array: Array, origin: [u64; 3], extent: [u64; 3]) -> Result<Region> {
        let array = self.arrays.get(array)?;
        let size = array.shape.byte_extent();
        valid((0..3).all(|axis| origin[axis].saturating_add(extent[axis]) <= size[axis]))?;
        let (pitch, slice_pitch) = (size[0], size[0] * size[1]);
        let address = array.address + origin[0] + origin[1] * pitch + origin[2] * slice_pitch;
        Ok(Region { address, canonical: address, pitch, slice_pitch, location: Location::Device, host: None })
    }
}

fn add(state: &mut State, shape: ArrayShape, is_level: bool) -> Result<Array> {
    state.captures.forbid_uncapturable_call()?;
    let address = state.allocations.allocate(&state.timeline, shape.bytes(), MemoryKind::Array, 0)?;
    Ok(state.arrays.arrays.add(ArrayState { shape, address, is_level }))
}

/// Frees some arrays, once the device is idle.
fn remove(context: &Context, arrays: &[Array]) -> Result {
    memory::wait_before_freeing(context)?;
    let state = &mut *context.state();
    arrays.iter().try_for_each(|&array| {
        state.allocations.release_now(&state.timeline, state.arrays.arrays.remove(array)?.address)
    })
}

pub(crate) fn create(context: &Context, shape: ArrayShape) -> Result<Array> {
    shape.check()?;
    add(&mut context.state(), shape, false)
}

pub(crate) fn destroy(context: &Context, array: Array) -> Result {
    if array == Array::default() {
        return Ok(());
    }
    valid(!context.state().arrays.get(array)?.is_level)?;
    remove(context, &[array])
}

pub(crate) fn shape_of(context: &Context, array: Array) -> Result<ArrayShape> {
    Ok(context.state().arrays.get(array)?.shape)
}

/// A run of an array's bytes that starts at byte `x` of row `y` and goes on into later rows.
pub(crate) fn run(context: &Context, array: Array, x: u64, y: u64) -> Result<Place> {
    Ok(Place::Device(context.state().arrays.region(array, [x, y, 0], [1; 3])?.address))
}

/// Makes a mipmap. The number of levels is cut to what its extent allows.
pub(crate) fn create_mipmap(context: &Context, shape: ArrayShape, levels: u32) -> Result<Mipmap> {
    shape.check()?;
    let longest = shape.extent[..shape.shrinking_axes()].iter().max().ok_or(Error::InvalidValue)?;
    let state = &mut *context.state();
    let levels =
        (0..levels.clamp(1, longest.ilog2() + 1)).map(|level| add(state, shape.at_level(level), true));
    let levels = levels.collect::<Result<_>>()?;
    Ok(state.arrays.mipmaps.add(levels))
}

pub(crate) fn destroy_mipmap(context: &Context, mipmap: Mipmap) -> Result {
    if mipmap == Mipmap::default() {
        return Ok(());
    }
    let levels = context.state().arrays.mipmaps.remove(mipmap)?;
    remove(context, &levels)
}

pub(crate) fn mipmap_level(context: &Context, mipmap: Mipmap, level: u32) -> Result<Array> {
    context.state().arrays.levels(mipmap)?.get(level as usize).copied().ok_or(Error::InvalidValue)
}

#[cfg(test)]
mod tests {
    use warpreel_emulator::texture::ChannelKind;

    use super::*;

    fn shape(extent: [u64; 3], flags: u32) -> ArrayShape {
        ArrayShape {
            format: TexelFormat { kind: ChannelKind::Float, channels: 1, channel_bytes: 4 },
            extent,
            flags,
        }
    }

    #[test]
    fn levels_halve_every_axis_but_the_layers() {
        assert_eq!(shape([16, 4, 8], 0).at_level(3).extent, [2, 1, 1]);
        assert_eq!(shape([16, 0, 5], LAYERED).at_level(2).extent, [4, 0, 5]);
    }

    #[test]
    fn shapes_that_cuda_lacks_are_refused() {
        assert!(shape([8, 8, 12], CUBEMAP | LAYERED).check().is_ok());
        for (extent, flags) in [([0, 1, 0], 0), ([4, 0, 4], 0), ([8, 4, 6], CUBEMAP), ([8, 8, 0], LAYERED)] {
            assert_eq!(shape(extent, flags).check(), Err(Error::InvalidValue));
        }
    }
}
