//! Adds up a run's launches by kernel and by region, so that thousands of them read as a short table.

use std::collections::{BTreeSet, HashMap};
use std::io;

use warpreel_formats::results::{Group, RunResult};
use warpreel_formats::selection::{OpenRegions, listed};
use warpreel_formats::trace::{Event, Trace};

/// Fills in a result's groups, and says which of its kernels are not the program's own.
pub(crate) fn add_groups(result: &mut RunResult, trace: &Trace) -> io::Result<()> {
    let (mut kernels, mut regions) = (HashMap::new(), HashMap::new());
    let (mut events, mut open) = (trace.events().map_while(Result::ok), OpenRegions::default());
    for launch in result.launches.iter() {
        let launch = launch?;
        // A child is in the trace before any later call of the host, so it is in its parent's regions.
        for event in events.by_ref() {
            open.follow(&event);
            if matches!(event, Event::Launch(it) if it.index == launch.index) {
                break;
            }
        }
        let group = kernels.entry(launch.kernel.clone()).or_insert_with(|| Group::named(&launch.kernel));
        group.library.clone_from(&launch.library);
        group.add(&launch.totals);
        for name in open.names() {
            regions.entry(name.to_owned()).or_insert_with(|| Group::named(name)).add(&launch.totals);
        }
    }
    [result.kernels, result.regions] = [kernels, regions].map(|groups| {
        let mut groups: Vec<Group> = groups.into_values().collect();
        groups.sort_by(|a, b| b.cycles.cmp(&a.cycles).then_with(|| a.name.cmp(&b.name)));
        groups
    });

    let ours = result.kernels.iter().filter(|group| group.library.is_some());
    let libraries: BTreeSet<_> = ours.clone().filter_map(|group| group.library.as_deref()).collect();
    if !libraries.is_empty() {
        result.warnings.push(format!(
            "{} of the launches ran warpreel's own kernels for {}, whose times are not those of NVIDIA's",
            ours.map(|group| group.launches).sum::<u64>(),
            listed(libraries)
        ));
    }
    Ok(())
}
