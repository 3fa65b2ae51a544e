//! Slurm's own commands: `scontrol`, `squeue` and `sbatch`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};

use crate::files::write_file;

/// A busy controller times out now and then.
const QUERY_TRIES: u32 = 4;
/// What sbatch says before it spends minutes on tries that a smaller array would not need.
const RETRYING: &str = "sleeping and retrying";

/// An array task that is pending, running or otherwise not over.
pub(super) struct QueuedTask {
    pub(super) job: String,
    pub(super) job_name: String,
    /// `None` for a job that is no array.
    pub(super) index: Option<usize>,
    /// With the reason for which it is held, if Slurm gives one.
    pub(super) state: String,
}

/// A query that got no answer.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Silence(String);

fn cannot_run(command: &Command) -> String {
    format!("cannot run `{}`; --slurm needs Slurm's commands on the PATH", command.get_program().display())
}

fn output(command: &mut Command) -> anyhow::Result<String> {
    let output = command.output().with_context(|| cannot_run(command))?;
    let name = command.get_program().display();
    ensure!(
        output.status.success(),
        Silence(format!("`{name}` failed: {}", String::from_utf8_lossy(&output.stderr).trim()))
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Asks the cluster of this name, or the one that Slurm's commands reach by themselves.
fn query(program: &str, cluster: Option<&str>, arguments: &[&str]) -> anyhow::Result<String> {
    let mut command = Command::new(program);
    command.args(cluster.map(|name| format!("--clusters={name}"))).args(arguments);
    // A user's default filters would hide tasks, which would then be submitted twice.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"SQUEUE_")) {
        command.env_remove(name);
    }
    for tried in 1..QUERY_TRIES {
        match output(&mut command) {
            Err(error) if error.is::<Silence>() => std::thread::sleep(Duration::from_secs(tried.into())),
            settled => return settled,
        }
    }
    output(&mut command)
}

fn each_or_local(clusters: &BTreeSet<String>) -> impl Iterator<Item = Option<&str>> {
    clusters.iter().map(|name| Some(name.as_str())).chain(clusters.is_empty().then_some(None))
}

/// The most tasks that one array may have on any of these clusters.
pub(super) fn array_limit(clusters: &BTreeSet<String>) -> anyhow::Result<usize> {
    // `scontrol` speaks to one cluster at a time, and knows no `all`.
    each_or_local(clusters).try_fold(usize::MAX, |limit, cluster| {
        let config = query("scontrol", cluster.filter(|&name| name != "all"), &["show", "config"])?;
        Ok(limit.min(parse_array_limit(&config)?))
    })
}

/// `MaxArraySize` caps the index, and the other two the count.
fn parse_array_limit(config: &str) -> anyhow::Result<usize> {
    let limits = ["MaxArraySize", "max_array_tasks", "MaxJobCount"].into_iter().filter_map(|name| {
        let value = config.split_once(name)?.1.trim_start_matches([' ', '=']);
        value.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    });
    let limit = limits.min().context("`scontrol show config` gives no MaxArraySize")?;
    ensure!(
        limit > 0,
        "this cluster allows no job arrays (MaxArraySize is 0); run the sweep inside one job instead"
    );
    Ok(limit)
}

/// Every job and array task of this user on these clusters.
pub(super) fn queue(clusters: &BTreeSet<String>) -> anyhow::Result<Vec<QueuedTask>> {
    let names = (!clusters.is_empty()).then(|| Vec::from_iter(clusters.iter().cloned()).join(","));
    let arguments = ["--me", "--all", "--noheader", "--array", "--format=%F|%K|%T|%r|%j"];
    Ok(query("squeue", names.as_deref(), &arguments)?.lines().filter_map(parse_task).collect())
}

fn parse_task(line: &str) -> Option<QueuedTask> {
    let [job, index, state, reason, job_name] = Vec::from_iter(line.trim().splitn(5, '|')).try_into().ok()?;
    let reason = if state == "PENDING" && reason != "None" { format!(" ({reason})") } else { String::new() };
    let state = state.to_lowercase() + &reason;
    Some(QueuedTask { job: job.into(), job_name: job_name.into(), index: index.parse().ok(), state })
}

/// A job array whose tasks, numbered from 0, each run their part of a plan.
pub(super) struct Array<'a> {
    pub(super) name: &'a str,
    pub(super) tasks: usize,
    /// The most tasks that run at once.
    pub(super) throttle: Option<usize>,
    pub(super) logs: &'a Path,
    pub(super) executable: &'a Path,
    pub(super) plan: &'a Path,
}

/// What the controller made of a submission.
#[derive(Debug, PartialEq)]
pub(super) enum Reply {
    Accepted {
        job: String,
        cluster: Option<String>,
    },
    /// The user has as many jobs as is allowed, or would have with these.
    UserFull(String),
    /// The same for the whole cluster.
    ClusterFull(String),
    /// It may or may not have got there.
    Unanswered(String),
}

impl Array<'_> {
    pub(super) fn submit(&self, options: &[String]) -> anyhow::Result<Reply> {
        let script = self.logs.join("task.sh");
        // The paths are the script's arguments, so no shell ever reads them.
        write_file(&script, |out| {
            Ok(out.write_all(b"#!/bin/sh\nexec \"$1\" sweep-task \"$2\" \"$SLURM_ARRAY_TASK_ID\"\n")?)
        })?;
        let logs = self.logs.to_string_lossy().replace('%', "%%");
        let throttle = self.throttle.map_or(String::new(), |most| format!("%{most}"));
        let mut command = Command::new("sbatch");
        command
            .args(options)
            .arg("--parsable")
            .arg(format!("--job-name={}", self.name))
            .arg(format!("--array=0-{}{throttle}", self.tasks - 1))
            .arg(format!("--output={logs}/%A_%a.log"))
            .args([&script, self.executable, self.plan]);
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let (mut sbatch, mut complaints) = (spawned.with_context(|| cannot_run(&command))?, Vec::new());
        for line in BufReader::new(sbatch.stderr.take().context("sbatch has no output")?).split(b'\n') {
            complaints.push(String::from_utf8_lossy(&line?).replace("sbatch: error: ", ""));
            if complaints.last().is_some_and(|line| line.contains(RETRYING)) {
                sbatch.kill()?;
                break;
            }
        }
        let output = sbatch.wait_with_output()?;
        let id = output.status.success().then(|| String::from_utf8_lossy(&output.stdout));
        understand(id.as_deref(), complaints.join("; "))
    }
}

fn understand(id: Option<&str>, complaint: String) -> anyhow::Result<Reply> {
    if let Some(id) = id {
        let mut parts = id.trim().lines().last().unwrap_or_default().split(';').map(str::to_owned);
        return Ok(Reply::Accepted { job: parts.next().unwrap_or_default(), cluster: parts.next() });
    }
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| complaint.contains(phrase));
    // The last line about a policy is the same for all limits. One before it, if there is one, names the limit.
    let names_another_limit = complaint.contains("Limit") && !complaint.contains("Submit");
    if says(&[RETRYING, "temporarily unavailable"]) {
        Ok(Reply::ClusterFull(complaint))
    } else if says(&["Submit", "job submit limit"]) && !names_another_limit {
        Ok(Reply::UserFull(complaint))
    } else if says(&["Unable to contact", "timed out", "Zero Bytes", "Connection re", "standby mode"]) {
        Ok(Reply::Unanswered(complaint))
    } else {
        Err(anyhow!("`sbatch` failed: {complaint}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_array_limit_holds() {
        assert_eq!(parse_array_limit("MaxArraySize            = 1001\nMaxJobCount = 5000\n").unwrap(), 1001);
        assert_eq!(parse_array_limit("MaxArraySize = 1001\nMaxJobCount = 5\n").unwrap(), 5);
        assert_eq!(
            parse_array_limit("MaxArraySize = 1001\nSchedulerParameters = defer,max_array_tasks=50,x\n")
                .unwrap(),
            50
        );
        assert!(parse_array_limit("MaxArraySize = 0\n").unwrap_err().to_string().contains("no job arrays"));
    }

    #[test]
    fn only_a_limit_on_the_count_of_jobs_is_worth_waiting_for() {
        let policy = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";
        let reply = |limit: &str| understand(None, format!("{limit}; {policy}"));
        assert!(matches!(reply("AssocMaxSubmitJobLimit"), Ok(Reply::UserFull(_))));
        assert!(reply("QOSMaxWallDurationPerJobLimit").is_err());
    }
}
