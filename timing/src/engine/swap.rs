//! Blocks that wait for their children, put aside so that the children find an SM.
//!
//! Hardware swaps such blocks out to memory. Here it costs no cycles, and the children start with
//! caches of their own.

use super::Inputs;
use super::ledger::Ledger;
use super::sm_process::{SmProcess, build_core};
use crate::sm::Core;
use crate::{Cycle, ReplayError};

/// CUDA's limit on how deeply parents can wait for children.
const MAX_SYNC_DEPTH: usize = 24;

/// The whole state of an SM, put aside.
struct Parked {
    sm: Box<dyn Core>,
    launch: Option<u64>,
    /// Block slots whose children have ended meanwhile.
    released: Vec<u32>,
}

impl Parked {
    /// Changes places with an SM's state at the end of cycle `now`.
    fn exchange(&mut self, process: &mut SmProcess, ledger: &mut Ledger, now: Cycle) {
        std::mem::swap(&mut process.sm, &mut self.sm);
        // The time for which it was away has been charged to the state that was there.
        ledger.discard(process, now + 1);
        process.sm.resume_after(now);
        self.released.drain(..).for_each(|slot| process.sm.resume_block_waiters(now, slot));
    }
}

/// What one SM has put aside.
#[derive(Default)]
pub(super) struct SwapSpace {
    /// Innermost last.
    parked: Vec<Parked>,
    /// Empty states, left over from earlier swaps.
    spares: Vec<Parked>,
}

impl SwapSpace {
    pub(super) fn is_full(&self) -> bool {
        self.parked.len() == MAX_SYNC_DEPTH
    }

    /// Puts aside the SM's state, which holds blocks of `launch`, and gives it an empty one.
    pub(super) fn swap_out(
        &mut self,
        process: &mut SmProcess,
        launch: u64,
        inputs: Inputs,
        ledger: &mut Ledger,
        now: Cycle,
    ) -> Result<(), ReplayError> {
        let mut other = match self.spares.pop() {
            Some(spare) => spare,
            None => {
                let sm = build_core(process.id, inputs.config, inputs.registry, inputs.options.profile)?;
                Parked { sm, launch: None, released: Vec::new() }
            }
        };
        other.exchange(process, ledger, now);
        self.parked.push(Parked { launch: Some(launch), ..other });
        Ok(())
    }

    /// Gives an empty SM the state that it put aside last, and returns the launch of its blocks.
    pub(super) fn swap_in(
        &mut self,
        process: &mut SmProcess,
        ledger: &mut Ledger,
        now: Cycle,
    ) -> Option<u64> {
        let mut other = self.parked.pop()?;
        other.exchange(process, ledger, now);
        let launch = other.launch.take();
        self.spares.push(other);
        launch
    }

    /// Frees a block of this launch when it is back. Returns whether the launch is put aside here.
    pub(super) fn release(&mut self, launch: u64, slot: u32) -> bool {
        let parked = self.parked.iter_mut().find(|parked| parked.launch == Some(launch));
        parked.map(|parked| parked.released.push(slot)).is_some()
    }

    pub(super) fn diagnose(&self, out: &mut Vec<String>) {
        for parked in &self.parked {
            out.extend(parked.sm.diagnose().lines().map(|line| format!("{line} (swapped out)")));
        }
    }
}
