//! The options that choose launches: by number, by kernel and by region.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use warpreel_formats::recording::StopAfter;
use warpreel_formats::selection::{KernelPattern, OpenRegions, PROFILER_REGION, demangle, listed};
use warpreel_formats::trace::{Event, LaunchList, Trace};

/// A launch is chosen if it passes all that are given.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
pub(crate) struct Choice {
    /// Only these launches, as in 0,3,10-20
    #[arg(long, value_name = "LIST")]
    pub(crate) launches: Option<LaunchList>,
    /// Only the launches of kernels in whose name this is found
    #[arg(long, value_name = "REGEX")]
    pub(crate) kernels: Option<KernelPattern>,
    /// Only the launches inside the NVTX ranges of this name or, with no name, between cudaProfilerStart and
    /// cudaProfilerStop
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = PROFILER_REGION, hide_default_value = true)]
    pub(crate) region: Option<String>,
}

impl Choice {
    pub(crate) fn of_launch(index: u64) -> Self {
        Self { launches: Some(index.into()), ..Self::default() }
    }

    pub(crate) fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// The last thing that a recording for this choice needs.
    pub(crate) fn end(&self) -> anyhow::Result<StopAfter> {
        let last = self.launches.as_ref().map(LaunchList::last).filter(|&last| last < u64::MAX);
        let end = last.map(StopAfter::Launch).or(self.region.clone().map(StopAfter::Region));
        end.context("--stop-early needs a last launch in --launches, or a --region")
    }

    /// This choice, with what it leaves open taken from `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            launches: self.launches.or(other.launches),
            kernels: self.kernels.or(other.kernels),
            region: self.region.or(other.region),
        }
    }

    /// The chosen launches of a trace; `None` is all. Refuses a name that matches nothing, and lists those there are.
    pub(crate) fn resolve(&self, trace: &Trace) -> anyhow::Result<Option<LaunchList>> {
        if self.kernels.is_none() && self.region.is_none() {
            return Ok(self.launches.clone());
        }
        let is_named = |name: &str| self.kernels.as_ref().is_none_or(|pattern| pattern.matches(name));
        let named: Vec<_> = trace.kernels().map(|kernel| is_named(&kernel.name)).collect();
        let (mut open, mut regions) = (OpenRegions::default(), BTreeSet::new());
        let (mut chosen, mut in_region) = (Vec::new(), HashSet::new());
        for event in trace.events() {
            let event = event?;
            open.follow(&event);
            match event {
                Event::RegionStart { name, .. } => drop(regions.insert(name)),
                Event::Profiling(true) => drop(regions.insert(PROFILER_REGION.to_owned())),
                Event::Launch(launch) => {
                    let is_inside = |region| {
                        launch.parent.map_or(open.contains(region), |it| in_region.contains(&it.launch))
                    };
                    if self.region.as_deref().is_none_or(is_inside) {
                        in_region.insert(launch.index);
                        let is_listed = self.launches.as_ref().is_none_or(|list| list.contains(launch.index));
                        chosen.extend((is_listed && named[launch.kernel.0 as usize]).then_some(launch.index));
                    }
                }
                _ => {}
            }
        }
        if let Some(region) = &self.region {
            let known = || listed(regions.iter().map(String::as_str));
            ensure!(
                regions.contains(region),
                "the trace has no region `{region}`; its regions are: {}",
                known()
            );
        }
        if let Some(pattern) = self.kernels.as_ref().filter(|_| !named.contains(&true)) {
            let names: Vec<_> = trace.kernels().map(|kernel| demangle(&kernel.name)).collect();
            bail!(
                "no kernel matches `{pattern}`; the trace has {}",
                listed(names.iter().map(String::as_str))
            );
        }
        let runs = chosen.chunk_by(|a, b| b - a == 1).map(|run| format!("{}-{}", run[0], run[run.len() - 1]));
        ensure!(
            !chosen.is_empty(),
            "no launch passes all of the options; `warpreel inspect --events` lists them"
        );
        Ok(Some(Vec::from_iter(runs).join(",").parse()?))
    }
}
