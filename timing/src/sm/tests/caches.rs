//! The L1 data cache.

use warpreel_formats::trace::{OpClass, Space};

use super::bench::{MEMORY_LATENCY, run};
use super::program::*;
use crate::RequestKind;

const HIT: u64 = 40;
/// The lookup, the miss queue, four sectors, the write-back port and the register.
pub const MISS: u64 = HIT + 1 + MEMORY_LATENCY + 3 + 2;
/// Lines this far apart are in one set.
pub const SET_STRIDE: u64 = 1 << 20;

/// Waits until earlier stores have been looked up and answered.
fn pause() -> Line {
    op(OpClass::Matrix(4096 * 5), &[9], &[])
}

#[test]
fn a_load_misses_and_then_hits() {
    let outcome = run(&Program::new([load(1, HEAP), uses(1)]).repeated(2), "");
    assert_eq!((outcome.gap_after(0), outcome.gap_after(2)), (MISS, HIT));
    assert_eq!(
        outcome.counts(["l1.accesses", "l1.misses", "l1.hits_within_warp", "l1.fills", "l1.flushes"]),
        [2, 1, 1, 1, 1]
    );
    let latencies =
        ["load_latency.loads", "load_latency.cycles", "load_latency.under_64", "load_latency.under_256"];
    assert_eq!(outcome.counts(latencies), [2, MISS + HIT, 1, 1]);
    assert_eq!(outcome.counts(["slots.memory_data"]), [MISS + HIT - 2]);
}

#[test]
fn each_bucket_of_the_histogram_takes_its_latencies() {
    let buckets = [
        "under_64",
        "under_128",
        "under_256",
        "under_512",
        "under_1024",
        "under_2048",
        "under_4096",
        "longer",
    ];
    let hits = (0..6).map(|doublings| format!("l1.perfect=true l1.latency={}", 32 << doublings));
    // With one MSHR, the 32 misses take 105 cycles each.
    let misses = ["l1.mshrs=1", "l1.mshrs=1 l1.latency=1024"].map(String::from);
    for (index, (settings, bucket)) in hits.chain(misses).zip(buckets).enumerate() {
        let program =
            Program::new([access(OpClass::Load, &[1], Space::Global, HEAP, if index < 6 { 4 } else { 128 })]);
        assert_eq!(run(&program, &settings).tally.get(&format!("load_latency.{bucket}")), 1, "{bucket}");
    }
}

#[test]
fn warps_that_want_one_line_share_its_mshr_and_are_served_one_a_cycle() {
    let outcome = run(&Program::new([load(1, HEAP), uses(1)]).repeated(2).warps(2), "");
    assert_eq!(outcome.sent(RequestKind::Load).len(), 1);
    assert_eq!(outcome.cycles(0)[1], outcome.cycles(1)[1] + 1);
    assert_eq!(
        outcome.counts(["l1.misses", "l1.pending_hits", "l1.hits_within_warp", "l1.hits_between_warps"]),
        [1, 1, 1, 1]
    );
}

#[test]
fn a_failed_lookup_is_charged_to_its_cause_until_it_passes() {
    let failures = |lines: Vec<Line>, settings| {
        let causes =
            ["l1.failed.no_way", "l1.failed.no_mshr", "l1.failed.mshr_merge", "l1.failed.miss_queue"];
        run(&Program::new(lines), settings).counts(causes)
    };
    let five_lines =
        |stride: u64| vec![access(OpClass::Load, &[1], Space::Global, HEAP, stride as i64).only(0x1f)];
    // The first line is looked up four cycles before the fifth, and arrives 104 cycles after its lookup.
    assert_eq!(failures(five_lines(SET_STRIDE), ""), [100, 0, 0, 0]);
    assert_eq!(failures(five_lines(SET_STRIDE), "l1.allocate=on-fill"), [0; 4]);
    assert_eq!(failures(five_lines(128), "l1.mshrs=4"), [0, 101, 0, 0]);
    assert_eq!(failures(vec![load(1, HEAP), load(2, HEAP)], "l1.mshr_merge=1"), [0, 0, 103, 0]);
    // A store takes four cycles on the link, so 32 of them fill the miss queue.
    assert_eq!(failures(vec![store(HEAP).moving(0, 128); 32], ""), [0, 0, 0, 50]);
}

#[test]
fn a_failed_lookup_blocks_the_hits_behind_it() {
    let conflict = access(OpClass::Load, &[2], Space::Global, HEAP + 128, SET_STRIDE as i64).only(0x1f);
    let outcome = run(&Program::new([load(1, HEAP), uses(1), conflict, load(3, HEAP), uses(3)]), "");
    assert_eq!(outcome.gap_after(3), HIT + 4 + 100);
}

#[test]
fn forty_loads_fit_between_a_blocked_lookup_and_the_schedulers() {
    // The second load finds no MSHR. It and 34 more are in the queue, one is in the unit, and four wait for that.
    let loads = (1..=45).map(|register| load(register, HEAP + 128 * u64::from(register)));
    let cycles = run(&Program::new(loads), "l1.mshrs=1").cycles(0);
    assert_eq!(cycles.iter().filter(|&&cycle| cycle < MISS - 10).count(), 1 + 40);
}

#[test]
fn a_store_to_a_present_line_follows_the_write_policy() {
    let program = Program::new([load(1, HEAP), uses(1), store(HEAP), load(2, HEAP), uses(2)]);
    for (policy, reload_hits, stores_sent) in
        [("local-back", 0, 1), ("evict", 0, 1), ("through", 1, 1), ("back", 1, 0)]
    {
        let outcome = run(&program, &format!("l1.write_hit={policy}"));
        assert_eq!(outcome.counts(["l1.hits_within_warp", "l1.stores"]), [1 + reload_hits, 1], "{policy}");
        assert_eq!(outcome.sent(RequestKind::Store).len(), stores_sent, "{policy}");
    }
}

#[test]
fn a_store_to_an_absent_line_follows_the_allocation_policy() {
    // For a store of a whole line and of half a line: whether a later load hits, and the stores and loads sent.
    for (policy, whole, half) in [
        ("no-allocate", (false, 1, 1), (false, 1, 1)),
        ("allocate", (true, 1, 1), (true, 1, 1)),
        ("fetch-on-write", (true, 0, 0), (true, 0, 1)),
        ("fetch-on-read", (true, 0, 0), (false, 0, 1)),
    ] {
        for (lanes, expected) in [(!0, whole), (0xffff, half)] {
            let program = Program::new([store(HEAP).only(lanes), pause(), uses(9), load(1, HEAP), uses(1)]);
            let outcome = run(&program, &format!("l1.write_hit=back l1.write_miss={policy}"));
            let [stores, loads] =
                [RequestKind::Store, RequestKind::Load].map(|kind| outcome.sent(kind).len());
            assert_eq!((outcome.gap_after(3) == HIT, stores, loads), expected, "{policy} {lanes:#x}");
        }
    }
}

#[test]
fn two_half_stores_make_a_line_readable() {
    let program = Program::new([store(HEAP).only(0xffff), store(HEAP).only(0xffff << 16), load(1, HEAP)]);
    assert_eq!(run(&program, "l1.write_hit=back l1.write_miss=fetch-on-read").requests.len(), 0);
}

#[test]
fn a_dirty_local_line_is_written_back_when_it_is_evicted() {
    let local =
        |class, destinations: &[u32], word: u64| access(class, destinations, Space::Local, 4 * word, 0);
    let lines = [
        local(OpClass::Load, &[1], 0),
        uses(1),
        local(OpClass::Store, &[], 0),
        local(OpClass::Load, &[2], 1),
    ];
    let outcome = run(&Program::new(lines), "l1.size=128 l1.ways=1");
    assert_eq!(outcome.counts(["l1.evictions", "l1.write_backs"]), [1, 1]);
    assert_eq!([RequestKind::Store, RequestKind::WriteBack].map(|kind| outcome.sent(kind).len()), [0, 1]);
}

#[test]
fn the_l1_can_be_perfect_or_absent() {
    let program = Program::new([load(1, HEAP), uses(1), store(HEAP)]);
    let (perfect, absent) = (run(&program, "l1.perfect=true"), run(&program, "l1.enabled=false"));
    assert_eq!((perfect.gap_after(0), perfect.requests.len()), (HIT, 0));
    assert_eq!((absent.gap_after(0), absent.requests.len()), (5 + MEMORY_LATENCY + 3 + 2, 2));
}

#[test]
fn the_l1_is_emptied_when_its_sm_has_no_block() {
    let program = Program::new([load(1, HEAP)]).blocks(2);
    let misses = ["", "l1.flush=false"]
        .map(|flush| run(&program, &format!("sm.max_blocks=1 {flush}")).tally.get("l1.misses"));
    assert_eq!(misses, [2, 1]);
}
