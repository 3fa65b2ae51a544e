//! Leaving launches out of a trace, and writing their footprints in their place.

mod recency;
#[cfg(test)]
mod tests;
mod walk;

use self::recency::{Recency, Use};
use super::{
    AllocationKind, Event, Footprint, FootprintKind, SectorSpan, Trace, TraceError, TraceWriter, TracedLaunch,
};

/// Events wait for the next launch that is kept, but no more than this many.
const WAITING_EVENTS: usize = 1 << 16;
/// Uses are put in order of address, which makes long spans, in groups of this many lines at least...
const GROUP_LINES: usize = 256;
/// ...and of this fraction of the uses that follow. So a cache of any size ends with nearly the right lines.
const GROUP_FRACTION: usize = 16;
/// This many uses fit in one event, however they lie.
const EVENT_USES: usize = 1 << 14;

/// Stands between a trace's events and its writer, and sums up the launches that are left out.
///
/// Only the last use of each line is kept, so a loop of launches leaves as much as one round of it. Events
/// wait here meanwhile, since a copy must keep its place among those uses.
#[derive(Default)]
pub struct Omission {
    recency: Recency,
    /// Each with the time of the last use before it.
    waiting: Vec<(u64, Event)>,
    /// The position there of the latest [`Event::Omitted`] that it made.
    latest: Option<usize>,
}

impl Omission {
    /// Takes an event other than a launch.
    pub fn event(&mut self, event: &Event, writer: &mut TraceWriter) -> Result<(), TraceError> {
        self.recency.has_managed |= matches!(event, Event::Allocate { kind: AllocationKind::Managed, .. });
        if self.waiting.is_empty() && self.recency.is_empty() {
            return writer.event(event);
        }
        self.waiting.push((self.recency.now(), event.clone()));
        if self.waiting.len() >= WAITING_EVENTS { self.flush(writer) } else { Ok(()) }
    }

    /// Notes that the launch with this index is left out.
    pub fn omit(&mut self, index: u64) {
        match self.latest.map(|position| &mut self.waiting[position].1) {
            Some(Event::Omitted { first, count }) if *first + *count == index => *count += 1,
            _ => {
                self.latest = Some(self.waiting.len());
                self.waiting.push((self.recency.now(), Event::Omitted { first: index, count: 1 }));
            }
        }
    }

    /// Takes the accesses of a launch that is left out.
    pub fn absorb(&mut self, trace: &Trace, launch: &TracedLaunch) -> Result<(), TraceError> {
        walk::walk(trace, launch, &mut self.recency)
    }

    /// Writes all that it holds. Call it before each launch that is kept.
    pub fn flush(&mut self, writer: &mut TraceWriter) -> Result<(), TraceError> {
        let mut uses = self.recency.take();
        let (mut rest, mut events) = (&mut uses[..], self.take_events().peekable());
        while let Some(&first) = rest.first() {
            while let Some((_, event)) = events.next_if(|&(time, _)| time < first.time) {
                writer.event(&event)?;
            }
            let until = events.peek().map_or(u64::MAX, |&(time, _)| time);
            // The caches of an SM are small, so there one launch's lines never mix with another's.
            let (until, most) = match first.blocks {
                0 => (until, GROUP_LINES.max(rest.len() / GROUP_FRACTION)),
                _ => (first.time, usize::MAX),
            };
            let belongs = |other: &&Use| other.time <= until && (other.blocks == 0) == (first.blocks == 0);
            let length = rest.iter().take(most).take_while(belongs).count();
            let (group, later) = std::mem::take(&mut rest).split_at_mut(length);
            write_group(group, writer)?;
            rest = later;
        }
        events.try_for_each(|(_, event)| writer.event(&event))
    }

    /// Writes the events that wait, at the end of a trace, where no launch is left to need a footprint.
    pub fn finish(mut self, writer: &mut TraceWriter) -> Result<(), TraceError> {
        let mut events = self.take_events().filter(|(_, event)| !matches!(event, Event::Omitted { .. }));
        events.try_for_each(|(_, event)| writer.event(&event))
    }

    fn take_events(&mut self) -> std::vec::IntoIter<(u64, Event)> {
        self.latest = None;
        std::mem::take(&mut self.waiting).into_iter()
    }
}

fn write_group(group: &mut [Use], writer: &mut TraceWriter) -> Result<(), TraceError> {
    group.sort_unstable_by_key(|it| (it.kind, it.blocks, it.sector));
    let alike = group.chunk_by(|a, b| (a.kind, a.blocks) == (b.kind, b.blocks));
    for uses in alike.flat_map(|uses| uses.chunks(EVENT_USES)) {
        let (Use { kind, blocks, .. }, mut spans, mut end) = (uses[0], Vec::<SectorSpan>::new(), 0);
        let sectors = if kind == FootprintKind::Paged { recency::PAGE_SECTORS as u32 } else { 1 };
        for start in uses.iter().flat_map(Use::starts) {
            match spans.last_mut() {
                Some(span) if start == end => span.sectors += sectors,
                _ => spans.push(SectorSpan { gap: start - end, sectors }),
            }
            end = start + u64::from(sectors);
        }
        writer.event(&Event::Footprint(Footprint { kind, spans, blocks }))?;
    }
    Ok(())
}
