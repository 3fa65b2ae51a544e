//! An unfinished launch in a checkpoint.

use serde::{Deserialize, Serialize};
use warpreel_formats::trace::{Dim3, LaunchWriter};

use super::{Grid, State};
use crate::fault::{Fault, FaultKind};
use crate::run::{Block, Launch};

/// The state of an unfinished launch, other than device memory: registers, reconvergence stacks, barriers,
/// and shared and local memory.
#[derive(Serialize, Deserialize)]
pub struct Suspended {
    kernel: String,
    fingerprint: u32,
    shape: (Dim3, Dim3),
    workspace: u64,
    state: State,
}

impl Grid {
    /// Saves its state. Take its output first, which is not part of that.
    pub fn suspend(&self) -> Suspended {
        let Launch { code, spec, workspace, .. } = &self.launch;
        let state =
            State { resident: self.state.resident.iter().map(Block::snapshot).collect(), ..self.state };
        Suspended {
            kernel: code.description.name.clone(),
            fingerprint: code.length(),
            shape: (spec.grid, spec.block),
            workspace: *workspace,
            state,
        }
    }

    /// Makes a new grid go on from a saved state, which is checked first. Restore device memory and its
    /// pools after this. In the trace, the blocks that had finished are empty.
    pub fn restore(&mut self, saved: Suspended) -> Result<(), Fault> {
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
        let State { next_block, resident, counts, .. } = &saved.state;
        let mut numbers: Vec<u64> = resident.iter().map(|block| block.state.number).collect();
        numbers.sort_unstable();
        let is_consistent = *next_block <= launch.spec.grid.count()
            && numbers.iter().chain([next_block]).is_sorted_by(|a, b| a < b)
            && Some(*next_block) == counts.blocks.checked_add(numbers.len() as u64)
            && counts.warp_instructions.max(counts.thread_instructions) < 1 << 62
            && resident.iter().all(|block| block.fits(launch));
        if !is_consistent {
            return refuse("its state is damaged, or was saved for other code".into());
        }
        if launch.workspace != saved.workspace {
            launch.memory.release_buffer(launch.workspace);
        }
        (self.launch.workspace, self.state, self.is_restored) = (saved.workspace, saved.state, true);
        Ok(())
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
        let mut empty = recorders();
        for number in (0..self.state.next_block).filter(|number| !unfinished.contains(number)) {
            trace.submit(number, &mut empty)?;
        }
        Ok(())
    }
}

impl std::fmt::Debug for Suspended {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Suspended")
            .field("kernel", &self.kernel)
            .field("counts", &self.state.counts)
            .finish_non_exhaustive()
    }
}
