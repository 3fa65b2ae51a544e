//! Register allocation: PTX registers whose lives do not overlap share a row.
//!
//! A compiler names thousands of registers, of which a few dozen are live at once. Sharing keeps a warp's
//! registers in the host's first-level cache. It is exact for each thread, since a write touches only the
//! lanes that execute it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::ir::{Function, Kernel};
use crate::run::file::RegisterFile;
use crate::run::registers::{Slot, Width};

/// Where a kernel's registers are.
pub(super) struct Rows {
    pub file: RegisterFile,
    /// For each function, the slot of each register as its declared type.
    pub slots: Vec<Vec<Slot>>,
}

pub(super) fn run(kernel: &Kernel) -> Result<Rows, String> {
    let mut counts = [0; 4];
    let positions: Vec<_> =
        kernel.functions.iter().map(|function| positions(function, &mut counts)).collect();
    let file = RegisterFile::holding(counts).ok_or("it has too many registers live at once")?;
    let slots = kernel.functions.iter().zip(positions).map(|(function, positions)| {
        function.registers.iter().zip(positions).map(|(&ty, position)| file.declared(ty, position)).collect()
    });
    Ok(Rows { slots: slots.collect(), file })
}

/// Each register's position among those of its width. `most` is raised to the positions that each width needs.
fn positions(function: &Function, most: &mut [u32; 4]) -> Vec<u32> {
    let mut order: Vec<usize> = (0..function.lives.len()).collect();
    order.sort_by_key(|&register| function.lives[register].first);
    let (mut positions, mut counts) = (vec![0; order.len()], [0; 4]);
    let mut in_use: [BinaryHeap<Reverse<(u32, u32)>>; 4] = Default::default();
    let mut free: [Vec<u32>; 4] = Default::default();
    for register in order {
        let (life, width) = (function.lives[register], Width::of(function.registers[register]) as usize);
        while let Some(&Reverse((_, position))) = in_use[width].peek().filter(|ended| ended.0.0 < life.first)
        {
            in_use[width].pop();
            free[width].push(position);
        }
        let position = free[width].pop().unwrap_or(counts[width]);
        counts[width] = counts[width].max(position + 1);
        most[width] = most[width].max(counts[width]);
        positions[register] = position;
        in_use[width].push(Reverse((life.last, position)));
    }
    positions
}
