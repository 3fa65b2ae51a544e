//! The order that the program gave its work: streams, marks and host waits. It knows nothing of time.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use warpreel_formats::trace::{Awaited, MarkId, StreamId, TraceError, Transfer};

use super::plan::{Call, Job};

/// How far the host runs ahead of the device, as a real driver's queue limits it.
const MAX_QUEUED: usize = 4096;

/// A line of operations that run one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Queue {
    Host(StreamId),
    /// A stream of one block of the launch with this index.
    Device {
        parent: u64,
        block: u64,
        stream: StreamId,
    },
    /// The tail launches of the launch with this index.
    Tail {
        parent: u64,
    },
}

impl Queue {
    /// The index of the launch whose children it holds.
    pub(super) fn parent(self) -> Option<u64> {
        match self {
            Self::Host(_) => None,
            Self::Device { parent, .. } | Self::Tail { parent } => Some(parent),
        }
    }
}

/// Something that takes time.
pub(super) enum Work {
    Launch(Box<Job>),
    Transfer(Transfer),
}

enum Operation {
    Work(Work),
    Mark(MarkId),
    Wait(MarkId),
}

pub(super) struct Streams<'a> {
    calls: Box<dyn Iterator<Item = Result<Call, TraceError>> + Send + 'a>,
    host_waits_for: Option<Awaited>,
    /// What waits behind the operation in progress, for each queue that has one.
    queues: FxHashMap<Queue, VecDeque<Operation>>,
    /// Operations of host streams that have not ended.
    queued: usize,
    /// Marks that have not been reached, with the queues that stand at a wait for each.
    marks: FxHashMap<MarkId, Vec<Queue>>,
    startable: VecDeque<(Queue, Operation)>,
}

impl<'a> Streams<'a> {
    pub(super) fn new(calls: impl Iterator<Item = Result<Call, TraceError>> + Send + 'a) -> Self {
        Self {
            calls: Box::new(calls.fuse()),
            host_waits_for: None,
            queues: FxHashMap::default(),
            queued: 0,
            marks: FxHashMap::default(),
            startable: VecDeque::new(),
        }
    }

    /// The next work that can start now. Tell [`Self::finish`] when it has ended.
    pub(super) fn next_work(&mut self) -> Result<Option<(Queue, Work)>, TraceError> {
        loop {
            match self.startable.pop_front() {
                Some((queue, Operation::Work(work))) => return Ok(Some((queue, work))),
                Some((queue, Operation::Mark(mark))) => {
                    self.finish(queue);
                    self.marks.remove(&mark).into_iter().flatten().for_each(|waiter| self.finish(waiter));
                }
                Some((queue, Operation::Wait(mark))) => match self.marks.get_mut(&mark) {
                    Some(waiters) => waiters.push(queue),
                    None => self.finish(queue),
                },
                None if self.host_goes_on() => match self.calls.next().transpose()? {
                    Some(call) => self.take_call(call),
                    None => return Ok(None),
                },
                None => return Ok(None),
            }
        }
    }

    fn host_goes_on(&mut self) -> bool {
        self.host_waits_for = self.host_waits_for.filter(|awaited| match awaited {
            Awaited::Device => self.queued > 0,
            Awaited::Stream(stream) => self.queues.contains_key(&Queue::Host(*stream)),
            Awaited::Mark(mark) => self.marks.contains_key(mark),
        });
        self.host_waits_for.is_none() && self.queued < MAX_QUEUED
    }

    fn take_call(&mut self, call: Call) {
        let (stream, operation) = match call {
            Call::Launch(job) => (job.traced.launch.stream, Operation::Work(Work::Launch(job))),
            Call::Transfer(transfer) => (transfer.stream, Operation::Work(Work::Transfer(transfer))),
            Call::Mark(stream, mark) => {
                self.marks.entry(mark).or_default();
                (stream, Operation::Mark(mark))
            }
            Call::StreamWait(stream, mark) if self.marks.contains_key(&mark) => {
                (stream, Operation::Wait(mark))
            }
            Call::StreamWait(..) => return,
            Call::HostWait(awaited) => return self.host_waits_for = Some(awaited),
        };
        self.queued += 1;
        self.push(Queue::Host(stream), operation);
    }

    /// Queues a launch that the device made.
    pub(super) fn push_child(&mut self, queue: Queue, job: Job) {
        // No program has so many marks that these are taken.
        let end_of = |child: u64| MarkId(!child);
        for mark in job.after.iter().map(|&child| end_of(child)) {
            if self.marks.contains_key(&mark) {
                self.push(queue, Operation::Wait(mark));
            }
        }
        let end = end_of(job.traced.launch.index);
        self.marks.entry(end).or_default();
        self.push(queue, Operation::Work(Work::Launch(Box::new(job))));
        self.push(queue, Operation::Mark(end));
    }

    fn push(&mut self, queue: Queue, operation: Operation) {
        if let Some(waiting) = self.queues.get_mut(&queue) {
            waiting.push_back(operation);
        } else {
            self.queues.insert(queue, VecDeque::new());
            self.startable.push_back((queue, operation));
        }
    }

    /// Ends the queue's operation in progress.
    pub(super) fn finish(&mut self, queue: Queue) {
        self.queued -= usize::from(matches!(queue, Queue::Host(_)));
        match self.queues.get_mut(&queue).and_then(VecDeque::pop_front) {
            Some(operation) => self.startable.push_back((queue, operation)),
            None => _ = self.queues.remove(&queue),
        }
    }

    /// Whether all is done, once [`Self::next_work`] has given `None`.
    pub(super) fn is_finished(&self) -> bool {
        self.queued == 0
    }

    pub(super) fn diagnose(&self, out: &mut Vec<String>) {
        let mut waits: Vec<_> =
            self.marks.iter().flat_map(|(mark, queues)| queues.iter().zip(std::iter::repeat(mark))).collect();
        waits.sort();
        for (queue, MarkId(mark)) in waits {
            if let Queue::Host(StreamId(stream)) = queue {
                out.push(format!("stream {stream} waits for event {mark}"));
            }
        }
    }
}
