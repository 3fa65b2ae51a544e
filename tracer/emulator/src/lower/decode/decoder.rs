//! What an instruction family sees: one instruction's modifiers and operands.
//!
//! A family takes the modifiers that it understands, appends the operands to the instruction's sources and
//! results, and returns its opcode. A modifier that nobody takes refuses the instruction, so none is ever
//! silently ignored.

use smallvec::SmallVec;
use warpreel_formats::trace::{LaneMask, Space};
use warpreel_ptx::{
    self as ptx, Address, Base, Immediate, RegisterId, Symbol, Target, Type, TypeKind, VariableId,
};

use super::{Scope, special};
use crate::ir::{Instruction, Members, Opcode, Operand, Register, Special, Value};
use crate::lower::layout::Place;
use crate::run::registers::Width;

/// The outcome of decoding. An error says what is wrong; the caller adds the instruction and its line.
pub(super) type Decoded<T = ()> = Result<T, String>;

/// One instruction on its way to the IR.
pub(super) struct Decoder<'k> {
    pub scope: Scope<'k>,
    instruction: &'k ptx::Instruction,
    /// Those that nobody has taken yet.
    modifiers: SmallVec<[&'k str; 8]>,
    pub results: Vec<Operand>,
    pub sources: Vec<Operand>,
    members: Option<Members>,
}

/// The instruction as a whole.
impl<'k> Decoder<'k> {
    pub fn new(scope: Scope<'k>, instruction: &'k ptx::Instruction) -> Self {
        let modifiers = instruction.modifiers().collect();
        Self { scope, instruction, modifiers, results: Vec::new(), sources: Vec::new(), members: None }
    }

    pub fn finish(self, opcode: Opcode) -> Decoded<Instruction> {
        if let Some(modifier) = self.modifiers.first() {
            return Err(format!("the modifier .{modifier} is not supported here"));
        }
        let Self { results, sources, members, .. } = self;
        Ok(Instruction { results, sources, members, ..Instruction::new(opcode) })
    }

    pub fn guard(&self) -> Option<Operand> {
        let guard = self.instruction.guard?;
        let value = if guard.negated { Value::Not } else { Value::Register };
        Some(Operand { value: value(Register::Ptx(guard.register)), ty: Type::Pred })
    }

    pub fn opcode(&self) -> &'k str {
        self.instruction.opcode()
    }

    /// The module's `.target`.
    pub fn target(&self) -> Target {
        self.scope.module.target
    }

    /// Makes the instruction wait for the lanes in its member mask, which is operand `index`. They may
    /// come to different instructions with this mnemonic, and then all execute together.
    pub fn synchronize(&mut self, index: usize) -> Decoded {
        let mask = self.word(self.operand(index)?)?;
        self.members = Some(Members { mask, mnemonic: Some(self.instruction.mnemonic.clone()) });
        Ok(())
    }

    /// Makes the instruction wait for the whole warp, as `.sync.aligned` asks.
    pub fn synchronize_warp(&mut self) {
        let mask = Operand { value: Value::Literal(LaneMask::MAX.into()), ty: Type::B32 };
        self.members = Some(Members { mask, mnemonic: None });
    }

    /// Likewise, but lanes may come to different instructions that give the same name here.
    pub fn synchronize_paths(&mut self, name: &str) {
        let mask = Operand { value: Value::Literal(LaneMask::MAX.into()), ty: Type::B32 };
        self.members = Some(Members { mask, mnemonic: Some(name.into()) });
    }
}

/// Modifiers, which are named without their dots.
impl<'k> Decoder<'k> {
    /// All that are written, taken or not.
    pub fn modifiers(&self) -> impl Iterator<Item = &'k str> + use<'k> {
        self.instruction.modifiers()
    }

    /// Takes the first modifier that `meaning` knows.
    pub fn take_with<T>(&mut self, meaning: impl Fn(&'k str) -> Option<T>) -> Option<T> {
        let (index, value) =
            self.modifiers.iter().enumerate().find_map(|(i, name)| Some((i, meaning(name)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    /// Takes a modifier if it is there.
    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    /// Takes the first modifier that is one of `names`.
    pub fn one_of(&mut self, names: &[&str]) -> Option<&'k str> {
        self.take_with(|modifier| names.contains(&modifier).then_some(modifier))
    }

    /// Takes the first modifier that `choices` names, and gives what goes with it.
    pub fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take_with(|modifier| choices.iter().find(|(name, _)| *name == modifier).map(|&(_, value)| value))
    }

    /// Takes the next type.
    pub fn ty(&mut self) -> Decoded<Type> {
        self.take_with(Type::from_name).ok_or_else(|| "a type is missing".into())
    }

    /// Takes the next type, which must be one of `allowed`.
    pub fn type_among(&mut self, allowed: &[Type]) -> Decoded<Type> {
        let ty = self.ty()?;
        if allowed.contains(&ty) { Ok(ty) } else { super::operands::unsupported(ty) }
    }

    /// Takes the modifier that names a state space, other than `.param`.
    pub fn space(&mut self) -> Option<Space> {
        self.choose(&[
            ("global", Space::Global),
            ("shared", Space::Shared),
            ("shared::cta", Space::Shared),
            ("shared::cluster", Space::Cluster),
            ("local", Space::Local),
            ("const", Space::Constant),
        ])
    }
}

/// Operands. An index counts those that are written, from 0.
impl<'k> Decoder<'k> {
    pub fn operands(&self) -> &'k [ptx::Operand] {
        &self.instruction.operands
    }

    pub fn operand(&self, index: usize) -> Decoded<&'k ptx::Operand> {
        self.operands().get(index).ok_or_else(|| format!("operand {} is missing", index + 1))
    }

    /// Fails unless the instruction has `count` operands.
    pub fn expect_operands(&self, count: usize) -> Decoded {
        match self.operands().len() {
            found if found == count => Ok(()),
            found => Err(format!("it takes {count} operands, not {found}")),
        }
    }

    /// The value of an operand that must be an integer literal.
    pub fn constant(&self, index: usize) -> Decoded<i64> {
        match *self.operand(index)? {
            ptx::Operand::Immediate(Immediate::Integer(value)) => Ok(value),
            _ => Err(format!("operand {} is not an integer literal", index + 1)),
        }
    }

    /// Appends the operands of `op d, a, ...`, which has no others.
    pub fn signature(&mut self, result: Type, types: &[Type]) -> Decoded {
        self.expect_operands(types.len() + 1)?;
        self.destination(0, result)?;
        (1..).zip(types).try_for_each(|(index, &ty)| self.source(index, ty))
    }

    /// Appends an operand to the sources.
    pub fn source(&mut self, index: usize, ty: Type) -> Decoded {
        self.read(self.operand(index)?, ty)
    }

    /// Appends an operand to the results.
    pub fn destination(&mut self, index: usize, ty: Type) -> Decoded {
        self.write(self.operand(index)?, ty)
    }

    /// Appends the elements of a vector to the sources, and counts them. A scalar is a vector of one.
    pub fn sources(&mut self, index: usize, ty: Type) -> Decoded<usize> {
        let elements = super::operands::elements(self.operand(index)?);
        elements.iter().try_for_each(|element| self.read(element, ty)).and(Ok(elements.len()))
    }

    /// Like [`Self::sources`], to the results.
    pub fn destinations(&mut self, index: usize, ty: Type) -> Decoded<usize> {
        let elements = super::operands::elements(self.operand(index)?);
        elements.iter().try_for_each(|element| self.write(element, ty)).and(Ok(elements.len()))
    }

    /// Appends a source with the same bits in every lane.
    pub fn literal(&mut self, ty: Type, bits: u64) {
        self.sources.push(Operand { value: Value::Literal(bits), ty });
    }

    /// Appends any scalar operand to the sources.
    pub fn read(&mut self, operand: &ptx::Operand, ty: Type) -> Decoded {
        let value = self.value(operand, ty)?;
        self.sources.push(Operand { value, ty });
        Ok(())
    }

    /// Appends a register or `_` to the results.
    pub fn write(&mut self, operand: &ptx::Operand, ty: Type) -> Decoded {
        let value = match *operand {
            ptx::Operand::Sink => Value::Sink,
            ptx::Operand::Register(register) | ptx::Operand::Selected { register, .. } => {
                Value::Register(self.register(register, ty)?)
            }
            _ => return Err("its destination is not a register".into()),
        };
        self.results.push(Operand { value, ty });
        Ok(())
    }

    /// Appends the 64-bit address that `[base+offset]` has in `space`; `None` is generic.
    pub fn address(&mut self, index: usize, space: Option<Space>) -> Decoded {
        let &ptx::Operand::Address(Address { base, offset }) = self.operand(index)? else {
            return Err(format!("operand {} is not an address", index + 1));
        };
        let value = match base {
            Base::Absolute => Value::Literal(offset as u64),
            Base::Register(register) => Value::Offset(self.register(register, Type::U64)?, offset as u64),
            Base::Variable(variable) => return self.variable(variable, offset, space),
        };
        self.sources.push(Operand { value, ty: Type::U64 });
        Ok(())
    }

    /// Appends the 64-bit address that a byte of a variable has in `space`.
    pub fn variable(&mut self, variable: VariableId, offset: i64, space: Option<Space>) -> Decoded {
        let place = self.scope.place(Symbol::Variable(variable))?;
        let value = match space {
            None => {
                self.address_of(place, self.scope.layout.window(place.space()).wrapping_add_signed(offset))
            }
            // Such an access means the block's own memory even without its rank.
            Some(space) if space == place.space() => address_of(place, offset as u64),
            Some(Space::Cluster) if place.space() == Space::Shared => self.address_of(place, offset as u64),
            Some(_) => return Err("the variable is in another state space".into()),
        };
        self.sources.push(Operand { value, ty: Type::U64 });
        Ok(())
    }

    /// A 32-bit operand that control flow reads, and so must need no computing.
    pub fn word(&self, operand: &ptx::Operand) -> Decoded<Operand> {
        let value = self.value(operand, Type::U32)?;
        match (value, operand) {
            (Value::Literal(_), _) => {}
            (_, &ptx::Operand::Register(register)) if Width::of(self.type_of(register)) == Width::Narrow => {}
            _ => return Err("it needs a 32-bit register or a literal".into()),
        }
        Ok(Operand { value, ty: Type::U32 })
    }

    /// The type that a register was declared with.
    pub fn type_of(&self, register: RegisterId) -> Type {
        self.scope.function[register].ty
    }

    /// What a scalar operand is as a `ty`. A symbol gives its address in its own space, which for a texture or
    /// surface reference is its handle. A selector and its sign are left to the family.
    fn value(&self, operand: &ptx::Operand, ty: Type) -> Decoded<Value> {
        let is_number = matches!(Width::of(ty), Width::Narrow | Width::Wide);
        Ok(match *operand {
            ptx::Operand::Register(register) => Value::Register(self.register(register, ty)?),
            ptx::Operand::Selected { register, .. } if self.opcode().starts_with('v') => {
                Value::Register(self.register(register, ty)?)
            }
            ptx::Operand::Not(register) if ty == Type::Pred => Value::Not(self.register(register, ty)?),
            ptx::Operand::Offset(register, offset) if is_number && ty.kind() != TypeKind::Float => {
                Value::Offset(self.register(register, ty)?, offset as u64)
            }
            ptx::Operand::Immediate(immediate) => {
                Value::Literal(immediate.bits(ty).ok_or_else(|| format!("the literal cannot be a {ty}"))?)
            }
            ptx::Operand::Special(ref name) => match special::value(name, ty)? {
                Value::Literal(offset) if name.starts_with("%reserved_smem_offset") => {
                    self.address_of(Place::Fixed(Space::Shared, offset), 0)
                }
                value => value,
            },
            ptx::Operand::Symbol(symbol, offset) if is_number => {
                self.address_of(self.scope.place(symbol)?, offset as u64)
            }
            ptx::Operand::Symbol(..) => return Err(format!("an address cannot be a {ty}")),
            _ => return Err(format!("an operand that it reads as {ty} has the wrong form")),
        })
    }

    /// An address that any block of the cluster could use.
    fn address_of(&self, place: Place, offset: u64) -> Value {
        match place {
            Place::Fixed(Space::Shared, address) if self.scope.layout.names_ranks => {
                Value::Special(Special::OwnShared(address.wrapping_add(offset)))
            }
            _ => address_of(place, offset),
        }
    }

    /// A register that can stand for a `ty`.
    fn register(&self, register: RegisterId, ty: Type) -> Decoded<Register> {
        let ptx::Register { name, ty: declared, .. } = &self.scope.function[register];
        let is_number = |ty| matches!(Width::of(ty), Width::Narrow | Width::Wide);
        if Width::of(*declared) == Width::of(ty) || (is_number(*declared) && is_number(ty)) {
            return Ok(Register::Ptx(register));
        }
        Err(format!("{name} is a {declared}, which cannot hold a {ty}"))
    }
}

fn address_of(place: Place, offset: u64) -> Value {
    match place {
        Place::Fixed(_, address) => Value::Literal(address.wrapping_add(offset)),
        Place::InFrame(address) => Value::Offset(Register::FramePointer, address.wrapping_add(offset)),
    }
}
