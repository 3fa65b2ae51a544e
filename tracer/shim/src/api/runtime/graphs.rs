//! Whole graphs: their shape, their executables, and the user objects that they hold.
//!
//! The data that CUDA 12.3 added to edges only lets a node start early, so every edge is a plain one here.

use std::fmt::Write;

use super::graph_parameters::task_of;
use super::{call, context, version};
use crate::api::abi::{In, Out, Text, Word, entry_points};
use crate::context::{
    Executable, Graph, Node, Stream, Task, UserObject, executables, graphs, modules, streams, user_objects,
};
use crate::error::{Error, Result, valid};
use crate::process;
use crate::worker::HostCall;

/// `cudaGraphInstantiateParams`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Instantiation {
    flags: u64,
    upload_stream: Stream,
    error_node: Node,
    result: u32,
}

/// `cudaGraphExecUpdateResultInfo`.
#[derive(Clone, Copy)]
#[repr(C)]
struct UpdateResult {
    result: u32,
    error_node: Node,
    error_from_node: Node,
}

/// `cudaGraphEdgeData`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct EdgeData {
    from_port: u8,
    to_port: u8,
    kind: u8,
    reserved: [u8; 5],
}

impl EdgeData {
    const PROGRAMMATIC: Self = Self { from_port: 1, to_port: 0, kind: 1, reserved: [0; 5] };

    /// Applies the data, if there is any, of edges into these nodes that were just added or removed.
    pub(super) fn apply(data: Out<Self>, ends: impl Iterator<Item = Node>, present: bool) -> Result {
        for (index, to) in ends.enumerate().filter(|_| !data.is_null()) {
            if data.offset(index).get()?.kind == Self::PROGRAMMATIC.kind {
                graphs::set_programmatic(context()?, to, present)?;
            }
        }
        Ok(())
    }
}

/// Gives the data of as many edges as the list before it has told of.
fn answer_data(edges: impl Iterator<Item = (Node, Node)>, (data, count): EdgeAnswers) -> Result {
    for (index, edge) in edges.take(if data.is_null() { 0 } else { count.get()? }).enumerate() {
        let is_programmatic = graphs::is_programmatic(context()?, edge)?;
        data.offset(index).set(if is_programmatic { EdgeData::PROGRAMMATIC } else { EdgeData::default() })?;
    }
    Ok(())
}

/// Where the data of edges and their count go.
type EdgeAnswers = (Out<EdgeData>, Out<usize>);

/// Answers a question about a list. With no array it gives the length; otherwise it fills the array,
/// with nulls after the list's end, and says how many it gave.
fn answer_list(nodes: &[Node], out: Out<Node>, count: Out<usize>) -> Result {
    if out.is_null() {
        return count.set(nodes.len());
    }
    let mut answer = nodes.to_vec();
    answer.resize(count.get()?, Node::default());
    out.set_all(&answer)?;
    count.set(nodes.len().min(answer.len()))
}

/// The last arguments of a question about edges, before which CUDA 13 put an array for their data.
fn edge_answers(first: Word, second: Word) -> EdgeAnswers {
    if version::is_13() { (first.output(), second.output()) } else { (Out::NULL, first.output()) }
}

fn edges(graph: Graph, from: Out<Node>, to: Out<Node>, (data, count): EdgeAnswers) -> Result {
    valid(from.is_null() == to.is_null() && (data.is_null() || !to.is_null()))?;
    let edges = graphs::edges(context()?, graph)?;
    let ((sources, targets), capacity): ((Vec<_>, Vec<_>), _) = (edges.iter().copied().unzip(), count.get()?);
    answer_list(&sources, from, count)?;
    count.set(capacity)?;
    answer_list(&targets, to, count).and_then(|()| answer_data(edges.into_iter(), (data, count)))
}

fn dependencies(node: Node, out: Out<Node>, (data, count): EdgeAnswers) -> Result {
    valid(data.is_null() || !out.is_null())?;
    let nodes = graphs::node(context()?, node, |node| Ok(node.dependencies.clone()))?;
    answer_list(&nodes, out, count)
        .and_then(|()| answer_data(nodes.iter().map(|&from| (from, node)), (data, count)))
}

fn dependents(node: Node, out: Out<Node>, (data, count): EdgeAnswers) -> Result {
    valid(data.is_null() || !out.is_null())?;
    let nodes = graphs::node(context()?, node, |node| Ok(Vec::from_iter(node.dependents.clone())))?;
    answer_list(&nodes, out, count)
        .and_then(|()| answer_data(nodes.iter().map(|&to| (node, to)), (data, count)))
}

fn set_edges(
    graph: Graph,
    from: In<Node>,
    to: In<Node>,
    (data, count): (Out<EdgeData>, Word),
    present: bool,
) -> Result {
    let count = count.value() as usize;
    let edges = Vec::from_iter(from.to_vec(count)?.into_iter().zip(to.to_vec(count)?));
    graphs::set_edges(context()?, graph, &edges, present)?;
    EdgeData::apply(data, edges.iter().map(|&(_, to)| to), present)
}

/// The last arguments of a change to edges, which CUDA 13 extended likewise.
fn edge_arguments(first: Word, second: Word) -> (Out<EdgeData>, Word) {
    if version::is_13() { (first.output(), second) } else { (Out::NULL, first) }
}

fn instantiate(out: Out<Executable>, graph: Graph, flags: u64) -> Result {
    out.required()?.set(executables::instantiate(context()?, graph, flags)?)
}

/// The graph in Graphviz's language.
fn drawing(graph: Graph) -> Result<String> {
    let context = context()?;
    let mut text = String::from("digraph dot {\n");
    for node in graphs::nodes(context, graph, |_| true)? {
        let label = match task_of(node)? {
            Task::Launch(launch) => process::demangled(&modules::function_name(context, launch.function)?),
            Task::Memcpy(_) => "MEMCPY".into(),
            Task::Memset(_) => "MEMSET".into(),
            Task::Call(_) => "HOST".into(),
            Task::Child(_) => "GRAPH".into(),
            Task::Empty => "EMPTY".into(),
            Task::Wait(_) => "EVENT_WAIT".into(),
            Task::Record(_) => "EVENT_RECORD".into(),
            Task::Allocate(_) => "MEM_ALLOC".into(),
            Task::Free(_) => "MEM_FREE".into(),
            Task::Conditional(_) => "CONDITIONAL".into(),
        };
        let _ = writeln!(text, "  {} [label={label:?}];", node.0);
    }
    for (from, to) in graphs::edges(context, graph)? {
        let _ = writeln!(text, "  {} -> {};", from.0, to.0);
    }
    Ok(text + "}\n")
}

entry_points! { via call;
    fn cudaGraphCreate(out: Out<Graph>, flags: u32) { valid(flags == 0).and_then(|()| out.required()?.set(graphs::create(context()?))) }
    fn cudaGraphDestroy(graph: Graph) { graphs::destroy(context()?, graph) }
    fn cudaGraphClone(out: Out<Graph>, graph: Graph) { out.required()?.set(graphs::clone(context()?, graph)?) }
    fn cudaGraphNodeFindInClone(out: Out<Node>, original: Node, clone: Graph) {
        out.set(graphs::find_in_clone(context()?, original, clone)?)
    }
    fn cudaGraphDestroyNode(node: Node) { graphs::destroy_node(context()?, node) }
    fn cudaGraphNodeGetType(node: Node, out: Out<u32>) { graphs::node(context()?, node, |node| out.set(node.task.kind())) }
    fn cudaGraphGetId(graph: Graph, out: Out<u32>) { out.set(graphs::id(context()?, graph)?) }
    fn cudaGraphExecGetId(executable: Executable, out: Out<u32>) { out.set(executables::id(context()?, executable)?) }
    fn cudaGraphNodeGetContainingGraph(node: Node, out: Out<Graph>) { out.set(graphs::owner(context()?, node)?) }
    fn cudaGraphNodeGetLocalId(node: Node, out: Out<u32>) { graphs::node(context()?, node, |node| out.set(node.id)) }
    fn cudaGraphNodeGetToolsId(node: Node, out: Out<u64>) {
        let graph = graphs::id(context()?, graphs::owner(context()?, node)?)?;
        graphs::node(context()?, node, |node| out.set(u64::from(graph) << 32 | u64::from(node.id)))
    }
    fn cudaGraphDebugDotPrint(graph: Graph, path: Text, _flags: u32) {
        std::fs::write(path.path()?, drawing(graph)?).map_err(|_| Error::OperatingSystem)
    }

    fn cudaGraphGetNodes(graph: Graph, out: Out<Node>, count: Out<usize>) { answer_list(&graphs::nodes(context()?, graph, |_| true)?, out, count) }
    fn cudaGraphGetRootNodes(graph: Graph, out: Out<Node>, count: Out<usize>) {
        answer_list(&graphs::nodes(context()?, graph, |node| node.dependencies.is_empty())?, out, count)
    }
    fn cudaGraphGetEdges(graph: Graph, from: Out<Node>, to: Out<Node>, fourth: Word, fifth: Word) { edges(graph, from, to, edge_answers(fourth, fifth)) }
    fn cudaGraphGetEdges_v2(graph: Graph, from: Out<Node>, to: Out<Node>, data: Out<EdgeData>, count: Out<usize>) { edges(graph, from, to, (data, count)) }
    fn cudaGraphNodeGetDependencies(node: Node, out: Out<Node>, third: Word, fourth: Word) { dependencies(node, out, edge_answers(third, fourth)) }
    fn cudaGraphNodeGetDependencies_v2(node: Node, out: Out<Node>, data: Out<EdgeData>, count: Out<usize>) { dependencies(node, out, (data, count)) }
    fn cudaGraphNodeGetDependentNodes(node: Node, out: Out<Node>, third: Word, fourth: Word) { dependents(node, out, edge_answers(third, fourth)) }
    fn cudaGraphNodeGetDependentNodes_v2(node: Node, out: Out<Node>, data: Out<EdgeData>, count: Out<usize>) { dependents(node, out, (data, count)) }
    fn cudaGraphAddDependencies(graph: Graph, from: In<Node>, to: In<Node>, fourth: Word, fifth: Word) {
        set_edges(graph, from, to, edge_arguments(fourth, fifth), true)
    }
    fn cudaGraphAddDependencies_v2(graph: Graph, from: In<Node>, to: In<Node>, data: Out<EdgeData>, count: Word) { set_edges(graph, from, to, (data, count), true) }
    fn cudaGraphRemoveDependencies(graph: Graph, from: In<Node>, to: In<Node>, fourth: Word, fifth: Word) {
        set_edges(graph, from, to, edge_arguments(fourth, fifth), false)
    }
    fn cudaGraphRemoveDependencies_v2(graph: Graph, from: In<Node>, to: In<Node>, data: Out<EdgeData>, count: Word) { set_edges(graph, from, to, (data, count), false) }

    // Before CUDA 12, places for an error report stood where the flags are.
    fn cudaGraphInstantiate(out: Out<Executable>, graph: Graph, flags: u64) { instantiate(out, graph, if version::linked() < 12_000 { 0 } else { flags }) }
    fn cudaGraphInstantiateWithFlags(out: Out<Executable>, graph: Graph, flags: u64) { instantiate(out, graph, flags) }
    fn cudaGraphInstantiateWithParams | cudaGraphInstantiateWithParams_ptsz(out: Out<Executable>, graph: Graph, parameters: Out<Instantiation>) {
        let asked = parameters.get()?;
        let made = instantiate(out, graph, asked.flags);
        parameters.set(Instantiation { error_node: Node::default(), result: made.is_err().into(), ..asked }).and(made)
    }
    fn cudaGraphExecDestroy(executable: Executable) { executables::destroy(context()?, executable) }
    fn cudaGraphExecGetFlags(executable: Executable, out: Out<u64>) { out.set(executables::flags(context()?, executable)?) }
    fn cudaGraphUpload | cudaGraphUpload_ptsz(executable: Executable, stream: Stream) {
        executables::flags(context()?, executable).and(streams::info(context()?, stream, |_| ()))
    }
    fn cudaGraphLaunch | cudaGraphLaunch_ptsz(executable: Executable, stream: Stream) { executables::launch(context()?, executable, stream) }
    fn cudaGraphExecUpdate(executable: Executable, graph: Graph, third: Word, fourth: Word) {
        let mismatch = executables::update(context()?, executable, graph)?;
        let (result, error_node) = mismatch.map_or((0, Node::default()), |(mismatch, node)| (mismatch as u32, node));
        if version::linked() < 12_000 {
            third.output().offer(error_node);
            fourth.output().offer(result);
        } else {
            third.output().offer(UpdateResult { result, error_node, error_from_node: Node::default() });
        }
        mismatch.map_or(Ok(()), |_| Err(Error::GraphExecUpdateFailure))
    }
    fn cudaGraphNodeSetEnabled(executable: Executable, node: Node, enabled: u32) { executables::enabled(context()?, executable, node, Some(enabled != 0)).map(drop) }
    fn cudaGraphNodeGetEnabled(executable: Executable, node: Node, out: Out<u32>) { out.set(executables::enabled(context()?, executable, node, None)?.into()) }

    fn cudaUserObjectCreate(out: Out<UserObject>, data: u64, destroy: Option<extern "C" fn(u64)>, references: u32, flags: u32) {
        let destroy = destroy.filter(|_| flags == 1).ok_or(Error::InvalidValue)?;
        out.required()?.set(user_objects::create(context()?, HostCall::Function(destroy, data), references)?)
    }
    fn cudaUserObjectRetain(object: UserObject, count: u32) { user_objects::retain(context()?, object, count, None) }
    fn cudaUserObjectRelease(object: UserObject, count: u32) { user_objects::release(context()?, object, count, None) }
    fn cudaGraphRetainUserObject(graph: Graph, object: UserObject, count: u32, moves: u32) {
        user_objects::retain(context()?, object, count, Some(graph))?;
        if moves == 0 { Ok(()) } else { user_objects::release(context()?, object, count, None) }
    }
    fn cudaGraphReleaseUserObject(graph: Graph, object: UserObject, count: u32) { user_objects::release(context()?, object, count, Some(graph)) }
}
