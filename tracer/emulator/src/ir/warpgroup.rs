//! Matrix products of a warpgroup: four warps, each of which has 16 rows of the result.

use super::Element;

/// The rows of every product.
pub(crate) const WARPGROUP_ROWS: usize = 64;
/// What a product takes of each row of A.
const WARPGROUP_ROW_BITS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Warpgroup {
    Multiply(WarpgroupProduct),
    Commit,
    /// Waits until at most this many groups are in flight.
    Wait(u32),
}

/// `d = whether to keep d, B's descriptor, metadata, A's descriptor or four registers, d`
#[derive(Clone, Copy, Debug)]
pub(crate) struct WarpgroupProduct {
    pub columns: usize,
    pub sum: Element,
    pub left: Element,
    pub right: Element,
    pub left_in_shared: bool,
    /// For A and B, whether M or N is contiguous in shared memory, and not K.
    pub transposed: [bool; 2],
    pub negates: bool,
    pub saturates: bool,
    /// If A keeps two elements of every four: the first lane, among each four, whose metadata says which.
    pub sparse: Option<usize>,
}

impl WarpgroupProduct {
    /// The elements that each row of A stores.
    pub fn terms(&self) -> usize {
        WARPGROUP_ROW_BITS / self.left.bits()
    }

    /// K, which is the rows of B.
    pub fn depth(&self) -> usize {
        self.terms() << usize::from(self.sparse.is_some())
    }

    /// Those of one warp.
    pub fn multiply_adds(&self) -> u32 {
        (WARPGROUP_ROWS / 4 * self.columns * self.terms()) as u32
    }
}
