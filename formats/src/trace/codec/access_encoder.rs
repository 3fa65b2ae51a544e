//! Finds the shortest form of a memory access.
//!
//! The choice depends on the addresses of the executed lanes alone, never on whether the caller
//! gave them as a stride or lane by lane.

use std::array;

use super::access::{AccessModel, PATTERN_SHIFT, Pattern, SPACE_SHIFT, Shape, Slot, base_code, pattern_code};
use super::bytes::put_signed;
use super::{MAX_SLOTS, Site};
use crate::trace::{Addresses, LaneMask, Space, WARP_SIZE, lane_flags, lanes};

/// A larger stride could put a lane out of a shape's reach.
const MAX_STRIDE: u64 = 1 << 24;
/// Any two addresses have a stride. Beyond this it is taken for chance.
const MAX_PAIR_STRIDE: u64 = 256;
/// A shape reaches this far to either side of its first lane, so its differences fit 32 bits.
const SHAPE_REACH: u64 = 1 << 29;
/// Narrower offsets are mostly regular, and zstd makes more of their differences.
const MIN_PACKED_WIDTH: u32 = 6;
/// A base this close to the previous access's is taken for another field of the same structs.
const NEAR_BYTES: u64 = 256;

type Offsets = [i32; WARP_SIZE];

/// What one access is coded for.
#[derive(Clone, Copy)]
struct Target {
    slot: usize,
    space: Space,
    executed: LaneMask,
    first_lane: usize,
    last_lane: usize,
}

impl Target {
    #[inline(always)]
    fn new(site: Site, space: Space, executed: LaneMask) -> Self {
        let (first_lane, last_lane) =
            (executed.trailing_zeros() as usize % WARP_SIZE, executed.ilog2() as usize);
        Self { slot: site.slot.into(), space, executed, first_lane, last_lane }
    }
}

#[derive(Clone, Debug)]
pub struct AccessEncoder {
    model: AccessModel,
    /// A bit for each slot that has an anchor.
    anchored: [u64; MAX_SLOTS / 64],
    /// Slots and their anchors, in order of first use.
    pub anchors: Vec<(u8, u64)>,
}

impl AccessEncoder {
    pub fn new(slots: usize) -> Self {
        let mut model = AccessModel::default();
        model.slots = vec![Slot::anchored(0); slots];
        Self { model, anchored: [0; _], anchors: Vec::new() }
    }

    pub fn restart(&mut self) {
        self.model.restart();
        self.anchored = [0; _];
        self.anchors.clear();
    }

    /// `executed` is not empty.
    #[inline]
    pub fn put(
        &mut self,
        site: Site,
        space: Space,
        executed: LaneMask,
        addresses: Addresses,
        out: &mut Vec<u8>,
    ) {
        let target = Target::new(site, space, executed);
        match addresses {
            _ if executed.is_power_of_two() => {
                self.put_single(target, site, addresses.lane(target.first_lane), out)
            }
            Addresses::Strided { base, stride } if self.accepts_stride(target, stride) => {
                self.put_known(target, base, Pattern::Stride(stride as i32), out);
            }
            Addresses::Strided { .. } => {
                self.put_lanes(target, &array::from_fn(|lane| addresses.lane(lane)), out)
            }
            Addresses::Lanes(addresses) => self.put_lanes(target, addresses, out),
        }
    }

    /// `executed` has two lanes at least, and `offsets` are those of [`near_offsets`].
    #[inline(always)]
    pub fn put_near(
        &mut self,
        site: Site,
        space: Space,
        executed: LaneMask,
        origin: u64,
        offsets: &Offsets,
        out: &mut Vec<u8>,
    ) {
        self.put_offsets(Target::new(site, space, executed), origin, offsets, out);
    }

    #[inline(always)]
    fn slot(&self, target: Target) -> Option<&Slot> {
        (self.anchored[target.slot / 64] >> (target.slot % 64) & 1 != 0)
            .then(|| &self.model.slots[target.slot])
    }

    #[inline]
    fn accepts_stride(&self, target: Target, stride: i64) -> bool {
        let is_pair = || (target.executed & (target.executed - 1)).is_power_of_two();
        let is_usual =
            || self.slot(target).is_some_and(|slot| slot.pattern == Pattern::Stride(stride as i32));
        let size = stride.unsigned_abs();
        size <= MAX_PAIR_STRIDE || (size < MAX_STRIDE && (!is_pair() || is_usual()))
    }

    /// One lane fits any pattern, so it keeps its slot's, or is taken for one of a row.
    fn put_single(&mut self, target: Target, site: Site, address: u64, out: &mut Vec<u8>) {
        let lane = target.first_lane;
        let row = Pattern::Stride(site.element_bytes.into());
        let pattern = self.slot(target).map_or(row, |slot| slot.pattern);
        let offset = match pattern {
            Pattern::Stride(stride) => i64::from(stride) * lane as i64,
            Pattern::Shape { index, shift } => {
                i64::from(self.model.shapes[usize::from(index)].offsets[lane]) << shift
            }
        };
        self.put_known(target, address.wrapping_sub(offset as u64), pattern, out);
    }

    #[inline(never)]
    fn put_lanes(&mut self, target: Target, addresses: &[u64; WARP_SIZE], out: &mut Vec<u8>) {
        let origin = addresses[target.first_lane];
        match near_offsets(addresses, origin, &lane_flags(target.executed)) {
            Some(offsets) => self.put_offsets(target, origin, &offsets, out),
            None => self.put_far(target, addresses, out),
        }
    }

    #[inline(always)]
    fn put_offsets(&mut self, target: Target, origin: u64, offsets: &Offsets, out: &mut Vec<u8>) {
        if let Some(base) = self.base_of_repeat(target, origin, offsets) {
            return self.put_base(target, base, pattern_code::SAME, out);
        }
        let (first, reach) = (target.first_lane as i32, offsets[target.last_lane]);
        let span = target.last_lane as i32 - first;
        let stride = reach / span;
        if stride * span == reach
            && self.accepts_stride(target, stride.into())
            && is_strided(offsets, target, stride)
        {
            let base = origin.wrapping_sub((i64::from(stride) * i64::from(first)) as u64);
            return self.put_known(target, base, Pattern::Stride(stride), out);
        }
        let usual = self.slot(target).and_then(|slot| match slot.pattern {
            Pattern::Shape { index, .. } => Some(usize::from(index)),
            Pattern::Stride(_) => None,
        });
        // The slot's own shape first, then the others by age.
        for attempt in usize::from(usual.is_none())..=self.model.shapes.len() {
            let index =
                usual.filter(|_| attempt == 0).unwrap_or_else(|| self.model.shape_by_age(attempt - 1));
            if let Some(shift) = fitting_shift(&self.model.shapes[index], target, offsets) {
                let offset = i64::from(self.model.shapes[index].offsets[target.first_lane]) << shift;
                let pattern = Pattern::Shape { index: index as u8, shift };
                return self.put_known(target, origin.wrapping_sub(offset as u64), pattern, out);
            }
        }
        self.put_new_shape(target, origin, offsets, out);
    }

    /// The base of a whole warp's access that repeats its slot's shape, as those of 2D blocks mostly do.
    #[inline(always)]
    fn base_of_repeat(&self, target: Target, origin: u64, offsets: &Offsets) -> Option<u64> {
        let Pattern::Shape { index, shift } = self.slot(target)?.pattern else { return None };
        let shape = &self.model.shapes[usize::from(index)];
        let first = shape.offsets[0];
        let repeats = target.executed & shape.mask == LaneMask::MAX
            && is_scaled(shape, first, shift.into(), offsets, &[-1; WARP_SIZE]);
        repeats.then(|| origin.wrapping_sub((i64::from(first) << shift) as u64))
    }

    /// Writes an access whose pattern needs no offsets.
    #[inline(always)]
    fn put_known(&mut self, target: Target, base: u64, pattern: Pattern, out: &mut Vec<u8>) {
        if pattern == self.slot(target).map_or(Pattern::Stride(0), |slot| slot.pattern) {
            return self.put_base(target, base, pattern_code::SAME, out);
        }
        self.put_changed(target, base, pattern, out);
    }

    fn put_changed(&mut self, target: Target, base: u64, pattern: Pattern, out: &mut Vec<u8>) {
        match pattern {
            Pattern::Stride(stride) => {
                self.put_base(target, base, pattern_code::STRIDE, out);
                put_signed(out, stride.into());
            }
            Pattern::Shape { index, shift } => {
                self.put_base(target, base, pattern_code::KNOWN_SHAPE, out);
                out.push((self.model.shape_by_age(index.into()) as u8) << 5 | shift);
            }
        }
        self.model.slots[target.slot].pattern = pattern;
    }

    #[inline(always)]
    fn put_new_shape(&mut self, target: Target, origin: u64, unscaled: &Offsets, out: &mut Vec<u8>) {
        let (mut bits, mut low, mut high) = (0, 0, 0);
        for &offset in unscaled {
            (bits, low, high) = (bits | offset, offset.min(low), offset.max(high));
        }
        let shift = bits.trailing_zeros().min(31);
        let (mut offsets, low, high) = (*unscaled, low >> shift, high >> shift);
        for offset in &mut offsets {
            *offset >>= shift;
        }
        let width = i32::BITS - (high - low).leading_zeros();
        let mut dense = offsets;
        let count = target.executed.count_ones() as usize;
        if count < WARP_SIZE {
            lanes(target.executed).enumerate().for_each(|(position, lane)| dense[position] = offsets[lane]);
        }
        let dense = &dense[..count];
        let differences = || dense.iter().zip(&dense[1..]).map(|(before, after)| after - before);
        let mut short = 0;
        for lane in 1..count {
            short += u32::from((dense[lane] - dense[lane - 1]).unsigned_abs() < 1 << width >> 4);
        }
        if width < MIN_PACKED_WIDTH || 2 * short as usize >= count {
            self.put_base(target, origin, pattern_code::DIFFERENCES, out);
            out.push(shift as u8);
            differences().for_each(|difference| put_signed(out, difference.into()));
        } else {
            let lowest = origin.wrapping_add_signed(i64::from(low) << shift);
            let margin = self.steady_margin(target, lowest, shift, width, (high - low) as u64);
            self.put_base(target, lowest.wrapping_sub(margin << shift), pattern_code::PACKED, out);
            out.extend([shift as u8, width as u8]);
            let bias = margin as i32 - low;
            put_packed(dense, bias, width, out);
            let keep = lane_flags(target.executed);
            for lane in 0..WARP_SIZE {
                offsets[lane] = (offsets[lane] + bias) & keep[lane];
            }
        }
        self.model.slots[target.slot].pattern =
            self.model.remember(Shape { offsets, mask: target.executed }, shift as u8);
    }

    /// How many units below the lowest address to put the base of packed offsets. The lowest of
    /// random addresses is noise, but the base of their table costs nothing the next time.
    fn steady_margin(&self, target: Target, lowest: u64, shift: u32, width: u32, range: u64) -> u64 {
        let room = (1 << width) - 1 - range;
        let to_last_base = self.slot(target).map(|slot| lowest.wrapping_sub(slot.base).rotate_right(shift));
        let to_aligned = lowest >> shift & ((1 << width) - 1);
        to_last_base.into_iter().chain([to_aligned]).find(|&margin| margin <= room).unwrap_or(room / 2)
    }

    #[cold]
    fn put_far(&mut self, target: Target, addresses: &[u64; WARP_SIZE], out: &mut Vec<u8>) {
        self.put_base(target, addresses[target.first_lane], pattern_code::FAR, out);
        for (before, after) in lanes(target.executed).zip(lanes(target.executed).skip(1)) {
            put_signed(out, addresses[after].wrapping_sub(addresses[before]) as i64);
        }
    }

    /// Writes the tag and the base.
    #[inline(always)]
    fn put_base(&mut self, target: Target, base: u64, pattern_code: u8, out: &mut Vec<u8>) {
        if self.slot(target).is_none() {
            self.anchored[target.slot / 64] |= 1 << (target.slot % 64);
            self.anchors.push((target.slot as u8, base));
            self.model.slots[target.slot] = Slot::anchored(base);
        }
        let tag = (target.space as u8) << SPACE_SHIFT | pattern_code << PATTERN_SHIFT;
        let from_previous = base.wrapping_sub(std::mem::replace(&mut self.model.previous_base, base)) as i64;
        let slot = &mut self.model.slots[target.slot];
        let movement = base.wrapping_sub(slot.base) as i64;
        if movement == 0 {
            return out.push(tag | base_code::SAME);
        }
        if movement == slot.movement {
            out.push(tag | base_code::SAME_MOVE);
        } else if from_previous.unsigned_abs() < NEAR_BYTES.min(movement.unsigned_abs()) {
            out.push(tag | base_code::NEAR_PREVIOUS);
            put_signed(out, from_previous);
        } else {
            out.push(tag | base_code::NEW_MOVE);
            put_signed(out, movement);
        }
        slot.move_to(base);
    }
}

/// Each kept lane's distance from `origin`, if all are within a shape's reach.
fn near_offsets(addresses: &[u64; WARP_SIZE], origin: u64, keep: &Offsets) -> Option<Offsets> {
    let (mut offsets, mut beyond) = ([0; WARP_SIZE], 0);
    for lane in 0..WARP_SIZE {
        let distance = addresses[lane].wrapping_sub(origin) & i64::from(keep[lane]) as u64;
        beyond |= distance.wrapping_add(SHAPE_REACH);
        offsets[lane] = distance as i32;
    }
    (beyond < 2 * SHAPE_REACH).then_some(offsets)
}

/// Has no early exit, so that it vectorises.
#[inline(always)]
fn is_strided(offsets: &Offsets, target: Target, stride: i32) -> bool {
    let (keep, mut differing) = (lane_flags(target.executed), 0);
    for lane in 0..WARP_SIZE {
        differing |=
            offsets[lane] ^ (stride.wrapping_mul(lane as i32 - target.first_lane as i32) & keep[lane]);
    }
    differing == 0
}

/// The scale at which a shape gives these offsets, if there is one.
#[inline(always)]
fn fitting_shift(shape: &Shape, target: Target, offsets: &Offsets) -> Option<u8> {
    if target.executed & !shape.mask != 0 {
        return None;
    }
    let origin = shape.offsets[target.first_lane];
    let probe = match offsets[target.last_lane] {
        0 => first_moved_lane(offsets)?,
        _ => target.last_lane,
    };
    let unit = shape.offsets[probe].wrapping_sub(origin);
    let shift = offsets[probe].trailing_zeros().checked_sub(unit.trailing_zeros())?;
    if offsets[probe] >> shift != unit {
        return None;
    }
    is_scaled(shape, origin, shift, offsets, &lane_flags(target.executed)).then_some(shift as u8)
}

/// Whether the kept lanes' offsets are the shape's distances from `origin`, times `1 << shift`.
#[inline(always)]
fn is_scaled(shape: &Shape, origin: i32, shift: u32, offsets: &Offsets, keep: &Offsets) -> bool {
    // Comparing the offsets scaled down, and not the shape scaled up, loses no high bits.
    let (dropped, mut differing) = ((1 << shift) - 1, 0);
    for lane in 0..WARP_SIZE {
        let unit = shape.offsets[lane].wrapping_sub(origin);
        differing |= (offsets[lane] >> shift ^ unit) & keep[lane] | offsets[lane] & dropped;
    }
    differing == 0
}

/// Out of line, or the compiler works it out ahead of the rare case that needs it.
#[inline(never)]
fn first_moved_lane(offsets: &Offsets) -> Option<usize> {
    offsets.iter().position(|&offset| offset != 0)
}

#[inline(always)]
fn put_packed(offsets: &[i32], bias: i32, width: u32, out: &mut Vec<u8>) {
    if let (8, Ok(offsets)) = (width, <&Offsets>::try_from(offsets)) {
        // Tables indexed by a byte are common, and this vectorises.
        let mut bytes = [0; WARP_SIZE];
        for lane in 0..WARP_SIZE {
            bytes[lane] = (offsets[lane] + bias) as u8;
        }
        return out.extend_from_slice(&bytes);
    }
    let mut packed = [0; 4 * WARP_SIZE + 8];
    let (mut word, mut bits, mut length) = (0u64, 0, 0);
    for &offset in offsets {
        word |= ((offset + bias) as u64) << bits;
        bits += width;
        packed[length..length + 8].copy_from_slice(&word.to_le_bytes());
        length += bits as usize / 8;
        word >>= bits & !7;
        bits &= 7;
    }
    out.extend_from_slice(&packed[..length + usize::from(bits > 0)]);
}
