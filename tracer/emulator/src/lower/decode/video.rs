//! The video instructions.

use warpreel_ptx::{Operand, Type};

use super::bits::count_mode;
use super::{Decoded, Decoder};
use crate::ir::{Opcode, Part, Video, VideoFunction as Function};

const WORDS: [Type; 3] = [Type::B32; 3];

/// The function that an opcode's stem names. `vset` takes its comparison.
fn primary(d: &mut Decoder, stem: &str) -> Decoded<Function> {
    Ok(match stem {
        "vadd" => Function::Add,
        "vsub" => Function::Subtract,
        "vavrg" => Function::Average,
        "vabsdiff" => Function::AbsoluteDifference,
        "vmin" => Function::Min,
        "vmax" => Function::Max,
        "vshl" => Function::ShiftLeft,
        "vshr" => Function::ShiftRight,
        _ => (d.choose(&[
            ("eq", Function::Equal),
            ("ne", Function::NotEqual),
            ("lt", Function::Less),
            ("le", Function::LessOrEqual),
            ("gt", Function::Greater),
            ("ge", Function::GreaterOrEqual),
        ]))
        .ok_or("it needs a comparison")?,
    })
}

/// Whether the result and the two sources are signed. A comparison's result goes by its first source.
fn signs(d: &mut Decoder) -> Decoded<[bool; 3]> {
    let compares = d.opcode().starts_with("vset");
    let mut next = || d.type_among(&[Type::U32, Type::S32]).map(Type::is_signed);
    let first = next()?;
    Ok([first, if compares { first } else { next()? }, next()?])
}

/// An operand's selector and whether it is negated.
fn selector<'k>(d: &Decoder<'k>, index: usize) -> Decoded<(&'k str, bool)> {
    match d.operand(index)? {
        Operand::Selected { negated: true, .. } if d.opcode() != "vmad" => {
            Err("it cannot negate an operand".into())
        }
        Operand::Selected { selector, negated, .. } => Ok((selector, *negated)),
        _ => Ok(("", false)),
    }
}

/// The parts of the result and the two sources.
fn parts(d: &mut Decoder) -> Decoded<[Part; 3]> {
    let signed = signs(d)?;
    let part = |index: usize| {
        let (position, width) = match selector(d, index)?.0.as_bytes() {
            [] => (b'0', 32),
            &[b'b', digit @ b'0'..=b'3'] => (digit, 8),
            &[b'h', digit @ b'0'..=b'1'] => (digit, 16),
            _ => return Err(format!("operand {} has an unknown selector", index + 1)),
        };
        Ok(Part { start: (position - b'0') * width, width, signed: signed[index] })
    };
    Ok([part(0)?, part(1)?, part(2)?])
}

/// `vadd`, `vsub`, `vabsdiff`, `vmin`, `vmax`, `vshl`, `vshr` and `vset`
pub(super) fn scalar(d: &mut Decoder) -> Decoded<Opcode> {
    let (function, parts) = (primary(d, d.opcode())?, parts(d)?);
    let count = if d.opcode().starts_with("vsh") { Some(count_mode(d)?) } else { None };
    let saturate = d.flag("sat");
    let secondary = d.choose(&[("add", Function::Add), ("min", Function::Min), ("max", Function::Max)]);
    d.signature(Type::B32, &WORDS[..if secondary.is_some() || parts[0].width < 32 { 3 } else { 2 }])?;
    Ok(Opcode::Video(Video::Scalar { function, parts, count, saturate, secondary }))
}

/// `vmad`
pub(super) fn multiply_add(d: &mut Decoder) -> Decoded<Opcode> {
    let [_, factors @ ..] = parts(d)?;
    d.signature(Type::B32, &WORDS)?;
    Ok(Opcode::Video(Video::MultiplyAdd {
        factors,
        negate_product: selector(d, 1)?.1 != selector(d, 2)?.1,
        negate_addend: selector(d, 3)?.1,
        plus_one: d.flag("po"),
        saturate: d.flag("sat"),
        shift: d.choose(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0),
    }))
}

/// The digits of a selector such as `.b7250`, lowest element first. Without one they count up from `first`.
fn digits(d: &Decoder, index: usize, elements: u8, first: u8) -> Decoded<Vec<u8>> {
    let (text, _) = selector(d, index)?;
    if text.is_empty() {
        return Ok((first..first + elements).collect());
    }
    let digits = text.strip_prefix(if elements == 2 { 'h' } else { 'b' }).unwrap_or(text);
    let bound = u32::from(if index == 0 { elements } else { 2 * elements });
    let digits: Option<Vec<u8>> =
        digits.chars().rev().map(|digit| Some(digit.to_digit(bound)? as u8)).collect();
    let fits = |digits: &Vec<u8>| index == 0 || digits.len() == usize::from(elements);
    digits.filter(fits).ok_or_else(|| format!("operand {} has an unknown selector", index + 1))
}

/// The forms on two halves or four bytes at once.
pub(super) fn packed(d: &mut Decoder, elements: u8) -> Decoded<Opcode> {
    let (function, signed) = (primary(d, d.opcode().trim_end_matches(['2', '4']))?, signs(d)?);
    let written = digits(d, 0, elements, 0)?.iter().fold(0, |mask, element| mask | 1 << element);
    let picked = [digits(d, 1, elements, 0)?, digits(d, 2, elements, elements)?]
        .map(|digits| std::array::from_fn(|element| digits.get(element).copied().unwrap_or(0)));
    d.signature(Type::B32, &WORDS)?;
    let (width, saturate, accumulate) = (32 / elements, d.flag("sat"), d.flag("add"));
    Ok(Opcode::Video(Video::Packed { function, width, signed, saturate, accumulate, written, picked }))
}
