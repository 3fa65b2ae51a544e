//! Which texels a sample blends, and their weights.
//!
//! Positions, levels of detail and weights are fixed-point numbers with eight fractional bits.

use smallvec::SmallVec;

use super::cube;
use super::descriptor::{AddressMode, Filter, Level, Sampler, Texture};
use super::geometry::Geometry;
use super::texel::Texel;

/// 1.0 in fixed point.
pub(crate) const ONE: i64 = 256;

/// One texel of a sample.
#[derive(Clone, Copy)]
pub(crate) struct Tap {
    /// `None` is the border colour.
    pub address: Option<u64>,
    pub weight: i64,
    /// Hardware blends one slice of one level at a time. Equal for the taps of each.
    pub pass: usize,
    /// What it holds, once it is read.
    pub texel: Texel,
}

impl Tap {
    #[inline(always)]
    pub fn new(address: Option<u64>, weight: i64, pass: usize) -> Self {
        Self { address, weight, pass, texel: Texel::default() }
    }
}

pub(crate) type Taps = SmallVec<[Tap; 16]>;

/// Where one lane samples.
pub(crate) struct Sample<'a> {
    texture: &'a Texture,
    /// Along x, y and z: the coordinate, or `None` if the axis is not filtered.
    coordinates: [Option<f32>; 3],
    offsets: [i64; 3],
    layer: u32,
    face: Option<u32>,
}

impl<'a> Sample<'a> {
    #[inline(always)]
    pub fn new(
        texture: &'a Texture,
        geometry: Geometry,
        at: [f32; 3],
        layer: u32,
        offsets: [i64; 3],
    ) -> Self {
        if geometry.cube {
            let (face, [s, t]) = cube::project(at);
            return Self { texture, coordinates: [Some(s), Some(t), None], offsets, layer, face: Some(face) };
        }
        // Hardware samples a plain 1D array as a 2D one, at y = 0.
        let axes = if geometry.layered { geometry.axes } else { geometry.axes.max(2) };
        let coordinates = each_axis(|axis| (axis < axes).then_some(at[axis]));
        Self { texture, coordinates, offsets, layer, face: None }
    }

    /// The taps at a level of detail, before bias and limits.
    #[inline(always)]
    pub fn taps(&self, detail: i64, taps: &mut Taps) {
        let (sampler, levels) = (&self.texture.sampler, &self.texture.image.levels);
        if let [only] = &levels[..] {
            return self.level_taps(only, ONE, taps);
        }
        let [least, greatest] = sampler.level_range.map(fixed);
        let detail = (detail + fixed(sampler.level_bias)).max(least).min(greatest);
        let detail = detail.min((levels.len() as i64 - 1) * ONE).max(0);
        let detail = if sampler.mipmap_filter == Filter::Point { (detail + ONE / 2) & -ONE } else { detail };
        let shares = [ONE - detail % ONE, detail % ONE];
        for (level, share) in
            levels.iter().skip((detail / ONE) as usize).zip(shares).filter(|(_, share)| *share > 0)
        {
            self.level_taps(level, share, taps);
        }
    }

    /// The four texels that a linear filter would blend, in the order of `tld4`.
    pub fn quad(&self, level: &Level) -> [Option<u64>; 4] {
        let [x, y, z] = [0, 1, 2].map(|axis| self.position(level, axis, Filter::Linear).div_euclid(ONE));
        [[0, 1], [1, 1], [1, 0], [0, 0]].map(|[dx, dy]| self.address(level, [x + dx, y + dy, z]))
    }

    /// Hardware splits a weight along z, then x, then y, and rounds each part to eight bits.
    #[inline(always)]
    fn level_taps(&self, level: &Level, share: i64, taps: &mut Taps) {
        let [x, y, z] = each_axis(
            #[inline(always)]
            |axis| {
                let position = self.position(level, axis, self.texture.sampler.filter);
                let clamps = self.mode(axis) == AddressMode::Clamp && !self.is_seamless();
                if clamps { position.min((i64::from(level.extent[axis]) - 1) * ONE).max(0) } else { position }
            },
        );
        // A point filter gives whole positions, and so does a linear one at the centre of a texel.
        if (x | y | z) % ONE == 0 {
            let pass = taps.len();
            return taps.push(Tap::new(self.address(level, [x / ONE, y / ONE, z / ONE]), share, pass));
        }
        let part = |weight: i64, fraction: i64| (weight * fraction + ONE / 2) / ONE;
        let split = |weight: i64, position: i64, rounds_first: bool| {
            let (index, fraction) = (position.div_euclid(ONE), position.rem_euclid(ONE));
            let second =
                if rounds_first { weight - part(weight, ONE - fraction) } else { part(weight, fraction) };
            [(index, weight - second), (index + 1, second)].into_iter().filter(|&(_, weight)| weight > 0)
        };
        for (k, weight) in split(share, z, false) {
            let pass = taps.len();
            for (i, weight) in split(weight, x, false) {
                for (j, weight) in split(weight, y, i * ONE <= x) {
                    taps.push(Tap::new(self.address(level, [i, j, k]), weight, pass));
                }
            }
        }
    }

    fn is_normalized(&self) -> bool {
        self.texture.sampler.normalized_coordinates || self.face.is_some()
    }

    fn mode(&self, axis: usize) -> AddressMode {
        match self.texture.sampler.address_modes[axis] {
            AddressMode::Wrap | AddressMode::Mirror if !self.is_normalized() => AddressMode::Clamp,
            mode => mode,
        }
    }

    /// The fixed-point position along an axis, where a whole number is the centre of a texel.
    #[inline(always)]
    fn position(&self, level: &Level, axis: usize, filter: Filter) -> i64 {
        let Some(coordinate) = self.coordinates[axis] else { return 0 };
        let (size, mode) = (level.extent[axis], self.mode(axis));
        // Beyond 2^40 every float is even, and far outside.
        let limit = (1u64 << 40) as f64;
        let coordinate =
            if coordinate.is_normal() || coordinate.is_infinite() { f64::from(coordinate) } else { 0.0 };
        let mut texels = coordinate.clamp(-limit, limit);
        if self.is_normalized() {
            let steps = (1u64 << (size.next_power_of_two().ilog2() + 7).max(21)) as f64;
            let near = if matches!(mode, AddressMode::Wrap | AddressMode::Mirror) {
                texels - 2.0 * (texels / 2.0) as i64 as f64
            } else {
                texels.clamp(-64.0, 64.0)
            };
            texels = floor(near * steps) as f64 / steps * f64::from(size);
        }
        let position = match filter {
            Filter::Point => floor(texels) * ONE,
            Filter::Linear => floor(texels * ONE as f64 + 0.5) - ONE / 2,
        };
        position + self.offsets[axis] * ONE
    }

    fn is_seamless(&self) -> bool {
        self.face.is_some() && self.texture.sampler.seamless_cubemap
    }

    #[inline(always)]
    fn address(&self, level: &Level, mut index: [i64; 3]) -> Option<u64> {
        let mut face = self.face;
        if let Some(own) = face.filter(|_| self.is_seamless()) {
            let (neighbour, [x, y]) = cube::across_edge(own, [index[0], index[1]], level.extent[0]);
            (face, index[0], index[1]) = (Some(neighbour), x, y);
        }
        for axis in (0..3).filter(|&axis| self.coordinates[axis].is_some()) {
            index[axis] = resolve(index[axis], level.extent[axis].max(1).into(), self.mode(axis));
        }
        if self.coordinates[2].is_none() {
            let faces = if face.is_some() { 6 } else { 1 };
            index[2] = (self.layer.min((level.extent[2] / faces).saturating_sub(1)) * faces
                + face.unwrap_or(0))
            .into();
        }
        level.inside(index).map(|position| level.address_of(position, self.texture.image.format.bytes()))
    }
}

/// Unlike `array::map`, it is certain to be inlined.
#[inline(always)]
pub(crate) fn each_axis<T>(value: impl Fn(usize) -> T) -> [T; 3] {
    [value(0), value(1), value(2)]
}

/// Unlike `f64::floor`, this needs no call on a processor without SSE4.
fn floor(value: f64) -> i64 {
    value as i64 - i64::from((value as i64 as f64) > value)
}

/// The texel that an index stands for. A border leaves it outside.
fn resolve(index: i64, size: i64, mode: AddressMode) -> i64 {
    match mode {
        _ if (0..size).contains(&index) => index,
        AddressMode::Border => index,
        AddressMode::Clamp => index.clamp(0, size - 1),
        AddressMode::Wrap => index.rem_euclid(size),
        AddressMode::Mirror => index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size)),
    }
}

/// A level of detail in fixed point.
pub(crate) fn fixed(detail: f32) -> i64 {
    floor(f64::from(detail.clamp(-1000.0, 1000.0)) * ONE as f64)
}

/// The level of detail for a pixel's two gradients: the longest of its sides and scaled diagonals.
pub(crate) fn detail_of_gradients(sampler: &Sampler, extent: [u32; 3], [dx, dy]: [[f32; 3]; 2]) -> i64 {
    let length = |x: f32, y: f32| {
        let size = |axis: usize| if sampler.normalized_coordinates { extent[axis] as f32 } else { 1.0 };
        let mut parts = [0, 1, 2].map(|axis| ((x * dx[axis] + y * dy[axis]) * size(axis)).abs());
        parts.sort_by(f32::total_cmp);
        parts[2] + parts[1] * (11.0 / 32.0) + parts[0] / 4.0
    };
    let longest =
        length(1.0, 0.0).max(length(0.0, 1.0)).max(length(1.0, 1.0).max(length(1.0, -1.0)) * (11.0 / 16.0));
    -fixed(-libm::log2f(longest))
}
