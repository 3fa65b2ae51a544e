//! Lanes of one warp that wait for each other: at a collective such as `shfl.sync`, or at a barrier.
//!
//! A path that comes to such an instruction too early blocks before it, and other lanes run, even those
//! that wait at a join. Lanes with nothing left but to exit are not waited for, which keeps the usual early
//! `return` at one `ret` for the whole warp.

use smallvec::SmallVec;
use warpreel_formats::trace::{LaneMask, lanes};

use super::Machine;
use super::code::{Collective, Control, Pc, Step};
use super::paths::{Path, State};
use super::registers::Bank;
use super::warp::Turn;
use crate::fault::Executed;

/// Lanes, by the instruction that they are at.
pub(super) type Groups = SmallVec<[(Pc, LaneMask); 1]>;

/// The first compute capability whose lanes are scheduled independently.
const VOLTA: u32 = 70;

impl Machine<'_> {
    /// The lanes that an instruction can wait for.
    #[inline]
    pub(super) fn awaitable(&self) -> LaneMask {
        let leaving = self.warp.paths.present().filter(|(_, path)| self.code().only_exits(path.pc));
        leaving.fold(self.warp.live, |live, (_, path)| live & !path.lanes)
    }

    /// Whether the executing lanes need no others.
    #[inline]
    pub(super) fn has_members(&self, collective: &Collective) -> bool {
        if self.executed == self.warp.live {
            return true;
        }
        let members = self.get(collective.members);
        let wanted = match collective.members.bank() {
            Bank::Literal => members[0],
            _ => self.lanes().fold(0, |wanted, lane| wanted | members[lane]),
        };
        wanted as LaneMask & !self.executed & self.awaitable() == 0
    }

    /// Stops the executing lanes before their instruction. Those that its guard leaves out go on.
    pub(super) fn block_lanes(&mut self, step: &Step, active: LaneMask) {
        let (pc, executed) = (self.pc, self.executed);
        let Some(top) = self.warp.paths.top() else { return };
        let skipping = Path { pc: pc + 1, lanes: active & !executed, ..*top };
        (top.lanes, top.state) = (executed, State::Blocked);
        if skipping.lanes != 0 {
            self.warp.paths.push(skipping);
            self.complete(step, pc, skipping.lanes, 0);
        }
    }

    /// Finds something to do when the top path is blocked.
    pub(super) fn unblock(&mut self) -> Executed<Option<Turn>> {
        let code = self.code();
        let mut blocked = Groups::new();
        for (_, path) in self.warp.paths.present().filter(|(_, path)| path.state == State::Blocked) {
            match blocked.iter_mut().find(|(pc, _)| *pc == path.pc) {
                Some((_, lanes)) => *lanes |= path.lanes,
                None => blocked.insert(0, (path.pc, path.lanes)),
            }
        }
        let awaitable = self.awaitable();
        if self.exchange_first(&blocked, awaitable)? {
            return Ok(self.held());
        }
        let can_run = |(_, path): &(usize, Path)| path.state != State::Blocked && !code.only_exits(path.pc);
        let runnable = self.warp.paths.present().find(can_run);
        if let Some((position, path)) = runnable {
            self.warp.paths.bring_up(position, path.lanes);
            return Ok(None);
        }
        if blocked.iter().all(|&(pc, _)| matches!(code.steps[pc as usize].control, Control::Barrier(_))) {
            return self.meet_at_barrier(&blocked);
        }
        // Before Volta a member mask was a promise that nothing checked, and such code still runs on GPUs.
        let is_forgiven = code.capability < VOLTA && self.exchange_first(&blocked, 0)?;
        Ok((!is_forgiven).then_some(Turn::Deadlocked))
    }

    /// Runs the first collective whose lanes, as far as they are `awaitable`, have all come.
    fn exchange_first(&mut self, blocked: &Groups, awaitable: LaneMask) -> Executed<bool> {
        let code = self.code();
        let collectives = blocked.iter().filter_map(|&(pc, lanes)| match &code.steps[pc as usize].control {
            Control::Collective(collective) => Some((pc, lanes, &**collective)),
            _ => None,
        });
        for (first_pc, _, first) in collectives.clone() {
            let meets = |&(pc, _, other): &(Pc, LaneMask, &Collective)| {
                pc == first_pc || (first.mnemonic.is_some() && other.mnemonic == first.mnemonic)
            };
            let mut meeting: Vec<_> = collectives.clone().filter(meets).collect();
            let mut wanted = [0; LaneMask::BITS as usize];
            for &(_, present, collective) in &meeting {
                let members = self.get(collective.members);
                lanes(present).for_each(|lane| wanted[lane] = members[lane] as LaneMask);
            }
            // Lanes meet only those that name the same members.
            let present = meeting.iter().fold(0, |all, &(_, lanes, _)| all | lanes);
            let has_come =
                |lane: usize| lanes(wanted[lane] & awaitable).all(|other| wanted[other] == wanted[lane]);
            let ready =
                lanes(present).filter(|&lane| has_come(lane)).fold(0, |ready, lane| ready | 1 << lane);
            if ready != 0 {
                meeting.retain_mut(|(_, lanes, _)| {
                    *lanes &= ready;
                    *lanes != 0
                });
                self.exchange(&meeting, ready)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs a collective for lanes that are at one or more instructions.
    fn exchange(&mut self, meeting: &[(Pc, LaneMask, &Collective)], all: LaneMask) -> Executed {
        let code = self.code();
        // All lanes hand in their operands first, at places that every collective shares.
        for &(pc, lanes, collective) in meeting {
            self.executed = lanes;
            self.operate(code.operations_of(pc..pc + 1).start..collective.exchange.start)?;
        }
        for &(pc, lanes, collective) in meeting {
            self.executed = all;
            self.operate(collective.exchange.clone())?;
            self.executed = lanes;
            self.operate(collective.exchange.end..code.operations_of(pc..pc + 1).end)?;
            self.complete(&code.steps[pc as usize], pc, lanes, lanes);
        }
        self.warp.paths.release(all);
        self.warp.spin.idle &= !all;
        Ok(())
    }
}
