//! Warp-wide matrix instructions.

use warpreel_ptx::Type;

use super::float::rounding;
use super::{Decoded, Decoder};
use crate::ir::{Element, Fragment, Matrix, Opcode, Product, Role, Shape};
use crate::numeric::format::Format;

/// The most bytes that a lane moves.
const SHARE_BYTES: usize = 32;

/// Takes `.sync.aligned`, which old PTX writes as `.sync` alone.
fn whole_warp(d: &mut Decoder) {
    d.flag("sync");
    d.flag("aligned");
    d.synchronize_warp();
}

/// Takes `.row` or `.col`, and tells whether it is `.row`.
fn row_major(d: &mut Decoder) -> Decoded<bool> {
    d.choose(&[("row", true), ("col", false)]).ok_or_else(|| "it needs .row or .col".into())
}

fn shape(d: &mut Decoder) -> Decoded<Shape> {
    let shape = d.take_with(|name| {
        let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some(Shape { m: m.parse().ok()?, n: n.parse().ok()?, k: k.parse().ok()? })
    });
    let exists = |&Shape { m, n, k }: &Shape| {
        matches!((m, n), (8 | 16 | 32, 8) | (16, 16) | (8, 32))
            && k.is_power_of_two()
            && (4..=256).contains(&k)
    };
    shape.filter(exists).ok_or_else(|| "it needs a shape such as .m16n8k16".into())
}

pub(super) fn element(d: &mut Decoder) -> Decoded<Element> {
    let integer = |bits, signed| Element::Integer { bits, signed };
    let element = d.choose(&[
        ("f16", Element::Float(Format::F16)),
        ("bf16", Element::Float(Format::BF16)),
        ("tf32", Element::Float(Format::TF32)),
        ("f32", Element::Float(Format::F32)),
        ("e4m3", Element::Float(Format::E4M3)),
        ("e5m2", Element::Float(Format::E5M2)),
        ("f64", Element::Double),
        ("s32", integer(32, true)),
        ("s8", integer(8, true)),
        ("u8", integer(8, false)),
        ("s4", integer(4, true)),
        ("u4", integer(4, false)),
        ("b1", integer(1, false)),
    ]);
    element.ok_or_else(|| "an element type is missing or not supported".into())
}

/// Appends the registers of a fragment, which are written if they are operand 0.
fn registers(d: &mut Decoder, index: usize, fragment: Fragment) -> Decoded<Fragment> {
    let ty = fragment.element.register();
    let registers = if index == 0 { d.destinations(0, ty)? } else { d.sources(index, ty)? };
    let fragment = Some(Fragment { registers, ..fragment }).filter(Fragment::fits);
    fragment.ok_or_else(|| "the registers of a fragment do not fit its shape and type".into())
}

/// `mma`
pub(super) fn mma(d: &mut Decoder) -> Decoded<Opcode> {
    let (shape, layouts) = (shape(d)?, [row_major(d)?, row_major(d)?]);
    let elements = [element(d)?, element(d)?, element(d)?, element(d)?];
    let in_quads = shape == Shape { m: 8, n: 8, k: 4 } && elements[1] == Element::Float(Format::F16);
    if !in_quads && layouts != [true, false] {
        return Err("this shape needs .row.col".into());
    }
    multiply(d, shape, elements, in_quads.then_some(layouts))
}

/// `wmma.load`, `wmma.store` and `wmma.mma`
pub(super) fn wmma(d: &mut Decoder) -> Decoded<Opcode> {
    if !d.flag("mma") {
        return transfer(d);
    }
    // A fragment is the same whichever way its matrix was stored.
    let (shape, ..) = (shape(d)?, row_major(d)?, row_major(d)?);
    let (result, second) = (element(d)?, element(d)?);
    let elements = match element(d) {
        Ok(b) => [result, second, b, element(d)?],
        Err(_) => [result, Element::Float(Format::F16), Element::Float(Format::F16), second],
    };
    multiply(d, shape, elements, None)
}

/// `d = a * b + c`. With `quads`, the layouts of `a` and `b`, each eight lanes make a product of their own.
fn multiply(
    d: &mut Decoder,
    shape: Shape,
    elements: [Element; 4],
    quads: Option<[bool; 2]>,
) -> Decoded<Opcode> {
    whole_warp(d);
    let sparse = sparsity(d, shape, elements[1])?;
    d.expect_operands(if sparse.is_some() { 6 } else { 4 })?;
    if !go_together(elements) {
        return Err("its element types do not go together".into());
    }
    let stored = if sparse.is_some() { Shape { k: shape.k / 2, ..shape } } else { shape };
    let mut fragment = |index: usize, role, shape| {
        let quads = quads.map(|layouts| layouts[index / 2 % 2]);
        registers(d, index, Fragment { role, shape, element: elements[index], registers: 0, quads })
    };
    let fragments = [
        fragment(0, Role::Sum, shape)?,
        fragment(1, Role::Left, stored)?,
        fragment(2, Role::Right, shape)?,
        fragment(3, Role::Sum, shape)?,
    ];
    if sparse.is_some() {
        d.source(4, Type::B32)?;
    }
    Ok(Opcode::Matrix(Matrix::Multiply(Box::new(Product {
        shape: stored,
        fragments,
        saturates: d.flag("satfinite"),
        exclusive: elements[1].bits() == 1 && d.flag("popc") && d.one_of(&["xor", "and"]) == Some("xor"),
        rounding: rounding(d),
        sparse,
    }))))
}

fn go_together([result, a, b, c]: [Element; 4]) -> bool {
    let holds_sum = |element| match a {
        Element::Float(_) => [Format::F16, Format::F32].map(Element::Float).contains(&element),
        Element::Double => element == a,
        Element::Integer { .. } => element == Element::Integer { bits: 32, signed: true },
    };
    let alike = std::mem::discriminant(&a) == std::mem::discriminant(&b) && a.bits() == b.bits();
    let is_factor = !matches!(a, Element::Float(Format::F32) | Element::Integer { bits: 32, .. });
    alike && is_factor && holds_sum(result) && holds_sum(c)
}

/// Takes `.sp`, and gives what [`Product::sparse`] holds.
fn sparsity(d: &mut Decoder, shape: Shape, element: Element) -> Decoded<Option<usize>> {
    if d.one_of(&["sp", "sp::ordered_metadata"]).is_none() {
        return Ok(None);
    }
    let bits = element.bits();
    if (shape.m, shape.n) != (16, 8) || !(4..=32).contains(&bits) || !matches!(shape.k * bits, 256 | 512) {
        return Err("it has no sparse form of this shape".into());
    }
    let lanes = shape.k * bits / 256 * if bits < 16 { 2 } else { 1 };
    match d.constant(5) {
        Ok(selector) if (0..4 / lanes as i64).contains(&selector) => Ok(Some(selector as usize * lanes)),
        _ => Err(format!("its selector must be a constant below {}", 4 / lanes)),
    }
}

/// `wmma.load` and `wmma.store`
fn transfer(d: &mut Decoder) -> Decoded<Opcode> {
    let stores = d.choose(&[("load", false), ("store", true)]).ok_or("it needs .load, .store or .mma")?;
    let role = d.choose(&[("a", Role::Left), ("b", Role::Right), ("c", Role::Sum), ("d", Role::Sum)]);
    let role = role.ok_or("it needs .a, .b, .c or .d")?;
    whole_warp(d);
    let transposed = row_major(d)? == (role == Role::Right);
    let (shape, space, element) = (shape(d)?, d.space(), element(d)?);
    let fragment = Fragment { role, shape, element, registers: 0, quads: None };
    let (lines, length) = fragment.lines();
    let stored_length = if transposed { lines } else { length };
    if fragment.share() > stored_length
        || !(8..=8 * SHARE_BYTES).contains(&(fragment.share() * element.bits()))
    {
        return Err("it does not support this shape for this type".into());
    }
    d.address(usize::from(!stores), space)?;
    match d.operands().len() {
        2 => d.literal(Type::U32, stored_length as u64),
        _ => d.expect_operands(3).and_then(|()| d.source(2, Type::U32))?,
    }
    let fragment = registers(d, stores.into(), fragment)?;
    Ok(Opcode::Matrix(Matrix::Transfer { fragment, space, stores, transposed }))
}

fn tile_modifiers(d: &mut Decoder) -> Decoded {
    whole_warp(d);
    d.one_of(&["m8n8"]).ok_or("only the shape .m8n8 is supported")?;
    d.type_among(&[Type::B16]).map(drop)
}

/// `ldmatrix` and `stmatrix`
pub(super) fn transfer_tiles(d: &mut Decoder) -> Decoded<Opcode> {
    tile_modifiers(d)?;
    let (stores, transposed, space) = (d.opcode() == "stmatrix", d.flag("trans"), d.space());
    d.expect_operands(2)?;
    d.address(usize::from(!stores), space)?;
    let tiles = if stores { d.sources(1, Type::B32)? } else { d.destinations(0, Type::B32)? };
    if d.choose(&[("x1", 1), ("x2", 2), ("x4", 4)]) != Some(tiles) {
        return Err("it needs .x1, .x2 or .x4, and as many registers".into());
    }
    Ok(Opcode::Matrix(Matrix::Tiles { space, stores, transposed }))
}

/// `movmatrix`
pub(super) fn transpose(d: &mut Decoder) -> Decoded<Opcode> {
    tile_modifiers(d)?;
    d.one_of(&["trans"]).ok_or("it needs .trans")?;
    d.signature(Type::B32, &[Type::B32])?;
    Ok(Opcode::Matrix(Matrix::Transpose))
}
