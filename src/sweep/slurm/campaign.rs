//! Gets lost points into the queue, as far as the cluster's limits allow.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::PathBuf;

use anyhow::bail;

use super::Resources;
use super::client::{self, Array, Reply};
use super::plan::{self, Plan};
use crate::cli::App;
use crate::files::write_file;
use crate::sweep::store::PointId;
use crate::sweep::{Point, Sweep};

/// Tasks that a point gets to itself before it is given up.
const MAX_ATTEMPTS: u32 = 3;
/// Clusters limit each user's queued jobs, so by default a larger sweep gives a task several points.
const USUAL_MAX_TASKS: usize = 1000;

pub(super) struct Campaign<'a> {
    app: &'a App,
    sweep: &'a Sweep,
    resources: &'a Resources,
    folder: PathBuf,
    /// Those that the options name, and those that earlier jobs went to. Empty for the local one.
    clusters: BTreeSet<String>,
    /// The plans of queued jobs by job name; `None` for the user's other jobs.
    plans: HashMap<String, Option<Plan>>,
    /// Of the points that have been in a task.
    histories: HashMap<PointId, History>,
    /// The tasks to try in one array; unknown until the first.
    wave: Option<usize>,
}

#[derive(Default)]
struct History {
    /// The tasks that it has had to itself.
    attempts: u32,
    log: PathBuf,
}

/// The sweep's part of the queue.
#[derive(Default)]
pub(super) struct Queued {
    pub(super) points: HashSet<PointId>,
    /// How many tasks are in each state.
    pub(super) states: BTreeMap<String, usize>,
    jobs: BTreeSet<String>,
    /// Whether the user has any job at all.
    is_user_busy: bool,
}

impl<'a> Campaign<'a> {
    pub(super) fn new(app: &'a App, sweep: &'a Sweep, resources: &'a Resources) -> Self {
        let folder = sweep.store.folder.join("slurm");
        let earlier = fs::read_to_string(folder.join("clusters")).unwrap_or_default();
        let clusters = earlier.lines().map(str::to_owned).chain(resources.clusters()).collect();
        Self {
            app,
            sweep,
            resources,
            folder,
            clusters,
            plans: HashMap::new(),
            histories: HashMap::new(),
            wave: None,
        }
    }

    pub(super) fn queued(&mut self) -> anyhow::Result<Queued> {
        let mut queued = Queued::default();
        for task in client::queue(&self.clusters)? {
            queued.is_user_busy = true;
            let plan =
                self.plans.entry(task.job_name).or_insert_with_key(|name| Plan::of_job(&self.folder, name));
            if let Some(planned) =
                plan.as_ref().zip(task.index).and_then(|(plan, index)| plan.tasks.get(index))
            {
                queued.points.extend(planned.iter().map(|point| point.id.clone()));
                *queued.states.entry(task.state).or_default() += 1;
                queued.jobs.insert(task.job);
            }
        }
        Ok(queued)
    }

    /// Returns why some of them must wait for a later wave, if some must.
    pub(super) fn submit(&mut self, lost: &[&Point], queued: &mut Queued) -> anyhow::Result<Option<String>> {
        let tasks = self.deal(lost)?;
        if tasks.is_empty() {
            return Ok(None);
        }
        let (executable, limit) =
            (plan::copy_executable(&self.sweep.store, &self.folder)?, client::array_limit(&self.clusters)?);
        // Room comes back as tasks end, so each wave tries for more than the last.
        let (mut left, mut size) = (&tasks[..], self.wave.map_or(limit, |wave| (2 * wave).min(limit)));
        while !left.is_empty() {
            let (tasks, rest) = left.split_at(size.min(left.len()));
            let (name, plan) = Plan::new(self.app, self.sweep, tasks).save(&self.folder)?;
            let throttle = self.resources.throttle();
            let array = Array {
                name: &name,
                tasks: tasks.len(),
                throttle,
                logs: &self.folder,
                executable: &executable,
                plan: &plan,
            };
            // A throttle holds for one array, so the arrays take turns.
            let turn = queued.jobs.iter().filter(|_| throttle.is_some());
            match array.submit(&self.resources.sbatch_options(turn))? {
                Reply::Accepted { job, cluster } => {
                    self.note(tasks, &job, cluster)?;
                    (left, self.wave, queued.is_user_busy) = (rest, Some(size), true);
                    queued.jobs.insert(job);
                }
                Reply::UserFull(_) | Reply::ClusterFull(_) if tasks.len() > 1 => size = tasks.len() / 2,
                Reply::UserFull(why) if !queued.is_user_busy && !why.contains("Grp") => {
                    bail!("`sbatch` failed: {why}")
                }
                Reply::UserFull(why) | Reply::ClusterFull(why) | Reply::Unanswered(why) => {
                    self.wave = Some(size);
                    return Ok(Some(why));
                }
            }
        }
        Ok(None)
    }

    /// Gives up the points that have had their chances, and puts the others in tasks.
    fn deal<'p>(&self, lost: &[&'p Point<'p>]) -> anyhow::Result<Vec<Vec<&'p Point<'p>>>> {
        let (mut fresh, mut tasks) = (Vec::new(), Vec::new());
        for &point in lost {
            match self.histories.get(&point.id) {
                None => fresh.push(point),
                // Another point may have used up its task's time, so it now goes alone.
                Some(history) if history.attempts < MAX_ATTEMPTS => tasks.push(vec![point]),
                Some(History { log, .. }) => {
                    let text = fs::read_to_string(log).unwrap_or_default();
                    let last =
                        text.lines().last().map_or(String::new(), |line| format!(", last with `{line}`"));
                    let reason = format!(
                        "its Slurm task ended {MAX_ATTEMPTS} times without a result{last}; see the logs in slurm/, and check --time and --mem"
                    );
                    self.sweep.store.fail(&point.id, &reason)?;
                }
            }
        }
        let per_task =
            self.resources.points_per_task.map_or(fresh.len().div_ceil(USUAL_MAX_TASKS), usize::from);
        // Points come longest first, so dealing them out in turn gives tasks of like length.
        let count = fresh.len().div_ceil(per_task.max(1));
        tasks.extend((0..count).map(|task| fresh[task..].iter().step_by(count).copied().collect()));
        Ok(tasks)
    }

    fn note(&mut self, tasks: &[Vec<&Point>], job: &str, cluster: Option<String>) -> anyhow::Result<()> {
        for (index, points) in tasks.iter().enumerate() {
            for point in points {
                let history = self.histories.entry(point.id.clone()).or_default();
                history.attempts += u32::from(points.len() == 1);
                history.log = self.folder.join(format!("{job}_{index}.log"));
            }
        }
        let count: usize = tasks.iter().map(Vec::len).sum();
        let place = cluster.as_ref().map_or(String::new(), |name| format!(" to {name}"));
        eprintln!("warpreel: submitted job {job}{place}: {count} points in {} tasks", tasks.len());
        // Every sbatch of a federation names a cluster, but only one that was asked for needs asking.
        if let Some(cluster) = cluster.filter(|_| !self.clusters.is_empty()) {
            self.clusters.insert(cluster);
            let names = Vec::from_iter(self.clusters.iter().cloned()).join("\n");
            write_file(&self.folder.join("clusters"), |out| Ok(out.write_all(names.as_bytes())?))?;
        }
        Ok(())
    }
}
