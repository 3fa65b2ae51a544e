//! Dot products of floats as a tensor core sums them: the exact terms are aligned to the one with the
//! largest exponent and truncated, and then added without error.
//!
//! All of it is inlined into the AVX2 copy of the operation, and works on eight columns at once.

use crate::ir::Shape;
use crate::numeric::format::{Format, Rounding, power_of_two};
use crate::numeric::rounding::sticky_sum;

/// Fractional bits that the terms keep.
const ALIGNED_BITS: i64 = 25;

/// Every shape has a multiple of this many columns.
const COLUMNS: usize = 8;

type Line = [f64; COLUMNS];

/// Adds the product of `a` and the transposed `b` to `sums`. The formats are those of the result, the
/// two factors and the addend.
#[inline(always)]
pub(super) fn accumulate(
    shape: Shape,
    formats: [Format; 4],
    saturates: bool,
    [a, b]: [&[u64]; 2],
    sums: &mut [u64],
) {
    let ([to, left, right, from], Shape { n, k, .. }) = (formats, shape);
    let (a, b) = (Factors::of(a, left), Factors::of(b, right));
    let block = if left == Format::TF32 { 8 } else { 16 };
    // With 8-bit factors, the addend joins only at the end.
    let late = left.width == 8;
    let mut columns = vec![[Line::default(); 2]; k];
    for first in (0..n).step_by(COLUMNS) {
        for (depth, [values, scales]) in columns.iter_mut().enumerate() {
            for column in 0..COLUMNS {
                let at = (first + column) * k + depth;
                (values[column], scales[column]) = (b.values[at], b.scales[at]);
            }
        }
        for (row, sums) in sums.chunks_mut(n).enumerate() {
            let sums = &mut sums[first..first + COLUMNS];
            let (mut bits, mut format) = (
                line(
                    #[inline(always)]
                    |i| if late { 0 } else { sums[i] as u32 },
                ),
                from,
            );
            for (index, columns) in columns.chunks(block).enumerate() {
                let start = row * k + index * block;
                let exact = dot(&a.values[start..], &a.scales[start..], columns, bits, [format, to]);
                (bits, format) = (
                    line(
                        #[inline(always)]
                        |i| round(exact[i], to, saturates),
                    ),
                    to,
                );
            }
            if late {
                bits = add(bits, to, sums, from);
            }
            sums.copy_from_slice(&bits.map(u64::from));
        }
    }
}

#[inline(always)]
fn line<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; COLUMNS] {
    let mut line = [T::default(); COLUMNS];
    for (column, each) in line.iter_mut().enumerate() {
        *each = value(column);
    }
    line
}

/// Floats, each with the power of two that its exponent field stands for.
struct Factors {
    values: Vec<f64>,
    scales: Vec<f64>,
}

impl Factors {
    #[inline(always)]
    fn of(elements: &[u64], format: Format) -> Self {
        // tf32 sits at the top of its word.
        let shift = format.width.next_power_of_two() - format.width;
        let (mut values, mut scales) = (vec![0.0; elements.len()], vec![0.0; elements.len()]);
        for ((value, own), &bits) in values.iter_mut().zip(&mut scales).zip(elements) {
            *value = format.decode(bits as u32 >> shift);
            *own = scale(*value, format);
        }
        Self { values, scales }
    }
}

/// The least that counts as the largest exponent of a sum.
#[inline(always)]
pub(super) fn least_top(result: Format) -> i64 {
    result.least_exponent() - 7
}

/// Never zero or infinite, so that one can divide by it; a zero's is too small to matter.
#[inline(always)]
fn scale(value: f64, format: Format) -> f64 {
    let exponent = ((value.abs().to_bits() >> 52) as i64 - 1023).max(format.least_exponent()).min(127);
    power_of_two(if value == 0.0 { -450 } else { exponent })
}

#[inline(always)]
fn dot(
    values: &[f64],
    scales: &[f64],
    columns: &[[Line; 2]],
    addends: [u32; COLUMNS],
    [format, result]: [Format; 2],
) -> Line {
    let addends = line(
        #[inline(always)]
        |i| format.decode(addends[i]),
    );
    let mut top = line(
        #[inline(always)]
        |i| scale(addends[i], format).max(power_of_two(least_top(result))),
    );
    for (own, [_, others]) in scales.iter().zip(columns) {
        top = line(
            #[inline(always)]
            |i| if own * others[i] > top[i] { own * others[i] } else { top[i] },
        );
    }
    let to_units = line(
        #[inline(always)]
        |i| power_of_two(ALIGNED_BITS) / top[i],
    );
    let mut sum = line(
        #[inline(always)]
        |i| (addends[i] * to_units[i]).trunc(),
    );
    for (own, [others, _]) in values.iter().zip(columns) {
        sum = line(
            #[inline(always)]
            |i| sum[i] + (own * others[i] * to_units[i]).trunc(),
        );
    }
    line(
        #[inline(always)]
        |i| sum[i] * top[i] * power_of_two(-ALIGNED_BITS),
    )
}

/// Halves round to nearest. Singles are truncated, yet overflow to infinity. Zero is never negative.
#[inline(always)]
fn round(value: f64, format: Format, saturates: bool) -> u32 {
    let value = if value.abs() >= power_of_two(128) { value * f64::INFINITY } else { value };
    let bits =
        format.encode(value, if format.width == 32 { Rounding::Zero } else { Rounding::Nearest }, false);
    let bits = if saturates & (bits & format.nan() > format.largest) { bits - 1 } else { bits };
    if (bits == format.sign()) | (saturates & value.is_nan()) { 0 } else { bits }
}

fn add(bits: [u32; COLUMNS], format: Format, addends: &[u64], from: Format) -> [u32; COLUMNS] {
    let sum =
        |i: usize| sticky_sum(format.decode(bits[i]), from.decode(addends[i] as u32), Rounding::Nearest);
    line(|i| format.encode(sum(i), Rounding::Nearest, false))
}
