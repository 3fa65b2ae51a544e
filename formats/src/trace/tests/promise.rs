//! Version 1 stays readable. If one of these fails, fix the code and not the test.

use serde::Serialize;

use super::random::*;
use crate::trace::*;

/// The first release wrote this file, which has tails, shared slots and all kinds of pattern.
const VERSION_1: &[u8] = include_bytes!("version-1.reel");

#[test]
fn a_file_of_version_1_gives_the_steps_that_were_written() {
    let program = Program::random(7, 1, 2, 1500);
    let trace = Trace::from_bytes(VERSION_1).unwrap();
    trace.verify(|_| {}).unwrap();
    assert!(**trace.kernel(KernelId(0)) == program.kernel && read_warps(&trace).unwrap() == program.warps());
}

/// bincode stores a variant as its position, so a new one must come last.
#[track_caller]
fn assert_numbered_in_order(variants: &[impl Serialize]) {
    for (position, variant) in (0..).zip(variants) {
        assert_eq!(bincode::serde::encode_to_vec(variant, bincode::config::standard()).unwrap()[0], position);
    }
}

#[test]
fn the_variants_of_instructions_keep_their_numbers() {
    use self::Arithmetic::*;
    use NumberKind::*;
    use OpClass::*;
    let values = [Simple, OpClass::Arithmetic(Add, Half), Special(Half), Shuffle, Vote, Matrix(1)];
    let control = [Branch, Call, Return, Exit, Barrier, Fence];
    let memory =
        [Load, Store, Atomic, Reduction, Texture, AsyncCopy, AsyncCommit, AsyncWait(0), DeviceRuntime];
    assert_numbered_in_order(&[&values[..], &control, &memory].concat());
    assert_numbered_in_order(&[Add, MinMax, Multiply, MultiplyAdd, Multiply24, MultiplyAdd24, Divide]);
    assert_numbered_in_order(&[Integer, Half, Single, Double]);
    assert_numbered_in_order(&[
        Space::Global,
        Space::Shared,
        Space::Local,
        Space::Constant,
        Space::Parameter,
    ]);
    use CacheOperator::*;
    assert_numbered_in_order(&[All, Global, Streaming, LastUse, Volatile, WriteThrough, ReadOnly]);
    assert_numbered_in_order(&[RegisterRole::Scalar, RegisterRole::Element, RegisterRole::Address]);
    use RegisterSource::*;
    assert_numbered_in_order(&[Estimate, Cubin, Ptxas, Imported]);
}

#[test]
fn the_variants_of_events_keep_their_numbers() {
    use AllocationKind::*;
    use TransferKind::*;
    let (stream, mark) = (StreamId(0), MarkId(0));
    assert_numbered_in_order(&[Device, Array, Mapped, Managed, Variable]);
    assert_numbered_in_order(&[ToDevice, ToHost, ToSymbol, FromSymbol, OnDevice, Fill]);
    assert_numbered_in_order(&[Awaited::Device, Awaited::Stream(stream), Awaited::Mark(mark)]);
    assert_numbered_in_order(&[Outcome::Finished, Outcome::Capped, Outcome::Faulted, Outcome::Resumed]);
    use CachePreference::{Equal, L1, Shared};
    assert_numbered_in_order(&[CachePreference::None, Shared, L1, Equal]);
}

#[test]
fn the_fields_of_a_launch_keep_their_places() {
    let launch = Launch {
        index: 300,
        kernel: KernelId(1),
        stream: StreamId(2),
        grid: Dim3([3, 4, 5]),
        block: Dim3([6, 7, 8]),
        dynamic_shared_bytes: 9,
        parameter_bytes: 10,
        cache_preference: CachePreference::L1,
        cooperative: false,
        parent: Some(Parent { launch: 11, block: 12, warp: 13, ordinal: 14, tail: true }),
        ..Launch::default()
    };
    let stored = [251, 44, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 2, 0, 1, 11, 12, 13, 14, 1];
    assert_eq!(metadata::decode(1, &stored), Ok(launch));
}
