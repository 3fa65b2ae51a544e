//! Streams, events, host functions and stream capture.

use super::{call, context, version};
use crate::api::abi::{In, Out, Word, entry_points};
use crate::context::launch::PRIORITY;
use crate::context::{Event, Graph, Node, Stream, Task, capture, events, streams};
use crate::device;
use crate::error::{Error, Result, valid};
use crate::worker::HostCall;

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
        let Some(info) = capture::info(context()?, stream)? else { return self.status.set(0) };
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
    capture::set_dependencies(context()?, stream, &nodes.to_vec(count)?, flags == 1)
}

entry_points! { via call;
    fn cudaStreamCreate(out: Out<Stream>) { out.required()?.set(streams::create(context()?, 0, 0)?) }
    fn cudaStreamCreateWithFlags(out: Out<Stream>, flags: u32) { out.required()?.set(streams::create(context()?, flags, 0)?) }
    fn cudaStreamCreateWithPriority(out: Out<Stream>, flags: u32, priority: i32) {
        out.required()?.set(streams::create(context()?, flags, priority)?)
    }
    fn cudaStreamDestroy(stream: Stream) { streams::destroy(context()?, stream) }
    fn cudaStreamSynchronize | cudaStreamSynchronize_ptsz(stream: Stream) { streams::synchronize(context()?, stream) }
    fn cudaStreamQuery | cudaStreamQuery_ptsz(stream: Stream) { streams::query(context()?, stream) }
    fn cudaStreamWaitEvent | cudaStreamWaitEvent_ptsz(stream: Stream, event: Event, flags: u32) { events::await_in(context()?, stream, event, flags) }

    fn cudaStreamGetFlags | cudaStreamGetFlags_ptsz(stream: Stream, out: Out<u32>) { streams::info(context()?, stream, |info| out.set(info.flags))? }
    fn cudaStreamGetPriority | cudaStreamGetPriority_ptsz(stream: Stream, out: Out<i32>) {
        streams::info(context()?, stream, |info| out.set(info.priority))?
    }
    fn cudaStreamGetId | cudaStreamGetId_ptsz(stream: Stream, out: Out<u64>) { streams::info(context()?, stream, |info| out.set(info.id))? }
    fn cudaStreamGetDevice | cudaStreamGetDevice_ptsz(stream: Stream, out: Out<i32>) { streams::info(context()?, stream, |_| out.set(0))? }
    fn cudaStreamGetAttribute | cudaStreamGetAttribute_ptsz(stream: Stream, id: u32, out: Out<[u64; 8]>) {
        streams::info(context()?, stream, |info| match id {
            PRIORITY => out.cast().set(info.priority),
            _ => out.set(info.attributes.get(&id).copied().unwrap_or_default()),
        })?
    }
    fn cudaStreamSetAttribute | cudaStreamSetAttribute_ptsz(stream: Stream, id: u32, value: In<[u64; 8]>) {
        let value = value.get()?;
        streams::info(context()?, stream, |info| match id {
            PRIORITY => info.priority = device::priority(value[0] as i32),
            _ => _ = info.attributes.insert(id, value),
        })
    }
    fn cudaStreamCopyAttributes | cudaStreamCopyAttributes_ptsz(to: Stream, from: Stream) {
        let attributes = streams::info(context()?, from, |info| (info.priority, info.attributes.clone()))?;
        streams::info(context()?, to, |info| (info.priority, info.attributes) = attributes)
    }

    fn cudaLaunchHostFunc | cudaLaunchHostFunc_ptsz(stream: Stream, function: Option<extern "C" fn(u64)>, data: u64) {
        streams::enqueue(context()?, Task::Call(HostCall::Function(function.ok_or(Error::InvalidValue)?, data)), stream)
    }
    /// The last argument says only how the driver's thread waits.
    fn cudaLaunchHostFunc_v2 | cudaLaunchHostFunc_v2_ptsz(stream: Stream, function: Option<extern "C" fn(u64)>, data: u64, mode: u32) {
        let function = function.filter(|_| mode <= 1).ok_or(Error::InvalidValue)?;
        streams::enqueue(context()?, Task::Call(HostCall::Function(function, data)), stream)
    }
    fn cudaStreamAddCallback | cudaStreamAddCallback_ptsz(stream: Stream, function: Option<extern "C" fn(u64, u32, u64)>, data: u64, flags: u32) {
        let function = function.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
        streams::enqueue(context()?, Task::Call(HostCall::Callback { function, stream: stream.0, data }), stream)
    }

    fn cudaEventCreate(out: Out<Event>) { out.required()?.set(events::create(context()?, 0)?) }
    fn cudaEventCreateWithFlags(out: Out<Event>, flags: u32) { out.required()?.set(events::create(context()?, flags)?) }
    fn cudaEventDestroy(event: Event) { events::destroy(context()?, event) }
    fn cudaEventRecord | cudaEventRecord_ptsz(event: Event, stream: Stream) { events::record(context()?, event, stream, 0) }
    fn cudaEventRecordWithFlags | cudaEventRecordWithFlags_ptsz(event: Event, stream: Stream, flags: u32) {
        events::record(context()?, event, stream, flags)
    }
    fn cudaEventQuery(event: Event) { events::query(context()?, event) }
    fn cudaEventSynchronize(event: Event) { events::synchronize(context()?, event) }
    fn cudaEventElapsedTime(out: Out<f32>, start: Event, end: Event) { out.required()?.set(events::elapsed_time(context()?, start, end)?) }
    fn cudaEventElapsedTime_v2(out: Out<f32>, start: Event, end: Event) { out.required()?.set(events::elapsed_time(context()?, start, end)?) }

    fn cudaStreamBeginCapture | cudaStreamBeginCapture_ptsz(stream: Stream, mode: u32) { capture::begin(context()?, stream, mode, None) }
    fn cudaStreamBeginCaptureToGraph | cudaStreamBeginCaptureToGraph_ptsz(
        stream: Stream, graph: Graph, dependencies: In<Node>, _edge_data: Word, count: usize, mode: u32,
    ) {
        capture::begin(context()?, stream, mode, Some((graph, dependencies.to_vec(count)?)))
    }
    fn cudaStreamEndCapture | cudaStreamEndCapture_ptsz(stream: Stream, out: Out<Graph>) {
        let graph = capture::end(context()?, stream);
        out.offer(graph.unwrap_or_default());
        graph.map(drop)
    }
    fn cudaThreadExchangeStreamCaptureMode(mode: Out<u32>) { mode.set(capture::exchange_mode(mode.get()?)?) }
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
