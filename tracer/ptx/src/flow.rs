//! Basic blocks, and the immediate post-dominators at which diverged lanes meet again.

use std::ops::Range;

use crate::{Function, Instruction, Operand};

/// The control-flow graph of one function.
#[derive(Clone, Debug)]
pub struct ControlFlow {
    blocks: Vec<Block>,
    block_of: Vec<u32>,
}

/// A run of instructions that is entered only at its first and left only after its last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its instructions, as indices into the body.
    pub instructions: Range<u32>,
    /// The blocks that can follow. The number of blocks stands for leaving the function.
    pub successors: Vec<u32>,
    /// The nearest block on every path from here out of the function, if there is one. Paths that can
    /// only trap or loop for ever do not count, unless there are no others.
    pub post_dominator: Option<u32>,
}

/// An instruction that ends its block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The instructions that it may jump to.
    pub targets: Vec<u32>,
    /// Whether it leaves the function.
    pub leaves: bool,
    /// Whether threads may also go on to the next instruction.
    pub is_conditional: bool,
}

impl ControlFlow {
    /// Analyses a function in time close to linear. A call does not end a block.
    pub fn of(function: &Function) -> Self {
        Self::new(function.instructions().len(), |index| transfer(&function.instructions()[index]))
    }

    /// Analyses `length` instructions in any form, given what each does to the flow.
    pub fn new(length: usize, transfer: impl Fn(usize) -> Option<Transfer>) -> Self {
        let mut starts = vec![false; length + 1];
        starts[0] = true;
        starts[length] = true;
        for (index, transfer) in (0..length).filter_map(|index| Some((index, transfer(index)?))) {
            starts[index + 1] = true;
            transfer.targets.iter().for_each(|&target| starts[target as usize] = true);
        }
        let bounds: Vec<u32> = (0..=length as u32).filter(|&index| starts[index as usize]).collect();
        let mut block_of = Vec::with_capacity(length + 1);
        for (block, range) in bounds.windows(2).enumerate() {
            block_of.resize(range[1] as usize, block as u32);
        }
        let exit = bounds.len() as u32 - 1;
        block_of.push(exit);

        let block = |range: &[u32]| {
            let Transfer { targets, leaves, is_conditional } = transfer(range[1] as usize - 1)
                .unwrap_or(Transfer { targets: Vec::new(), leaves: false, is_conditional: true });
            let mut successors: Vec<u32> = targets.iter().map(|&target| block_of[target as usize]).collect();
            if leaves {
                successors.push(exit);
            }
            if is_conditional {
                successors.push(block_of[range[1] as usize]);
            }
            successors.sort_unstable();
            successors.dedup();
            Block { instructions: range[0]..range[1], successors, post_dominator: None }
        };
        let mut blocks: Vec<Block> = bounds.windows(2).map(block).collect();
        let dominators = crate::dominators::post_dominators(&blocks);
        for (block, dominator) in blocks.iter_mut().zip(dominators) {
            block.post_dominator = dominator.filter(|&dominator| dominator != exit);
        }
        Self { blocks, block_of }
    }

    /// The blocks in the order of the text.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// For each block, and then for the exit, the blocks that lead to it.
    pub fn predecessors(&self) -> Vec<Vec<u32>> {
        predecessors(&self.blocks)
    }

    /// The instruction at which lanes that part at `branch` meet again. `None` if they meet only by leaving
    /// the function.
    pub fn reconvergence(&self, branch: usize) -> Option<u32> {
        let dominator = self.blocks[self.block_of[branch] as usize].post_dominator?;
        Some(self.blocks[dominator as usize].instructions.start)
    }
}

fn transfer(instruction: &Instruction) -> Option<Transfer> {
    let label = |operand: &Operand| match *operand {
        Operand::Label(target) => Some(target),
        _ => None,
    };
    let operands = instruction.operands.iter().flat_map(|operand| operand.parts().chain([operand]));
    matches!(instruction.opcode(), "bra" | "brx" | "ret" | "exit" | "trap").then(|| Transfer {
        targets: operands.filter_map(label).collect(),
        leaves: matches!(instruction.opcode(), "ret" | "exit"),
        is_conditional: instruction.guard.is_some(),
    })
}

/// For each block, and then for the exit, the blocks that lead to it.
pub(crate) fn predecessors(blocks: &[Block]) -> Vec<Vec<u32>> {
    let mut predecessors = vec![Vec::new(); blocks.len() + 1];
    for (index, block) in blocks.iter().enumerate() {
        block.successors.iter().for_each(|&successor| predecessors[successor as usize].push(index as u32));
    }
    predecessors
}
