//! Goes through a launch's accesses in about the order in which a GPU makes them.

use std::collections::VecDeque;

use super::recency::Recency;
use crate::trace::FootprintKind::{self, Code, Constant, Read, Written};
use crate::trace::{
    BulkKind, Detail, Instruction, OpClass, Space, Step, Trace, TraceError, TracedLaunch, WarpCursor, lanes,
};

/// This many warps take turns, an access each. One warp after another would end a loop over an array with
/// the last warp's share of it, where a GPU ends with the array's last part.
const RESIDENT_WARPS: usize = 1024;

pub fn walk(trace: &Trace, traced: &TracedLaunch, recency: &mut Recency) -> Result<(), TraceError> {
    let (reader, code) = (trace.launch_reader(traced)?, &trace.kernel(traced.launch.kernel).instructions);
    let (mut warps, mut ended) = (VecDeque::new(), Vec::<Box<WarpCursor>>::new());
    let (mut blocks, mut has_run) = (0..traced.summary.blocks, vec![false; code.len()]);
    let (mut steps, mut threads) = (0, 0);
    'turns: while steps <= traced.summary.warp_instructions {
        while warps.len() < RESIDENT_WARPS
            && let Some(number) = blocks.next()
        {
            let block = reader.block(number)?;
            for warp in 0..block.warps() {
                let mut cursor = ended.pop().unwrap_or_default();
                block.open_warp(warp, &mut cursor);
                warps.push_back(cursor);
            }
        }
        let Some(mut cursor) = warps.pop_front() else { break };
        while let Some(step) = cursor.next()? {
            (steps, threads) = (steps + 1, threads + u64::from(step.executed.count_ones()));
            has_run[step.instruction as usize] = true;
            if access(&step, &code[step.instruction as usize], recency) {
                warps.push_back(cursor);
                continue 'turns;
            }
        }
        ended.push(cursor);
    }
    for (instruction, _) in code.iter().zip(has_run).filter(|&(_, has_run)| has_run) {
        recency.touch(Code, instruction.address, instruction.address);
    }
    recency.end_launch(traced.summary.blocks);
    traced.summary.check_totals(steps, threads)
}

/// Returns whether the step reaches global memory.
fn access(step: &Step, instruction: &Instruction, recency: &mut Recency) -> bool {
    let global: &[FootprintKind] = match instruction.class {
        OpClass::BulkCopy(BulkKind::BetweenBlocks) => return false,
        OpClass::Store | OpClass::BulkCopy(BulkKind::Store) => &[Written],
        OpClass::Atomic | OpClass::Reduction | OpClass::BulkCopy(BulkKind::Reduce) => &[Read, Written],
        _ => &[Read],
    };
    let mut touch = |kinds: &[FootprintKind], (first, last): (u64, u64)| {
        kinds.iter().for_each(|&kind| recency.touch(kind, first, last));
    };
    let bytes = |address: u64, count: u32| (address, address.saturating_add(count.saturating_sub(1).into()));
    if let Detail::Bulk(copies) = step.detail {
        copies.iter().for_each(|copy| copy.rows().for_each(|row| touch(global, bytes(row, copy.row_bytes))));
        return true;
    }
    let (Some(memory), mut is_global) = (instruction.memory, false) else { return false };
    for (space, mask, addresses) in step.detail.accesses(step.executed) {
        let kinds = match space {
            Space::Global => global,
            Space::Constant | Space::Parameter => &[Constant],
            _ => continue,
        };
        is_global |= space == Space::Global;
        // Lanes that continue each other cost one lookup for each line.
        let mut places = lanes(mask).map(|lane| bytes(addresses.lane(lane), memory.lane_bytes()));
        let Some(mut run) = places.next() else { continue };
        for place in places {
            if (run.0..=run.1.saturating_add(1)).contains(&place.0) {
                run.1 = run.1.max(place.1);
            } else {
                touch(kinds, std::mem::replace(&mut run, place));
            }
        }
        touch(kinds, run);
    }
    is_global
}
