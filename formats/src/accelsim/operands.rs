//! Which registers an instruction really uses. A line names only the first of a wide operand's.

use rustc_hash::FxHashMap;

use super::line::{MachineRegister, StaticPart};
use super::opcodes::Opcode;
use crate::trace::{Instruction, MatrixOp, MatrixType, NumberKind, OpClass, Register, RegisterRole, limits};

/// Dense ids for a kernel's registers. Id 0 is the guard, which nothing writes.
#[derive(Default)]
pub struct RegisterIds(FxHashMap<MachineRegister, u32>);

impl RegisterIds {
    /// Fills in the registers of an instruction that has all else. Constant ones carry no dependence, and are left out.
    pub fn fill(&mut self, instruction: &mut Instruction, fixed: &StaticPart) {
        let widths = Widths { opcode: Opcode(&fixed.opcode), instruction, sources: fixed.sources.len() };
        let (mut destinations, mut sources) = (Vec::new(), Vec::new());
        for (operand, &first) in fixed.destinations.iter().enumerate() {
            self.expand(first, widths.destination(), operand, false, &mut destinations);
        }
        for (position, &first) in fixed.sources.iter().enumerate() {
            let (operand, is_address) = (fixed.destinations.len() + position, widths.is_address(position));
            self.expand(first, widths.source(position), operand, is_address, &mut sources);
        }
        (instruction.destinations, instruction.sources) = (destinations, sources);
    }

    fn expand(
        &mut self,
        first: MachineRegister,
        count: u32,
        operand: usize,
        is_address: bool,
        out: &mut Vec<Register>,
    ) {
        let role = match count {
            _ if is_address => RegisterRole::Address,
            ..=1 => RegisterRole::Scalar,
            _ => RegisterRole::Element,
        };
        let count = (count.max(1) as usize).min(limits::OPERAND_REGISTERS - out.len());
        for number in (first.number..first.file.constant()).take(count) {
            let fresh = self.0.len() as u32 + 1;
            let id = *self.0.entry(MachineRegister { number, ..first }).or_insert(fresh);
            out.push(Register { id, number: number.into(), operand: operand as u8, role });
        }
    }
}

/// The 32-bit registers in each operand.
struct Widths<'a> {
    opcode: Opcode<'a>,
    instruction: &'a Instruction,
    sources: usize,
}

impl Widths<'_> {
    fn destination(&self) -> u32 {
        let opcode = self.opcode;
        match (self.instruction.matrix, opcode.mnemonic()) {
            (Some(matrix), _) => self.accumulators(matrix),
            (_, "CS2R") => 2 - u32::from(opcode.has("32")),
            (_, "F2F" | "I2F" | "I2FP" | "F2I" | "FRND") => self.conversion()[0],
            _ if self.is_double() || opcode.has("WIDE") => 2,
            (_, "LDC" | "ULDC") => opcode.stated_bytes().unwrap_or(4) / 4,
            _ => self.data(),
        }
    }

    fn source(&self, position: usize) -> u32 {
        let (opcode, is_last) = (self.opcode, position + 1 == self.sources);
        match (self.instruction.matrix, opcode.mnemonic()) {
            (Some(matrix), _) => self.matrix_source(matrix, position),
            (_, "F2F" | "I2F" | "I2FP" | "F2I" | "FRND") => self.conversion()[1],
            _ if self.is_double() || opcode.has("WIDE") && position == 2 => 2,
            _ if self.is_address(position) => 1 + u32::from(opcode.has("E") && opcode.mnemonic() != "LDGSTS"),
            // A uniform register that is added to the address comes before the data.
            _ if is_last && !matches!(self.instruction.class, OpClass::Load | OpClass::AsyncCopy) => {
                self.data()
            }
            _ => 1,
        }
    }

    fn is_address(&self, position: usize) -> bool {
        position == 0 && self.instruction.memory.is_some()
    }

    fn is_double(&self) -> bool {
        matches!(self.instruction.class, OpClass::Arithmetic(_, NumberKind::Double))
    }

    /// What an access moves for each lane.
    fn data(&self) -> u32 {
        let lane_bytes = self.instruction.memory.map_or(4, |memory| memory.lane_bytes());
        self.opcode.matrices_moved().unwrap_or(lane_bytes / 4)
    }

    /// The result's and the source's. A type that is not named has 32 bits.
    fn conversion(&self) -> [u32; 2] {
        let size = |wide: bool| 1 + u32::from(wide);
        let (float, integer) =
            (size(self.opcode.has("F64")), size(self.opcode.has("S64") || self.opcode.has("U64")));
        let mut floats = self.opcode.modifiers().filter(|it| ["F16", "BF16", "F32", "F64"].contains(it));
        match self.opcode.mnemonic() {
            "F2F" => [(); 2].map(|()| size(floats.next() == Some("F64"))),
            "F2I" => [integer, float],
            "FRND" => [float, float],
            _ => [float, integer],
        }
    }

    fn accumulators(&self, matrix: MatrixOp) -> u32 {
        // Volta does a multiply-add in steps, each of which writes two registers.
        if self.opcode.is_volta_step() { 2 } else { self.fragment(matrix.m, matrix.n, matrix.accumulator) }
    }

    fn matrix_source(&self, matrix: MatrixOp, position: usize) -> u32 {
        let MatrixOp { m, n, k, input, sparse, .. } = matrix;
        match position {
            _ if self.opcode.is_volta_step() => 2,
            _ if self.opcode.is_warpgroup_matrix() && position + 1 == self.sources => {
                self.accumulators(matrix)
            }
            // Either A or a descriptor.
            _ if self.opcode.is_warpgroup_matrix() => 4,
            0 => self.fragment(m, k >> u16::from(sparse), input),
            1 => self.fragment(k, n, input),
            2 => self.accumulators(matrix),
            _ => 1,
        }
    }

    /// One thread's share of a matrix.
    fn fragment(&self, rows: u16, columns: u16, element: MatrixType) -> u32 {
        let bits = match element {
            MatrixType::B1 => 1,
            MatrixType::I4 => 4,
            MatrixType::Fp8 | MatrixType::I8 => 8,
            MatrixType::F16 | MatrixType::Bf16 => 16,
            MatrixType::Tf32 | MatrixType::F32 | MatrixType::I32 => 32,
            MatrixType::F64 => 64,
        };
        let threads = if self.opcode.is_warpgroup_matrix() { 128 } else { 32 };
        u32::from(rows) * u32::from(columns) * bits / (32 * threads)
    }
}
