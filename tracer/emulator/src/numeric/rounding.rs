//! Correctly rounded arithmetic in the modes that the host's own instructions lack.

use std::cmp::Ordering;

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use super::format::{Rounding, power_of_two};

/// `a + b`, rounded to odd. Rounding that again, to at most 50 bits, gives what one rounding would have.
#[inline(always)]
pub(crate) fn sticky_sum(a: f64, b: f64, rounding: Rounding) -> f64 {
    // Only when rounding down is an exact cancellation a negative zero.
    let sum = if rounding == Rounding::Down { -(-a - b) } else { a + b };
    let error = error_of_sum(a, b, sum);
    let inexact = error.abs() > 0.0;
    let overshot = inexact & ((error < 0.0) != (sum < 0.0));
    f64::from_bits(sum.to_bits().wrapping_sub(overshot.into()) | u64::from(inexact))
}

/// What `sum`, which is `a + b` rounded to nearest, lacks.
#[inline(always)]
fn error_of_sum(a: f64, b: f64, sum: f64) -> f64 {
    let part_of_b = sum - a;
    (a - (sum - part_of_b)) + (b - part_of_b)
}

/// Rounds to a single in a directed mode.
#[inline(always)]
pub(crate) fn single_toward(value: f64, rounding: Rounding) -> f32 {
    let nearest = value as f32;
    let (exact, rounded, outward) = (value.abs(), f64::from(nearest.abs()), rounding.is_outward(value < 0.0));
    let step = i32::from(outward & (rounded < exact)) - i32::from(!outward & (rounded > exact));
    single(f32::from_bits(nearest.to_bits().wrapping_add_signed(step)))
}

/// A whole number, rounded to odd.
pub(crate) fn sticky_integer(value: i128) -> f64 {
    sticky_sum((value >> 32) as i64 as f64 * power_of_two(32), f64::from(value as u32), Rounding::Nearest)
}

/// A whole number as a double.
pub(crate) fn double_from_integer(value: i128, rounding: Rounding) -> f64 {
    let nearest = value as f64;
    redirect(nearest, value.cmp(&(nearest as i128)), rounding)
}

/// Whether products and quotients of such numbers, and their errors, neither overflow nor underflow.
fn is_moderate(value: f64) -> bool {
    (power_of_two(-400)..power_of_two(400)).contains(&value.abs())
}

fn sign(value: f64) -> Ordering {
    value.partial_cmp(&0.0).unwrap_or(Ordering::Equal)
}

/// `a * b + c`. Interval arithmetic makes many plain products and sums, whose errors the host can compute.
pub(crate) fn double_fma(a: f64, b: f64, c: f64, rounding: Rounding) -> f64 {
    if is_moderate(a) && is_moderate(b) {
        let (product, sum) = (a * b, a * b + c);
        let error = a.mul_add(b, -product);
        if c == 0.0 {
            return redirect(product, sign(error), rounding);
        } else if error == 0.0 && is_moderate(c) && sum != 0.0 {
            return redirect(sum, sign(error_of_sum(product, c, sum)), rounding);
        }
    }
    from_soft(soft(a).mul_add_r(soft(b), soft(c), soft_mode(rounding)).value)
}

/// `a / b`
pub(crate) fn double_divide(a: f64, b: f64, rounding: Rounding) -> f64 {
    if is_moderate(a) && is_moderate(b) {
        return redirect(a / b, sign((-a / b).mul_add(b, a) * b.signum()), rounding);
    }
    from_soft(soft(a).div_r(soft(b), soft_mode(rounding)).value)
}

/// The square root.
pub(crate) fn double_root(a: f64, rounding: Rounding) -> f64 {
    // Scaling a tiny operand keeps the residue from underflowing.
    let scale = if a < power_of_two(-900) { power_of_two(200) } else { 1.0 };
    let root = a.sqrt() * scale;
    let residue = (-root).mul_add(root, a * scale * scale);
    redirect(a.sqrt(), sign(residue), rounding)
}

/// Turns a result that was rounded to nearest into another mode's, given on which side the exact one lies.
fn redirect(nearest: f64, exact: Ordering, rounding: Rounding) -> f64 {
    let upward = rounding == Rounding::Up || (rounding == Rounding::Zero && nearest < 0.0);
    match exact {
        Ordering::Greater if upward => nearest.next_up(),
        Ordering::Less if !upward && rounding != Rounding::Nearest => nearest.next_down(),
        _ => nearest,
    }
}

fn soft(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

fn from_soft(value: Double) -> f64 {
    f64::from_bits(value.to_bits() as u64)
}

fn soft_mode(rounding: Rounding) -> Round {
    match rounding {
        Rounding::Nearest => Round::NearestTiesToEven,
        Rounding::Zero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
    }
}

/// Replaces any NaN by the one that hardware makes. Hosts differ in which they make.
#[inline(always)]
pub(crate) fn single(result: f32) -> f32 {
    f32::from_bits(if result.is_nan() { 0x7fff_ffff } else { result.to_bits() })
}

/// `single(a.sqrt())`, in a form from which the compiler cannot drop the choice of NaN.
#[inline(always)]
pub(crate) fn single_root(a: f32) -> f32 {
    if a >= 0.0 { a.abs().sqrt().copysign(a) } else { single(f32::NAN) }
}

/// Replaces any NaN as hardware does on doubles: by the last NaN among `operands`, made quiet.
#[inline(always)]
pub(crate) fn double<const N: usize>(result: f64, operands: [f64; N]) -> f64 {
    let mut nan = 0xfff8 << 48;
    for operand in operands {
        nan = if operand.is_nan() { operand.to_bits() } else { nan };
    }
    f64::from_bits(if result.is_nan() { nan | 1 << 51 } else { result.to_bits() })
}

/// Turns a subnormal single into a zero of the same sign.
#[inline(always)]
pub(crate) fn flush(value: f32) -> f32 {
    flush_if(value, value.abs() < f32::MIN_POSITIVE)
}

/// `.ftz` on a result, given the same result computed at twice the scale. That one shows whether a
/// value that rounded up to the least normal one would have done so with an unbounded exponent.
#[inline(always)]
pub(crate) fn flush_result(result: f32, doubled: f32) -> f32 {
    flush_if(single(result), (result.abs() < f32::MIN_POSITIVE) | (doubled.abs() < 2.0 * f32::MIN_POSITIVE))
}

#[inline(always)]
fn flush_if(value: f32, tiny: bool) -> f32 {
    f32::from_bits(value.to_bits() & if tiny { 1 << 31 } else { u32::MAX })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn number() -> impl Strategy<Value = f64> {
        let scaled =
            (-2.0..2.0, -420_i64..420).prop_map(|(value, power): (f64, _)| value * power_of_two(power));
        prop_oneof![-2.0..2.0, scaled, select(&[0.0, -0.0, 1.0, -1.0, 0.5, 3.0, 1.0 + f64::EPSILON][..])]
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::with_cases(20_000)
        })]

        #[test]
        fn the_hosts_arithmetic_gives_what_software_does(
            (a, b, c) in (number(), number(), number()),
            rounding in select(&[Rounding::Nearest, Rounding::Zero, Rounding::Down, Rounding::Up][..]),
        ) {
            let (x, y, z, mode) = (soft(a), soft(b), soft(c), soft_mode(rounding));
            prop_assert_eq!(u128::from(double_fma(a, b, c, rounding).to_bits()), x.mul_add_r(y, z, mode).value.to_bits());
            prop_assert_eq!(u128::from(double_divide(a, b, rounding).to_bits()), x.div_r(y, mode).value.to_bits());
        }
    }
}
