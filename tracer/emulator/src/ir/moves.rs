//! Moves, and the instructions that make, convert and test addresses.

use warpreel_formats::trace::Space;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Move {
    Copy,
    /// Each source to its result.
    Vector,
    /// `whole = parts`, the lowest first.
    Pack,
    /// `parts = whole`
    Unpack,
    /// `cvta`: adds this to an address.
    Rebase(u64),
    /// `p = generic address`
    IsInSpace(Space),
    /// `pointer, stack pointer = bytes, stack pointer`
    GrowStack {
        align: u64,
    },
}
