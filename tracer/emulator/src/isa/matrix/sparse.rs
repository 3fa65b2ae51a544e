//! `mma.sp`, whose first factor keeps two elements of every four, with metadata that says which.

use super::product::Product;
use crate::ir::Shape;
use crate::run::Machine;
use crate::run::registers::Slot;

pub(super) struct Sparsity {
    pub metadata: Slot,
    /// The first lane, among each four, whose metadata counts.
    pub first_lane: usize,
    /// The bits of an element.
    pub bits: usize,
}

impl Sparsity {
    /// Multiplies each row of `a` by the part of `b` that its metadata picks.
    pub fn accumulate(&self, machine: &Machine, product: Product, a: &[u64], b: &[u64], sums: &mut [u64]) {
        let (Shape { n, k, .. }, metadata) = (product.shape, machine.get(self.metadata));
        let word = |lane: usize| if machine.executed >> lane & 1 != 0 { metadata[lane] } else { 0 };
        let one_row = Product { shape: Shape { m: 1, n, k }, ..product };
        for (row, (a, sums)) in a.chunks(k).zip(sums.chunks_mut(n)).enumerate() {
            let columns: Vec<usize> = (0..k).map(|stored| self.column(row, stored, word)).collect();
            let picked: Vec<u64> =
                b.chunks(2 * k).flat_map(|line| columns.iter().map(|&at| line[at])).collect();
            one_row.accumulate(a, &picked, sums);
        }
    }

    /// The column of a stored element. Metadata has two bits for each kept unit of one byte or two.
    fn column(&self, row: usize, stored: usize, word: impl Fn(usize) -> u64) -> usize {
        let unit_bits = self.bits.clamp(8, 16);
        let (unit, within) = (stored * self.bits / unit_bits, stored * self.bits % unit_bits);
        // A word covers 16 bytes of one row, or 16 bytes of two rows that are eight apart.
        let (lane, field) = match unit_bits {
            8 => (unit / 16 * 2 + row / 8, unit % 16),
            _ => (unit / 8, row / 8 * 8 + unit % 8),
        };
        let index = (word(row % 8 * 4 + self.first_lane + lane) >> (2 * field) & 3) as usize;
        ((unit / 2 * 4 + index) * unit_bits + within) / self.bits
    }
}
