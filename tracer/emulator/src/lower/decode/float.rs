//! Floating-point arithmetic.

use warpreel_ptx::{Type, TypeKind};

use super::operands::unsupported;
use super::{Decoded, Decoder};
use crate::ir::{Approximation, Extreme, Float, FloatArithmetic, FloatModifiers, Opcode};
use crate::numeric::format::Rounding;

fn float_type(d: &mut Decoder) -> Decoded<Type> {
    let ty = d.ty()?;
    if ty.kind() == TypeKind::Float { Ok(ty) } else { unsupported(ty) }
}

/// Whether the code is for the first GPUs, which had no subnormal singles and no choice of rounding.
pub(super) fn is_tesla(d: &Decoder) -> bool {
    d.target().capability < 20
}

/// Takes `.ftz`, and tells whether subnormals of type `ty` become zero.
pub(super) fn flushes(d: &mut Decoder, ty: Type) -> bool {
    (d.flag("ftz") && ty != Type::F64) || (ty == Type::F32 && is_tesla(d))
}

/// Takes a rounding mode, of which the nearest is the default.
pub(super) fn rounding(d: &mut Decoder) -> Rounding {
    d.choose(&Rounding::TO_FLOAT).unwrap_or(Rounding::Nearest)
}

/// Takes `.ftz` and a rounding mode, or the modifier of an approximation that the nearest result satisfies.
fn rounding_or(d: &mut Decoder, ty: Type, approximation: &str) -> FloatModifiers {
    let rounding = if d.flag(approximation) { Rounding::Nearest } else { rounding(d) };
    FloatModifiers::new(rounding, flushes(d, ty))
}

/// `op.type d, a, ...` with `count` sources, all of one type.
fn uniform(d: &mut Decoder, ty: Type, count: usize, float: Float) -> Decoded<Opcode> {
    d.signature(ty, &[ty; 3][..count]).and(Ok(Opcode::Float(float)))
}

/// `add`, `sub`, `mul`, `mad` and `fma`
pub(super) fn arithmetic(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = float_type(d)?;
    let (operation, count) = match d.opcode() {
        "add" => (FloatArithmetic::Add, 2),
        "sub" => (FloatArithmetic::Subtract, 2),
        "mul" => (FloatArithmetic::Multiply, 2),
        "mad" if ty != Type::F64 && is_tesla(d) => (FloatArithmetic::TruncatedMultiplyAdd, 3),
        _ => (FloatArithmetic::MultiplyAdd, 3),
    };
    let modifiers = FloatModifiers {
        rounding: rounding(d),
        flush: flushes(d, ty),
        saturate: ty != Type::F64 && d.flag("sat"),
        relu: ty != Type::F64 && d.flag("relu"),
    };
    uniform(d, ty, count, Float::Arithmetic(operation, modifiers))
}

/// `div`
pub(super) fn divide(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = d.type_among(&[Type::F32, Type::F64])?;
    let float = if ty == Type::F32 && d.flag("approx") {
        Float::Approximate { function: Approximation::Divide, flush: flushes(d, ty) }
    } else {
        Float::Divide(rounding_or(d, ty, "full"))
    };
    uniform(d, ty, 2, float)
}

/// `rcp` and `sqrt`
pub(super) fn root(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = d.type_among(&[Type::F32, Type::F64])?;
    let float = if d.opcode() == "sqrt" {
        Float::Root(rounding_or(d, ty, "approx"))
    } else if ty == Type::F64 && d.flag("approx") {
        Float::Approximate { function: Approximation::CoarseReciprocal, flush: flushes(d, ty) }
    } else {
        Float::Reciprocal(rounding_or(d, ty, "approx"))
    };
    uniform(d, ty, 1, float)
}

/// `rsqrt`, `sin`, `cos`, `lg2`, `ex2` and `tanh`
pub(super) fn approximation(d: &mut Decoder) -> Decoded<Opcode> {
    if !d.flag("approx") && !is_tesla(d) {
        return Err("it needs .approx".into());
    }
    let ty = float_type(d)?;
    let function = match (d.opcode(), ty) {
        ("rsqrt", Type::F64) if d.flag("ftz") => Approximation::CoarseReciprocalRoot,
        ("rsqrt", Type::F32 | Type::F64) => Approximation::ReciprocalRoot,
        ("sin", Type::F32) => Approximation::Sine,
        ("cos", Type::F32) => Approximation::Cosine,
        ("lg2", Type::F32) => Approximation::Log2,
        ("ex2", _) if ty != Type::F64 => Approximation::Exp2,
        ("tanh", _) if ty != Type::F64 => Approximation::Tanh,
        _ => return unsupported(ty),
    };
    let flush = flushes(d, ty);
    uniform(d, ty, 1, Float::Approximate { function, flush })
}

/// `min` and `max`
pub(super) fn extreme(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = float_type(d)?;
    let is_narrow = ty != Type::F64;
    let extreme = Extreme {
        greatest: d.opcode() == "max",
        flush: flushes(d, ty),
        nan_wins: is_narrow && d.flag("NaN"),
        xor_sign: is_narrow && d.flag("xorsign"),
        absolute: is_narrow && d.flag("abs"),
    };
    let count = if is_narrow && d.operands().len() == 4 { 3 } else { 2 };
    uniform(d, ty, count, Float::Extreme(extreme))
}

/// `abs` and `neg`
pub(super) fn sign(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = float_type(d)?;
    let flush = flushes(d, ty);
    uniform(d, ty, 1, if d.opcode() == "neg" { Float::Negate { flush } } else { Float::Absolute { flush } })
}

/// `copysign`
pub(super) fn copysign(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = d.type_among(&[Type::F32, Type::F64])?;
    uniform(d, ty, 2, Float::CopySign)
}

/// `testp`
pub(super) fn test(d: &mut Decoder) -> Decoded<Opcode> {
    use std::num::FpCategory::{self, Infinite, Nan, Normal, Subnormal, Zero};
    let passing = d.choose::<&[FpCategory]>(&[
        ("finite", &[Zero, Subnormal, Normal]),
        ("infinite", &[Infinite]),
        ("number", &[Zero, Subnormal, Normal, Infinite]),
        ("notanumber", &[Nan]),
        ("normal", &[Zero, Normal]),
        ("subnormal", &[Subnormal]),
    ]);
    let passing = passing.ok_or("it needs a property to test")?;
    let ty = d.type_among(&[Type::F32, Type::F64])?;
    d.signature(Type::Pred, &[ty]).and(Ok(Opcode::Float(Float::Test(passing))))
}
