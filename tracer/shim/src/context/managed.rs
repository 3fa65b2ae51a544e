//! Managed memory: the program's advice on it, its prefetches, and which parts of it the host has touched.
//!
//! The host and kernels reach it through two mappings. The system's page table then shows what the host read or
//! wrote, at no cost to either, and the trace says so before the next launch.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use warpreel_emulator as emulator;
use warpreel_formats::trace::{AllocationKind, Event};

use super::timeline::Timeline;
use super::{Context, Stream, streams, threads};
use crate::error::{Error, Result, valid};
use crate::host::{PAGE_BYTES, PageTable, ThreadCounts};
use crate::worker::Work;

/// What a GPU moves at least, and what the system maps around a page that is read.
const PIECE_BYTES: u64 = 64 << 10;

/// What the program has said about a managed allocation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Advice {
    pub read_mostly: bool,
    /// Device numbers, with -1 for the host.
    pub preferred: Option<i32>,
    pub prefetched_to: Option<i32>,
    /// Whether the device, and whether the host, will use it.
    pub accessed_by: [bool; 2],
}

struct Region {
    allocation: Arc<emulator::Allocation>,
    advice: Advice,
    /// Whether the trace has been told about it yet.
    was_examined: bool,
}

#[derive(Default)]
pub(super) struct Managed {
    /// By address.
    regions: BTreeMap<u64, Region>,
    /// The page faults of the calling thread at the last look. With no more, it has touched nothing.
    page_faults: i64,
    host_has_waited: bool,
}

impl Managed {
    /// Follows an allocation if it is managed.
    pub(super) fn add(&mut self, allocation: Option<Arc<emulator::Allocation>>) {
        if let Some(allocation) = allocation.filter(|allocation| allocation.kind() == AllocationKind::Managed)
        {
            self.regions.insert(
                allocation.pointer(),
                Region { allocation, advice: Advice::default(), was_examined: false },
            );
            self.host_has_waited = true;
        }
    }

    pub(super) fn remove(&mut self, address: u64) {
        self.regions.remove(&address);
    }

    /// Notes that other threads may have been let go, whose page faults we cannot count.
    pub(super) fn note_host_wait(&mut self) {
        self.host_has_waited = true;
    }

    /// Tells the trace what the host has touched since the last time.
    pub(super) fn record_host_accesses(&mut self, timeline: &Timeline) {
        if self.regions.is_empty() || !timeline.worker().is_tracing() {
            return;
        }
        let others_may_have = std::mem::take(&mut self.host_has_waited) && threads::are_several();
        if !others_may_have && ThreadCounts::now().page_faults == self.page_faults {
            return;
        }
        let table = PageTable::open().ok();
        for region in self.regions.values_mut() {
            let (start, canonical) = (region.allocation.pointer(), region.allocation.canonical());
            for piece in region.take_touched(table.as_ref()) {
                timeline.note(Event::HostAccess {
                    address: canonical + (piece.start - start),
                    bytes: piece.end - piece.start,
                });
            }
        }
        self.page_faults = ThreadCounts::now().page_faults;
    }

    /// The region that holds a range.
    fn holding(&mut self, address: u64, bytes: u64) -> Result<&mut Region> {
        let (start, region) = self.regions.range_mut(..=address).next_back().ok_or(Error::InvalidValue)?;
        valid(bytes > 0 && (address - start).saturating_add(bytes) <= region.allocation.bytes())
            .map(|()| region)
    }
}

impl Region {
    /// The runs of pieces that the host has touched, which count as untouched again.
    fn take_touched(&mut self, table: Option<&PageTable>) -> Vec<Range<u64>> {
        let (start, bytes) = (self.allocation.pointer(), self.allocation.bytes());
        let is_new = !std::mem::replace(&mut self.was_examined, true);
        let table = table.filter(|_| self.allocation.has_twin());
        let Some(present) = table.and_then(|table| table.present(start, bytes.div_ceil(PAGE_BYTES)).ok())
        else {
            // Where the system cannot tell, the host is taken to fill it once.
            return Vec::from_iter(is_new.then_some(start..start + bytes));
        };
        let mut runs = Vec::<Range<u64>>::new();
        for (page, _) in
            (start..).step_by(PAGE_BYTES as usize).zip(present).filter(|&(_, is_present)| is_present)
        {
            let first = page / PIECE_BYTES * PIECE_BYTES;
            let piece = first.max(start)..(first + PIECE_BYTES).min(start + bytes);
            match runs.last_mut().filter(|run| run.end >= piece.start) {
                Some(run) => run.end = piece.end,
                None => runs.push(piece),
            }
        }
        // SAFETY: the runs lie in a twin, which is a shared mapping.
        runs.iter().for_each(|run| unsafe { PageTable::forget(run.start, run.end - run.start) });
        runs
    }
}

/// Reads or changes the advice on the managed allocation that holds a range.
pub(crate) fn advice<T>(
    context: &Context,
    address: u64,
    bytes: u64,
    access: impl FnOnce(&mut Advice) -> Result<T>,
) -> Result<T> {
    access(&mut context.state().managed.holding(address, bytes)?.advice)
}

/// Moves a range to the device, which is processor 0, or to the host.
pub(crate) fn prefetch(
    context: &Context,
    address: u64,
    bytes: u64,
    processor: i32,
    stream: Stream,
) -> Result {
    context.change(|state| {
        let stream = state.streams.resolve(&mut state.timeline, stream)?;
        let region = state.managed.holding(address, bytes)?;
        region.advice.prefetched_to = Some(processor);
        let address = region.allocation.canonical() + (address - region.allocation.pointer());
        if state.captures.graph_of(stream)?.is_some() {
            return Ok(()); // A graph has no node for it, and its kernels fetch what they touch.
        }
        state.managed.record_host_accesses(&state.timeline);
        streams::extend(state, stream, |state, lane| {
            let event = Event::Migrate { stream: lane.id, address, bytes, to_device: processor == 0 };
            state.timeline.push(lane, Work::Record(event));
            Ok(())
        })
    })
}
