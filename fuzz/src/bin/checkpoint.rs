//! A checkpoint. The input is one value, which is wrapped as a file so that changes get past the compression.
#![no_main]

use warpreel_shim::fuzzing::checkpoint;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.starts_with(b"WARPCKPT") {
        return checkpoint(bytes);
    }
    let stream = zstd::bulk::compress(&[&(bytes.len() as u32).to_le_bytes(), bytes].concat(), -5).unwrap();
    for version in [1_u32, 2] {
        checkpoint(&[b"WARPCKPT", &version.to_le_bytes()[..], &stream, &[0; 32]].concat());
    }
});
