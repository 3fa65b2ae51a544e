//! `cvt`

use warpreel_ptx::{Type, TypeKind};

use super::float::{is_tesla, rounding};
use super::operands::unsupported;
use super::{Decoded, Decoder};
use crate::ir::{Convert, FloatModifiers, Narrowing, Opcode};
use crate::numeric::format::{Format, Rounding};

pub(super) fn convert(d: &mut Decoder) -> Decoded<Opcode> {
    let is_narrowing = |name: &str| matches!(name, "relu" | "satfinite" | "tf32") || name.ends_with("x2");
    let convert = if d.flag("pack") {
        pack(d)
    } else if d.modifiers().any(is_narrowing) {
        narrowing(d)
    } else {
        fundamental(d)
    };
    convert.map(Opcode::Convert)
}

fn fundamental(d: &mut Decoder) -> Decoded<Convert> {
    let (to, from) = (d.ty()?, d.ty()?);
    if let Some(ty) = [to, from].into_iter().find(|&ty| !ty.is_integer() && ty.kind() != TypeKind::Float) {
        return unsupported(ty);
    }
    d.signature(to, &[from])?;
    let saturate = d.flag("sat");
    if to.is_integer() && from.is_integer() {
        return Ok(Convert::BetweenIntegers { saturate });
    }
    // `.ftz` acts only on singles.
    let flush = d.flag("ftz") || (is_tesla(d) && to.bits() < 64);
    let flush_source = flush && from == Type::F32 && to != Type::F16;
    if to.is_integer() {
        let rounding = d.choose(&Rounding::TO_WHOLE).ok_or("it needs .rni, .rzi, .rmi or .rpi")?;
        return Ok(Convert::ToInteger { rounding, flush: flush_source });
    }
    let result = FloatModifiers { saturate, ..FloatModifiers::new(rounding(d), flush && to == Type::F32) };
    if from.is_integer() {
        return Ok(Convert::FromInteger(result));
    }
    Ok(Convert::BetweenFloats { to_whole: d.choose(&Rounding::TO_WHOLE), flush_source, result })
}

/// A type by its name: the format of its elements, their count, and the register that holds them.
const NARROW_TYPES: [(&str, (Format, u32, Type)); 8] = [
    ("f32", (Format::F32, 1, Type::F32)),
    ("tf32", (Format::TF32, 1, Type::B32)),
    ("f16", (Format::F16, 1, Type::B16)),
    ("bf16", (Format::BF16, 1, Type::B16)),
    ("f16x2", (Format::F16, 2, Type::B32)),
    ("bf16x2", (Format::BF16, 2, Type::B32)),
    ("e4m3x2", (Format::E4M3, 2, Type::B16)),
    ("e5m2x2", (Format::E5M2, 2, Type::B16)),
];

fn narrowing(d: &mut Decoder) -> Decoded<Convert> {
    let types = (d.choose(&NARROW_TYPES), d.choose(&NARROW_TYPES));
    let (Some((to, count, result_type)), Some((from, source_count, source_type))) = types else {
        return unsupported("this pair of types");
    };
    if source_count > count || from == Format::TF32 || (to == Format::TF32 && from != Format::F32) {
        return unsupported("this pair of types");
    }
    let ties_away = to == Format::TF32 && d.flag("rna");
    let rounding = if ties_away { Some(Rounding::Zero) } else { d.choose(&Rounding::TO_FLOAT[..2]) };
    let rounding = rounding.ok_or("it needs .rn or .rz")?;
    d.signature(result_type, &[source_type; 2][..(count / source_count) as usize])?;
    let (relu, finite) = (d.flag("relu"), d.flag("satfinite"));
    Ok(Convert::Narrow(Narrowing { to, from, count, rounding, ties_away, relu, finite }))
}

fn pack(d: &mut Decoder) -> Decoded<Convert> {
    let target = d.take_with(|name| match name.split_at_checked(1)? {
        (sign @ ("s" | "u"), width @ ("2" | "4" | "8" | "16")) => {
            Some((sign == "s", width.parse::<u32>().ok()?))
        }
        _ => None,
    });
    let (signed, width) =
        target.filter(|_| d.flag("sat")).ok_or("it needs .sat and a type of 2 to 16 bits")?;
    let from = d.type_among(&[Type::S32])?;
    let count = if width < 16 { d.type_among(&[Type::B32]).and(Ok(3))? } else { 2 };
    d.signature(Type::B32, &[from; 3][..count])?;
    Ok(Convert::Pack { signed, width })
}
