//! Events: points in streams that other streams and the host wait for, and the time between them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use warpreel_formats::trace::Awaited;

use super::capture::{Captures, Membership};
use super::handles::Table;
use super::timeline::{Lane, Point, Timeline};
use super::{Context, Event, State, Stream, Task, streams};
use crate::error::{Error, Result, ensure, valid};
use crate::worker::Work;
use crate::{device, process};

const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// The flag by which a record or a wait in a capture becomes a node instead of an edge.
const EXTERNAL: u32 = 1;

struct EventState {
    timed: bool,
    latest: Latest,
}

/// An event's latest record.
#[derive(Clone)]
enum Latest {
    Never,
    /// At a point, where the device stores its clock.
    At(Point, Arc<AtomicU64>),
    /// In a capture, after these nodes.
    Captured(Membership),
}

#[derive(Default)]
pub(super) struct Events(Table<Event, EventState>);

impl Events {
    pub(super) fn check(&self, event: Event) -> Result {
        self.0.get(event).map(drop)
    }

    pub(super) fn record_in(&mut self, timeline: &mut Timeline, lane: &mut Lane, event: Event) -> Result {
        let event = self.0.get_mut(event)?;
        let clock = Arc::default();
        if event.timed {
            timeline.push(lane, Work::ReadClock(Arc::clone(&clock)));
        }
        event.latest = Latest::At(timeline.mark(lane), clock);
        Ok(())
    }

    pub(super) fn wait_in(&self, timeline: &mut Timeline, lane: &mut Lane, event: Event) -> Result {
        if let Latest::At(point, _) = self.0.get(event)?.latest {
            timeline.wait(lane, point);
        }
        Ok(())
    }

    /// Where an event was last recorded, for the host to look at.
    fn recorded(&self, captures: &mut Captures, event: Event) -> Result<Option<(Point, Arc<AtomicU64>)>> {
        match self.0.get(event)?.latest.clone() {
            Latest::Never => Ok(None),
            Latest::At(point, clock) => Ok(Some((point, clock))),
            Latest::Captured(membership) if captures.invalidate(membership.graph) => {
                Err(Error::CapturedEvent)
            }
            Latest::Captured(_) => Err(Error::InvalidValue),
        }
    }
}

fn recorded(context: &Context, event: Event) -> Result<Option<(Point, Arc<AtomicU64>)>> {
    let State { events, captures, .. } = &mut *context.state();
    events.recorded(captures, event)
}

pub(crate) fn create(context: &Context, flags: u32) -> Result<Event> {
    valid(flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS) == 0)?;
    let timed = flags & DISABLE_TIMING == 0;
    valid(!timed || flags & INTERPROCESS == 0)?;
    Ok(context.state().events.0.add(EventState { timed, latest: Latest::Never }))
}

pub(crate) fn destroy(context: &Context, event: Event) -> Result {
    context.state().events.0.remove(event).map(drop)
}

pub(crate) fn record(context: &Context, event: Event, stream: Stream, flags: u32) -> Result {
    valid(flags <= EXTERNAL)?;
    context.change(|state| {
        let stream = state.streams.resolve(&mut state.timeline, stream)?;
        match state.captures.membership(stream)?.cloned() {
            Some(membership) if flags != EXTERNAL => {
                state.events.0.get_mut(event).map(|event| event.latest = Latest::Captured(membership))
            }
            None if flags == EXTERNAL => Err(Error::IllegalState),
            _ => streams::add_task(state, Task::Record(event), stream),
        }
    })
}

/// Makes later work in a stream wait for an event's latest record.
pub(crate) fn await_in(context: &Context, stream: Stream, event: Event, flags: u32) -> Result {
    valid(flags <= EXTERNAL)?;
    context.change(|state| {
        let stream = state.streams.resolve(&mut state.timeline, stream)?;
        let capturing = state.captures.graph_of(stream)?;
        match (state.events.0.get(event)?.latest.clone(), capturing) {
            (_, None) if flags == EXTERNAL => Err(Error::IllegalState),
            _ if flags == EXTERNAL => streams::add_task(state, Task::Wait(event), stream),
            (Latest::Never, _) => Ok(()),
            (Latest::Captured(membership), _) => state.captures.join(stream, membership),
            (Latest::At(..), None) => streams::add_task(state, Task::Wait(event), stream),
            (Latest::At(..), Some(graph)) => {
                state.captures.invalidate(graph);
                Err(Error::StreamCaptureIsolation)
            }
        }
    })
}

/// Records an event after the work of all streams.
pub(crate) fn record_everything(context: &Context, event: Event) -> Result {
    context.change(|state| {
        state.captures.forbid_all()?;
        let mut lane = state.streams.join_all(&mut state.timeline);
        let recorded = state.events.record_in(&mut state.timeline, &mut lane, event);
        state.timeline.end_lane(lane);
        recorded
    })
}

/// Makes later work in all streams wait for an event's latest record.
pub(crate) fn await_everywhere(context: &Context, event: Event) -> Result {
    context.change(|state| {
        state.captures.forbid_all()?;
        let recorded = state.events.recorded(&mut state.captures, event)?;
        recorded.inspect(|&(point, _)| state.streams.hold_all(&mut state.timeline, point));
        Ok(())
    })
}

pub(crate) fn synchronize(context: &Context, event: Event) -> Result {
    recorded(context, event)?
        .map_or(Ok(()), |(point, _)| context.wait(Awaited::Mark(point.mark), Some(point.ticket)))
}

/// Succeeds if the work before an event is done.
pub(crate) fn query(context: &Context, event: Event) -> Result {
    recorded(context, event)?
        .map_or(Ok(()), |(point, _)| context.query(Awaited::Mark(point.mark), point.ticket))
}

/// Milliseconds between two events, on a clock that follows the work done and so repeats.
pub(crate) fn elapsed_time(context: &Context, start: Event, end: Event) -> Result<f32> {
    let cycles = |event| {
        ensure(context.state().events.0.get(event)?.timed, Error::InvalidResourceHandle)?;
        let (point, clock) = recorded(context, event)?.ok_or(Error::InvalidResourceHandle)?;
        // A GPU would not wait here, so the trace does not.
        ensure(context.worker.queue.reach(point.ticket), Error::NotReady)?;
        Ok(clock.load(Ordering::Relaxed) as f64)
    };
    let (start, end) = (cycles(start)?, cycles(end)?);
    process::tell_once(
        "the event times that this program reads count emulated work, and are not the simulated times; those come from `warpreel replay`",
    );
    Ok(((end - start) / f64::from(device::design().clock_khz.max(1))) as f32)
}
