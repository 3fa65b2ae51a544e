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
        let cells = |record: &csv::StringRecord| -> Vec<String> {
            record.iter().map(|cell| cell.strip_prefix('\'').unwrap_or(cell).to_owned()).collect()
        };
        let text = std::fs::read_to_string(path).context("save it as CSV in UTF-8")?;
        // Where decimals have a comma, a spreadsheet puts semicolons between cells.
        let delimiter = text.chars().find(|c| ",;\t".contains(*c)).unwrap_or(',');
        let mut csv =
            csv::ReaderBuilder::new().delimiter(delimiter as u8).flexible(true).from_reader(text.as_bytes());
        let mut sheet = Self { columns: cells(csv.headers()?), rows: Vec::new(), keys: 0..0 };
        for name in BEFORE_KEYS.iter().chain(&AFTER_KEYS) {
            ensure!(
                sheet.column(name).is_some(),
                "it has no column `{name}`; keep the header and commas that `sweep` wrote"
            );
        }
        sheet.keys = sheet.column(BEFORE_KEYS[1]).map_or(0, |design| design + 1)
            ..sheet.column(AFTER_KEYS[0]).unwrap_or(0);
        let rows = csv.records().map(|record| Ok(cells(&record?))).collect::<anyhow::Result<Vec<_>>>()?;
        let times = rows.iter().filter_map(|row| row.get(sheet.column("time_us")?));
        let decimal_comma = times.clone().any(|time| time.rfind(',') > time.rfind('.') && delimiter != ',');
        for (line, row) in (2..).zip(rows) {
            if row.iter().any(|cell| !cell.is_empty()) {
                let row = sheet.plain_row(row, decimal_comma).with_context(|| format!("in row {line}"))?;
                sheet.rows.push(row);
            }
        }
        Ok(sheet)
    }

    /// The columns from which on all hold words, even where they look like numbers.
    pub(crate) fn first_words(&self) -> usize {
        ["warnings", "error", "result"]
            .into_iter()
            .find_map(|name| self.column(name))
            .unwrap_or(self.columns.len())
    }

    /// A row with its numbers and flags as `sweep` writes them.
    fn plain_row(&self, mut row: Vec<String>, decimal_comma: bool) -> anyhow::Result<Vec<String>> {
        let width = self.columns.len();
        ensure!(row.iter().skip(width).all(String::is_empty), "it has more cells than the header's {width}");
        ensure!(row.len() >= self.first_words(), "it has only {} of the header's {width} cells", row.len());
        row.resize(width, String::new());
        for (column, cell) in row.iter_mut().enumerate().take(self.first_words()).skip(self.keys.start) {
            let name = &self.columns[column];
            let is_figure = column >= self.keys.end && !["status", "baseline", ""].contains(&name.as_str());
            match number(cell, decimal_comma) {
                Some(number) => *cell = number.to_string(),
                None if ["TRUE", "FALSE"].contains(&cell.as_str()) => cell.make_ascii_lowercase(),
                None => ensure!(
                    !is_figure || cell.is_empty(),
                    "`{name}` is `{cell}`, which is no number; give its column the general format"
                ),
            }
        }
        Ok(row)
    }

    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column == name)
    }

    pub(crate) fn extents(&self) -> Extents {
        let [trace, design, status] =
            ["trace", "design", "status"].map(|name| self.column(name).unwrap_or(0));
        let choices: Vec<_> = ["trace_is_part", "launches", "kernels", "region"]
            .into_iter()
            .filter_map(|name| self.column(name))
            .collect();
        let rows = self.rows.iter().map(|row| {
            let is_chosen = choices.iter().any(|&column| !row[column].is_empty());
            ((row[trace].clone(), row[design].clone()), extent_of_row(&row[status], is_chosen))
        });
        rows.collect()
    }
}

/// A number as a spreadsheet shows it, perhaps with groups of digits or as a percentage.
fn number(cell: &str, decimal_comma: bool) -> Option<f64> {
    let (digits, divisor) =
        cell.trim().strip_suffix('%').map_or((cell.trim(), 1.0), |digits| (digits, 100.0));
    let (whole, fraction) = digits.split_once(if decimal_comma { ',' } else { '.' }).unwrap_or((digits, ""));
    let mut groups = whole.split([',', '.', ' ', '\u{a0}', '\u{202f}']);
    // A point is a decimal one wherever it cannot be between thousands.
    let is_grouped = groups.next() != Some("0") && groups.all(|group| group.len() == 3);
    let plain = match (is_grouped || !whole.contains([',', '.']), fraction) {
        (true, "") => whole.replace([',', '.', ' ', '\u{a0}', '\u{202f}'], ""),
        (true, _) => format!("{}.{fraction}", whole.replace([',', '.', ' ', '\u{a0}', '\u{202f}'], "")),
        (false, _) => digits.to_owned(),
    };
    plain.parse().ok().filter(|number: &f64| number.is_finite()).map(|number| number / divisor)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> anyhow::Result<Vec<Vec<String>>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Sheet::read(file.path()).map(|sheet| sheet.rows)
    }

    const HEADER: &str = "trace,design,l1.enabled,status,baseline,cycles,time_us,speedup,warp_instructions,\
                          thread_instructions,occupancy,warnings";

    #[test]
    fn a_table_that_a_spreadsheet_saved_reads_as_the_original() {
        let clean =
            read(&format!("{HEADER}\n007,a,true,complete,true,71445,1102.5,1,20,64000000,0.125,\n")).unwrap();
        let semicolons = HEADER.replace(',', ";");
        for saved in [
            format!(
                "\u{feff}{HEADER}\r\n007,a,TRUE,complete,TRUE,\"71,445\",\"1,102.5\",1,20,6.4E+07,12.5%\r\n,,,\r\n"
            ),
            format!("{semicolons}\n007;a;TRUE;complete;TRUE;71.445;1.102,5;1;20;6,4E+07;0,125;;\n"),
            format!("{semicolons}\n007;a;true;complete;true;71445;1102.5;1;20;64000000;0.125;\n"),
        ] {
            assert_eq!(read(&saved).unwrap(), clean, "{saved}");
        }
    }

    #[test]
    fn a_cell_that_is_no_longer_a_number_is_named() {
        let error = read(&format!("{HEADER}\nt,a,true,complete,true,###,1,1,1,1,1,\n")).unwrap_err();
        assert!(format!("{error:#}").contains("in row 2: `cycles` is `###`"), "{error:#}");
    }
}
