//! `mov`, and the instructions that convert and test addresses.

use warpreel_formats::trace::Space;
use warpreel_ptx::{Operand, Type};

use super::{Decoded, Decoder};
use crate::ir::{Move, Opcode};

/// `mov.type d, a`, where either side may be a vector of narrower parts
pub(super) fn mov(d: &mut Decoder) -> Decoded<Opcode> {
    let is_vector = d.one_of(&["v2", "v4"]).is_some();
    let ty = d.ty()?;
    d.expect_operands(2)?;
    let kind = match (d.operand(0)?, d.operand(1)?) {
        _ if is_vector => {
            let count = d.destinations(0, ty)?;
            if d.sources(1, ty)? != count || count > 4 || ty.bits() > 64 {
                return Err("its vectors do not match".into());
            }
            Move::Vector
        }
        (_, Operand::Vector(parts)) => {
            d.destination(0, ty)?;
            d.sources(1, part_type(ty, parts.len())?).and(Ok(Move::Pack))?
        }
        (Operand::Vector(parts), _) => {
            d.destinations(0, part_type(ty, parts.len())?)?;
            d.source(1, ty).and(Ok(Move::Unpack))?
        }
        _ => d.signature(ty, &[ty]).and(Ok(Move::Copy))?,
    };
    Ok(Opcode::Move(kind))
}

fn part_type(whole: Type, parts: usize) -> Decoded<Type> {
    match (whole.bits(), parts) {
        (16, 2) | (32, 4) => Ok(Type::B8),
        (32, 2) | (64, 4) => Ok(Type::B16),
        (64, 2) | (128, 4) => Ok(Type::B32),
        (128, 2) => Ok(Type::B64),
        (_, 1) => Ok(whole),
        _ => Err(format!("a {whole} does not have {parts} parts")),
    }
}

fn named_space(d: &mut Decoder) -> Decoded<Space> {
    let parameter = d.one_of(&["param", "param::entry"]).map(|_| Space::Parameter);
    parameter.or_else(|| d.space()).ok_or_else(|| "a state space is missing".into())
}

/// `cvta{.to}.space.size d, a`
pub(super) fn cvta(d: &mut Decoder) -> Decoded<Opcode> {
    let (to_space, mut space, ty) = (d.flag("to"), named_space(d)?, d.ty()?);
    // A device function's parameters are in its frame.
    if space == Space::Parameter && d.scope.position > 0 {
        space = Space::Local;
    }
    if !matches!(ty.bits(), 32 | 64) {
        return Err(format!("an address cannot be a {ty}"));
    }
    d.signature(ty, &[ty])?;
    let window = d.scope.layout.window(space);
    Ok(Opcode::Move(Move::Rebase(if to_space { window.wrapping_neg() } else { window })))
}

/// `isspacep.space p, a`
pub(super) fn isspacep(d: &mut Decoder) -> Decoded<Opcode> {
    let space = named_space(d)?;
    d.signature(Type::Pred, &[Type::U64])?;
    Ok(Opcode::Move(Move::IsInSpace(space)))
}
