//! Streams, and the ordering that the legacy default stream imposes on the blocking ones.

use std::cell::Cell;
use std::collections::BTreeMap;

use warpreel_formats::trace::{Awaited, StreamId};

use super::capture::Membership;
use super::handles::Table;
use super::timeline::{Lane, Point};
use super::{Attributes, Context, State, Stream, Task};
use crate::device;
use crate::error::{Error, Result, ensure, valid};
use crate::worker::Ticket;

/// The flag of a stream that the legacy stream does not order.
const NON_BLOCKING: u32 = 1;

impl Stream {
    /// The legacy stream or the thread's own, as the program was built.
    pub(crate) const DEFAULT: Self = Self(0);
    pub(crate) const LEGACY: Self = Self(1);
    const PER_THREAD: Self = Self(2);
}

thread_local! {
    static OWN_STREAM: Cell<Stream> = const { Cell::new(Stream::DEFAULT) };
    static PER_THREAD_DEFAULT: Cell<bool> = const { Cell::new(false) };
}

/// Runs an entry point with stream 0 standing for the calling thread's own stream.
pub(crate) fn with_per_thread_default(entry_point: &mut dyn FnMut() -> u32) -> u32 {
    let outer = PER_THREAD_DEFAULT.replace(true);
    let status = entry_point();
    PER_THREAD_DEFAULT.set(outer);
    status
}

/// Whether stream 0 is the calling thread's own stream in the current call.
pub(crate) fn per_thread_default() -> bool {
    PER_THREAD_DEFAULT.get()
}

/// What a program can ask about a stream.
#[derive(Clone, Debug, Default)]
pub(crate) struct StreamInfo {
    pub id: u64,
    pub flags: u32,
    pub priority: i32,
    pub attributes: Attributes,
}

#[derive(Default)]
pub(super) struct StreamState {
    info: StreamInfo,
    lane: Lane,
    /// The last point of the legacy stream that this one has waited for.
    behind: Option<Point>,
    pub capture: Option<Membership>,
}

impl StreamState {
    pub(super) fn is_blocking(&self) -> bool {
        self.info.flags & NON_BLOCKING == 0
    }
}

pub(super) struct Streams {
    pub table: Table<Stream, StreamState>,
    /// Blocking streams, destroyed ones too, with work that the legacy stream has not waited for.
    ahead_of_legacy: BTreeMap<StreamId, Ticket>,
    /// The legacy stream's latest mark.
    legacy_point: Option<Point>,
    /// Whether the legacy stream has had work since then.
    legacy_moved: bool,
}

impl Default for Streams {
    fn default() -> Self {
        let table = Table([(Stream::LEGACY, StreamState::default())].into());
        Self { table, ahead_of_legacy: BTreeMap::new(), legacy_point: None, legacy_moved: false }
    }
}

impl State {
    /// The stream that a handle means in this call.
    pub(super) fn resolve(&mut self, stream: Stream) -> Result<Stream> {
        match stream {
            Stream::DEFAULT if !per_thread_default() => Ok(Stream::LEGACY),
            Stream::DEFAULT | Stream::PER_THREAD => {
                if self.streams.table.get(OWN_STREAM.get()).is_err() {
                    OWN_STREAM.set(self.add_stream(0, 0));
                }
                Ok(OWN_STREAM.get())
            }
            _ => self.streams.table.get(stream).map(|_| stream),
        }
    }

    fn add_stream(&mut self, flags: u32, priority: i32) -> Stream {
        let lane = self.timeline.new_lane();
        let info = StreamInfo { id: lane.id.0.into(), flags, priority, attributes: Attributes::new() };
        self.streams.table.add(StreamState { info, lane, behind: None, capture: None })
    }

    /// Adds to the end of a resolved stream, after the waits that the legacy stream implies.
    pub(super) fn extend<T>(
        &mut self,
        stream: Stream,
        add: impl FnOnce(&mut Self, &mut Lane) -> Result<T>,
    ) -> Result<T> {
        let blocking = self.streams.table.get(stream)?.is_blocking();
        if stream == Stream::LEGACY {
            self.join_into_legacy()?;
        } else if blocking {
            self.follow_legacy(stream)?;
        }
        let mut lane = self.streams.table.get(stream)?.lane;
        let added = add(self, &mut lane);
        self.streams.table.get_mut(stream)?.lane = lane;
        if stream == Stream::LEGACY {
            self.streams.legacy_moved = true;
        } else if blocking {
            self.streams.ahead_of_legacy.insert(lane.id, lane.last);
        }
        added
    }

    fn join_into_legacy(&mut self) -> Result {
        self.forbid_implicit_capture_dependency()?;
        let legacy = &mut self.streams.table.get_mut(Stream::LEGACY)?.lane;
        for (id, last) in std::mem::take(&mut self.streams.ahead_of_legacy) {
            let point = self.timeline.mark(&mut Lane { id, last });
            self.timeline.wait(legacy, point);
        }
        Ok(())
    }

    fn follow_legacy(&mut self, stream: Stream) -> Result {
        let streams = &mut self.streams;
        if std::mem::take(&mut streams.legacy_moved) {
            streams.legacy_point = Some(self.timeline.mark(&mut streams.table.get_mut(Stream::LEGACY)?.lane));
        }
        let stream = streams.table.get_mut(stream)?;
        if let Some(point) = streams.legacy_point.filter(|&point| stream.behind != Some(point)) {
            self.timeline.wait(&mut stream.lane, point);
            stream.behind = Some(point);
        }
        Ok(())
    }

    /// The end of a stream that the host is about to wait for.
    fn end_of(&mut self, stream: Stream) -> Result<Lane> {
        let stream = self.resolve(stream)?;
        self.forbid_while_capturing(stream)?;
        if stream == Stream::LEGACY {
            self.join_into_legacy()?;
        }
        Ok(self.streams.table.get(stream)?.lane)
    }
}

impl Context {
    pub(crate) fn create_stream(&self, flags: u32, priority: i32) -> Result<Stream> {
        valid(flags <= NON_BLOCKING)?;
        let (least, greatest) = device::STREAM_PRIORITIES;
        Ok(self.state().add_stream(flags, priority.clamp(greatest, least)))
    }

    /// Destroys a stream. Its work still runs.
    pub(crate) fn destroy_stream(&self, stream: Stream) -> Result {
        ensure(stream > Stream::PER_THREAD, Error::InvalidResourceHandle)?;
        let mut state = self.state();
        state.abandon_capture_from(stream);
        state.streams.table.remove(stream).map(drop)
    }

    /// Reads or changes a stream's description.
    pub(crate) fn stream_info<T>(
        &self,
        stream: Stream,
        access: impl FnOnce(&mut StreamInfo) -> T,
    ) -> Result<T> {
        let mut state = self.state();
        let stream = state.resolve(stream)?;
        Ok(access(&mut state.streams.table.get_mut(stream)?.info))
    }

    /// Adds a task to a stream, or to the graph that the stream is being captured into.
    pub(crate) fn enqueue(&self, task: Task, stream: Stream) -> Result {
        self.change(|state| state.enqueue(task, stream))
    }

    pub(crate) fn synchronize_stream(&self, stream: Stream) -> Result {
        let lane = self.state().end_of(stream)?;
        self.wait(Awaited::Stream(lane.id), Some(lane.last))
    }

    /// Succeeds once a stream's work is done. To keep runs repeatable, it waits for that rather than
    /// answer "not ready", unless the device is itself waiting for the host.
    pub(crate) fn query_stream(&self, stream: Stream) -> Result {
        let lane = self.state().end_of(stream)?;
        self.query(Awaited::Stream(lane.id), lane.last)
    }
}
