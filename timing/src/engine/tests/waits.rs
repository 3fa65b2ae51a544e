//! Recorded waits: gates, locks, sleeps and the cluster's barrier.

use warpreel_formats::trace::{
    self, Dim3, Gate, OpClass, Outcome, Space, SyncAction, SyncAction::*, SyncPoint,
};

use super::*;

const GRID: Gate = Gate::Grid(0);
const BLOCK: Gate = Gate::Block(0);
/// The cycles from a signal to the poll that it lets issue, on the GTX480: half of 7 + 120 + 7, and the next.
const NEXT_POLL: u64 = 68;

/// An action at the first step of a [`chain`], and one at its last.
fn around(first: Option<SyncAction>, last: Option<SyncAction>) -> Vec<SyncPoint> {
    let at = |step, action: Option<SyncAction>| action.map(|action| SyncPoint { step, action });
    at(0, first).into_iter().chain(at(9, last)).collect()
}

fn cycles(program: &Program) -> u64 {
    run_warm([launch(program)], "").total.cycles
}

/// What each further warp adds to the time.
fn increments(program: impl Fn(u32) -> Program) -> Vec<u64> {
    let times = Vec::from_iter((2..6).map(|count| cycles(&program(count))));
    times.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// From the issue of a chain's first step to that of its last.
fn chain_issues() -> u64 {
    cycles(&chain()) - cycles(&chain().paths(&[&[0]]))
}

#[test]
fn blocks_that_take_turns_add_their_work_and_the_way_of_each_signal() {
    let relay = |block, _| around(Some(Wait(GRID, block)), Some(Signal(GRID)));
    assert_eq!(increments(|blocks| chain().blocks(blocks).syncing(relay)), [chain_issues() + NEXT_POLL; 3]);
}

#[test]
fn a_lock_lets_one_warp_in_at_a_time() {
    let global = |_, _| around(Some(Lock(GRID)), Some(Unlock(GRID)));
    assert_eq!(increments(|blocks| chain().blocks(blocks).syncing(global)), [chain_issues() + NEXT_POLL; 3]);
    let shared = |_, _| around(Some(Lock(BLOCK)), Some(Unlock(BLOCK)));
    let added = increments(|warps| chain().warps(warps as usize).syncing(shared));
    assert!(added.iter().all(|&added| added.abs_diff(chain_issues() + 1) <= 1), "{added:?}");
}

#[test]
fn sleeps_and_waits_for_the_clock_take_their_time_and_are_charged_as_waiting() {
    let sleeper = |points| run_warm([launch(&chain().syncing(points))], "").total;
    let (short, long) =
        (sleeper(|_, _| around(Some(Sleep(1000)), None)), sleeper(|_, _| around(Some(Sleep(101_000)), None)));
    assert_eq!(long.cycles - short.cycles, 70_000);
    assert_eq!(count(&long, "slots.waiting") - count(&short, "slots.waiting"), 70_000);
    let timed = sleeper(|_, _| around(Some(StartTimer), Some(AwaitCycles(1 << 32))));
    // Each step of a chain is a jump back, and a warp that is held fetches its target only once it is free.
    let fetch = 2;
    assert_eq!(timed.cycles, (1 << 32) + fetch + cycles(&chain()) - chain_issues());
}

#[test]
fn a_signal_after_copies_comes_when_they_have_landed() {
    let copy = access(OpClass::AsyncCopy, &[], Space::Global, HEAP, 4);
    let program = Program::new([op(IADD, &[1], &[1]), copy]).paths(&[&[1], &[0; 10]]);
    let with = |points| cycles(&program.clone().syncing(points));
    let early = with(|_, warp| around(Some([Signal(BLOCK), Wait(BLOCK, 1)][warp]), None));
    let late = with(|_, warp| around(Some([SignalAfterCopies(BLOCK), Wait(BLOCK, 1)][warp]), None));
    assert!((late - early).abs_diff(cycles(&chain())) <= 4, "{early} and {late}");
}

#[test]
fn a_cluster_meets_at_its_barrier_and_signals_across_its_blocks() {
    let lines =
        [op(IADD, &[1], &[1]), op(OpClass::ClusterArrive, &[], &[]), op(OpClass::ClusterWait, &[], &[])];
    let program = Program::new(lines).paths(&[&[0, 1, 2, 1, 2, 0], &[0, 1, 2]]).blocks(4);
    // Each block's end, with the first block late by 7,000 cycles.
    let are_late = |program: Program| {
        let launch = Call::Launch(program, Launch { cluster: Dim3([2, 1, 1]), ..Launch::default() });
        let mut blocks = run_warm([launch], "").timeline.blocks;
        blocks.sort_by_key(|block| block.block);
        Vec::from_iter(blocks.iter().map(|block| block.end_cycle > 7000))
    };
    let first_sleeps = |block, warp| around(((block, warp) == (0, 1)).then_some(Sleep(10_000)), None);
    assert_eq!(are_late(program.syncing(first_sleeps)), [true, true, false, false]);
    let signals = |block, _| match block % 2 {
        0 => {
            around((block == 0).then_some(Sleep(10_000)), Some(Signal(Gate::Cluster { rank: 1, number: 0 })))
        }
        _ => around(Some(Wait(BLOCK, 1)), None),
    };
    assert_eq!(are_late(chain().blocks(4).syncing(signals)), [true, true, false, false]);
}

#[test]
fn a_design_that_cannot_hold_the_block_that_others_wait_for_is_refused() {
    let for_last = |block, _| around(Some(if block == 39 { Signal(GRID) } else { Wait(GRID, 1) }), None);
    let trace = trace([launch(&chain().blocks(40).syncing(for_last))]);
    assert_eq!(run(&trace, "").total.warp_instructions, 40 * 11);
    let message = try_run(&trace, "sm.count=2", Options::default()).unwrap_err().to_string();
    assert!(message.contains("block 0 waits") && message.contains("only 16 of its 40 blocks"), "{message}");
}

#[test]
fn a_holder_that_waits_for_the_next_in_line_does_not_hang() {
    let crossed = |block, _| match block {
        0 => [around(Some(Lock(GRID)), Some(Unlock(GRID))), around(None, Some(Wait(Gate::Grid(1), 1)))]
            .concat(),
        _ => {
            [around(Some(Lock(GRID)), Some(Unlock(GRID))), around(None, Some(Signal(Gate::Grid(1))))].concat()
        }
    };
    assert_eq!(run_warm([launch(&chain().blocks(2).syncing(crossed))], "").total.warp_instructions, 22);
}

#[test]
fn a_launch_that_was_cut_short_ends_without_the_writes_that_it_lacks() {
    let mut builder = TraceBuilder::new().unwrap();
    let exit = trace::Instruction { class: OpClass::Exit, ..Default::default() };
    let kernel = builder.kernel(&trace::Kernel { instructions: vec![exit], ..Default::default() }).unwrap();
    let writer = builder
        .writer()
        .begin_launch(&Launch { kernel, grid: Dim3([2, 1, 1]), ..Launch::default() })
        .unwrap();
    let mut recorder = writer.recorder();
    [GRID, BLOCK].into_iter().for_each(|gate| recorder.sync(Wait(gate, 1)));
    recorder.run(0, 1, 1);
    writer.submit(0, [&mut recorder]).unwrap();
    writer.finish(true, Outcome::Faulted).unwrap();
    assert_eq!(run(&builder.finish().unwrap(), "").total.warp_instructions, 1);
}

#[test]
fn waits_give_the_same_result_on_any_threads() {
    let mixed = |block: u64, warp| match warp {
        0 => around(
            Some(Lock(Gate::Grid(1 + block as u32 % 3))),
            Some(Unlock(Gate::Grid(1 + block as u32 % 3))),
        ),
        _ => around(Some(Wait(GRID, block.saturating_sub(7))), Some(Signal(GRID))),
    };
    let program = Program::new([load(1, HEAP), uses(1)]).repeated(5).warps(2).blocks(200).syncing(mixed);
    let trace = trace([launch(&program)]);
    let [one, three] =
        [1, 3].map(|threads| try_run(&trace, "", Options { threads, ..Options::default() }).unwrap());
    assert_eq!(one.total, three.total);
}
