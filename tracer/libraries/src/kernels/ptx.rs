//! A small builder of PTX text: typed registers, integer arithmetic that folds constants, and loops.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display, Write};

/// The first line of every module that we write, by which the shim knows our kernels.
pub(crate) const SIGNATURE: &str = "// Written by warpreel's cuBLAS.";

/// Adds one instruction, written as for `format!`.
macro_rules! emit {
    ($ptx:expr, $($format:tt)*) => { $ptx.line(format!($($format)*)) };
}
pub(super) use emit;

/// What a register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Pred,
    B16,
    B32,
    B64,
    F32,
    F64,
}

impl Class {
    const ALL: [Self; 6] = [Self::Pred, Self::B16, Self::B32, Self::B64, Self::F32, Self::F64];

    fn prefix(self) -> &'static str {
        ["%p", "%h", "%r", "%rd", "%f", "%fd"][self as usize]
    }
}

impl Display for Class {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(["pred", "b16", "b32", "b64", "f32", "f64"][*self as usize])
    }
}

/// An operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value {
    Register(Class, u32),
    Integer(u32),
    Float(Class, f64),
}

impl Value {
    pub(super) fn class(self) -> Class {
        match self {
            Self::Register(class, _) | Self::Float(class, _) => class,
            Self::Integer(_) => Class::B32,
        }
    }
}

impl From<u32> for Value {
    fn from(constant: u32) -> Self {
        Self::Integer(constant)
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Register(class, index) => write!(out, "{}{index}", class.prefix()),
            Self::Integer(constant) => write!(out, "{constant}"),
            Self::Float(Class::F64, constant) => write!(out, "0d{:016X}", constant.to_bits()),
            Self::Float(_, constant) => write!(out, "0f{:08X}", (constant as f32).to_bits()),
        }
    }
}

/// The predicate that an instruction runs under, if any. It prints as the instruction's prefix.
#[derive(Clone, Copy)]
pub(super) struct Guard(pub Option<Value>);

impl Guard {
    pub(super) const ALWAYS: Self = Self(None);
}

impl From<Value> for Guard {
    fn from(predicate: Value) -> Self {
        Self(Some(predicate))
    }
}

impl Display for Guard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.map_or(Ok(()), |predicate| write!(out, "@{predicate} "))
    }
}

/// Registers in braces, as vector and matrix instructions take them.
pub(super) fn list(values: &[Value]) -> String {
    format!("{{{}}}", commas(values))
}

fn commas(values: &[Value]) -> String {
    values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")
}

/// A finished kernel.
pub(crate) struct Source {
    pub name: String,
    pub text: String,
    /// The names of its parameters, in order.
    pub parameters: Vec<String>,
    pub threads: u32,
    pub shared_bytes: u32,
}

/// What a kernel's header declares.
pub(super) struct Header {
    pub name: String,
    /// As in `sm_80`.
    pub target: String,
    pub threads: u32,
    /// How many blocks the assembler must leave registers for on one SM.
    pub resident_blocks: u32,
    pub shared_bytes: u32,
}

/// A kernel that is being written. Its methods take `&self`, so that expressions nest.
#[derive(Default)]
pub(super) struct Ptx {
    body: RefCell<String>,
    registers: [Cell<u32>; Class::ALL.len()],
    labels: Cell<u32>,
    /// Each one's name and declaration.
    parameters: RefCell<Vec<(String, String)>>,
}

impl Ptx {
    pub(super) fn line(&self, instruction: String) {
        let _infallible = writeln!(self.body.borrow_mut(), "    {instruction};");
    }

    pub(super) fn register(&self, class: Class) -> Value {
        let count = &self.registers[class as usize];
        Value::Register(class, count.replace(count.get() + 1))
    }

    /// An instruction whose result goes to a new register.
    pub(super) fn op(&self, class: Class, opcode: impl Display, operands: &[Value]) -> Value {
        let result = self.register(class);
        emit!(self, "{opcode} {result}, {}", commas(operands));
        result
    }

    /// A new register that starts as `value`, and may change.
    pub(super) fn variable(&self, value: impl Into<Value>) -> Value {
        let value = value.into();
        self.op(value.class(), format_args!("mov.{}", value.class()), &[value])
    }

    /// A special register such as `%tid.x`, or the address of a shared variable.
    pub(super) fn special(&self, name: &str) -> Value {
        let result = self.register(Class::B32);
        emit!(self, "mov.u32 {result}, {name}");
        result
    }

    /// The address of the block's shared memory.
    pub(super) fn shared(&self) -> Value {
        self.special("shared")
    }

    /// Reads a parameter, which this declares if it is new.
    pub(super) fn parameter(&self, name: &str, class: Class) -> Value {
        self.declare(name, format!(".{class} {name}"));
        let result = self.register(class);
        emit!(self, "ld.param.{class} {result}, [{name}]");
        result
    }

    /// The generic address of a parameter that holds a tensor map.
    pub(super) fn tensor_map(&self, name: &str) -> Value {
        self.declare(name, format!(".align 64 .b8 {name}[128]"));
        let address = self.register(Class::B64);
        emit!(self, "mov.b64 {address}, {name}");
        self.op(Class::B64, "cvta.param.u64", &[address])
    }

    fn declare(&self, name: &str, declaration: String) {
        let mut parameters = self.parameters.borrow_mut();
        if parameters.iter().all(|(known, _)| known != name) {
            parameters.push((name.to_owned(), declaration));
        }
    }

    pub(super) fn add(&self, left: impl Into<Value>, right: impl Into<Value>) -> Value {
        match (left.into(), right.into()) {
            (Value::Integer(left), Value::Integer(right)) => Value::Integer(left + right),
            (Value::Integer(0), other) | (other, Value::Integer(0)) => other,
            (left, right) => self.op(Class::B32, "add.s32", &[left, right]),
        }
    }

    pub(super) fn sub(&self, left: Value, right: impl Into<Value>) -> Value {
        self.op(Class::B32, "sub.s32", &[left, right.into()])
    }

    /// `value * factor + addend`
    pub(super) fn mad(&self, value: Value, factor: u32, addend: impl Into<Value>) -> Value {
        match (value, factor) {
            (Value::Integer(value), _) => self.add(value * factor, addend),
            (_, 1) => self.add(value, addend),
            _ => self.op(Class::B32, "mad.lo.s32", &[value, factor.into(), addend.into()]),
        }
    }

    /// `value / divisor % modulus`, for two powers of two.
    pub(super) fn field(&self, value: Value, divisor: u32, modulus: u32) -> Value {
        debug_assert!(divisor.is_power_of_two() && modulus.is_power_of_two());
        match (divisor, modulus) {
            (_, 1) => Value::Integer(0),
            (1, _) => self.op(Class::B32, "and.b32", &[value, (modulus - 1).into()]),
            _ => self.op(Class::B32, "bfe.u32", &[value, divisor.ilog2().into(), modulus.ilog2().into()]),
        }
    }

    pub(super) fn min(&self, left: Value, right: impl Into<Value>) -> Value {
        self.op(Class::B32, "min.s32", &[left, right.into()])
    }

    /// Compares 32-bit integers; `relation` is as in `lt`.
    pub(super) fn test(&self, left: Value, relation: &str, right: impl Into<Value>) -> Value {
        self.op(Class::Pred, format_args!("setp.{relation}.s32"), &[left, right.into()])
    }

    pub(super) fn select(&self, predicate: Value, then: Value, otherwise: Value) -> Value {
        self.op(then.class(), format_args!("selp.{}", then.class()), &[then, otherwise, predicate])
    }

    /// A 32-bit index times a 64-bit stride, plus a 64-bit `base`.
    pub(super) fn offset(&self, base: impl Into<Value>, index: impl Into<Value>, stride: Value) -> Value {
        let index = match index.into() {
            constant @ Value::Integer(_) => constant,
            index => self.op(Class::B64, "cvt.s64.s32", &[index]),
        };
        self.op(Class::B64, "mad.lo.s64", &[index, stride, base.into()])
    }

    /// Adds to an integer variable.
    pub(super) fn advance(&self, variable: Value, by: impl Into<Value>) {
        let bits = if variable.class() == Class::B64 { 64 } else { 32 };
        emit!(self, "add.s{bits} {variable}, {variable}, {}", by.into());
    }

    pub(super) fn assign(&self, variable: Value, value: Value) {
        emit!(self, "mov.{} {variable}, {value}", variable.class());
    }

    /// Floating-point arithmetic in the type of the first operand; `opcode` is as in `fma.rn`.
    pub(super) fn float(&self, opcode: &str, operands: &[Value]) -> Value {
        let class = operands[0].class();
        self.op(class, format_args!("{opcode}.{class}"), operands)
    }

    /// Compares floats; `relation` is as in `neu`.
    pub(super) fn test_float(&self, left: Value, relation: &str, right: Value) -> Value {
        self.op(Class::Pred, format_args!("setp.{relation}.{}", left.class()), &[left, right])
    }

    /// `sum += left * right`
    pub(super) fn accumulate(&self, sum: Value, left: Value, right: Value) {
        emit!(self, "fma.rn.{} {sum}, {left}, {right}, {sum}", sum.class());
    }

    fn label(&self) -> String {
        format!("$L{}", self.labels.replace(self.labels.get() + 1))
    }

    fn place(&self, label: &str) {
        let _infallible = writeln!(self.body.borrow_mut(), "{label}:");
    }

    pub(super) fn when(&self, predicate: Value, body: impl FnOnce()) {
        let end = self.label();
        emit!(self, "@!{predicate} bra {end}");
        body();
        self.place(&end);
    }

    /// Runs `body`, and again for as long as the predicate that it returns holds.
    pub(super) fn repeat(&self, body: impl FnOnce() -> Value) {
        let start = self.label();
        self.place(&start);
        emit!(self, "@{} bra {start}", body());
    }

    pub(super) fn finish(self, header: Header) -> Source {
        let Header { name, target, threads, resident_blocks, shared_bytes } = header;
        let (parameters, declarations): (Vec<_>, Vec<_>) = self.parameters.into_inner().into_iter().unzip();
        let registers = Class::ALL.map(|class| match self.registers[class as usize].get() {
            0 => String::new(),
            count => format!("    .reg .{class} {}<{count}>;\n", class.prefix()),
        });
        let text = format!(
            "{SIGNATURE}\n.version 8.0\n.target {target}\n.address_size 64\n\n\
             .extern .shared .align 1024 .b8 shared[];\n\n\
             .visible .entry {name}(\n    .param {}\n)\n.maxntid {threads}, 1, 1\n.minnctapersm {resident_blocks}\n\
             {{\n{}{}    ret;\n}}\n",
            declarations.join(",\n    .param "),
            registers.concat(),
            self.body.into_inner(),
        );
        Source { name, text, parameters, threads, shared_bytes }
    }
}
