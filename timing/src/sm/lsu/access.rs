//! Turns the addresses of a memory instruction into the work that the load/store unit will do.
//! This happens as soon as the instruction is next, so the trace need not keep its addresses.

use std::ops::{Index, IndexMut};

use warpreel_formats::config::Config;
use warpreel_formats::trace::{
    Addresses, CacheOperator, Detail, LaneMask, MemoryOp, OpClass, Space, Step, WARP_SIZE, lanes,
};

use super::banks::{Repeats, SharedBanks};
use super::coalescer::{Coalescer, Transaction, segment_bytes, warp_parts};
use crate::compat::CompatConfig;
use crate::sm::code::Op;
use crate::sm::keys::{ConstantCacheConfig, L1Config, SharedConfig, SmConfig, TextureCacheConfig};
use crate::{RequestKind, Requester, SECTOR_BYTES, WarpSlot};

/// Where local memory starts.
const LOCAL_BASE: u64 = 0x1F88_0000;
const WORD_BYTES: u64 = 4;

/// One transaction in [`Access::remaining`]. It is more than the sectors that an access can await.
pub(super) const TRANSACTION: u32 = 1 << 16;

/// The way that an access takes through the load/store unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Target {
    /// It only passes through: a fence, or an access by no lane.
    #[default]
    Nothing,
    Shared,
    Constant,
    Texture,
    L1,
    /// Past the L1, to the crossbar.
    Crossbar,
}

/// One memory instruction, from before its issue until it completes.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Access {
    pub target: Target,
    /// `Load`, `Store` or `Atomic`.
    pub kind: RequestKind,
    pub warp: WarpSlot,
    /// Whether its warp is blocked until it has its answer.
    pub blocks_warp: bool,
    /// Whether it is an asynchronous copy.
    pub is_copy: bool,
    /// Its parts that are not done: a [`TRANSACTION`] for each, or the sectors of one that is answered directly.
    pub remaining: u32,
    /// Cycles for which it holds the banks of shared memory.
    pub passes: u32,
    pub requester: Requester,
    pub transactions: Vec<Transaction>,
}

impl Access {
    /// Its index in the kernel, once it has issued.
    #[inline(always)]
    pub fn instruction(&self) -> usize {
        self.requester.instruction as usize
    }

    /// Whether it reads from global, local or texture memory.
    #[inline]
    pub fn is_long(&self) -> bool {
        matches!(self.target, Target::Texture | Target::L1 | Target::Crossbar)
            && self.kind != RequestKind::Store
    }
}

/// The accesses of one SM. Their storage is used again, latest first.
#[derive(Default)]
pub(crate) struct Accesses {
    records: Vec<Access>,
    free: Vec<u32>,
}

impl Accesses {
    #[inline]
    pub fn allocate(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.records.push(Access::default());
            self.records.len() as u32 - 1
        })
    }

    #[inline]
    pub fn free(&mut self, id: u32) {
        self.free.push(id);
    }
}

impl Index<u32> for Accesses {
    type Output = Access;

    #[inline]
    fn index(&self, id: u32) -> &Access {
        &self.records[id as usize]
    }
}

impl IndexMut<u32> for Accesses {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut Access {
        &mut self.records[id as usize]
    }
}

/// How the threads of a launch interleave their local memory, word by word.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LocalLayout {
    pub sm: u64,
    pub sms: u64,
    pub warps_per_block: u64,
    pub blocks_per_sm: u64,
}

impl LocalLayout {
    /// The offset in local memory of a byte of the first lane of a warp. Lanes are a word apart.
    fn offset(&self, warp: WarpSlot, byte: u64) -> u64 {
        let (block, warp) =
            (u64::from(warp.0) / self.warps_per_block, u64::from(warp.0) % self.warps_per_block);
        let warps_before = (block * self.sms + self.sm) * self.warps_per_block + warp;
        let all_warps = self.sms * self.blocks_per_sm * self.warps_per_block;
        let row = (byte / WORD_BYTES).wrapping_mul(all_warps).wrapping_add(warps_before);
        row.wrapping_mul(WARP_SIZE as u64 * WORD_BYTES) + byte % WORD_BYTES
    }
}

/// The part of a design that decides what an access becomes.
pub(crate) struct Planner {
    pub local: LocalLayout,
    local_base: u64,
    banks: SharedBanks,
    shared_repeats: Repeats,
    extra_passes_128: u32,
    shared_atomic_repeats: Repeats,
    constant_line: u32,
    texture_line: u32,
    /// The largest transaction of an access that is not cut into sectors.
    largest_segment: u32,
    l1_enabled: bool,
    bypass_global: bool,
    first_element_only: bool,
    atomics_block: bool,
}

impl Planner {
    pub fn new(config: &Config) -> Self {
        let (sm, shared, l1) = (SmConfig::of(config), SharedConfig::of(config), L1Config::of(config));
        let shared_repeats = if shared.limited_broadcast { Repeats::OneBroadcast } else { Repeats::Free };
        Self {
            local: LocalLayout::default(),
            local_base: crate::sm::apart_from_data(config) + LOCAL_BASE,
            banks: SharedBanks { count: shared.banks, warp_parts: sm.warp_parts },
            shared_repeats,
            extra_passes_128: shared.extra_passes_128,
            shared_atomic_repeats: if shared.serial_atomics { Repeats::Serial } else { shared_repeats },
            constant_line: ConstantCacheConfig::of(config).cache.line_size,
            texture_line: TextureCacheConfig::of(config).cache.line_size,
            largest_segment: if sm.sector_coalescing { SECTOR_BYTES as u32 } else { l1.cache.line_size },
            l1_enabled: l1.enabled,
            bypass_global: l1.bypass_global,
            first_element_only: CompatConfig::of(config).vector_first_element,
            atomics_block: sm.atomics_block,
        }
    }

    /// Fills in all of an access but who issued it and when.
    #[inline(always)]
    pub fn plan(&self, access: &mut Access, warp: WarpSlot, op: &Op, step: &Step) {
        access.kind = match op.class {
            OpClass::Store | OpClass::Fence => RequestKind::Store,
            OpClass::Atomic | OpClass::Reduction => RequestKind::Atomic,
            _ => RequestKind::Load,
        };
        (access.warp, access.passes, access.blocks_warp) = (warp, 1, false);
        access.is_copy = op.class == OpClass::AsyncCopy;
        access.transactions.clear();
        let (Detail::Access(space, addresses), Some(memory)) = (step.detail, op.memory) else {
            let is_shared = op.memory.is_some_and(|memory| memory.space == Some(Space::Shared));
            (access.target, access.remaining) = (if is_shared { Target::Shared } else { Target::Nothing }, 0);
            return;
        };
        (access.requester.space, access.requester.cache) = (space, memory.cache);
        access.blocks_warp = op.class == OpClass::Atomic && self.atomics_block;
        access.target = match space {
            _ if op.class == OpClass::Texture => Target::Texture,
            Space::Shared => Target::Shared,
            Space::Constant | Space::Parameter if access.kind == RequestKind::Load => Target::Constant,
            _ if !self.l1_enabled || self.wants_sectors(access.kind, space, memory.cache) => Target::Crossbar,
            _ => Target::L1,
        };
        match access.target {
            Target::Shared => {
                let is_atomic = access.kind == RequestKind::Atomic;
                let repeats = if is_atomic { self.shared_atomic_repeats } else { self.shared_repeats };
                access.passes = self.banks.passes(addresses, step.executed, repeats);
                access.passes += if memory.lane_bytes() >= 16 { self.extra_passes_128 } else { 0 };
            }
            Target::Constant | Target::Texture => {
                let line =
                    if access.target == Target::Constant { self.constant_line } else { self.texture_line };
                Coalescer::new(&mut access.transactions, line).add_lanes(
                    addresses,
                    step.executed,
                    self.width(memory),
                );
            }
            _ => self.coalesce(access, memory, addresses, step.executed),
        }
        access.remaining = access.transactions.len() as u32 * TRANSACTION;
    }

    /// Whether an access goes past the L1 a sector at a time.
    #[inline]
    fn wants_sectors(&self, kind: RequestKind, space: Space, cache: CacheOperator) -> bool {
        let skips = self.bypass_global && space == Space::Global && cache != CacheOperator::ReadOnly;
        skips || kind == RequestKind::Atomic || cache == CacheOperator::Global
    }

    /// The bytes that each lane touches.
    #[inline]
    fn width(&self, memory: MemoryOp) -> u32 {
        if self.first_element_only { memory.element_bytes.into() } else { memory.lane_bytes() }.max(1)
    }

    fn coalesce(&self, access: &mut Access, memory: MemoryOp, addresses: Addresses, executed: LaneMask) {
        let (width, space) = (self.width(memory), access.requester.space);
        let in_sectors = self.wants_sectors(access.kind, space, memory.cache);
        let segment =
            segment_bytes(width).min(if in_sectors { SECTOR_BYTES as u32 } else { self.largest_segment });
        for part in warp_parts(executed, self.banks.warp_parts) {
            let mut coalescer = Coalescer::new(&mut access.transactions, segment);
            if space == Space::Local {
                self.add_local(&mut coalescer, access.warp, addresses, part, width);
            } else if access.kind == RequestKind::Atomic {
                lanes(part).for_each(|lane| coalescer.add_atomic(addresses.lane(lane), width));
            } else {
                coalescer.add_lanes(addresses, part, width);
            }
        }
    }

    fn add_local(
        &self,
        coalescer: &mut Coalescer,
        warp: WarpSlot,
        offsets: Addresses,
        executed: LaneMask,
        width: u32,
    ) {
        let piece = width.min(WORD_BYTES as u32);
        for word in (0..u64::from(width)).step_by(WORD_BYTES as usize) {
            let lane_zero = |offset: u64| {
                self.local_base.wrapping_add(self.local.offset(warp, offset.wrapping_add(word)))
            };
            if let Addresses::Strided { base, stride: 0 } = offsets {
                let row = Addresses::Strided { base: lane_zero(base), stride: WORD_BYTES as i64 };
                coalescer.add_lanes(row, executed, piece);
                continue;
            }
            for lane in lanes(executed) {
                coalescer
                    .add_range(lane_zero(offsets.lane(lane)).wrapping_add(lane as u64 * WORD_BYTES), piece);
            }
        }
    }
}
