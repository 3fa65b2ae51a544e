//! Polynomial interleaving, under which no power-of-two stride falls into few sets.

use super::SetIndex;
use crate::Plugin;
use crate::hash;
use crate::parts::cache::Geometry;

pub(super) const PLUGIN: Plugin<dyn SetIndex> = Plugin::<dyn SetIndex>::new(
    "polynomial",
    "The line's number modulo an irreducible polynomial.",
    |_, geometry| Box::new(Polynomial(geometry)),
);

struct Polynomial(Geometry);

impl SetIndex for Polynomial {
    fn set(&self, address: u64) -> usize {
        hash::Permutation::Polynomial.spread(self.0.line_number(address), self.0.sets as u64) as usize
    }
}
