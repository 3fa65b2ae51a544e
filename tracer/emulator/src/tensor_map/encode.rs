//! Makes maps from the arguments of `cuTensorMapEncode*`, and refuses what NVIDIA's driver refuses.

use warpreel_ptx::TypeKind;

use super::*;

/// What the driver allows a box: the shared memory of an H100's SM.
const MAX_BOX_BYTES: u64 = 228 << 10;
const ADDRESS_BITS: u32 = 57;
const STRIDE_BITS: u32 = 40;

/// The number that `tensormap.replace` has for each `CUtensorMapDataType`.
const DATA_TYPES: [u64; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12];

/// The arguments that both encoders take. The numbers of choices are those of the driver's enums.
#[derive(Clone, Debug, Default)]
pub struct Tensor {
    /// A `CUtensorMapDataType`.
    pub data_type: u32,
    /// Where the first element is.
    pub address: u64,
    /// The elements along each dimension, the contiguous one first.
    pub sizes: Vec<u64>,
    /// The bytes from one index to the next, for each dimension but the first.
    pub strides: Vec<u64>,
    /// How many indices a box advances by along each dimension.
    pub steps: Vec<u32>,
    /// A `CUtensorMapInterleave`.
    pub interleave: u32,
    /// A `CUtensorMapSwizzle`.
    pub swizzle: u32,
    /// A `CUtensorMapL2promotion`.
    pub promotion: u32,
    /// A `CUtensorMapFloatOOBfill`.
    pub fill: u32,
}

/// What an im2col map has in place of a box.
#[derive(Clone, Debug, Default)]
pub struct Pixels {
    /// For each axis of an image, where the walk over it starts.
    pub lower: Vec<i32>,
    /// Where it ends, counted from the image's end.
    pub upper: Vec<i32>,
    /// The elements that a copy takes of each pixel.
    pub channels: u32,
    /// The pixels that it takes.
    pub count: u32,
}

/// An error says which argument is wrong, by the driver's name for it.
type Checked<T = ()> = Result<T, String>;

impl TensorMap {
    /// A map whose copies take a box of these sizes.
    pub fn tiled(tensor: &Tensor, sizes: &[u32]) -> Checked<Self> {
        let mut map = Self::of(tensor, 1)?;
        let mut elements = 1;
        for (dimension, (&size, &step)) in sizes.iter().zip(&tensor.steps).enumerate() {
            map.set_count(BOX.nth(dimension), &format!("boxDim[{dimension}]"), size.into())?;
            elements *= u64::from(size / step);
        }
        map.finish("boxDim[0]", elements)
    }

    /// A map whose copies take a run of pixels, as a convolution's filter meets them.
    pub fn im2col(tensor: &Tensor, pixels: &Pixels) -> Checked<Self> {
        let mut map = Self::of(tensor, 3)?;
        map.set(IS_IM2COL, 1);
        let images = &tensor.sizes[usize::from(tensor.interleave == 0)..];
        for (axis, (&lower, &upper)) in pixels.lower.iter().zip(&pixels.upper).enumerate() {
            map.set_corner(LOWER_CORNER, "pixelBoxLowerCorner", axis, lower)?;
            map.set_corner(UPPER_CORNER, "pixelBoxUpperCorner", axis, upper)?;
            let size = images[axis];
            if size as i64 + i64::from(upper) <= lower.into() {
                return Err(format!(
                    "the corners {lower} and {upper} leave none of {size} pixels along axis {axis}"
                ));
            }
        }
        map.set_count(BOX, "channelsPerPixel", pixels.channels.into())?;
        map.set_count(PIXELS, "pixelsPerColumn", pixels.count.into())?;
        map.finish("channelsPerPixel", u64::from(pixels.channels * pixels.count))
    }

    /// Points it at another tensor of the same shape.
    pub fn move_to(&mut self, address: u64) -> Checked {
        if address == 0 {
            return Err("globalAddress is null".into());
        }
        check_offset("globalAddress", address, CHUNK_BYTES, ADDRESS_BITS)?;
        self.replace(Field::Address, address);
        Ok(())
    }

    /// Fails unless a tensor may have this many dimensions. The other arguments are arrays of that length.
    pub fn check_rank(rank: usize, least: usize) -> Checked {
        match (least..=MAX_RANK).contains(&rank) {
            true => Ok(()),
            false => Err(format!("tensorRank is {rank}, and must be from {least} to {MAX_RANK}")),
        }
    }

    fn of(tensor: &Tensor, least_rank: usize) -> Checked<Self> {
        let mut map = Self([0; Self::BYTES]);
        for (name, value, choices) in [
            ("tensorDataType", tensor.data_type, DATA_TYPES.len() as u32),
            ("interleave", tensor.interleave, 3),
            ("swizzle", tensor.swizzle, 4),
            ("l2Promotion", tensor.promotion, 4),
            ("oobFill", tensor.fill, 2),
        ] {
            if value >= choices {
                return Err(format!(
                    "{name} is {value}, and compute capability 9.0 has 0 to {}",
                    choices - 1
                ));
            }
        }
        Self::check_rank(tensor.sizes.len(), if tensor.interleave == 0 { least_rank } else { 3 })?;
        map.set(RANK, tensor.sizes.len() as u64 - 1);
        map.replace(Field::Element, DATA_TYPES[tensor.data_type as usize]);
        map.set(INTERLEAVE, tensor.interleave.into());
        map.set(SWIZZLE, tensor.swizzle.into());
        map.set(L2_PROMOTION, tensor.promotion.into());
        map.set(FILLS_NAN, tensor.fill.into());
        if tensor.fill != 0 && map.element().is_some_and(|ty| ty.kind() != TypeKind::Float) {
            return Err("oobFill asks for NaNs, and the elements are integers".into());
        }
        let alignment = map.slice_bytes().unwrap_or(CHUNK_BYTES);
        check_offset("globalAddress", tensor.address, alignment, ADDRESS_BITS)?;
        map.replace(Field::Address, tensor.address);
        for (dimension, (&size, &step)) in tensor.sizes.iter().zip(&tensor.steps).enumerate() {
            map.set_count(SIZE.nth(dimension), &format!("globalDim[{dimension}]"), size)?;
            map.set_count(STEP.nth(dimension), &format!("elementStrides[{dimension}]"), step.into())?;
        }
        for (dimension, &stride) in (0..MAX_RANK as u8 - 1).zip(&tensor.strides) {
            check_offset(&format!("globalStrides[{dimension}]"), stride, alignment, STRIDE_BITS)?;
            map.replace(Field::Stride(dimension), stride);
        }
        Ok(map)
    }

    /// Checks the box as a whole. `row` names the argument that gave its first dimension.
    fn finish(mut self, row: &str, elements: u64) -> Checked<Self> {
        let element_bytes = self.element().map_or(0, |ty| u64::from(ty.bytes()));
        let (row_bytes, bytes) = (self.count(BOX) * element_bytes, elements * element_bytes);
        let span = self.swizzle().span();
        if !row_bytes.is_multiple_of(CHUNK_BYTES) {
            return Err(format!(
                "{row} makes rows of {row_bytes} bytes, which is no multiple of {CHUNK_BYTES}"
            ));
        } else if self.slice_bytes().is_none() && span > CHUNK_BYTES && row_bytes > span {
            return Err(format!("{row} makes rows of {row_bytes} bytes, and the swizzle spans only {span}"));
        } else if bytes > MAX_BOX_BYTES {
            return Err(format!("the box has {bytes} bytes, and shared memory at most {MAX_BOX_BYTES}"));
        }
        self.set(BOX_BYTES, bytes);
        self.set(PATTERN_BYTES, if span > CHUNK_BYTES { 8 * span } else { span });
        Ok(self)
    }

    fn set_count(&mut self, bits: Bits, name: &str, count: u64) -> Checked {
        let most = 1 << bits.1;
        if !(1..=most).contains(&count) {
            return Err(format!("{name} is {count}, and must be from 1 to {most}"));
        }
        self.set(bits, count - 1);
        Ok(())
    }

    fn set_corner(&mut self, corner: Bits, name: &str, axis: usize, offset: i32) -> Checked {
        let bits = self.corner(corner, axis);
        let limit = 1 << (bits.1 - 1);
        if !(-limit..limit).contains(&offset) {
            return Err(format!("{name}[{axis}] is {offset}, and must be from -{limit} to {}", limit - 1));
        }
        self.set(bits, offset as u64);
        Ok(())
    }
}

fn check_offset(name: &str, value: u64, alignment: u64, bits: u32) -> Checked {
    match value.is_multiple_of(alignment) && value >> bits == 0 {
        true => Ok(()),
        false => Err(format!("{name} is {value:#x}, and must be a multiple of {alignment} below 2^{bits}")),
    }
}
