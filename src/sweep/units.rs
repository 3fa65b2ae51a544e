//! Catches lists of values that read well to a person and mean something else to the parser.

use anyhow::{bail, ensure};
use warpreel_formats::config::Unit;

/// A plain number within this factor of another's numeral was meant in that one's unit.
const ALIKE: f64 = 8.0;

/// Refuses `4,8,16GB/s`, whose first values would be bytes a second, and `1,000`, which would be two values.
pub(super) fn check_list(unit: Unit, values: &[&str]) -> anyhow::Result<()> {
    for pair in values.windows(2) {
        let (before, digits) =
            (pair[0].trim(), pair[1].split(|c: char| !c.is_ascii_digit()).next().unwrap_or(""));
        ensure!(
            !(digits.len() == 3 && digits.starts_with('0')),
            "`{before},{}` reads as two values; write a number without commas",
            pair[1]
        );
    }
    let ends =
        values.iter().flat_map(|value| value.split("..")).flat_map(|end| end.split(':')).map(str::trim);
    let quantities: Vec<_> = ends.filter_map(|text| Some((text, unit.parse(text).ok()?))).collect();
    let plain =
        quantities.iter().filter(|&&(text, value)| value > 0 && text.bytes().all(|it| it.is_ascii_digit()));
    let Some(&(plain, least)) = plain.min_by_key(|(_, value)| *value) else { return Ok(()) };
    for &(text, value) in quantities.iter().filter(|(text, _)| !text.starts_with("0x")) {
        let (numeral, suffix) = text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
        let Ok(numeral) = numeral.trim().parse::<f64>() else { continue };
        let scale = value as f64 / numeral;
        if scale > 1.0 && (least as f64) < scale.max(ALIKE * numeral) {
            bail!(
                "`{plain}` has no unit while `{text}` has one, so it would be {plain} {}; \
                 give each value its unit, as in `{plain}{suffix}`",
                unit.name()
            );
        }
    }
    Ok(())
}
