//! Copies that the SM's copy engine makes, and the tensor maps that describe them.

use warpreel_formats::trace::{BulkKind, Space};
use warpreel_ptx::Type;

use super::AtomicOperation;
use crate::tensor_map::Field;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Bulk {
    Copy(BulkCopy),
    /// `= address, mbarrier, elements`: `st.async`, or with a reduction `red.async`.
    Send {
        space: Option<Space>,
        element: Type,
        count: u8,
        reduction: Option<AtomicOperation>,
    },
    /// `= map, value`
    ReplaceField {
        space: Option<Space>,
        field: Field,
    },
    /// `= map in global memory, map in shared memory`
    PublishMap,
}

/// `= tile, mbarrier, ranks, other, extent`
///
/// The tile is the side in shared memory, or between blocks the destination. The other is an address, or that of
/// a tensor map. The first three are 0 where a form has no use for them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BulkCopy {
    pub kind: BulkKind,
    /// That of the tile and the mbarrier.
    pub space: Space,
    pub multicasts: bool,
    pub extent: Extent,
    pub reduction: Option<AtomicOperation>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Extent {
    /// A count of bytes. They hold elements of this type, if that matters.
    Bytes(Type),
    /// This many coordinates, and in an im2col load or prefetch the offsets.
    Tensor { rank: u8, is_im2col: bool },
}

impl BulkCopy {
    /// Whether copies give the same result in any order.
    pub fn commutes(&self) -> bool {
        use AtomicOperation::{Add, Decrement, Increment};
        match (self.reduction, self.extent) {
            (Some(Add), Extent::Bytes(element)) => element.is_integer(),
            (Some(Add | Increment | Decrement), _) => false,
            _ => true,
        }
    }
}
