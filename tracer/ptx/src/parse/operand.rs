//! The operands of an instruction.

use super::lexer::{Kind, Token};
use super::scope::{Binding, Registers, split_number};
use super::{Parsed, Parser, special};
use crate::{
    Address, Base, Guard, Image, Immediate, Operand, ParseError, Register, RegisterId, Symbol, Type, TypeKind,
};

impl<'a> Parser<'a> {
    /// What follows `@`.
    pub(super) fn guard(&mut self) -> Parsed<Guard> {
        let negated = self.eat("!");
        Ok(Guard { register: self.predicate()?, negated })
    }

    /// Everything after the mnemonic, with the semicolon.
    pub(super) fn operands(&mut self, opcode: &str) -> Parsed<Vec<Operand>> {
        if opcode == "call" {
            return self.call_operands();
        }
        let takes_address = matches!(opcode, "mov" | "cvta");
        let at = self.token;
        let operands = self.list(";", |parser| parser.operand(takes_address))?;
        match (opcode, &operands[..]) {
            ("bra", [Operand::Label(_)]) | ("brx", [_, Operand::List(_)]) => Ok(operands),
            ("bra", _) => Err(self.error(at, "`bra` takes one label")),
            ("brx", _) => {
                Err(self.error(at, "`brx.idx` takes an index and the name of a .branchtargets list"))
            }
            _ => Ok(operands),
        }
    }

    fn call_operands(&mut self) -> Parsed<Vec<Operand>> {
        let mut results = Vec::new();
        if self.eat("(") {
            results = self.call_list()?;
            self.expect(",")?;
        }
        let at = self.token;
        let callee = self.scalar()?;
        if !matches!(callee, Operand::Register(_) | Operand::Symbol(Symbol::Function(_), 0)) {
            return Err(self.error(at, format!("`{:.80}` is not a declared function or a register", at.text)));
        }
        let mut arguments = Vec::new();
        while self.eat(",") {
            if self.eat("(") {
                arguments = self.call_list()?;
            } else {
                self.take(Kind::Word, "arguments, or the name of a prototype")?;
            }
        }
        self.expect(";")?;
        Ok(vec![Operand::List(results), callee, Operand::List(arguments)])
    }

    /// A vector is passed as its elements, as a vector parameter takes them.
    fn call_list(&mut self) -> Parsed<Vec<Operand>> {
        Ok(self.list(")", Self::elements)?.into_iter().flatten().collect())
    }

    fn operand(&mut self, takes_address: bool) -> Parsed<Operand> {
        if self.eat("[") {
            return self.bracketed();
        }
        let operand = self.value()?;
        if let Operand::Symbol(Symbol::Variable(variable), 0) = operand
            && self.eat("[")
        {
            let offset = self.integer()?.wrapping_mul(self.module[variable].ty.bytes().into());
            self.expect("]")?;
            return Ok(match takes_address {
                true => Operand::Symbol(Symbol::Variable(variable), offset),
                false => Operand::Address(Address { base: Base::Variable(variable), offset }),
            });
        }
        Ok(if self.eat("|") { Operand::Pair(Box::new([operand, self.scalar()?])) } else { operand })
    }

    fn value(&mut self) -> Parsed<Operand> {
        if self.eat("{") { self.list("}", Self::sum).map(Operand::Vector) } else { self.sum() }
    }

    /// A scalar, or a register plus a constant.
    fn sum(&mut self) -> Parsed<Operand> {
        Ok(match self.scalar()? {
            Operand::Register(register) if self.token.text == "+" => {
                Operand::Offset(register, self.offset()?)
            }
            scalar => scalar,
        })
    }

    fn elements(&mut self) -> Parsed<Vec<Operand>> {
        Ok(match self.value()? {
            Operand::Vector(elements) => elements,
            scalar => vec![scalar],
        })
    }

    /// What follows `[`.
    fn bracketed(&mut self) -> Parsed<Operand> {
        let at = self.token;
        let first = self.scalar()?;
        if self.eat(",") {
            let mut image = Image { handle: first, sampler: None, coordinates: self.elements()? };
            if self.eat(",") {
                image.sampler = image.coordinates.pop();
                image.coordinates = self.elements()?;
            }
            return self.expect("]").map(|()| Operand::Image(Box::new(image)));
        }
        let (base, offset) = match first {
            Operand::Register(register) => (Base::Register(register), self.offset()?),
            Operand::Symbol(Symbol::Variable(variable), offset) => (Base::Variable(variable), offset),
            Operand::Immediate(Immediate::Integer(address)) => (Base::Absolute, address),
            Operand::Label(_) => return Err(self.undeclared(at)),
            _ => return Err(self.error(at, "an address starts with a register, a variable or an integer")),
        };
        self.expect("]")?;
        // `.unified` promises something about the address, and changes nothing.
        self.eat(".unified");
        Ok(Operand::Address(Address { base, offset }))
    }

    /// An operand with no brackets or braces of its own.
    fn scalar(&mut self) -> Parsed<Operand> {
        let is_name = |token: Token| token.kind == Kind::Word && token.text != "WARP_SZ";
        if is_name(self.token) {
            return self.named();
        }
        if !matches!(self.token.text, "!" | "-") || !is_name(self.lexer.clone().next()) {
            return self.constant().map(Operand::Immediate);
        }
        let sign = self.advance();
        if sign.text == "!" {
            return self.predicate().map(Operand::Not);
        }
        match self.named()? {
            Operand::Register(register) => {
                Ok(Operand::Selected { register, negated: true, selector: self.intern("") })
            }
            Operand::Selected { register, selector, .. } => {
                Ok(Operand::Selected { register, negated: true, selector })
            }
            _ => Err(self.error(sign, "only a register or a number can be negated")),
        }
    }

    fn predicate(&mut self) -> Parsed<RegisterId> {
        let at = self.token;
        match self.named()? {
            Operand::Register(register) if self.body.function[register].ty == Type::Pred => Ok(register),
            Operand::Label(_) => Err(self.undeclared(at)),
            _ => Err(self.error(at, "expected a .pred register")),
        }
    }

    fn named(&mut self) -> Parsed<Operand> {
        let word = self.take(Kind::Word, "a name")?;
        let (name, suffix) = word.text.split_once('.').unwrap_or((word.text, ""));
        match self.scopes.find(name) {
            Some((Binding::Registers(registers), index)) => {
                self.register(word, name, suffix, registers, index)
            }
            Some((Binding::Symbol(symbol), _)) if suffix.is_empty() => {
                Ok(Operand::Symbol(symbol, self.offset()?))
            }
            Some((Binding::Targets(list), _)) => {
                self.expand((self.body.target_lists[list].len() * size_of::<Operand>()) as u64)?;
                Ok(Operand::List(self.body.target_lists[list].iter().copied().map(Operand::Label).collect()))
            }
            None if special::is_vector(name) => Ok(match suffix {
                "x" | "y" | "z" => Operand::Special(self.intern(word.text)),
                "w" => Operand::Immediate(Immediate::Integer(0)),
                _ => {
                    let axes =
                        ["x", "y", "z"].map(|axis| Operand::Special(self.intern(&format!("{name}.{axis}"))));
                    Operand::Vector(
                        axes.into_iter().chain([Operand::Immediate(Immediate::Integer(0))]).collect(),
                    )
                }
            }),
            None if special::is_scalar(word.text) => Ok(Operand::Special(self.intern(word.text))),
            None if word.text == "_" => Ok(Operand::Sink),
            _ => Ok(Operand::Label(self.body.use_label(word.text.into(), word))),
        }
    }

    fn register(
        &mut self,
        word: Token,
        name: &str,
        suffix: &str,
        registers: Registers,
        index: u32,
    ) -> Parsed<Operand> {
        if registers.ty.kind() == TypeKind::Opaque {
            return Err(self.error(word, "a register cannot have an opaque type"));
        }
        let mut element = |element| self.register_id(name, registers, index, element);
        if registers.vector_length == 1 {
            let register = element(0);
            return Ok(match suffix {
                "" => Operand::Register(register),
                _ => Operand::Selected { register, negated: false, selector: self.intern(suffix) },
            });
        }
        if suffix.is_empty() {
            return Ok(Operand::Vector(
                (0..registers.vector_length).map(element).map(Operand::Register).collect(),
            ));
        }
        let position = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|&axis| axis == suffix);
        match position.map(|position| position as u32 % 4).filter(|&n| n < registers.vector_length) {
            Some(n) => Ok(Operand::Register(element(n))),
            None => Err(self.error(word, "this vector has no such element")),
        }
    }

    /// The id of a declared register, which it gets on first use.
    pub(super) fn register_id(
        &mut self,
        name: &str,
        registers: Registers,
        index: u32,
        element: u32,
    ) -> RegisterId {
        let table = &mut self.body.function.registers;
        *self.body.register_ids.entry((registers.declared_at, index, element)).or_insert_with(|| {
            let number = split_number(name).1.parse().unwrap_or(0);
            table.push(Register { name: name.to_owned(), ty: registers.ty, number });
            RegisterId(table.len() as u32 - 1)
        })
    }

    pub(super) fn undeclared(&self, name: Token) -> Box<ParseError> {
        self.error(name, format!("`{:.80}` is not declared", name.text))
    }
}

/// Calls `visit` on every operand that has no others inside it.
pub(super) fn for_each_leaf(operand: &mut Operand, visit: &mut impl FnMut(&mut Operand)) {
    match operand {
        Operand::Vector(parts) | Operand::List(parts) => {
            parts.iter_mut().for_each(|part| for_each_leaf(part, visit))
        }
        Operand::Pair(parts) => parts.iter_mut().for_each(|part| for_each_leaf(part, visit)),
        Operand::Image(image) => {
            let Image { handle, sampler, coordinates } = &mut **image;
            [handle]
                .into_iter()
                .chain(sampler)
                .chain(coordinates)
                .for_each(|part| for_each_leaf(part, visit));
        }
        leaf => visit(leaf),
    }
}
