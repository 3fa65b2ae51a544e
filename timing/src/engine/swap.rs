//! Blocks that wait for their children, put aside so that the children find an SM.
//!
//! Hardware swaps such blocks out to memory. Here it costs no cycles, and the children start with
//! caches of their own.

use super::Inputs;
use super::ledger::Ledger;
use super::sm_process::{SmProcess, build_core};
use super::tenants::Tenants;
use crate::sm::Core;
use crate::{Cycle, ReplayError};

/// CUDA's limit on how deeply parents can wait for children.
const MAX_SYNC_DEPTH: usize = 24;

/// The whole state of an SM, put aside.
struct Parked {
    sm: Box<dyn Core>,
    tenants: Tenants,
    /// Block slots whose children have ended meanwhile.
    released: Vec<u32>,
}

impl Parked {
    /// Changes places with an SM's state at the end of cycle `now`.
    fn exchange(&mut self, process: &mut SmProcess, tenants: &mut Tenants, ledger: &mut Ledger, now: Cycle) {
        std::mem::swap(&mut process.sm, &mut self.sm);
        std::mem::swap(tenants, &mut self.tenants);
        // The time for which it was away has been charged to the state that was there.
        ledger.discard(process, tenants, now + 1);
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

    /// Whether the SM may run a launch of this depth. It must come back to what it has put aside.
    pub(super) fn allows(&self, launch: u64, depth: u64) -> bool {
        let allows = |tenants: &Tenants| tenants.least_depth() < Some(depth) && tenants.get(launch).is_none();
        self.parked.iter().all(|parked| allows(&parked.tenants))
    }

    /// Puts aside the SM's state, and gives it an empty one.
    pub(super) fn swap_out(
        &mut self,
        process: &mut SmProcess,
        tenants: &mut Tenants,
        inputs: Inputs,
        ledger: &mut Ledger,
        now: Cycle,
    ) -> Result<(), ReplayError> {
        let mut other = match self.spares.pop() {
            Some(spare) => spare,
            None => {
                let sm = build_core(process.id, inputs.config, inputs.registry, inputs.options.profile)?;
                Parked { sm, tenants: Tenants::default(), released: Vec::new() }
            }
        };
        other.exchange(process, tenants, ledger, now);
        self.parked.push(other);
        Ok(())
    }

    /// Gives an empty SM the state that it put aside last. Returns whether there was one.
    pub(super) fn swap_in(
        &mut self,
        process: &mut SmProcess,
        tenants: &mut Tenants,
        ledger: &mut Ledger,
        now: Cycle,
    ) -> bool {
        let Some(mut other) = self.parked.pop() else { return false };
        other.exchange(process, tenants, ledger, now);
        self.spares.push(other);
        true
    }

    /// Frees a block of this launch when it is back. Returns whether the launch is put aside here.
    pub(super) fn release(&mut self, launch: u64, slot: u32) -> bool {
        let parked = self.parked.iter_mut().find(|parked| parked.tenants.get(launch).is_some());
        parked.map(|parked| parked.released.push(slot)).is_some()
    }

    pub(super) fn diagnose(&self, out: &mut Vec<String>) {
        for parked in &self.parked {
            out.extend(parked.sm.diagnose().lines().map(|line| format!("{line} (swapped out)")));
        }
    }
}
