//! Files made to mislead, whose checksums are all right.

use super::damage::small_program;
use super::random::*;
use crate::trace::codec::bytes::{Input, put_unsigned};
use crate::trace::container::{FIRST_RECORD, Kind, Record, RecordWriter};
use crate::trace::*;

pub(in crate::trace) fn records(file: &[u8]) -> Vec<Record> {
    let at = |offset| Record::at(file, offset).unwrap();
    std::iter::successors(at(FIRST_RECORD), |record| at(record.end())).collect()
}

/// A record's payload as parts, which are uncompressed where the file has them compressed.
#[derive(Clone)]
struct Opened {
    kind: Kind,
    parts: Vec<Vec<u8>>,
}

fn open(file: &[u8]) -> Vec<Opened> {
    let inflate = |stored: &[u8]| zstd::decode_all(stored).unwrap();
    let open_record = |record: &Record| {
        let payload = &file[record.payload.clone()];
        let parts = match record.kind {
            Kind::Kernel | Kind::Events => vec![inflate(payload)],
            Kind::BlockPoints | Kind::GridPoints => vec![payload[..2].to_vec(), inflate(&payload[2..])],
            Kind::Frame => {
                let mut input = Input::new(payload);
                let mut parts = vec![input.take(2).unwrap().to_vec()];
                while let Ok(length) = input.length(payload.len()) {
                    parts.push(inflate(input.take(length).unwrap()));
                }
                parts
            }
            _ => vec![payload.to_vec()],
        };
        Opened { kind: record.kind, parts }
    };
    records(file).iter().filter(|record| record.kind != Kind::End).map(open_record).collect()
}

fn seal(records: &[Opened]) -> Result<Trace, TraceError> {
    let deflate = |part: &[u8]| zstd::bulk::compress(part, -5).unwrap();
    let file = tempfile::tempfile()?;
    let mut writer = RecordWriter::new(Box::new(std::io::BufWriter::new(file.try_clone()?)))?;
    for Opened { kind, parts } in records {
        let mut payload =
            if matches!(kind, Kind::Kernel | Kind::Events) { deflate(&parts[0]) } else { parts[0].clone() };
        for stored in parts[1..].iter().map(|part| deflate(part)) {
            if *kind == Kind::Frame {
                put_unsigned(&mut payload, stored.len() as u64);
            }
            payload.extend(stored);
        }
        writer.record(*kind, &payload)?;
    }
    writer.finish()?;
    Trace::from_file(&file)
}

/// Checks all that a timing model relies on.
fn read_strictly(trace: &Trace) -> Result<(), TraceError> {
    for traced in trace.launches() {
        let traced = traced?;
        let (kernel, present) = (trace.kernel(traced.launch.kernel), traced.launch.lanes_of_warp(0));
        trace.launch_reader(&traced)?.for_each_step(|step| {
            let instruction = &kernel.instructions[step.instruction as usize];
            assert!(step.active != 0 && step.active & !present == 0 && step.executed & !step.active == 0);
            assert!(instruction.guard.is_some() || step.executed == step.active);
            assert_eq!(
                matches!(step.detail, Detail::Access(..) | Detail::Parts(_) | Detail::Bulk(_)),
                (instruction.memory.is_some() || matches!(instruction.class, OpClass::BulkCopy(_)))
                    && step.executed != 0
            );
            assert!(!matches!(step.detail, Detail::Barrier(arrival) if arrival.barrier >= 16));
        })?;
    }
    Ok(())
}

#[test]
fn changes_under_the_checksums_are_refused_or_give_sound_steps() {
    let programs = [small_program().bytes(), Program::random(11, 1, 3, 60).bytes(), super::extended::bytes()];
    let originals = programs.map(|bytes| open(&bytes));
    originals.iter().for_each(|original| seal(original).unwrap().verify(|_| {}).unwrap());
    let (mut random, mut accepted) = (Random(2), 0);
    for round in 0..6000 {
        let mut records = originals[round % 3].clone();
        let [record, other] = [(); 2].map(|()| random.below(records.len() as u64) as usize);
        let part = random.below(records[record].parts.len() as u64) as usize;
        let bytes = &mut records[record].parts[part];
        let (position, byte) = (random.below(bytes.len() as u64 + 1) as usize, random.next() as u8);
        match random.below(12) {
            0 => records.swap(record, other),
            1 => records.insert(record, records[other].clone()),
            2 => bytes.truncate(position),
            3 => {
                drop(bytes.splice(
                    position..position,
                    [byte | 0xf8, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f],
                ))
            }
            _ => drop(bytes.splice(position.saturating_sub(1)..position, [byte])),
        }
        accepted += usize::from(seal(&records).and_then(|trace| read_strictly(&trace)).is_ok());
    }
    assert!((150..4500).contains(&accepted), "{accepted} were accepted, so the changes miss one side");
}

/// The error from a small trace in which the first record of a kind was changed.
fn refusal(kind: Kind, change: impl FnOnce(&mut Vec<Vec<u8>>)) -> String {
    let mut records = open(&small_program().bytes());
    change(&mut records.iter_mut().find(|record| record.kind == kind).unwrap().parts);
    seal(&records).and_then(|trace| read_strictly(&trace)).unwrap_err().to_string()
}

fn refusal_of<T: metadata::Stored>(kind: Kind, change: impl FnOnce(&mut T)) -> String {
    refusal(kind, |parts| {
        let mut value = metadata::decode(FORMAT_VERSION, &parts[0]).unwrap();
        change(&mut value);
        parts[0] = metadata::encode(&value).unwrap();
    })
}

#[test]
fn false_metadata_is_refused_by_name() {
    let launch = |change: fn(&mut Launch)| refusal_of(Kind::Launch, change);
    let summary = |change: fn(&mut LaunchSummary)| {
        refusal_of(Kind::Summary, |ending: &mut metadata::Ending| {
            change(&mut ending.summary);
            ending.signatures.clear();
        })
    };
    let instruction = |change: fn(&mut Instruction)| {
        let mut kernel = small_program().kernel;
        change(&mut kernel.instructions[0]);
        refusal(Kind::Kernel, |parts| parts[0] = metadata::encode_kernel(&kernel).unwrap())
    };
    let cases = [
        (launch(|launch| launch.block = Dim3([1025, 1, 1])), "the limit is 1024"),
        (launch(|launch| launch.block = Dim3([0, 1, 1])), "blocks of 0x1x1"),
        (launch(|launch| launch.grid = Dim3([u32::MAX; 3])), "has a grid of"),
        (launch(|launch| launch.grid = Dim3([3, 1, 1])), "2 of its 3 blocks"),
        (launch(|launch| launch.kernel = KernelId(1)), "unknown kernel"),
        (launch(|launch| launch.index = 1), "out of order"),
        (summary(|summary| summary.warp_instructions += 1), "its summary says"),
        (summary(|summary| summary.thread_instructions -= 1), "its summary says"),
        (summary(|summary| summary.warp_instructions = u64::MAX), "impossible instruction counts"),
        (
            summary(|summary| (summary.warp_instructions, summary.thread_instructions) = (0, 0)),
            "more steps than",
        ),
        (summary(|summary| (summary.blocks, summary.outcome) = (1, Outcome::Capped)), "each block once"),
        (instruction(|it| it.sources.push(Register { id: u32::MAX, ..Default::default() })), "register id"),
        (instruction(|it| it.source = Some(SourceLine { file: 0, line: 1 })), "unknown source file"),
        (
            instruction(|it| it.memory = load(None).memory.map(|op| MemoryOp { vector_length: 0, ..op })),
            "width",
        ),
    ];
    for (message, expected) in cases {
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn huge_sizes_are_refused_before_they_are_allocated() {
    let mut huge_string = Vec::new();
    put_unsigned(&mut huge_string, 1 << 50);
    assert!(refusal(Kind::Origin, |parts| parts[0] = huge_string).contains("a length out of range"));
    assert!(refusal(Kind::Events, |parts| parts[0] = vec![0; 4 << 20]).contains("more data than"));
    assert!(refusal(Kind::Frame, |parts| parts[3] = vec![0; 4 << 20]).contains("more data than"));
}
