//! The data of a sweep's report.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::ensure;
use serde_json::{Value, json};
use warpreel_formats::results::{Definition, RunResult};

use super::Page;
use crate::cli::App;
use crate::files::{Extent, folder_of};
use crate::sweep::sheet::Sheet;

/// Columns that hold words even where they look like numbers, as do all from `warnings` on.
const TEXT_COLUMNS: [&str; 4] = ["trace", "design", "status", "baseline"];

const SCRIPT: &str = concat!(
    include_str!("assets/points.js"),
    include_str!("assets/keys.js"),
    include_str!("assets/sweep.js")
);

pub(crate) fn page(app: &App, path: &Path) -> anyhow::Result<Page> {
    let sheet = Sheet::read(path)?;
    ensure!(!sheet.rows.is_empty(), "the sweep's table has no rows");
    ensure!(
        sheet.column("build").is_none_or(|build| first_rows(&sheet, build).len() == 1),
        "{} has rows of several builds, whose numbers do not compare; run one sweep over them all",
        path.display()
    );
    ensure!(
        sheet.column("baseline_design").is_none_or(|baseline| first_rows(&sheet, baseline).len() == 1),
        "{} has speed-ups over several baselines, which do not compare; run one sweep over them all",
        path.display()
    );
    let [trace, design] = ["trace", "design"].map(|name| sheet.column(name).unwrap_or(0));
    let traces = first_rows(&sheet, trace);
    let designs = first_rows(&sheet, design).into_iter().map(|row| describe(app, &sheet, row, &row[design]));
    let words = sheet.first_words();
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
        "baseline": baseline(&sheet),
        "definitions": definitions(&sheet, folder_of(path)),
    });
    let extents = sheet.extents();
    let extent = match extents.values().any(|&row| row == Extent::Empty) {
        true => Extent::Partial,
        false => extents.into_values().max().unwrap_or(Extent::Empty),
    };
    Ok(Page { data, script: SCRIPT, extent })
}

/// What the charts need of a design, from one of its rows.
fn describe(app: &App, sheet: &Sheet, row: &[String], name: &str) -> Value {
    let keys = || sheet.keys.clone().map(|key| (&sheet.columns[key], &row[key]));
    json!({
        "name": name,
        "inGrid": name.contains('='),
        "config": sheet.column("config").map(|config| &row[config]),
        "values": keys().map(|(key, cell)| app.readable_value(key, cell)).collect::<Vec<_>>(),
        "numbers": keys().map(|(_, cell)| cell.parse::<f64>().ok()).collect::<Vec<_>>(),
    })
}

/// The design that the speed-ups are over, if the table still tells.
fn baseline(sheet: &Sheet) -> Option<&str> {
    if let Some(named) = sheet.column("baseline_design") {
        return Some(&sheet.rows[0][named]);
    }
    let (design, flag) = (sheet.column("design")?, sheet.column("baseline")?);
    sheet.rows.iter().find(|row| row[flag].eq_ignore_ascii_case("true")).map(|row| row[design].as_str())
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

/// What the columns mean. Those of the statistics come from a stored point, if one is still beside the table.
fn definitions(sheet: &Sheet, folder: &Path) -> BTreeMap<String, Definition> {
    let files = sheet
        .column("result")
        .into_iter()
        .flat_map(|column| sheet.rows.iter().map(move |row| folder.join(&row[column])));
    let stored = files.filter(|file| file.is_file()).find_map(|file| RunResult::read(&file).ok());
    let mut definitions = stored.unwrap_or_default().definitions;
    for (name, unit) in [("cycles", "core cycles"), ("time_us", "µs")] {
        definitions.insert(name.into(), Definition { unit: unit.into(), ..Definition::default() });
    }
    definitions
}
