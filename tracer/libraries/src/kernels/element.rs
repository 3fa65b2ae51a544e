//! The types of a matrix's elements, and how a kernel reads and writes them.

use std::fmt::{self, Display};

use super::ptx::{Class, Guard, Ptx, Value, emit, list};

/// The widest access.
pub(crate) const VECTOR_BYTES: u32 = 16;

/// A floating-point type in memory. Kernels compute on the 16-bit ones as singles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Element {
    F16,
    Bf16,
    F32,
    F64,
}

impl Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(["f16", "bf16", "f32", "f64"][*self as usize])
    }
}

/// A register and a constant number of bytes, in one state space.
#[derive(Clone, Copy)]
pub(super) struct Address {
    space: &'static str,
    base: Value,
    offset: u32,
}

impl Address {
    pub(super) fn global(base: Value) -> Self {
        Self { space: "global", base, offset: 0 }
    }

    pub(super) fn shared(base: Value) -> Self {
        Self { space: "shared", base, offset: 0 }
    }

    pub(super) fn plus(self, bytes: u32) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

impl Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.offset {
            0 => write!(out, "[{}]", self.base),
            offset => write!(out, "[{}+{offset}]", self.base),
        }
    }
}

impl Element {
    pub(crate) fn bytes(self) -> u32 {
        [2, 2, 4, 8][self as usize]
    }

    /// The type that sums of this one are kept in.
    pub(crate) fn wide(self) -> Self {
        if self == Self::F64 { self } else { Self::F32 }
    }

    /// PTX's name for it as a factor of a tensor core.
    pub(super) fn on_tensor_cores(self) -> String {
        if self == Self::F32 { "tf32".to_owned() } else { self.to_string() }
    }

    /// The register that holds one as it lies in memory.
    pub(super) fn class(self) -> Class {
        [Class::B16, Class::B16, Class::F32, Class::F64][self as usize]
    }

    pub(super) fn constant(self, value: f64) -> Value {
        Value::Float(self.wide().class(), value)
    }

    /// Reads neighbouring elements as they are. Where `guard` fails they are undefined.
    pub(super) fn load_raw(self, ptx: &Ptx, guard: Guard, from: Address, count: u32) -> Vec<Value> {
        let values: Vec<_> = (0..count).map(|_| ptx.register(self.class())).collect();
        for (address, vector, registers) in self.vectors(from, &values) {
            emit!(ptx, "{guard}ld.{}{vector}.{} {registers}, {address}", from.space, self.class());
        }
        values
    }

    /// Reads neighbouring elements in their wide type. Where `guard` fails they are zero.
    pub(super) fn load(self, ptx: &Ptx, guard: Guard, from: Address, count: u32) -> Vec<Value> {
        let values = self.load_raw(ptx, guard, from, count).into_iter().map(|raw| self.widen(ptx, raw));
        values
            .map(|value| guard.0.map_or(value, |read| ptx.select(read, value, self.constant(0.0))))
            .collect()
    }

    /// Writes neighbouring elements as they are.
    pub(super) fn store_raw(self, ptx: &Ptx, guard: Guard, to: Address, values: &[Value]) {
        for (address, vector, registers) in self.vectors(to, values) {
            emit!(ptx, "{guard}st.{}{vector}.{} {address}, {registers}", to.space, self.class());
        }
    }

    /// Rounds values of the wide type, and writes them side by side.
    pub(super) fn store(self, ptx: &Ptx, guard: Guard, to: Address, values: &[Value]) {
        let raw: Vec<_> = values.iter().map(|&value| self.narrow(ptx, value)).collect();
        self.store_raw(ptx, guard, to, &raw);
    }

    /// The accesses that cover `values`: each one's address, vector suffix and operand.
    fn vectors(self, start: Address, values: &[Value]) -> Vec<(Address, String, String)> {
        let parts = values.chunks((VECTOR_BYTES / self.bytes()).min(4) as usize).zip(0..);
        let access = |(part, index): (&[Value], u32)| {
            let address = start.plus(index * part.len() as u32 * self.bytes());
            match part {
                [only] => (address, String::new(), only.to_string()),
                _ => (address, format!(".v{}", part.len()), list(part)),
            }
        };
        parts.map(access).collect()
    }

    pub(super) fn widen(self, ptx: &Ptx, raw: Value) -> Value {
        match self {
            Self::F16 => ptx.op(Class::F32, "cvt.f32.f16", &[raw]),
            Self::Bf16 => {
                let wide = ptx.register(Class::F32);
                emit!(ptx, "mov.b32 {wide}, {{0, {raw}}}");
                wide
            }
            Self::F32 | Self::F64 => raw,
        }
    }

    fn narrow(self, ptx: &Ptx, value: Value) -> Value {
        match self {
            Self::F16 | Self::Bf16 => ptx.op(Class::B16, format_args!("cvt.rn.{self}.f32"), &[value]),
            Self::F32 | Self::F64 => value,
        }
    }

    /// A factor such as alpha, in the wide type. The parameter holds it, or else its address.
    pub(super) fn scalar(self, ptx: &Ptx, name: &str, on_device: bool) -> Value {
        if on_device {
            self.load(ptx, Guard::ALWAYS, Address::global(ptx.parameter(name, Class::B64)), 1)[0]
        } else {
            self.widen(ptx, ptx.parameter(name, self.class()))
        }
    }
}
