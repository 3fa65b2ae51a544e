//! The one safe device context that the runtime, the driver and the old runtime all wrap.
//!
//! It holds the host's view of the device: what exists, and in which order work must happen. It
//! checks each request at once, as CUDA does, and hands the work to the [`Worker`].

mod arrays;
mod capture;
mod conditions;
mod events;
mod executables;
mod graphs;
mod handles;
mod launch;
mod memory;
mod modules;
mod options;
mod pools;
mod streams;
mod task;
mod textures;
mod timeline;
mod transfers;
mod user_objects;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use warpreel_emulator::texture::Textures;
use warpreel_formats::trace::{self, Awaited};

pub(crate) use self::arrays::ArrayShape;
use self::handles::Table;
pub(crate) use self::handles::{
    Array, Condition, Event, Executable, Function, Graph, Mipmap, Module, Node, Pool, Stream, UserObject,
    View,
};
pub(crate) use self::launch::Launch;
pub(crate) use self::memory::{Allocation, MemoryKind};
pub(crate) use self::pools::PoolInfo;
pub(crate) use self::streams::{per_thread_default, with_per_thread_default};
pub(crate) use self::task::{Branching, Task};
pub(crate) use self::textures::{Resource, Subresource};
use self::timeline::Timeline;
pub(crate) use self::transfers::{Call, Memcpy, Memset, Place, Side};
use crate::device;
use crate::error::{Error, Result, ensure};
use crate::process::{self, lock};
use crate::worker::{Ticket, Worker};

/// The launch attributes of a stream or a node, by number. They are hints, kept to be given back.
pub(crate) type Attributes = BTreeMap<u32, [u64; 8]>;

static CONTEXT: OnceLock<Result<Context>> = OnceLock::new();

/// The device, as the host sees it.
pub(crate) struct Context {
    state: Mutex<State>,
    worker: Arc<Worker>,
    /// The fault that the host has seen, which every later call returns.
    sticky: Mutex<Result>,
    /// A child that the process forks inherits the context, but not its threads.
    pid: u32,
}

/// All that a reset discards.
struct State {
    timeline: Timeline,
    options: options::Options,
    allocations: BTreeMap<u64, memory::Allocation>,
    allocated_bytes: u64,
    pools: Table<Pool, PoolInfo>,
    current_pool: Pool,
    graph_memory: PoolInfo,
    arrays: Table<Array, arrays::ArrayState>,
    mipmaps: Table<Mipmap, Vec<Array>>,
    views: Table<View, textures::ViewInfo>,
    views_made: u64,
    textures: Arc<Textures>,
    modules: Table<Module, modules::ModuleState>,
    functions: Table<Function, modules::FunctionState>,
    streams: streams::Streams,
    events: Table<Event, events::EventState>,
    captures: Table<Graph, capture::Capture>,
    captures_begun: u64,
    graphs: Table<Graph, graphs::GraphState>,
    node_owners: Table<Node, Graph>,
    /// The value, if any, that each launch starts a condition with.
    conditions: Table<Condition, Option<u32>>,
    executables: Table<Executable, executables::ExecutableState>,
    /// The references that the program itself holds.
    user_objects: Table<UserObject, (u64, Arc<user_objects::Destructor>)>,
    queried_keys: BTreeSet<&'static str>,
}

impl State {
    fn new(timeline: Timeline) -> Self {
        Self {
            timeline,
            options: options::Options::default(),
            allocations: BTreeMap::new(),
            allocated_bytes: 0,
            pools: Table([(Pool::DEFAULT, PoolInfo::default())].into()),
            current_pool: Pool::DEFAULT,
            graph_memory: PoolInfo::default(),
            arrays: Table::default(),
            mipmaps: Table::default(),
            views: Table::default(),
            views_made: 0,
            textures: Arc::default(),
            modules: Table::default(),
            functions: Table::default(),
            streams: streams::Streams::default(),
            events: Table::default(),
            captures: Table::default(),
            captures_begun: 0,
            graphs: Table::default(),
            node_owners: Table::default(),
            conditions: Table::default(),
            executables: Table::default(),
            user_objects: Table::default(),
            queried_keys: BTreeSet::new(),
        }
    }
}

impl Context {
    /// The context, which the first call starts, for a call that works even after a fault.
    pub(crate) fn get() -> Result<&'static Self> {
        let context = CONTEXT.get_or_init(Self::start).as_ref().map_err(|&error| error)?;
        ensure(context.pid == std::process::id(), Error::InitializationError)?;
        ensure(!context.worker.is_closed(), Error::CudartUnloading)?;
        Ok(context)
    }

    /// The context, unless the host has seen a kernel fault.
    pub(crate) fn live() -> Result<&'static Self> {
        let context = Self::get()?;
        lock(&context.sticky).map(|()| context)
    }

    /// The context, if a call has started it.
    pub(crate) fn started() -> Option<&'static Self> {
        CONTEXT.get().and_then(|_| Self::get().ok())
    }

    fn start() -> Result<Self> {
        let worker = Worker::start()?;
        let state = Mutex::new(State::new(Timeline::new(Arc::clone(&worker))));
        Ok(Self { state, worker, sticky: Mutex::new(Ok(())), pid: std::process::id() })
    }

    /// Lets the device finish, and closes the recording. The process is ending.
    pub(crate) fn shut_down(&self) {
        self.worker.shut_down();
    }

    /// Waits for the device, then discards everything that the program made, and any fault.
    pub(crate) fn reset(&self) {
        let ticket = self.state().timeline.host_wait(Awaited::Device, None);
        let _cleared_below = self.worker.queue.wait(ticket);
        let mut state = self.state();
        state.release_everything();
        *state = State::new(state.timeline.clone());
        self.worker.reset();
        *lock(&self.sticky) = Ok(());
    }

    /// Whether the program has allocated memory or used code since the start or the last reset.
    pub(crate) fn is_in_use(&self) -> bool {
        let state = self.state();
        !state.allocations.is_empty() || !state.modules.0.is_empty()
    }

    /// Waits for all work so far.
    pub(crate) fn synchronize(&self) -> Result {
        self.state().forbid_captures(|_| true)?;
        self.wait(Awaited::Device, None)
    }

    /// A device attribute, by CUDA's number. The trace keeps those that programs size their work by.
    pub(crate) fn attribute(&self, id: u32) -> Result<u32> {
        self.state().attribute(id)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Makes a change that may queue work, and then keeps the host from running too far ahead.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let changed = change(&mut self.state());
        self.worker.pace_host();
        changed
    }

    /// Makes the host wait for an item or for all, and tells the trace so. This is where faults surface.
    fn wait(&self, awaited: Awaited, ticket: Option<Ticket>) -> Result {
        ensure(!Worker::is_current_thread(), Error::NotPermitted)?;
        let mut state = self.state();
        state.trim_pools();
        let ticket = state.timeline.host_wait(awaited, ticket);
        drop(state);
        self.worker.queue.wait(ticket).inspect_err(|&fault| *lock(&self.sticky) = Err(fault))
    }

    /// Like [`Self::wait`], but gives up if the device is itself waiting for the host.
    fn query(&self, awaited: Awaited, ticket: Ticket) -> Result {
        ensure(!Worker::is_current_thread(), Error::NotPermitted)?;
        ensure(self.worker.queue.reach(ticket), Error::NotReady)?;
        self.wait(awaited, Some(ticket))
    }
}

impl State {
    fn attribute(&mut self, id: u32) -> Result<u32> {
        let value = device::attribute(&process::settings().device, id).ok_or(Error::InvalidValue)?;
        if let Some(key) = device::config_key(id).filter(|&key| self.queried_keys.insert(key)) {
            self.timeline.note(trace::Event::PropertyQuery { key: key.into(), value: value.into() });
        }
        Ok(value)
    }
}

/// Names something that CUDA can do and we cannot, once, and gives the status for it.
pub(crate) fn unsupported(what: impl std::fmt::Display) -> Error {
    process::tell_once(format_args!("{what} is not supported"));
    Error::NotSupported
}
