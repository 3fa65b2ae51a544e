//! The trace holds every ordering that the program made, and no other.

use std::collections::{BTreeMap, BTreeSet};

use warpreel_formats::trace::{Awaited, Event, Launch, Trace};

use crate::support::{Sandbox, program};

fn events_of(name: &str, options: &str) -> Vec<Event> {
    let sandbox = Sandbox::new();
    sandbox.record(&format!("-o t.reel {options}"), program(name), &[]).succeeds();
    Trace::open(sandbox.path("t.reel")).unwrap().events().map(Result::unwrap).collect()
}

fn launches(events: Vec<Event>) -> Vec<Launch> {
    events
        .into_iter()
        .filter_map(|event| if let Event::Launch(launch) = event { Some(launch) } else { None })
        .collect()
}

/// For each launch, the launches that must end before it starts.
fn predecessors(events: &[Event]) -> Vec<BTreeSet<u64>> {
    let (mut streams, mut marks) = (BTreeMap::<_, BTreeSet<u64>>::new(), BTreeMap::new());
    let (mut awaited, mut all) = (BTreeSet::new(), Vec::new());
    for event in events {
        match *event {
            Event::Launch(Launch { index, stream, .. }) => {
                let stream = streams.entry(stream).or_default();
                all.push(&*stream | &awaited);
                stream.insert(index);
            }
            Event::Mark(stream, mark) => _ = marks.insert(mark, streams.entry(stream).or_default().clone()),
            Event::StreamWait(stream, mark) => streams.entry(stream).or_default().extend(&marks[&mark]),
            Event::HostWait(Awaited::Device) => awaited.extend(streams.values().flatten()),
            Event::HostWait(Awaited::Stream(stream)) => awaited.extend(&*streams.entry(stream).or_default()),
            Event::HostWait(Awaited::Mark(mark)) => awaited.extend(&marks[&mark]),
            _ => {}
        }
    }
    all
}

#[test]
fn the_default_stream_events_and_host_waits_chain_every_launch() {
    let predecessors = predecessors(&events_of("features/streams_events", ""));
    assert_eq!(predecessors, (0..9).map(|launch| (0..launch).collect()).collect::<Vec<BTreeSet<_>>>());
}

#[test]
fn the_branches_of_a_graph_may_overlap() {
    let predecessors = predecessors(&events_of("features/graphs", ""));
    assert_eq!(predecessors[..4], [[].into(), [].into(), [0, 1].into(), [0, 1, 2].into()]);
}

#[test]
fn each_child_is_tied_to_the_launch_that_made_it() {
    let launches = launches(events_of("features/dynamic_parallelism", ""));
    let children = launches[1..5].iter().map(|child| {
        let parent = child.parent.unwrap();
        (parent.launch, parent.ordinal, child.block.count(), child.parameter_bytes)
    });
    assert_eq!(children.collect::<Vec<_>>(), [(0, 0, 1, 12), (0, 1, 2, 12), (0, 2, 3, 12), (0, 3, 4, 12)]);
    assert!(launches.iter().any(|launch| launch.parent.is_some_and(|parent| parent.tail)));
}

#[test]
fn chosen_launches_keep_their_descendants_and_a_child_without_its_parent_stands_alone() {
    let launches = launches(events_of("features/dynamic_parallelism", "--launches 2,5-6"));
    let parents = launches.iter().map(|launch| (launch.index, launch.parent.map(|parent| parent.launch)));
    let parents: Vec<_> = parents.collect();
    assert_eq!(parents[..5], [(2, None), (5, None), (6, Some(5)), (7, Some(6)), (8, Some(7))]);
    assert!(parents[5..].iter().all(|&(_, parent)| parent >= Some(5)), "{parents:?}");
}

#[test]
fn traces_are_the_same_bytes_on_any_number_of_threads() {
    for name in
        ["features/streams_events", "features/graphs", "features/dynamic_parallelism", "runtime/history"]
    {
        let sandbox = Sandbox::new();
        let traces = [1, 2, 8].map(|threads| {
            sandbox.record(&format!("-o t.reel --threads {threads}"), program(name), &[]).succeeds();
            sandbox.read("t.reel")
        });
        assert!(traces[0] == traces[1] && traces[0] == traces[2], "{name}");
    }
}
