//! Streams, marks, host waits and copies.

use warpreel_formats::trace::{Awaited, MarkId, Transfer, TransferKind};

use super::*;

const SERIAL: [(u64, u64); 2] = [(0, CHAIN), (CHAIN, CHAIN + EMPTY)];
const OVERLAPPED: [(u64, u64); 2] = [(0, CHAIN), (0, EMPTY)];

/// A long launch on stream 1, these events, and a short launch on stream 2.
fn around(events: &[Event], settings: &str) -> RunResult {
    let events = events.iter().cloned().map(Call::Event);
    run_warm([on_stream(1, &chain())].into_iter().chain(events).chain([on_stream(2, &empty())]), settings)
}

#[test]
fn launches_of_different_streams_overlap() {
    let result = around(&[], "");
    assert_eq!((spans(&result), result.total.cycles), (OVERLAPPED.to_vec(), CHAIN));
    let streams: Vec<_> =
        result.streams.iter().flatten().map(|stream| (stream.stream.0, stream.totals.cycles)).collect();
    assert_eq!(streams, [(1, CHAIN), (2, EMPTY)]);
}

#[test]
fn launches_overlap_only_as_far_as_sms_and_the_limit_allow() {
    for settings in
        ["sm.count=1 sm.max_blocks=1", "sm.count=1 compat.one_launch_per_sm=true", "launch.max_concurrent=1"]
    {
        assert_eq!(spans(&around(&[], settings))[1], (0, CHAIN + EMPTY - 1), "{settings}");
    }
}

#[test]
fn waits_order_just_what_they_name() {
    let (mark, other) = (MarkId(5), MarkId(6));
    let marks = [Event::Mark(StreamId(1), mark), Event::Mark(StreamId(3), other)];
    for (wait, expected) in [
        (Event::HostWait(Awaited::Device), SERIAL),
        (Event::HostWait(Awaited::Stream(StreamId(1))), SERIAL),
        (Event::HostWait(Awaited::Stream(StreamId(3))), OVERLAPPED),
        (Event::HostWait(Awaited::Mark(mark)), SERIAL),
        (Event::HostWait(Awaited::Mark(other)), OVERLAPPED),
        (Event::StreamWait(StreamId(2), mark), SERIAL),
        (Event::StreamWait(StreamId(2), other), OVERLAPPED),
        (Event::StreamWait(StreamId(3), mark), OVERLAPPED),
    ] {
        assert_eq!(
            spans(&around(&[&marks[..], std::slice::from_ref(&wait)].concat(), "")),
            expected,
            "{wait:?}"
        );
    }
}

#[test]
fn a_host_that_never_waits_still_gets_all_its_work_done() {
    let copies = (0..10_000).map(|_| transfer(0, TransferKind::ToDevice, 32));
    assert_eq!(run_warm(copies.chain([launch(&empty())]), "copy.latency=3").total.cycles, 30_000 + EMPTY);
}

pub(super) fn transfer(stream: u32, kind: TransferKind, row_bytes: u64) -> Call {
    Call::Event(Event::Transfer(Transfer {
        stream: StreamId(stream),
        kind,
        address: HEAP,
        row_bytes,
        rows: 1,
        pitch: 0,
        source: None,
    }))
}

#[test]
fn each_direction_of_the_link_carries_one_copy_at_a_time() {
    use TransferKind::*;
    let calls = || {
        let copies = [(0, ToDevice), (1, ToDevice), (2, ToHost), (3, Fill), (3, OnDevice)];
        copies.map(|(stream, kind)| transfer(stream, kind, 7000)).into_iter().chain([launch(&empty())])
    };
    // Only the copies within the device take time by default.
    assert_eq!(
        ["", "compat.copies_bypass_memory=true"].map(|it| run_warm(calls(), it).total.cycles),
        [84, EMPTY]
    );
    let result = run_warm(calls(), "copy.bandwidth=7GB/s copy.latency=50");
    let copies: Vec<_> =
        result.timeline.transfers.iter().map(|span| (span.start_cycle, span.end_cycle)).collect();
    assert_eq!(copies, [(0, 28), (28, 84), (0, 750), (0, 750), (750, 1500)]);
    assert_eq!((spans(&result), result.total.cycles), (vec![(750, 750 + EMPTY)], 1500));
}

#[test]
fn every_transfer_leaves_its_data_in_the_l2() {
    use TransferKind::*;
    let misses = |settings| {
        [ToDevice, ToHost, ToSymbol, OnDevice, Fill].map(|kind| {
            let calls = [transfer(0, kind, 96), launch(&Program::new([load(1, HEAP), uses(1)]))];
            count(&run_warm(calls, settings).total, "l2.misses")
        })
    };
    assert_eq!(["", "compat.copies_bypass_memory=true"].map(misses), [[1; 5], [1, 1, 4, 4, 4]]);
}

#[test]
fn a_memset_leaves_dirty_lines_and_a_copy_to_the_host_keeps_them() {
    let calls =
        [transfer(0, TransferKind::Fill, 4096), transfer(0, TransferKind::ToHost, 4096), launch(&empty())];
    assert_eq!(count(&run_warm(calls, "l2.flush=true").total, "dram.write_bytes"), 4096);
}

#[test]
fn a_memset_and_a_kernel_share_dram() {
    const BYTES: u64 = 2 << 20;
    let reads = Program::new([load(1, HEAP + BYTES).moving(128 * 16, 128)]).repeated(16).warps(8).blocks(128);
    let cycles = |calls: &[Call]| run_warm(calls.to_vec(), "").total.cycles;
    let fill = transfer(1, TransferKind::Fill, BYTES);
    let [alone, both] = [cycles(&[launch(&reads)]), cycles(&[fill, launch(&reads)])];
    assert!((2 * BYTES / 254..alone + BYTES / 250).contains(&both), "{alone} {both}");
}

#[test]
fn a_copy_that_would_outlast_the_clock_is_refused() {
    let trace = trace([transfer(0, TransferKind::ToDevice, 1 << 39), launch(&empty())]);
    let error = try_run(&trace, "copy.bandwidth=1B/s", Options::default()).unwrap_err();
    assert!(error.to_string().starts_with("the run would last more than"), "{error}");
}
