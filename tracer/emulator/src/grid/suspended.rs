//! An unfinished launch in a checkpoint.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use warpreel_formats::trace::{Dim3, LaunchWriter};

use super::{Grid, State};
use crate::fault::{Fault, FaultKind};
use crate::run::names::Frame;
use crate::run::registers::{Row, Values};
use crate::run::{Block, Launch};

/// The state of an unfinished launch, other than device memory: registers, reconvergence stacks, barriers,
/// and shared and local memory.
#[derive(Serialize, Deserialize)]
pub struct Suspended {
    kernel: String,
    shape: (Dim3, Dim3),
    workspace: u64,
    state: State,
    registers: SavedRegisters,
}

/// The registers of each warp of each unfinished block.
#[derive(Serialize, Deserialize)]
pub(super) enum SavedRegisters {
    /// By their names, with a checksum of the instructions and of where variables are.
    Named { checksum: u32, warps: Vec<Vec<Frame>> },
    /// As format 1 has them: the warp's rows and its callers', with a checksum of what those held.
    Rows { fingerprint: u32, warps: Vec<(Vec<Row>, Vec<Values>)> },
}

const DAMAGED: &str = "its saved state is damaged";
const OTHER_CODE: &str = "its state was saved for other code";

impl Grid {
    /// Saves its state. Take its output first, which is not part of that.
    pub fn suspend(&self) -> Suspended {
        let Launch { code, spec, workspace, .. } = &self.launch;
        let state =
            State { resident: self.state.resident.iter().map(Block::snapshot).collect(), ..self.state };
        let map = self.kernel.register_map(code);
        let warps = state.resident.iter().flat_map(|block| block.name_registers(&map)).collect();
        Suspended {
            registers: SavedRegisters::Named { checksum: self.kernel.checksum(code), warps },
            kernel: code.description.name.clone(),
            shape: (spec.grid, spec.block),
            workspace: *workspace,
            state,
        }
    }

    /// Makes a new grid go on from a saved state, which is checked first. Restore device memory and its
    /// pools after this. In the trace, the blocks that had finished are empty.
    pub fn restore(&mut self, mut saved: Suspended) -> Result<(), Fault> {
        let (launch, name) = (&self.launch, &self.launch.code.description.name);
        let refuse =
            |why| Err(Fault::new(FaultKind::InvalidLaunch, format!("kernel {name} cannot resume: {why}")));
        if saved.kernel != *name || saved.shape != (launch.spec.grid, launch.spec.block) {
            let (grid, block) = saved.shape;
            return refuse(format!(
                "the saved state is of {} with {grid} blocks of {block} threads",
                saved.kernel
            ));
        }
        if let Err(why) = self.place_registers(&mut saved.state, saved.registers) {
            return refuse(why.into());
        }
        let State { next_block, resident, counts, .. } = &saved.state;
        let size = launch.cluster_blocks as u64;
        let is_consistent = *next_block <= launch.spec.grid.count()
            && next_block.is_multiple_of(size)
            && are_whole_clusters(resident, next_block / size, launch)
            && Some(*next_block) == counts.blocks.checked_add(resident.len() as u64)
            && counts.warp_instructions.max(counts.thread_instructions) < 1 << 62;
        if !is_consistent {
            return refuse(DAMAGED.into());
        }
        if launch.workspace != saved.workspace {
            launch.memory.release_buffer(launch.workspace);
        }
        (self.launch.workspace, self.state, self.is_restored) = (saved.workspace, saved.state, true);
        Ok(())
    }

    /// Moves saved registers to the rows that this version gives them.
    fn place_registers(&self, state: &mut State, registers: SavedRegisters) -> Result<(), &'static str> {
        let (code, fit) = (&self.launch.code, state.resident.iter().all(|block| block.fits(&self.launch)));
        let (map, mut blocks) = (self.kernel.register_map(code), state.resident.iter_mut());
        match registers {
            SavedRegisters::Named { checksum, .. } if checksum != self.kernel.checksum(code) => {
                return Err(OTHER_CODE);
            }
            SavedRegisters::Named { warps, .. } => {
                let mut warps = warps.into_iter();
                fit && blocks.all(|block| block.place_registers(&map, |_| warps.next()).is_some())
            }
            SavedRegisters::Rows { fingerprint, warps } => {
                let (old, mut warps) = (
                    self.kernel.register_map_of_format_1(code, fingerprint).ok_or(OTHER_CODE)?,
                    warps.iter(),
                );
                let mut named = |warp: &_| warps.next().and_then(|(rows, saved)| old.name(warp, rows, saved));
                fit && blocks.all(|block| block.place_registers(&map, &mut named).is_some())
            }
        }
        .then_some(())
        .ok_or(DAMAGED)
    }

    /// Gives the trace of a restored launch the blocks that it has missed.
    pub(super) fn catch_up(&mut self, trace: &LaunchWriter) -> Result<(), Fault> {
        if !std::mem::take(&mut self.is_restored) {
            return Ok(());
        }
        let recorders = || self.launch.thread_indices.iter().map(|_| trace.recorder()).collect::<Vec<_>>();
        let mut unfinished = rustc_hash::FxHashSet::default();
        for block in &mut self.state.resident {
            block.recorders = recorders();
            block.record_held_arrivals(&self.launch);
            unfinished.insert(block.state.number);
        }
        for cluster in self.state.resident.make_contiguous().chunks_mut(self.launch.cluster_blocks) {
            Block::record_cluster_arrivals(cluster, &self.launch);
        }
        let (mut empty, started) =
            (recorders(), (0..self.state.next_block).map(|at| self.launch.block_at(at)));
        for number in started.filter(|number| !unfinished.contains(number)) {
            trace.submit(number, &mut empty)?;
        }
        Ok(())
    }
}

/// Whether blocks are those of different clusters among the first `started`, with each cluster's side by side.
fn are_whole_clusters(blocks: &VecDeque<Block>, started: u64, launch: &Launch) -> bool {
    let numbers: Vec<u64> = blocks.iter().map(|block| block.state.number).collect();
    let cluster = |number: &u64| launch.cluster_of(*number).0;
    let is_whole = |blocks: &[u64]| {
        blocks.len() == launch.cluster_blocks
            && blocks
                .iter()
                .all(|number| *number < launch.spec.grid.count() && cluster(number) == cluster(&blocks[0]))
            && cluster(&blocks[0]) < started
    };
    BTreeSet::from_iter(&numbers).len() == numbers.len()
        && numbers.chunks(launch.cluster_blocks).all(is_whole)
}

impl std::fmt::Debug for Suspended {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Suspended")
            .field("kernel", &self.kernel)
            .field("counts", &self.state.counts)
            .finish_non_exhaustive()
    }
}
