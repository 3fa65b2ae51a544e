//! Under `.target map_f64_to_f32` a double keeps its storage, but each result is rounded to single precision.

use warpreel_ptx::Type;

use crate::ir::{Kernel, Opcode};

pub(super) fn run(kernel: &mut Kernel) {
    let mapped = kernel.functions.iter_mut().filter(|function| function.target.map_f64_to_f32);
    for instruction in mapped.flat_map(|function| &mut function.instructions) {
        let computes =
            matches!(instruction.opcode, Opcode::Float(_) | Opcode::Convert(_) | Opcode::Compare(_));
        instruction.is_demoted = computes && instruction.results[0].ty == Type::F64;
    }
}
