//! `sweep --slurm` against scripts that stand in for what one node cannot show: a second cluster and
//! limits that need a database. `tests/system` runs the real thing.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Ran, Sandbox};

/// Takes at most two tasks, and only for the cluster `far`.
const SBATCH: &str = r#"
for word; do case $word in --array=*) range=${word#*-}; range=${range#*0-};; --job-name=*) name=${word#*=};; esac; done
last=${range%\%*}
echo "$*" >> asked
if [ $(($(cat queue 2>/dev/null | wc -l) + last)) -ge 2 ]; then echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2; exit 1; fi
shift $(($# - 3))
job=$(wc -l < asked)
for task in $(seq 0 "$last"); do echo "$job|$task|PENDING|Priority|$name" >> queue; echo "SLURM_ARRAY_TASK_ID=$task sh $1 $2 $3" >> work; done
echo "$job;far"
"#;

/// Shows the tasks once, and runs them before the next look.
const SQUEUE: &str = r#"
case "$*" in *--clusters=far*) ;; *) exit 0;; esac
echo 'CLUSTER: far'
if [ -e shown ]; then sh work; rm queue work shown; elif [ -e queue ]; then cat queue; touch shown; fi
"#;

#[test]
fn points_go_to_another_cluster_in_waves_under_its_limit() {
    let sandbox = Sandbox::new();
    sandbox.trace("t.reel", 2, 2);
    for (name, script) in [("sbatch", SBATCH), ("squeue", SQUEUE), ("scontrol", "echo MaxArraySize = 1001")] {
        fs::set_permissions(
            sandbox.write(name, format!("#!/bin/sh\n{script}")),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
    }
    let path = format!("{}:{}", sandbox.path("").display(), std::env::var("PATH").unwrap());
    let sweep = |options: &str| {
        let mut command =
            sandbox.command(&format!("sweep t.reel --vary sm.count=1..3 -o out --slurm {options}"));
        Ran::from(command.env("PATH", &path)).succeeds().stderr
    };
    assert!(sweep("--sbatch=-Mfar --sbatch=--array=%7 --no-wait").contains("AssocMaxSubmitJobLimit"));
    assert!(sweep("--status").contains("2 pending (Priority)"));
    let stderr = sweep("--clusters far --throttle 7");
    assert!(stderr.contains("3 complete") && stderr.matches("submitted").count() == 1, "{stderr}");
    let asked = String::from_utf8(sandbox.read("asked")).unwrap();
    assert!(
        asked.lines().all(|line| line.contains("%7 --output")) && asked.contains("afterany:2"),
        "{asked}"
    );
}
