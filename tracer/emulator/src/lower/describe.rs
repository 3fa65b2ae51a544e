//! Describes a kernel for the trace, which names registers and operands as the text does.

use std::path::Path;

use warpreel_formats::trace::{self, Register, RegisterRole, SourceLine};
use warpreel_ptx::{Function, Instruction, Module, Operand, RegisterId};

use super::layout::Layout;
use crate::ir;
use crate::link::{INSTRUCTION_BYTES, Linked};

pub(super) fn run(kernel: &ir::Kernel, linked: &Linked, layout: &Layout) -> trace::Kernel {
    let mut description = trace::Kernel { name: kernel.functions[0].name.clone(), ..Default::default() };
    let mut first_register = 0;
    for (decoded, &reference) in kernel.functions.iter().zip(&layout.functions) {
        let function = linked.function(reference);
        let describer = Describer { module: &linked.modules[reference.module], function, first_register };
        for (index, instruction) in decoded.instructions.iter().enumerate() {
            let written = match function.instructions().get(index) {
                Some(written) => describer.describe(written, &mut description.source_files),
                None => describer.implied_return(),
            };
            description.instructions.push(trace::Instruction {
                address: linked.code_address(reference) + index as u64 * INSTRUCTION_BYTES,
                class: instruction.class(),
                memory: instruction.access(),
                ..written
            });
        }
        first_register += function.registers.len() as u32;
    }
    description
}

/// Describes the instructions of one function.
struct Describer<'k> {
    module: &'k Module,
    function: &'k Function,
    /// The trace's id of the function's first register.
    first_register: u32,
}

impl Describer<'_> {
    /// Everything but the address, the class and the memory access.
    fn describe(&self, instruction: &Instruction, source_files: &mut Vec<String>) -> trace::Instruction {
        let mut described = trace::Instruction {
            guard: instruction.guard.map(|guard| self.register(guard.register, 0, RegisterRole::Scalar)),
            text: self.module.text_of(instruction),
            ptx_line: instruction.line,
            source: self.source_line(instruction, source_files),
            ..Default::default()
        };
        for (index, operand) in instruction.operands.iter().enumerate() {
            let is_written = index == 0 && instruction.has_destination();
            let registers = if is_written { &mut described.destinations } else { &mut described.sources };
            let role = match operand {
                Operand::Address(_) => RegisterRole::Address,
                Operand::Vector(_) | Operand::Image(_) | Operand::List(_) => RegisterRole::Element,
                _ => RegisterRole::Scalar,
            };
            operand.for_each_register(&mut |register| registers.push(self.register(register, index, role)));
        }
        described
    }

    fn implied_return(&self) -> trace::Instruction {
        let ptx_line = self.function.instructions().last().map_or(self.function.line, |last| last.line);
        trace::Instruction { text: "ret;".into(), ptx_line, ..Default::default() }
    }

    fn register(&self, register: RegisterId, operand: usize, role: RegisterRole) -> Register {
        let operand = u8::try_from(operand).unwrap_or(u8::MAX);
        Register {
            id: self.first_register + register.0,
            number: self.function[register].number,
            operand,
            role,
        }
    }

    fn source_line(&self, instruction: &Instruction, source_files: &mut Vec<String>) -> Option<SourceLine> {
        let location = instruction.location.filter(|location| location.line > 0)?;
        let name = Path::new(self.module.files.get(&location.file)?).file_name()?.to_str()?;
        let file = source_files.iter().position(|known| known == name).unwrap_or_else(|| {
            source_files.push(name.to_owned());
            source_files.len() - 1
        });
        Some(SourceLine { file: file as u32, line: location.line })
    }
}
