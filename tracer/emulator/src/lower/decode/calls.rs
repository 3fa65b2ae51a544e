//! Calls, and the stack in local memory.

use rustc_hash::FxHashMap;
use warpreel_formats::trace::Space;
use warpreel_ptx::{Immediate, Operand, Symbol, Type, VariableId};

use super::{Decoded, Decoder, Scope};
use crate::ir::{self, Builtin, Call, Callee, Control, Move, Opcode, Passed, Register, Value};
use crate::link::{FunctionRef, Linked};
use crate::lower::layout::{Layout, MAX_FRAME_BYTES, Place, builtin};

fn callee(linked: &Linked, layout: &Layout, function: FunctionRef) -> Callee {
    let definition = linked.function(function);
    match (builtin(definition), layout.positions.get(&function)) {
        (Some(builtin), _) => Callee::Builtin(builtin),
        (None, Some(&position)) if position > 0 => Callee::Routine(position),
        _ if definition.is_kernel => {
            Callee::Refused(format!("{} is a kernel, which cannot be called", definition.name))
        }
        _ => Callee::Refused(format!("no module defines the function {}", definition.name)),
    }
}

/// What each function pointer calls, if the kernel calls any.
pub(super) fn pointers(linked: &Linked, layout: &Layout) -> FxHashMap<u64, Callee> {
    let reachable = if layout.calls_pointers { linked.address_taken() } else { &[] };
    let entry = |&function| match callee(linked, layout, function) {
        Callee::Builtin(Builtin::Runtime(name)) => (
            linked.pointer_to(function),
            Callee::Refused(format!("{name} cannot be called through a pointer")),
        ),
        callee => (linked.pointer_to(function), callee),
    };
    reachable.iter().map(entry).collect()
}

/// `call (results), callee, (arguments)`
pub(super) fn call(d: &mut Decoder) -> Decoded<Opcode> {
    d.flag("uni");
    d.expect_operands(3)?;
    let Scope { linked, layout, position, .. } = d.scope;
    let callee = match *d.operand(1)? {
        Operand::Symbol(Symbol::Function(id), 0) => {
            match callee(linked, layout, linked.resolve_function(layout.functions[position].module, id)) {
                Callee::Refused(why) => return Err(why),
                callee => Some(callee),
            }
        }
        Operand::Register(_) => d.source(1, Type::U64).and(Ok(None))?,
        _ => return Err("it names no function".into()),
    };
    let results = d.operand(0)?.parts().map(|result| self::result(d, result)).collect::<Decoded<_>>()?;
    let arguments: Vec<_> =
        d.operand(2)?.parts().map(|passed| argument(d, passed)).collect::<Decoded<_>>()?;
    let bytes = |argument: &Passed<usize>| match *argument {
        Passed::InFrame { bytes, .. } => bytes,
        Passed::InRegister(source) => d.sources[source].ty.bytes(),
    };
    if arguments.iter().map(|argument| u64::from(bytes(argument).max(8))).sum::<u64>() > MAX_FRAME_BYTES {
        return Err(format!("it passes more than {MAX_FRAME_BYTES} bytes"));
    }
    Ok(Opcode::Control(Control::Call(Box::new(Call { callee, arguments, results, preserved: Vec::new() }))))
}

fn argument(d: &mut Decoder, operand: &Operand) -> Decoded<Passed<usize>> {
    let ty = match *operand {
        Operand::Register(register) => d.type_of(register),
        Operand::Immediate(Immediate::Single(_)) => Type::F32,
        Operand::Immediate(_) => Type::B64,
        _ => return in_memory(d, operand),
    };
    d.read(operand, ty).map(|()| Passed::InRegister(d.sources.len() - 1))
}

fn result(d: &mut Decoder, operand: &Operand) -> Decoded<Passed<usize>> {
    match *operand {
        Operand::Register(register) => {
            d.write(operand, d.type_of(register)).map(|()| Passed::InRegister(d.results.len() - 1))
        }
        Operand::Immediate(_) => Err("its result goes to a literal".into()),
        _ => in_memory(d, operand),
    }
}

fn in_memory(d: &Decoder, operand: &Operand) -> Decoded<Passed<usize>> {
    match *operand {
        Operand::Symbol(Symbol::Variable(variable), 0) => in_frame(d.scope, variable),
        Operand::Sink => Ok(Passed::InFrame { offset: 0, bytes: 0 }),
        _ => Err("an argument or result is not a parameter, a register or a literal".into()),
    }
}

pub(super) fn in_frame<R>(scope: Scope, variable: VariableId) -> Decoded<Passed<R>> {
    let declaration = &scope.module[variable];
    match scope.place(Symbol::Variable(variable))? {
        Place::InFrame(offset) | Place::Fixed(Space::Local, offset) if declaration.owner.is_some() => {
            Ok(Passed::InFrame { offset: offset as u32, bytes: declaration.bytes as u32 })
        }
        _ => Err(format!("{} cannot be passed to a function", declaration.name)),
    }
}

fn stack_pointer_as(ty: Type) -> ir::Operand {
    ir::Operand { value: Value::Register(Register::StackPointer), ty }
}

/// `alloca.type pointer, size{, align}`
pub(super) fn alloca(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = d.type_among(&[Type::U32, Type::U64])?;
    d.destination(0, ty)?;
    d.source(1, ty)?;
    d.results.push(stack_pointer_as(Type::U32));
    d.sources.push(stack_pointer_as(Type::U32));
    let align = if d.operands().len() > 2 { d.constant(2)? as u32 } else { 8 };
    if !align.is_power_of_two() {
        return Err("its alignment is not a power of two".into());
    }
    Ok(Opcode::Move(Move::GrowStack { align: align.max(4).into() }))
}

/// `stacksave.type d` and `stackrestore.type a`
pub(super) fn stack_pointer(d: &mut Decoder) -> Decoded<Opcode> {
    let ty = d.type_among(&[Type::U32, Type::U64])?;
    d.expect_operands(1)?;
    if d.opcode() == "stacksave" {
        d.destination(0, ty)?;
        d.sources.push(stack_pointer_as(ty));
    } else {
        d.source(0, ty)?;
        d.results.push(stack_pointer_as(ty));
    }
    Ok(Opcode::Move(Move::Copy))
}
