//! `cvt` between the fundamental types.
//!
//! The commonest pairs have a loop of their own. Any other conversion of a float goes through a
//! double, in up to three steps: widen, round to a whole number, narrow.

use warpreel_ptx::Type;

use super::integer::{extend_into, extended, low_word};
use super::{Emitter, narrow};
use crate::ir::{Convert, FloatModifiers};
use crate::numeric::format::{Format, Rounding, saturate};
use crate::numeric::half;
use crate::numeric::integer::{clamp, value_of};
use crate::numeric::mode::Mode;
use crate::numeric::rounding::{double, double_from_integer, single, sticky_integer};
use crate::run::registers::Slot;

pub(super) fn emit(e: &mut Emitter, convert: Convert) {
    let (to, from) = (e.result_type(), e.ty());
    match convert {
        Convert::BetweenIntegers { saturate: true } => {
            e.per_lane(move |x| clamp(value_of(x[0], from), to.bits(), to.is_signed()) as u64)
        }
        Convert::BetweenIntegers { saturate: false } => between_integers(e, to, from),
        Convert::FromInteger(modifiers) => from_integer(e, to, from, modifiers),
        Convert::ToInteger { rounding, flush } => to_integer(e, to, from, rounding, flush),
        Convert::BetweenFloats { to_whole, flush_source, result } => {
            between_floats(e, to_whole, flush_source, result)
        }
        Convert::Narrow(narrowing) => narrow::convert(e, narrowing),
        Convert::Pack { signed, width } => narrow::pack(e, signed, width),
    }
}

/// A result narrower than its register fills it by its own sign.
fn between_integers(e: &mut Emitter, to: Type, from: Type) {
    let result = e.result(0);
    let needs_high_bits = to.bits() > from.bits() && to.bits() != 32;
    let source = if needs_high_bits { extended(e, 0) } else { e.source(0) };
    match (to.bits(), from.bits()) {
        (64, 64) | (32, 32) => e.copy(result, source),
        (64, _) if from.is_signed() => e.map1(result, [source], |a: i32| i64::from(a)),
        (64, _) => e.map1(result, [source], |a: u32| u64::from(a)),
        (bits, 64) => {
            e.map1(result, [source], |a: u64| a as u32);
            if bits < 32 {
                extend_into(e, result, result, to);
            }
        }
        (32, _) => extend_into(e, result, source, from),
        _ => extend_into(e, result, source, to),
    }
}

fn from_integer(e: &mut Emitter, to: Type, from: Type, modifiers: FloatModifiers) {
    let FloatModifiers { rounding, saturate: saturates, .. } = modifiers;
    let native = rounding == Rounding::Nearest && !saturates && matches!(to, Type::F32 | Type::F64);
    if !native {
        let mode = Format::of(to).map(|format| modifiers.on(format));
        return e.per_lane(move |x| match (mode, value_of(x[0], from)) {
            (Some(mode), value) => mode.write(sticky_integer(value)).into(),
            (None, value) => {
                double_from_integer(if saturates { value.clamp(0, 1) } else { value }, rounding).to_bits()
            }
        });
    }
    let (result, source) = (e.result(0), [extended(e, 0)]);
    match (to, from.is_signed(), from.bits()) {
        (Type::F32, true, 64) => e.map1(result, source, |a: i64| a as f32),
        (Type::F32, false, 64) => e.map1(result, source, |a: u64| a as f32),
        (Type::F32, false, 32) => e.map1(result, source, |a: u32| a as f32),
        (Type::F32, ..) => e.map1(result, source, |a: i32| a as f32),
        (_, true, 64) => e.map1(result, source, |a: i64| a as f64),
        (_, false, 64) => e.map1(result, source, |a: u64| a as f64),
        (_, false, 32) => e.map1(result, source, |a: u32| f64::from(a)),
        _ => e.map1(result, source, |a: i32| f64::from(a)),
    }
}

/// Always saturates. A NaN gives zero, or only the top bit if either type has 64 bits.
fn to_integer(e: &mut Emitter, to: Type, from: Type, rounding: Rounding, flush: bool) {
    let (result, [source]) = e.signature();
    let [lowest, highest] = [i128::MIN, i128::MAX].map(|end| clamp(end, to.bits(), to.is_signed()));
    let for_nan = if from == Type::F64 || to.bits() == 64 { value_of(1 << (to.bits() - 1), to) } else { 0 };
    let (low, high, nan) = (lowest as f64, highest as f64, for_nan as f64);
    let to_word = move |whole: f64| low_word(if whole.is_nan() { nan } else { whole.max(low).min(high) });
    if from == Type::F32 && to.bits() <= 32 && !(flush && matches!(rounding, Rounding::Down | Rounding::Up)) {
        let whole = if rounding == Rounding::Zero { source } else { e.temporary(from) };
        if rounding != Rounding::Zero {
            single_to_whole(e, whole, source, rounding);
        }
        e.map1(result, [whole], move |a: f32| to_word(a.trunc().into()));
        return;
    }
    let value = as_double(e, source, flush);
    let whole = e.temporary(Type::F64);
    round_to_whole(e, whole, value, rounding);
    if to.bits() <= 32 {
        e.map1(result, [whole], to_word);
    } else {
        let signed = to.is_signed();
        e.map1(result, [whole], move |whole: f64| match whole {
            _ if whole.is_nan() => 1 << 63,
            _ if signed => whole as i64 as u64,
            _ => whole as u64,
        });
    }
}

fn between_floats(
    e: &mut Emitter,
    to_whole: Option<Rounding>,
    flush_source: bool,
    modifiers: FloatModifiers,
) {
    let FloatModifiers { rounding, flush: flush_result, saturate: saturates, .. } = modifiers;
    let (to, from, (result, [source])) = (e.result_type(), e.ty(), e.signature());
    let plain = to_whole.is_none() && !saturates && !flush_source && !flush_result;
    match (to, from) {
        (Type::F32 | Type::F64, _) if plain && to == from => e.copy(result, source),
        (Type::F64, Type::F32) if plain => e.map1(result, [source], |a: f32| f64::from(a)),
        (Type::F32, Type::F64) if plain && rounding == Rounding::Nearest => {
            e.map1(result, [source], |a: f64| a as f32)
        }
        (Type::F32, Type::F16) if plain => e.map1(result, [source], |a| single(half::to_single(a))),
        (Type::F16 | Type::Bf16, Type::F32) if plain && rounding == Rounding::Nearest => {
            nearest_half(e, result, source, to == Type::Bf16);
        }
        (Type::F32, Type::F32) if !saturates && !flush_source && to_whole.is_some() => {
            single_to_whole(e, result, source, to_whole.unwrap_or(rounding));
        }
        (Type::F32, Type::Bf16) if plain => e.map1(result, [source], |a: u32| a << 16),
        (Type::F32, Type::F32) if saturates && to_whole.is_none() && !flush_source => {
            e.map1(result, [source], |a: f32| if a > 0.0 { a.min(1.0) } else { 0.0 });
        }
        _ => {
            let mut value = as_double(e, source, flush_source);
            if let Some(direction) = to_whole {
                let whole = if to == Type::F64 { result } else { e.temporary(Type::F64) };
                round_to_whole(e, whole, value, direction);
                value = whole;
            }
            match Format::of(to) {
                Some(format) => {
                    let mode = modifiers.on(format);
                    let keeps_payload = from == Type::F64 && !saturates;
                    e.map1(
                        result,
                        [value],
                        #[inline(always)]
                        move |value: f64| {
                            if keeps_payload & value.is_nan() {
                                format.nan_like(value)
                            } else {
                                mode.write(value)
                            }
                        },
                    );
                }
                None if saturates => e.map1(result, [value], saturate),
                None if value != result => e.copy(result, value),
                None => {}
            }
        }
    }
}

fn as_double(e: &mut Emitter, source: Slot, flush: bool) -> Slot {
    let Some(format) = Format::of(source.ty()) else { return source };
    let value = e.temporary(Type::F64);
    widen(e, value, source, Mode::new(format, Rounding::Nearest, flush), 0);
    value
}

/// The float at bit `at` of a word, as a double.
pub(super) fn widen(e: &mut Emitter, result: Slot, source: Slot, mode: Mode, at: u32) {
    e.map1(
        result,
        [source],
        #[inline(always)]
        move |word: u32| {
            let value = mode.read(word >> (at & 31));
            double(value, [value])
        },
    );
}

/// The nearest half, or with `brain` the nearest bfloat16.
pub(super) fn nearest_half(e: &mut Emitter, result: Slot, source: Slot, brain: bool) {
    if brain {
        e.map1(result, [source], half::brain_from_single);
    } else {
        e.map1(result, [source], half::from_single);
    }
}

fn single_to_whole(e: &mut Emitter, result: Slot, value: Slot, rounding: Rounding) {
    match rounding {
        Rounding::Nearest => e.map1(result, [value], |a: f32| single(a.round_ties_even())),
        Rounding::Zero => e.map1(result, [value], |a: f32| single(a.trunc())),
        Rounding::Down => e.map1(result, [value], |a: f32| single(a.floor())),
        Rounding::Up => e.map1(result, [value], |a: f32| single(a.ceil())),
    }
}

fn round_to_whole(e: &mut Emitter, result: Slot, value: Slot, rounding: Rounding) {
    match rounding {
        Rounding::Nearest => e.map1(result, [value], |a: f64| double(a.round_ties_even(), [a])),
        Rounding::Zero => e.map1(result, [value], |a: f64| double(a.trunc(), [a])),
        Rounding::Down => e.map1(result, [value], |a: f64| double(a.floor(), [a])),
        Rounding::Up => e.map1(result, [value], |a: f64| double(a.ceil(), [a])),
    }
}
