//! Instructions on textures and surfaces.

use warpreel_formats::trace::CacheOperator;
use warpreel_ptx::{Address, Base, Operand, Symbol, Type};

use super::operands::{elements, split_pair, unsupported};
use super::{Decoded, Decoder};
use crate::ir::{Boundary, Fetch, Fold, Opcode, Surface, SurfaceAction, Texture};
use crate::texture::Geometry;

fn geometry(d: &mut Decoder) -> Decoded<Geometry> {
    let name = d.one_of(&["1d", "2d", "3d", "a1d", "a2d", "cube", "acube"]);
    let name = name.ok_or("it needs a geometry other than a multi-sample one")?;
    let axes = match name.trim_start_matches('a') {
        "1d" => 1,
        "2d" => 2,
        _ => 3,
    };
    Ok(Geometry { axes, layered: name.starts_with('a'), cube: name.ends_with("cube") })
}

/// Appends the five sources of `[handle, {layer, x, y, z}]`.
fn place(d: &mut Decoder, index: usize, geometry: Geometry, ty: Type) -> Decoded {
    let Operand::Image(image) = d.operand(index)? else {
        return Err(format!("operand {} must read like [texture, {{x, y}}]", index + 1));
    };
    if image.sampler.is_some() {
        return unsupported("independent samplers");
    }
    let (layer, rest) =
        image.coordinates.split_at(usize::from(geometry.layered).min(image.coordinates.len()));
    d.read(&image.handle, Type::U64)?;
    match layer {
        [layer] => d.read(layer, Type::U32)?,
        _ => d.literal(Type::U32, 0),
    }
    axes(d, rest, geometry, ty)
}

/// Appends three sources, with zeros for axes that the geometry lacks. Vectors may be padded.
fn axes(d: &mut Decoder, operands: &[Operand], geometry: Geometry, ty: Type) -> Decoded {
    for operand in operands.get(..geometry.axes).ok_or("it has too few coordinates")? {
        d.read(operand, ty)?;
    }
    (geometry.axes..3).for_each(|_| d.literal(ty, 0));
    Ok(())
}

/// `tex` and `tld4`
pub(super) fn fetch(d: &mut Decoder) -> Decoded<Opcode> {
    let gathered = match d.opcode() {
        "tld4" => Some(d.choose(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)]).ok_or("it needs a channel")?),
        _ => None,
    };
    let (detail, geometry) = (d.one_of(&["base", "level", "grad"]), geometry(d)?);
    let (clamps, has_gradients) = (detail == Some("level"), detail == Some("grad"));
    d.one_of(&["v4", "v2"]);
    let result_type = d.type_among(&[Type::U32, Type::S32, Type::F32, Type::F16, Type::F16x2])?;
    let ty = d.ty()?;
    if ty != Type::F32 && (ty != Type::S32 || geometry.cube || gathered.is_some()) {
        return unsupported(format_args!("coordinates of {ty}"));
    } else if geometry.cube && has_gradients {
        return unsupported("gradients on a cubemap");
    }
    let (results, resident) = split_pair(d.operand(0)?);
    if elements(results).len() != if result_type == Type::F16x2 { 2 } else { 4 } {
        return Err("it returns four channels".into());
    }
    elements(results).iter().try_for_each(|result| d.write(result, result_type))?;
    resident.into_iter().try_for_each(|flag| d.write(flag, Type::Pred))?;
    place(d, 1, geometry, ty)?;
    if clamps {
        d.source(2, ty)?;
    } else {
        d.literal(ty, 0);
    }
    for index in (2..4).filter(|_| has_gradients) {
        axes(d, elements(d.operand(index)?), geometry, Type::F32)?;
    }
    let has_offsets = match d.operands().get(2 + usize::from(clamps) + 2 * usize::from(has_gradients)..) {
        Some([Operand::Vector(offsets)]) => axes(d, offsets, geometry, Type::S32).and(Ok(true))?,
        Some([]) | None => false,
        Some(_) => return unsupported("depth comparison"),
    };
    let fetch = Fetch { geometry, direct: ty == Type::S32, clamps, has_gradients, has_offsets, gathered };
    Ok(Opcode::Texture(Texture::Fetch(fetch)))
}

/// `suld`, `sust` and `sured`
pub(super) fn access_surface(d: &mut Decoder) -> Decoded<Opcode> {
    let action = match d.opcode() {
        "suld" => SurfaceAction::Load,
        "sust" => SurfaceAction::Store,
        _ => SurfaceAction::Reduce(d.choose(&Fold::NAMES[..5]).ok_or("it needs an operation")?),
    };
    let formatted = d.choose(&[("b", false), ("p", true)]).ok_or("it needs .b or .p")?;
    let boundary =
        d.choose(&[("trap", Boundary::Trap), ("clamp", Boundary::Clamp), ("zero", Boundary::Zero)]);
    let cache = d.choose(&[
        ("ca", CacheOperator::All),
        ("wb", CacheOperator::All),
        ("cg", CacheOperator::Global),
        ("cs", CacheOperator::Streaming),
        ("cv", CacheOperator::Volatile),
        ("wt", CacheOperator::WriteThrough),
    ]);
    let (geometry, count, element) = (geometry(d)?, d.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1), d.ty()?);
    let loads = matches!(action, SurfaceAction::Load);
    if geometry.cube || (formatted && loads) || !(8..=64).contains(&element.bits()) {
        return unsupported("this combination of modifiers");
    }
    d.expect_operands(2)?;
    place(d, usize::from(loads), geometry, Type::S32)?;
    if usize::from(count) != if loads { d.destinations(0, element)? } else { d.sources(1, element)? } {
        return Err(format!("it moves {count} values"));
    }
    let (boundary, cache) = (boundary.unwrap_or(Boundary::Trap), cache.unwrap_or_default());
    Ok(Opcode::Texture(Texture::Surface(Surface { action, boundary, formatted, element, count, cache })))
}

/// `txq` and `suq`
pub(super) fn query(d: &mut Decoder) -> Decoded<Opcode> {
    let of_surface = d.opcode() == "suq";
    let axis = d.choose(&[("width", 0), ("height", 1), ("depth", 2)]);
    let axis = axis.ok_or("only .width, .height and .depth can be queried")?;
    let by_level = !of_surface && d.flag("level");
    d.one_of(&["b32"]).ok_or("it needs .b32")?;
    d.expect_operands(2 + usize::from(by_level))?;
    let handle = match *d.operand(1)? {
        Operand::Address(Address { base: Base::Register(register), .. }) => Operand::Register(register),
        Operand::Address(Address { base: Base::Variable(variable), .. }) => {
            Operand::Symbol(Symbol::Variable(variable), 0)
        }
        _ => return Err("operand 2 must read like [texture]".into()),
    };
    d.destination(0, Type::B32)?;
    d.read(&handle, Type::U64)?;
    if by_level {
        d.source(2, Type::U32)?;
    } else {
        d.literal(Type::U32, 0);
    }
    Ok(Opcode::Texture(Texture::Query { of_surface, axis }))
}
