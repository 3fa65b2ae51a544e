//! A `gpgpusim.config`, then a zero byte, then the interconnect file that it names.
#![no_main]

use warpreel_formats::config::Source;
use warpreel_fuzz::{confined_text, folder, two_files};
use warpreel_timing::design::schema;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (config, network) = two_files(bytes);
    let Some(text) = confined_text(config) else { return };
    std::fs::write(folder().join("crossbar.icnt"), network).unwrap();
    if let Ok(loaded) = schema().parse_file(&Source::new("gpgpusim.config", text), folder()) {
        drop(schema().check(&loaded.config));
    }
});
