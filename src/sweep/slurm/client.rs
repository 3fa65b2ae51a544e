//! Slurm's own commands: `scontrol`, `squeue` and `sbatch`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::files::write_file;

/// A busy controller times out now and then, which must not end a wait of days.
const QUERY_TRIES: u32 = 4;

/// An array task that is pending, running or otherwise not over.
pub(super) struct QueuedTask {
    pub(super) job_name: String,
    pub(super) index: usize,
    pub(super) state: String,
}

fn output(command: &mut Command) -> anyhow::Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command
        .output()
        .with_context(|| format!("cannot run `{name}`; --slurm needs Slurm's commands on the PATH"))?;
    ensure!(output.status.success(), "`{name}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn query(command: &mut Command) -> anyhow::Result<String> {
    for tried in 1..QUERY_TRIES {
        match output(command) {
            Err(error) if !error.is::<std::io::Error>() => {
                std::thread::sleep(Duration::from_secs(tried.into()))
            }
            settled => return settled,
        }
    }
    output(command)
}

/// The most tasks that one array may have.
pub(super) fn array_limit() -> anyhow::Result<usize> {
    parse_array_limit(&query(Command::new("scontrol").args(["show", "config"]))?)
}

/// `MaxArraySize` caps the index, and the scheduler's `max_array_tasks` the count.
fn parse_array_limit(config: &str) -> anyhow::Result<usize> {
    let limits = ["MaxArraySize", "max_array_tasks"].into_iter().filter_map(|name| {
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

/// Every array task of this user.
pub(super) fn queue() -> anyhow::Result<Vec<QueuedTask>> {
    let mut squeue = Command::new("squeue");
    squeue.args(["--me", "--all", "--noheader", "--array", "--format=%K %T %j"]);
    // A user's default filters would hide tasks, which would then be submitted twice.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"SQUEUE_")) {
        squeue.env_remove(name);
    }
    let parse = |line: &str| {
        let mut fields = line.trim().splitn(3, ' ');
        Some(QueuedTask {
            index: fields.next()?.parse().ok()?,
            state: fields.next()?.into(),
            job_name: fields.next()?.into(),
        })
    };
    Ok(query(&mut squeue)?.lines().filter_map(parse).collect())
}

/// A job array whose tasks, numbered from 0, each run their part of a plan.
pub(super) struct Array<'a> {
    pub(super) name: &'a str,
    pub(super) tasks: usize,
    pub(super) logs: &'a Path,
    pub(super) executable: &'a Path,
    pub(super) plan: &'a Path,
}

impl Array<'_> {
    /// Returns the job's id.
    pub(super) fn submit(&self, options: &[String]) -> anyhow::Result<String> {
        let script = self.plan.with_extension("sh");
        // The paths are the script's arguments, so no shell ever reads them.
        write_file(&script, |out| {
            Ok(out.write_all(b"#!/bin/sh\nexec \"$1\" sweep-task \"$2\" \"$SLURM_ARRAY_TASK_ID\"\n")?)
        })?;
        let logs = self.logs.to_string_lossy().replace('%', "%%");
        let reply = output(
            Command::new("sbatch")
                .args(options)
                .arg("--parsable")
                .arg(format!("--job-name={}", self.name))
                .arg(format!("--array=0-{}", self.tasks - 1))
                .arg(format!("--output={logs}/%A_%a.log"))
                .args([&script, self.executable, self.plan]),
        )?;
        Ok(reply.trim().split(';').next().unwrap_or_default().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::parse_array_limit;

    #[test]
    fn the_smaller_array_limit_holds() {
        assert_eq!(parse_array_limit("MaxArraySize            = 1001\nMaxJobCount = 5\n").unwrap(), 1001);
        assert_eq!(
            parse_array_limit("MaxArraySize = 1001\nSchedulerParameters = defer,max_array_tasks=50,x\n")
                .unwrap(),
            50
        );
        assert!(parse_array_limit("MaxArraySize = 0\n").unwrap_err().to_string().contains("no job arrays"));
    }
}
