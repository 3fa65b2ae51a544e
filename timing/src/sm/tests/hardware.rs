//! Where the default design follows hardware, and GPGPU-Sim does not.

use warpreel_formats::trace::*;

use super::bench::{MEMORY_LATENCY, run, run_default};
use super::caches::MISS;
use super::program::*;
use crate::RequestKind;

const HIT: u64 = 40;
/// A load of a line that goes past the L1.
const BYPASS: u64 = 5 + MEMORY_LATENCY + 3 + 2;

fn fence(scope: MemoryScope) -> Line {
    op(OpClass::Fence, &[], &[]).ordered(MemoryOrder::Sequential, scope)
}

fn local(class: OpClass, destinations: &[u32]) -> Line {
    access(class, destinations, Space::Local, 0, 0)
}

#[test]
fn an_atomic_waits_for_its_address_and_holds_only_the_users_of_its_result() {
    let mut atomic = access(OpClass::Atomic, &[2], Space::Global, HEAP + 128, 4);
    atomic.instruction.sources[0].id = 1;
    let outcome = run_default(&Program::new([load(1, HEAP), atomic, nop(), uses(2)]), "");
    assert_eq!([0, 1, 2].map(|step| outcome.gap_after(step)), [MISS, 2, BYPASS - 2]);
}

#[test]
fn a_fence_within_the_block_keeps_the_l1_and_waits_for_no_store() {
    let program = |scope| {
        Program::new([load(1, HEAP), uses(1), store(HEAP + 128), fence(scope), load(2, HEAP), uses(2)])
    };
    let [block, gpu] = [MemoryScope::Block, MemoryScope::Gpu].map(|scope| run_default(&program(scope), ""));
    assert_eq!([&block, &gpu].map(|outcome| outcome.tally.get("l1.misses")), [2, 3]);
    assert!(block.gap_after(3) <= 2 && gpu.gap_after(3) > MEMORY_LATENCY + HIT);
    assert_eq!(run(&program(MemoryScope::Block), "").tally.get("l1.misses"), 3);
}

#[test]
fn a_trace_of_version_1_has_a_fences_scope_in_its_text() {
    let misses = ["membar.cta;", "fence.proxy.async;", "membar.gl;"].map(|text| {
        let lines = [load(1, HEAP), op(OpClass::Fence, &[], &[]).written(text), load(2, HEAP)];
        run_default(&Program::new(lines), "").tally.get("l1.misses")
    });
    assert_eq!(misses, [1, 1, 2]);
}

#[test]
fn a_fence_leaves_local_memory_in_the_l1_and_the_launchs_end_writes_it_back() {
    let lines = [
        local(OpClass::Load, &[1]),
        uses(1),
        local(OpClass::Store, &[]),
        fence(MemoryScope::Gpu),
        local(OpClass::Load, &[2]),
    ];
    let counts = ["l1.misses", "l1.write_backs"];
    let outcome = run_default(&Program::new(lines.clone()), "");
    assert_eq!((outcome.counts(counts), outcome.sent(RequestKind::Store).len()), ([1, 1], 1));
    assert_eq!(run(&Program::new(lines), "sm.fence_waits_for_stores=true").counts(counts), [2, 0]);
}

#[test]
fn the_l1_outlives_the_blocks_of_a_launch() {
    assert_eq!(
        run_default(&Program::new([load(1, HEAP)]).blocks(2), "sm.max_blocks=1").tally.get("l1.misses"),
        1
    );
}

#[test]
fn a_load_that_must_see_other_sms_goes_to_the_l2_each_time() {
    let second_load = |line: Line| run_default(&Program::new([line, uses(1)]).repeated(2), "").gap_after(2);
    let strong = |scope| load(1, HEAP).ordered(MemoryOrder::Relaxed, scope);
    assert_eq!(second_load(strong(MemoryScope::Block)), HIT);
    assert_eq!(second_load(strong(MemoryScope::Gpu)), BYPASS);
    assert_eq!(second_load(load(1, HEAP).with(|memory| memory.cache = CacheOperator::Volatile)), BYPASS);
    assert_eq!(second_load(load(1, HEAP).with(|memory| memory.cache = CacheOperator::NoAllocate)), MISS);
}

#[test]
fn an_atomic_takes_its_line_from_the_l1() {
    let atomic = access(OpClass::Atomic, &[2], Space::Global, HEAP, 4);
    let program = Program::new([load(1, HEAP), uses(1), atomic, uses(2), load(1, HEAP)]);
    assert_eq!([run_default, run].map(|run| run(&program, "").tally.get("l1.misses")), [2, 1]);
}

#[test]
fn a_release_waits_for_earlier_stores_and_an_acquire_empties_the_l1() {
    let release = store(HEAP + 128).ordered(MemoryOrder::Release, MemoryScope::Gpu);
    let outcome = run_default(&Program::new([store(HEAP), release]), "");
    assert!(outcome.requests[1].0 > outcome.requests[0].0 + MEMORY_LATENCY);
    assert_eq!(outcome.counts(["machine_instructions", "executed.memory"]), [4, 64]);

    let acquire = load(2, HEAP + 128).ordered(MemoryOrder::Acquire, MemoryScope::Gpu);
    let outcome = run_default(&Program::new([load(1, HEAP), uses(1), acquire, load(3, HEAP)]), "");
    assert_eq!((outcome.tally.get("l1.misses"), outcome.gap_after(2) >= BYPASS), (2, true));
}

#[test]
fn a_prefetch_brings_its_whole_line_and_holds_nothing() {
    let prefetch = |level| access(OpClass::Prefetch(level), &[], Space::Global, HEAP + 40, 0);
    let outcome = run_default(&Program::new([prefetch(CacheLevel::L2), nop()]), "");
    let sent: Vec<_> =
        outcome.sent(RequestKind::Prefetch).iter().map(|it| (it.segment, it.sectors)).collect();
    assert_eq!((sent, outcome.gap_after(0)), (vec![(HEAP, 15)], 1));

    let outcome = run_default(&Program::new([prefetch(CacheLevel::L1), load(1, HEAP)]), "");
    assert_eq!(outcome.counts(["l1.misses", "l1.pending_hits"]), [1, 1]);
}

fn parts(parts: &[(Space, LaneMask, u64, i64)]) -> Detail<'static> {
    let part =
        |&(space, lanes, base, stride)| AccessPart::new(space, lanes, Addresses::Strided { base, stride });
    Detail::Parts(parts.iter().map(part).collect::<Vec<_>>().leak())
}

#[test]
fn a_generic_access_reaches_each_of_its_spaces() {
    let (shared, global) = ((Space::Shared, 1, 0, 4), (Space::Global, !1, HEAP, 4));
    for order in [[shared, global], [global, shared]] {
        let mixed = load(1, HEAP).with(|memory| memory.space = None).doing(parts(&order));
        let outcome = run_default(&Program::new([mixed, uses(1)]), "");
        assert_eq!(outcome.counts(["shared.accesses", "l1.misses", "load_latency.loads"]), [1, 1, 1]);
        assert!((MISS..=MISS + 1).contains(&outcome.gap_after(0)));
    }
}

#[test]
fn an_asynchronous_copy_reads_only_for_the_lanes_that_are_not_filled_with_zeros() {
    let counts = |detail| {
        let copy = access(OpClass::AsyncCopy, &[], Space::Global, HEAP, 4).doing(detail);
        run_default(&Program::new([copy]), "").counts([
            "coalescer.transactions",
            "shared.accesses",
            "shared.conflicts",
        ])
    };
    assert_eq!(counts(parts(&[(Space::Shared, !0, 0, 4)])), [0, 1, 0]);
    assert_eq!(counts(parts(&[(Space::Global, 0b11, HEAP, 128), (Space::Shared, !0, 0, 8)])), [2, 1, 1]);
}

#[test]
fn a_wait_for_groups_leaves_copies_that_are_in_none() {
    let waited = ["cp.async.wait_group 0;", "cp.async.wait_all;"].map(|text| {
        let copy = access(OpClass::AsyncCopy, &[], Space::Global, HEAP, 4);
        let lines = [copy, op(OpClass::AsyncWait(0), &[], &[]).written(text), nop()];
        run_default(&Program::new(lines), "").gap_after(1)
    });
    assert_eq!(waited, [2, MISS - 1]);
}

fn bulk(kind: BulkKind, copy: BulkCopy) -> Line {
    op(OpClass::BulkCopy(kind), &[], &[]).doing(Detail::Bulk(vec![copy].leak())).only(1)
}

#[test]
fn a_tensor_copy_asks_for_each_sector_of_each_row() {
    let mut tile = BulkCopy { address: HEAP + 96, row_bytes: 64, shared_bytes: 512, ..BulkCopy::default() };
    tile.repeats[0] = Repeat { count: 8, stride: 4096 };
    let outcome = run_default(&Program::new([bulk(BulkKind::Load, tile)]), "");
    let sent: Vec<_> =
        outcome.sent(RequestKind::Load).iter().map(|it| (it.segment - HEAP, it.sectors)).collect();
    assert_eq!(
        sent,
        (0..8).flat_map(|row| [(4096 * row, 0b1000), (4096 * row + 128, 1)]).collect::<Vec<_>>()
    );
    assert_eq!(outcome.counts(["bulk_copy.requests", "bulk_copy.bytes", "l1.accesses"]), [16, 512, 0]);
}

#[test]
fn the_copy_engine_has_as_many_reads_in_flight_as_the_l1_has_mshrs() {
    let copy = BulkCopy { address: HEAP, row_bytes: 256, shared_bytes: 256, ..BulkCopy::default() };
    let requests = run_default(&Program::new([bulk(BulkKind::Load, copy)]), "l1.mshrs=4").requests;
    let cycles: Vec<_> = requests.iter().map(|(cycle, _)| cycle - requests[0].0).collect();
    assert_eq!(cycles, [0, 1, 2, 3, 100, 101, 102, 103]);
}

#[test]
fn a_wait_for_bulk_stores_lasts_until_they_are_read_or_written() {
    let copy = BulkCopy { address: HEAP, row_bytes: 128, shared_bytes: 128, ..BulkCopy::default() };
    let waited = [(Group::Bulk, 1), (Group::BulkRead, 0), (Group::Bulk, 0)].map(|(group, latest)| {
        let commit = op(OpClass::GroupCommit(Group::Bulk), &[], &[]);
        let lines =
            [bulk(BulkKind::Store, copy), commit, op(OpClass::GroupWait(group, latest), &[], &[]), nop()];
        let cycles = run_default(&Program::new(lines), "").cycles(0);
        cycles[3] - cycles[0]
    });
    assert_eq!(waited, [4, 4 + 70 + 3, 4 + 70 + MEMORY_LATENCY + 3]);
}

#[test]
fn another_blocks_shared_memory_is_slow_and_narrow() {
    let remote = |result, stride| access(OpClass::Load, &[result], Space::Cluster, 1 << RANK_SHIFT, stride);
    let latency = |stride| run_default(&Program::new([remote(1, stride), uses(1)]), "").gap_after(0);
    assert_eq!([0, 4, 128].map(latency), [2, 8, 64].map(|cycles| 4 + cycles + 185));
}

#[test]
fn only_a_real_conflict_of_a_wide_access_counts() {
    let conflicts = |stride| {
        let wide =
            access(OpClass::Load, &[1], Space::Shared, 0, stride).with(|memory| memory.vector_length = 4);
        [run_default, run].map(|run| run(&Program::new([wide.clone()]), "").tally.get("shared.conflicts"))
    };
    assert_eq!([16, 32].map(conflicts), [[0, 0], [4, 4]]);
}

#[test]
fn half_precision_and_fp64_roots_have_their_own_times() {
    let gap = |line: Line, settings| run_default(&Program::new([line, uses(1)]), settings).gap_after(0);
    let half = op(OpClass::Arithmetic(Arithmetic::Add, NumberKind::Half), &[1], &[2]);
    assert_eq!(gap(half, "sm.latency.fp16.add=9 sm.latency.int.add=20"), 15);
    let root = |text| op(OpClass::Special(NumberKind::Double), &[1], &[2]).written(text);
    assert_eq!([gap(root("sqrt.rn.f64"), ""), gap(root("rcp.approx.ftz.f64"), "")], [336, 14]);
}

#[test]
fn each_matrix_type_has_its_own_time() {
    let gaps =
        ["f32.f16.f16.f32", "f32.tf32.tf32.f32", "f64.f64.f64.f64", "s32.s8.s8.s32", "sp.f32.f16.f16.f32"]
            .map(|types| {
                let product = op(OpClass::Matrix(1024), &[1], &[2]).written(&format!("mma.{types}"));
                run_default(&Program::new([product, uses(1)]), "").gap_after(0) - 6
            });
    assert_eq!(gaps, [16, 32, 256, 8, 8]);
}

#[test]
fn a_warpgroups_multiply_adds_run_beside_it_until_it_waits() {
    let times = |n, settings| {
        let mut product = op(OpClass::Matrix(1), &[1], &[1]);
        let matrix = MatrixOp { m: 64, n, k: 16, warpgroup: true, a_in_shared: true, ..MatrixOp::default() };
        product.instruction.matrix = Some(matrix);
        let ends =
            [OpClass::GroupCommit(Group::Matrix), OpClass::GroupWait(Group::Matrix, 0), OpClass::Simple];
        let lines = [product.clone(), product].into_iter().chain(ends.map(|class| op(class, &[], &[])));
        let cycles = run_default(&Program::new(lines), settings).cycles(0);
        (cycles[3] - cycles[0], cycles[4] - cycles[0])
    };
    // With a tensor core's rate, the small one is bound by its 3 KiB from shared memory.
    let fast = "sm.interval.matrix=8 sm.latency.matrix=32";
    assert_eq!([times(256, fast), times(32, fast)], [(4, 2 * 128 + 32), (4, 2 * 24 + 32)]);
}

#[test]
fn spills_are_local_accesses_that_count_as_no_instruction_of_the_trace() {
    let lines = [op(IADD, &[1], &[2, 3])].into_iter().chain(vec![nop(); 20]).chain([uses(1)]);
    let program = Program::new(lines).spilling(Spills { stack_bytes: 4, store_bytes: 4, load_bytes: 4 });
    let counts =
        ["machine_instructions", "sm.spill_instructions", "l1.accesses", "l1.stores", "executed.memory"];
    assert_eq!(run_default(&program, "").counts(counts), [25, 2, 2, 1, 0]);
    assert_eq!(run(&program, "").counts(counts), [23, 0, 0, 0, 0]);
}

#[test]
fn an_old_coalescer_sends_whole_segments_past_the_l1() {
    let program = Program::new([load(1, HEAP).with(|memory| memory.cache = CacheOperator::Global)]);
    assert_eq!(
        ["", "sm.sector_bypass=false"].map(|settings| run_default(&program, settings).requests.len()),
        [4, 1]
    );
}
