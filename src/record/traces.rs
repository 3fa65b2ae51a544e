//! Decides what becomes of the traces that a recording's processes wrote.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use warpreel_formats::recording::{Report, numbered};
use warpreel_formats::trace::{AllocationKind, Event, Trace};

use crate::files::{Extent, Kind, Output, beside, follow_links, replace, shown};
use crate::output::warn;

/// A trace in its final place.
pub(crate) struct RecordedTrace {
    pub(crate) path: PathBuf,
    /// What its process reported.
    pub(super) report: Report,
    extent: Extent,
}

/// What a recording leaves.
#[derive(Default)]
pub(super) struct PutAway {
    pub(super) traces: Vec<RecordedTrace>,
    /// Whether the output's name still belongs to an earlier file.
    pub(super) is_diverted: bool,
}

impl RecordedTrace {
    pub(crate) fn is_empty(&self) -> bool {
        self.extent == Extent::Empty
    }

    /// Whether its program did nothing but ask about the device, and so had nothing to record.
    pub(super) fn holds_only_questions(&self) -> bool {
        let is_work = |event| match event {
            Event::Allocate { kind, .. } => kind != AllocationKind::Variable,
            other => matches!(other, Event::Transfer(_) | Event::Launch(_)),
        };
        self.report.launches == 0
            && Trace::open(&self.path).is_ok_and(|trace| !trace.events().flatten().any(is_work))
    }
}

/// Names the traces `app.reel`, `app.1.reel` and so on. None covers more than `at_best`.
///
/// They take those names together or not at all, so that the traces of two runs never mix.
pub(super) fn put_away(output: &Output, reports: &[Report], at_best: Extent) -> Result<PutAway> {
    let mut traces = collect(reports, at_best)?;
    let names = (0..).map(|number| numbered(output.path(), number));
    let objection = traces
        .iter()
        .zip(names)
        .find_map(|(trace, name)| output.objection(&name, trace.extent).map(|objection| (name, objection)));
    let Some((spared, objection)) = objection else {
        name_after(output.path(), &mut traces)?;
        if !traces.is_empty() {
            retire_stale(output.path(), traces.len() as u32)?;
        }
        return Ok(PutAway { traces, is_diverted: false });
    };
    if traces.iter().all(RecordedTrace::is_empty) {
        traces.drain(..).try_for_each(|trace| remove(&trace.path))?;
        warn(format_args!("{} is left as it was: it {objection}", shown(&spared)));
    } else {
        let is_free = |first: &PathBuf| (0..=traces.len() as u32).all(|it| is_absent(&numbered(first, it)));
        let first = beside(output.path()).find(is_free).context("no name is free")?;
        name_after(&first, &mut traces)?;
        output.tell_diverted(&spared, &objection, &first);
    }
    Ok(PutAway { traces, is_diverted: true })
}

/// Moves the traces clear of every name that one of them may get. One without a launch is dropped,
/// unless it is all that a sound run has.
fn collect(reports: &[Report], at_best: Extent) -> Result<Vec<RecordedTrace>> {
    let mut traces = Vec::new();
    for report in reports {
        let Some(written) = report.trace.as_deref().filter(|path| path.exists()) else { continue };
        let path = written.with_added_extension(format!("moving-{}", std::process::id()));
        fs::rename(written, &path).with_context(|| format!("cannot move {}", written.display()))?;
        let at_best = if report.finished { at_best } else { Extent::Failed };
        let extent = Kind::Trace.examine(&path).unwrap_or(Extent::Empty).min(at_best);
        traces.push(RecordedTrace { path, report: report.clone(), extent });
    }
    let (mut empty, mut kept): (Vec<_>, Vec<_>) = traces.into_iter().partition(RecordedTrace::is_empty);
    if kept.is_empty() && at_best > Extent::Failed && empty.first().is_some_and(|it| it.report.finished) {
        let busiest = empty.iter().position(|trace| !trace.holds_only_questions());
        kept.push(empty.remove(busiest.unwrap_or(0)));
    }
    empty.iter().try_for_each(|trace| remove(&trace.path))?;
    Ok(kept)
}

fn name_after(first: &Path, traces: &mut [RecordedTrace]) -> Result<()> {
    for (number, trace) in (0..).zip(traces) {
        let name = numbered(first, number);
        let place = follow_links(&name).ok().flatten().unwrap_or_else(|| name.clone());
        replace(&trace.path, &place).with_context(|| {
            format!("cannot move the trace {} to {}", trace.path.display(), name.display())
        })?;
        trace.path = name;
    }
    Ok(())
}

/// Renames the numbered traces that an earlier run with more processes left. They may be another
/// program's after all, so they are not deleted.
fn retire_stale(first: &Path, count: u32) -> Result<()> {
    let names = (count..).map(|number| numbered(first, number));
    for stale in names.take_while(|name| Kind::Trace.examine(name).is_some()) {
        let old = stale.with_added_extension("old");
        let others = (2u64..).map(|number| stale.with_added_extension(format!("old-{number}")));
        let retired = [old].into_iter().chain(others).find(|it| is_absent(it)).context("no name is free")?;
        fs::rename(&stale, &retired).with_context(|| format!("cannot move {}", stale.display()))?;
        warn(format_args!("{} is not of this run, so it is now {}", shown(&stale), shown(&retired)));
    }
    Ok(())
}

fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err()
}

fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))
}
