//! Runs a sweep's points as Slurm job arrays.
//!
//! The store and the queue are the only state: a point is done if the store has it, and on its way if a
//! queued task's plan lists it. So the command can be killed and started again at any moment.

mod campaign;
mod client;
pub(crate) mod plan;
mod resources;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use self::campaign::Campaign;
pub(crate) use self::resources::Resources;
use super::{Point, Sweep};
use crate::cli::App;
use crate::interrupt;

const FIRST_POLL: Duration = Duration::from_secs(1);
const SLOWEST_POLL: Duration = Duration::from_secs(30);

/// How far the command goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Patience {
    /// Only reports.
    Look,
    /// Submits what is missing and returns.
    Submit,
    /// Submits, and resubmits, until every point has ended.
    Wait,
}

pub(crate) fn run(
    app: &App,
    sweep: &Sweep,
    mut left: Vec<Point>,
    resources: &Resources,
    patience: Patience,
) -> anyhow::Result<()> {
    interrupt::catch();
    let mut campaign = Campaign::new(app, sweep, resources);
    let (mut poll, mut last_report, mut has_answered) = (FIRST_POLL, String::new(), false);
    while !left.is_empty() {
        let count = left.len();
        let report = match look_and_submit(&mut campaign, sweep, &mut left, patience) {
            Ok(report) => report,
            // A controller that has answered before is taken to be restarting, however long that takes.
            Err(error) if error.is::<client::Silence>() && has_answered => {
                Some(format!("waiting for Slurm: {error}"))
            }
            Err(error) => return Err(error),
        };
        has_answered = true;
        if let Some(report) = report.filter(|report| *report != last_report && !left.is_empty()) {
            eprintln!("warpreel: {report}");
            last_report = report;
        }
        if left.len() < count {
            poll = (poll / 2).max(FIRST_POLL);
        }
        if patience != Patience::Wait || left.is_empty() {
            break;
        }
        if !sleep(poll) {
            eprintln!(
                "warpreel: the jobs go on; run the same command to follow them again, or `scancel` them"
            );
            break;
        }
        poll = poll.mul_f32(1.2).min(SLOWEST_POLL);
    }
    Ok(())
}

/// Returns how things stand, unless it has just told of new jobs.
fn look_and_submit(
    campaign: &mut Campaign,
    sweep: &Sweep,
    left: &mut Vec<Point>,
    patience: Patience,
) -> anyhow::Result<Option<String>> {
    // The queue is read before the store, so a task that ends in between is not taken for lost.
    let mut queued = campaign.queued()?;
    left.retain(|point| !sweep.store.has(&point.id));
    let lost: Vec<_> = left.iter().filter(|point| !queued.points.contains(&point.id)).collect();
    let standing = format!("{} points left; tasks: {}", left.len(), describe(&queued.states));
    if patience == Patience::Look || lost.is_empty() {
        return Ok(Some(standing));
    }
    let next = if patience == Patience::Wait { "later" } else { "when you run this command again" };
    let refusal = campaign.submit(&lost, &mut queued)?;
    Ok(refusal.map(|why| format!("{standing}. Slurm takes no more tasks now ({why}), so the rest go {next}")))
}

fn describe(tasks: &BTreeMap<String, usize>) -> String {
    let states: Vec<_> = tasks.iter().map(|(state, count)| format!("{count} {state}")).collect();
    if states.is_empty() { "none".to_owned() } else { states.join(", ") }
}

/// Returns false if the user interrupted.
fn sleep(duration: Duration) -> bool {
    let start = Instant::now();
    while start.elapsed() < duration && !interrupt::requested() {
        std::thread::sleep(Duration::from_millis(100));
    }
    !interrupt::requested()
}
