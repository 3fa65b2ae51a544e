//! The order that events on the device put child kernels in.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use warpreel_formats::trace::{Event, MarkId, StreamId, Trace, TraceError};

use super::PlannedChildren;

/// An event on the device stands for at most this many children, the latest.
const MAX_AWAITED: usize = 32;

/// Works out which children wait for which, from the events that kernels recorded and waited for.
pub(super) fn order_children(trace: &Trace, children: &mut PlannedChildren) -> Result<(), TraceError> {
    let mut jobs: FxHashMap<_, _> =
        children.values_mut().flatten().map(|job| (job.traced.launch.index, job)).collect();
    // For each stream its last child, and the children that its next waits for.
    let mut streams = FxHashMap::<StreamId, (Option<u64>, BTreeSet<u64>)>::default();
    let mut marks = FxHashMap::<MarkId, Vec<u64>>::default();
    for event in trace.events() {
        match event? {
            Event::Launch(launch) if launch.parent.is_some() => {
                let (_, awaited) =
                    streams.insert(launch.stream, (Some(launch.index), BTreeSet::new())).unwrap_or_default();
                if let Some(job) = jobs.get_mut(&launch.index) {
                    job.after.extend(awaited);
                }
            }
            Event::Mark(stream, mark) => {
                if let Some((last, awaited)) = streams.get(&stream) {
                    marks.insert(
                        mark,
                        last.iter().chain(awaited.iter().rev()).copied().take(MAX_AWAITED).collect(),
                    );
                }
            }
            Event::StreamWait(stream, mark) => {
                if let Some(awaited) = marks.get(&mark) {
                    streams.entry(stream).or_default().1.extend(awaited);
                }
            }
            _ => {}
        }
    }
    Ok(())
}
