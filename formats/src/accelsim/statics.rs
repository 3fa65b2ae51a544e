//! Rebuilds a kernel's static instructions from the lines that ran.

use rustc_hash::FxHashMap;

use super::kernel_file::Header;
use super::line::{Line, MachineRegister, StaticPart};
use super::opcodes::{COMMIT, Opcode};
use super::operands::RegisterIds;
use crate::trace::{Group, Instruction, Kernel, MatrixOp, OpClass, Register, RegisterSource, SourceLine};

/// In an instruction's text, a result that goes to a constant register, and so nowhere.
const SINK: &str = "_";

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
    /// Returns how many instructions are new.
    pub fn learn(&mut self, line: &Line) -> Result<usize, String> {
        let (fixed, guarded) = (&line.fixed, line.mask == 0);
        let is_committing = fixed.commits == Some(true);
        if let Some(known) = self.0.get_mut(fixed) {
            known.guarded |= guarded;
            return Ok(0);
        }
        let opcode = Opcode(&fixed.opcode);
        let class = opcode.class(fixed.lane_bytes > 0 || line.has_bulk, fixed.immediates[0]);
        let class = class.ok_or_else(|| format!("unknown opcode {}", opcode.mnemonic()))?;
        self.0.insert(fixed.clone(), Known { index: 0, class, guarded });
        Ok(1 + usize::from(is_committing))
    }

    /// A multiply-add that closes a group is followed by the instruction that does so.
    pub fn index_of(&self, line: &Line) -> Option<u32> {
        self.0.get(&line.fixed).map(|known| known.index)
    }

    /// Numbers the instructions in order of address.
    pub fn build_kernel(&mut self, header: &Header) -> Kernel {
        let has = |class| self.0.values().any(|known| known.class == class);
        // One opcode waits for both kinds of copy.
        let waits_for_bulk = has(OpClass::GroupCommit(Group::Bulk)) && !has(OpClass::AsyncCommit);
        let mut entries: Vec<_> = self.0.iter_mut().collect();
        entries.sort_by_key(|(fixed, _)| *fixed);
        let (mut registers, mut instructions) = (RegisterIds::default(), Vec::new());
        for (fixed, known) in entries {
            known.index = instructions.len() as u32;
            let mut instruction = build_instruction(fixed, *known, &mut registers);
            if let (OpClass::AsyncWait(groups), true) = (known.class, waits_for_bulk) {
                instruction.class = OpClass::GroupWait(Group::BulkRead, groups);
            }
            let commit = (fixed.commits == Some(true)).then(|| Instruction {
                address: instruction.address,
                class: OpClass::GroupCommit(Group::Matrix),
                guard: instruction.guard,
                text: COMMIT.into(),
                source: instruction.source,
                ..Instruction::default()
            });
            instructions.extend([instruction].into_iter().chain(commit));
        }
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

fn build_instruction(fixed: &StaticPart, known: Known, registers: &mut RegisterIds) -> Instruction {
    let result =
        |it: &MachineRegister| if it.number < it.file.constant() { it.to_string() } else { SINK.into() };
    let names = fixed.destinations.iter().map(result).chain(fixed.sources.iter().map(ToString::to_string));
    let immediates = fixed.immediates.iter().rposition(|&it| it != 0).map_or(0, |last| last + 1);
    let operands: Vec<_> = names.chain(fixed.immediates[..immediates].iter().map(i64::to_string)).collect();
    let opcode = Opcode(&fixed.opcode);
    let (ordering, scope) = opcode.ordering(known.class);
    let mut instruction = Instruction {
        address: fixed.pc,
        class: known.class,
        guard: known.guarded.then(Register::default),
        memory: (fixed.lane_bytes > 0).then(|| opcode.memory(fixed.lane_bytes)),
        text: format!("{} {}", fixed.opcode, operands.join(", ")).trim_end().into(),
        source: (fixed.source_line > 0).then_some(SourceLine { file: 0, line: fixed.source_line }),
        ordering,
        scope,
        // With no groups to wait for, its result must be awaited as any other's is.
        matrix: opcode.matrix().map(|it| MatrixOp { warpgroup: fixed.commits.is_some(), ..it }),
        ..Instruction::default()
    };
    registers.fill(&mut instruction, fixed);
    instruction
}

/// The line that an imported instruction came from, as far as its text tells.
pub fn original(instruction: &Instruction) -> Option<StaticPart> {
    let mut words = instruction.text.split([' ', ',']).filter(|word| !word.is_empty());
    let opcode = words.next().filter(|opcode| Opcode(opcode).class(true, 0).is_some())?;
    let (mut fixed, mut immediates) = (StaticPart { opcode: opcode.into(), ..StaticPart::default() }, 0);
    for (operand, word) in words.enumerate() {
        let is_result =
            word == SINK || instruction.destinations.iter().any(|it| usize::from(it.operand) == operand);
        match MachineRegister::parse(if word == SINK { "R255" } else { word }) {
            Some(register) if is_result => fixed.destinations.push(register),
            Some(register) => fixed.sources.push(register),
            None => {
                *fixed.immediates.get_mut(immediates)? = word.parse().ok()?;
                immediates += 1;
            }
        }
    }
    Some(fixed)
}
