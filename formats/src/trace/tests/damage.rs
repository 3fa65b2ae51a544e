//! Accidents to a file are always noticed.

use super::random::*;
use crate::trace::*;

/// It has every kind of record.
pub fn small_program() -> Program {
    let mut program = Program::random(3, 3, 2, 12);
    let long = &mut program.launches[1].1[0];
    *long = long.iter().cycle().take(2500).cloned().collect();
    program
}

#[test]
fn every_truncation_is_refused_or_has_the_launches_that_finished() {
    let program = small_program();
    let (bytes, warps) = (program.bytes(), program.warps());
    let mut finished = std::collections::BTreeSet::new();
    for length in 0..bytes.len() {
        let Ok(trace) = Trace::from_bytes(&bytes[..length]) else {
            assert!(finished.is_empty(), "{length} bytes do not open, though fewer did");
            continue;
        };
        assert!(!trace.is_complete());
        let launches = trace.launches().count();
        if finished.insert(launches) {
            let count = program.launches[..launches].iter().map(|(_, warps)| warps.len()).sum();
            assert!(read_warps(&trace).unwrap() == warps[..count]);
            trace.verify(|_| {}).unwrap();
        }
    }
    assert_eq!(Vec::from_iter(finished), [0, 1, 2, 3]);
}

#[test]
fn a_changed_byte_is_an_error_or_changes_nothing_that_is_read() {
    let program = small_program();
    let (bytes, warps) = (program.bytes(), program.warps());
    let summarise = |trace: &Trace| {
        let (events, launches) = (trace.events().flatten(), trace.launches().flatten());
        let kernels: Vec<_> = trace.kernels().cloned().collect();
        (
            trace.is_complete(),
            trace.hash(),
            trace.origin().clone(),
            kernels,
            Vec::from_iter(events),
            Vec::from_iter(launches),
        )
    };
    let original = summarise(&Trace::from_bytes(&bytes).unwrap());
    let mut random = Random(1);
    for _ in 0..10_000 {
        let (mut changed, position) = (bytes.clone(), random.below(bytes.len() as u64) as usize);
        changed[position] ^= 1 + random.below(255) as u8;
        let Ok(trace) = Trace::from_bytes(&changed) else { continue };
        assert!(summarise(&trace) == original, "byte {position}");
        assert!(trace.verify(|_| {}).is_err(), "byte {position}");
        assert!(read_warps(&trace).ok().is_none_or(|read| read == warps), "byte {position}");
    }
}

#[test]
fn a_lost_record_or_an_added_byte_is_an_error() {
    let bytes = small_program().bytes();
    let events =
        super::hostile::records(&bytes).into_iter().find(|record| record.kind == container::Kind::Events);
    let events = events.unwrap();
    for changed in [[&bytes[..events.start()], &bytes[events.end()..]].concat(), [&bytes[..], &[0]].concat()]
    {
        assert!(matches!(Trace::from_bytes(&changed), Err(TraceError::Corrupt(_))));
    }
}

#[test]
fn other_files_and_newer_versions_are_named() {
    let mut bytes = small_program().bytes();
    bytes[8] = 3;
    let message = Trace::from_bytes(&bytes).err().unwrap().to_string();
    assert!(message.contains("format version 3") && message.contains("upgrade"), "{message}");
    for other in [&b""[..], b"#!/bin/sh\necho hello\n"] {
        assert!(matches!(Trace::from_bytes(other), Err(TraceError::NotATrace)));
    }
    let (folder, empty) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    assert!(Trace::open(folder.path()).err().unwrap().to_string().contains("regular file"));
    assert!(matches!(Trace::open(empty.path()), Err(TraceError::NotATrace)));
}
