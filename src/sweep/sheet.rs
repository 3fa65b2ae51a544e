//! A sweep's table as it is read back, for a report or before it is replaced.

use std::path::Path;

use anyhow::{Context, ensure};

use super::folder::Extents;
use super::table::{AFTER_KEYS, BEFORE_KEYS, extent_of_row};

/// A `results.csv` as it was read back. Rows or statistics may have been removed from it by hand.
pub(crate) struct Sheet {
    pub(crate) columns: Vec<String>,
    pub(crate) rows: Vec<Vec<String>>,
    /// The columns of the varied keys.
    pub(crate) keys: std::ops::Range<usize>,
}

impl Sheet {
    pub(crate) fn read(path: &Path) -> anyhow::Result<Self> {
        Self::parse(path).with_context(|| format!("cannot read {} as the results of a sweep", path.display()))
    }

    fn parse(path: &Path) -> anyhow::Result<Self> {
        let cells = |record: &csv::StringRecord| {
            record.iter().map(|cell| cell.strip_prefix('\'').unwrap_or(cell).to_owned()).collect()
        };
        let mut csv = csv::Reader::from_path(path)?;
        let mut sheet = Self { columns: cells(csv.headers()?), rows: Vec::new(), keys: 0..0 };
        for name in BEFORE_KEYS.iter().chain(&AFTER_KEYS) {
            ensure!(
                sheet.column(name).is_some(),
                "it has no column `{name}`; keep the header and commas that `sweep` wrote"
            );
        }
        sheet.keys = sheet.column(BEFORE_KEYS[1]).map_or(0, |design| design + 1)
            ..sheet.column(AFTER_KEYS[0]).unwrap_or(0);
        sheet.rows = csv.records().map(|record| Ok(cells(&record?))).collect::<anyhow::Result<_>>()?;
        Ok(sheet)
    }

    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column == name)
    }

    pub(crate) fn extents(&self) -> Extents {
        let [trace, design, status] =
            ["trace", "design", "status"].map(|name| self.column(name).unwrap_or(0));
        let choices: Vec<_> = ["launches"].into_iter().filter_map(|name| self.column(name)).collect();
        let rows = self.rows.iter().map(|row| {
            let is_chosen = choices.iter().any(|&column| !row[column].is_empty());
            ((row[trace].clone(), row[design].clone()), extent_of_row(&row[status], is_chosen))
        });
        rows.collect()
    }
}
