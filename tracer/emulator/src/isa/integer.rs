//! Integer arithmetic.
//!
//! The low bits of a sum or a product do not depend on the high bits or the sign of the operands, so
//! one loop serves every type that is stored the same way.

use warpreel_ptx::Type;

use super::Emitter;
use crate::ir::{Chained, Half, Integer, Paired, Value};
use crate::numeric::integer::{clamp, number, value_of};
use crate::run::registers::Slot;

pub(super) fn emit(e: &mut Emitter, integer: Integer) {
    match integer {
        Integer::Add { saturate } => add(e, false, saturate),
        Integer::Subtract { saturate } => add(e, true, saturate),
        Integer::Multiply { half: Half::Low, .. } => {
            let factors = e.sources_from(0);
            low_product(e, factors);
        }
        Integer::Multiply { half: Half::High, .. } if e.source_count() == 2 && e.ty().bits() >= 32 => {
            let (result, factors) = e.signature();
            multiply_high(e, result, factors, e.ty());
        }
        Integer::Multiply { saturate, .. } => partial_product(e, e.ty().bits(), e.ty().bits(), saturate),
        Integer::MultiplyWide => wide_product(e),
        Integer::Multiply24 { half: Half::Low, .. } => low_product24(e),
        Integer::Multiply24 { saturate, .. } => partial_product(e, 24, 16, saturate),
        Integer::Divide => divide(e, false),
        Integer::Remainder => divide(e, true),
        Integer::Extreme { greatest, relu } => extreme(e, greatest, relu),
        Integer::Absolute => sign(e, false),
        Integer::Negate => sign(e, true),
        Integer::AbsoluteDifference => absolute_difference(e),
        Integer::DotBytes => dot_product(e, None),
        Integer::DotHalves(half) => dot_product(e, Some(half)),
        Integer::Paired { operation, signed } => e.per_lane(move |x| {
            let half =
                |at: u32| exact(operation, number(x[0] >> at, 16, signed), number(x[1] >> at, 16, signed));
            u64::from(half(16) as u16) << 16 | u64::from(half(0) as u16)
        }),
        Integer::Chained(step) => chain(e, step),
    }
}

/// Fills the word above an 8- or 16-bit integer by the sign of `ty`.
pub(super) fn extend_into(e: &mut Emitter, destination: Slot, source: Slot, ty: Type) {
    let spare = 32 - ty.bits();
    if ty.is_signed() {
        e.map1(destination, [source], move |word: i32| word << (spare & 31) >> (spare & 31));
    } else {
        e.map1(destination, [source], move |word: u32| word & (u32::MAX >> (spare & 31)));
    }
}

/// An integer source with all bits of its row meaningful, so that 16-bit forms share the 32-bit loops.
pub(super) fn extended(e: &mut Emitter, position: usize) -> Slot {
    let operand = e.instruction().sources[position];
    let word = if operand.ty.is_signed() { Type::S32 } else { Type::U32 };
    match operand.value {
        _ if operand.ty.bits() >= 32 => e.source(position),
        Value::Literal(bits) => e.literal(word, u64::from(value_of(bits, operand.ty) as u32)),
        _ => {
            let (result, source) = (e.temporary(word), e.source(position));
            extend_into(e, result, source, operand.ty);
            result
        }
    }
}

fn exact(operation: Paired, a: i128, b: i128) -> i128 {
    match operation {
        Paired::Add => a + b,
        Paired::Subtract => a - b,
        Paired::Extreme { greatest, relu } => {
            (if greatest { a.max(b) } else { a.min(b) }).max(if relu { 0 } else { i128::MIN })
        }
    }
}

fn add(e: &mut Emitter, subtract: bool, saturate: bool) {
    match (subtract, e.ty().bits()) {
        _ if saturate => e.per_lane(move |x| {
            let (a, b) = (x[0] as i32, x[1] as i32);
            (if subtract { a.saturating_sub(b) } else { a.saturating_add(b) }) as u64
        }),
        (false, 64) => e.binary(|a: u64, b| a.wrapping_add(b)),
        (false, _) => e.binary(|a: u32, b| a.wrapping_add(b)),
        (true, 64) => e.binary(|a: u64, b| a.wrapping_sub(b)),
        (true, _) => e.binary(|a: u32, b| a.wrapping_sub(b)),
    }
}

fn wide_product(e: &mut Emitter) {
    match (e.ty().is_signed(), e.source_count()) {
        _ if e.ty().bits() == 16 => {
            let factors = [extended(e, 0), extended(e, 1)];
            low_product(e, factors);
        }
        (true, 2) => e.binary(|a: i32, b: i32| i64::from(a) * i64::from(b)),
        (false, 2) => e.binary(|a: u32, b: u32| u64::from(a) * u64::from(b)),
        (true, _) => e.ternary(|a: i32, b: i32, c: i64| (i64::from(a) * i64::from(b)).wrapping_add(c)),
        (false, _) => e.ternary(|a: u32, b: u32, c: u64| (u64::from(a) * u64::from(b)).wrapping_add(c)),
    }
}

/// The upper 64 bits of a product, which is signed if `signs` is all ones.
#[inline(always)]
fn high_product(a: i64, b: i64, signs: i64) -> i64 {
    let unsigned = ((u128::from(a as u64) * u128::from(b as u64)) >> 64) as i64;
    unsigned.wrapping_sub((a >> 63 & b).wrapping_add(b >> 63 & a) & signs)
}

/// The upper half of the product of two operands of 32 or 64 bits.
fn multiply_high(e: &mut Emitter, result: Slot, factors: [Slot; 2], ty: Type) {
    let signs = -i64::from(ty.is_signed());
    match ty {
        Type::S32 => e.map2(result, factors, |a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        _ if ty.bits() == 32 => {
            e.map2(result, factors, |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32)
        }
        _ => e.map2(result, factors, move |a, b| high_product(a, b, signs)),
    }
}

/// The lower half, at any width.
fn multiply_low(e: &mut Emitter, result: Slot, factors: [Slot; 2], ty: Type) {
    match ty.bits() {
        64 => e.map2(result, factors, |a: u64, b| a.wrapping_mul(b)),
        _ => e.map2(result, factors, |a: u32, b| a.wrapping_mul(b)),
    }
}

fn low_product(e: &mut Emitter, [a, b]: [Slot; 2]) {
    let result = e.result(0);
    match (e.sources(2..).pop(), e.ty().bits()) {
        (None, _) => multiply_low(e, result, [a, b], e.ty()),
        (Some(c), 64) => e.map3(result, [a, b, c], |a: u64, b, c| a.wrapping_mul(b).wrapping_add(c)),
        (Some(c), _) => e.map3(result, [a, b, c], |a: u32, b, c| a.wrapping_mul(b).wrapping_add(c)),
    }
}

/// The product of two `width`-bit factors from bit `shift` up, plus any addend.
fn partial_product(e: &mut Emitter, width: u32, shift: u32, saturate: bool) {
    let ty = e.ty();
    e.per_lane(move |x| {
        let product =
            number(x[0], width, ty.is_signed()).wrapping_mul(number(x[1], width, ty.is_signed())) >> shift;
        let sum = product + x.get(2).map_or(0, |&c| value_of(c, ty));
        (if saturate { clamp(sum, 32, true) } else { sum }) as u64
    });
}

fn low_product24(e: &mut Emitter) {
    let (result, [a, b]) = e.signature();
    let addend = e.sources(2..).pop().unwrap_or_else(|| e.literal(Type::U32, 0));
    let kept = if e.ty().is_signed() { -1 } else { 0xff_ffff };
    let factor = move |word: i32| word << 8 >> 8 & kept;
    e.map3(result, [a, b, addend], move |a, b, c| factor(a).wrapping_mul(factor(b)).wrapping_add(c));
}

/// Dividing by zero gives all ones.
fn divide(e: &mut Emitter, remainder: bool) {
    let signed = e.ty().is_signed();
    if e.ty().bits() == 64 {
        return e.binary(move |a: u64, b: u64| {
            let sign = |value: u64| if signed { (value as i64 >> 63) as u64 } else { 0 };
            let with_sign = |value: u64, sign: u64| (value ^ sign).wrapping_sub(sign);
            let Some(magnitude) = with_sign(a, sign(a)).checked_div(with_sign(b, sign(b))) else {
                return u64::MAX;
            };
            let quotient = with_sign(magnitude, sign(a ^ b));
            if remainder { a.wrapping_sub(quotient.wrapping_mul(b)) } else { quotient }
        });
    }
    let (result, operands) = (e.result(0), [extended(e, 0), extended(e, 1)]);
    // A double holds the quotient of two words closely enough to truncate it, and divides many at once.
    let (flip, bias) = if signed { (0, 0.0) } else { (i32::MIN, 2_147_483_648.0) };
    e.map2(result, operands, move |a: i32, b: i32| {
        let quotient = low_word(((f64::from(a ^ flip) + bias) / (f64::from(b ^ flip) + bias)).trunc());
        let result = if remainder { a.wrapping_sub(quotient.wrapping_mul(b)) } else { quotient };
        if b == 0 { -1 } else { result }
    });
}

/// The low 32 bits of a whole number below 2^51. Unlike `as`, this vectorises.
#[inline(always)]
pub(super) fn low_word(whole: f64) -> i32 {
    (whole + (3u64 << 51) as f64).to_bits() as i32
}

fn extreme(e: &mut Emitter, greatest: bool, relu: bool) {
    let ty = e.ty();
    if relu {
        let operation = Paired::Extreme { greatest, relu };
        return e.per_lane(move |x| exact(operation, value_of(x[0], ty), value_of(x[1], ty)) as u64);
    }
    let (result, operands) = (e.result(0), [extended(e, 0), extended(e, 1)]);
    // Flipping the top bit orders unsigned numbers as signed ones, and flipping all reverses the order.
    let flip = (if ty.is_signed() { 0 } else { i64::MIN }) ^ -i64::from(greatest);
    if ty.bits() == 64 {
        e.map2(result, operands, move |a: i64, b: i64| (a ^ flip).min(b ^ flip) ^ flip);
    } else {
        let flip = (flip >> 32) as i32;
        e.map2(result, operands, move |a: i32, b: i32| (a ^ flip).min(b ^ flip) ^ flip);
    }
}

fn sign(e: &mut Emitter, negates: bool) {
    let (result, operand) = (e.result(0), [extended(e, 0)]);
    match (negates, e.ty()) {
        (false, Type::S64) => e.map1(result, operand, |a: i64| a.wrapping_abs()),
        (false, _) => e.map1(result, operand, |a: i32| a.wrapping_abs()),
        (true, Type::S64) => e.map1(result, operand, |a: i64| a.wrapping_neg()),
        (true, _) => e.map1(result, operand, |a: i32| a.wrapping_neg()),
    }
}

fn absolute_difference(e: &mut Emitter) {
    let ty = e.ty();
    if ty.bits() == 32 {
        let flip = if ty.is_signed() { 1 << 31 } else { 0 };
        e.ternary(move |a: u32, b: u32, c: u32| c.wrapping_add((a ^ flip).abs_diff(b ^ flip)));
    } else {
        e.per_lane(move |x| x[2].wrapping_add(value_of(x[0], ty).abs_diff(value_of(x[1], ty)) as u64));
    }
}

/// Of four bytes by four, or of two halves by a `half` of the bytes.
fn dot_product(e: &mut Emitter, half: Option<Half>) {
    let [a_signed, b_signed] = [0, 1].map(|position| e.instruction().sources[position].ty.is_signed());
    let Some(half) = half else {
        let [a_kept, b_kept] = [a_signed, b_signed].map(|signed| if signed { -1 } else { 0xff });
        return e.ternary(move |a: i32, b: i32, c: i32| {
            let term = |up: u32| (a << up >> 24 & a_kept).wrapping_mul(b << up >> 24 & b_kept);
            c.wrapping_add(term(0) + term(8) + term(16) + term(24))
        });
    };
    let first = if half == Half::High { 16 } else { 0 };
    e.per_lane(move |x| {
        let term =
            |i: u32| number(x[0] >> (16 * i), 16, a_signed) * number(x[1] >> (first + 8 * i), 8, b_signed);
        x[2].wrapping_add((term(0) + term(1)) as u64)
    });
}

fn chain(e: &mut Emitter, step: Chained) {
    let (ty, result, carry, sources) = (e.ty(), e.result(0), e.optional_result(1), e.sources(..));
    let mut operands = [sources[0], sources[sources.len() - 2], sources[sources.len() - 1]];
    if let Chained::MultiplyAdd(half) = step {
        operands[0] = e.temporary(ty);
        let multiply = if half == Half::High { multiply_high } else { multiply_low };
        multiply(e, operands[0], [sources[0], sources[1]], ty);
    }
    // The sum needs the old flag and the flag the old terms, so the flag is written last.
    let carried = e.temporary(Type::Pred);
    macro_rules! add {
        ($word:ty) => {{
            let flip = <$word>::from(step == Chained::Subtract).wrapping_neg();
            if carry.is_some() {
                e.map3(carried, operands, move |a: $word, b: $word, flag: bool| {
                    (a > !(b ^ flip)) | (flag & (a == !(b ^ flip)))
                });
            }
            e.map3(result, operands, move |a: $word, b: $word, flag: bool| {
                a.wrapping_add(b ^ flip).wrapping_add(flag.into())
            });
        }};
    }
    if ty.bits() == 64 {
        add!(u64)
    } else {
        add!(u32)
    }
    if let Some(carry) = carry {
        e.copy(carry, carried);
    }
}
