//! Which launches belong in the trace, and when the program has given all of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use warpreel_formats::recording::StopAfter;
use warpreel_formats::selection::{OpenRegions, PROFILER_REGION, demangle, listed};
use warpreel_formats::trace::{Event, StreamId};

use super::regions::Region;
use crate::process;

#[derive(Default)]
pub(super) struct Selection {
    /// The chosen launches so far, in order.
    chosen: Vec<Range<u64>>,
    /// Whether each kernel so far matches the pattern.
    matches: HashMap<String, bool>,
    /// The regions that the trace has open, by their id in the process, each with the event that ends it.
    recorded: BTreeMap<u64, Event>,
    /// Ids in the trace count only the ranges that reach it, so they repeat from run to run.
    recorded_ranges: u64,
    open: OpenRegions,
    region_names: BTreeSet<String>,
    /// The first region that has the name to stop after.
    last_region: Option<u64>,
    streams: BTreeSet<StreamId>,
}

impl Selection {
    /// Takes the regions of the host's next launch. Returns the events that lead there from those of the last.
    pub(super) fn enter(&mut self, regions: &[Region], stream: StreamId) -> Vec<Event> {
        if self.streams.len() < 2 {
            self.streams.insert(stream);
        }
        let is_open = |id: &u64| regions.binary_search_by_key(id, |region| region.id).is_ok();
        let mut events: Vec<_> =
            self.recorded.extract_if(.., |id, _| !is_open(id)).map(|(_, end)| end).collect();
        events.reverse();
        for region in regions {
            if self.recorded.contains_key(&region.id) {
                continue;
            }
            let id = self.recorded_ranges;
            self.recorded_ranges += 1;
            let (start, end) = match &region.name {
                Some(name) => (Event::RegionStart { id, name: name.to_string() }, Event::RegionEnd(id)),
                None => (Event::Profiling(true), Event::Profiling(false)),
            };
            events.push(start);
            self.recorded.insert(region.id, end);
            self.note_name(region);
        }
        events.iter().for_each(|event| self.open.follow(event));
        events
    }

    fn note_name(&mut self, region: &Region) {
        let name = region.name.as_deref().unwrap_or(PROFILER_REGION);
        if matches!(&process::settings().stop_after, Some(StopAfter::Region(last)) if last == name) {
            self.last_region.get_or_insert(region.id);
        }
        if self.chosen.is_empty() {
            self.region_names.insert(name.to_owned());
        }
    }

    /// Whether the program is to be stopped before the host's launch that has just been entered.
    pub(super) fn is_over(&self, next_index: u64, warp_instructions: u64) -> bool {
        match process::settings().stop_after {
            None => false,
            Some(StopAfter::Launch(last)) => next_index > last,
            Some(StopAfter::Region(_)) => self.last_region.is_some_and(|id| !self.recorded.contains_key(&id)),
            // With several streams, a later launch may run beside those that reach the count.
            Some(StopAfter::Instructions(count)) => warp_instructions > count && self.streams.len() == 1,
        }
    }

    /// Decides on a launch. The children of a chosen one are chosen too.
    pub(super) fn choose(&mut self, index: u64, kernel: &str, parent: Option<u64>) -> bool {
        let settings = process::settings();
        let is_named = settings.kernels.as_ref().is_none_or(|pattern| {
            let known = self.matches.get(kernel).copied();
            known.unwrap_or_else(|| *self.matches.entry(kernel.to_owned()).or_insert(pattern.matches(kernel)))
        });
        let passes = is_named
            && settings
                .launches
                .as_ref()
                .is_none_or(|ranges| ranges.iter().any(|range| range.contains(&index)))
            && settings.region.as_ref().is_none_or(|name| self.open.contains(name));
        let is_chosen = passes || parent.is_some_and(|parent| self.contains(parent));
        match self.chosen.last_mut() {
            _ if !is_chosen => {}
            Some(last) if last.end == index => last.end += 1,
            _ => self.chosen.push(index..index + 1),
        }
        is_chosen
    }

    pub(super) fn contains(&self, index: u64) -> bool {
        let candidate = self.chosen.partition_point(|range| range.end <= index);
        self.chosen.get(candidate).is_some_and(|range| range.contains(&index))
    }

    /// The names that could have been chosen, if no launch was.
    pub(super) fn alternatives(&self) -> Vec<String> {
        let settings = process::settings();
        let kernels: Vec<_> = self.matches.keys().map(|name| demangle(name)).collect();
        let lists = [
            (settings.kernels.is_some(), "its kernels", listed(kernels.iter().map(String::as_str))),
            (
                settings.region.is_some(),
                "its regions with launches",
                listed(self.region_names.iter().map(String::as_str)),
            ),
        ];
        let asked = lists.into_iter().filter(|(is_asked, ..)| *is_asked && self.chosen.is_empty());
        asked.map(|(_, what, names)| format!("{what} are: {names}")).collect()
    }
}
