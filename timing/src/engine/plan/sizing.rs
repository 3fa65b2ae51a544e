//! Whether a program may have sized its work by properties in which this design differs from the recording's.

use std::collections::BTreeMap;

use warpreel_formats::config::{Setting, Value};
use warpreel_formats::trace::Launch;

/// Programs choose blocks up to this size by habit. Larger ones may come from the occupancy calculator.
const USUAL_BLOCK: u64 = 256;

/// What the program has read so far, and which of it a launch can have depended on.
#[derive(Default)]
pub(super) struct Sizing {
    answers: BTreeMap<String, u64>,
    used: BTreeMap<String, u64>,
}

impl Sizing {
    pub(super) fn note_query(&mut self, key: String, value: u64) {
        self.answers.insert(key, value);
    }

    pub(super) fn note_launch(&mut self, launch: &Launch) {
        let extents = || launch.grid.0.map(u64::from).into_iter().chain([launch.grid.count()]);
        // Without the count of SMs, a program can only have multiplied by a number of its own.
        let fills_sms =
            self.answers.get("sm.count").is_none_or(|&sms| extents().any(|it| it.is_multiple_of(sms)));
        let by_occupancy = fills_sms || launch.block.count() > USUAL_BLOCK;
        for (key, &value) in &self.answers {
            let can_matter = match key.as_str() {
                "sm.count" => fills_sms,
                "shared.size" => by_occupancy || launch.dynamic_shared_bytes > 0,
                _ => by_occupancy,
            };
            if can_matter && !self.used.contains_key(key) {
                self.used.insert(key.clone(), value);
            }
        }
    }

    pub(super) fn warning(&self, settings: &[Setting]) -> Option<String> {
        let differences = self.used.iter().filter_map(|(key, &value)| {
            let setting = settings.iter().find(|it| it.name == *key && it.value != Value::Number(value))?;
            let [then, now] = [&Value::Number(value), &setting.value].map(|value| setting.kind.format(value));
            Some(format!("`{key}` was {then} and is {now}"))
        });
        let differences = differences.collect::<Vec<_>>().join(", ");
        (!differences.is_empty()).then(|| {
            format!(
                "the program read device properties and may have sized its work by them, but this design differs \
                 from the one it was recorded on: {differences}"
            )
        })
    }
}
