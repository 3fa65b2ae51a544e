//! Branches, calls and barriers, which the warp's own loop carries out; and `trap` and `nanosleep`.

use warpreel_formats::trace::SyncAction;

use super::Emitter;
use crate::fault::{FaultKind, Trap};
use crate::ir::{self, Passed, ReductionKind};
use crate::run::code::{Barrier, Call, CallTarget, Control, NO_JOIN, Reduction, Switch};
use crate::run::registers::Slot;

pub(super) fn emit(e: &mut Emitter, control: &ir::Control) {
    let (entry, routine) = (e.placement().entry, e.placement().routine);
    let join = |join: &Option<u32>| join.map_or(NO_JOIN, |join| entry + join);
    let control = match control {
        ir::Control::Branch { target, join: at } => {
            Control::Branch { target: entry + target, join: join(at) }
        }
        ir::Control::Switch { targets, join: at } => {
            let targets = targets.iter().map(|target| entry + target).collect();
            Control::Switch(Box::new(Switch { index: e.source(0), targets, join: join(at) }))
        }
        ir::Control::Call(call) => Control::Call(Box::new(self::call(e, call))),
        ir::Control::Return => Control::Return(routine),
        ir::Control::Exit => Control::Exit,
        &ir::Control::Barrier { blocking, counts_threads, reduction } => {
            let (number, threads) = (e.source(0), counts_threads.then(|| e.source(1)));
            let reduction = reduction.map(|kind| self::reduction(e, kind));
            Control::Barrier(Box::new(Barrier { number, threads, blocking, reduction }))
        }
        ir::Control::Trap => {
            return e
                .warp(|machine| Err(Trap::new(FaultKind::Trap, machine.first_lane(), "the thread trapped")));
        }
        ir::Control::Sleep => return sleep(e),
    };
    e.control(control);
}

fn reduction(e: &mut Emitter, kind: ReductionKind) -> Reduction {
    let instruction = e.instruction();
    let vote = e.condition(instruction.sources[instruction.sources.len() - 1]);
    Reduction { kind, vote, result: e.in_place(instruction.results[0]) }
}

/// No operation runs at a call, so it takes every register as it is stored.
fn call(e: &mut Emitter, call: &ir::Call) -> Call {
    let instruction = e.instruction();
    let target = match &call.callee {
        Some(callee) => CallTarget::Direct(callee.clone()),
        None => CallTarget::Pointer(e.in_place(instruction.sources[0])),
    };
    let mut places = |passed: &[Passed<usize>], operands: &[ir::Operand]| {
        passed.iter().map(|passed| passed.map(|position| e.in_place(operands[position]))).collect()
    };
    let (arguments, results) =
        (places(&call.arguments, &instruction.sources), places(&call.results, &instruction.results));
    let preserved = call.preserved.iter().map(|&register| e.placement().slot(register)).flat_map(Slot::whole);
    Call { target, arguments, results, preserved: preserved.collect() }
}

/// The clock moves on by the longest sleep, at a nanosecond a tick.
fn sleep(e: &mut Emitter) {
    /// Hardware sleeps for a millisecond at most.
    const LONGEST: u64 = 1_000_000;
    let duration = e.source(0);
    e.warp(move |machine| {
        let durations = machine.get(duration);
        let longest = machine.lanes().map(|lane| durations[lane]).max().unwrap_or(0);
        machine.block.slept = machine.block.slept.wrapping_add(longest.min(LONGEST));
        machine.sync(SyncAction::Sleep(longest.min(LONGEST)));
        Ok(())
    });
    e.polls(Vec::new());
}
