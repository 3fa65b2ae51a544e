//! Mapped and managed memory.

use warpreel_formats::trace::{AllocationKind, Awaited};

use super::*;

const BYTES: u64 = 256 << 10;

/// The cycles in which they cross the link, at 8 GB/s and 700 MHz.
const CROSSING: u64 = BYTES * 7 / 80;

fn allocate(kind: AllocationKind) -> Call {
    Call::Event(Event::Allocate { address: HEAP, bytes: BYTES, kind })
}

/// A launch that makes one access to each line.
fn sweep(access: Line) -> Call {
    launch(&Program::new([access.moving(128 * 4, 128)]).repeated(4).warps(8).blocks(64))
}

fn takes_the_link(totals: &Totals) -> bool {
    (CROSSING + 700..CROSSING + 2500).contains(&totals.cycles)
}

#[test]
fn mapped_memory_crosses_the_link_at_every_access() {
    let calls =
        || [allocate(AllocationKind::Mapped), sweep(load(1, HEAP)), sweep(load(1, HEAP)), sweep(store(HEAP))];
    let result = run_warm(calls(), "");
    assert!(launches(&result).iter().all(|launch| takes_the_link(&launch.totals)), "{:?}", spans(&result));
    let names = ["link.read_bytes", "link.write_bytes", "l2.accesses", "dram.requests"];
    assert_eq!(names.map(|name| count(&result.total, name)), [2 * BYTES, BYTES, 0, 0]);
    assert!(run_warm(calls(), "copy.bandwidth=4GB/s").total.cycles > 6 * CROSSING);
    assert!(run_warm(calls(), "compat.host_memory_in_dram=true").total.cycles < CROSSING / 2);
}

#[test]
fn an_address_that_is_allocated_again_is_in_dram() {
    let calls =
        [allocate(AllocationKind::Mapped), Call::Event(Event::Free(HEAP)), allocate(AllocationKind::Device)];
    let result = run_warm(calls.into_iter().chain([sweep(load(1, HEAP))]), "");
    assert_eq!(["link.read_bytes", "dram.read_bytes"].map(|name| count(&result.total, name)), [0, BYTES]);
}

#[test]
fn managed_memory_crosses_once_each_time_that_the_host_has_had_it() {
    let touch = |bytes| Call::Event(Event::HostAccess { address: HEAP, bytes });
    let prefetch = Event::Migrate { stream: StreamId(0), address: HEAP, bytes: BYTES, to_device: true };
    let (read, wait) = (sweep(load(1, HEAP)), Call::Event(Event::HostWait(Awaited::Device)));
    let calls = [
        &[allocate(AllocationKind::Managed), read.clone()][..],
        &[wait.clone(), touch(BYTES), read.clone(), read.clone()],
        &[wait.clone(), touch(BYTES / 4), read.clone()],
        &[wait, touch(BYTES), Call::Event(prefetch), read],
    ];
    let launches = launches(&run_warm(calls.concat(), ""));
    let migrated: Vec<_> =
        launches.iter().map(|launch| count(&launch.totals, "link.migrated_bytes")).collect();
    assert_eq!(migrated, [0, BYTES, 0, BYTES / 4, 0]);
    assert!(takes_the_link(&launches[1].totals), "{}", launches[1].totals.cycles);
}
