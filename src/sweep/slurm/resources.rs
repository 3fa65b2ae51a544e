//! The options that go to `sbatch`.

use std::num::NonZeroUsize;

use anyhow::{Context, bail};
use warpreel_formats::config::{Entry, suggest};

/// What each task asks of the cluster.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Slurm")]
pub(crate) struct Resources {
    /// The cluster to run on, or several to choose from
    #[arg(long, value_name = "NAMES", requires = "slurm", alias = "cluster")]
    clusters: Option<String>,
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
    pub(super) points_per_task: Option<NonZeroUsize>,
    /// The most tasks that run at once
    #[arg(long, value_name = "N", requires = "slurm")]
    throttle: Option<NonZeroUsize>,
    /// Any other option of sbatch, as in --sbatch=--qos=long; may be repeated
    #[arg(long, value_name = "OPTION", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
}

impl Resources {
    /// Takes a key of a study's `[slurm]` table.
    pub(crate) fn set(&mut self, key: &str, entry: &Entry) -> anyhow::Result<()> {
        const KEYS: &[&str] =
            &["clusters", "partition", "account", "time", "mem", "points_per_task", "throttle", "sbatch"];
        let text = entry.text();
        match key.to_lowercase().replace('-', "_").as_str() {
            "clusters" | "cluster" => self.clusters = Some(text),
            "throttle" => self.throttle = Some(text.parse().context("give a whole number above 0")?),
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
            clusters: self.clusters.or(other.clusters),
            throttle: self.throttle.or(other.throttle),
            partition: self.partition.or(other.partition),
            account: self.account.or(other.account),
            time: self.time.or(other.time),
            mem: self.mem.or(other.mem),
            points_per_task: self.points_per_task.or(other.points_per_task),
            sbatch: [other.sbatch, self.sbatch].concat(),
        }
    }

    /// The value that sbatch would take for one of its options from `--sbatch` or from the environment.
    fn passed_on(&self, long: &str, short: &str, variable: &str) -> Option<String> {
        let words: Vec<_> = self.sbatch.iter().flat_map(|option| option.split_whitespace()).collect();
        let value = |(at, word): (usize, &&str)| {
            let (name, value) =
                word.split_once('=').map_or((*word, None), |(name, value)| (name, Some(value)));
            // sbatch takes a long option that lacks its last letter too.
            let is_long = name == long || name == &long[..long.len() - 1];
            let attached =
                if is_long { value } else { Some(word.strip_prefix(short)?).filter(|it| !it.is_empty()) };
            attached.or(words.get(at + 1).copied()).map(str::to_owned)
        };
        words.iter().enumerate().rev().find_map(value).or_else(|| std::env::var(variable).ok())
    }

    /// The clusters that jobs may go to; none for the local one.
    pub(super) fn clusters(&self) -> Vec<String> {
        let passed = self.passed_on("--clusters", "-M", "SBATCH_CLUSTERS");
        let names = self.clusters.iter().chain(&passed).flat_map(|names| names.split(','));
        names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }

    /// Our own `--array` replaces one that is passed on, so its `%N` is carried over.
    pub(super) fn throttle(&self) -> Option<usize> {
        let passed = || self.passed_on("--array", "-a", "SBATCH_ARRAY_INX")?.split_once('%')?.1.parse().ok();
        self.throttle.map(usize::from).or_else(passed)
    }

    /// The options for a job that starts only when the jobs `after` have ended.
    pub(super) fn sbatch_options<'a>(&self, after: impl Iterator<Item = &'a String>) -> Vec<String> {
        let after: String = after.map(|job| format!(":{job}")).collect();
        let own =
            self.passed_on("--dependency", "-d", "SBATCH_DEPENDENCY").map_or(String::new(), |own| own + ",");
        let dependency = (!after.is_empty()).then(|| format!("--dependency={own}afterany{after}"));
        let named = [
            ("clusters", &self.clusters),
            ("partition", &self.partition),
            ("account", &self.account),
            ("time", &self.time),
            ("mem", &self.mem),
        ];
        let named =
            named.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        named.chain(self.sbatch.iter().cloned()).chain(dependency).collect()
    }
}
