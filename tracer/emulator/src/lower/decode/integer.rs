//! Integer arithmetic.

use warpreel_ptx::Type;

use super::operands::{integer_type, unsupported};
use super::{Decoded, Decoder};
use crate::ir::{Chained, Half, Integer, Opcode, Operand, Paired, Register, Value};

const HALVES: [(&str, Half); 2] = [("lo", Half::Low), ("hi", Half::High)];

fn half(d: &mut Decoder) -> Decoded<Half> {
    d.choose(&HALVES).ok_or_else(|| "it needs .lo or .hi".into())
}

/// `op.type d, a, ...` with `count` sources, all of one type.
fn uniform(d: &mut Decoder, ty: Type, count: usize, integer: Integer) -> Decoded<Opcode> {
    d.signature(ty, &[ty; 3][..count]).and(Ok(Opcode::Integer(integer)))
}

/// Takes `.s16x2` or `.u16x2`, and tells whether it is signed.
fn packed_halves(d: &mut Decoder) -> Option<bool> {
    d.choose(&[("s16x2", true), ("u16x2", false)])
}

/// `add` and `sub`
pub(super) fn add(d: &mut Decoder) -> Decoded<Opcode> {
    let subtracts = d.opcode() == "sub";
    if let Some(signed) = packed_halves(d) {
        let operation = if subtracts { Paired::Subtract } else { Paired::Add };
        return uniform(d, Type::B32, 2, Integer::Paired { operation, signed });
    }
    let saturate = d.flag("sat");
    let ty = if saturate { d.type_among(&[Type::S32])? } else { integer_type(d)? };
    uniform(d, ty, 2, if subtracts { Integer::Subtract { saturate } } else { Integer::Add { saturate } })
}

/// `mul` and `mad`
pub(super) fn multiply(d: &mut Decoder) -> Decoded<Opcode> {
    let count = if d.opcode() == "mad" { 3 } else { 2 };
    if !d.flag("wide") {
        let (half, ty) = (d.choose(&HALVES).ok_or("it needs .lo, .hi or .wide")?, integer_type(d)?);
        let saturate = saturates(d, ty, half, count);
        return uniform(d, ty, count, Integer::Multiply { half, saturate });
    }
    let ty = integer_type(d)?;
    let wide = match (ty.bits(), ty.is_signed()) {
        (16, _) => Type::B32,
        (32, true) => Type::S64,
        (32, false) => Type::U64,
        _ => return unsupported(format_args!(".wide{ty}")),
    };
    d.signature(wide, &[ty, ty, wide][..count]).and(Ok(Opcode::Integer(Integer::MultiplyWide)))
}

/// Takes `.sat` where a product has it.
fn saturates(d: &mut Decoder, ty: Type, half: Half, sources: usize) -> bool {
    (ty, half, sources) == (Type::S32, Half::High, 3) && d.flag("sat")
}

/// `mul24` and `mad24`
pub(super) fn multiply24(d: &mut Decoder) -> Decoded<Opcode> {
    let count = if d.opcode() == "mad24" { 3 } else { 2 };
    let (half, ty) = (half(d)?, d.type_among(&[Type::S32, Type::U32])?);
    let saturate = saturates(d, ty, half, count);
    uniform(d, ty, count, Integer::Multiply24 { half, saturate })
}

/// `div` and `rem`
pub(super) fn divide(d: &mut Decoder) -> Decoded<Opcode> {
    let (ty, integer) =
        (integer_type(d)?, if d.opcode() == "rem" { Integer::Remainder } else { Integer::Divide });
    uniform(d, ty, 2, integer)
}

/// `min` and `max`
pub(super) fn extreme(d: &mut Decoder) -> Decoded<Opcode> {
    let (greatest, relu) = (d.opcode() == "max", d.flag("relu"));
    let (ty, integer) = match packed_halves(d) {
        Some(signed) => {
            (Type::B32, Integer::Paired { operation: Paired::Extreme { greatest, relu }, signed })
        }
        None => (integer_type(d)?, Integer::Extreme { greatest, relu }),
    };
    uniform(d, ty, 2, integer)
}

/// `abs` and `neg`
pub(super) fn sign(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = d.type_among(&[Type::S16, Type::S32, Type::S64])?;
    uniform(d, ty, 1, if d.opcode() == "abs" { Integer::Absolute } else { Integer::Negate })
}

/// `sad`
pub(super) fn absolute_difference(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = integer_type(d)?;
    uniform(d, ty, 3, Integer::AbsoluteDifference)
}

/// `dp4a` and `dp2a`
pub(super) fn dot_product(d: &mut Decoder) -> Decoded<Opcode> {
    let (a, b) = (d.type_among(&[Type::S32, Type::U32])?, d.type_among(&[Type::S32, Type::U32])?);
    let integer = if d.opcode() == "dp4a" { Integer::DotBytes } else { Integer::DotHalves(half(d)?) };
    d.signature(Type::B32, &[a, b, Type::B32]).and(Ok(Opcode::Integer(integer)))
}

/// `add.cc`, `sub.cc` and `mad.cc`; with `reads_flag`, `addc`, `subc` and `madc`.
pub(super) fn chain(d: &mut Decoder, reads_flag: bool) -> Decoded<Opcode> {
    const CARRY: Operand = Operand { value: Value::Register(Register::Carry), ty: Type::Pred };
    let (step, count) = match d.opcode() {
        "add" | "addc" => (Chained::Add, 2),
        "sub" | "subc" => (Chained::Subtract, 2),
        _ => (Chained::MultiplyAdd(half(d)?), 3),
    };
    let ty = d.type_among(&[Type::U32, Type::S32, Type::U64, Type::S64])?;
    let opcode = uniform(d, ty, count, Integer::Chained(step))?;
    if reads_flag {
        d.sources.push(CARRY);
    } else {
        d.literal(Type::Pred, (step == Chained::Subtract).into());
    }
    if d.flag("cc") {
        d.results.push(CARRY);
    }
    Ok(opcode)
}
