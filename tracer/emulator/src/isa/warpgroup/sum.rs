//! The arithmetic of `wgmma`, on one panel of a warp's product at a time.
//!
//! All products of a row and a column are exact. They and the addend are cut off at a fixed number of bits
//! below the largest exponent among them, added without error, and rounded once.

use crate::numeric::format::{Format, Rounding, power_of_two};

/// The rows that a warp has of the product.
pub(super) const ROWS: usize = 16;
/// The columns of a panel.
pub(super) const COLUMNS: usize = 16;
/// The most products in a sum.
pub(super) const MAX_TERMS: usize = 32;
/// The most rows of B, which has twice as many as there are terms if A is sparse.
pub(super) const MAX_DEPTH: usize = 2 * MAX_TERMS;

/// A row of a panel, with an element in the low bits of each word.
pub(super) type Line = [u32; COLUMNS];

/// A warp's rows of A.
pub(super) struct Left {
    pub elements: [[u32; MAX_TERMS]; ROWS],
    /// The row of B that each element multiplies.
    pub picks: [[u8; MAX_TERMS]; ROWS],
    pub terms: usize,
}

impl Left {
    /// The pairs of factors in one sum.
    #[inline(always)]
    fn pairs<'a>(&'a self, row: usize, right: &'a [Line]) -> impl Iterator<Item = (u32, &'a Line)> + Clone {
        let picked = self.picks[row][..self.terms].iter().map(|&pick| &right[usize::from(pick)]);
        self.elements[row].iter().copied().zip(picked)
    }

    /// Adds sums of `term`, which cannot overflow, to 32-bit integers.
    #[inline(always)]
    pub fn add_integers(
        &self,
        right: &[Line],
        sums: &mut [Line; ROWS],
        saturates: bool,
        term: impl Fn(u32, u32) -> i32,
    ) {
        for (row, sums) in sums.iter_mut().enumerate() {
            let mut dots = [0; COLUMNS];
            for (a, line) in self.pairs(row, right) {
                for column in 0..COLUMNS {
                    dots[column] += term(a, line[column]);
                }
            }
            for (sum, dot) in sums.iter_mut().zip(dots) {
                *sum = if saturates { dot.saturating_add(*sum as i32) } else { dot.wrapping_add(*sum as i32) }
                    as u32;
            }
        }
    }
}

/// The formats of a product of floats.
#[derive(Clone, Copy, Debug)]
pub(super) struct Floats {
    pub left: Format,
    pub right: Format,
    pub sum: Format,
}

impl Floats {
    /// The bits that terms keep below the largest exponent.
    pub fn kept_bits(self) -> i64 {
        if self.left.width == 8 { 13 } else { 25 }
    }

    /// The least that counts as the largest exponent.
    pub fn least_top(self) -> i64 {
        self.sum.least_exponent() - 7
    }

    /// The bits of a result that can be set. A single has no more than its terms kept.
    pub fn result_mask(self) -> u32 {
        u32::MAX << (i64::from(self.sum.mantissa_bits) - self.kept_bits()).max(0)
    }

    /// Adds the product of `left` and a panel of B to `sums`.
    pub fn add(self, left: &Left, right: &[Line], sums: &mut [Line; ROWS]) {
        for (row, sums) in sums.iter_mut().enumerate() {
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = self.dot(left, right, (row, column), *sum);
            }
        }
    }

    /// One element of the result, whatever the values.
    pub fn dot(self, left: &Left, right: &[Line], (row, column): (usize, usize), addend: u32) -> u32 {
        let mut terms = [term(addend, self.sum); MAX_TERMS + 1];
        for (product, (a, line)) in terms[1..].iter_mut().zip(left.pairs(row, right)) {
            let (a, b) = (term(a, self.left), term(line[column], self.right));
            *product = (a.0 * b.0, a.1 + b.1);
        }
        let terms = &terms[..=left.terms];
        let exponents = terms.iter().filter(|&&(value, _)| value != 0.0).map(|&(_, exponent)| exponent);
        let last_place = exponents.fold(self.least_top(), i64::max) - self.kept_bits();
        let places: f64 = terms.iter().map(|(value, _)| (value * power_of_two(-last_place)).trunc()).sum();
        let sum = places * power_of_two(last_place);
        // Halves round to nearest. Singles are cut, yet overflow to infinity. Zero is never negative.
        let is_cut = self.sum == Format::F32 && sum.abs() < power_of_two(128);
        let bits = self.sum.encode(sum, if is_cut { Rounding::Zero } else { Rounding::Nearest }, false);
        let bits = if sum.is_nan() { bits } else { bits & self.result_mask() };
        if bits == self.sum.sign() { 0 } else { bits }
    }
}

/// A float's value, and the exponent that its field stands for.
fn term(bits: u32, format: Format) -> (f64, i64) {
    let field = (bits & format.nan()) >> format.mantissa_bits;
    (format.decode(bits), i64::from(field.max(1)) - 1 + format.least_exponent())
}
