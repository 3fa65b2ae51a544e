//! Adding, reading and changing each kind of node, in a graph or in an executable.

use super::copies::{self, Copy3d};
use super::graph_parameters::{
    AllocationParameters, HostParameters, KernelParameters, MemsetParameters, task_of,
};
use super::graphs::EdgeData;
use super::{call, context, version};
use crate::api::abi::{In, Out, Word, entry_points};
use crate::context::{Branching, Condition, Event, Executable, Graph, Node, Task, executables, graphs};
use crate::error::{Error, Result};
use crate::host::Pointer;
use crate::process::unsupported;

/// The start of `cudaGraphNodeParams`, with the member of its union that `kind` selects.
#[derive(Clone, Copy)]
#[repr(C)]
struct Tagged<T> {
    kind: u32,
    reserved: [u32; 3],
    member: T,
}

/// `cudaConditionalNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
struct ConditionalParameters {
    condition: Condition,
    branching: u32,
    body_count: u32,
    bodies: u64,
}

type AnyParameters = Out<Tagged<()>>;

fn member<T: Copy>(parameters: AnyParameters) -> Result<T> {
    Ok(parameters.cast::<Tagged<T>>().get()?.member)
}

/// Changes the member, for the kinds of node that answer through it.
fn update_member<T: Copy>(
    parameters: AnyParameters,
    update: impl FnOnce(&mut T) -> Result<Node>,
) -> Result<Node> {
    let mut tagged = parameters.cast::<Tagged<T>>().get()?;
    let node = update(&mut tagged.member)?;
    parameters.cast().set(tagged).map(|()| node)
}

fn any_task(parameters: AnyParameters) -> Result<Task> {
    match parameters.get()?.kind {
        0 => member::<KernelParameters>(parameters)?.task(),
        1 => member::<Tagged<Copy3d>>(parameters)?.member.to_memcpy().map(Task::Memcpy),
        2 => member(parameters).map(MemsetParameters::task),
        3 => member::<HostParameters>(parameters)?.task(),
        4 => member(parameters).map(Task::Child),
        5 => Ok(Task::Empty),
        6 => member(parameters).map(Task::Wait),
        7 => member(parameters).map(Task::Record),
        8 | 9 => Err(unsupported("a graph node for an external semaphore")),
        11 => member(parameters).map(Task::Free),
        _ => Err(Error::InvalidValue),
    }
}

fn conditional_of(node: Node) -> Result<ConditionalParameters> {
    graphs::node(context()?, node, |node| {
        let Task::Conditional(conditional) = &node.task else { return Err(Error::InvalidValue) };
        Ok(ConditionalParameters {
            condition: conditional.condition,
            branching: conditional.branching as u32,
            body_count: conditional.bodies.len() as u32,
            bodies: conditional.bodies.as_ptr() as u64,
        })
    })
}

/// Answers with the parameters of a node of any kind.
fn describe_any(node: Node, out: AnyParameters) -> Result {
    fn give<T: Copy>(out: AnyParameters, kind: u32, member: T) -> Result {
        out.cast().set(Tagged { kind, reserved: [0; 3], member })
    }
    let task = task_of(node)?;
    let kind = task.kind();
    match task {
        Task::Launch(_) => give(out, kind, KernelParameters::of(node)?),
        Task::Memcpy(copy) => {
            give(out, kind, Tagged { kind: 0, reserved: [0; 3], member: Copy3d::of(copy)? })
        }
        Task::Memset(_) => give(out, kind, MemsetParameters::of(node)?),
        Task::Call(_) => give(out, kind, HostParameters::of(node)?),
        Task::Child(graph) => give(out, kind, graph),
        Task::Empty => give(out, kind, ()),
        Task::Wait(event) | Task::Record(event) => give(out, kind, event),
        Task::Allocate(_) => give(out, kind, AllocationParameters::of(node)?),
        Task::Free(address) => give(out, kind, address),
        Task::Conditional(_) => give(out, kind, conditional_of(node)?),
    }
}

fn set_attribute(node: Node, id: u32, value: [u64; 8]) -> Result {
    graphs::set_attribute(context()?, node, id, value)
}

fn add_any(
    out: Out<Node>,
    graph: Graph,
    dependencies: In<Node>,
    count: usize,
    parameters: AnyParameters,
) -> Result {
    let (out, dependencies) = (out.required()?, dependencies.to_vec(count)?);
    out.set(match parameters.get()?.kind {
        10 => update_member(parameters, |allocation: &mut AllocationParameters| {
            allocation.add(graph, &dependencies)
        }),
        13 => update_member(parameters, |node: &mut ConditionalParameters| {
            let branching = [Branching::If, Branching::While, Branching::Switch]
                .get(node.branching as usize)
                .ok_or(Error::InvalidValue)?;
            let added = graphs::add_conditional(
                context()?,
                graph,
                &dependencies,
                node.condition,
                *branching,
                node.body_count,
            )?;
            node.bodies = conditional_of(added)?.bodies;
            Ok(added)
        }),
        _ => graphs::add_node(context()?, graph, &dependencies, any_task(parameters)?),
    }?)
}

fn add(out: Out<Node>, graph: Graph, dependencies: In<Node>, count: usize, task: Task) -> Result {
    out.required()?.set(graphs::add_node(context()?, graph, &dependencies.to_vec(count)?, task)?)
}

fn set(node: Node, task: Task) -> Result {
    graphs::set_task(context()?, node, task)
}

fn set_in(executable: Executable, node: Node, task: Task) -> Result {
    executables::set_task(context()?, executable, node, task)
}

/// Answers with a part of a node's task, if the node is of the kind that `pick` knows.
fn answer<T: Copy>(out: Out<T>, node: Node, pick: fn(Task) -> Option<T>) -> Result {
    out.set(pick(task_of(node)?).ok_or(Error::InvalidValue)?)
}

entry_points! { via call;
    fn cudaGraphAddNode(out: Out<Node>, graph: Graph, after: In<Node>, fourth: Word, fifth: Word, sixth: Word) {
        let (data, count, parameters) = if version::is_13() { (fourth.output(), fifth, sixth) } else { (Out::NULL, fourth, fifth) };
        add_any(out, graph, after, count.value() as usize, parameters.output())?;
        EdgeData::apply(data, std::iter::repeat_n(out.get()?, count.value() as usize), true)
    }
    fn cudaGraphAddNode_v2(out: Out<Node>, graph: Graph, after: In<Node>, data: Out<EdgeData>, count: usize, parameters: AnyParameters) {
        add_any(out, graph, after, count, parameters)?;
        EdgeData::apply(data, std::iter::repeat_n(out.get()?, count), true)
    }
    fn cudaGraphNodeGetParams(node: Node, out: AnyParameters) { describe_any(node, out) }
    fn cudaGraphNodeSetParams(node: Node, parameters: AnyParameters) { set(node, any_task(parameters)?) }
    fn cudaGraphExecNodeSetParams(executable: Executable, node: Node, parameters: AnyParameters) { set_in(executable, node, any_task(parameters)?) }
    fn cudaGraphAddEmptyNode(out: Out<Node>, graph: Graph, after: In<Node>, count: usize) { add(out, graph, after, count, Task::Empty) }

    fn cudaGraphAddKernelNode(out: Out<Node>, graph: Graph, after: In<Node>, count: usize, kernel: In<KernelParameters>) {
        add(out, graph, after, count, kernel.get()?.task()?)
    }
    fn cudaGraphKernelNodeGetParams(node: Node, out: Out<KernelParameters<u64, u64>>) { out.set(KernelParameters::of(node)?) }
    fn cudaGraphKernelNodeSetParams(node: Node, kernel: In<KernelParameters>) { set(node, kernel.get()?.task()?) }
    fn cudaGraphExecKernelNodeSetParams(executable: Executable, node: Node, kernel: In<KernelParameters>) {
        set_in(executable, node, kernel.get()?.task()?)
    }
    fn cudaGraphKernelNodeGetAttribute(node: Node, id: u32, out: Out<[u64; 8]>) {
        graphs::node(context()?, node, |node| match &node.task {
            Task::Launch(launch) => match launch.attribute(id) {
                Some(words) => out.cast().set_all(&words),
                None => out.set(node.attributes.get(&id).copied().unwrap_or_default()),
            },
            _ => Err(Error::InvalidValue),
        })
    }
    fn cudaGraphKernelNodeSetAttribute(node: Node, id: u32, value: In<[u64; 8]>) { set_attribute(node, id, value.get()?) }
    fn cudaGraphKernelNodeCopyAttributes(to: Node, from: Node) {
        graphs::node(context()?, from, |node| Ok(node.attributes.clone()))?.into_iter().try_for_each(|(id, value)| set_attribute(to, id, value))
    }

    fn cudaGraphAddMemcpyNode(out: Out<Node>, graph: Graph, after: In<Node>, count: usize, copy: In<Copy3d>) {
        add(out, graph, after, count, Task::Memcpy(copy.get()?.to_memcpy()?))
    }
    fn cudaGraphMemcpyNodeGetParams(node: Node, out: Out<Copy3d<u64>>) {
        answer(out, node, |task| if let Task::Memcpy(copy) = task { Copy3d::of(copy).ok() } else { None })
    }
    fn cudaGraphMemcpyNodeSetParams(node: Node, copy: In<Copy3d>) { set(node, Task::Memcpy(copy.get()?.to_memcpy()?)) }
    fn cudaGraphExecMemcpyNodeSetParams(executable: Executable, node: Node, copy: In<Copy3d>) {
        set_in(executable, node, Task::Memcpy(copy.get()?.to_memcpy()?))
    }
    fn cudaGraphAddMemcpyNode1D(out: Out<Node>, graph: Graph, after: In<Node>, count: usize, to: Pointer, from: Pointer, bytes: u64, kind: u32) {
        add(out, graph, after, count, Task::Memcpy(copies::flat(to, from, bytes, kind)?))
    }
    fn cudaGraphMemcpyNodeSetParams1D(node: Node, to: Pointer, from: Pointer, bytes: u64, kind: u32) {
        set(node, Task::Memcpy(copies::flat(to, from, bytes, kind)?))
    }
    fn cudaGraphExecMemcpyNodeSetParams1D(executable: Executable, node: Node, to: Pointer, from: Pointer, bytes: u64, kind: u32) {
        set_in(executable, node, Task::Memcpy(copies::flat(to, from, bytes, kind)?))
    }
    fn cudaGraphAddMemcpyNodeToSymbol(
        out: Out<Node>, graph: Graph, after: In<Node>, count: usize, symbol: Pointer, from: Pointer, bytes: u64, offset: u64, kind: u32,
    ) {
        add(out, graph, after, count, Task::Memcpy(copies::to_symbol(symbol, from, bytes, offset, kind)?))
    }
    fn cudaGraphMemcpyNodeSetParamsToSymbol(node: Node, symbol: Pointer, from: Pointer, bytes: u64, offset: u64, kind: u32) {
        set(node, Task::Memcpy(copies::to_symbol(symbol, from, bytes, offset, kind)?))
    }
    fn cudaGraphExecMemcpyNodeSetParamsToSymbol(executable: Executable, node: Node, symbol: Pointer, from: Pointer, bytes: u64, offset: u64, kind: u32) {
        set_in(executable, node, Task::Memcpy(copies::to_symbol(symbol, from, bytes, offset, kind)?))
    }
    fn cudaGraphAddMemcpyNodeFromSymbol(
        out: Out<Node>, graph: Graph, after: In<Node>, count: usize, to: Pointer, symbol: Pointer, bytes: u64, offset: u64, kind: u32,
    ) {
        add(out, graph, after, count, Task::Memcpy(copies::from_symbol(to, symbol, bytes, offset, kind)?))
    }
    fn cudaGraphMemcpyNodeSetParamsFromSymbol(node: Node, to: Pointer, symbol: Pointer, bytes: u64, offset: u64, kind: u32) {
        set(node, Task::Memcpy(copies::from_symbol(to, symbol, bytes, offset, kind)?))
    }
    fn cudaGraphExecMemcpyNodeSetParamsFromSymbol(executable: Executable, node: Node, to: Pointer, symbol: Pointer, bytes: u64, offset: u64, kind: u32) {
        set_in(executable, node, Task::Memcpy(copies::from_symbol(to, symbol, bytes, offset, kind)?))
    }

    fn cudaGraphAddMemsetNode(out: Out<Node>, graph: Graph, after: In<Node>, count: usize, fill: In<MemsetParameters>) {
        add(out, graph, after, count, fill.get()?.task())
    }
    fn cudaGraphMemsetNodeGetParams(node: Node, out: Out<MemsetParameters>) { out.set(MemsetParameters::of(node)?) }
    fn cudaGraphMemsetNodeSetParams(node: Node, fill: In<MemsetParameters>) { set(node, fill.get()?.task()) }
    fn cudaGraphExecMemsetNodeSetParams(executable: Executable, node: Node, fill: In<MemsetParameters>) { set_in(executable, node, fill.get()?.task()) }

    fn cudaGraphAddHostNode(out: Out<Node>, graph: Graph, after: In<Node>, count: usize, host: In<HostParameters>) {
        add(out, graph, after, count, host.get()?.task()?)
    }
    fn cudaGraphHostNodeGetParams(node: Node, out: Out<HostParameters>) { out.set(HostParameters::of(node)?) }
    fn cudaGraphHostNodeSetParams(node: Node, host: In<HostParameters>) { set(node, host.get()?.task()?) }
    fn cudaGraphExecHostNodeSetParams(executable: Executable, node: Node, host: In<HostParameters>) { set_in(executable, node, host.get()?.task()?) }

    fn cudaGraphAddChildGraphNode(out: Out<Node>, graph: Graph, after: In<Node>, count: usize, child: Graph) {
        add(out, graph, after, count, Task::Child(child))
    }
    fn cudaGraphChildGraphNodeGetGraph(node: Node, out: Out<Graph>) {
        answer(out, node, |task| if let Task::Child(child) = task { Some(child) } else { None })
    }
    fn cudaGraphExecChildGraphNodeSetParams(executable: Executable, node: Node, child: Graph) { set_in(executable, node, Task::Child(child)) }

    fn cudaGraphAddEventRecordNode(out: Out<Node>, graph: Graph, after: In<Node>, count: usize, event: Event) {
        add(out, graph, after, count, Task::Record(event))
    }
    fn cudaGraphEventRecordNodeGetEvent(node: Node, out: Out<Event>) {
        answer(out, node, |task| if let Task::Record(event) = task { Some(event) } else { None })
    }
    fn cudaGraphEventRecordNodeSetEvent(node: Node, event: Event) { set(node, Task::Record(event)) }
    fn cudaGraphExecEventRecordNodeSetEvent(executable: Executable, node: Node, event: Event) { set_in(executable, node, Task::Record(event)) }
    fn cudaGraphAddEventWaitNode(out: Out<Node>, graph: Graph, after: In<Node>, count: usize, event: Event) {
        add(out, graph, after, count, Task::Wait(event))
    }
    fn cudaGraphEventWaitNodeGetEvent(node: Node, out: Out<Event>) {
        answer(out, node, |task| if let Task::Wait(event) = task { Some(event) } else { None })
    }
    fn cudaGraphEventWaitNodeSetEvent(node: Node, event: Event) { set(node, Task::Wait(event)) }
    fn cudaGraphExecEventWaitNodeSetEvent(executable: Executable, node: Node, event: Event) { set_in(executable, node, Task::Wait(event)) }

    fn cudaGraphAddMemAllocNode(out: Out<Node>, graph: Graph, after: In<Node>, count: usize, parameters: Out<AllocationParameters>) {
        let mut allocation = parameters.get()?;
        out.required()?.set(allocation.add(graph, &after.to_vec(count)?)?)?;
        parameters.set(allocation)
    }
    fn cudaGraphMemAllocNodeGetParams(node: Node, out: Out<AllocationParameters>) { out.set(AllocationParameters::of(node)?) }
    fn cudaGraphAddMemFreeNode(out: Out<Node>, graph: Graph, after: In<Node>, count: usize, address: u64) {
        add(out, graph, after, count, Task::Free(address))
    }
    fn cudaGraphMemFreeNodeGetParams(node: Node, out: Out<u64>) {
        answer(out, node, |task| if let Task::Free(address) = task { Some(address) } else { None })
    }
    fn cudaGraphConditionalHandleCreate_v2(out: Out<Condition>, graph: Graph, _context: u64, default: u32, flags: u32) {
        out.required()?.set(graphs::create_condition(context()?, graph, default, flags)?)
    }
    fn cudaGraphConditionalHandleCreate(out: Out<Condition>, graph: Graph, default: u32, flags: u32) {
        out.required()?.set(graphs::create_condition(context()?, graph, default, flags)?)
    }
}
