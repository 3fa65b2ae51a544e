//! Aligned text tables and readable numbers for the terminal.

use std::fmt;

use crate::output::{demangle, printable};

const MAX_TEXT_WIDTH: usize = 72;

/// Columns are aligned to the right, unless their heading starts with `<`.
pub(crate) struct Table {
    left_aligned: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(headings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let (left_aligned, headings) = headings
            .into_iter()
            .map(|text| (text.as_ref().starts_with('<'), text.as_ref().trim_start_matches('<').to_owned()))
            .unzip();
        Self { left_aligned, rows: vec![headings] }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.rows.push(
            cells.into_iter().map(|cell| shorten(&printable(&cell.to_string()), MAX_TEXT_WIDTH)).collect(),
        );
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max()
        };
        let widths: Vec<usize> =
            (0..self.left_aligned.len()).map(|column| width(column).unwrap_or(0)).collect();
        for row in &self.rows {
            let cells = row.iter().zip(&widths).zip(&self.left_aligned);
            let line: String = cells
                .map(
                    |((cell, &width), &left)| {
                        if left { format!("{cell:<width$}  ") } else { format!("{cell:>width$}  ") }
                    },
                )
                .collect();
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// `text`, cut to `width` characters with an ellipsis if it is longer.
pub(crate) fn shorten(text: &str, width: usize) -> String {
    if text.chars().count() <= width {
        text.to_owned()
    } else {
        text.chars().take(width - 1).chain(['…']).collect()
    }
}

/// A kernel's name for a table, marked if it is of a library of ours.
pub(crate) fn kernel_label(name: &str, library: Option<&str>, width: usize) -> String {
    let mark = library.map_or(String::new(), |library| format!(" [our {library}]"));
    shorten(&demangle(name), width) + &mark
}

/// `1234567` as `1,234,567`.
pub(crate) fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}
