//! A block in a checkpoint.

use warpreel_formats::trace::{Arrival, WARP_SIZE};

use super::{Block, TENURE, TURN, coordinates, lanes_of, shared_rows};
use crate::run::barrier::{BARRIERS, Phase};
use crate::run::code::Control;
use crate::run::names::{Frame, RegisterMap};
use crate::run::paths::{Path, State};
use crate::run::warp::Warp;
use crate::run::{Launch, meetings, spin};

impl Block {
    /// A copy for a checkpoint.
    pub fn snapshot(&self) -> Self {
        Self { state: self.state.clone(), warps: self.warps.clone(), recorders: Vec::new(), ..*self }
    }

    /// The registers of each warp, which a snapshot's file lacks.
    pub fn name_registers(&self, map: &RegisterMap) -> impl Iterator<Item = Vec<Frame>> {
        self.warps.iter().map(|warp| map.name(warp, &warp.registers, &warp.saved).unwrap_or_default())
    }

    /// Gives each warp of a block that [fits](Self::fits) the frames that `frames` finds for it.
    pub fn place_registers(
        &mut self,
        map: &RegisterMap,
        mut frames: impl FnMut(&Warp) -> Option<Vec<Frame>>,
    ) -> Option<()> {
        self.warps.iter_mut().try_for_each(|warp| frames(warp).and_then(|frames| map.place(warp, &frames)))
    }

    /// Repeats, in a trace that starts here, the arrivals that barriers still hold.
    pub fn record_held_arrivals(&mut self, launch: &Launch) {
        for (barrier, phase) in (0..).zip(&self.state.barriers) {
            for arrived in &phase.arrivals {
                let recorder = &mut self.recorders[arrived.warp as usize];
                if launch.code.steps[arrived.pc as usize].guard.is_some() {
                    recorder.guard(arrived.lanes);
                }
                recorder.barrier(Arrival { barrier, warps: phase.expected, blocking: arrived.blocking });
                recorder.run(arrived.pc, 1, arrived.lanes);
            }
        }
    }

    /// Likewise for the barrier of a cluster, whose blocks these are.
    pub fn record_cluster_arrivals(blocks: &mut [Self], launch: &Launch) {
        let completed = blocks.iter().filter_map(|block| meetings::arrivals(&block.warps)).min().unwrap_or(0);
        let instructions = &launch.code.description.instructions;
        let warps = blocks.iter_mut().flat_map(|block| block.warps.iter().zip(&mut block.recorders));
        for (warp, recorder) in warps.filter(|(warp, _)| warp.live != 0) {
            let place = |class| instructions.iter().position(|instruction| instruction.class == class);
            for pc in warp.meetings.steps_after(completed).filter_map(place) {
                if instructions[pc].guard.is_some() {
                    recorder.guard(warp.live);
                }
                recorder.run(pc as u32, 1, warp.live);
            }
        }
    }

    /// Whether a block that was read from a file can run in this launch. Values are never trusted anyway.
    pub fn fits(&self, launch: &Launch) -> bool {
        /// Far beyond any run, and far from overflow.
        const MOST_INSTRUCTIONS: u64 = 1 << 60;
        let (state, code, warps) = (&self.state, &launch.code, self.warps.len());
        let is_barrier = |pc: u32| {
            code.steps.get(pc as usize).is_some_and(|step| matches!(step.control, Control::Barrier(_)))
        };
        let phase_fits = |phase: &Phase| {
            phase.expected.is_none_or(|expected| (1..=WARP_SIZE).contains(&expected.into()))
                && phase.arrivals.len() <= WARP_SIZE
                && phase.arrivals.iter().all(|arrived| {
                    (arrived.warp as usize) < warps && is_barrier(arrived.pc) && arrived.lanes != 0
                })
        };
        state.coordinates == coordinates(launch, state.number)
            && state.instructions < MOST_INSTRUCTIONS
            && self.turn_end.is_none_or(|end| end <= state.instructions + TURN)
            && self.tenure_end <= state.instructions + TENURE
            && self.idle_turns <= spin::TURNS_TO_STALL * WARP_SIZE as u32
            && state.shared.len() == shared_rows(launch)
            && usize::from(state.latest_barrier) < BARRIERS
            && state.barriers.iter().all(phase_fits)
            && warps == launch.thread_indices.len()
            && (self.turn as usize) < warps
            && self.live as usize == self.warps.iter().filter(|warp| warp.live != 0).count()
            && (0..).zip(&self.warps).all(|(number, warp)| warp_fits(warp, number, launch))
    }
}

fn warp_fits(warp: &Warp, number: u32, launch: &Launch) -> bool {
    let (code, paths) = (&launch.code, warp.paths.all());
    let path_fits = |path: &Path| {
        let control =
            |pc: u32| code.steps.get(pc as usize).filter(|_| pc < code.length()).map(|step| &step.control);
        let state_fits = match path.state {
            State::Ready => true,
            State::Calling => matches!(control(path.pc.wrapping_sub(1)), Some(Control::Call(_))),
            State::Blocked => matches!(control(path.pc), Some(Control::Barrier(_) | Control::Collective(_))),
        };
        state_fits && path.pc < code.length() && path.lanes != 0
    };
    let waiting_fits = warp.waiting.as_ref().is_none_or(|waiting| {
        usize::from(waiting.barrier) < BARRIERS && waiting.voters.iter().all(|&(pc, _)| pc < code.length())
    });
    warp.number == number
        && warp.live & !lanes_of(launch, number) == 0
        && paths.iter().fold(0, |lanes, path| lanes | path.lanes) == warp.live
        && paths.iter().all(path_fits)
        && u64::from(warp.local_extent) <= crate::memory::WINDOW_BYTES
        && warp.local_extent.is_multiple_of(4)
        && waiting_fits
}
