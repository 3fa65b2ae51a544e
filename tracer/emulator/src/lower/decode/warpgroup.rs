//! `wgmma` and `setmaxnreg`

use warpreel_formats::trace::OpClass;
use warpreel_ptx::{Operand, Type};

use super::matrix::element;
use super::{Decoded, Decoder};
use crate::ir::{Element, Memory, Opcode, WARPGROUP_ROWS, Warpgroup, WarpgroupProduct};
use crate::numeric::format::Format;

pub(super) fn decode(d: &mut Decoder) -> Decoded<Opcode> {
    d.flag("sync");
    d.flag("aligned");
    d.synchronize_warp();
    Ok(match d.one_of(&["mma_async", "fence", "commit_group", "wait_group"]) {
        Some("mma_async") => Opcode::Warpgroup(Warpgroup::Multiply(multiply(d)?)),
        Some("fence") => Opcode::Memory(Memory::ProxyFence),
        Some("commit_group") => Opcode::Warpgroup(Warpgroup::Commit),
        Some(_) => Opcode::Warpgroup(Warpgroup::Wait(d.constant(0)? as u32)),
        None => return Err("an action is missing".into()),
    })
}

/// `setmaxnreg.{inc,dec}.sync.aligned.u32 count`
pub(super) fn set_registers(d: &mut Decoder) -> Decoded<Opcode> {
    while d.one_of(&["inc", "dec", "sync", "aligned", "u32"]).is_some() {}
    match d.constant(0)? {
        count @ 24..=256 if count % 8 == 0 => Ok(Opcode::Timing(OpClass::SetRegisters(count as u32))),
        count => Err(format!("a thread can have 24 to 256 registers in steps of 8, not {count}")),
    }
}

/// `d, a, b{, metadata, selector}, keep{, sign of a, sign of b}{, transpose a}{, transpose b}`
fn multiply(d: &mut Decoder) -> Decoded<WarpgroupProduct> {
    let (mut product, is_sparse) = form(d)?;
    let keep = if is_sparse { 5 } else { 3 };
    let signs = if matches!(product.left, Element::Float(_)) { 2 } else { 0 };
    let transposes = if product.left.bits() == 16 { 1 + usize::from(product.left_in_shared) } else { 0 };
    d.expect_operands(keep + 1 + signs + transposes)?;
    let is_second = |index: usize, choices: [i64; 2]| match d.constant(index)? {
        value if choices.contains(&value) => Ok(value == choices[1]),
        _ => Err(format!("operand {} must be {} or {}", index + 1, choices[0], choices[1])),
    };
    for index in (keep + 1..).take(signs) {
        product.negates ^= is_second(index, [1, -1])?;
    }
    for (index, factor) in (keep + 1 + signs..).zip(2 - transposes..2) {
        product.transposed[factor] = is_second(index, [0, 1])?;
    }
    if is_sparse {
        // Bytes need the metadata of all four lanes.
        let choices = if product.left.bits() == 8 { [0, 0] } else { [0, 1] };
        product.sparse = Some(2 * is_second(4, choices).and(d.constant(4))? as usize);
    }

    d.source(keep, Type::Pred)?;
    d.source(2, Type::B64)?;
    if is_sparse {
        d.source(3, Type::B32)?
    } else {
        d.literal(Type::B32, 0)
    }
    if product.left_in_shared {
        d.source(1, Type::B64)?;
    } else if d.sources(1, Type::B32)? != 4 {
        return Err("A needs a descriptor or four registers".into());
    }
    let registers = product.columns * product.sum.bits() / 64;
    if d.sources(0, Type::B32)? != registers || d.destinations(0, Type::B32)? != registers {
        return Err(format!("its shape and type need {registers} accumulator registers"));
    }
    Ok(product)
}

/// Takes the modifiers, and tells whether A is sparse.
fn form(d: &mut Decoder) -> Decoded<(WarpgroupProduct, bool)> {
    let is_sparse = d.flag("sp");
    let shape = d.take_with(|name| {
        let (columns, depth) = name.strip_prefix(&format!("m{WARPGROUP_ROWS}n"))?.split_once('k')?;
        Some((columns.parse::<usize>().ok()?, depth.parse::<usize>().ok()?))
    });
    let (columns, depth) = shape.ok_or("it needs a shape such as .m64n128k16")?;
    let (sum, left, right) = (element(d)?, element(d)?, element(d)?);
    let holds_sum = match (left, right) {
        (Element::Float(a), Element::Float(b))
            if a != Format::F32 && (a == b || [a.width, b.width] == [8; 2]) =>
        {
            let has_half_sums = a == Format::F16 || a.width == 8;
            sum == Element::Float(Format::F32) || (sum == Element::Float(Format::F16) && has_half_sums)
        }
        (Element::Integer { bits: a, .. }, Element::Integer { bits: b, .. }) if a == b => {
            let exists = a == 8 || (a == 1 && !is_sparse && d.flag("and") && d.flag("popc"));
            exists && sum == Element::Integer { bits: 32, signed: true }
        }
        _ => false,
    };
    let product = WarpgroupProduct {
        columns,
        sum,
        left,
        right,
        left_in_shared: !matches!(d.operand(1)?, Operand::Vector(_)),
        transposed: [false; 2],
        negates: false,
        saturates: matches!(sum, Element::Integer { .. }) && d.flag("satfinite"),
        sparse: is_sparse.then_some(0),
    };
    if !holds_sum {
        Err("its element types do not go together".into())
    } else if depth != product.depth() || columns % 8 != 0 || !(8..=256).contains(&columns) {
        Err(format!("its types need k{} and an n from 8 to 256 in steps of 8", product.depth()))
    } else {
        Ok((product, is_sparse))
    }
}
