//! Logic, shifts and bit fields.

use warpreel_ptx::Type;

use super::Emitter;
use super::integer::extended;
use crate::ir::{Bits, CountMode, Logic};
use crate::numeric::integer::{number, value_of};

pub(super) fn emit(e: &mut Emitter, bits: Bits) {
    let ty = e.ty();
    match (bits, ty.bits()) {
        (Bits::Logic(logic), _) => self::logic(e, logic),
        (Bits::IsZero, _) => e.per_lane(|x| (x[0] == 0).into()),
        (Bits::Lookup { table, combiner }, _) => lookup(e, table, combiner),
        (Bits::ShiftLeft, 64) => e.binary(|a: u64, count: u32| a.unbounded_shl(count)),
        (Bits::ShiftLeft, _) => e.binary(|a: u32, count: u32| a.unbounded_shl(count)),
        (Bits::ShiftRight, _) => shift_right(e),
        (Bits::FunnelShift { left, count }, _) => funnel_shift(e, left, count),
        (Bits::Permute(None), _) => e.ternary(pick_bytes),
        (Bits::Permute(Some(selectors)), _) => e.per_lane(move |x| {
            pick_bytes(x[0] as u32, x[1] as u32, selectors[x[2] as usize & 3].into()).into()
        }),
        (Bits::CountOnes, 32) => e.unary(u32::count_ones),
        (Bits::CountOnes, _) => e.per_lane(|x| x[0].count_ones().into()),
        (Bits::LeadingZeros, 32) => e.unary(u32::leading_zeros),
        (Bits::LeadingZeros, _) => e.per_lane(|x| x[0].leading_zeros().into()),
        (Bits::Reverse, 32) => e.unary(u32::reverse_bits),
        (Bits::Reverse, _) => e.per_lane(|x| x[0].reverse_bits()),
        (Bits::FindHighest { as_shift }, _) => e.per_lane(move |x| {
            let value = value_of(x[0], ty);
            let position = (if value < 0 { !value } else { value }).checked_ilog2();
            position.map_or(u32::MAX, |at| if as_shift { ty.bits() - 1 - at } else { at }).into()
        }),
        (Bits::FindNth, _) => e.per_lane(find_nth),
        (Bits::Extract, _) => extract(e),
        (Bits::Insert, _) => insert(e),
        (Bits::Mask(mode), _) => {
            e.per_lane(move |x| field32(limit(mode)(x[0] as u32), limit(mode)(x[1] as u32)).into())
        }
        (Bits::Extend(mode), _) => e.per_lane(move |x| match limit(mode)(x[1] as u32) {
            0 => 0,
            width => number(x[0], width, ty.is_signed()) as u64,
        }),
    }
}

fn logic(e: &mut Emitter, logic: Logic) {
    let (result, operands) = e.signature();
    match (logic, e.ty().bits()) {
        (Logic::And, 1) => e.predicates(result, operands, |[a, b]| a & b),
        (Logic::And, 64) => e.map2(result, operands, |a: u64, b: u64| a & b),
        (Logic::And, _) => e.map2(result, operands, |a: u32, b: u32| a & b),
        (Logic::Or, 1) => e.predicates(result, operands, |[a, b]| a | b),
        (Logic::Or, 64) => e.map2(result, operands, |a: u64, b: u64| a | b),
        (Logic::Or, _) => e.map2(result, operands, |a: u32, b: u32| a | b),
        (Logic::Xor, 1) => e.predicates(result, operands, |[a, b]| a ^ b),
        (Logic::Xor, 64) => e.map2(result, operands, |a: u64, b: u64| a ^ b),
        (Logic::Xor, _) => e.map2(result, operands, |a: u32, b: u32| a ^ b),
    }
}

fn lookup(e: &mut Emitter, table: u8, combiner: Option<Logic>) {
    let (result, operands) = e.signature();
    let rows: [u32; 8] = std::array::from_fn(|row| u32::from(table >> row & 1).wrapping_neg());
    e.map3(result, operands, move |a: u32, b: u32, c: u32| {
        let pick = |by: u32, clear: u32, set: u32| clear ^ (by & (clear ^ set));
        let by_b_and_c =
            |at: usize| pick(b, pick(c, rows[at], rows[at + 1]), pick(c, rows[at + 2], rows[at + 3]));
        pick(a, by_b_and_c(0), by_b_and_c(4))
    });
    if let Some(combiner) = combiner {
        let (flag, other) = (e.result(1), e.source(3));
        e.scalar(&[flag], &[result, other], move |x, out| {
            out[0] = combiner.apply((x[0] != 0).into(), x[1] as u32).into()
        });
    }
}

fn shift_right(e: &mut Emitter) {
    let (result, operands) = (e.result(0), [extended(e, 0), e.source(1)]);
    match (e.ty().is_signed(), e.ty().bits()) {
        (false, 64) => e.map2(result, operands, |a: u64, count: u32| a.unbounded_shr(count)),
        (false, _) => e.map2(result, operands, |a: u32, count: u32| a.unbounded_shr(count)),
        (true, 64) => e.map2(result, operands, |a: i64, count: u32| a >> count.min(63)),
        (true, _) => e.map2(result, operands, |a: i32, count: u32| a >> count.min(31)),
    }
}

/// What a mode makes of a count of bits.
pub(super) fn limit(mode: CountMode) -> impl Fn(u32) -> u32 + Copy {
    let kept = match mode {
        CountMode::Clamp => u32::MAX,
        CountMode::Wrap => 31,
    };
    move |count: u32| (count & kept).min(32)
}

fn funnel_shift(e: &mut Emitter, left: bool, mode: CountMode) {
    let limit = limit(mode);
    e.ternary(move |low: u32, high: u32, count: u32| {
        let right = if left { 32 - limit(count) } else { limit(count) };
        low.unbounded_shr(right) | high.unbounded_shl(32 - right)
    });
}

/// Each nibble of `selector` names a byte; its top bit asks for that byte's sign instead.
#[inline(always)]
fn pick_bytes(low: u32, high: u32, selector: u32) -> u32 {
    let byte = |at: u32| {
        let nibble = selector >> (4 * at);
        let byte = (if nibble & 4 == 0 { low } else { high }) >> (8 * (nibble & 3)) & 0xff;
        (if nibble & 8 == 0 { byte } else { (byte >> 7) * 0xff }) << (8 * at)
    };
    byte(0) | byte(1) | byte(2) | byte(3)
}

fn find_nth(x: &[u64]) -> u64 {
    let (base, offset) = (x[1], x[2] as i32);
    let is_set = |at: &u64| *at < 32 && x[0] >> at & 1 != 0;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(u64::MAX)
}

/// `length` ones from bit `start` up.
#[inline(always)]
fn field32(start: u32, length: u32) -> u32 {
    (!u32::MAX.unbounded_shl(length)).unbounded_shl(start)
}

#[inline(always)]
fn field64(start: u64, length: u64) -> u64 {
    (!u64::MAX.unbounded_shl(length as u32)).unbounded_shl(start as u32)
}

/// The 32-bit forms use the low byte of the position and the length.
fn extract(e: &mut Emitter) {
    match e.ty() {
        Type::U32 => e.ternary(|a: u32, start: u32, length: u32| {
            a.unbounded_shr(start & 0xff) & field32(0, length & 0xff)
        }),
        Type::S32 => e.ternary(|a: i32, start: u32, length: u32| {
            let spare = 32u32.saturating_sub(length & 0xff);
            (a >> (start & 0xff).min(31)).unbounded_shl(spare) >> spare.min(31)
        }),
        Type::U64 => {
            e.ternary(|a: u64, start: u32, length: u32| a.unbounded_shr(start) & field64(0, length.into()))
        }
        ty => e.per_lane(move |x| match x[2].min(64) as u32 {
            0 => 0,
            length => number((value_of(x[0], ty) >> x[1].min(64)) as u64, length, true) as u64,
        }),
    }
}

fn insert(e: &mut Emitter) {
    let (result, operands) = e.signature();
    if e.ty() == Type::B32 {
        e.map4(result, operands, |a: u32, b: u32, start: u32, length: u32| {
            b ^ ((b ^ a.unbounded_shl(start & 0xff)) & field32(start & 0xff, length & 0xff))
        });
    } else {
        e.scalar(&[result], &operands, |x, out| {
            out[0] = x[1] ^ ((x[1] ^ x[0].unbounded_shl(x[2] as u32)) & field64(x[2], x[3]));
        });
    }
}
