//! Which tiles suit a product on a device, and which of them should be fastest.

use super::status::Result;
use super::types::Precision;
use crate::driver::{Attribute, Device};
use crate::kernels::Element;
use crate::kernels::gemm::{Along, Gemm, MainLoop, Tile, box_line};

const HOPPER: u32 = 90;

/// What the choice depends on in a device.
#[derive(Clone, Copy)]
pub(super) struct Gpu {
    pub capability: u32,
    pub sm_count: u32,
    /// The most that a block may use.
    pub shared_bytes: u32,
}

impl Gpu {
    /// Before Hopper, blocks keep to the shared memory of every GPU, so that their traces replay on any design.
    pub(super) fn current() -> Result<Self> {
        let device = Device::current()?;
        let capability = device.capability()?;
        let shared_bytes =
            if capability >= HOPPER { device.attribute(Attribute::OptInSharedBytes)? } else { 48 << 10 };
        Ok(Self { capability, sm_count: device.attribute(Attribute::SmCount)?.max(1), shared_bytes })
    }

    /// The capability whose `mma` multiplies this type here, if tensor cores may.
    fn tensor_cores(&self, input: Element, precision: Precision) -> Option<u32> {
        match (input, precision, self.capability) {
            (_, Precision::Pedantic, _) | (Element::F32, Precision::Standard, _) => None,
            (Element::F16, _, 70..75) => Some(70),
            (Element::F16, _, 75..80) => Some(75),
            // Doubles are fast only on the data centre's chips.
            (Element::F64, _, 80 | 90 | 100) | (Element::F16 | Element::Bf16 | Element::F32, _, 80..) => {
                Some(80)
            }
            _ => None,
        }
    }
}

/// What the choice depends on in a product.
pub(super) struct Shape {
    /// m, n and k.
    pub extents: [u32; 3],
    pub batches: u32,
    pub precision: Precision,
    pub sums_rows: bool,
    /// Whether tensor maps can describe the factors.
    pub has_tensor_maps: bool,
}

/// Up to this many columns, reading A is all the cost of a product, and tiles would mostly multiply padding.
pub(super) fn most_skinny_columns(gpu: &Gpu, input: Element, precision: Precision) -> u32 {
    if gpu.tensor_cores(input, precision).is_some() { 4 } else { 16 }
}

const fn simt([rows, columns, depth]: [u32; 3], each: u32, slices: u32) -> Tile {
    Tile { rows, columns, depth, main_loop: MainLoop::Simt { each: [each; 2], slices } }
}

const SIMT_SINGLE: [Tile; 5] = [
    simt([128, 128, 16], 8, 1),
    simt([128, 64, 16], 8, 1),
    simt([64, 64, 16], 8, 2),
    simt([64, 32, 32], 8, 4),
    simt([32, 32, 32], 4, 2),
];

const SIMT_DOUBLE: [Tile; 2] = [simt([64, 64, 8], 4, 1), simt([32, 32, 16], 4, 2)];

/// Rows, columns, and the warps along each. Doubles take the tiles of up to 64 rows.
const MMA: [(u32, u32, [u32; 2]); 6] = [
    (128, 128, [2, 4]),
    (128, 64, [2, 2]),
    (64, 64, [2, 2]),
    (64, 32, [2, 2]),
    (64, 16, [4, 1]),
    (32, 32, [2, 2]),
];

/// Rows, columns and stages.
const WGMMA: [(u32, u32, u32); 9] = [
    (128, 256, 4),
    (128, 128, 3),
    (128, 96, 6),
    (128, 64, 4),
    (64, 128, 4),
    (64, 64, 6),
    (64, 32, 8),
    (64, 16, 8),
    (64, 8, 8),
];

/// The length of the longest ranking.
pub(super) const MOST_CHOICES: u32 = WGMMA.len() as u32;

/// The kernels for a product, from the fastest on. There is always one. `kernel` makes the product's kernel for a tile.
pub(super) fn rank(gpu: &Gpu, shape: &Shape, kernel: impl Fn(Tile) -> Gemm) -> Vec<Gemm> {
    let [_, n, k] = shape.extents;
    let empty = kernel(Tile { rows: 32, columns: 32, depth: 1, main_loop: MainLoop::Empty });
    if k == 0 {
        return vec![empty];
    }
    if n <= most_skinny_columns(gpu, empty.input, shape.precision) {
        return vec![kernel(skinny(shape, empty.input))];
    }
    let mut kernels: Vec<_> = tiles(gpu, shape, &empty).into_iter().map(kernel).collect();
    let least_bytes = kernels.iter().map(Gemm::shared_bytes).min().unwrap_or_default();
    kernels.retain(|kernel| kernel.shared_bytes() <= gpu.shared_bytes.max(least_bytes));
    kernels.sort_by_key(|kernel| cost(gpu, shape, kernel.tile));
    kernels
}

fn skinny(shape: &Shape, input: Element) -> Tile {
    let [_, n, k] = shape.extents.map(|extent| extent.max(1));
    let most_columns = if input == Element::F64 { 4 } else { 8 };
    // More slices pay once each has a few steps to take.
    let slices = if k < 512 { 8 } else { 32 };
    let main_loop = MainLoop::Skinny { slices, sums_rows: shape.sums_rows };
    Tile { rows: 32, columns: n.div_ceil(n.div_ceil(most_columns)), depth: 4 * slices, main_loop }
}

/// The tiles of the best main loop that can take the factors of `kernel`.
fn tiles(gpu: &Gpu, shape: &Shape, kernel: &Gemm) -> Vec<Tile> {
    let (input, aligned) = (kernel.input, kernel.layouts.iter().all(|layout| layout.aligned));
    let tensor_cores = gpu.tensor_cores(input, shape.precision);
    let along_depth = kernel.layouts.iter().all(|layout| layout.along == Along::Depth);
    let suits_wgmma =
        aligned && shape.has_tensor_maps && (input.bytes() == 2 || input == Element::F32 && along_depth);
    if tensor_cores.is_some() && gpu.capability == HOPPER && suits_wgmma {
        let depth = box_line(input);
        let fits = |columns: u32| kernel.layouts[1].along == Along::Depth || columns.is_multiple_of(depth);
        let tile =
            |(rows, columns, stages)| Tile { rows, columns, depth, main_loop: MainLoop::Wgmma { stages } };
        return WGMMA.into_iter().map(tile).filter(|tile| fits(tile.columns)).collect();
    }
    let mut tiles = match tensor_cores {
        Some(capability) => {
            let depth = 64 / input.bytes();
            MMA.map(|(rows, columns, warps)| Tile {
                rows,
                columns,
                depth,
                main_loop: MainLoop::Mma { warps, capability },
            })
            .into()
        }
        None if input == Element::F64 => SIMT_DOUBLE.to_vec(),
        None => SIMT_SINGLE.to_vec(),
    };
    // Doubles, and a pointer for each unaligned element, leave too few registers for large tiles.
    tiles.retain(|tile| tile.rows <= 64 || aligned && input != Element::F64);
    tiles
}

/// The time of the busiest SM for one unit of depth, in multiply-adds: its tiles' own, and those that it could do in the
/// time that their elements take to arrive.
fn cost(gpu: &Gpu, shape: &Shape, tile: Tile) -> u128 {
    let per_element = match tile.main_loop {
        MainLoop::Wgmma { .. } => 96,
        MainLoop::Mma { .. } => 48,
        _ => 24,
    };
    let [m, n, _] = shape.extents;
    let blocks: u128 =
        [m.div_ceil(tile.rows), n.div_ceil(tile.columns), shape.batches].map(u128::from).iter().product();
    blocks.div_ceil(gpu.sm_count.into())
        * u128::from(tile.rows * tile.columns + per_element * (tile.rows + tile.columns))
}
