//! Whole graphs: their shape, their executables, and the user objects that they hold.
//!
//! The data that CUDA 12.3 added to edges only lets a node start early, so every edge is a plain one here.

use std::fmt::Write;

use super::graph_parameters::task_of;
use super::{call, context, version};
use crate::api::abi::{In, Out, Text, Word, entry_points};
use crate::context::{Executable, Graph, Node, Stream, Task, UserObject};
use crate::error::{Error, Result, valid};
use crate::worker::HostCall;
use crate::{host, process};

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

/// Answers a question about a list. With no array it gives the length; otherwise it fills the array,
/// with nulls after the list's end, and says how many it gave.
fn answer_list(nodes: &[Node], out: Out<Node>, edge_data: Out<u64>, count: Out<usize>) -> Result {
    if out.is_null() {
        return count.set(nodes.len());
    }
    let mut answer = nodes.to_vec();
    answer.resize(count.get()?, Node::default());
    out.set_all(&answer)?;
    if !edge_data.is_null() {
        edge_data.set_all(&vec![0; answer.len()])?;
    }
    count.set(nodes.len().min(answer.len()))
}

/// The last arguments of a question about edges, before which CUDA 13 put an array for their data.
fn edge_answers(first: Word, second: Word) -> (Out<u64>, Out<usize>) {
    if version::is_13() { (first.output(), second.output()) } else { (Out::NULL, first.output()) }
}

fn edges(graph: Graph, from: Out<Node>, to: Out<Node>, (edge_data, count): (Out<u64>, Out<usize>)) -> Result {
    valid(from.is_null() == to.is_null())?;
    let (sources, targets): (Vec<_>, Vec<_>) = context()?.edges(graph)?.into_iter().unzip();
    let capacity = count.get()?;
    answer_list(&sources, from, Out::NULL, count)?;
    count.set(capacity)?;
    answer_list(&targets, to, edge_data, count)
}

fn dependencies(node: Node, out: Out<Node>, (edge_data, count): (Out<u64>, Out<usize>)) -> Result {
    answer_list(&context()?.node(node, |node| Ok(node.dependencies.clone()))?, out, edge_data, count)
}

fn dependents(node: Node, out: Out<Node>, (edge_data, count): (Out<u64>, Out<usize>)) -> Result {
    answer_list(&context()?.dependents(node)?, out, edge_data, count)
}

fn set_edges(graph: Graph, from: In<Node>, to: In<Node>, count: Word, present: bool) -> Result {
    let count = count.value() as usize;
    context()?.set_edges(
        graph,
        &from.to_vec(count)?.into_iter().zip(to.to_vec(count)?).collect::<Vec<_>>(),
        present,
    )
}

fn instantiate(out: Out<Executable>, graph: Graph, flags: u64) -> Result {
    out.required()?.set(context()?.instantiate(graph, flags)?)
}

/// The graph in Graphviz's language.
fn drawing(graph: Graph) -> Result<String> {
    let context = context()?;
    let mut text = String::from("digraph dot {\n");
    for node in context.nodes(graph, |_| true)? {
        let label = match task_of(node)? {
            Task::Launch(launch) => process::demangled(&host::text(context.function_name(launch.function)?)),
            Task::Memcpy(_) => "MEMCPY".into(),
            Task::Memset(_) => "MEMSET".into(),
            Task::Call(_) => "HOST".into(),
            Task::Child(_) => "GRAPH".into(),
            Task::Empty => "EMPTY".into(),
            Task::Wait(_) => "EVENT_WAIT".into(),
            Task::Record(_) => "EVENT_RECORD".into(),
            Task::Allocate { .. } => "MEM_ALLOC".into(),
            Task::Free(_) => "MEM_FREE".into(),
            Task::Conditional(_) => "CONDITIONAL".into(),
        };
        let _ = writeln!(text, "  {} [label={label:?}];", node.0);
    }
    for (from, to) in context.edges(graph)? {
        let _ = writeln!(text, "  {} -> {};", from.0, to.0);
    }
    Ok(text + "}\n")
}

entry_points! { via call;
    fn cudaGraphCreate(out: Out<Graph>, flags: u32) { valid(flags == 0).and_then(|()| out.required()?.set(context()?.create_graph())) }
    fn cudaGraphDestroy(graph: Graph) { context()?.destroy_graph(graph) }
    fn cudaGraphClone(out: Out<Graph>, graph: Graph) { out.required()?.set(context()?.clone_graph(graph)?) }
    fn cudaGraphNodeFindInClone(out: Out<Node>, original: Node, clone: Graph) {
        out.set(*context()?.nodes(clone, |node| node.original == Some(original))?.first().ok_or(Error::InvalidValue)?)
    }
    fn cudaGraphDestroyNode(node: Node) { context()?.destroy_node(node) }
    fn cudaGraphNodeGetType(node: Node, out: Out<u32>) { context()?.node(node, |node| out.set(node.task.kind())) }
    fn cudaGraphDebugDotPrint(graph: Graph, path: Text, _flags: u32) {
        std::fs::write(path.path()?, drawing(graph)?).map_err(|_| Error::OperatingSystem)
    }

    fn cudaGraphGetNodes(graph: Graph, out: Out<Node>, count: Out<usize>) { answer_list(&context()?.nodes(graph, |_| true)?, out, Out::NULL, count) }
    fn cudaGraphGetRootNodes(graph: Graph, out: Out<Node>, count: Out<usize>) {
        answer_list(&context()?.nodes(graph, |node| node.dependencies.is_empty())?, out, Out::NULL, count)
    }
    fn cudaGraphGetEdges(graph: Graph, from: Out<Node>, to: Out<Node>, fourth: Word, fifth: Word) { edges(graph, from, to, edge_answers(fourth, fifth)) }
    fn cudaGraphGetEdges_v2(graph: Graph, from: Out<Node>, to: Out<Node>, data: Out<u64>, count: Out<usize>) { edges(graph, from, to, (data, count)) }
    fn cudaGraphNodeGetDependencies(node: Node, out: Out<Node>, third: Word, fourth: Word) { dependencies(node, out, edge_answers(third, fourth)) }
    fn cudaGraphNodeGetDependencies_v2(node: Node, out: Out<Node>, data: Out<u64>, count: Out<usize>) { dependencies(node, out, (data, count)) }
    fn cudaGraphNodeGetDependentNodes(node: Node, out: Out<Node>, third: Word, fourth: Word) { dependents(node, out, edge_answers(third, fourth)) }
    fn cudaGraphNodeGetDependentNodes_v2(node: Node, out: Out<Node>, data: Out<u64>, count: Out<usize>) { dependents(node, out, (data, count)) }
    fn cudaGraphAddDependencies(graph: Graph, from: In<Node>, to: In<Node>, fourth: Word, fifth: Word) {
        set_edges(graph, from, to, if version::is_13() { fifth } else { fourth }, true)
    }
    fn cudaGraphAddDependencies_v2(graph: Graph, from: In<Node>, to: In<Node>, _data: Word, count: Word) { set_edges(graph, from, to, count, true) }
    fn cudaGraphRemoveDependencies(graph: Graph, from: In<Node>, to: In<Node>, fourth: Word, fifth: Word) {
        set_edges(graph, from, to, if version::is_13() { fifth } else { fourth }, false)
    }
    fn cudaGraphRemoveDependencies_v2(graph: Graph, from: In<Node>, to: In<Node>, _data: Word, count: Word) { set_edges(graph, from, to, count, false) }

    // Before CUDA 12, places for an error report stood where the flags are.
    fn cudaGraphInstantiate(out: Out<Executable>, graph: Graph, flags: u64) { instantiate(out, graph, if version::linked() < 12_000 { 0 } else { flags }) }
    fn cudaGraphInstantiateWithFlags(out: Out<Executable>, graph: Graph, flags: u64) { instantiate(out, graph, flags) }
    fn cudaGraphInstantiateWithParams | cudaGraphInstantiateWithParams_ptsz(out: Out<Executable>, graph: Graph, parameters: Out<Instantiation>) {
        let asked = parameters.get()?;
        let made = instantiate(out, graph, asked.flags);
        parameters.set(Instantiation { error_node: Node::default(), result: made.is_err().into(), ..asked }).and(made)
    }
    fn cudaGraphExecDestroy(executable: Executable) { context()?.destroy_executable(executable) }
    fn cudaGraphExecGetFlags(executable: Executable, out: Out<u64>) { out.set(context()?.executable_flags(executable)?) }
    fn cudaGraphUpload | cudaGraphUpload_ptsz(executable: Executable, stream: Stream) {
        context()?.executable_flags(executable).and(context()?.stream_info(stream, |_| ()))
    }
    fn cudaGraphLaunch | cudaGraphLaunch_ptsz(executable: Executable, stream: Stream) { context()?.launch_executable(executable, stream) }
    fn cudaGraphExecUpdate(executable: Executable, graph: Graph, third: Word, fourth: Word) {
        let mismatch = context()?.update_executable(executable, graph)?;
        let (result, error_node) = mismatch.map_or((0, Node::default()), |(mismatch, node)| (mismatch as u32, node));
        if version::linked() < 12_000 {
            third.output().offer(error_node);
            fourth.output().offer(result);
        } else {
            third.output().offer(UpdateResult { result, error_node, error_from_node: Node::default() });
        }
        mismatch.map_or(Ok(()), |_| Err(Error::GraphExecUpdateFailure))
    }
    fn cudaGraphNodeSetEnabled(executable: Executable, node: Node, enabled: u32) { context()?.step_enabled(executable, node, Some(enabled != 0)).map(drop) }
    fn cudaGraphNodeGetEnabled(executable: Executable, node: Node, out: Out<u32>) { out.set(context()?.step_enabled(executable, node, None)?.into()) }

    fn cudaUserObjectCreate(out: Out<UserObject>, data: u64, destroy: Option<extern "C" fn(u64)>, references: u32, flags: u32) {
        let destroy = destroy.filter(|_| flags == 1).ok_or(Error::InvalidValue)?;
        out.required()?.set(context()?.create_user_object(HostCall::Function(destroy, data), references)?)
    }
    fn cudaUserObjectRetain(object: UserObject, count: u32) { context()?.retain_user_object(object, count, None) }
    fn cudaUserObjectRelease(object: UserObject, count: u32) { context()?.release_user_object(object, count, None) }
    fn cudaGraphRetainUserObject(graph: Graph, object: UserObject, count: u32, moves: u32) {
        context()?.retain_user_object(object, count, Some(graph))?;
        if moves == 0 { Ok(()) } else { context()?.release_user_object(object, count, None) }
    }
    fn cudaGraphReleaseUserObject(graph: Graph, object: UserObject, count: u32) { context()?.release_user_object(object, count, Some(graph)) }
}
