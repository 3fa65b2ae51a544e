//! Rebuilds a kernel's static instructions from the lines that ran.

use rustc_hash::FxHashMap;

use super::kernel_file::Header;
use super::line::{Line, StaticPart};
use super::opcodes::Opcode;
use crate::trace::{Instruction, Kernel, OpClass, Register, RegisterRole, RegisterSource, SourceLine};

/// What the lines have shown of one instruction.
#[derive(Clone, Copy)]
struct Known {
    /// Its place in the kernel, once that is built.
    index: u32,
    class: OpClass,
    /// Lines name no guard, but one with an empty mask had one.
    guarded: bool,
}

/// The instructions of one kernel. A PC alone does not tell them apart: it starts anew in each function.
#[derive(Default)]
pub struct Statics(FxHashMap<StaticPart, Known>);

impl Statics {
    /// Returns whether the instruction is new.
    pub fn learn(&mut self, line: &Line) -> Result<bool, String> {
        let (fixed, guarded) = (&line.fixed, line.mask == 0);
        if let Some(known) = self.0.get_mut(fixed) {
            known.guarded |= guarded;
            return Ok(false);
        }
        let opcode = Opcode(&fixed.opcode);
        let class = opcode.class(fixed.lane_bytes > 0, fixed.immediate);
        let class = class.ok_or_else(|| format!("unknown opcode {}", opcode.mnemonic()))?;
        self.0.insert(fixed.clone(), Known { index: 0, class, guarded });
        Ok(true)
    }

    pub fn index_of(&self, line: &Line) -> Option<u32> {
        self.0.get(&line.fixed).map(|known| known.index)
    }

    /// Numbers the instructions in order of address.
    pub fn build_kernel(&mut self, header: &Header) -> Kernel {
        let mut entries: Vec<_> = self.0.iter_mut().collect();
        entries.sort_by_key(|(fixed, _)| *fixed);
        let mut registers = RegisterIds::default();
        let instructions: Vec<_> = (0..)
            .zip(entries)
            .map(|(index, (fixed, known))| {
                known.index = index;
                build_instruction(fixed, *known, &mut registers)
            })
            .collect();
        let has_lines = instructions.iter().any(|instruction| instruction.source.is_some());
        Kernel {
            name: header.name.clone(),
            registers_per_thread: header.registers,
            register_source: RegisterSource::Imported,
            source_files: Vec::from_iter(has_lines.then(|| "source".into())),
            instructions,
            ..Kernel::default()
        }
    }
}

/// Dense ids for register numbers. Id 0 is the guard, which nothing writes.
#[derive(Default)]
struct RegisterIds(FxHashMap<u8, u32>);

impl RegisterIds {
    fn operands(&mut self, numbers: &[u8], first_operand: usize) -> Vec<Register> {
        let register = |(operand, &number): (usize, &u8)| {
            let fresh = self.0.len() as u32 + 1;
            let id = *self.0.entry(number).or_insert(fresh);
            Register { id, number: number.into(), operand: operand as u8, role: RegisterRole::Scalar }
        };
        (first_operand..).zip(numbers).map(register).collect()
    }
}

fn build_instruction(fixed: &StaticPart, known: Known, registers: &mut RegisterIds) -> Instruction {
    let names = fixed.destinations.iter().chain(&fixed.sources).map(|number| format!("R{number}"));
    let operands: Vec<_> = names.chain((fixed.immediate != 0).then(|| fixed.immediate.to_string())).collect();
    Instruction {
        address: fixed.pc,
        class: known.class,
        guard: known.guarded.then(Register::default),
        destinations: registers.operands(&fixed.destinations, 0),
        sources: registers.operands(&fixed.sources, fixed.destinations.len()),
        memory: (fixed.lane_bytes > 0).then(|| Opcode(&fixed.opcode).memory(fixed.lane_bytes)),
        text: format!("{} {}", fixed.opcode, operands.join(", ")).trim_end().into(),
        source: (fixed.source_line > 0).then_some(SourceLine { file: 0, line: fixed.source_line }),
        ..Instruction::default()
    }
}

/// The opcode and the immediate in the text of an imported instruction.
pub fn parse_text(text: &str) -> Option<(&str, i64)> {
    let mut words = text.split_ascii_whitespace();
    let opcode = words.next().filter(|opcode| Opcode(opcode).class(true, 0).is_some())?;
    Some((opcode, words.last().and_then(|word| word.parse().ok()).unwrap_or(0)))
}
