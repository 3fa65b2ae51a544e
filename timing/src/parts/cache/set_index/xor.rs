//! The low bits of the line's number, flipped by the bits above them.

use super::SetIndex;
use crate::Plugin;
use crate::hash;
use crate::parts::cache::Geometry;

pub(super) const PLUGIN: Plugin<dyn SetIndex> = Plugin::<dyn SetIndex>::new(
    "xor",
    "The low bits of the line's number XOR the next ones.",
    |_, geometry| Box::new(Xor(geometry)),
);

struct Xor(Geometry);

impl SetIndex for Xor {
    fn set(&self, address: u64) -> usize {
        hash::Permutation::Xor.spread(self.0.line_number(address), self.0.sets as u64) as usize
    }
}
