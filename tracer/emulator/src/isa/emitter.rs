//! What a family sees when it is compiled: an instruction's operands as [`Slot`]s, and ways to emit operations.
//!
//! The operations run in order on the executing lanes. A result may be the same register as a source, so write
//! it last. The lanes that do not execute hold stale values that must never reach a result.

use std::ops::RangeBounds;

use warpreel_formats::trace::{LaneMask, OpClass, Space};
use warpreel_ptx::Type;

use super::literals::Literals;
use super::special;
use crate::fault::Executed;
use crate::ir::{Instruction, Operand, Register, Value};
use crate::run::code::{Condition, Control, Pc};
use crate::run::file::RegisterFile;
use crate::run::lanes::{self, Lane, Operation, Vectors};
use crate::run::registers::{Bank, ROW_BYTES, Slot, Width};
use crate::run::{Access, Direction, Machine, Pointer};

/// Sources that a collective can have. The first rows of the scratch bank hold their values, so that
/// lanes at different instructions find each other's in the same place.
const EXCHANGE_SOURCES: u32 = 4;

/// Where temporaries start in the scratch bank.
pub(crate) const EXCHANGE_BYTES: u32 = EXCHANGE_SOURCES * 2 * ROW_BYTES;

/// Where a function's instructions and registers are.
#[derive(Clone, Copy)]
pub(crate) struct Placement<'k> {
    /// Its position among the kernel's functions.
    pub routine: u32,
    pub entry: Pc,
    pub file: &'k RegisterFile,
    pub slots: &'k [Slot],
    pub vectors: Vectors,
}

impl Placement<'_> {
    /// A register as its declared type.
    pub fn slot(&self, register: Register) -> Slot {
        self.file.find(register, |declared| self.slots[declared])
    }
}

/// What all instructions of a kernel add to.
#[derive(Default)]
pub(crate) struct Tables {
    pub literals: Literals,
    /// The accesses that remember the allocation that they last went to.
    pub sites: usize,
}

/// What one instruction has become.
pub(crate) struct Emitted {
    /// Operations that bring sources into shape.
    pub before: Vec<Operation>,
    pub body: Vec<Operation>,
    /// Operations that take results to their registers.
    pub after: Vec<Operation>,
    pub scratch_bytes: u32,
    pub control: Control,
}

/// One instruction on its way to operations.
pub(crate) struct Emitter<'k> {
    instruction: &'k Instruction,
    pc: Pc,
    placement: Placement<'k>,
    tables: &'k mut Tables,
    emitted: Emitted,
}

impl<'k> Emitter<'k> {
    pub fn new(
        instruction: &'k Instruction,
        pc: Pc,
        placement: Placement<'k>,
        tables: &'k mut Tables,
    ) -> Self {
        let (before, body, after) = Default::default();
        let emitted = Emitted { before, body, after, scratch_bytes: EXCHANGE_BYTES, control: Control::Next };
        Self { instruction, pc, placement, tables, emitted }
    }

    pub fn finish(self) -> Emitted {
        self.emitted
    }

    pub fn instruction(&self) -> &'k Instruction {
        self.instruction
    }

    pub fn pc(&self) -> Pc {
        self.pc
    }

    /// The type of the first source.
    pub fn ty(&self) -> Type {
        self.instruction.ty()
    }

    /// The type of the first result.
    pub fn result_type(&self) -> Type {
        self.instruction.results[0].ty
    }

    pub fn source_count(&self) -> usize {
        self.instruction.sources.len()
    }

    pub fn placement(&self) -> Placement<'k> {
        self.placement
    }

    pub fn vectors(&self) -> Vectors {
        self.placement.vectors
    }
}

/// Operands, by their positions in the instruction's lists. Each slot is stored as its operand's type is.
impl Emitter<'_> {
    pub fn source(&mut self, position: usize) -> Slot {
        let slot = self.read(self.instruction.sources[position]);
        if !self.meets_across_paths() {
            return slot;
        }
        assert!(position < EXCHANGE_SOURCES as usize && slot.width() != Width::Quad, "too much to exchange");
        let exchanged = Slot::new(Bank::Scratch, position as u32 * Width::Wide.bytes(), slot.ty());
        self.emitted.before.push(lanes::copy(self.vectors(), exchanged, slot));
        exchanged
    }

    pub fn sources(&mut self, positions: impl RangeBounds<usize>) -> Vec<Slot> {
        (0..self.source_count()).filter(|at| positions.contains(at)).map(|at| self.source(at)).collect()
    }

    /// `N` sources from a position on.
    pub fn sources_from<const N: usize>(&mut self, first: usize) -> [Slot; N] {
        std::array::from_fn(|index| self.source(first + index))
    }

    pub fn result(&mut self, position: usize) -> Slot {
        let operand = self.instruction.results[position];
        let Some(register) = operand.register().map(|register| self.placement.slot(register)) else {
            return self.temporary(operand.ty);
        };
        if register.width() == Width::of(operand.ty) && !self.meets_across_paths() {
            return register.retyped(operand.ty);
        }
        let result = self.temporary(operand.ty);
        self.emitted.after.push(self.resize(register, result));
        result
    }

    /// A result that the instruction may lack.
    pub fn optional_result(&mut self, position: usize) -> Option<Slot> {
        (position < self.instruction.results.len()).then(|| self.result(position))
    }

    pub fn results(&mut self) -> Vec<Slot> {
        (0..self.instruction.results.len()).map(|position| self.result(position)).collect()
    }

    /// The operands of `op d, a, ...`.
    pub fn signature<const N: usize>(&mut self) -> (Slot, [Slot; N]) {
        (self.result(0), self.sources_from(0))
    }

    /// A slot with the same bits in every lane.
    pub fn literal(&mut self, ty: Type, bits: u64) -> Slot {
        self.tables.literals.slot(ty, bits)
    }

    /// A slot for a value that lives only within this instruction.
    pub fn temporary(&mut self, ty: Type) -> Slot {
        let (end, bytes) = (self.emitted.scratch_bytes, Width::of(ty).bytes().next_multiple_of(ROW_BYTES));
        self.emitted.scratch_bytes = end.saturating_add(bytes);
        Slot::new(Bank::Scratch, end, ty)
    }

    /// An access of `bytes` a lane, at the address that is a source. It does the address's addition itself.
    pub fn access(&mut self, position: usize, space: Option<Space>, bytes: u64) -> Access {
        let pointer = match self.instruction.sources[position].value {
            Value::Literal(offset) => Pointer { base: None, offset },
            Value::Offset(base, offset) => Pointer { base: Some(self.unsigned(base)), offset },
            _ => Pointer { base: Some(self.source(position)), offset: 0 },
        };
        self.site(pointer, space, bytes)
    }

    /// Like [`Self::access`], at addresses that an earlier operation has computed.
    pub fn access_at(&mut self, addresses: Slot, space: Option<Space>, bytes: u64) -> Access {
        self.site(Pointer { base: Some(addresses), offset: 0 }, space, bytes)
    }

    fn site(&mut self, pointer: Pointer, space: Option<Space>, bytes: u64) -> Access {
        self.tables.sites += 1;
        let direction = match self.instruction.class() {
            OpClass::Store => Direction::Store,
            OpClass::Atomic | OpClass::Reduction => Direction::Atomic,
            _ => Direction::Load,
        };
        Access { pc: self.pc, site: self.tables.sites - 1, space, pointer, direction, bytes }
    }

    /// A register as it was declared, or a literal, for control flow, which reads it before any operation runs.
    pub fn in_place(&mut self, operand: Operand) -> Slot {
        match operand.register() {
            Some(register) => self.placement.slot(register),
            None => self.read(operand),
        }
    }

    /// Like [`Self::in_place`], for a predicate.
    pub fn condition(&mut self, operand: Operand) -> Condition {
        Condition { predicate: self.in_place(operand), negated: matches!(operand.value, Value::Not(_)) }
    }

    fn meets_across_paths(&self) -> bool {
        self.instruction.members.as_ref().is_some_and(|members| members.mnemonic.is_some())
    }

    fn read(&mut self, Operand { value, ty }: Operand) -> Slot {
        match value {
            Value::Literal(bits) => self.literal(ty, bits),
            Value::Sink => self.literal(ty, 0),
            Value::Register(register) if self.placement.slot(register).width() == Width::of(ty) => {
                self.placement.slot(register).retyped(ty)
            }
            Value::Register(register) => self.computed(ty, |e, to| e.resize(to, e.unsigned(register))),
            Value::Not(register) => {
                self.computed(ty, |e, to| lanes::predicates(to, [e.placement.slot(register)], |[bits]| !bits))
            }
            Value::Offset(base, offset) => self.computed(ty, |e, to| e.sum(to, e.unsigned(base), offset)),
            Value::Special(special) => self.computed(ty, |e, to| special::read(e.vectors(), special, to)),
        }
    }

    /// A temporary that an operation fills before the instruction's own.
    fn computed(&mut self, ty: Type, operation: impl FnOnce(&Self, Slot) -> Operation) -> Slot {
        let value = self.temporary(ty);
        self.emitted.before.push(operation(self, value));
        value
    }

    /// All bits of a register of up to 64, as a number.
    fn unsigned(&self, register: Register) -> Slot {
        let slot = self.placement.slot(register);
        slot.retyped(if slot.width() == Width::Narrow { Type::U32 } else { Type::U64 })
    }

    /// Adds a constant to a register, and wraps at the register's width.
    fn sum(&self, to: Slot, base: Slot, offset: u64) -> Operation {
        let (vectors, word) = (self.vectors(), offset as u32);
        match (base.width(), to.width()) {
            (Width::Narrow, Width::Narrow) => {
                lanes::map1(vectors, to, [base], move |a: u32| a.wrapping_add(word))
            }
            (Width::Narrow, _) => {
                lanes::map1(vectors, to, [base], move |a: u32| u64::from(a.wrapping_add(word)))
            }
            (_, Width::Narrow) => {
                lanes::map1(vectors, to, [base], move |a: u64| a.wrapping_add(offset) as u32)
            }
            _ => lanes::map1(vectors, to, [base], move |a: u64| a.wrapping_add(offset)),
        }
    }

    /// Copies between rows of different widths. A value grows by the sign of its type.
    fn resize(&self, to: Slot, from: Slot) -> Operation {
        let vectors = self.vectors();
        match (from.width(), to.width()) {
            (Width::Wide, Width::Narrow) => lanes::map1(vectors, to, [from], |value: u64| value as u32),
            (Width::Narrow, Width::Wide) if from.ty().is_signed() => {
                lanes::map1(vectors, to, [from], |value: i32| i64::from(value))
            }
            (Width::Narrow, Width::Wide) => lanes::map1(vectors, to, [from], |value: u32| u64::from(value)),
            _ => lanes::copy(vectors, to, from),
        }
    }
}

/// Operations. The vector loops (`unary` to `map4`) compute all 32 lanes and keep the executing ones, so
/// their functions must not panic on any bits. Mark the helpers that they call `#[inline(always)]`.
/// Each use is compiled twice and unrolled: keep them for the common forms.
impl Emitter<'_> {
    /// `op d, a`, whose operands are stored like their types in `function`.
    pub fn unary<A: Lane, D: Lane>(&mut self, function: impl Fn(A) -> D + Send + Sync + 'static) {
        let (result, sources) = self.signature();
        self.map1(result, sources, function);
    }

    /// `op d, a, b`
    pub fn binary<A: Lane, B: Lane, D: Lane>(
        &mut self,
        function: impl Fn(A, B) -> D + Send + Sync + 'static,
    ) {
        let (result, sources) = self.signature();
        self.map2(result, sources, function);
    }

    /// `op d, a, b, c`
    pub fn ternary<A: Lane, B: Lane, C: Lane, D: Lane>(
        &mut self,
        function: impl Fn(A, B, C) -> D + Send + Sync + 'static,
    ) {
        let (result, sources) = self.signature();
        self.map3(result, sources, function);
    }

    /// `op d, a, ...` as a function on one lane's bits, for forms too rare to deserve a vector loop.
    pub fn per_lane(&mut self, function: impl Fn(&[u64]) -> u64 + Send + Sync + 'static) {
        let (result, sources) = (self.result(0), self.sources(..));
        self.scalar(&[result], &sources, move |inputs, outputs| outputs[0] = function(inputs));
    }

    /// A vector loop over slots, each stored like its type in `function`.
    pub fn map1<A: Lane, D: Lane>(
        &mut self,
        destination: Slot,
        sources: [Slot; 1],
        function: impl Fn(A) -> D + Send + Sync + 'static,
    ) {
        self.push(lanes::map1(self.vectors(), destination, sources, function));
    }

    /// Like [`Self::map1`].
    pub fn map2<A: Lane, B: Lane, D: Lane>(
        &mut self,
        destination: Slot,
        sources: [Slot; 2],
        function: impl Fn(A, B) -> D + Send + Sync + 'static,
    ) {
        self.push(lanes::map2(self.vectors(), destination, sources, function));
    }

    /// Like [`Self::map1`].
    pub fn map3<A: Lane, B: Lane, C: Lane, D: Lane>(
        &mut self,
        destination: Slot,
        sources: [Slot; 3],
        function: impl Fn(A, B, C) -> D + Send + Sync + 'static,
    ) {
        self.push(lanes::map3(self.vectors(), destination, sources, function));
    }

    /// Like [`Self::map1`].
    pub fn map4<A: Lane, B: Lane, C: Lane, E: Lane, D: Lane>(
        &mut self,
        destination: Slot,
        sources: [Slot; 4],
        function: impl Fn(A, B, C, E) -> D + Send + Sync + 'static,
    ) {
        self.push(lanes::map4(self.vectors(), destination, sources, function));
    }

    /// Logic on predicates, with a bit for each lane.
    pub fn predicates<const N: usize>(
        &mut self,
        destination: Slot,
        sources: [Slot; N],
        function: impl Fn([LaneMask; N]) -> LaneMask + Send + Sync + 'static,
    ) {
        self.push(lanes::predicates(destination, sources, function));
    }

    /// Copies a slot to one that is stored the same way.
    pub fn copy(&mut self, destination: Slot, source: Slot) {
        for (to, from) in destination.parts().zip(source.parts()) {
            self.push(lanes::copy(self.vectors(), to, from));
        }
    }

    /// A pure function on one lane at a time, with up to six sources and six destinations, at no cost
    /// in compile time. It gets each source's bits zero-extended, and its results are cut to their types.
    pub fn scalar(
        &mut self,
        destinations: &[Slot],
        sources: &[Slot],
        function: impl Fn(&[u64], &mut [u64]) + Send + Sync + 'static,
    ) {
        self.push(lanes::scalar(destinations, sources, Box::new(function)));
    }

    /// Anything else: the function gets the whole warp, and its memory.
    pub fn warp(&mut self, function: impl Fn(&mut Machine<'_>) -> Executed + Send + Sync + 'static) {
        let pc = self.pc;
        self.push(Box::new(move |machine| {
            machine.pc = pc;
            function(machine)
        }));
    }

    /// Like [`Self::warp`], compiled twice as the vector loops are. `function` must be `#[inline(always)]`.
    pub fn vector_warp(&mut self, function: impl Fn(&mut Machine<'_>) -> Executed + Send + Sync + 'static) {
        self.push(self.vectors().compile(function));
    }

    /// An operation that was made elsewhere.
    pub fn push(&mut self, operation: Operation) {
        self.emitted.body.push(operation);
    }

    /// Says that a thread which repeats the instruction is waiting if the values in `watched` stay the same.
    pub fn polls(&mut self, watched: Vec<Slot>) {
        let pc = self.pc;
        self.emitted.after.push(self.vectors().compile(
            #[inline(always)]
            move |machine| {
                machine.poll(pc, &watched);
                Ok(())
            },
        ));
    }

    /// Leaves the instruction to the warp's own loop.
    pub fn control(&mut self, control: Control) {
        self.emitted.control = control;
    }
}
