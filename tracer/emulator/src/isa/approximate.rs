//! The functions that hardware only approximates.
//!
//! Ours lie within the ISA's error bounds, and mostly closer to the true value than a GPU's, so their
//! last bits can differ from it. They use only IEEE arithmetic, so every host gives the same ones.

use std::f64::consts::{LN_2, TAU};

use warpreel_ptx::Type;

use super::Emitter;
use super::float::each_element;
use crate::ir::Approximation;
use crate::numeric::format::{Format, Rounding};
use crate::numeric::mode::Mode;
use crate::numeric::rounding::{double, flush, single};

pub(super) fn emit(e: &mut Emitter, function: Approximation, flushes: bool) {
    let ty = e.ty();
    let edge = move |value: f32| if flushes { flush(value) } else { value };
    match function {
        // It multiplies by a reciprocal, which is zero for a divisor above 2^126.
        Approximation::Divide => e.binary(move |a: f32, b: f32| {
            let divisor = if b.abs() > 1.0 / f32::MIN_POSITIVE { f32::INFINITY.copysign(b) } else { edge(b) };
            edge(single(edge(a) / divisor))
        }),
        Approximation::ReciprocalRoot if ty == Type::F64 => e.unary(|a: f64| double(1.0 / a.sqrt(), [a])),
        Approximation::ReciprocalRoot => e.unary(move |a| single(1.0 / edge(a).sqrt())),
        Approximation::CoarseReciprocal => on_upper_word(e, f64::recip),
        Approximation::CoarseReciprocalRoot => on_upper_word(e, |a| 1.0 / a.sqrt()),
        Approximation::Sine | Approximation::Cosine => {
            let phase = if function == Approximation::Cosine { 0.25 } else { -0.0 };
            e.unary(
                #[inline(always)]
                move |a| single(sine(edge(a), phase)),
            );
        }
        Approximation::Log2 => e.unary(
            #[inline(always)]
            move |a| single(log2(edge(a))),
        ),
        Approximation::Exp2 if ty == Type::F32 => e.unary(
            #[inline(always)]
            move |a| edge(single(exp2(a))),
        ),
        Approximation::Exp2 => through_doubles(e, libm::exp2, flushes),
        Approximation::Tanh => through_doubles(e, libm::tanh, flushes),
    }
}

fn through_doubles(e: &mut Emitter, function: fn(f64) -> f64, flushes: bool) {
    let ty = e.ty();
    let mode = Mode::new(Format::of(ty).unwrap_or(Format::F32), Rounding::Nearest, flushes);
    e.per_lane(move |x| each_element(ty, |at| mode.write(function(mode.read((x[0] >> at) as u32)))).into());
}

fn on_upper_word(e: &mut Emitter, function: fn(f64) -> f64) {
    let coarse =
        |bits: u64| bits & if f64::from_bits(bits).is_subnormal() { 1 << 63 } else { u64::MAX << 32 };
    e.per_lane(move |x| {
        let value = function(f64::from_bits(coarse(x[0])));
        coarse(if value.is_nan() { u64::MAX >> 1 } else { value.to_bits() + (1 << 31) })
    });
}

/// The first terms of a series whose term `n` is `step(n)` times the one before.
macro_rules! series {
    ($float:ty; $count:literal; $first:expr, |$n:ident| $step:expr) => {
        const {
            let mut terms = [0.0; $count];
            let (mut term, mut index) = ($first, 0);
            while index < $count {
                terms[index] = term as $float;
                index += 1;
                let $n = index as f64;
                term *= $step;
            }
            terms
        }
    };
}

/// A polynomial by its coefficients, lowest first.
#[inline(always)]
fn polynomial<T, const N: usize>(x: T, coefficients: [T; N]) -> T
where
    T: Copy + std::ops::Add<Output = T> + std::ops::Mul<Output = T>,
{
    let (mut sum, mut index) = (coefficients[N - 1], N - 1);
    while index > 0 {
        index -= 1;
        sum = sum * x + coefficients[index];
    }
    sum
}

#[inline(always)]
fn exp2(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the low bits.
    const SHIFTER: f32 = (3 << 22) as f32;
    let x = x.clamp(-200.0, 200.0);
    let shifted = x + SHIFTER;
    let whole = shifted.to_bits().wrapping_sub(SHIFTER.to_bits()) as i32;
    let fraction = polynomial(x - (shifted - SHIFTER), series!(f32; 8; 1.0, |n| LN_2 / n));
    // Two factors, since the result may be subnormal or overflow.
    let power = |exponent: i32| f32::from_bits((exponent.wrapping_add(127) as u32) << 23);
    fraction * power(whole >> 1) * power(whole.wrapping_sub(whole >> 1))
}

#[inline(always)]
fn log2(x: f32) -> f32 {
    let (normal, scaled_by) = if x < f32::MIN_POSITIVE { (x * (1 << 24) as f32, 24) } else { (x, 0) };
    // The exponent that leaves a mantissa between the roots of a half and of two.
    let exponent = normal.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let mantissa = f32::from_bits(normal.to_bits().wrapping_sub((exponent << 23) as u32));
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let terms = series!(f32; 5; 2.0 / LN_2, |n| (2.0 * n - 1.0) / (2.0 * n + 1.0));
    let ordinary = (exponent - scaled_by) as f32 + s * polynomial(s * s, terms);
    let special = if x == 0.0 { f32::NEG_INFINITY } else { x * f32::INFINITY.copysign(x) };
    let special = if x < 0.0 { f32::NAN } else { special };
    if (x > 0.0) & (x < f32::INFINITY) { ordinary } else { special }
}

/// The sine of `x` radians plus `phase` turns.
#[inline(always)]
fn sine(x: f32, phase: f64) -> f32 {
    let turns = f64::from(x) * (1.0 / TAU) + phase;
    let within_half = if turns.abs() <= 0.5 { turns } else { turns - turns.round_ties_even() };
    let t = if within_half.abs() > 0.25 { 0.5f64.copysign(within_half) - within_half } else { within_half };
    (t * polynomial(t * t, series!(f64; 7; TAU, |n| -TAU * TAU / (2.0 * n * (2.0 * n + 1.0))))) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    fn singles() -> impl Iterator<Item = f32> {
        (0..=u32::MAX).step_by(9973).map(f32::from_bits).filter(|x| x.is_finite())
    }

    #[test]
    fn exp2_is_within_one_place_and_exact_on_whole_numbers() {
        for x in singles() {
            let expected = libm::exp2(x.into()) as f32;
            assert!(exp2(x).to_bits().abs_diff(expected.to_bits()) <= 1, "{x:e}");
        }
        (-149..128).for_each(|n| assert_eq!(f64::from(exp2(n as f32)), libm::exp2(n.into())));
    }

    #[test]
    fn log2_is_within_the_bound_and_exact_on_powers_of_two() {
        for x in singles().filter(|&x| x > 0.0) {
            let expected = libm::log2(x.into());
            assert!(
                (f64::from(log2(x)) - expected).abs() <= expected.abs().max(1.0) / f64::from(1 << 22),
                "{x:e}"
            );
        }
        (-149..128).for_each(|n| assert_eq!(log2(libm::exp2(n.into()) as f32), n as f32));
    }

    #[test]
    fn sine_and_cosine_are_within_the_bound() {
        for x in singles().filter(|x| x.abs() < 1e6) {
            assert!((f64::from(sine(x, -0.0)) - libm::sin(x.into())).abs() < 1e-7, "{x:e}");
            assert!((f64::from(sine(x, 0.25)) - libm::cos(x.into())).abs() < 1e-7, "{x:e}");
        }
    }
}
