//! Stream-ordered memory: pools, and the allocations that graphs own.
//!
//! What a stream frees, that stream can have again at once, and any other once the host has seen it go.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use warpreel_emulator::Gaps;

use super::handles::Table;
use super::timeline::Timeline;
use super::{Allocation, Context, Graph, MemoryKind, Node, Pool, State, Stream, Task, graphs, streams};
use crate::error::{Error, Result, ensure, valid};
use crate::process::lock;
use crate::worker::Ticket;

/// Pools reserve memory in steps of this size.
const RESERVATION_BYTES: u64 = 2 << 20;

impl Pool {
    /// The device's default pool.
    pub(crate) const DEFAULT: Self = Self(0x3fff_ffff_fff0);
}

/// A figure and the most that it has been.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Gauge {
    pub current: u64,
    pub peak: u64,
}

impl Gauge {
    fn set(&mut self, value: u64) {
        *self = Self { current: value, peak: self.peak.max(value) };
    }
}

/// The settings and accounts of a pool, or of all graphs' memory.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PoolInfo {
    /// Whether each of CUDA's three reuse policies is turned off.
    pub reuse_forbidden: [bool; 3],
    pub release_threshold: u64,
    /// The most that it may hold; 0 for no limit.
    pub max_bytes: u64,
    pub used: Gauge,
    pub reserved: Gauge,
}

impl PoolInfo {
    fn take(&mut self, bytes: u64) {
        self.used.set(self.used.current + bytes);
        self.reserved.set(self.reserved.current.max(self.used.current.next_multiple_of(RESERVATION_BYTES)));
    }

    /// Gives back reserved memory that is neither in use nor within `keep` bytes.
    pub(crate) fn trim(&mut self, keep: u64) {
        let needed =
            self.used.current.max(keep).checked_next_multiple_of(RESERVATION_BYTES).unwrap_or(u64::MAX);
        self.reserved.set(self.reserved.current.min(needed));
    }
}

/// The memory of an allocation node, which lasts as long as any graph or executable has that node.
#[derive(Debug)]
pub(crate) struct GraphMemory {
    pub address: u64,
    pub bytes: u64,
    orphans: Arc<Mutex<Vec<u64>>>,
}

impl Drop for GraphMemory {
    fn drop(&mut self) {
        lock(&self.orphans).push(self.address);
    }
}

struct GraphAllocation {
    bytes: u64,
    /// Whether a launch has allocated it, and nothing has freed it since.
    is_live: bool,
    /// Whether no graph can bring it to life again.
    is_orphan: bool,
}

/// The addresses that a stream has freed.
#[derive(Default)]
struct Freed {
    gaps: Gaps,
    /// The last of those frees.
    last: Ticket,
}

pub(super) struct Pools {
    table: Table<Pool, PoolInfo>,
    current: Pool,
    freed: BTreeMap<Stream, Freed>,
    /// The streams in `freed`, by their last free.
    by_age: BTreeMap<Ticket, Stream>,
    graph_accounts: PoolInfo,
    graph_allocations: BTreeMap<u64, GraphAllocation>,
    /// Addresses whose nodes have gone since the last look.
    orphans: Arc<Mutex<Vec<u64>>>,
}

impl Default for Pools {
    fn default() -> Self {
        Self {
            table: Table([(Pool::DEFAULT, PoolInfo::default())].into()),
            current: Pool::DEFAULT,
            freed: BTreeMap::new(),
            by_age: BTreeMap::new(),
            graph_accounts: PoolInfo::default(),
            graph_allocations: BTreeMap::new(),
            orphans: Arc::default(),
        }
    }
}

impl Pools {
    /// Credits an allocation that is being freed to its pool, if it has one.
    pub(super) fn credit(&mut self, allocation: &Allocation) {
        if let MemoryKind::Pooled(pool) = allocation.kind
            && let Ok(pool) = self.table.get_mut(pool)
        {
            pool.used.current -= allocation.bytes;
        }
    }

    /// Trims each pool to its threshold, which CUDA does whenever the host waits.
    pub(super) fn trim(&mut self) {
        self.table.0.values_mut().for_each(|pool| pool.trim(pool.release_threshold));
    }

    /// Lets any allocation have the addresses that the host has seen streams free.
    pub(super) fn reclaim(&mut self, timeline: &mut Timeline) {
        while let Some(oldest) = self.by_age.first_entry().filter(|oldest| timeline.has_seen(*oldest.key())) {
            let (last, stream) = oldest.remove_entry();
            let freed = self.freed.remove(&stream).filter(|_| timeline.worker().queue.reach(last));
            freed.unwrap_or_default().gaps.ranges().for_each(|range| timeline.worker().memory.recycle(range));
        }
    }

    fn keep_for(&mut self, stream: Stream, addresses: Range<u64>, last: Ticket) {
        let freed = self.freed.entry(stream).or_default();
        freed.gaps.add(addresses);
        self.by_age.remove(&std::mem::replace(&mut freed.last, last));
        self.by_age.insert(last, stream);
    }

    /// Whether memory of a graph's is allocated now.
    pub(super) fn is_live(&self, address: u64) -> Result<bool> {
        self.graph_allocations.get(&address).map(|allocation| allocation.is_live).ok_or(Error::InvalidValue)
    }

    pub(super) fn set_live(&mut self, address: u64, is_live: bool) -> Result {
        let allocation = self.graph_allocations.get_mut(&address).ok_or(Error::InvalidValue)?;
        match (std::mem::replace(&mut allocation.is_live, is_live), is_live) {
            (false, true) => self.graph_accounts.take(allocation.bytes),
            (true, false) => self.graph_accounts.used.current -= allocation.bytes,
            _ => {}
        }
        if allocation.is_orphan {
            lock(&self.orphans).push(address);
        }
        Ok(())
    }

    /// Takes the graph memory that is not live and that no graph can bring to life again.
    fn take_unused(&mut self) -> Vec<u64> {
        let mut orphans = std::mem::take(&mut *lock(&self.orphans));
        orphans.retain(|address| {
            let Some(allocation) = self.graph_allocations.get_mut(address) else { return false };
            allocation.is_orphan = true;
            !allocation.is_live && self.graph_allocations.remove(address).is_some()
        });
        orphans
    }
}

/// Releases the memory that went with the graphs that were just destroyed.
pub(super) fn release_unused_graph_memory(state: &mut State) {
    for address in state.pools.take_unused() {
        state.allocations.release_later(&mut state.timeline, address);
    }
}

/// Frees, from outside, what a graph has left allocated.
pub(super) fn free_graph_memory(state: &mut State, address: u64) -> Result {
    valid(state.pools.is_live(address)?)?;
    state.pools.set_live(address, false).map(|()| release_unused_graph_memory(state))
}

fn allocation_task(state: &mut State, bytes: u64) -> Result<(Task, u64)> {
    let address = state.allocations.allocate(&state.timeline, bytes, MemoryKind::Graph, 0)?;
    state
        .pools
        .graph_allocations
        .insert(address, GraphAllocation { bytes, is_live: false, is_orphan: false });
    let memory = GraphMemory { address, bytes, orphans: Arc::clone(&state.pools.orphans) };
    Ok((Task::Allocate(Arc::new(memory)), address))
}

pub(crate) fn create(context: &Context, max_bytes: u64) -> Pool {
    context.state().pools.table.add(PoolInfo { max_bytes, ..PoolInfo::default() })
}

/// Destroys a pool. What was allocated from it stays until it is freed.
pub(crate) fn destroy(context: &Context, pool: Pool) -> Result {
    valid(pool != Pool::DEFAULT)?;
    let pools = &mut context.state().pools;
    if pools.current == pool {
        pools.current = Pool::DEFAULT;
    }
    pools.table.remove(pool).map(drop)
}

/// The pool that allocations use unless they name one, after making that `new` if it is given.
pub(crate) fn current(context: &Context, new: Option<Pool>) -> Result<Pool> {
    let pools = &mut context.state().pools;
    let pool = new.unwrap_or(pools.current);
    pools.table.get(pool)?;
    pools.current = pool;
    Ok(pool)
}

/// Reads or changes a pool's settings and accounts.
pub(crate) fn info<T>(context: &Context, pool: Pool, access: impl FnOnce(&mut PoolInfo) -> T) -> Result<T> {
    context.state().pools.table.get_mut(pool).map(access)
}

/// Reads or changes the accounts of all graphs' memory.
pub(crate) fn graph_memory_info<T>(context: &Context, access: impl FnOnce(&mut PoolInfo) -> T) -> T {
    access(&mut context.state().pools.graph_accounts)
}

/// Allocates in stream order, from the current pool unless one is named.
pub(crate) fn allocate(context: &Context, bytes: u64, pool: Option<Pool>, stream: Stream) -> Result<u64> {
    let state = &mut *context.state();
    let (stream, pool) =
        (state.streams.resolve(&mut state.timeline, stream)?, pool.unwrap_or(state.pools.current));
    let &PoolInfo { max_bytes, used, .. } = state.pools.table.get(pool)?;
    if bytes == 0 {
        return Ok(0);
    }
    if state.captures.graph_of(stream)?.is_some() {
        let (task, address) = allocation_task(state, bytes)?;
        return streams::add_task(state, task, stream).map(|()| address);
    }
    ensure(max_bytes == 0 || used.current.saturating_add(bytes) <= max_bytes, Error::MemoryAllocation)?;
    // The emulator must be done with the old memory before the new can have its addresses. The trace shows no wait.
    let freed = state.pools.freed.get_mut(&stream).filter(|freed| context.worker.queue.reach(freed.last));
    let kind = MemoryKind::Pooled(pool);
    let address = match freed.and_then(|freed| context.worker.memory.allocate_among(&mut freed.gaps, bytes)) {
        Some(allocation) => state.allocations.admit(&state.timeline, &allocation, kind, 0),
        None => state.allocations.allocate(&state.timeline, bytes, kind, 0)?,
    };
    state.pools.table.get_mut(pool)?.take(bytes);
    Ok(address)
}

/// Frees device memory once a stream gets here.
pub(crate) fn free(context: &Context, address: u64, stream: Stream) -> Result {
    if address == 0 {
        return Ok(());
    }
    context.change(|state| {
        let stream = state.streams.resolve(&mut state.timeline, stream)?;
        let allocation = *state.allocations.starting_at(address)?;
        if state.captures.graph_of(stream)?.is_some() || state.pools.is_live(address) == Ok(true) {
            return streams::add_task(state, Task::Free(address), stream);
        }
        valid(matches!(allocation.kind, MemoryKind::Device | MemoryKind::Pooled(_)))?;
        streams::extend(state, stream, |state, lane| {
            let addresses = state.allocations.release_in(&mut state.timeline, lane, address)?;
            state.pools.credit(&allocation);
            state.pools.keep_for(stream, addresses, lane.last);
            Ok(())
        })
    })
}

/// Adds a node that allocates memory. Returns it and the memory's address.
pub(crate) fn add_allocation_node(
    context: &Context,
    graph: Graph,
    dependencies: &[Node],
    bytes: u64,
) -> Result<(Node, u64)> {
    valid(bytes > 0)?;
    let state = &mut *context.state();
    state.graphs.get(graph)?.check_members(dependencies)?;
    let (task, address) = allocation_task(state, bytes)?;
    Ok((graphs::add_checked(state, graph, dependencies, task)?, address))
}
