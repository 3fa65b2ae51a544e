use super::*;
use crate::trace::FootprintKind::{Paged, Read, Written};
use crate::trace::{TraceBuilder, limits};

/// The events that an omission writes after `act`.
fn written(act: impl FnOnce(&mut Omission, &mut TraceWriter)) -> Vec<Event> {
    let (mut builder, mut omission) = (TraceBuilder::new().unwrap(), Omission::default());
    act(&mut omission, builder.writer());
    omission.flush(builder.writer()).unwrap();
    builder.finish().unwrap().events().map(Result::unwrap).collect()
}

fn footprint(kind: FootprintKind, gap: u64, sectors: u32) -> Event {
    Event::Footprint(Footprint { kind, spans: vec![SectorSpan { gap, sectors }], blocks: 0 })
}

#[test]
fn only_last_uses_stay_and_events_keep_their_place_among_them() {
    let events = written(|omission, writer| {
        omission.omit(3);
        omission.recency.touch(Written, 40, 200);
        omission.recency.touch(Read, 1024, 2047);
        omission.event(&Event::Free(7), writer).unwrap();
        omission.omit(4);
        omission.recency.touch(Read, 1024, 2047);
    });
    let omitted = Event::Omitted { first: 3, count: 2 };
    assert_eq!(events, [omitted, footprint(Written, 1, 6), Event::Free(7), footprint(Read, 32, 32)]);
}

#[test]
fn of_old_uses_only_managed_pages_are_told() {
    let events = written(|omission, _| {
        omission.recency.has_managed = true;
        omission.recency.touch(Read, 0, limits::FOOTPRINT_BYTES + 8191);
    });
    let bytes = |kind| -> u64 {
        let of_kind = |event: &Event| match event {
            Event::Footprint(footprint) if footprint.kind == kind => footprint.bytes(),
            _ => 0,
        };
        events.iter().map(of_kind).sum()
    };
    assert_eq!([bytes(Read), bytes(Paged)], [limits::FOOTPRINT_BYTES, 8192]);
    assert!(events.len() < 200, "{}", events.len());
}

#[test]
fn a_footprint_beyond_the_limit_is_refused() {
    assert!(TraceBuilder::new().unwrap().event(&footprint(Read, 0, u32::MAX)).is_err());
}
