//! Small steps that several families share when they read types and operands.

use warpreel_ptx::{Operand, Type};

use super::{Decoded, Decoder};

/// The error for a type or a combination of modifiers that an instruction does not have.
pub(super) fn unsupported<T>(what: impl std::fmt::Display) -> Decoded<T> {
    Err(format!("it does not support {what}"))
}

/// Takes the next type, which must be an integer or plain bits of 16 to 64 bits.
pub(super) fn integer_type(d: &mut Decoder) -> Decoded<Type> {
    let ty = d.ty()?;
    if ty.is_integer() && ty.bits() >= 16 { Ok(ty) } else { unsupported(ty) }
}

/// The elements of a vector operand, or a scalar one alone.
pub(super) fn elements(operand: &Operand) -> &[Operand] {
    match operand {
        Operand::Vector(elements) => elements,
        scalar => std::slice::from_ref(scalar),
    }
}

/// The two halves of `a|b`, or an operand alone.
pub(super) fn split_pair(operand: &Operand) -> (&Operand, Option<&Operand>) {
    match operand {
        Operand::Pair(pair) => (&pair[0], Some(&pair[1])),
        single => (single, None),
    }
}

/// Appends the results of `d` or `d|p`, and tells whether there is a `p`, which is a predicate.
pub(super) fn destination_and_flag(d: &mut Decoder, ty: Type) -> Decoded<bool> {
    let (value, flag) = split_pair(d.operand(0)?);
    d.write(value, ty)?;
    flag.map_or(Ok(false), |flag| d.write(flag, Type::Pred).and(Ok(true)))
}
