//! The order in which each policy issues.

use super::bench::run;
use super::program::*;

/// The order of issue of three warps of one scheduler that leave a barrier together.
fn order_after_barrier(settings: &str) -> Vec<u8> {
    let program = Program::new([nop(), barrier(0, None, true), nop(), nop()]).warps(3);
    run(&program, &format!("sm.schedulers=1 {settings}")).order()[6..].to_vec()
}

#[test]
fn each_policy_has_its_order() {
    assert_eq!(order_after_barrier("sm.scheduler=gto"), [0, 0, 1, 1, 0, 1, 2, 2, 2]);
    assert_eq!(order_after_barrier("sm.scheduler=lrr"), [1, 2, 0, 1, 2, 0, 1, 2, 0]);
    assert_eq!(order_after_barrier("sm.scheduler=oldest"), [0, 0, 1, 0, 1, 2, 1, 2, 2]);
}

#[test]
fn gto_stays_with_a_warp_where_oldest_first_goes_back() {
    // Warp 0 becomes ready when warp 1 is in the middle of a pair.
    let lines = [
        op(warpreel_formats::trace::OpClass::Simple, &[1], &[2]),
        uses(1),
        nop(),
        nop(),
        nop(),
        nop(),
        nop(),
        nop(),
    ];
    let program = Program::new(lines).paths(&[&[0, 1], &[2, 3, 4, 5, 6, 7]]);
    let cycles = |policy: &str| run(&program, &format!("sm.schedulers=1 sm.scheduler={policy}")).cycles(0);
    assert_eq!((cycles("gto"), cycles("oldest")), (vec![5, 13, 17], vec![4, 11, 15]));
}

#[test]
fn strict_turns_wait_for_a_stalled_warp() {
    let program = Program::new([op(SINE, &[1], &[2]), uses(1), nop(), nop()]).paths(&[&[0, 1], &[2, 3]]);
    let strict = run(&program, "sm.schedulers=1 sm.scheduler=strict-turns");
    assert_eq!((strict.cycles(0), strict.cycles(1)), (vec![4, 18, 22], vec![5, 19, 23]));
    assert_eq!(strict.counts(["slots.policy"]), [14]);
}

#[test]
fn a_warp_limit_lets_the_next_warp_run_only_when_an_older_one_ends_or_blocks() {
    let program = Program::new([op(SINE, &[1], &[2]), uses(1)]).warps(3);
    let order = |limit: u32| {
        run(&program, &format!("sm.schedulers=1 sm.scheduler=warp-limit warp_limit.warps={limit}")).order()
    };
    assert_eq!(order(1), [0, 0, 0, 1, 1, 1, 2, 2, 2]);
    assert_eq!(order(2), [1, 0, 1, 1, 2, 0, 0, 2, 2]);
}

#[test]
fn a_two_level_scheduler_swaps_a_warp_out_at_a_loads_result_but_not_at_arithmetic() {
    let first_issue_of_warp_1 = |producer: Line| {
        let program = Program::new([producer, uses(1)]).warps(2);
        run(&program, "sm.schedulers=1 sm.max_threads=64 sm.scheduler=two-level two_level.active_warps=1")
            .cycles(1)[0]
    };
    assert_eq!((first_issue_of_warp_1(load(1, HEAP)), first_issue_of_warp_1(op(SINE, &[1], &[2]))), (5, 21));
}

#[test]
fn schedulers_share_the_warp_slots_and_take_turns_to_go_first() {
    // Both warps want the one slot of the SFU's latch as they leave the barrier.
    let program = |padding| {
        Program::new([vec![nop(); padding], vec![barrier(0, None, true), op(SINE, &[1], &[])]].concat())
            .warps(2)
    };
    let firsts = [0, 2].map(|padding| {
        let outcome = run(&program(padding), "");
        [0, 1].map(|warp| outcome.cycles(warp)[padding + 1])
    });
    assert_eq!(firsts, [[5, 6], [8, 7]]);
}
