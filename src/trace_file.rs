//! What the commands that take a trace apart share.

use std::path::{Path, PathBuf};

use anyhow::Context;
use indicatif::ProgressBar;
use warpreel_formats::trace::{LaunchList, Outcome, Trace, TraceError, TracedLaunch};

use crate::choice::Choice;
use crate::progress;

/// An open trace, the launches that were chosen of it, and the name to give in errors.
pub(crate) struct TraceFile {
    pub(crate) trace: Trace,
    path: PathBuf,
    pub(crate) chosen: Option<LaunchList>,
}

impl TraceFile {
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        Self::open_part(path, &Choice::default())
    }

    /// Refuses a name, a number or a range that matches none of the trace's launches.
    pub(crate) fn open_part(path: &Path, choice: &Choice) -> anyhow::Result<Self> {
        let trace = Trace::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let chosen = choice.resolve(&trace).with_context(|| path.display().to_string())?;
        let file = Self { trace, path: path.into(), chosen };
        let mut indexes = file.launches().map_while(Result::ok).map(|traced| traced.launch.index);
        for range in file.chosen.as_ref().map_or(&[][..], LaunchList::ranges) {
            anyhow::ensure!(
                indexes.find(|index| index >= range.start()).is_some_and(|index| range.contains(&index)),
                "{} has no launch {}; `warpreel inspect` lists those that it has",
                path.display(),
                range.start()
            );
        }
        drop(indexes);
        Ok(file)
    }

    /// Whether only some launches were asked for.
    pub(crate) fn is_chosen(&self) -> bool {
        self.chosen.is_some()
    }

    /// The chosen launches.
    pub(crate) fn launches(&self) -> impl Iterator<Item = Result<TracedLaunch, TraceError>> {
        let is_chosen = |traced: &TracedLaunch| {
            self.chosen.as_ref().is_none_or(|list| list.contains(traced.launch.index))
        };
        self.trace.launches().filter(move |traced| traced.as_ref().ok().is_none_or(is_chosen))
    }

    /// The context for an error in the trace's content.
    pub(crate) fn unreadable(&self) -> String {
        format!("cannot read {}", self.path.display())
    }

    /// A bar over the warp instructions of the chosen launches.
    pub(crate) fn progress_bar(&self, label: &str) -> ProgressBar {
        progress::bar(label, self.launches().flatten().map(|traced| traced.summary.warp_instructions).sum())
    }

    /// Fails if the recording broke off before the last of the chosen launches.
    pub(crate) fn require_whole(&self) -> anyhow::Result<()> {
        let (count, last) = self
            .trace
            .launches()
            .flatten()
            .fold((0, None), |(count, _), it| (count + 1, Some(it.launch.index)));
        anyhow::ensure!(
            self.trace.is_complete() || self.chosen.as_ref().is_some_and(|list| Some(list.last()) <= last),
            "{} is incomplete: its recording was cut short, or the file was. It has {count} finished launches, \
             which replay as a partial result and which `warpreel slice` can copy",
            self.path.display()
        );
        Ok(())
    }

    /// What went wrong in the recorded run, if that touches the chosen launches.
    pub(crate) fn failure(&self) -> Option<String> {
        let faulted = self.launches().flatten().find(|traced| traced.summary.outcome == Outcome::Faulted);
        let stated = self.trace.failure().filter(|_| self.chosen.is_none() || faulted.is_some());
        stated.map(|it| it.reason.clone()).or(faulted.map(|it| format!("launch {} faulted", it.launch.index)))
    }

    /// Fails unless the chosen launches are all there, and the recording did not call their run a failure.
    pub(crate) fn require_sound(&self) -> anyhow::Result<()> {
        self.require_whole()?;
        match self.failure().filter(|_| self.trace.failure().is_some()) {
            Some(reason) => {
                anyhow::bail!("{} is the trace of a run that failed: {reason}", self.path.display())
            }
            None => Ok(()),
        }
    }
}
