//! Comparison and selection.

use warpreel_ptx::{Type, TypeKind};

use super::float::flushes;
use super::operands::{destination_and_flag, unsupported};
use super::{Decoded, Decoder};
use crate::ir::{Compare, Comparison, Logic, Opcode, Relation};
use crate::numeric::format::Format;

/// Takes a comparison's modifiers and sources.
fn comparison(d: &mut Decoder, ty: Type) -> Decoded<Comparison> {
    use Relation::{Equal, Less, LessOrEqual, LessOrGreater, Unordered};
    let float = ty.kind() == TypeKind::Float;
    if !float && !ty.is_integer() {
        return unsupported(ty);
    }
    let (relation, swapped, inverted) = (d.take_with(|name| {
        Some(match (name, float) {
            ("eq", _) => (Equal, false, false),
            ("lt", _) | ("lo", false) => (Less, false, false),
            ("gt", _) | ("hi", false) => (Less, true, false),
            ("ne", false) | ("neu", true) => (Equal, false, true),
            ("ge" | "hs", false) | ("geu", true) => (Less, false, true),
            ("le" | "ls", false) | ("leu", true) => (Less, true, true),
            ("le", true) => (LessOrEqual, false, false),
            ("ge", true) => (LessOrEqual, true, false),
            ("gtu", true) => (LessOrEqual, false, true),
            ("ltu", true) => (LessOrEqual, true, true),
            ("ne", true) => (LessOrGreater, false, false),
            ("equ", true) => (LessOrGreater, false, true),
            ("nan", true) => (Unordered, false, false),
            ("num", true) => (Unordered, false, true),
            _ => return None,
        })
    }))
    .ok_or_else(|| format!("it needs a comparison of {ty}"))?;
    let combiner = d.choose(&Logic::NAMES);
    d.expect_operands(3 + usize::from(combiner.is_some()))?;
    (1..d.operands().len()).zip([ty, ty, Type::Pred]).try_for_each(|(index, ty)| d.source(index, ty))?;
    Ok(Comparison { relation, swapped, inverted, flush: float && flushes(d, ty), combiner })
}

/// `setp`
pub(super) fn set_predicate(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = d.ty()?;
    let comparison = comparison(d, ty)?;
    destination_and_flag(d, Type::Pred)?;
    Ok(Opcode::Compare(Compare::SetPredicate(comparison)))
}

/// `set`
pub(super) fn set(d: &mut Decoder) -> Decoded<Opcode> {
    let (to, ty) = (d.ty()?, d.ty()?);
    let comparison = comparison(d, ty)?;
    if Format::of(to).is_none() && !(to.is_integer() && to.bits() <= 32) {
        return unsupported(format_args!("a result of {to}"));
    }
    d.destination(0, to)?;
    Ok(Opcode::Compare(Compare::Set(comparison)))
}

fn selected_type(d: &mut Decoder) -> Decoded<Type> {
    let ty = d.ty()?;
    if (16..=64).contains(&ty.bits()) { Ok(ty) } else { unsupported(ty) }
}

/// `selp`
pub(super) fn select(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = selected_type(d)?;
    d.signature(ty, &[ty, ty, Type::Pred])?;
    Ok(Opcode::Compare(Compare::Select))
}

/// `slct`
pub(super) fn select_by_sign(d: &mut Decoder) -> Decoded<Opcode> {
    let (ty, by) = (selected_type(d)?, d.type_among(&[Type::S32, Type::F32])?);
    d.signature(ty, &[ty, ty, by])?;
    Ok(Opcode::Compare(Compare::SelectBySign { flush: by == Type::F32 && flushes(d, by) }))
}
