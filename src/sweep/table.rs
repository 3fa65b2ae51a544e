//! `results.csv`: a row for each trace and design, written from the store and read by the report.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use warpreel_formats::config::Value;
use warpreel_formats::results::{Statistic, Status};
use warpreel_timing::design::ClockConfig;

use super::Sweep;
use super::designs::Design;
use super::store::{Outcome, PointId};
use crate::cli::App;

pub(crate) const FILE_NAME: &str = "results.csv";

/// The varied keys stand between these two groups of columns, and the statistics after them.
const BEFORE_KEYS: [&str; 2] = ["trace", "design"];
const AFTER_KEYS: [&str; 7] =
    ["status", "baseline", "cycles", "time_us", "speedup", "warp_instructions", "thread_instructions"];
const LAST: [&str; 3] = ["warnings", "error", "result"];

/// A sweep's rows: for each trace, each design in order.
pub(crate) struct Table {
    pub(crate) rows: Vec<Row>,
    statistics: Vec<String>,
}

pub(crate) struct Row {
    pub(crate) trace: usize,
    pub(crate) design: usize,
    pub(crate) state: State,
    pub(crate) speedup: Option<f64>,
}

pub(crate) enum State {
    Done(Measured),
    Failed(String),
    Pending,
}

pub(crate) struct Measured {
    id: PointId,
    pub(crate) status: Status,
    pub(crate) warnings: Vec<String>,
    counts: [u64; 3],
    /// Designs may differ in clock, so speed-ups compare times.
    time_us: f64,
    /// By column of [`Table::statistics`]; a design has only the counters of its own mechanisms.
    statistics: Vec<Option<Statistic>>,
}

impl Table {
    pub(crate) fn gather(sweep: &Sweep) -> Self {
        let mut columns = HashMap::new();
        let mut rows = Vec::new();
        for (trace, swept) in sweep.traces.iter().enumerate() {
            let first = rows.len();
            for (index, design) in sweep.designs.all.iter().enumerate() {
                let state = match &swept.opened {
                    Ok(opened) => State::read(sweep, sweep.point_id(opened, design), design, &mut columns),
                    Err(reason) => State::Failed(reason.clone()),
                };
                rows.push(Row { trace, design: index, state, speedup: None });
            }
            let baseline = rows[first + sweep.designs.baseline].state.comparable_time();
            for row in &mut rows[first..] {
                row.speedup =
                    baseline.zip(row.state.comparable_time()).map(|(baseline, time)| baseline / time);
            }
        }
        let mut statistics: Vec<_> = columns.into_iter().collect();
        statistics.sort_by_key(|&(_, column)| column);
        Self { rows, statistics: statistics.into_iter().map(|(name, _)| name).collect() }
    }

    pub(crate) fn write(&self, app: &App, sweep: &Sweep, out: &mut dyn Write) -> anyhow::Result<()> {
        let keys = &sweep.designs.keys;
        let mut csv = csv::Writer::from_writer(out);
        let fixed: Vec<&str> =
            BEFORE_KEYS.into_iter().chain(keys.iter().map(String::as_str)).chain(AFTER_KEYS).collect();
        let taken: HashSet<_> = fixed.iter().chain(&LAST).collect();
        let statistics = self.statistics.iter().map(|name| match taken.contains(&name.as_str()) {
            true => format!("{name}.measured"),
            false => as_text(name).into_owned(),
        });
        csv.write_record(
            fixed.iter().map(|name| name.to_string()).chain(statistics).chain(LAST.map(str::to_owned)),
        )?;

        let key_cells: Vec<_> = sweep.designs.all.iter().map(|design| key_cells(app, design, keys)).collect();
        for row in &self.rows {
            let names = [&sweep.traces[row.trace].name, &sweep.designs.all[row.design].name];
            let mut cells: Vec<String> = names.map(|name| as_text(name).into_owned()).into();
            cells.extend_from_slice(&key_cells[row.design]);
            cells.extend([row.state.name().to_owned(), (row.design == sweep.designs.baseline).to_string()]);
            let last = match &row.state {
                State::Done(measured) => {
                    let [cycles, warp, thread] = measured.counts.map(|count| count.to_string());
                    cells.extend([cycles, measured.time_us.to_string(), optional(row.speedup), warp, thread]);
                    cells.extend(measured.statistics.iter().map(|&value| optional(value)));
                    [&measured.warnings.join(" | "), "", &measured.id.file()]
                        .map(|text| as_text(text).into_owned())
                }
                State::Failed(reason) => ["", reason, ""].map(|text| as_text(text).into_owned()),
                State::Pending => Default::default(),
            };
            cells.resize(fixed.len() + self.statistics.len(), String::new());
            csv.write_record(cells.iter().chain(&last))?;
        }
        Ok(csv.flush()?)
    }
}

impl State {
    fn read(sweep: &Sweep, id: PointId, design: &Design, columns: &mut HashMap<String, usize>) -> Self {
        let stored = match sweep.store.outcome(&id) {
            Outcome::Done(stored) => stored,
            Outcome::Failed(reason) => {
                return Self::Failed(reason.split_whitespace().collect::<Vec<_>>().join(" "));
            }
            Outcome::Pending => return Self::Pending,
        };
        let total = &stored.total;
        let mut statistics = Vec::new();
        for (name, value) in total.statistics.iter() {
            let next = columns.len();
            let column =
                columns.get(name).copied().unwrap_or_else(|| *columns.entry(name.to_owned()).or_insert(next));
            statistics.resize(statistics.len().max(column + 1), None);
            statistics[column] = Some(value);
        }
        Self::Done(Measured {
            id,
            status: stored.status,
            counts: [total.cycles, total.warp_instructions, total.thread_instructions],
            time_us: total.cycles as f64 * 1e6 / ClockConfig::of(&design.loaded.config).core as f64,
            warnings: stored.warnings,
            statistics,
        })
    }

    /// Partial runs may have done different work, so their times do not compare.
    fn comparable_time(&self) -> Option<f64> {
        match self {
            Self::Done(measured) if measured.status != Status::Partial && measured.time_us > 0.0 => {
                Some(measured.time_us)
            }
            _ => None,
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Done(measured) => measured.status.name(),
            Self::Failed(_) => "failed",
            Self::Pending => "pending",
        }
    }
}

/// The design's values of these keys. Numbers are plain, so that they sort and plot.
fn key_cells(app: &App, design: &Design, keys: &[String]) -> Vec<String> {
    let settings = app.schema.settings(&design.loaded.config);
    let chosen = keys.iter().filter_map(|key| settings.iter().find(|setting| setting.name == *key));
    chosen
        .map(|setting| match setting.value {
            Value::Number(number) => number.to_string(),
            Value::Real(real) => real.to_string(),
            _ => as_text(&setting.kind.format(&setting.value)).into_owned(),
        })
        .collect()
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A leading apostrophe keeps a spreadsheet from running a cell as a formula.
fn as_text(text: &str) -> Cow<'_, str> {
    let runs = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r', '\'']);
    if runs { format!("'{text}").into() } else { text.into() }
}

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
}

/// The geometric and harmonic means of a design's speed-ups. There are none unless every trace has one,
/// since means over different traces do not compare.
pub(crate) fn means(speedups: impl IntoIterator<Item = Option<f64>>) -> Option<[f64; 2]> {
    let speedups: Vec<f64> = speedups.into_iter().collect::<Option<_>>()?;
    let mean = |of: fn(f64) -> f64| speedups.iter().copied().map(of).sum::<f64>() / speedups.len() as f64;
    (!speedups.is_empty()).then(|| [mean(f64::ln).exp(), mean(f64::recip).recip()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn means_need_every_trace() {
        let [geometric, harmonic] = means([Some(1.0), Some(4.0)]).unwrap();
        assert!((geometric - 2.0).abs() < 1e-12 && (harmonic - 1.6).abs() < 1e-12);
        assert_eq!(means([Some(1.0), None]), None);
    }

    #[test]
    fn formulas_stay_text() {
        for (text, cell) in
            [("=1+1", "'=1+1"), (" @SUM(A1)", "' @SUM(A1)"), ("'quoted", "''quoted"), ("a=b", "a=b")]
        {
            assert_eq!(as_text(text), cell);
        }
    }
}
