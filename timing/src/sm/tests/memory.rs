//! The load/store unit outside the L1: shared, constant, texture and local memory, and atomics.

use warpreel_formats::trace::{CacheOperator, OpClass, Space};

use super::bench::{MEMORY_LATENCY, run};
use super::program::*;
use crate::RequestKind;

fn shared_load(destination: u32, stride: i64) -> Line {
    access(OpClass::Load, &[destination], Space::Shared, 0, stride)
}

fn constant_load(destination: u32, address: u64, stride: i64) -> Line {
    access(OpClass::Load, &[destination], Space::Constant, address, stride)
}

#[test]
fn a_shared_load_takes_a_cycle_more_for_each_pass() {
    for passes in [1, 2, 32] {
        let outcome = run(&Program::new([shared_load(1, 4 * passes as i64), uses(1)]), "");
        assert_eq!(outcome.gap_after(0), 31 + passes);
        assert_eq!(
            outcome.counts(["shared.accesses", "shared.conflicts", "slots.dependence"]),
            [1, passes - 1, 30 + passes]
        );
    }
    assert_eq!(run(&Program::new([shared_load(1, 4), uses(1)]), "shared.latency=3").gap_after(0), 9);
}

#[test]
fn a_conflict_holds_up_every_later_memory_instruction() {
    let outcome = run(&Program::new([shared_load(1, 128), shared_load(2, 4), uses(2)]), "");
    assert_eq!(outcome.gap_after(1), 32 + 31);
    let queue = run(&Program::new((1..=6).map(|register| shared_load(register, 128))), "");
    assert_eq!(queue.counts(["slots.memory_pipeline"]), [29]);
}

#[test]
fn a_shared_atomic_blocks_its_warp() {
    let program = Program::new([access(OpClass::Atomic, &[1], Space::Shared, 0, 0), nop()]);
    let gaps = ["", "shared.serial_atomics=true", "sm.atomics_block=false"]
        .map(|settings| run(&program, settings).gap_after(0));
    assert_eq!(gaps, [30, 61, 1]);
}

#[test]
fn a_constant_hit_completes_in_the_unit_a_line_at_a_time() {
    let gap = |stride| {
        run(&Program::new([constant_load(1, 256, stride), uses(1)]), "constant_cache.perfect=true")
            .gap_after(0)
    };
    assert_eq!((gap(0), gap(8)), (5, 8));
}

#[test]
fn an_argument_is_a_constant_load_unless_it_is_an_operand() {
    let mut argument = access(OpClass::Load, &[1], Space::Parameter, 8, 0);
    argument.instruction.sources.clear();
    let program = Program::new([argument.clone(), uses(1), argument, uses(1)]);
    let outcome = run(&program, "");
    // To the unit, to the port, two sectors, to the write-back port and to the register.
    assert_eq!((outcome.gap_after(0), outcome.gap_after(2)), (4 + 1 + MEMORY_LATENCY + 1 + 2, 4));
    assert_eq!(outcome.counts(["constant_cache.accesses", "constant_cache.misses"]), [2, 1]);
    assert_eq!(run(&program, "sm.arguments_are_operands=true").gap_after(0), 6);
}

#[test]
fn a_third_constant_miss_holds_the_unit_until_an_mshr_is_free() {
    let outcome = run(&Program::new([constant_load(1, 256, 6), uses(1)]), "");
    assert_eq!(outcome.counts(["constant_cache.misses", "constant_cache.failed"]), [3, MEMORY_LATENCY + 1]);
}

#[test]
fn a_texture_hit_waits_for_the_miss_before_it() {
    let texture = |destination, address| access(OpClass::Texture, &[destination], Space::Global, address, 4);
    let lines = [
        texture(1, HEAP),
        uses(1),
        texture(2, HEAP),
        uses(2),
        texture(3, HEAP + 128),
        texture(4, HEAP),
        uses(4),
    ];
    let outcome = run(&Program::new(lines), "");
    assert_eq!([0, 2, 5].map(|step| outcome.gap_after(step)), [MEMORY_LATENCY + 11, 8, MEMORY_LATENCY + 11]);
    assert_eq!(outcome.counts(["texture_cache.accesses", "texture_cache.misses", "l1.accesses"]), [4, 2, 0]);

    let narrow = run(&Program::new([texture(1, HEAP), texture(2, HEAP + 128)]), "texture_cache.mshrs=1");
    assert_eq!(narrow.counts(["texture_cache.failed"]), [MEMORY_LATENCY + 3]);
}

#[test]
fn a_cg_load_goes_past_the_l1_in_sectors_from_the_highest() {
    let outcome =
        run(&Program::new([load(1, HEAP).with(|memory| memory.cache = CacheOperator::Global), uses(1)]), "");
    assert_eq!(outcome.gap_after(0), 5 + 3 + MEMORY_LATENCY + 2);
    assert_eq!(
        outcome.sent(RequestKind::Load).iter().map(|request| request.sectors).collect::<Vec<_>>(),
        [8, 4, 2, 1]
    );
    assert_eq!(
        outcome.counts(["l1.bypasses", "l1.accesses", "coalescer.instructions", "coalescer.transactions"]),
        [4, 0, 1, 4]
    );
}

#[test]
fn a_global_atomic_blocks_until_every_lane_has_its_answer() {
    let atomic =
        |class, stride| run(&Program::new([access(class, &[], Space::Global, HEAP, stride), nop()]), "");
    let (adjacent, one_word) = (atomic(OpClass::Atomic, 4), atomic(OpClass::Atomic, 0));
    assert_eq!(
        (adjacent.gap_after(0), one_word.gap_after(0)),
        (4 + 3 + MEMORY_LATENCY + 1, 4 + 31 + MEMORY_LATENCY + 1)
    );
    assert_eq!(one_word.counts(["sm.atomic_transactions", "slots.atomic"]), [32, 4 + 31 + MEMORY_LATENCY]);
    assert_eq!(atomic(OpClass::Reduction, 4).gap_after(0), 1);
}

#[test]
fn a_block_keeps_its_slot_until_its_stores_are_acknowledged() {
    assert_eq!(run(&Program::new([store(HEAP)]), "").end, 3 + 40 + 1 + MEMORY_LATENCY + 3);
}

#[test]
fn a_request_says_who_made_it() {
    let outcome = run(&Program::new([nop(), load(1, HEAP).moving(128, 0)]).blocks(2), "");
    let requester = outcome.sent(RequestKind::Load)[1].requester;
    assert_eq!((requester.block, requester.warp, requester.instruction), (1, 1, 1));
    assert_eq!((requester.issued, requester.space), (outcome.cycles(1)[1], Space::Global));
}

#[test]
fn a_vector_store_writes_every_byte_unless_compat_says_otherwise() {
    let program = Program::new([
        access(OpClass::Store, &[], Space::Global, HEAP, 16).with(|memory| memory.vector_length = 4)
    ]);
    let written = |settings| run(&program, settings).sent(RequestKind::Store)[0].written;
    assert_eq!((written(""), written("compat.vector_first_element=true")), ([!0; 4], [0x000f_000f; 4]));
}

#[test]
fn local_memory_is_interleaved_by_word_over_all_resident_threads() {
    let local = access(OpClass::Load, &[1], Space::Local, 8, 0).with(|memory| memory.element_bytes = 8);
    let outcome = run(&Program::new([local]).warps(2).blocks(2), "");
    let mut offsets: Vec<_> =
        outcome.sent(RequestKind::Load).iter().map(|request| request.segment as u32 - 0x1F88_0000).collect();
    offsets.sort_unstable();
    // Words 2 and 3, with 15 SMs of 8 blocks of 64 threads.
    let expected =
        [2, 3].map(|word| [0, 32, 15 * 64, 15 * 64 + 32].map(|thread| 4 * (word * 15 * 8 * 64 + thread)));
    assert_eq!(offsets, expected.concat());
}

#[test]
fn transactions_follow_the_designs_coalescing_rules() {
    let transactions =
        |settings| run(&Program::new([load(1, HEAP)]), settings).counts(["coalescer.transactions"])[0];
    let designs =
        ["", "sm.warp_parts=2", "l1.line_size=64", "sm.sector_coalescing=true", "l1.bypass_global=true"];
    assert_eq!(designs.map(transactions), [1, 2, 2, 4, 4]);
}

#[test]
fn an_access_by_no_lane_only_passes_through() {
    let outcome = run(&Program::new([load(1, HEAP).only(0), uses(1)]), "");
    assert_eq!((outcome.gap_after(0), outcome.requests.len()), (5, 0));
}
