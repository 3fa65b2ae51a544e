//! Which bytes of global and shared memory a bulk copy joins.

use super::*;

/// What copies are aligned to, and swizzles move.
pub(crate) const CHUNK_BYTES: u64 = 16;
/// More than any shared memory holds. It bounds the work for a map that was edited on the device.
const MAX_TILE_BYTES: u64 = 1 << 20;

/// How chunks change places in shared memory, so that a column of them spreads over the banks. The number is
/// how many bits of a chunk's address are flipped by those of its 128-byte line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Swizzle(pub u32);

impl Swizzle {
    /// The bytes within which chunks move.
    #[inline(always)]
    pub fn span(self) -> u64 {
        CHUNK_BYTES << self.0
    }

    /// Where the chunk for an address is, if the pattern starts at line `first_line` of eight.
    #[inline(always)]
    pub fn apply(self, address: u64, first_line: u64) -> u64 {
        address ^ ((address >> 7).wrapping_sub(first_line) & ((1 << self.0) - 1)) << 4
    }
}

/// Bytes that are contiguous in global memory and in the copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    /// Where they are among the copy's bytes.
    pub offset: usize,
    pub address: u64,
    pub bytes: usize,
}

/// A copy's bytes as rows, and where they are on both sides. Those in no run lie outside the tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Footprint {
    pub runs: Vec<Run>,
    rows: u64,
    row_bytes: u64,
    /// The distance between rows in shared memory.
    pitch: u64,
    swizzle: Swizzle,
}

impl Footprint {
    /// That of a copy without a map.
    pub fn plain(address: u64, bytes: u64) -> Self {
        let runs = Vec::from_iter((bytes > 0).then_some(Run { offset: 0, address, bytes: bytes as usize }));
        Self { runs, rows: 1, row_bytes: bytes, pitch: bytes, swizzle: Swizzle::default() }
    }

    /// The bytes that it moves, fill included.
    pub fn bytes(&self) -> u64 {
        self.rows * self.row_bytes
    }

    /// The bytes of shared memory that its chunks lie in.
    pub fn extent(&self) -> u64 {
        (self.rows * self.pitch).next_multiple_of(self.swizzle.span())
    }

    /// The address of each chunk in turn, for a tile that starts at `start` in shared memory.
    pub fn chunks(&self, start: u64) -> impl Iterator<Item = usize> {
        let row = move |row| (start + row * self.pitch..).step_by(CHUNK_BYTES as usize);
        let chunks = (0..self.rows).flat_map(move |at| row(at).take((self.row_bytes / CHUNK_BYTES) as usize));
        chunks.map(|address| self.swizzle.apply(address, 0) as usize)
    }

    fn add(&mut self, run: Run) {
        match self.runs.last_mut() {
            Some(last)
                if last.offset + last.bytes == run.offset
                    && last.address.wrapping_add(last.bytes as u64) == run.address =>
            {
                last.bytes += run.bytes;
            }
            _ => self.runs.push(run),
        }
    }
}

/// What an instruction asks of a map.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub coordinates: &'a [i64],
    /// In im2col mode, what is added to each pixel's place along each axis. A store has none.
    pub offsets: Option<&'a [u64]>,
    pub stores: bool,
}

/// A place in the tensor, or outside it.
type Point = [i64; MAX_RANK];

/// The indices that a copy goes through along one dimension.
#[derive(Clone, Copy)]
struct Axis {
    dimension: usize,
    step: i64,
    /// On reaching the end, it goes back here and the next axis advances.
    restart: i64,
    end: i64,
}

/// The rows of a copy. Each starts at a point, and takes `length` indices of the first dimension.
struct Walk {
    axes: Vec<Axis>,
    offsets: Point,
    rows: u64,
    length: u64,
}

impl TensorMap {
    /// The bytes that a request covers. An error says why hardware refuses it.
    pub(crate) fn footprint(&self, request: Request) -> Result<Footprint, String> {
        let unit = self.check(request)?;
        let mut point = Point::default();
        point[..self.rank()].copy_from_slice(request.coordinates);
        let walk = match request.offsets {
            None => self.walk_box(point, request.stores)?,
            Some(offsets) => self.walk_pixels(point, offsets, request.stores)?,
        };
        let (row_bytes, swizzle) = (walk.length * unit, self.swizzle());
        // A narrow row still takes the swizzle's whole span, unless the tensor is interleaved.
        let pitch = if self.slice_bytes().is_some() { row_bytes } else { row_bytes.max(swizzle.span()) };
        if walk.rows * pitch > MAX_TILE_BYTES {
            return Err(format!(
                "the map's box has {} bytes, which no shared memory holds",
                walk.rows * pitch
            ));
        }
        let mut footprint = Footprint { runs: Vec::new(), rows: walk.rows, row_bytes, pitch, swizzle };
        let sizes: Point = std::array::from_fn(|dimension| self.count(SIZE.nth(dimension)) as i64);
        let strides = Vec::from_iter((1..self.rank()).map(|dimension| (dimension, self.stride(dimension))));
        // Only an interleaved tensor has a step in its first dimension, and its row then comes in pieces.
        let step = self.slice_bytes().map_or(1, |_| self.count(STEP) as i64);
        let (pieces, length) = if step == 1 { (1, walk.length as i64) } else { (walk.length as i64, 1) };
        for row in 0..walk.rows {
            let at = |dimension: usize| point[dimension] + walk.offsets[dimension];
            let start = strides.iter().try_fold(self.get(ADDRESS), |address, &(dimension, stride)| {
                let is_inside = (0..sizes[dimension]).contains(&at(dimension));
                is_inside.then(|| address.wrapping_add(stride.wrapping_mul(at(dimension) as u64)))
            });
            for piece in 0..pieces {
                let first = at(0) + piece * step;
                let inside = first.max(0)..(first + length).min(sizes[0]);
                let Some(start) = start.filter(|_| !inside.is_empty()) else { continue };
                let bytes = (inside.end - inside.start) as u64 * unit;
                footprint.add(Run {
                    offset: (row * row_bytes + (piece + inside.start - first) as u64 * unit) as usize,
                    address: start.wrapping_add(inside.start as u64 * unit),
                    // Hardware stores whole chunks, also past the last element of a row.
                    bytes: if request.stores { bytes.next_multiple_of(CHUNK_BYTES) } else { bytes } as usize,
                });
            }
            for axis in &walk.axes {
                point[axis.dimension] += axis.step;
                if point[axis.dimension] < axis.end {
                    break;
                }
                point[axis.dimension] = axis.restart;
            }
        }
        Ok(footprint)
    }

    pub(super) fn swizzle(&self) -> Swizzle {
        Swizzle(self.get(SWIZZLE) as u32)
    }

    /// Checks that the map is one and fits the request. Gives the bytes of an index of the first dimension.
    fn check(&self, request: Request) -> Result<u64, String> {
        let (rank, is_im2col) = (self.rank(), self.get(IS_IM2COL) != 0);
        let element_bytes = self.element().map_or(0, |ty| u64::from(ty.bytes()));
        let unit = self.slice_bytes().unwrap_or(element_bytes);
        let least_rank = if is_im2col || self.slice_bytes().is_some() { 3 } else { 1 };
        let is_map = element_bytes != 0
            && (least_rank..=MAX_RANK).contains(&rank)
            && self.get(ADDRESS).is_multiple_of(CHUNK_BYTES)
            && (self.count(BOX) * unit).is_multiple_of(CHUNK_BYTES);
        let mode = |is_im2col| if is_im2col { "im2col" } else { "tiled" };
        if !is_map {
            Err("its tensor map is not a valid one; was it encoded, and copied whole?".into())
        } else if rank != request.coordinates.len() {
            Err(format!("it has {} coordinates, and its map {rank} dimensions", request.coordinates.len()))
        } else if is_im2col != request.offsets.is_some() {
            Err(format!("its mode is {}, and its map's is {}", mode(!is_im2col), mode(is_im2col)))
        } else if request.coordinates[0] * unit as i64 % CHUNK_BYTES as i64 != 0 {
            let first = request.coordinates[0];
            Err(format!("its first coordinate, {first}, is not at a multiple of {CHUNK_BYTES} bytes"))
        } else {
            Ok(unit)
        }
    }

    fn axis(&self, dimension: usize, restart: i64, end: i64) -> Axis {
        Axis { dimension, step: self.count(STEP.nth(dimension)) as i64, restart, end }
    }

    fn walk_box(&self, start: Point, stores: bool) -> Result<Walk, String> {
        check_store(start, stores)?;
        let is_interleaved = self.slice_bytes().is_some();
        let taken = |dimension| self.count(BOX.nth(dimension)).div_ceil(self.count(STEP.nth(dimension)));
        // A box of an interleaved tensor has one slice of channels, which are the last dimension but one.
        let dimensions = (1..self.rank()).filter(|dimension| !is_interleaved || dimension + 2 != self.rank());
        let axis = |at: usize| self.axis(at, start[at], start[at] + self.count(BOX.nth(at)) as i64);
        Ok(Walk {
            axes: dimensions.clone().map(axis).collect(),
            offsets: Point::default(),
            rows: dimensions.map(taken).product(),
            length: if is_interleaved { taken(0) } else { self.count(BOX) },
        })
    }

    fn walk_pixels(&self, start: Point, offsets: &[u64], stores: bool) -> Result<Walk, String> {
        check_store(start, stores)?;
        let (rank, is_interleaved) = (self.rank(), self.slice_bytes().is_some());
        let length = if is_interleaved { 1 } else { self.count(BOX) };
        let mut walk = Walk { axes: Vec::new(), offsets: Point::default(), rows: self.count(PIXELS), length };
        for axis in 0..rank - 2 {
            let dimension = axis + usize::from(!is_interleaved);
            let corners = [LOWER_CORNER, UPPER_CORNER].map(|corner| self.corner(corner, axis));
            let [lower, upper] = corners.map(|corner| self.signed(corner));
            let (first, end) = (start[dimension], self.count(SIZE.nth(dimension)) as i64 + upper);
            if !(lower..end).contains(&first) {
                return Err(format!(
                    "its coordinate {first} is not between the map's corners, {lower} and {}",
                    end - 1
                ));
            } else if stores && (lower < 0 || upper > 0) {
                return Err(format!(
                    "it stores through a map whose corners, {lower} and {upper}, leave the image"
                ));
            }
            walk.axes.push(self.axis(dimension, lower, end));
            walk.offsets[dimension] =
                offsets.get(axis).map_or(0, |offset| offset % (1 << corners[0].1)) as i64;
        }
        walk.axes.push(self.axis(rank - 1, 0, i64::MAX));
        Ok(walk)
    }
}

fn check_store(start: Point, stores: bool) -> Result<(), String> {
    match start.iter().find(|&&coordinate| stores && coordinate < 0) {
        Some(coordinate) => Err(format!("a store cannot start at a negative coordinate, as {coordinate} is")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(sizes: [u64; 2], tile: [u32; 2]) -> TensorMap {
        let (sizes, strides, steps) = (sizes.into(), vec![64], vec![1, 1]);
        TensorMap::tiled(
            &Tensor { data_type: 1, address: 0x1000, sizes, strides, steps, ..Tensor::default() },
            &tile,
        )
        .unwrap()
    }

    fn runs(map: &TensorMap, coordinates: [i64; 2], stores: bool) -> Vec<(usize, u64, usize)> {
        let footprint = map.footprint(Request { coordinates: &coordinates, offsets: None, stores }).unwrap();
        footprint.runs.iter().map(|run| (run.offset, run.address, run.bytes)).collect()
    }

    #[test]
    fn only_what_lies_inside_the_tensor_is_fetched() {
        let ragged = map([21, 9], [32, 4]);
        assert_eq!(runs(&ragged, [-8, 7], false), [(16, 0x11c0, 42), (80, 0x1200, 42)]);
        assert_eq!(runs(&ragged, [0, 8], true), [(0, 0x1200, 48)]);
        assert_eq!(runs(&ragged, [24, 0], false), []);
        assert_eq!(runs(&map([32, 9], [32, 4]), [0, -1], false), [(64, 0x1000, 192)]);
    }

    /// A map is device memory, so a program can put any bits in it.
    #[test]
    fn a_damaged_map_is_refused_or_stays_within_its_tile() {
        let (mut random, mut accepted) = (1_u64, 0);
        let mut next = |limit: u64| {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (random >> 24) % limit
        };
        for _ in 0..20_000 {
            let mut map = map([21, 9], [32, 4]);
            for _ in 0..next(12) {
                let bit = if next(2) == 0 { 64 + next(20) } else { next(512) };
                map.0[bit as usize / 8] ^= 1 << (bit % 8);
            }
            let coordinate = |_| [0, 0, 16, 1, -16, i32::MAX, i32::MIN][next(7) as usize].into();
            let coordinates = Vec::from_iter((0..map.rank().min(MAX_RANK)).map(coordinate));
            let offsets = (map.get(IS_IM2COL) != 0).then_some(&[1, 0xffff, 2][..]);
            let request = Request { coordinates: &coordinates, offsets, stores: next(2) == 0 };
            let Ok(footprint) = map.footprint(request) else { continue };
            assert!(footprint.runs.iter().all(|run| run.offset + run.bytes <= footprint.bytes() as usize));
            assert!(footprint.chunks(384).all(|at| (384..384 + footprint.extent() as usize).contains(&at)));
            accepted += 1;
        }
        assert!(accepted > 2000, "{accepted}");
    }
}
