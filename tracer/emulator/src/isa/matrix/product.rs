//! The arithmetic of a tensor core.

use super::aligned;
use crate::ir::{Element, Shape};
use crate::numeric::format::Rounding;
use crate::numeric::integer::number;
use crate::numeric::rounding::{double, double_fma};

#[derive(Clone, Copy)]
pub(super) struct Product {
    pub shape: Shape,
    /// Of the result, the two factors and the addend.
    pub elements: [Element; 4],
    pub saturates: bool,
    /// Whether floats are added one by one, as where hardware emulates an old shape.
    pub in_order: bool,
    /// Whether single bits are combined by exclusive or, and not multiplied.
    pub exclusive: bool,
    /// For doubles.
    pub rounding: Rounding,
}

impl Product {
    /// Adds the product of `a` and `b` to `sums`. Each may be several matrices, one after another.
    #[inline(always)]
    pub fn accumulate(&self, a: &[u64], b: &[u64], sums: &mut [u64]) {
        use Element::Float;
        match self.elements {
            [Float(to), Float(left), Float(right), Float(from)] if !self.in_order => {
                aligned::accumulate(self.shape, [to, left, right, from], self.saturates, [a, b], sums);
            }
            _ => self.accumulate_in_order(a, b, sums),
        }
    }

    fn accumulate_in_order(&self, a: &[u64], b: &[u64], sums: &mut [u64]) {
        match self.elements {
            [Element::Float(to), Element::Float(factor), _, Element::Float(from)] => {
                self.for_each_sum(sums, |i, j, c| {
                    let value = |bits: u64| factor.decode(bits as u32) as f32;
                    let dot: f32 =
                        a[i..i + self.shape.k].iter().zip(&b[j..]).map(|(&x, &y)| value(x) * value(y)).sum();
                    to.encode((dot + from.decode(c as u32) as f32).into(), Rounding::Nearest, false).into()
                });
            }
            [
                _,
                Element::Integer { bits, signed: a_signed },
                Element::Integer { signed: b_signed, .. },
                _,
            ] => {
                let values = |all: &[u64], signed| {
                    all.iter().map(|&x| number(x, bits, signed) as i32).collect::<Vec<_>>()
                };
                let (a, b) = (values(a, a_signed), values(b, b_signed));
                self.for_each_sum(sums, |i, j, c| {
                    let pairs = a[i..i + self.shape.k].iter().zip(&b[j..]);
                    let dot: i32 = pairs.map(|(x, y)| if self.exclusive { x ^ y } else { x * y }).sum();
                    let sum = if self.saturates {
                        dot.saturating_add(c as i32)
                    } else {
                        dot.wrapping_add(c as i32)
                    };
                    u64::from(sum as u32)
                });
            }
            _ => self.for_each_sum(sums, |i, j, c| {
                a[i..i + self.shape.k].iter().zip(&b[j..]).fold(c, |sum, (&x, &y)| {
                    let [x, y, sum] = [x, y, sum].map(f64::from_bits);
                    let nearest = self.rounding == Rounding::Nearest;
                    let result =
                        if nearest { x.mul_add(y, sum) } else { double_fma(x, y, sum, self.rounding) };
                    double(result, [x, sum, y]).to_bits()
                })
            }),
        }
    }

    /// Replaces each sum by a function of where its two lines start, and of its old bits.
    fn for_each_sum(&self, sums: &mut [u64], function: impl Fn(usize, usize, u64) -> u64) {
        let Shape { m, n, k } = self.shape;
        for (row, sums) in sums.chunks_mut(n).enumerate() {
            let first_column = row / m * n;
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = function(row * k, (first_column + column) * k, *sum);
            }
        }
    }
}
