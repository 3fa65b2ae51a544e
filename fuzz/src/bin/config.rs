//! A TOML config. One that loads must print as a config that loads to the same design.
#![no_main]

use warpreel_formats::config::Source;
use warpreel_fuzz::{confined_text, folder};
use warpreel_timing::design::schema;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (schema, Some(text)) = (schema(), confined_text(bytes)) else { return };
    let Ok(loaded) = schema.parse_file(&Source::new("design.toml", text), folder()) else { return };
    if schema.check(&loaded.config).is_ok() {
        let again = schema.parse_file(&Source::new("again.toml", &schema.to_toml(&loaded.config)), folder());
        assert_eq!(schema.to_json(&again.unwrap().config), schema.to_json(&loaded.config));
    }
});
