//! The way out: the instruction in the unit hands its transactions to their target, one a cycle.

use super::access::TRANSACTION;
use super::{Current, LoadStoreUnit, Target, send_directly};
use crate::mechanism::{L1Operation, L1Request, Lookup, Route};
use crate::parts::Port;
use crate::sm::cache::{Read, Reader};
use crate::sm::hooks::Hook;
use crate::sm::state::State;
use crate::{Cycle, NEVER, RequestKind};

impl LoadStoreUnit {
    /// Lets the instruction in the unit send one transaction, or leave.
    #[inline(always)]
    pub(super) fn step(&mut self, mut current: Current, port: &mut Port, state: &mut State) {
        let (id, now) = (current.access, state.now);
        let access = &self.accesses[id];
        let index = current.unsent.wrapping_sub(1);
        let outcome = match access.target {
            Target::Shared if access.kind != RequestKind::Store => self.send_to_shared(id, now),
            Target::Shared | Target::Nothing => {
                self.complete_in_unit(id, state);
                Ok(())
            }
            Target::L1 => self.send_to_l1(id, index, port, state),
            Target::Crossbar => self.send_to_crossbar(id, index, port, now),
            Target::Constant | Target::Texture => {
                self.charge_refusal(now);
                current.refused_since = None;
                self.read_constant_or_texture(id, index, state)
                    .inspect_err(|_| current.refused_since = Some(now))
            }
        };
        self.current = match outcome {
            Ok(()) if current.unsent <= 1 => None,
            Ok(()) => Some(Current { unsent: index, next_step: now + 1, ..current }),
            Err(next_step) => Some(Current { next_step, ..current }),
        };
    }

    /// Completes an access that never left the unit. Its registers then count as not loaded.
    #[inline]
    fn complete_in_unit(&mut self, id: u32, state: &mut State) {
        if state.warps.tracks_loads {
            let access = &self.accesses[id];
            state.warps.mark_loaded(access.warp, access.instruction(), false, &state.code);
        }
        self.complete(id, state);
    }

    /// Each way of sending fails with the next cycle in which to try.
    #[inline]
    fn send_to_shared(&mut self, id: u32, now: Cycle) -> Result<(), Cycle> {
        if self.shared.free_stages() == 0 {
            return Err(NEVER);
        }
        self.shared.push(now, id);
        Ok(())
    }

    #[inline(always)]
    fn send_to_l1(&mut self, id: u32, index: usize, port: &mut Port, state: &mut State) -> Result<(), Cycle> {
        let access = &self.accesses[id];
        let request = L1Request {
            line: self.l1.cache.line_of(access.transactions[index].segment),
            operation: if access.kind == RequestKind::Store { L1Operation::Store } else { L1Operation::Load },
            warp: access.warp,
            instruction: access.requester.instruction,
            space: access.requester.space,
            cache: access.requester.cache,
            access: id,
            transaction: index as u16,
        };
        if state.mechanisms.uses(Hook::Route)
            && request.operation == L1Operation::Load
            && state.route(&request) == Route::Bypass
        {
            self.send_to_crossbar(id, index, port, state.now)?;
            state.looked_up(&request, Lookup::Bypassed);
            return Ok(());
        }
        if !self.l1.has_room(state) {
            return Err(NEVER);
        }
        self.l1.pipeline.push(state.now, request);
        Ok(())
    }

    fn send_to_crossbar(&mut self, id: u32, index: usize, port: &mut Port, now: Cycle) -> Result<(), Cycle> {
        let access = &mut self.accesses[id];
        let remaining = access.remaining;
        let request = send_directly(access, id, index);
        let ready = port.ready_at(now, &request);
        if ready > now {
            access.remaining = remaining;
            return Err(ready);
        }
        port.send(now, request);
        self.counts.bypasses += 1;
        self.counts.atomics += u64::from(access.kind == RequestKind::Atomic);
        Ok(())
    }

    #[inline]
    fn read_constant_or_texture(&mut self, id: u32, index: usize, state: &mut State) -> Result<(), Cycle> {
        let access = &mut self.accesses[id];
        let line = access.transactions[index].segment;
        if access.target == Target::Texture {
            if !self.textures.has_room() {
                return Err(NEVER);
            }
            self.counts.texture_accesses += 1;
            self.counts.texture_misses += u64::from(self.textures.read(line, id, access.requester));
            return Ok(());
        }
        let reader = Reader { waiter: Some(id), owner: access.warp.0.into(), queue_room: 1, dirties: false };
        let read = self.constants.read(line, reader, || access.requester).map_err(|_| NEVER)?;
        self.counts.constant_accesses += 1;
        if let Read::Hit(_) = read {
            access.remaining -= TRANSACTION;
            if access.remaining == 0 {
                self.complete_in_unit(id, state);
            }
        } else {
            self.counts.constant_misses += 1;
        }
        Ok(())
    }

    /// The instruction in the unit was refused in every cycle before `until`, though not tried in all.
    #[inline]
    pub(super) fn charge_refusal(&mut self, until: Cycle) {
        let Some(Current { access, refused_since: Some(since), .. }) = &mut self.current else { return };
        let cycles = until.saturating_sub(*since);
        *since += cycles;
        let is_texture = self.accesses[*access].target == Target::Texture;
        *(if is_texture { &mut self.counts.texture_failed } else { &mut self.counts.constant_failed }) +=
            cycles;
    }
}
