//! The structs that describe a node of a graph, and the tasks that they stand for.

use super::kernels::{self, Configuration};
use super::pools::PoolProperties;
use super::{context, registry};
use crate::api::abi::{CDim3, In};
use crate::context::{Memset, Node, Stream, Task, graphs, pools};
use crate::error::{Error, Result};
use crate::host::Pointer;
use crate::worker::HostCall;

/// `cudaKernelNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct KernelParameters<Function = Pointer, Arguments = In<Pointer>> {
    function: Function,
    grid: CDim3,
    block: CDim3,
    shared_bytes: u32,
    arguments: Arguments,
    extra: In<Pointer>,
}

impl KernelParameters {
    pub(super) fn task(self) -> Result<Task> {
        let Self { function, grid, block, shared_bytes, arguments, extra } = self;
        let configuration =
            Configuration { grid, block, shared_bytes: shared_bytes.into(), stream: Stream::DEFAULT };
        kernels::describe(function, configuration, arguments, extra).map(Task::Launch)
    }
}

impl KernelParameters<u64, u64> {
    /// A kernel node's parameters. The pointers to its arguments last until the node changes.
    pub(super) fn of(node: Node) -> Result<Self> {
        let Task::Launch(launch) = task_of(node)? else { return Err(Error::InvalidValue) };
        Ok(Self {
            function: registry::host_function(launch.function),
            grid: CDim3(launch.grid.0),
            block: CDim3(launch.block.0),
            shared_bytes: launch.shared_bytes as u32,
            arguments: graphs::lend_arguments(context()?, node)?,
            extra: In::NULL,
        })
    }
}

/// `cudaMemsetParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct MemsetParameters {
    address: u64,
    pitch: u64,
    value: u32,
    element_bytes: u32,
    width: u64,
    rows: u64,
}

impl MemsetParameters {
    pub(crate) fn task(self) -> Task {
        let Self { address, pitch, value, element_bytes, width, rows } = self;
        let extent = [width.saturating_mul(element_bytes.into()), rows, 1];
        Task::Memset(Memset { address, pitch, rows, extent, value, element_bytes })
    }

    pub(crate) fn of(node: Node) -> Result<Self> {
        let Task::Memset(Memset { address, pitch, extent, value, element_bytes, .. }) = task_of(node)? else {
            return Err(Error::InvalidValue);
        };
        Ok(Self {
            address,
            pitch,
            value,
            element_bytes,
            width: extent[0] / u64::from(element_bytes),
            rows: extent[1],
        })
    }
}

/// `cudaHostNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct HostParameters {
    function: Option<extern "C" fn(u64)>,
    data: u64,
}

impl HostParameters {
    pub(crate) fn task(self) -> Result<Task> {
        Ok(Task::Call(HostCall::Function(self.function.ok_or(Error::InvalidValue)?, self.data)))
    }

    pub(crate) fn of(node: Node) -> Result<Self> {
        let Task::Call(HostCall::Function(function, data)) = task_of(node)? else {
            return Err(Error::InvalidValue);
        };
        Ok(Self { function: Some(function), data })
    }
}

/// `cudaMemAllocNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct AllocationParameters {
    pool: PoolProperties,
    accesses: [u64; 2],
    bytes: u64,
    address: u64,
}

impl AllocationParameters {
    /// Adds the node, and notes where its memory will be.
    pub(super) fn add(&mut self, graph: crate::context::Graph, dependencies: &[Node]) -> Result<Node> {
        self.pool.check()?;
        let (node, address) = pools::add_allocation_node(context()?, graph, dependencies, self.bytes)?;
        self.address = address;
        Ok(node)
    }

    pub(super) fn of(node: Node) -> Result<Self> {
        let Task::Allocate(memory) = task_of(node)? else { return Err(Error::InvalidValue) };
        Ok(Self {
            pool: PoolProperties::DEFAULT,
            accesses: [0; 2],
            bytes: memory.bytes,
            address: memory.address,
        })
    }
}

pub(super) fn task_of(node: Node) -> Result<Task> {
    graphs::node(context()?, node, |node| Ok(node.task.clone()))
}
