//! The memory pipe: one in-order load/store unit for all address spaces, the memories behind it, and one port
//! back to the registers.

mod access;
mod l1;
mod memories;
mod planner;
mod returns;
mod sender;
mod texture;

use warpreel_formats::config::{Config, ConfigError};
use warpreel_formats::trace::{Space, Step};

use self::access::{Accesses, TRANSACTION, Way};
use self::memories::Memories;
use self::planner::Planner;
use self::returns::Returns;
use self::sender::Sender;
use super::code::Op;
use super::hooks::{Hook, Mechanisms};
use super::keys::SmConfig;
use super::register_banks::BankSet;
use super::scoreboard::Producer;
use super::state::State;
use super::warp::Wait;
use super::{Assignment, ResidentBlock, Site, WarpSet, WarpSlot};
use crate::message::Reply;
use crate::parts::Port;
use crate::{Cycle, NEVER, Registry, RequestKind, Requester};

/// A memory instruction is an access here, from [`Self::prepare`] through [`Self::issue`] and [`Self::start`]
/// until the pipe completes it.
pub(crate) struct MemoryPipe {
    /// The next cycle in which it has work, replies aside.
    wake: Cycle,
    sender: Sender,
    returns: Returns,
    accesses: Accesses,
    planner: Planner,
    memories: Memories,
}

impl MemoryPipe {
    pub fn new(site: &Site, config: &Config, registry: &Registry) -> Result<Self, ConfigError> {
        Ok(Self {
            wake: NEVER,
            sender: Sender::default(),
            returns: Returns::new(SmConfig::of(config).reply_buffer as usize),
            accesses: Accesses::default(),
            planner: Planner::new(site, config),
            memories: Memories::new(config, registry)?,
        })
    }

    #[inline(always)]
    pub fn wake(&self) -> Cycle {
        self.wake
    }

    /// Whether the load/store unit takes an instruction.
    #[inline(always)]
    pub fn is_free(&self) -> bool {
        self.sender.is_free()
    }

    /// The register banks that it writes in the next cycle.
    #[inline(always)]
    pub fn write_banks(&self) -> BankSet {
        self.returns.write_banks()
    }

    pub fn start_block(&mut self, block: &ResidentBlock, assignment: &Assignment) {
        self.planner.start_block(block, assignment);
    }

    /// Makes the access of a warp's next instruction. Adds the warp to `loading` if it loads through the L1.
    #[inline(always)]
    pub fn prepare(&mut self, warp: WarpSlot, op: &Op, step: &Step, loading: &mut WarpSet) -> u32 {
        let id = self.accesses.allocate();
        let access = &mut self.accesses[id];
        self.planner.plan(access, warp, op, step);
        loading.insert_if(warp, (access.way == Way::L1) & (access.kind == RequestKind::Load));
        id
    }

    /// Notes that the instruction of an access issues. Returns what kind of producer it is.
    #[inline(always)]
    pub fn issue(&mut self, id: u32, state: &mut State) -> Producer {
        let access = &mut self.accesses[id];
        let (slot, Requester { space, cache, .. }) = (access.warp, access.origin.requester);
        access.origin = state.origin(slot);
        (access.origin.requester.space, access.origin.requester.cache) = (space, cache);
        let warps = &mut state.warps;
        access.instruction = warps[slot].instruction;
        warps.loading.remove(slot);
        if access.blocks_warp {
            warps.block(slot, Wait::Atomic);
        }
        if access.is_copy {
            let warp = &mut warps[slot];
            warp.copies.push((id, warp.copy_groups));
        }
        if warps.tracks_loads
            && (access.is_long() || (access.way, space) == (Way::Constant, Space::Parameter))
        {
            warps.mark_loaded(slot, access.instruction as usize, true, &state.code[slot]);
        }
        if access.is_long() { Producer::Long } else { Producer::Short }
    }

    /// Takes an access whose operands are read. It gets its first cycle after this one. The unit must be free.
    #[inline(always)]
    pub fn start(&mut self, id: u32, state: &mut State) {
        self.sender.start(id, &self.accesses[id], state);
        self.wake = self.wake.min(self.sender.next_step());
    }

    /// One cycle, back to front. `written` is the register banks that arithmetic writes in it.
    #[inline(always)]
    pub fn cycle(&mut self, written: BankSet, port: &mut Port, state: &mut State) {
        let Self { sender, returns, accesses, memories, .. } = self;
        let now = state.now;
        returns.write_back(written, memories, accesses, state);
        returns.take_reply(memories, accesses, state);
        memories.send_misses(now, port);
        if let Some(id) = memories.l1.cycle(accesses, state) {
            accesses.finish_parts(id, TRANSACTION, state);
        }
        sender.cycle(memories, accesses, port, state);
        self.wake = if returns.is_busy() | memories.l1.has_waiter() {
            now + 1
        } else {
            memories.next_event().min(sender.next_step()).max(now + 1)
        };
    }

    /// Takes a reply if it has room for it, and says whether it did.
    #[inline(always)]
    pub fn offer_reply(&mut self, reply: Reply) -> bool {
        let has_room = self.returns.has_room();
        if has_room && !self.absorb(&reply) {
            self.returns.receive(reply);
            self.wake = 0;
        }
        has_room
    }

    /// Takes a reply that only counts down to a later one, and says whether it was such. Nothing
    /// depends on when that happens, so the pipe need not wake for it.
    #[inline(always)]
    pub fn absorb(&mut self, reply: &Reply) -> bool {
        self.returns.absorb(reply, &mut self.memories, &mut self.accesses)
    }

    /// Asks mechanisms for their requests in this cycle.
    #[inline]
    pub fn ask_mechanisms(&mut self, now: Cycle) {
        self.wake = now;
    }

    /// Wakes if mechanisms have work for the L1.
    pub fn follow_orders(&mut self, now: Cycle, mechanisms: &mut Mechanisms) {
        if mechanisms.take_l1_poll() {
            self.wake = now + 1;
        }
        // A mechanism can take requests from the queue even while the L1 is blocked.
        let due = self.memories.l1.next_arrival();
        if mechanisms.uses(Hook::Intake) && due > now {
            self.wake = self.wake.min(due);
        }
    }

    pub fn flush_l1(&mut self, state: &mut State) {
        self.memories.l1.flush(state);
    }

    /// Whether dirty lines still wait to be sent.
    pub fn has_write_backs(&self) -> bool {
        false
    }

    pub fn empty_caches(&mut self) {
        self.memories.empty_caches();
    }

    /// Counts the cycles before `until` of what still waits for a cache.
    pub fn charge_waits(&mut self, until: Cycle, state: &mut State) {
        self.sender.charge_refusal(until, &self.accesses, state);
        self.memories.l1.charge_failures(until, state);
    }

    /// A line for each of its queues that holds something.
    pub fn describe(&self) -> Vec<String> {
        let queues = self.memories.queues().into_iter().chain([("the reply buffer", self.returns.len())]);
        let queues = queues.filter(|&(_, len)| len > 0).map(|(name, len)| format!("{name}: {len} in use"));
        self.sender
            .describe(&self.accesses)
            .into_iter()
            .chain(self.memories.l1.describe())
            .chain(queues)
            .collect()
    }

    #[cfg(test)]
    pub fn wake_now(&mut self) {
        self.wake = 0;
        self.memories.l1.try_again();
    }
}
