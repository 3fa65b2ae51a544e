//! Streams, events, host functions and stream capture.

use super::{call, context, version};
use crate::api::abi::{In, Out, Word, entry_points};
use crate::context::{Context, Event, Graph, Node, Stream, Task};
use crate::error::{Error, Result, valid};
use crate::worker::HostCall;

/// The attribute that is a stream's priority.
const PRIORITY: u32 = 8;

/// Where `cudaStreamGetCaptureInfo` puts its answers.
struct CaptureAnswers {
    status: Out<u32>,
    id: Out<u64>,
    graph: Out<Graph>,
    frontier: Out<u64>,
    edge_data: Out<u64>,
    count: Out<usize>,
}

impl CaptureAnswers {
    /// The answers of the oldest form of the call.
    fn brief(status: Out<u32>, id: Out<u64>) -> Self {
        Self { status, id, graph: Out::NULL, frontier: Out::NULL, edge_data: Out::NULL, count: Out::NULL }
    }

    fn give(self, stream: Stream) -> Result {
        let Some(info) = context()?.capture_info(stream)? else { return self.status.set(0) };
        self.id.offer(info.id);
        self.graph.offer(info.graph);
        self.frontier.offer(info.frontier.0);
        self.edge_data.offer(0);
        self.count.offer(info.frontier.1);
        self.status.set(if info.invalidated { 2 } else { 1 })
    }
}

fn update_dependencies(stream: Stream, nodes: In<Node>, count: usize, flags: u32) -> Result {
    valid(flags <= 1)?;
    context()?.set_capture_dependencies(stream, &nodes.to_vec(count)?, flags == 1)
}

entry_points! { via call;
    fn cudaStreamCreate(out: Out<Stream>) { out.required()?.set(context()?.create_stream(0, 0)?) }
    fn cudaStreamCreateWithFlags(out: Out<Stream>, flags: u32) { out.required()?.set(context()?.create_stream(flags, 0)?) }
    fn cudaStreamCreateWithPriority(out: Out<Stream>, flags: u32, priority: i32) {
        out.required()?.set(context()?.create_stream(flags, priority)?)
    }
    fn cudaStreamDestroy(stream: Stream) { context()?.destroy_stream(stream) }
    fn cudaStreamSynchronize | cudaStreamSynchronize_ptsz(stream: Stream) { context()?.synchronize_stream(stream) }
    fn cudaStreamQuery | cudaStreamQuery_ptsz(stream: Stream) { context()?.query_stream(stream) }
    fn cudaStreamWaitEvent | cudaStreamWaitEvent_ptsz(stream: Stream, event: Event, flags: u32) { context()?.wait_event(stream, event, flags) }

    fn cudaStreamGetFlags | cudaStreamGetFlags_ptsz(stream: Stream, out: Out<u32>) { context()?.stream_info(stream, |info| out.set(info.flags))? }
    fn cudaStreamGetPriority | cudaStreamGetPriority_ptsz(stream: Stream, out: Out<i32>) {
        context()?.stream_info(stream, |info| out.set(info.priority))?
    }
    fn cudaStreamGetId | cudaStreamGetId_ptsz(stream: Stream, out: Out<u64>) { context()?.stream_info(stream, |info| out.set(info.id))? }
    fn cudaStreamGetDevice | cudaStreamGetDevice_ptsz(stream: Stream, out: Out<i32>) { context()?.stream_info(stream, |_| out.set(0))? }
    fn cudaStreamGetAttribute | cudaStreamGetAttribute_ptsz(stream: Stream, id: u32, out: Out<[u64; 8]>) {
        context()?.stream_info(stream, |info| match id {
            PRIORITY => out.cast().set(info.priority),
            _ => out.set(info.attributes.get(&id).copied().unwrap_or_default()),
        })?
    }
    fn cudaStreamSetAttribute | cudaStreamSetAttribute_ptsz(stream: Stream, id: u32, value: In<[u64; 8]>) {
        let value = value.get()?;
        context()?.stream_info(stream, |info| match id {
            PRIORITY => info.priority = value[0] as i32,
            _ => _ = info.attributes.insert(id, value),
        })
    }
    fn cudaStreamCopyAttributes | cudaStreamCopyAttributes_ptsz(to: Stream, from: Stream) {
        let attributes = context()?.stream_info(from, |info| info.attributes.clone())?;
        context()?.stream_info(to, |info| info.attributes = attributes)
    }

    fn cudaLaunchHostFunc | cudaLaunchHostFunc_ptsz(stream: Stream, function: Option<extern "C" fn(u64)>, data: u64) {
        context()?.enqueue(Task::Call(HostCall::Function(function.ok_or(Error::InvalidValue)?, data)), stream)
    }
    fn cudaStreamAddCallback | cudaStreamAddCallback_ptsz(stream: Stream, function: Option<extern "C" fn(u64, u32, u64)>, data: u64, flags: u32) {
        let function = function.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
        context()?.enqueue(Task::Call(HostCall::Callback { function, stream: stream.0, data }), stream)
    }

    fn cudaEventCreate(out: Out<Event>) { out.required()?.set(context()?.create_event(0)?) }
    fn cudaEventCreateWithFlags(out: Out<Event>, flags: u32) { out.required()?.set(context()?.create_event(flags)?) }
    fn cudaEventDestroy(event: Event) { context()?.destroy_event(event) }
    fn cudaEventRecord | cudaEventRecord_ptsz(event: Event, stream: Stream) { context()?.record_event(event, stream, 0) }
    fn cudaEventRecordWithFlags | cudaEventRecordWithFlags_ptsz(event: Event, stream: Stream, flags: u32) {
        context()?.record_event(event, stream, flags)
    }
    fn cudaEventQuery(event: Event) { context()?.query_event(event) }
    fn cudaEventSynchronize(event: Event) { context()?.synchronize_event(event) }
    fn cudaEventElapsedTime(out: Out<f32>, start: Event, end: Event) { out.required()?.set(context()?.elapsed_time(start, end)?) }
    fn cudaEventElapsedTime_v2(out: Out<f32>, start: Event, end: Event) { out.required()?.set(context()?.elapsed_time(start, end)?) }

    fn cudaStreamBeginCapture | cudaStreamBeginCapture_ptsz(stream: Stream, mode: u32) { context()?.begin_capture(stream, mode, None) }
    fn cudaStreamBeginCaptureToGraph | cudaStreamBeginCaptureToGraph_ptsz(
        stream: Stream, graph: Graph, dependencies: In<Node>, _edge_data: Word, count: usize, mode: u32,
    ) {
        context()?.begin_capture(stream, mode, Some((graph, dependencies.to_vec(count)?)))
    }
    fn cudaStreamEndCapture | cudaStreamEndCapture_ptsz(stream: Stream, out: Out<Graph>) {
        let graph = context()?.end_capture(stream);
        out.offer(graph.unwrap_or_default());
        graph.map(drop)
    }
    fn cudaThreadExchangeStreamCaptureMode(mode: Out<u32>) { mode.set(Context::exchange_capture_mode(mode.get()?)?) }
    fn cudaStreamIsCapturing | cudaStreamIsCapturing_ptsz(stream: Stream, status: Out<u32>) { CaptureAnswers::brief(status, Out::NULL).give(stream) }
    fn cudaStreamGetCaptureInfo | cudaStreamGetCaptureInfo_ptsz(
        stream: Stream, status: Out<u32>, id: Out<u64>, graph: Out<Graph>, frontier: Out<u64>, edge_data: Out<u64>, count: Out<usize>,
    ) {
        let full = CaptureAnswers { status, id, graph, frontier, edge_data, count };
        if version::is_13() { full } else { CaptureAnswers::brief(status, id) }.give(stream)
    }
    fn cudaStreamGetCaptureInfo_v2 | cudaStreamGetCaptureInfo_v2_ptsz(
        stream: Stream, status: Out<u32>, id: Out<u64>, graph: Out<Graph>, frontier: Out<u64>, count: Out<usize>,
    ) {
        CaptureAnswers { status, id, graph, frontier, edge_data: Out::NULL, count }.give(stream)
    }
    fn cudaStreamGetCaptureInfo_v3 | cudaStreamGetCaptureInfo_v3_ptsz(
        stream: Stream, status: Out<u32>, id: Out<u64>, graph: Out<Graph>, frontier: Out<u64>, edge_data: Out<u64>, count: Out<usize>,
    ) {
        CaptureAnswers { status, id, graph, frontier, edge_data, count }.give(stream)
    }
    fn cudaStreamUpdateCaptureDependencies | cudaStreamUpdateCaptureDependencies_ptsz(
        stream: Stream, nodes: In<Node>, third: Word, fourth: Word, fifth: Word,
    ) {
        let (count, flags) = if version::is_13() { (fourth, fifth) } else { (third, fourth) };
        update_dependencies(stream, nodes, count.value() as usize, flags.value() as u32)
    }
    fn cudaStreamUpdateCaptureDependencies_v2 | cudaStreamUpdateCaptureDependencies_v2_ptsz(
        stream: Stream, nodes: In<Node>, _edge_data: Word, count: usize, flags: u32,
    ) {
        update_dependencies(stream, nodes, count, flags)
    }
}
