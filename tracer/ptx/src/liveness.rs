//! An estimate of machine registers from the PTX registers that are live at once.

use crate::flow::predecessors;
use crate::{ControlFlow, Function, Parameter, Type};

/// Block visits after which the search gives up and counts every remaining register as always live.
const WORK_LIMIT: usize = 20_000_000;

/// What machine code needs beside the program's values: the stack pointer and a temporary.
const RESERVED: u32 = 2;

/// The most registers that a thread can have.
const MOST: u32 = 255;

/// Estimates the 32-bit registers that a thread of `function` needs, leaving out what it calls.
pub fn estimate_registers(function: &Function) -> u32 {
    let limit = function.bounds.max_registers.unwrap_or(MOST).clamp(1, MOST);
    (peak_live_words(function).saturating_add(RESERVED)).min(limit)
}

/// A register's appearance in an instruction.
#[derive(Clone, Copy)]
struct Mention {
    block: usize,
    instruction: usize,
    /// Whether the old value is needed: it is read, or overwritten only on some lanes.
    reads: bool,
}

fn peak_live_words(function: &Function) -> u32 {
    let flow = ControlFlow::of(function);
    let blocks = flow.blocks();
    let predecessors = predecessors(blocks);
    // The change in live words before each instruction.
    let mut changes = vec![0i64; function.instructions().len() + 2];
    // Each holds the last register that was live at the end of the block, or that the block defines.
    let mut live_out = vec![usize::MAX; blocks.len() + 1];
    let mut defined = vec![(usize::MAX, 0); blocks.len() + 1];
    let mut work = 0;
    for (register, mentions) in mentions(function, &flow).iter().enumerate() {
        let ty = function.registers[register].ty;
        let words = if ty == Type::Pred { 0 } else { i64::from(ty.bits().div_ceil(32)) };
        if words == 0 || work > WORK_LIMIT {
            changes[0] += words;
            continue;
        }
        let mut spans = Vec::new();
        let mut live_in = Vec::new();
        for mention in mentions {
            if !mention.reads {
                defined[mention.block] = (register, mention.instruction + 1);
            } else if defined[mention.block].0 == register {
                spans.push((defined[mention.block].1, mention.instruction + 1));
            } else {
                let start =
                    blocks.get(mention.block).map_or(mention.instruction, |b| b.instructions.start as usize);
                spans.push((start, mention.instruction + 1));
                live_in.push(mention.block);
            }
        }
        live_in.dedup();
        while let Some(block) = live_in.pop() {
            work += predecessors[block].len();
            for earlier in predecessors[block].iter().map(|&earlier| earlier as usize) {
                if std::mem::replace(&mut live_out[earlier], register) != register {
                    let range = &blocks[earlier].instructions;
                    if defined[earlier].0 == register {
                        spans.push((defined[earlier].1, range.end as usize));
                    } else {
                        spans.push((range.start as usize, range.end as usize));
                        live_in.push(earlier);
                    }
                }
            }
        }
        add_union(&mut changes, spans, words);
    }
    let totals = changes.iter().scan(0, |live, change| {
        *live += change;
        Some(*live)
    });
    totals.max().and_then(|peak| peak.try_into().ok()).unwrap_or(u32::MAX)
}

/// Counts `words` once wherever any of the spans lies.
fn add_union(changes: &mut [i64], mut spans: Vec<(usize, usize)>, words: i64) {
    spans.sort_unstable();
    let mut covered = 0;
    for (start, end) in spans {
        if end > covered {
            changes[start.max(covered)] += words;
            changes[end] -= words;
            covered = end;
        }
    }
}

/// Each register's mentions in the order of the text, an instruction's reads before its writes.
fn mentions(function: &Function, flow: &ControlFlow) -> Vec<Vec<Mention>> {
    let body = function.instructions();
    let mut mentions = vec![Vec::new(); function.registers.len()];
    for (block, range) in flow.blocks().iter().map(|block| block.instructions.clone()).enumerate() {
        for index in range.map(|index| index as usize) {
            let instruction = &body[index];
            let (written, read) = instruction.operands.split_at(usize::from(instruction.has_destination()));
            for (operands, reads) in [(read, true), (written, false)] {
                for operand in operands {
                    operand.for_each_register(&mut |register| {
                        let list: &mut Vec<Mention> = &mut mentions[register.index()];
                        // A guarded write keeps the old value, if there is one to keep, and `wgmma` adds to it.
                        let keeps = instruction.guard.is_some() || instruction.opcode() == "wgmma";
                        let reads = reads || (keeps && !list.is_empty());
                        list.push(Mention { block, instruction: index, reads });
                    });
                }
            }
        }
    }
    for result in &function.results {
        if let Parameter::Register(register) = result {
            let at_exit = Mention { block: flow.blocks().len(), instruction: body.len(), reads: true };
            mentions[register.index()].push(at_exit);
        }
    }
    mentions
}
