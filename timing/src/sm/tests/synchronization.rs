//! Barriers, fences, asynchronous copies and child launches.

use warpreel_formats::trace::{Detail, OpClass, Space};

use super::bench::{CHILD_TIME, MEMORY_LATENCY, run};
use super::caches::MISS;
use super::program::*;
use crate::sm::ChildEventKind;

/// Warp 1 comes to instruction 2 late, after an instruction of 151 cycles.
fn late_and(lines: impl IntoIterator<Item = Line>) -> Program {
    let divide = OpClass::Arithmetic(
        warpreel_formats::trace::Arithmetic::Divide,
        warpreel_formats::trace::NumberKind::Integer,
    );
    Program::new([op(divide, &[1], &[2]), uses(1)].into_iter().chain(lines))
}

#[test]
fn the_last_arrival_frees_a_barrier_at_once() {
    let outcome = run(&late_and([barrier(0, None, true), nop()]).paths(&[&[2, 3], &[0, 1, 2, 3]]), "");
    assert_eq!((outcome.cycles(0), outcome.cycles(1)), (vec![4, 156, 158], vec![3, 154, 156, 157, 159]));
    assert_eq!(outcome.counts(["sm.barrier_arrivals", "slots.barrier"]), [2, 151]);
}

#[test]
fn a_barrier_does_not_wait_for_warps_that_have_exited() {
    let outcome = run(&late_and([barrier(0, None, true), nop()]).paths(&[&[2, 3], &[0, 1]]), "");
    assert_eq!(outcome.cycles(0)[1], outcome.cycles(1)[2]);
}

#[test]
fn a_counted_barrier_waits_only_for_that_many_warps() {
    let program = late_and([barrier(3, Some(2), true), nop(), barrier(3, Some(2), false), nop()]);
    let outcome = run(&program.paths(&[&[2, 3], &[0, 1], &[4, 5]]), "");
    assert_eq!((outcome.cycles(0), outcome.cycles(2)), (vec![6, 7, 11], vec![4, 5, 8]));
}

#[test]
fn a_barrier_whose_arrivals_were_cut_from_the_trace_does_not_hang() {
    let outcome = run(&late_and([barrier(3, Some(2), true), nop()]).paths(&[&[2, 3], &[0, 1]]), "");
    assert_eq!(outcome.cycles(0)[1], outcome.cycles(1)[2]);
}

#[test]
fn a_fence_waits_for_loads_and_then_empties_the_l1() {
    let program = Program::new([load(1, HEAP), op(OpClass::Fence, &[], &[]), load(2, HEAP), uses(2)]);
    let outcome = run(&program, "");
    // The fence has no operand to read, so it overtakes the load and delays it by a cycle.
    assert_eq!((outcome.gap_after(1), outcome.gap_after(2)), (MISS, MISS));
    assert_eq!(outcome.counts(["slots.fence", "l1.flushes"]), [MISS - 1, 2]);
    assert_eq!(run(&program, "l1.flush=false").gap_after(2), 40);
}

#[test]
fn a_fence_waits_for_stores_only_if_the_design_says_so() {
    let program = Program::new([store(HEAP), op(OpClass::Fence, &[], &[]), nop()]);
    let gaps = ["", "sm.fence_waits_for_stores=true"].map(|settings| run(&program, settings).gap_after(1));
    assert_eq!(gaps, [2, 41 + MEMORY_LATENCY + 3]);
}

#[test]
fn a_wait_for_copies_leaves_the_latest_groups_in_flight() {
    let copy = |address| access(OpClass::AsyncCopy, &[], Space::Global, address, 4);
    let commit = || op(OpClass::AsyncCommit, &[], &[]);
    let wait = |groups| op(OpClass::AsyncWait(groups), &[], &[]);
    let lines = [copy(HEAP), commit(), copy(HEAP + 128), commit(), wait(2), wait(1), wait(0), nop()];
    let cycles = run(&Program::new(lines), "").cycles(0);
    assert_eq!(cycles[..8], [3, 4, 6, 7, 9, 10, 3 + MISS, 3 + MISS + 4]);
}

#[test]
fn a_launch_call_takes_time_and_a_wait_lasts_until_the_children_end() {
    let call = |detail| op(OpClass::DeviceRuntime, &[], &[]).doing(detail);
    let program = Program::new([call(Detail::Launched(2)), call(Detail::WaitForChildren), nop()]);
    let outcome = run(&program, "launch.call_latency=1000 launch.call_latency_per_child=10");
    assert_eq!((outcome.gap_after(0), outcome.gap_after(1)), (1020, CHILD_TIME + 1));
    let events: Vec<_> = outcome.child_events.iter().map(|event| (event.cycle, event.kind)).collect();
    assert_eq!(events, [(1023, ChildEventKind::Launched(2)), (1023, ChildEventKind::Wait)]);
    assert_eq!(outcome.counts(["slots.device_runtime"]), [1019 + CHILD_TIME]);
}
