//! Logic, shifts and bit fields.

use warpreel_ptx::Type;

use super::operands::{destination_and_flag, integer_type};
use super::{Decoded, Decoder};
use crate::ir::{Bits, CountMode, Logic, Opcode};

const WORD: Type = Type::B32;
const NUMBERS: [Type; 4] = [Type::U32, Type::S32, Type::U64, Type::S64];

fn with_signature(d: &mut Decoder, result: Type, types: &[Type], bits: Bits) -> Decoded<Opcode> {
    d.signature(result, types).and(Ok(Opcode::Bits(bits)))
}

/// `and`, `or`, `xor`, `not` and `cnot`
pub(super) fn logic(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = if d.opcode() != "cnot" && d.flag("pred") { Type::Pred } else { integer_type(d)? };
    match d.opcode() {
        "and" => with_signature(d, ty, &[ty; 2], Bits::Logic(Logic::And)),
        "or" => with_signature(d, ty, &[ty; 2], Bits::Logic(Logic::Or)),
        "xor" => with_signature(d, ty, &[ty; 2], Bits::Logic(Logic::Xor)),
        "cnot" => with_signature(d, ty, &[ty], Bits::IsZero),
        _ => {
            d.signature(ty, &[ty])?;
            d.literal(ty, u64::MAX >> (64 - ty.bits()));
            Ok(Opcode::Bits(Bits::Logic(Logic::Xor)))
        }
    }
}

/// `lop3`
pub(super) fn lookup(d: &mut Decoder) -> Decoded<Opcode> {
    let combiner = d.choose(&Logic::NAMES[..2]);
    d.type_among(&[WORD])?;
    d.expect_operands(5 + usize::from(combiner.is_some()))?;
    let table = d.constant(4)? as u8;
    if destination_and_flag(d, WORD)? != combiner.is_some() {
        return Err("a predicate result goes with .and or .or".into());
    }
    (1..=3).try_for_each(|index| d.source(index, WORD))?;
    if combiner.is_some() {
        d.source(5, Type::Pred)?;
    }
    Ok(Opcode::Bits(Bits::Lookup { table, combiner }))
}

/// `shl` and `shr`
pub(super) fn shift(d: &mut Decoder) -> Decoded<Opcode> {
    let (ty, bits) = (integer_type(d)?, if d.opcode() == "shl" { Bits::ShiftLeft } else { Bits::ShiftRight });
    with_signature(d, ty, &[ty, Type::U32], bits)
}

/// Takes `.clamp` or `.wrap`.
pub(super) fn count_mode(d: &mut Decoder) -> Decoded<CountMode> {
    let mode = d.choose(&[("clamp", CountMode::Clamp), ("wrap", CountMode::Wrap)]);
    mode.ok_or_else(|| "it needs .clamp or .wrap".into())
}

/// `shf`
pub(super) fn funnel_shift(d: &mut Decoder) -> Decoded<Opcode> {
    let left = d.choose(&[("l", true), ("r", false)]).ok_or("it needs .l or .r")?;
    let (count, ty) = (count_mode(d)?, d.type_among(&[WORD])?);
    with_signature(d, ty, &[ty; 3], Bits::FunnelShift { left, count })
}

/// `prmt`
pub(super) fn permute(d: &mut Decoder) -> Decoded<Opcode> {
    d.type_among(&[WORD])?;
    let selectors = d.choose(&[
        ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
        ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
        ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
        ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
        ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
        ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
    ]);
    with_signature(d, WORD, &[WORD; 3], Bits::Permute(selectors))
}

/// `popc`, `clz`, `brev`, `bfind` and `fns`
pub(super) fn scan(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = d.type_among(match d.opcode() {
        "bfind" => &NUMBERS,
        "fns" => &[WORD],
        _ => &[WORD, Type::B64],
    })?;
    let (result, count, bits) = match d.opcode() {
        "popc" => (WORD, 1, Bits::CountOnes),
        "clz" => (WORD, 1, Bits::LeadingZeros),
        "brev" => (ty, 1, Bits::Reverse),
        "bfind" => (WORD, 1, Bits::FindHighest { as_shift: d.flag("shiftamt") }),
        _ => (WORD, 3, Bits::FindNth),
    };
    with_signature(d, result, &[ty; 3][..count], bits)
}

/// `bfe`, `bfi`, `bmsk` and `szext`
pub(super) fn field(d: &mut Decoder) -> Decoded<Opcode> {
    let (allowed, bits, values, counts): (&[Type], _, _, _) = match d.opcode() {
        "bfe" => (&NUMBERS, Bits::Extract, 1, 2),
        "bfi" => (&[WORD, Type::B64], Bits::Insert, 2, 2),
        "bmsk" => (&[WORD], Bits::Mask(count_mode(d)?), 0, 2),
        _ => (&NUMBERS[..2], Bits::Extend(count_mode(d)?), 1, 1),
    };
    let ty = d.type_among(allowed)?;
    with_signature(d, ty, &[ty, ty, WORD, WORD][2 - values..2 + counts], bits)
}
