//! The hash of Fermi's L1, as measured by Nugteren and others (HPCA 2014) for 32 and 64 sets.
//! Other numbers of sets take the same hashed line number modulo the sets.

use super::SetIndex;
use crate::Plugin;
use crate::parts::cache::Geometry;

pub(super) const PLUGIN: Plugin<dyn SetIndex> = Plugin::<dyn SetIndex>::new(
    "fermi-hash",
    "The line's number, with its five low bits XOR address bits 13, 14, 15, 17 and 19.",
    |_, geometry| Box::new(FermiHash(geometry)),
);

struct FermiHash(Geometry);

impl SetIndex for FermiHash {
    fn set(&self, address: u64) -> usize {
        let upper = (address >> 13 & 0b111) | (address >> 17 & 1) << 3 | (address >> 19 & 1) << 4;
        self.0.wrap(self.0.line_number(address) ^ upper)
    }
}
