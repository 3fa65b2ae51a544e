//! One axis of a sweep's grid: a key and its values, or several keys that move together.

use anyhow::{Context, bail, ensure};
use warpreel_formats::config::{Config, Kind, Schema, Setting, Value};

use super::units::check_list;
use crate::design::split_assignment;

const MAX_STEPS: usize = 100_000;

/// Each step gives a value to each of the axis's keys.
pub(crate) struct Axis {
    pub(crate) steps: Vec<Vec<Setting>>,
}

impl Axis {
    /// Reads `KEY=V1,V2`, or `KEY:KEY=V1:W1,V2:W2` for keys that move together.
    pub(crate) fn parse(schema: &Schema, text: &str) -> anyhow::Result<Self> {
        let (keys, values) = split_assignment(text, "--vary sm.count=15,30")?;
        let keys: Vec<_> = keys.split(':').collect();
        if let [key] = keys[..] {
            return Self::zip(vec![column(schema, key, values.split(','))?]);
        }
        let steps: Vec<Vec<_>> = values.split(',').map(|step| step.split(':').collect()).collect();
        if let Some(step) = steps.iter().find(|step| step.len() != keys.len()) {
            bail!("`{}` needs {} values joined by `:`, one for each key", step.join(":"), keys.len());
        }
        let columns =
            keys.iter().enumerate().map(|(at, key)| column(schema, key, steps.iter().map(|step| step[at])));
        Self::zip(columns.collect::<anyhow::Result<_>>()?)
    }

    /// Joins the values of keys that move together.
    pub(crate) fn zip(columns: Vec<Vec<Setting>>) -> anyhow::Result<Self> {
        let length = columns.first().map_or(0, Vec::len);
        if let Some(odd) = columns.iter().find(|column| column.len() != length) {
            let (first, other) = (&columns[0][0].name, &odd[0].name);
            bail!(
                "`{first}` has {length} values and `{other}` has {}; keys that move together need as many",
                odd.len()
            );
        }
        let steps: Vec<Vec<_>> =
            (0..length).map(|at| columns.iter().map(|column| column[at].clone()).collect()).collect();
        let mut seen = std::collections::HashSet::new();
        if let Some(repeated) = steps.iter().map(|step| label(step)).find(|label| !seen.insert(label.clone()))
        {
            bail!("`{repeated}` is listed twice");
        }
        Ok(Self { steps })
    }
}

/// Settings as `key=value key=value`.
pub(crate) fn label(settings: &[Setting]) -> String {
    let pairs: Vec<_> =
        settings.iter().map(|set| format!("{}={}", set.name, set.kind.format(&set.value))).collect();
    pairs.join(" ")
}

/// A key's setting to a typed value.
pub(crate) fn setting(schema: &Schema, key: &str, text: &str) -> anyhow::Result<Setting> {
    Ok(schema.set(&mut Config::default(), key, text)?)
}

/// The values of one key, with ranges spelt out. There is at least one.
pub(crate) fn column<'a>(
    schema: &Schema,
    key: &str,
    values: impl IntoIterator<Item = &'a str>,
) -> anyhow::Result<Vec<Setting>> {
    let kind = schema.setting(&Config::default(), key)?.kind;
    let values: Vec<_> = values.into_iter().collect();
    if let Kind::Number(unit, ..) = kind {
        check_list(unit, &values)?;
    }
    let mut column = Vec::new();
    for text in values {
        match (kind, text.split_once("..")) {
            (Kind::Number(..), Some((first, rest))) => {
                column.extend(
                    range(schema, key, first, rest).with_context(|| format!("in the range `{text}`"))?,
                );
            }
            _ => column.push(setting(schema, key, text)?),
        }
        ensure!(column.len() <= MAX_STEPS, "`{key}` has more than the limit of {MAX_STEPS} values");
    }
    ensure!(!column.is_empty(), "`{key}` has no values; list at least one");
    Ok(column)
}

/// `A..B` counts by one, `A..B:S` by S and `A..B:xF` by a factor. B is included if a step lands on it.
fn range(schema: &Schema, key: &str, first: &str, rest: &str) -> anyhow::Result<Vec<Setting>> {
    let (last, step) = rest.split_once(':').map_or((rest, "1"), |(last, step)| (last, step.trim()));
    let (first, last) = (setting(schema, key, first)?, setting(schema, key, last)?);
    let (&Value::Number(start), &Value::Number(end), Kind::Number(unit, ..)) =
        (&first.value, &last.value, first.kind)
    else {
        bail!("`{key}` is not a number");
    };
    let (factor, increment) = match step.strip_prefix(['x', 'X', '*']) {
        Some(factor) => {
            (factor.trim().parse().with_context(|| format!("`{factor}` is not a whole factor"))?, 0)
        }
        None => (1, unit.parse(step).map_err(anyhow::Error::msg)?),
    };
    let next = |value: &u64| value.checked_mul(factor)?.checked_add(increment);
    ensure!(
        start <= end && next(&start).is_none_or(|second| second > start),
        "it does not rise; write it like `4..16:4` or `4..64:x2`"
    );
    let values: Vec<_> = std::iter::successors(Some(start), next)
        .take_while(|&value| value <= end)
        .take(MAX_STEPS + 1)
        .collect();
    ensure!(
        values.len() <= MAX_STEPS,
        "it has more than {MAX_STEPS} values; give it a step, as in `16KiB..64KiB:16KiB`"
    );
    let with_value = |value| {
        let mut setting = first.clone();
        setting.value = Value::Number(value);
        setting
    };
    Ok(values.into_iter().map(with_value).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(text: &str) -> Result<Vec<String>, String> {
        let axis =
            Axis::parse(&warpreel_timing::design::schema(), text).map_err(|error| format!("{error:#}"))?;
        Ok(axis.steps.iter().map(|step| label(step)).collect())
    }

    #[test]
    fn ranges_step_by_one_by_a_quantity_or_by_a_factor() {
        assert_eq!(labels("sm.count=1..2,8").unwrap(), ["sm.count=1", "sm.count=2", "sm.count=8"]);
        assert_eq!(labels("l1.size=16KB..40KB:16 KiB").unwrap(), ["l1.size=16KiB", "l1.size=32KiB"]);
        assert_eq!(labels("clock.dram=462MHz..1GHz:x2").unwrap(), ["clock.dram=462MHz", "clock.dram=924MHz"]);
    }

    #[test]
    fn zero_and_large_plain_numbers_may_stand_among_units() {
        assert_eq!(labels("copy.bandwidth=0,8GB/s").unwrap(), ["copy.bandwidth=0", "copy.bandwidth=8GB/s"]);
        assert_eq!(labels("l1.size=16384,32KiB").unwrap(), ["l1.size=16KiB", "l1.size=32KiB"]);
    }

    #[test]
    fn keys_move_together() {
        assert_eq!(
            labels("l1.size:l1.ways=16K:4,48K:6").unwrap(),
            ["l1.size=16KiB l1.ways=4", "l1.size=48KiB l1.ways=6"]
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("sm.count", "has no `=`"),
            ("sm.count=8..4", "does not rise"),
            ("sm.count=4..8:x1", "does not rise"),
            ("sm.count=4..8:0", "does not rise"),
            ("sm.count=4,", "is not a whole number"),
            ("copy.bandwidth=4,8,16GB/s", "as in `4GB/s`"),
            ("copy.bandwidth=8Gb/s", "bits"),
            ("shared.size=16..48KiB:x2", "as in `16KiB`"),
            ("l2.slice.size=1024,2048 KB", "as in `1024KB`"),
            ("launch.latency=5,000", "without commas"),
            ("launch.latency=5.000", "thousands"),
            ("l1.size=16KiB,16384", "listed twice"),
            ("l1.size=16KiB..1MiB", "give it a step"),
            ("l1.size:l1.ways=16KiB", "needs 2 values"),
        ] {
            let error = labels(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
