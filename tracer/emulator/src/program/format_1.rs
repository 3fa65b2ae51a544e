//! Where warpreel 0.1 kept registers, which its checkpoints hold as bare rows.
//!
//! This repeats that version's allocation. It must never change, whatever becomes of lowering.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use warpreel_formats::trace::Space;
use warpreel_ptx::{ControlFlow, Function, Parameter, Symbol, VariableId};

use crate::ir::Life;
use crate::link::Linked;
use crate::lower::{Layout, Place};
use crate::run::code::{Code, Control};
use crate::run::file::RegisterFile;
use crate::run::names::{FunctionMap, RegisterMap};
use crate::run::registers::{Slot, Width};

/// The map of a kernel whose map is now `current`.
pub(super) fn register_map(linked: &Linked, layout: &Layout, current: RegisterMap) -> Option<RegisterMap> {
    let mut counts = [0; 4];
    let functions = layout.functions.iter().map(|&function| linked.function(function));
    let allocated: Vec<_> = functions.map(|function| allocate(function, &mut counts)).collect();
    let file = RegisterFile::holding(counts)?;
    let functions = current.functions.into_iter().zip(allocated).map(|(function, allocated)| {
        let place = |((name, slot, _), (position, life)): ((_, Slot, _), _)| {
            (name, file.declared(slot.ty(), position), life)
        };
        FunctionMap {
            registers: function.registers.into_iter().zip(allocated).map(place).collect(),
            ..function
        }
    });
    Some(RegisterMap { functions: functions.collect(), file })
}

/// The checksum of rows and variables that such a checkpoint has.
pub(super) fn fingerprint(linked: &Linked, layout: &Layout, code: &Code, map: &RegisterMap) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for (position, (function, &reference)) in map.functions.iter().zip(&layout.functions).enumerate() {
        let end = map.functions.get(position + 1).map_or(code.length(), |next| next.entry);
        let calls =
            (function.entry..end).filter(|&pc| matches!(code.steps[pc as usize].control, Control::Call(_)));
        let saves = calls.flat_map(|pc| map.preserved(pc)).flat_map(|(_, slot)| slot.whole());
        let rows = function.registers.iter().map(|&(_, slot, _)| slot).chain(saves).map(Slot::offset);
        let outer = if position == 0 { linked.modules[reference.module].variables.len() } else { 0 };
        let variables =
            (0..outer as u32).map(VariableId).chain(linked.function(reference).variables.iter().copied());
        let places = variables.map(|id| match layout.place(linked, position, Symbol::Variable(id)) {
            Ok(Place::Fixed(Space::Shared | Space::Local, offset) | Place::InFrame(offset)) => offset as u32,
            _ => 0,
        });
        rows.chain(places).chain([function.entry, end]).for_each(|word| hasher.update(&word.to_le_bytes()));
    }
    hasher.finalize()
}

/// Each register's position among those of its width, and its life. `most` is raised to each width's count.
fn allocate(function: &Function, most: &mut [u32; 4]) -> Vec<(u32, Life)> {
    let mut registers: Vec<_> = lives(function).into_iter().map(|life| (0, life)).collect();
    let mut order: Vec<usize> = (0..registers.len()).collect();
    order.sort_by_key(|&register| registers[register].1.first);
    let mut widths = [(); 4].map(|()| (BinaryHeap::<Reverse<(u32, u32)>>::new(), Vec::new()));
    for register in order {
        let ((position, life), width) =
            (&mut registers[register], Width::of(function.registers[register].ty) as usize);
        let (in_use, free) = &mut widths[width];
        while let Some(&Reverse((_, ended))) = in_use.peek().filter(|ended| ended.0.0 < life.first) {
            in_use.pop();
            free.push(ended);
        }
        *position = free.pop().unwrap_or(in_use.len() as u32);
        most[width] = most[width].max(*position + 1);
        in_use.push(Reverse((life.last, *position)));
    }
    registers
}

fn lives(function: &Function) -> Vec<Life> {
    let (flow, count) = (ControlFlow::of(function), function.registers.len());
    let (blocks, predecessors) = (flow.blocks(), flow.predecessors());
    // For each register, the blocks that read it before writing it, and those that always write it.
    let (mut lives, mut reads, mut writes) =
        (vec![Life::NONE; count], vec![Vec::new(); count], vec![Vec::new(); count]);
    for (block, index) in blocks
        .iter()
        .enumerate()
        .flat_map(|(at, block)| block.instructions.clone().map(move |index| (at, index)))
    {
        let instruction = &function.instructions()[index as usize];
        let (written, sources) = instruction.operands.split_at(instruction.has_destination().into());
        let mut read = Vec::from_iter(instruction.guard.map(|guard| guard.register));
        sources.iter().for_each(|source| source.for_each_register(&mut |register| read.push(register)));
        for register in read.into_iter().map(|register| register.index()) {
            reads[register].extend((writes[register].last() != Some(&block)).then_some(block));
            lives[register].include(index);
            lives[register].is_read = true;
        }
        for operand in written {
            operand.for_each_register(&mut |register| {
                lives[register.index()].include(index);
                writes[register.index()].extend(instruction.guard.is_none().then_some(block));
            });
        }
    }
    let mut visited = vec![usize::MAX; blocks.len()];
    for (register, (life, mut pending)) in lives.iter_mut().zip(reads).enumerate() {
        while let Some(block) = pending.pop() {
            if std::mem::replace(&mut visited[block], register) == register {
                continue;
            }
            life.include(blocks[block].instructions.start);
            for before in predecessors[block].iter().map(|&before| before as usize) {
                life.include(blocks[before].instructions.end - 1);
                pending.extend(writes[register].binary_search(&before).is_err().then_some(before));
            }
        }
    }
    for formal in function.parameters.iter().chain(&function.results) {
        if let Parameter::Register(register) = *formal {
            lives[register.index()] = Life { first: 0, last: u32::MAX, is_read: true };
        }
    }
    lives
}
