//! The classes of execution unit.

use super::keys::{SmConfig, UnitConfig};

/// A class of execution unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnitClass {
    Sp,
    Dp,
    Int,
    Sfu,
    Matrix,
    LoadStore,
}

impl UnitClass {
    pub const COUNT: usize = 6;
    pub const ALL: [Self; Self::COUNT] =
        [Self::Sp, Self::Dp, Self::Int, Self::Sfu, Self::Matrix, Self::LoadStore];

    pub fn config(self, sm: &SmConfig) -> &UnitConfig {
        [&sm.sp, &sm.dp, &sm.int, &sm.sfu, &sm.matrix, &sm.load_store][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["SP", "DP", "integer", "special function", "matrix", "load/store"][self as usize]
    }
}

/// A set of unit classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ClassSet(u32);

impl ClassSet {
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn insert_if(&mut self, class: UnitClass, condition: bool) {
        self.0 |= u32::from(condition) << class as u32;
    }

    #[inline(always)]
    pub fn remove(&mut self, class: UnitClass) {
        self.0 &= !(1 << class as u32);
    }

    #[inline(always)]
    pub fn contains(self, class: UnitClass) -> bool {
        self.0 >> class as u32 & 1 != 0
    }

    /// Whether it has no class but SP and load/store, which are all that most cycles see.
    #[inline(always)]
    pub fn is_common(self) -> bool {
        self.uncommon().is_empty()
    }

    #[inline(always)]
    pub fn uncommon(self) -> Self {
        Self(self.0 & !(1 << UnitClass::Sp as u32 | 1 << UnitClass::LoadStore as u32))
    }

    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = UnitClass> {
        std::iter::from_fn(move || {
            let class = UnitClass::ALL.get(self.0.trailing_zeros() as usize).copied();
            self.0 &= self.0.wrapping_sub(1);
            class
        })
    }
}
