//! Moves, and the instructions that make, convert and test addresses.

use warpreel_formats::trace::Space;

use super::{Emitter, special};
use crate::ir::{Move, Value};
use crate::run::registers::Slot;

pub(super) fn emit(e: &mut Emitter, kind: Move) {
    match kind {
        Move::Copy | Move::Rebase(0) => copy(e),
        Move::Vector => {
            let (results, sources) = (e.results(), e.sources(..));
            e.scalar(&results, &sources, |from, to| to.copy_from_slice(from));
        }
        Move::Pack => {
            let (whole, parts) = (e.result(0), e.sources(..));
            pack(e, whole, &parts);
        }
        Move::Unpack => {
            let (parts, whole) = (e.results(), e.source(0));
            unpack(e, &parts, whole);
        }
        Move::Rebase(shift) if e.ty().bits() == 32 => {
            e.unary(move |address: u32| address.wrapping_add(shift as u32))
        }
        Move::Rebase(shift) => e.unary(move |address: u64| address.wrapping_add(shift)),
        Move::IsInSpace(space) => is_in_space(e, space),
        Move::GrowStack { align } => grow_stack(e, align),
    }
}

fn copy(e: &mut Emitter) {
    let result = e.result(0);
    if let Value::Special(special) = e.instruction().sources[0].value {
        return e.push(special::read(e.vectors(), special, result));
    }
    let source = e.source(0);
    e.copy(result, source);
}

fn pack(e: &mut Emitter, whole: Slot, parts: &[Slot]) {
    let bits = parts[0].ty().bits();
    match (whole.ty().bits(), parts) {
        (_, &[only]) => e.copy(whole, only),
        (128, _) => {
            whole.parts().zip(parts.chunks(parts.len() / 2)).for_each(|(half, parts)| pack(e, half, parts))
        }
        (64, &[low, high]) => {
            e.map2(whole, [low, high], |low: u32, high: u32| u64::from(high) << 32 | u64::from(low))
        }
        (32, &[low, high]) => {
            e.map2(whole, [low, high], |low: u16, high: u16| u32::from(high) << 16 | u32::from(low))
        }
        _ => e.scalar(&[whole], parts, move |parts, whole| {
            whole[0] = parts.iter().rev().fold(0, |packed, part| packed << bits | part);
        }),
    }
}

fn unpack(e: &mut Emitter, parts: &[Slot], whole: Slot) {
    let bits = parts[0].ty().bits();
    match (whole.ty().bits(), parts) {
        (_, &[only]) => e.copy(only, whole),
        (128, _) => {
            whole.parts().zip(parts.chunks(parts.len() / 2)).for_each(|(half, parts)| unpack(e, parts, half))
        }
        // The whole is wider than the parts' rows, so neither part overwrites it.
        (64, &[low, high]) => {
            e.map1(low, [whole], |whole: u64| whole as u32);
            e.map1(high, [whole], |whole: u64| (whole >> 32) as u32);
        }
        (32, &[low, high]) => {
            // The whole may be one of the parts.
            let kept = e.temporary(whole.ty());
            e.copy(kept, whole);
            e.map1(low, [kept], |whole: u32| whole as u16);
            e.map1(high, [kept], |whole: u32| (whole >> 16) as u16);
        }
        _ => e.scalar(parts, &[whole], move |whole, parts| {
            (0..).zip(parts).for_each(|(index, part)| *part = whole[0] >> (index * bits));
        }),
    }
}

fn is_in_space(e: &mut Emitter, space: Space) {
    let (result, [address]) = e.signature();
    e.warp(move |machine| {
        let mut answers = machine.get(address);
        for lane in machine.lanes() {
            let found = match machine.split(None, answers[lane]).0 {
                Space::Global
                    if machine.allocation(answers[lane]).is_some_and(|found| found.is_constant()) =>
                {
                    Space::Constant
                }
                window => window,
            };
            // The parameter window lies within the global one, and a block's within its cluster's.
            let is_within =
                matches!((found, space), (Space::Parameter, Space::Global) | (Space::Shared, Space::Cluster));
            answers[lane] = u64::from(found == space || is_within);
        }
        machine.set(result, &answers);
        Ok(())
    });
}

fn grow_stack(e: &mut Emitter, align: u64) {
    let (pointer, [size, stack_pointer]) = e.signature();
    e.warp(move |machine| {
        let sizes = machine.get(size);
        let starts = machine.get(stack_pointer).map(|top| top.next_multiple_of(align));
        machine.grow_stack(&std::array::from_fn(|lane| starts[lane].saturating_add(sizes[lane])))?;
        machine.set(pointer, &starts);
        Ok(())
    });
}
