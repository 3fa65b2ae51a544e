//! Sets of an SM's warp slots, as bit masks.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub, SubAssign};

/// The most warp slots that an SM can have.
pub const MAX_WARPS: usize = 64;

/// A warp slot of an SM. A slot is reused when its block ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WarpSlot(pub u8);

impl WarpSlot {
    /// The slot's position in an array of [`MAX_WARPS`] elements.
    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0) % MAX_WARPS
    }
}

/// A set of warp slots. `&`, `|` and `-` are intersection, union and difference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WarpSet(u64);

impl WarpSet {
    /// No slot.
    pub const EMPTY: Self = Self(0);
    /// Every slot.
    pub const ALL: Self = Self(u64::MAX);

    /// The set of one slot.
    #[inline]
    pub fn of(warp: WarpSlot) -> Self {
        Self(1 << warp.index())
    }

    /// The slots below `end`.
    #[inline]
    pub(crate) fn below(end: usize) -> Self {
        Self(if end < MAX_WARPS { (1 << end) - 1 } else { u64::MAX })
    }

    /// Whether it has no slot.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// How many slots it has.
    #[inline]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether it has this slot.
    #[inline]
    pub fn contains(self, warp: WarpSlot) -> bool {
        self.0 >> warp.index() & 1 != 0
    }

    /// Adds a slot.
    #[inline]
    pub fn insert(&mut self, warp: WarpSlot) {
        *self |= Self::of(warp);
    }

    /// Removes a slot.
    #[inline]
    pub fn remove(&mut self, warp: WarpSlot) {
        *self -= Self::of(warp);
    }

    /// Adds or removes a slot, without a branch.
    #[inline]
    pub(crate) fn set(&mut self, warp: WarpSlot, member: bool) {
        self.0 = self.0 & !(1 << warp.index()) | u64::from(member) << warp.index();
    }

    /// Adds a slot on a condition, without a branch.
    #[inline]
    pub(crate) fn insert_if(&mut self, warp: WarpSlot, condition: bool) {
        self.0 |= u64::from(condition) << warp.index();
    }

    /// The set itself on a condition and else the empty one, without a branch.
    #[inline]
    pub(crate) fn only_if(self, condition: bool) -> Self {
        Self(self.0 & u64::from(condition).wrapping_neg())
    }

    /// The lowest slot.
    #[inline]
    pub fn first(self) -> Option<WarpSlot> {
        (self.0 != 0).then(|| WarpSlot(self.0.trailing_zeros() as u8))
    }

    /// The first member in a round-robin that starts after `previous`, and so ends with it.
    #[inline]
    pub fn next_after(self, previous: WarpSlot) -> Option<WarpSlot> {
        let start = u32::from(previous.0) + 1;
        (self.0 != 0).then(|| WarpSlot(((self.0.rotate_right(start).trailing_zeros() + start) % 64) as u8))
    }

    /// The members that such a round-robin passes before it comes to `end`.
    pub(crate) fn between(self, previous: WarpSlot, end: WarpSlot) -> Self {
        let start = u32::from(previous.0) + 1;
        let passed = u32::from(end.0).wrapping_sub(start) % 64;
        Self(self.0 & ((1u64 << passed) - 1).rotate_left(start))
    }

    /// The slots, lowest first.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = WarpSlot> {
        std::iter::from_fn(move || {
            let warp = self.first();
            self.0 &= self.0.wrapping_sub(1);
            warp
        })
    }
}

impl FromIterator<WarpSlot> for WarpSet {
    fn from_iter<I: IntoIterator<Item = WarpSlot>>(warps: I) -> Self {
        warps.into_iter().fold(Self::EMPTY, |set, warp| set | Self::of(warp))
    }
}

macro_rules! set_operator {
    ($op:ident::$method:ident, $assign:ident::$assign_method:ident, $bits:expr) => {
        impl $op for WarpSet {
            type Output = Self;
            #[inline]
            fn $method(self, other: Self) -> Self {
                let bits: fn(u64, u64) -> u64 = $bits;
                Self(bits(self.0, other.0))
            }
        }
        impl $assign for WarpSet {
            #[inline]
            fn $assign_method(&mut self, other: Self) {
                *self = self.$method(other);
            }
        }
    };
}
set_operator!(BitAnd::bitand, BitAndAssign::bitand_assign, |a, b| a & b);
set_operator!(BitOr::bitor, BitOrAssign::bitor_assign, |a, b| a | b);
set_operator!(Sub::sub, SubAssign::sub_assign, |a, b| a & !b);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_robin_wraps_and_ends_with_the_previous_slot() {
        let set: WarpSet = [3, 40, 63].map(WarpSlot).into_iter().collect();
        assert_eq!(set.next_after(WarpSlot(3)), Some(WarpSlot(40)));
        assert_eq!(set.next_after(WarpSlot(63)), Some(WarpSlot(3)));
        assert_eq!(WarpSet::of(WarpSlot(3)).next_after(WarpSlot(3)), Some(WarpSlot(3)));
        assert_eq!(set.between(WarpSlot(40), WarpSlot(5)).iter().collect::<Vec<_>>(), [3, 63].map(WarpSlot));
        assert_eq!(set.between(WarpSlot(2), WarpSlot(3)), WarpSet::EMPTY);
    }
}
