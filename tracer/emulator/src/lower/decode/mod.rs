//! The first pass: PTX to the typed IR. It is the only one that reads opcodes and modifiers as text.
//!
//! Each instruction goes through a [`Decoder`] to its family, which refuses whatever form it does not know.

mod access;
mod async_copy;
mod bits;
mod bulk;
mod calls;
mod cluster;
mod collective;
mod compare;
mod control;
mod convert;
mod decoder;
mod float;
mod integer;
mod matrix;
mod mbarrier;
mod moves;
mod operands;
mod special;
mod texture;
mod video;
mod warpgroup;

use warpreel_ptx::{self as ptx, Module, Parameter, RegisterId, Symbol, Type, TypeKind};

use self::decoder::{Decoded, Decoder};
use super::layout::{Layout, Place};
use crate::ir::{self, Opcode, Passed};
use crate::link::Linked;

/// Decodes the kernel that `layout` was made for, and every function that it can reach.
pub(super) fn run(linked: &Linked, layout: &Layout) -> Result<ir::Kernel, String> {
    let functions = layout.functions.iter().enumerate().map(|(position, &reference)| {
        let (module, function) = (&linked.modules[reference.module], linked.function(reference));
        Scope { linked, layout, position, module, function }.decode()
    });
    Ok(ir::Kernel {
        functions: functions.collect::<Decoded<_>>()?,
        pointers: calls::pointers(linked, layout),
        sharing: ir::Sharing::default(),
        arguments_read: Vec::new(),
    })
}

/// The function that is being decoded.
#[derive(Clone, Copy)]
struct Scope<'k> {
    linked: &'k Linked,
    layout: &'k Layout,
    /// The function's position in the layout; 0 for the kernel.
    position: usize,
    module: &'k Module,
    function: &'k ptx::Function,
}

impl Scope<'_> {
    fn decode(self) -> Decoded<ir::Function> {
        let instructions =
            self.function.instructions().iter().map(|instruction| self.instruction(instruction));
        Ok(ir::Function {
            name: self.function.name.clone(),
            target: self.module.target,
            registers: self.function.registers.iter().map(|register| register.ty).collect(),
            parameters: self.formals(&self.function.parameters)?,
            results: self.formals(&self.function.results)?,
            frame: self.layout.frames[self.position],
            instructions: instructions.collect::<Decoded<_>>()?,
            lives: Vec::new(),
            uninitialized: Vec::new(),
        })
    }

    /// A refusal stops the kernel, unless only a pointer reaches this function: then a thread must get here.
    fn instruction(self, instruction: &ptx::Instruction) -> Decoded<ir::Instruction> {
        let mut decoder = Decoder::new(self, instruction);
        let guard = decoder.guard();
        match by_opcode(&mut decoder).and_then(|opcode| decoder.finish(opcode)) {
            Ok(decoded) => Ok(ir::Instruction { guard, ..decoded }),
            Err(why) => {
                let why =
                    format!("PTX line {}: `{}`: {why}", instruction.line, self.module.text_of(instruction));
                if self.position < self.layout.named {
                    return Err(why);
                }
                Ok(ir::Instruction { guard, ..ir::Instruction::new(Opcode::Refused(why)) })
            }
        }
    }

    fn formals(self, formals: &[Parameter]) -> Decoded<Vec<Passed<RegisterId>>> {
        let formal = |formal: &Parameter| match *formal {
            Parameter::Variable(variable) => calls::in_frame(self, variable),
            Parameter::Register(register) => Ok(Passed::InRegister(register)),
        };
        formals.iter().filter(|_| self.position > 0).map(formal).collect()
    }

    fn place(self, symbol: Symbol) -> Decoded<Place> {
        self.layout.place(self.linked, self.position, symbol)
    }
}

/// Hands an instruction to its family.
fn by_opcode(d: &mut Decoder) -> Decoded<Opcode> {
    let on_floats = d.modifiers().filter_map(Type::from_name).any(|ty| ty.kind() == TypeKind::Float);
    match d.opcode() {
        "add" | "sub" | "mul" | "mad" | "fma" if on_floats => float::arithmetic(d),
        "div" if on_floats => float::divide(d),
        "min" | "max" if on_floats => float::extreme(d),
        "abs" | "neg" if on_floats => float::sign(d),
        "rcp" | "sqrt" => float::root(d),
        "copysign" => float::copysign(d),
        "testp" => float::test(d),
        "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" => float::approximation(d),

        "addc" | "subc" | "madc" => integer::chain(d, true),
        "add" | "sub" | "mad" if d.modifiers().any(|modifier| modifier == "cc") => integer::chain(d, false),
        "add" | "sub" => integer::add(d),
        "mul" | "mad" => integer::multiply(d),
        "mul24" | "mad24" => integer::multiply24(d),
        "div" | "rem" => integer::divide(d),
        "min" | "max" => integer::extreme(d),
        "abs" | "neg" => integer::sign(d),
        "sad" => integer::absolute_difference(d),
        "dp4a" | "dp2a" => integer::dot_product(d),

        "and" | "or" | "xor" | "not" | "cnot" => bits::logic(d),
        "lop3" => bits::lookup(d),
        "shl" | "shr" => bits::shift(d),
        "shf" => bits::funnel_shift(d),
        "prmt" => bits::permute(d),
        "popc" | "clz" | "brev" | "bfind" | "fns" => bits::scan(d),
        "bfe" | "bfi" | "bmsk" | "szext" => bits::field(d),

        "setp" => compare::set_predicate(d),
        "set" => compare::set(d),
        "selp" => compare::select(d),
        "slct" => compare::select_by_sign(d),
        "cvt" => convert::convert(d),

        "vadd" | "vsub" | "vabsdiff" | "vmin" | "vmax" | "vshl" | "vshr" | "vset" => video::scalar(d),
        "vmad" => video::multiply_add(d),
        "vadd2" | "vsub2" | "vavrg2" | "vabsdiff2" | "vmin2" | "vmax2" | "vset2" => video::packed(d, 2),
        "vadd4" | "vsub4" | "vavrg4" | "vabsdiff4" | "vmin4" | "vmax4" | "vset4" => video::packed(d, 4),

        "shfl" => collective::shuffle(d),
        "vote" => collective::vote(d),
        "match" => collective::match_values(d),
        "redux" => collective::reduce(d),
        "activemask" => collective::active_mask(d),
        "elect" => collective::elect(d),

        "mma" => matrix::mma(d),
        "wmma" => matrix::wmma(d),
        "ldmatrix" | "stmatrix" => matrix::transfer_tiles(d),
        "wgmma" => warpgroup::decode(d),
        "movmatrix" => matrix::transpose(d),

        "tex" | "tld4" => texture::fetch(d),
        "suld" | "sust" | "sured" => texture::access_surface(d),
        "txq" | "suq" => texture::query(d),

        "mov" => moves::mov(d),
        "cvta" => moves::cvta(d),
        "isspacep" => moves::isspacep(d),
        "mapa" | "getctarank" => cluster::address(d),

        "cp" if d.modifiers().any(|modifier| modifier == "bulk") => bulk::decode(d),
        "st" | "red" if d.modifiers().any(|modifier| modifier == "async") => bulk::send(d),
        "tensormap" => bulk::edit_map(d),
        "ld" | "ldu" => access::load(d),
        "st" => access::store(d),
        "atom" | "red" => access::atomic(d),
        "membar" | "fence" => access::fence(d),
        "prefetch" | "prefetchu" => access::prefetch(d),
        "applypriority" | "discard" | "createpolicy" => access::cache_hint(d),
        "cp" => async_copy::decode(d),
        "mbarrier" => mbarrier::decode(d),

        "bar" | "barrier" => control::barrier(d),
        "bra" => control::branch(d),
        "brx" => control::switch(d),
        "ret" | "exit" => control::leave(d),
        "trap" | "brkpt" => control::trap(d),
        "nanosleep" => control::sleep(d),
        "pmevent" => control::hint(d),
        "griddepcontrol" => cluster::grid_dependency(d),
        "setmaxnreg" => warpgroup::set_registers(d),
        "call" => calls::call(d),
        "alloca" => calls::alloca(d),
        "stacksave" | "stackrestore" => calls::stack_pointer(d),

        opcode => Err(format!("the instruction `{opcode}` is not supported")),
    }
}
