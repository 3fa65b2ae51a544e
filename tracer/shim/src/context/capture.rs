//! Stream capture: work sent to a stream becomes a node of a graph instead of running.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::thread::{self, ThreadId};

use super::graphs::{self, Graphs};
use super::handles::Table;
use super::streams::Streams;
use super::{Context, Graph, Node, State, Stream, Task};
use crate::error::{Error, Result, ensure, valid};
use crate::worker::HostCall;

/// Which threads a capture forbids to make calls that it cannot capture, such as allocations.
const MODE_GLOBAL: u32 = 0;
const MODE_RELAXED: u32 = 2;

thread_local! {
    static THREAD_MODE: Cell<u32> = const { Cell::new(MODE_GLOBAL) };
}

struct Capture {
    id: u64,
    origin: Stream,
    thread: ThreadId,
    mode: u32,
    invalidated: bool,
    /// Whether the capture made its graph, and so must destroy it on failure.
    owns_graph: bool,
}

/// A stream's or an event's place in a capture.
#[derive(Clone, Debug)]
pub(super) struct Membership {
    pub graph: Graph,
    /// The nodes that the next one will depend on.
    frontier: Vec<Node>,
}

impl Membership {
    fn depend_on(&mut self, nodes: &[Node]) {
        for node in nodes {
            if !self.frontier.contains(node) {
                self.frontier.push(*node);
            }
        }
    }
}

/// What a program can ask about a stream in a capture.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CaptureInfo {
    pub invalidated: bool,
    pub id: u64,
    pub graph: Graph,
    /// The address and length of the stream's frontier, valid until the next call on the stream.
    pub frontier: (u64, usize),
}

#[derive(Default)]
pub(super) struct Captures {
    /// By the graph that each builds.
    table: Table<Graph, Capture>,
    /// By resolved stream.
    members: BTreeMap<Stream, Membership>,
    begun: u64,
}

impl Captures {
    /// A resolved stream's place in a capture, if it has one. Fails if that capture is spoilt.
    pub(super) fn membership(&self, stream: Stream) -> Result<Option<&Membership>> {
        let Some(membership) = self.members.get(&stream) else { return Ok(None) };
        ensure(!self.table.get(membership.graph)?.invalidated, Error::StreamCaptureInvalidated)?;
        Ok(Some(membership))
    }

    /// Likewise for the graph that it is being captured into.
    pub(super) fn graph_of(&self, stream: Stream) -> Result<Option<Graph>> {
        Ok(self.membership(stream)?.map(|membership| membership.graph))
    }

    pub(super) fn is_building(&self, graph: Graph) -> bool {
        self.table.get(graph).is_ok()
    }

    /// Makes a stream depend on a place in a capture, and so part of that capture.
    pub(super) fn join(&mut self, stream: Stream, place: Membership) -> Result {
        ensure(!self.table.get(place.graph)?.invalidated, Error::StreamCaptureInvalidated)?;
        let error = match self.members.get(&stream).map(|own| own.graph) {
            None if stream == Stream::LEGACY => Error::StreamCaptureImplicit,
            Some(own) if own != place.graph => {
                self.invalidate(own);
                Error::StreamCaptureMerge
            }
            _ => {
                self.members.entry(stream).or_insert_with(|| place.clone()).depend_on(&place.frontier);
                return Ok(());
            }
        };
        self.invalidate(place.graph);
        Err(error)
    }

    /// Spoils the capture into a graph. Returns whether there was one.
    pub(super) fn invalidate(&mut self, graph: Graph) -> bool {
        self.table.get_mut(graph).map(|capture| capture.invalidated = true).is_ok()
    }

    /// Fails, and spoils the capture, if a resolved stream is in one.
    pub(super) fn forbid_in(&mut self, stream: Stream) -> Result {
        let Some(graph) = self.graph_of(stream)? else { return Ok(()) };
        self.invalidate(graph);
        Err(Error::StreamCaptureUnsupported)
    }

    /// Likewise for the legacy stream, which would have to wait for a blocking stream in a capture.
    pub(super) fn forbid_implicit_dependency(&mut self, streams: &Streams, stream: Stream) -> Result {
        let Some(graph) = self.implied_by(streams, stream) else { return Ok(()) };
        self.invalidate(graph);
        Err(Error::StreamCaptureImplicit)
    }

    fn implied_by(&self, streams: &Streams, stream: Stream) -> Option<Graph> {
        let members = (stream == Stream::LEGACY).then_some(&self.members)?;
        members
            .iter()
            .find(|&(&member, _)| streams.is_blocking(member))
            .map(|(_, membership)| membership.graph)
    }

    /// Likewise for a call that takes effect at once, if a capture's mode forbids it to this thread.
    pub(super) fn forbid_uncapturable_call(&mut self) -> Result {
        let mode = THREAD_MODE.get();
        self.forbid(|capture| match capture.thread == thread::current().id() {
            true => capture.mode != MODE_RELAXED && mode != MODE_RELAXED,
            false => capture.mode == MODE_GLOBAL && mode == MODE_GLOBAL,
        })
    }

    /// Likewise for a call that conflicts with any capture.
    pub(super) fn forbid_all(&mut self) -> Result {
        self.forbid(|_| true)
    }

    fn forbid(&mut self, conflicts: impl Fn(&Capture) -> bool) -> Result {
        let mut outcome = Ok(());
        for capture in self.table.0.values_mut().filter(|capture| conflicts(capture)) {
            (capture.invalidated, outcome) = (true, Err(Error::StreamCaptureUnsupported));
        }
        outcome
    }

    /// Takes a stream that is being destroyed out of its capture, which ends if it began there.
    pub(super) fn forget_stream(&mut self, graphs: &mut Graphs, stream: Stream) {
        if let Some(Membership { graph, .. }) = self.members.remove(&stream)
            && self.table.get(graph).is_ok_and(|capture| capture.origin == stream)
        {
            self.close(graphs, graph, false);
        }
    }

    fn begin(
        &mut self,
        graphs: &mut Graphs,
        origin: Stream,
        mode: u32,
        into: Option<(Graph, Vec<Node>)>,
    ) -> Result {
        ensure(origin != Stream::LEGACY, Error::StreamCaptureUnsupported)?;
        ensure(!self.members.contains_key(&origin), Error::IllegalState)?;
        let owns_graph = into.is_none();
        let (graph, frontier) = into.unwrap_or_else(|| (graphs.add(false), Vec::new()));
        graphs.get(graph)?.check_members(&frontier)?;
        ensure(!self.is_building(graph), Error::IllegalState)?;
        self.begun += 1;
        let (id, thread) = (self.begun, thread::current().id());
        self.table.0.insert(graph, Capture { id, origin, thread, mode, invalidated: false, owns_graph });
        self.members.insert(origin, Membership { graph, frontier });
        Ok(())
    }

    fn end(&mut self, graphs: &mut Graphs, stream: Stream) -> Result<Graph> {
        let Membership { graph, frontier } = self.members.get(&stream).cloned().ok_or(Error::IllegalState)?;
        let capture = self.table.get_mut(graph)?;
        if capture.origin != stream {
            capture.invalidated = true;
            return Err(Error::StreamCaptureUnmatched);
        }
        let outcome = if capture.mode != MODE_RELAXED && capture.thread != thread::current().id() {
            Err(Error::StreamCaptureWrongThread)
        } else if capture.invalidated {
            Err(Error::StreamCaptureInvalidated)
        } else {
            // Every other stream must have led back into the one that began it.
            let reached = graphs.get(graph)?.with_ancestors(&frontier);
            let mut ends = self
                .members
                .values()
                .filter(|member| member.graph == graph)
                .flat_map(|member| &member.frontier);
            ensure(ends.all(|node| reached.contains(node)), Error::StreamCaptureUnjoined)
        };
        self.close(graphs, graph, outcome.is_ok());
        outcome.map(|()| graph)
    }

    fn close(&mut self, graphs: &mut Graphs, graph: Graph, keep: bool) {
        self.members.retain(|_, membership| membership.graph != graph);
        if self.table.remove(graph).is_ok_and(|capture| capture.owns_graph) && !keep {
            graphs.remove(graph);
        }
    }
}

/// Makes a task the next node of a resolved stream that is being captured.
pub(super) fn add_task(state: &mut State, mut task: Task, stream: Stream) -> Result {
    let Membership { graph, frontier } =
        state.captures.membership(stream)?.cloned().ok_or(Error::IllegalState)?;
    match &mut task {
        Task::Call(HostCall::Callback { .. }) => return state.captures.forbid_in(stream),
        Task::Launch(launch) => _ = launch.priority.get_or_insert(state.streams.priority(stream)?),
        _ => {}
    }
    let node = graphs::add_checked(state, graph, &frontier, task)
        .inspect_err(|_| _ = state.captures.invalidate(graph))?;
    state.captures.members.insert(stream, Membership { graph, frontier: vec![node] });
    Ok(())
}

/// Starts capturing a stream, into a new graph or after some nodes of an existing one.
pub(crate) fn begin(
    context: &Context,
    stream: Stream,
    mode: u32,
    into: Option<(Graph, Vec<Node>)>,
) -> Result {
    valid(mode <= MODE_RELAXED)?;
    let state = &mut *context.state();
    state.captures.begin(&mut state.graphs, state.streams.resolve(&mut state.timeline, stream)?, mode, into)
}

pub(crate) fn end(context: &Context, stream: Stream) -> Result<Graph> {
    let state = &mut *context.state();
    state.captures.end(&mut state.graphs, state.streams.resolve(&mut state.timeline, stream)?)
}

/// The capture that a stream is in, if any.
pub(crate) fn info(context: &Context, stream: Stream) -> Result<Option<CaptureInfo>> {
    let State { captures, streams, timeline, .. } = &mut *context.state();
    let stream = streams.resolve(timeline, stream)?;
    ensure(captures.implied_by(streams, stream).is_none(), Error::StreamCaptureImplicit)?;
    let Some(&Membership { graph, ref frontier }) = captures.members.get(&stream) else { return Ok(None) };
    let &Capture { invalidated, id, .. } = captures.table.get(graph)?;
    Ok(Some(CaptureInfo { invalidated, id, graph, frontier: (frontier.as_ptr() as u64, frontier.len()) }))
}

/// Adds to, or replaces, the nodes that a stream's next one will depend on.
pub(crate) fn set_dependencies(context: &Context, stream: Stream, nodes: &[Node], replace: bool) -> Result {
    let state = &mut *context.state();
    let stream = state.streams.resolve(&mut state.timeline, stream)?;
    let mut membership = state.captures.membership(stream)?.ok_or(Error::IllegalState)?.clone();
    state.graphs.get(membership.graph)?.check_members(nodes)?;
    if replace {
        membership.frontier.clear();
    }
    membership.depend_on(nodes);
    state.captures.members.insert(stream, membership);
    Ok(())
}

/// Sets the calling thread's capture mode and returns the one before.
pub(crate) fn exchange_mode(mode: u32) -> Result<u32> {
    valid(mode <= MODE_RELAXED).map(|()| THREAD_MODE.replace(mode))
}
