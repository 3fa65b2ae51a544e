//! Finds the instructions over which each register matters, and the registers that are read before any write.

use warpreel_ptx::{ControlFlow, RegisterId};

use crate::ir::{Function, Kernel, Life, Register};

/// The most blocks that all registers of a function together may be live in: a few seconds of work.
const MAX_LIVE_BLOCKS: u64 = 1 << 28;

/// The blocks that read a register before writing it, and those that always write it.
#[derive(Clone, Default)]
struct Mentions {
    reads: Vec<u32>,
    writes: Vec<u32>,
}

pub(super) fn run(kernel: &mut Kernel) -> Result<(), String> {
    for function in &mut kernel.functions {
        (function.lives, function.uninitialized) =
            lives(function).ok_or("it has too many registers live at once")?;
    }
    Ok(())
}

fn lives(function: &Function) -> Option<(Vec<Life>, Vec<RegisterId>)> {
    let flow = function.flow();
    let (blocks, predecessors) = (flow.blocks(), flow.predecessors());
    let mut lives = vec![Life::NONE; function.registers.len()];
    let mentions = mentions(function, &flow, &mut lives);
    // Each block remembers the last register that it wrote or was visited for, which saves clearing.
    let (mut written, mut visited) = (vec![u32::MAX; blocks.len()], vec![u32::MAX; blocks.len()]);
    let (mut uninitialized, mut work) = (Vec::new(), 0);
    for ((register, life), Mentions { reads: mut pending, writes }) in (0..).zip(&mut lives).zip(mentions) {
        writes.iter().for_each(|&block| written[block as usize] = register);
        while let Some(block) = pending.pop() {
            if std::mem::replace(&mut visited[block as usize], register) == register {
                continue;
            }
            life.include(blocks[block as usize].instructions.start);
            if block == 0 {
                uninitialized.push(RegisterId(register));
            }
            for &before in &predecessors[block as usize] {
                life.include(blocks[before as usize].instructions.end - 1);
                pending.extend((written[before as usize] != register).then_some(before));
                work += 1;
            }
        }
        if work > MAX_LIVE_BLOCKS {
            return None;
        }
    }
    // The caller writes parameters before the first instruction, and reads results at any return.
    for register in function.formal_registers() {
        lives[register.index()] = Life { first: 0, last: u32::MAX, is_read: true };
        uninitialized.push(register);
    }
    Some((lives, uninitialized))
}

fn mentions(function: &Function, flow: &ControlFlow, lives: &mut [Life]) -> Vec<Mentions> {
    let mut mentions = vec![Mentions::default(); lives.len()];
    for (block, range) in (0..).zip(flow.blocks().iter().map(|block| block.instructions.clone())) {
        for index in range {
            let instruction = &function.instructions[index as usize];
            for register in instruction.reads().filter_map(Register::declared) {
                let Mentions { reads, writes } = &mut mentions[register];
                if writes.last() != Some(&block) && reads.last() != Some(&block) {
                    reads.push(block);
                }
                lives[register].include(index);
                lives[register].is_read = true;
            }
            for register in instruction.writes().filter_map(Register::declared) {
                lives[register].include(index);
                mentions[register].writes.extend(instruction.guard.is_none().then_some(block));
            }
        }
    }
    mentions
}
