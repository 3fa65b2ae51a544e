//! The way back: replies, the write-back port, and the end of an access.

use super::access::TRANSACTION;
use super::{DIRECT, LoadStoreUnit, Writing};
use crate::message::Reply;
use crate::sm::operands::BankSet;
use crate::sm::profile::Column;
use crate::sm::state::State;
use crate::sm::statistics::LoadLatency;
use crate::{RequestKind, WarpSet};

/// The users of the write-back port, in the order of its round-robin.
#[derive(Clone, Copy)]
enum Client {
    Shared,
    Texture,
    Constant,
    Direct,
    L1,
}

impl LoadStoreUnit {
    #[inline(always)]
    pub(super) fn write_back(&mut self, written: BankSet, state: &mut State) {
        if let Some(writing) = &mut self.writing {
            writing.banks.0 &= written.0;
            if writing.banks.0 != 0 {
                return;
            }
            if let Some(id) = writing.completes {
                self.complete(id, state);
            }
            self.writing = None;
        }
        let waiting = u32::from(self.shared.due() <= state.now) << Client::Shared as u32
            | u32::from(!self.textures.results.is_empty()) << Client::Texture as u32
            | u32::from(self.constants.has_waiter()) << Client::Constant as u32
            | u32::from(self.direct.is_some()) << Client::Direct as u32
            | u32::from(self.l1.cache.has_waiter()) << Client::L1 as u32;
        if waiting != 0 {
            self.grant_port(waiting, state);
        }
    }

    #[inline(always)]
    fn grant_port(&mut self, waiting: u32, state: &mut State) {
        const CLIENTS: [Client; 5] =
            [Client::Shared, Client::Texture, Client::Constant, Client::Direct, Client::L1];
        let client = (waiting.rotate_right(self.next_client).trailing_zeros() + self.next_client) % 32;
        self.next_client = client + 1;
        let granted = match CLIENTS[client as usize] {
            Client::Shared => self.shared.pop(state.now).map(|id| (id, 0)),
            Client::Texture => self.textures.results.pop_front().map(|id| (id, TRANSACTION)),
            Client::Constant => self.constants.next_waiter().map(|id| (id, TRANSACTION)),
            Client::Direct => self.direct.take(),
            Client::L1 => {
                self.l1.retry = true;
                self.l1.cache.next_waiter().map(|id| (id, TRANSACTION))
            }
        };
        let Some((id, parts)) = granted else { return };
        let access = &mut self.accesses[id];
        access.remaining -= parts;
        let last = access.remaining == 0;
        if access.blocks_warp && last {
            state.warps.unblock(WarpSet::of(access.warp));
        }
        let banks = state.code.ops[access.instruction()].write_banks.for_warp(access.warp);
        self.writing = Some(Writing { banks, completes: last.then_some(id) });
    }

    /// Whether the buffer of replies takes another.
    #[inline]
    pub fn accepts_reply(&self) -> bool {
        self.replies.len() < self.reply_limit
    }

    /// Moves a reply from the buffer to where it belongs.
    #[inline(always)]
    pub(super) fn take_reply(&mut self, state: &mut State) {
        let Some(reply) = self.replies.front().copied() else { return };
        let (id, sectors) = (reply.token & !DIRECT, reply.sectors.count_ones());
        match reply.kind {
            RequestKind::Store => self.finish_parts(id, sectors, state),
            RequestKind::Constant => _ = self.constants.fill(&reply),
            RequestKind::Texture => self.textures.fill(&reply),
            _ if reply.token & DIRECT == 0 => self.l1.fill(&reply, state),
            _ if self.direct.is_some() => return,
            _ => self.direct = Some((id, sectors)),
        }
        self.replies.pop_front();
    }

    /// Puts a reply in the buffer, which must accept it.
    #[inline]
    pub fn receive(&mut self, reply: Reply) {
        self.replies.push_back(reply);
        self.wake = 0;
    }

    /// Takes a reply that only counts down to a later one, and says whether it was such. Nothing
    /// depends on when that happens, so the unit need not wake for it.
    #[inline(always)]
    pub fn absorb(&mut self, reply: &Reply) -> bool {
        if !self.replies.is_empty() {
            return false;
        }
        match reply.kind {
            RequestKind::Load if reply.token & DIRECT == 0 => self.l1.cache.fill_in_part(reply),
            RequestKind::Store => {
                let (remaining, sectors) =
                    (&mut self.accesses[reply.token & !DIRECT].remaining, reply.sectors.count_ones());
                let has_more = *remaining % TRANSACTION > sectors;
                *remaining -= if has_more { sectors } else { 0 };
                has_more
            }
            _ => false,
        }
    }

    /// Notes that some parts of an access are done without the write-back port.
    #[inline(always)]
    pub(super) fn finish_parts(&mut self, id: u32, parts: u32, state: &mut State) {
        let access = &mut self.accesses[id];
        access.remaining -= parts;
        if access.remaining == 0 {
            self.complete(id, state);
        }
    }

    #[inline(always)]
    pub(super) fn complete(&mut self, id: u32, state: &mut State) {
        let access = &self.accesses[id];
        if access.is_long() {
            let (cycles, instruction) = (state.now - access.requester.issued, access.requester.instruction);
            self.counts.loads += 1;
            self.counts.load_cycles += cycles;
            self.latencies[LoadLatency::of(cycles) as usize] += 1;
            state.attribute(instruction, Column::Loads, 1);
            state.attribute(instruction, Column::LoadCycles, cycles);
        }
        if access.is_copy {
            state.warps[access.warp].copies.retain(|&(copy, _)| copy != id);
        }
        state.warps.complete(access.warp, access.instruction(), &state.code);
        self.accesses.free(id);
    }
}
