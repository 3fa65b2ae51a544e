//! Floating-point arithmetic with an exactly defined result.

use std::num::FpCategory;

use warpreel_ptx::Type;

use super::{Emitter, approximate};
use crate::ir::{Extreme, Float, FloatArithmetic as Arithmetic, FloatModifiers};
use crate::numeric::format::{Format, Rounding};
use crate::numeric::half;
use crate::numeric::mode::Mode;
use crate::numeric::rounding::{
    double, double_divide, double_fma, double_root, flush, flush_result, single, single_root, single_toward,
    sticky_sum,
};
use crate::run::registers::Slot;

pub(super) fn emit(e: &mut Emitter, float: Float) {
    let ty = e.ty();
    match float {
        Float::Arithmetic(operation, modifiers) => {
            let (result, operands) = (e.result(0), e.sources(..));
            match Format::of(ty) {
                None => double_arithmetic(e, operation, result, &operands, modifiers.rounding),
                Some(format) => narrow_arithmetic(e, operation, result, &operands, modifiers.on(format)),
            }
        }
        Float::Divide(FloatModifiers { rounding, flush, .. }) => {
            let (result, operands) = e.signature();
            quotient(e, result, operands, rounding, flush);
        }
        Float::Reciprocal(FloatModifiers { rounding, flush, .. }) => {
            let one = e.literal(ty, if ty == Type::F64 { 1f64.to_bits() } else { 1f32.to_bits().into() });
            let (result, [a]) = e.signature();
            quotient(e, result, [one, a], rounding, flush);
        }
        Float::Root(FloatModifiers { rounding, flush, .. }) => root(e, rounding, flush),
        Float::Approximate { function, flush } => approximate::emit(e, function, flush),
        Float::Extreme(rule) => extreme(e, rule),
        Float::Absolute { flush } => sign(e, false, flush),
        Float::Negate { flush } => sign(e, true, flush),
        Float::CopySign if ty == Type::F32 => e.binary(|a: f32, b: f32| b.copysign(a)),
        Float::CopySign => e.binary(|a: f64, b: f64| b.copysign(a)),
        Float::Test(passing) => e.per_lane(move |x| passing.contains(&classify(x[0], ty)).into()),
    }
}

/// Applies a function to a scalar, or to each half of a pair. It must ignore bits above its format.
#[inline(always)]
pub(super) fn each_element(ty: Type, function: impl Fn(u32) -> u32) -> u32 {
    if is_pair(ty) { function(0) & 0xffff | function(16) << 16 } else { function(0) }
}

#[inline(always)]
pub(super) fn is_pair(ty: Type) -> bool {
    matches!(ty, Type::F16x2 | Type::Bf16x2)
}

fn narrow_arithmetic(e: &mut Emitter, operation: Arithmetic, result: Slot, operands: &[Slot], mode: Mode) {
    let ty = e.ty();
    let native =
        ty == Type::F32 && mode.rounding == Rounding::Nearest && !(mode.flush || mode.saturate || mode.relu);
    let (a, b) = (operands[0], operands[1]);
    match operation {
        Arithmetic::TruncatedMultiplyAdd => {
            e.scalar(&[result], operands, move |x, out| out[0] = tesla_mad(mode, x).into())
        }
        Arithmetic::Add if native => e.map2(result, [a, b], |a: f32, b: f32| single(a + b)),
        Arithmetic::Subtract if native => e.map2(result, [a, b], |a: f32, b: f32| single(a - b)),
        Arithmetic::Multiply if native => e.map2(result, [a, b], |a: f32, b: f32| single(a * b)),
        _ => {
            let constant =
                |value| each_element(ty, |_| mode.format.encode(value, Rounding::Nearest, false)).into();
            let fused = as_fma(e, operation, operands, mode.rounding, constant);
            narrow_fma(e, ty, result, fused, mode);
        }
    }
}

/// The forms that compilers write have loops of their own, and one more serves all others.
fn narrow_fma(e: &mut Emitter, ty: Type, result: Slot, operands: [Slot; 3], mode: Mode) {
    match (ty, mode.rounding, mode.flush, mode.saturate || mode.relu) {
        (Type::F32, Rounding::Nearest, false, false) => {
            e.map3(result, operands, |a: f32, b, c| single(a.mul_add(b, c)))
        }
        (Type::F32, Rounding::Nearest, true, false) => e.map3(result, operands, |a, b, c| {
            let (a, b, c) = (flush(a), flush(b), flush(c));
            flush_result(a.mul_add(b, c), (a + a).mul_add(b, c + c))
        }),
        (Type::F32, rounding, false, false) => e.map3(
            result,
            operands,
            #[inline(always)]
            move |a: f32, b: f32, c: f32| {
                single_toward(sticky_sum(f64::from(a) * f64::from(b), c.into(), rounding), rounding)
            },
        ),
        (Type::F16, Rounding::Nearest, false, false) => e.map3(result, operands, half::fma),
        (Type::F16x2, Rounding::Nearest, false, false) => e.map3(
            result,
            operands,
            #[inline(always)]
            |a: u32, b: u32, c: u32| half::fma(a, b, c) | half::fma(a >> 16, b >> 16, c >> 16) << 16,
        ),
        _ if !is_pair(ty) => any_fma(e, result, operands, mode, 0),
        _ => {
            let halves = [e.temporary(ty), e.temporary(ty)];
            any_fma(e, halves[0], operands, mode, 0);
            any_fma(e, halves[1], operands, mode, 16);
            join_halves(e, result, halves);
        }
    }
}

/// On the elements at bit `at`.
fn any_fma(e: &mut Emitter, result: Slot, operands: [Slot; 3], mode: Mode, at: u32) {
    e.map3(
        result,
        operands,
        #[inline(always)]
        move |a: u32, b: u32, c: u32| mode.fma(a >> (at & 16), b >> (at & 16), c >> (at & 16)),
    );
}

/// A pair from its lower and its upper element.
pub(super) fn join_halves(e: &mut Emitter, result: Slot, halves: [Slot; 2]) {
    e.map2(result, halves, |lower: u32, upper: u32| lower | upper << 16);
}

/// The operands with which `a * b + c` computes the instruction, signed zeros included.
fn as_fma(
    e: &mut Emitter,
    operation: Arithmetic,
    operands: &[Slot],
    rounding: Rounding,
    bits: impl Fn(f64) -> u64,
) -> [Slot; 3] {
    let (a, b, ty) = (operands[0], operands[1], e.ty());
    match operation {
        Arithmetic::Add => [a, e.literal(ty, bits(1.0)), b],
        Arithmetic::Subtract => [e.literal(ty, bits(-1.0)), b, a],
        Arithmetic::Multiply => {
            [a, b, e.literal(ty, bits(if rounding == Rounding::Down { 0.0 } else { -0.0 }))]
        }
        _ => [a, b, operands[2]],
    }
}

/// On sm_1x the product is truncated to single precision before the addition, unless the addend is zero.
fn tesla_mad(mode: Mode, operands: &[u64]) -> u32 {
    let [a, b, c] = [0, 1, 2].map(|index| mode.read(operands[index] as u32));
    let truncated = f64::from_bits((a * b).to_bits() >> 29 << 29);
    mode.write(sticky_sum(if c == 0.0 { a * b } else { truncated }, c, mode.rounding))
}

fn double_arithmetic(
    e: &mut Emitter,
    operation: Arithmetic,
    result: Slot,
    operands: &[Slot],
    rounding: Rounding,
) {
    let (a, b) = (operands[0], operands[1]);
    match (operation, rounding) {
        (Arithmetic::Add, Rounding::Nearest) => {
            e.map2(result, [a, b], |a: f64, b: f64| double(a + b, [a, b]))
        }
        (Arithmetic::Subtract, Rounding::Nearest) => {
            e.map2(result, [a, b], |a: f64, b: f64| double(a - b, [a, b]))
        }
        (Arithmetic::Multiply, Rounding::Nearest) => {
            e.map2(result, [a, b], |a: f64, b: f64| double(a * b, [a, b]))
        }
        (_, Rounding::Nearest) => {
            e.map3(result, [a, b, operands[2]], |a: f64, b, c| double(a.mul_add(b, c), [a, c, b]))
        }
        _ => {
            let fused = as_fma(e, operation, operands, rounding, f64::to_bits);
            e.scalar(&[result], &fused, move |x, out| {
                let [a, b, c] = [x[0], x[1], x[2]].map(f64::from_bits);
                out[0] = double(double_fma(a, b, c, rounding), [a, c, b]).to_bits();
            });
        }
    }
}

fn quotient(e: &mut Emitter, result: Slot, operands: [Slot; 2], rounding: Rounding, flushes: bool) {
    match (result.ty(), rounding) {
        (Type::F64, Rounding::Nearest) => e.map2(result, operands, |a: f64, b: f64| double(a / b, [b, a])),
        (Type::F64, _) => e.scalar(&[result], &operands, move |x, out| {
            let (a, b) = (f64::from_bits(x[0]), f64::from_bits(x[1]));
            out[0] = double(double_divide(a, b, rounding), [b, a]).to_bits();
        }),
        (_, Rounding::Nearest) if !flushes => e.map2(result, operands, |a: f32, b: f32| single(a / b)),
        (_, Rounding::Nearest) => {
            e.map2(result, operands, |a, b| flush_result(flush(a) / flush(b), 2.0 * flush(a) / flush(b)))
        }
        // A quotient or root of singles is exact, or too far from a single for a double to hide it.
        _ => {
            let mode = Mode::new(Format::F32, rounding, flushes);
            e.scalar(&[result], &operands, move |x, out| {
                out[0] = mode.write(mode.read(x[0] as u32) / mode.read(x[1] as u32)).into();
            });
        }
    }
}

fn root(e: &mut Emitter, rounding: Rounding, flushes: bool) {
    let (result, [a]) = e.signature();
    match (e.ty(), rounding) {
        (Type::F64, Rounding::Nearest) => e.map1(result, [a], |a: f64| double(a.sqrt(), [a])),
        (Type::F64, rounding) => e.scalar(&[result], &[a], move |x, out| {
            let a = f64::from_bits(x[0]);
            out[0] = double(double_root(a, rounding), [a]).to_bits();
        }),
        (_, Rounding::Nearest) => {
            e.map1(result, [a], move |a: f32| single_root(if flushes { flush(a) } else { a }))
        }
        (_, rounding) => {
            let mode = Mode::new(Format::F32, rounding, flushes);
            e.scalar(&[result], &[a], move |x, out| {
                out[0] = mode.write(mode.read(x[0] as u32).sqrt()).into()
            });
        }
    }
}

fn extreme(e: &mut Emitter, rule: Extreme) {
    let ty = e.ty();
    match Format::of(ty) {
        None => e.binary(move |a: f64, b: f64| {
            let takes_b = a.is_nan() | (!b.is_nan() & (a.total_cmp(&b).is_lt() == rule.greatest));
            double(if takes_b { b } else { a }, [a, b])
        }),
        Some(format) if is_pair(ty) && e.source_count() == 2 => e.binary(
            #[inline(always)]
            move |a: u32, b: u32| {
                pick(rule, format, a, b) & 0xffff | pick(rule, format, a >> 16, b >> 16) << 16
            },
        ),
        Some(format) if e.source_count() == 3 => e.per_lane(move |x| {
            let element = |at: u32| {
                x[1..].iter().fold((x[0] >> at) as u32, |a, b| pick(rule, format, a, (b >> at) as u32))
            };
            each_element(ty, element).into()
        }),
        Some(format) => e.binary(
            #[inline(always)]
            move |a, b| pick(rule, format, a, b),
        ),
    }
}

#[inline(always)]
fn pick(rule: Extreme, format: Format, a: u32, b: u32) -> u32 {
    let sign = if rule.xor_sign { (a ^ b) & format.sign() } else { 0 };
    let kept = format.nan() | if rule.absolute { 0 } else { format.sign() };
    let read = |bits: u32| kept & if rule.flush { format.flush(bits) } else { bits };
    let is_nan = |bits: u32| bits & format.nan() > format.largest + 1;
    let rank = |bits: u32| (bits & format.nan()) as i32 ^ -i32::from(bits & format.sign() != 0);
    let (a, b) = (read(a), read(b));
    let takes_b = is_nan(a) | (!is_nan(b) & ((rank(a) < rank(b)) == rule.greatest));
    let gives_nan = (is_nan(a) & is_nan(b)) | (rule.nan_wins & (is_nan(a) | is_nan(b)));
    if gives_nan { format.nan() } else { sign | if takes_b { b } else { a } }
}

fn sign(e: &mut Emitter, negates: bool, flush: bool) {
    let ty = e.ty();
    let Some(format) = Format::of(ty) else {
        return e.unary(move |a: f64| double(if negates { -a } else { a.abs() }, [a]));
    };
    let element = move |bits: u32| {
        let bits = if flush { format.flush(bits) } else { bits };
        let result = if negates { bits ^ format.sign() } else { bits & format.nan() };
        if bits & format.nan() > format.largest + 1 { format.nan() } else { result }
    };
    if is_pair(ty) {
        e.unary(move |pair: u32| element(pair) & 0xffff | element(pair >> 16) << 16);
    } else {
        e.unary(element);
    }
}

fn classify(bits: u64, ty: Type) -> FpCategory {
    if ty == Type::F32 { f32::from_bits(bits as u32).classify() } else { f64::from_bits(bits).classify() }
}
