//! Comparison and selection.

use warpreel_formats::trace::LaneMask;
use warpreel_ptx::{Type, TypeKind};

use super::Emitter;
use super::convert::widen;
use super::float::{each_element, is_pair};
use super::integer::extended;
use crate::ir::{Compare, Comparison, Relation};
use crate::numeric::format::{Format, Rounding};
use crate::numeric::mode::Mode;
use crate::numeric::rounding::flush;
use crate::run::registers::{Slot, Width};

pub(super) fn emit(e: &mut Emitter, compare: Compare) {
    match compare {
        Compare::SetPredicate(comparison) => set_predicate(e, comparison),
        Compare::Set(comparison) => set(e, comparison),
        Compare::Select => {
            let (result, operands) = e.signature();
            choose(e, result, operands);
        }
        Compare::SelectBySign { flush } => select_by_sign(e, flush),
    }
}

/// Compares the first two sources, or their halves at bit `at`, into a predicate.
fn compare(e: &mut Emitter, comparison: Comparison, result: Slot, at: u32) {
    let [a, b] = [0, 1].map(|position| comparable(e, position, comparison.flush, at));
    let operands = if comparison.swapped { [b, a] } else { [a, b] };
    let (inverted, wide) = (comparison.inverted, a.width() == Width::Wide);
    macro_rules! test {
        ($narrow:ty, $wide:ty, |$a:ident, $b:ident| $holds:expr) => {
            if wide {
                e.map2(result, operands, move |$a: $wide, $b: $wide| ($holds) != inverted)
            } else {
                e.map2(result, operands, move |$a: $narrow, $b: $narrow| ($holds) != inverted)
            }
        };
    }
    match (e.ty().kind(), comparison.relation) {
        (TypeKind::Float, Relation::Equal) => test!(f32, f64, |a, b| a == b),
        (TypeKind::Float, Relation::Less) => test!(f32, f64, |a, b| a < b),
        (TypeKind::Float, Relation::LessOrEqual) => test!(f32, f64, |a, b| a <= b),
        (TypeKind::Float, Relation::LessOrGreater) => test!(f32, f64, |a, b| (a < b) | (a > b)),
        (TypeKind::Float, Relation::Unordered) => test!(f32, f64, |a, b| a.is_nan() | b.is_nan()),
        (_, Relation::Equal) => test!(u32, u64, |a, b| a == b),
        _ if e.ty().is_signed() => test!(i32, i64, |a, b| a < b),
        _ => test!(u32, u64, |a, b| a < b),
    }
}

/// A source as a type that the host compares.
fn comparable(e: &mut Emitter, position: usize, flush: bool, at: u32) -> Slot {
    if e.ty().is_integer() {
        return extended(e, position);
    }
    let source = e.source(position);
    match Format::of(e.ty()) {
        Some(Format::F32) if flush => flushed(e, source),
        None | Some(Format::F32) => source,
        Some(format) => {
            let value = e.temporary(Type::F64);
            widen(e, value, source, Mode::new(format, Rounding::Nearest, flush), at);
            value
        }
    }
}

fn flushed(e: &mut Emitter, source: Slot) -> Slot {
    let result = e.temporary(Type::F32);
    e.map1(result, [source], flush);
    result
}

/// The outcome for the elements at bit `at`, in a new predicate.
fn outcome(e: &mut Emitter, comparison: Comparison, at: u32) -> Slot {
    let result = e.temporary(Type::Pred);
    compare(e, comparison, result, at);
    result
}

/// An outcome or its opposite, joined with the last source if the comparison says so, in a new predicate.
fn combined(e: &mut Emitter, comparison: Comparison, outcome: Slot, opposite: bool) -> Slot {
    let (result, flip) = (e.temporary(Type::Pred), if opposite { LaneMask::MAX } else { 0 });
    match comparison.combiner {
        Some(logic) => {
            let other = e.source(2);
            e.predicates(result, [outcome, other], move |[a, b]| logic.apply(a ^ flip, b));
        }
        None => e.predicates(result, [outcome], move |[a]| a ^ flip),
    }
    result
}

fn set_predicate(e: &mut Emitter, comparison: Comparison) {
    let (first, second, is_pair) = (e.result(0), e.optional_result(1), is_pair(e.ty()));
    if comparison.combiner.is_none() && second.is_none() {
        return compare(e, comparison, first, 0);
    }
    let lower = outcome(e, comparison, 0);
    let value = combined(e, comparison, lower, false);
    if let Some(second) = second {
        let other = if is_pair { outcome(e, comparison, 16) } else { lower };
        let other = combined(e, comparison, other, !is_pair);
        e.copy(second, other);
    }
    e.copy(first, value);
}

fn set(e: &mut Emitter, comparison: Comparison) {
    let (ty, result) = (e.ty(), e.result(0));
    let truth =
        Format::of(result.ty()).map_or(u32::MAX, |format| format.encode(1.0, Rounding::Nearest, false));
    let mut outcomes = Vec::new();
    for at in [0, 16].into_iter().take(1 + usize::from(is_pair(ty))) {
        let plain = outcome(e, comparison, at);
        outcomes.push(combined(e, comparison, plain, false));
    }
    if let [outcome] = outcomes[..] {
        let operands = [e.literal(Type::B32, truth.into()), e.literal(Type::B32, 0), outcome];
        choose(e, result, operands);
    } else {
        e.scalar(&[result], &outcomes, move |x, out| {
            out[0] = each_element(ty, |at| truth * x[at as usize / 16] as u32).into();
        });
    }
}

fn choose(e: &mut Emitter, result: Slot, operands: [Slot; 3]) {
    if result.width() == Width::Wide {
        e.map3(result, operands, |a: u64, b: u64, first: bool| if first { a } else { b });
    } else {
        e.map3(result, operands, |a: u32, b: u32, first: bool| if first { a } else { b });
    }
}

fn select_by_sign(e: &mut Emitter, flushes: bool) {
    let ((result, [a, b, c]), first) = (e.signature(), e.temporary(Type::Pred));
    if c.ty() == Type::S32 {
        e.map1(first, [c], |c: i32| c >= 0);
    } else {
        let c = if flushes { flushed(e, c) } else { c };
        e.map1(first, [c], |c: f32| c >= 0.0);
    }
    choose(e, result, [a, b, first]);
}
