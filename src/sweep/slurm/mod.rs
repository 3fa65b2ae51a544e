//! Runs a sweep's points as Slurm job arrays.
//!
//! The store and the queue are the only state: a point is done if the store has it, and on its way if a
//! queued task's plan lists it. So the command can be killed and started again at any moment.

mod client;
pub(crate) mod plan;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use warpreel_formats::config::{Entry, suggest};

use self::plan::Plan;
use super::store::PointId;
use super::{Point, Sweep};
use crate::cli::App;
use crate::interrupt;

/// Submissions of one point before it is given up.
const MAX_ATTEMPTS: u32 = 3;
/// Clusters limit each user's queued jobs, so by default a larger sweep gives a task several points.
const USUAL_MAX_TASKS: usize = 1000;
const FIRST_POLL: Duration = Duration::from_secs(1);
const SLOWEST_POLL: Duration = Duration::from_secs(30);

/// What each task asks of the cluster.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Slurm")]
pub(crate) struct Resources {
    /// The partition to run in
    #[arg(long, value_name = "NAME", requires = "slurm")]
    partition: Option<String>,
    /// The account to charge
    #[arg(long, value_name = "NAME", requires = "slurm")]
    account: Option<String>,
    /// Each task's time limit, as sbatch reads it
    #[arg(long, value_name = "TIME", requires = "slurm")]
    time: Option<String>,
    /// Each task's memory, as sbatch reads it
    #[arg(long, value_name = "SIZE", requires = "slurm", alias = "memory")]
    mem: Option<String>,
    /// Points that each task runs [default: 1, or as many as keep the tasks to 1000]
    #[arg(long, value_name = "N", requires = "slurm")]
    points_per_task: Option<std::num::NonZeroUsize>,
    /// Any other option of sbatch, as in --sbatch=--qos=long; may be repeated
    #[arg(long, value_name = "OPTION", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
}

impl Resources {
    /// Takes a key of a study's `[slurm]` table.
    pub(crate) fn set(&mut self, key: &str, entry: &Entry) -> anyhow::Result<()> {
        const KEYS: &[&str] = &["partition", "account", "time", "mem", "points_per_task", "sbatch"];
        let text = entry.text();
        match key.to_lowercase().replace('-', "_").as_str() {
            "partition" => self.partition = Some(text),
            "account" => self.account = Some(text),
            "time" => self.time = Some(text),
            "mem" | "memory" => self.mem = Some(text),
            "points_per_task" => {
                self.points_per_task = Some(text.parse().context("give a whole number above 0")?)
            }
            "sbatch" => self.sbatch.clone_from(&entry.values),
            _ => bail!("`[slurm]` has no key `{key}`{}; it has {}", suggest(key, KEYS), KEYS.join(", ")),
        }
        Ok(())
    }

    /// These resources, with what they leave open taken from `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            partition: self.partition.or(other.partition),
            account: self.account.or(other.account),
            time: self.time.or(other.time),
            mem: self.mem.or(other.mem),
            points_per_task: self.points_per_task.or(other.points_per_task),
            sbatch: [other.sbatch, self.sbatch].concat(),
        }
    }

    fn sbatch_options(&self) -> Vec<String> {
        let named = [
            ("partition", &self.partition),
            ("account", &self.account),
            ("time", &self.time),
            ("mem", &self.mem),
        ];
        let named =
            named.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        named.chain(self.sbatch.iter().cloned()).collect()
    }
}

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

struct Campaign<'a> {
    app: &'a App,
    sweep: &'a Sweep,
    resources: &'a Resources,
    folder: PathBuf,
    /// The plans of queued jobs by job name; `None` for the user's other jobs.
    plans: HashMap<String, Option<Plan>>,
    attempts: HashMap<PointId, u32>,
}

pub(crate) fn run(
    app: &App,
    sweep: &Sweep,
    mut left: Vec<Point>,
    resources: &Resources,
    patience: Patience,
) -> anyhow::Result<()> {
    interrupt::catch();
    let folder = sweep.store.folder.join("slurm");
    let mut campaign =
        Campaign { app, sweep, resources, folder, plans: HashMap::new(), attempts: HashMap::new() };
    let (mut poll, mut last_report) = (FIRST_POLL, String::new());
    while !left.is_empty() {
        // The queue is read before the store, so a task that ends in between is not taken for lost.
        let (queued, tasks) = campaign.queued()?;
        left.retain(|point| !sweep.store.has(&point.id));
        let lost: Vec<_> = left.iter().filter(|point| !queued.contains(&point.id)).collect();
        let report = format!("{} points left; tasks: {}", left.len(), describe(&tasks));
        if patience != Patience::Look && !lost.is_empty() {
            campaign.submit(&lost)?;
            poll = FIRST_POLL;
        } else if report != last_report && !left.is_empty() {
            eprintln!("warpreel: {report}");
            last_report = report;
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

impl Campaign<'_> {
    /// The points that queued tasks will run, and how many tasks are in each state.
    fn queued(&mut self) -> anyhow::Result<(HashSet<PointId>, BTreeMap<String, usize>)> {
        let (mut points, mut states) = (HashSet::new(), BTreeMap::new());
        for task in client::queue()? {
            let plan =
                self.plans.entry(task.job_name).or_insert_with_key(|name| Plan::of_job(&self.folder, name));
            if let Some(planned) = plan.as_ref().and_then(|plan| plan.tasks.get(task.index)) {
                points.extend(planned.iter().map(|point| point.id.clone()));
                *states.entry(task.state.to_lowercase()).or_default() += 1;
            }
        }
        Ok((points, states))
    }

    fn submit(&mut self, lost: &[&Point]) -> anyhow::Result<()> {
        let mut points = Vec::new();
        for &point in lost {
            let attempts = self.attempts.entry(point.id.clone()).or_default();
            *attempts += 1;
            if *attempts <= MAX_ATTEMPTS {
                points.push(point);
            } else {
                let reason = format!(
                    "its Slurm task ended {MAX_ATTEMPTS} times without a result; see the logs in slurm/, and check --time and --mem"
                );
                self.sweep.store.fail(&point.id, &reason)?;
            }
        }
        if points.is_empty() {
            return Ok(());
        }
        let per_task =
            self.resources.points_per_task.map_or(points.len().div_ceil(USUAL_MAX_TASKS), usize::from);
        // Points come longest first, so dealing them out in turn gives tasks of like length.
        let task_count = points.len().div_ceil(per_task);
        let tasks: Vec<Vec<&Point>> = (0..task_count)
            .map(|task| points[task..].iter().step_by(task_count).copied().collect())
            .collect();
        let executable = plan::copy_executable(&self.sweep.store, &self.folder)?;
        for chunk in tasks.chunks(client::array_limit()?) {
            let (name, plan) = Plan::new(self.app, self.sweep, chunk).save(&self.folder)?;
            let array = client::Array {
                name: &name,
                tasks: chunk.len(),
                logs: &self.folder,
                executable: &executable,
                plan: &plan,
            };
            let job = array.submit(&self.resources.sbatch_options())?;
            eprintln!(
                "warpreel: submitted job {job}: {} points in {} tasks",
                chunk.iter().map(Vec::len).sum::<usize>(),
                chunk.len()
            );
        }
        Ok(())
    }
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
