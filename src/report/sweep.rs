//! The data of a sweep's report.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::ensure;
use serde_json::{Value, json};
use warpreel_formats::results::RunResult;

use super::Page;
use crate::cli::App;
use crate::files::{Extent, folder_of};
use crate::sweep::sheet::Sheet;
use crate::sweep::table::means;

/// Columns that hold words even where they look like numbers, as do all from `warnings` on.
const TEXT_COLUMNS: [&str; 4] = ["trace", "design", "status", "baseline"];

pub(crate) fn page(app: &App, path: &Path) -> anyhow::Result<Page> {
    let sheet = Sheet::read(path)?;
    ensure!(!sheet.rows.is_empty(), "the sweep's table has no rows");
    ensure!(
        sheet.column("build").is_none_or(|build| first_rows(&sheet, build).len() == 1),
        "{} has rows of several builds, whose numbers do not compare; run one sweep over them all",
        path.display()
    );
    let [trace, design, speedup, baseline] =
        ["trace", "design", "speedup", "baseline"].map(|name| sheet.column(name).unwrap_or(0));
    let traces = first_rows(&sheet, trace);
    let speedups: HashMap<_, _> =
        sheet.rows.iter().map(|row| ((&row[trace], &row[design]), row[speedup].parse().ok())).collect();
    let designs = first_rows(&sheet, design).into_iter().map(|row| {
        let values: Vec<_> =
            sheet.keys.clone().map(|key| app.readable_value(&sheet.columns[key], &row[key])).collect();
        let speedup_on = |other: &&[String]| speedups.get(&(&other[trace], &row[design])).copied().flatten();
        json!({
            "name": row[design],
            "values": values,
            "baseline": row[baseline].eq_ignore_ascii_case("true"),
            "means": means(traces.iter().map(speedup_on)),
        })
    });
    let words =
        ["warnings", "error", "result"].into_iter().find_map(|name| sheet.column(name)).unwrap_or(usize::MAX);
    let is_text = sheet
        .columns
        .iter()
        .enumerate()
        .map(|(at, name)| at >= words || TEXT_COLUMNS.contains(&name.as_str()));
    let is_text: Vec<_> = is_text.collect();
    let rows = sheet
        .rows
        .iter()
        .map(|row| row.iter().zip(&is_text).map(|(cell, &text)| typed(cell, text)).collect::<Value>());
    let data = json!({
        "columns": sheet.columns,
        "keys": sheet.keys.clone().map(|key| &sheet.columns[key]).collect::<Vec<_>>(),
        "traces": traces.iter().map(|row| &row[trace]).collect::<Vec<_>>(),
        "designs": designs.collect::<Value>(),
        "rows": rows.collect::<Value>(),
        "units": units(&sheet, folder_of(path)),
    });
    let extents = sheet.extents();
    let extent = match extents.values().any(|&row| row == Extent::Empty) {
        true => Extent::Partial,
        false => extents.into_values().max().unwrap_or(Extent::Empty),
    };
    Ok(Page { data, script: include_str!("assets/sweep.js"), extent })
}

/// The first row with each value of a column.
fn first_rows(sheet: &Sheet, column: usize) -> Vec<&[String]> {
    let mut seen = std::collections::HashSet::new();
    sheet.rows.iter().filter(|row| seen.insert(&row[column])).map(Vec::as_slice).collect()
}

fn typed(cell: &str, is_text: bool) -> Value {
    match cell.parse::<serde_json::Number>() {
        Ok(number) if !is_text => number.into(),
        _ if cell.is_empty() => Value::Null,
        _ => cell.into(),
    }
}

/// The units of the columns. Those of the statistics come from a stored point, if one is still beside the table.
fn units(sheet: &Sheet, folder: &Path) -> BTreeMap<String, String> {
    let files = sheet
        .column("result")
        .into_iter()
        .flat_map(|column| sheet.rows.iter().map(move |row| folder.join(&row[column])));
    let stored = files.filter(|file| file.is_file()).find_map(|file| RunResult::read(&file).ok());
    let declared =
        stored.unwrap_or_default().definitions.into_iter().map(|(name, definition)| (name, definition.unit));
    declared
        .chain(
            [("cycles", "core cycles"), ("time_us", "µs")]
                .map(|(name, unit)| (name.to_owned(), unit.to_owned())),
        )
        .collect()
}
