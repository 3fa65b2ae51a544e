//! A trace. Changes are made inside a record's compression and then checksummed again, since blind ones
//! would never get past the container. So this has its own small reading of `docs/trace-format.md`.
#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use warpreel_formats::trace::Trace;

const SIGNATURE_BYTES: usize = 12;
const HEADER_BYTES: usize = 13;
const PART_BYTES: usize = 1 << 16;

fuzz_target!(|bytes: &[u8]| {
    if let Ok(trace) = Trace::from_bytes(bytes) {
        drop(trace.verify(|_| {}));
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let changed = (seed % 16 != 0).then(|| change_a_record(&data[..size], seed as usize / 16)).flatten();
    match changed.filter(|file| file.len() <= max_size) {
        Some(file) => {
            data[..file.len()].copy_from_slice(&file);
            file.len()
        }
        None => fuzzer_mutate(data, size, max_size),
    }
});

fn change_a_record(file: &[u8], choice: usize) -> Option<Vec<u8>> {
    let (signature, mut rest) = file.split_at_checked(SIGNATURE_BYTES)?;
    let mut records = Vec::new();
    while let Some((header, after)) =
        rest.split_first_chunk::<HEADER_BYTES>().filter(|(header, _)| header[0] != b'Z')
    {
        let (payload, after) = after.split_at_checked(usize::from_le_bytes(header[1..9].try_into().ok()?))?;
        records.push((header[0], payload.to_vec()));
        rest = after.get(4..)?;
    }
    let (index, choice) = (choice.checked_rem(records.len())?, choice / records.len());
    let (kind, payload) = &mut records[index];
    *payload = match kind {
        b'K' | b'E' => change_compressed(payload)?,
        b'W' | b'G' if choice % 4 != 0 => {
            let stored = split_number(split_number(payload)?.1)?.1;
            [&payload[..payload.len() - stored.len()], &change_compressed(stored)?].concat()
        }
        b'F' if choice % 8 < 4 => change_section(payload, choice % 4)?,
        _ => change(payload.clone()),
    };
    let mut file = signature.to_vec();
    records.iter().for_each(|(kind, payload)| append(&mut file, *kind, payload));
    let hash = blake3::hash(&file);
    append(&mut file, b'Z', hash.as_bytes());
    Some(file)
}

fn append(file: &mut Vec<u8>, kind: u8, payload: &[u8]) {
    let header = [&[kind][..], &payload.len().to_le_bytes()].concat();
    let checksum = crc32fast::hash(&[&file.len().to_le_bytes()[..], &header].concat());
    file.extend(
        [&header, &checksum.to_le_bytes()[..], payload, &crc32fast::hash(payload).to_le_bytes()].concat(),
    );
}

fn change(mut bytes: Vec<u8>) -> Vec<u8> {
    let size = bytes.len();
    bytes.resize(size + 16, 0);
    let size = fuzzer_mutate(&mut bytes, size, size + 16);
    bytes.truncate(size);
    bytes
}

fn change_compressed(stored: &[u8]) -> Option<Vec<u8>> {
    zstd::bulk::compress(&change(zstd::bulk::decompress(stored, PART_BYTES).ok()?), -5).ok()
}

/// A frame has two numbers, and then four sections that each follow their length.
fn change_section(frame: &[u8], section: usize) -> Option<Vec<u8>> {
    let mut rest = split_number(split_number(frame)?.1)?.1;
    for _ in 0..section {
        let (length, after) = split_number(rest)?;
        rest = after.get(length..)?;
    }
    let (length, after) = split_number(rest)?;
    let (stored, later) = after.split_at_checked(length)?;
    let stored = change_compressed(stored)?;
    let mut changed = frame[..frame.len() - rest.len()].to_vec();
    let mut length = stored.len();
    while length >= 0x80 {
        changed.push(length as u8 | 0x80);
        length >>= 7;
    }
    Some([&changed[..], &[length as u8], &stored, later].concat())
}

fn split_number(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().position(|&byte| byte < 0x80)? + 1);
    Some((digits.iter().rfold(0, |number, &byte| number << 7 | usize::from(byte & 0x7f)), rest))
}
