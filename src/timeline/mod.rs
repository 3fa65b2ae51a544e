//! A run's streams, launches, blocks and counters in Perfetto's trace format.
//!
//! Perfetto counts nanoseconds. One of them stands for one core cycle, so that times read as cycles.

mod proto;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::io::{self, Write};

use prost::Message;
use warpreel_formats::results::{Activity, BlockSpan, LaunchResult, RunOptions, RunResult, TransferSpan};
use warpreel_formats::trace::TransferKind;

use crate::files::Extent;
use crate::output::demangle;

use proto::{DebugAnnotation, TracePacket, TrackDescriptor, TrackEvent};

const CHOSEN: &str = "chosen launches, ";

struct Slice {
    start: u64,
    end: u64,
    name: String,
    arguments: Vec<(&'static str, u64)>,
}

impl Slice {
    fn of_launch(launch: &LaunchResult) -> Self {
        let counts = [
            ("launch", launch.index),
            ("blocks", launch.grid.count()),
            ("threads_per_block", launch.block.count()),
            ("blocks_per_sm", launch.blocks_per_sm.into()),
            ("warp_instructions", launch.totals.warp_instructions),
        ];
        let arguments = counts.into_iter().chain(launch.parent.map(|parent| ("parent", parent))).collect();
        let start = launch.start_cycle;
        Self { start, end: start + launch.totals.cycles, name: demangle(&launch.kernel), arguments }
    }

    fn of_transfer(transfer: &TransferSpan) -> Self {
        let name = match transfer.kind {
            TransferKind::ToDevice | TransferKind::ToSymbol => "copy to the device",
            TransferKind::ToHost | TransferKind::FromSymbol => "copy to the host",
            TransferKind::OnDevice => "copy on the device",
            TransferKind::Fill => "memset",
        };
        let arguments = vec![("bytes", transfer.bytes)];
        Self { start: transfer.start_cycle, end: transfer.end_cycle, name: name.into(), arguments }
    }
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    tracks: u64,
}

impl Writer<'_> {
    /// A file is one `Trace`, and such messages joined are one again.
    fn packet(&mut self, packet: TracePacket) -> io::Result<()> {
        let packet = vec![TracePacket { trusted_packet_sequence_id: 1, ..packet }];
        self.out.write_all(&proto::Trace { packet }.encode_to_vec())
    }

    fn describe(&mut self, track: TrackDescriptor) -> io::Result<u64> {
        self.tracks += 1;
        let track = TrackDescriptor { uuid: self.tracks, sibling_order_rank: self.tracks as i32, ..track };
        self.packet(TracePacket { track_descriptor: Some(track), ..Default::default() })?;
        Ok(self.tracks)
    }

    fn track(&mut self, name: &str, parent_uuid: Option<u64>) -> io::Result<u64> {
        let child_ordering = proto::ORDERED_BY_RANK;
        self.describe(TrackDescriptor {
            name: name.into(),
            parent_uuid,
            child_ordering,
            ..Default::default()
        })
    }

    fn event(&mut self, cycle: u64, event: TrackEvent) -> io::Result<()> {
        self.packet(TracePacket { timestamp: Some(cycle), track_event: Some(event), ..Default::default() })
    }

    /// Slices of a track must nest, so those that overlap get tracks of one name, which Perfetto shows as one.
    fn row(&mut self, name: &str, parent: u64, mut slices: Vec<Slice>) -> io::Result<()> {
        slices.sort_by_key(|slice| (slice.start, slice.end));
        let (mut busy, mut free) = (BinaryHeap::new(), BTreeSet::new());
        for Slice { start, end, name: slice_name, arguments } in slices {
            while busy.peek().is_some_and(|&Reverse((until, _))| until <= start) {
                free.extend(busy.pop().map(|Reverse((_, track))| track));
            }
            let track_uuid = free.pop_first().map_or_else(|| self.track(name, Some(parent)), Ok)?;
            busy.push(Reverse((end, track_uuid)));
            let annotate =
                |(name, value): (&str, u64)| DebugAnnotation { name: name.into(), uint_value: Some(value) };
            let begin = TrackEvent {
                kind: proto::SLICE_BEGIN,
                track_uuid,
                name: Some(slice_name),
                debug_annotations: arguments.into_iter().map(annotate).collect(),
                ..Default::default()
            };
            self.event(start, begin)?;
            self.event(end, TrackEvent { kind: proto::SLICE_END, track_uuid, ..Default::default() })?;
        }
        Ok(())
    }

    fn streams(&mut self, result: &RunResult, parent: u64) -> io::Result<()> {
        let launches = result.launches.to_vec()?;
        let launches = launches.iter().map(|launch| (launch.stream, Slice::of_launch(launch)));
        let transfers = result.timeline.transfers.iter().map(|span| (span.stream, Slice::of_transfer(span)));
        let mut streams = BTreeMap::<_, Vec<_>>::new();
        launches.chain(transfers).for_each(|(stream, slice)| streams.entry(stream).or_default().push(slice));
        streams
            .into_iter()
            .try_for_each(|(stream, slices)| self.row(&format!("Stream {}", stream.0), parent, slices))
    }

    fn blocks(&mut self, result: &RunResult, parent: u64) -> io::Result<()> {
        let kernels: BTreeMap<_, _> =
            result.launches.to_vec()?.iter().map(|it| (it.index, demangle(&it.kernel))).collect();
        let slice = |span: &&BlockSpan| Slice {
            start: span.start_cycle,
            end: span.end_cycle,
            name: kernels.get(&span.launch).map_or("warm-up", String::as_str).into(),
            arguments: vec![("launch", span.launch), ("block", span.block), ("slot", span.slot.into())],
        };
        let mut spans: Vec<_> = result.timeline.blocks.iter().collect();
        spans.sort_by_key(|span| span.sm);
        spans.chunk_by(|a, b| a.sm == b.sm).try_for_each(|spans| {
            self.row(&format!("SM {}", spans[0].sm), parent, spans.iter().map(slice).collect())
        })
    }

    fn counters(&mut self, activity: &Activity, cycles: u64, parent: u64) -> io::Result<()> {
        for (name, growth) in &activity.series {
            let (name, counter) = (format!("{name} per cycle"), Some(proto::CounterDescriptor {}));
            let track_uuid = self.describe(TrackDescriptor {
                name,
                counter,
                parent_uuid: Some(parent),
                ..Default::default()
            })?;
            let starts = (0..cycles).step_by(activity.interval_cycles.max(1) as usize);
            let rates = starts.zip(growth).map(|(start, &growth)| {
                (start, growth as f64 / activity.interval_cycles.min(cycles - start).max(1) as f64)
            });
            for (cycle, rate) in rates.chain([(cycles, 0.0)]) {
                let double_counter_value = Some(rate);
                self.event(
                    cycle,
                    TrackEvent {
                        kind: proto::COUNTER,
                        track_uuid,
                        double_counter_value,
                        ..Default::default()
                    },
                )?;
            }
        }
        Ok(())
    }
}

/// The end of the first track's name, by which a timeline is known again.
fn title_end(extent: Extent) -> String {
    let word = match extent {
        Extent::Whole => "complete",
        Extent::Chosen => "capped",
        _ => "partial",
    };
    format!("{word} (1 ns is 1 core cycle)")
}

/// What the timeline that starts with `head` covers, if it is one.
pub(crate) fn extent(head: &[u8]) -> Option<Extent> {
    let title = TracePacket::decode_length_delimited(head.get(1..)?).ok()?.track_descriptor?.name;
    if title.ends_with(&format!("{CHOSEN}{}", title_end(Extent::Whole))) {
        return Some(Extent::Chosen);
    }
    [Extent::Whole, Extent::Chosen, Extent::Partial]
        .into_iter()
        .find(|&extent| title.ends_with(&title_end(extent)))
}

/// Writes the timeline of a result that was replayed with one.
pub(crate) fn write(result: &RunResult, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer { out, tracks: 0 };
    let chosen = if result.trace_is_part || result.options.as_ref().is_some_and(RunOptions::chooses_launches)
    {
        CHOSEN
    } else {
        ""
    };
    let title =
        format!("{}, {chosen}{}", result.program, title_end(Extent::of_run(result.status, None, false)));
    let root = Some(writer.track(&title, None)?);
    let [streams, counters, blocks] = ["Streams", "Counters", "Blocks"].map(|name| writer.track(name, root));
    writer.streams(result, streams?)?;
    writer.counters(&result.activity, result.total.cycles, counters?)?;
    writer.blocks(result, blocks?)
}

#[cfg(test)]
mod tests {
    use warpreel_formats::results::Totals;

    use super::*;

    /// The events of each track that has any, in the order of the file, under the track's name.
    fn events_by_track(result: &RunResult) -> Vec<(String, Vec<(u64, TrackEvent)>)> {
        let mut bytes = Vec::new();
        write(result, &mut bytes).unwrap();
        let mut tracks = BTreeMap::new();
        for packet in proto::Trace::decode(&bytes[..]).unwrap().packet {
            tracks.extend(packet.track_descriptor.map(|track| (track.uuid, (track.name, Vec::new()))));
            if let Some(event) = packet.track_event {
                tracks.get_mut(&event.track_uuid).unwrap().1.push((packet.timestamp.unwrap(), event));
            }
        }
        tracks.into_values().filter(|(_, events)| !events.is_empty()).collect()
    }

    #[test]
    fn overlapping_blocks_get_tracks_of_their_own() {
        let totals = Totals { cycles: 40, ..Default::default() };
        let launch = LaunchResult { kernel: "_Z5saxpyv".into(), totals, ..Default::default() };
        let mut result = RunResult::default();
        result.launches.push(launch).unwrap();
        let span = |(sm, start_cycle, end_cycle)| BlockSpan {
            launch: 0,
            block: 0,
            sm,
            slot: 0,
            start_cycle,
            end_cycle,
        };
        result.timeline.blocks = [(0, 20, 40), (1, 0, 9), (0, 0, 20), (0, 5, 30)].map(span).into();

        let mut tracks = Vec::new();
        for (name, events) in events_by_track(&result) {
            for [(_, begin), (_, end)] in events.as_chunks().0 {
                assert_eq!(
                    (begin.kind, begin.name(), end.kind),
                    (proto::SLICE_BEGIN, "saxpy", proto::SLICE_END)
                );
            }
            tracks.push(format!("{name} {:?}", Vec::from_iter(events.iter().map(|(cycle, _)| cycle))));
        }
        assert_eq!(tracks, ["Stream 0 [0, 40]", "SM 0 [0, 20, 20, 40]", "SM 0 [5, 30]", "SM 1 [0, 9]"]);
    }

    #[test]
    fn counters_are_rates_and_the_last_interval_is_short() {
        let activity =
            Activity { interval_cycles: 10, series: [("l1.misses".into(), vec![5, 20, 5])].into() };
        let result =
            RunResult { activity, total: Totals { cycles: 25, ..Default::default() }, ..Default::default() };
        let (name, events) = events_by_track(&result).remove(0);
        let samples =
            Vec::from_iter(events.iter().map(|(cycle, event)| (*cycle, event.double_counter_value())));
        assert_eq!(
            (name.as_str(), samples),
            ("l1.misses per cycle", vec![(0, 0.5), (10, 2.0), (20, 1.0), (25, 0.0)])
        );
    }
}
