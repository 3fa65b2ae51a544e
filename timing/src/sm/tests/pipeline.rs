//! Fetch, scoreboard, operand collectors and arithmetic units.

use warpreel_formats::trace::{Arithmetic, NumberKind, OpClass, Space};

use super::bench::{MEMORY_LATENCY, run};
use super::program::*;
use crate::RequestKind;

fn dependent_distance(producer: Line, settings: &str) -> u64 {
    run(&Program::new([producer, uses(1)]), settings).gap_after(0)
}

#[test]
fn a_result_is_ready_six_cycles_after_its_latency() {
    use Arithmetic::*;
    use NumberKind::*;
    for (class, cycles) in [
        (OpClass::Simple, 7),
        (IADD, 10),
        (FFMA, 11),
        (OpClass::Arithmetic(Multiply24, Integer), 11),
        (SINE, 14),
        (OpClass::Arithmetic(MultiplyAdd, Double), 14),
        (OpClass::Arithmetic(MinMax, Integer), 19),
        (OpClass::Shuffle, 38),
        (OpClass::Arithmetic(Divide, Single), 45),
        (OpClass::Arithmetic(Divide, Integer), 151),
        (OpClass::Arithmetic(Divide, Double), 336),
        (OpClass::Matrix(4096), 70),
        (OpClass::Matrix(2048), 38),
    ] {
        assert_eq!(dependent_distance(op(class, &[1], &[2]), ""), cycles, "{class:?}");
    }
}

#[test]
fn an_instruction_with_no_source_skips_the_register_read() {
    assert_eq!(dependent_distance(op(OpClass::Simple, &[1], &[]), ""), 6);
}

#[test]
fn sources_in_one_bank_are_read_one_after_another() {
    let outcome = run(&Program::new([op(FFMA, &[1], &[2, 18, 34]), uses(1)]), "");
    assert_eq!(outcome.gap_after(0), 13);
    assert_eq!(
        outcome.counts(["registers.bank_conflicts", "registers.reads", "registers.writes"]),
        [2, 4, 1]
    );
    assert_eq!(dependent_distance(op(FFMA, &[1], &[2, 18, 34]), "sm.register_banks=64"), 11);
    assert_eq!(dependent_distance(op(FFMA, &[1], &[2, 2, 2]), ""), 11);
}

#[test]
fn a_bank_serves_no_read_while_it_is_written() {
    // The first instruction writes bank 1 in cycle 9, when the fourth reads its source.
    let after = |source| {
        let lines = [op(OpClass::Simple, &[1], &[]), nop(), nop(), op(IADD, &[3], &[source]), uses(3)];
        run(&Program::new(lines), "").gap_after(3)
    };
    assert_eq!((after(17), after(18)), (11, 10));
}

#[test]
fn only_the_full_scoreboard_sees_a_fourth_source_a_vote_and_the_address_of_an_atomic() {
    for lines in [
        [op(IADD, &[1], &[2]), op(OpClass::Simple, &[5], &[2, 3, 4, 1])],
        [op(IADD, &[0], &[2]), access(OpClass::Atomic, &[5], Space::Shared, 0, 4)],
    ] {
        let gaps = ["", "sm.full_scoreboard=true"]
            .map(|settings| run(&Program::new(lines.clone()), settings).gap_after(0));
        assert_eq!(gaps, [1, 10]);
    }
    assert_eq!(
        ["", "sm.full_scoreboard=true"]
            .map(|settings| dependent_distance(op(OpClass::Vote, &[1], &[2]), settings)),
        [1, 7]
    );
}

#[test]
fn every_element_of_a_vector_result_is_awaited() {
    assert_eq!(dependent_distance(op(OpClass::Simple, &[4, 3, 2, 1], &[5]), ""), 7);
}

#[test]
fn a_kernel_can_have_more_registers_than_fit_in_the_warp() {
    let padding = (100..400).map(|register| op(OpClass::Simple, &[register], &[]));
    let lines =
        padding.chain([op(IADD, &[1], &[2]), uses(1), load(3, HEAP), op(OpClass::Fence, &[], &[]), nop()]);
    let outcome = run(&Program::new(lines).paths(&[&[300, 301, 302, 303, 304]]), "");
    assert_eq!((outcome.gap_after(0), outcome.gap_after(3)), (10, super::caches::MISS));
}

#[test]
fn one_warp_issues_two_instructions_every_three_cycles() {
    let outcome = run(&Program::new(vec![nop(); 5]), "");
    assert_eq!(outcome.cycles(0), [3, 4, 6, 7, 9, 10]);
    assert_eq!(
        outcome.counts(["slots.issued", "slots.fetch", "slots.draining", "slots.no_warp", "slots.idle"]),
        [6, 4, 6, 16, 2]
    );
}

#[test]
fn an_empty_kernel_holds_its_block_for_nine_cycles() {
    let outcome = run(&Program::new([]), "");
    assert_eq!(outcome.end, 9);
    assert_eq!(
        outcome.counts(["sm.blocks", "sm.active_cycles", "sm.warp_cycles", "sm.warp_slot_cycles"]),
        [1, 9, 9, 9 * 48]
    );
}

#[test]
fn a_taken_branch_costs_a_refetch() {
    let branch = || op(OpClass::Branch, &[], &[]);
    let first = run(&Program::new([branch(), nop(), nop(), nop()]).paths(&[&[0, 3]]), "");
    let second = run(&Program::new([nop(), branch(), nop(), nop()]).paths(&[&[0, 1, 3]]), "");
    assert_eq!((first.gap_after(0), second.gap_after(1)), (3, 4));
    assert_eq!(second.counts(["sm.buffer_flushes", "instruction_cache.accesses"]), [1, 3]);
}

#[test]
fn a_unit_takes_an_instruction_per_interval() {
    let sines = |count: u32| Program::new((1..=count).map(|result| op(SINE, &[result], &[])));
    assert_eq!(run(&sines(5), "").end - run(&sines(1), "").end, 4 * 8);
    assert_eq!(run(&sines(5), "sm.sfu.units=2").end - run(&sines(1), "").end, 2 * 8);
    // Ten wait before the unit, and the warp then issues at the unit's rate.
    let outcome = run(&sines(20), "");
    assert_eq!((outcome.gap_after(18), outcome.counts(["slots.arithmetic_pipeline"])), (8, [47]));
}

#[test]
fn a_unit_finishes_one_instruction_a_cycle() {
    // The add starts a cycle after the multiply-add and is a cycle shorter.
    let lines = [op(FFMA, &[1], &[]), op(IADD, &[2], &[]), uses(2)];
    let gap = |settings| run(&Program::new(lines.clone()), settings).gap_after(1);
    assert_eq!([gap(""), gap("sm.sp.units=1"), gap("sm.result_buses=1")], [9, 10, 10]);
    assert_eq!(gap("sm.sp.units=1 sm.int.units=1"), 9);
    let slow = "sm.result_buses=1 sm.latency.fp32.multiply_add=101 sm.latency.int.add=100";
    assert_eq!(gap(slow), 106);
}

#[test]
fn double_precision_has_its_own_units_if_the_design_does() {
    let dfma = OpClass::Arithmetic(Arithmetic::MultiplyAdd, NumberKind::Double);
    let program = Program::new([op(SINE, &[1], &[]), op(dfma, &[2], &[]), uses(2)]);
    assert_eq!(["", "sm.dp.units=1"].map(|settings| run(&program, settings).gap_after(1)), [20, 13]);
}

#[test]
fn a_warp_can_issue_a_pair_to_two_classes_of_unit() {
    let program = Program::new([op(SINE, &[1], &[]), nop(), nop(), nop()]);
    assert_eq!(run(&program, "sm.issue_per_warp=2").cycles(0), [3, 3, 5, 6, 8]);
    assert_eq!(run(&program, "sm.issue_per_warp=2 sm.dual_issue_same_unit=true").cycles(0), [3, 3, 5, 5, 7]);
}

#[test]
fn a_wider_fetch_decodes_in_the_cycle_that_it_fetches() {
    assert_eq!(run(&Program::new(vec![nop(); 3]), "sm.fetch_width=2").cycles(0), [2, 3, 4, 5]);
}

#[test]
fn a_missing_line_of_code_stalls_its_warp_for_a_round_trip() {
    let outcome = run(&Program::new(vec![nop(); 17]), "instruction_cache.perfect=false");
    // The request leaves in the cycle of the fetch, and its fourth sector is decoded and issued.
    assert_eq!(
        (outcome.cycles(0)[0], outcome.gap_after(15)),
        (1 + MEMORY_LATENCY + 3 + 2, MEMORY_LATENCY + 3 + 2)
    );
    assert_eq!(outcome.sent(RequestKind::Instruction).len(), 2);
    assert_eq!(
        outcome.counts(["instruction_cache.misses", "slots.instruction_miss"]),
        [2, 2 * (MEMORY_LATENCY + 3)]
    );
}

#[test]
fn warps_beyond_an_mshrs_room_lose_their_fetch_turns() {
    let outcome =
        run(&Program::new([]).warps(4), "instruction_cache.perfect=false instruction_cache.mshr_merge=3");
    assert_eq!(outcome.counts(["instruction_cache.misses", "instruction_cache.failed"]), [3, MEMORY_LATENCY]);
}

#[test]
fn lanes_are_counted_by_their_kind_of_work() {
    let dadd = OpClass::Arithmetic(Arithmetic::Add, NumberKind::Double);
    let classes = [OpClass::Vote, IADD, FFMA, dadd, SINE, OpClass::Matrix(64), OpClass::Fence];
    let lines = classes.into_iter().zip(1..).map(|(class, lanes)| op(class, &[], &[]).only((1 << lanes) - 1));
    let outcome = run(&Program::new(lines), "");
    let kinds = ["simple", "integer", "fp32", "fp64", "special", "matrix", "memory", "control"];
    assert_eq!(kinds.map(|kind| outcome.tally.get(&format!("executed.{kind}"))), [1, 2, 3, 4, 5, 6, 7, 32]);
    assert_eq!(outcome.counts(["sm.active_lanes"]), [8 * 32]);
}
