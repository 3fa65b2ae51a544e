//! `sweep --slurm` on a real one-node Slurm, which the test starts and stops.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Ran, Sandbox};

struct Cluster {
    folder: tempfile::TempDir,
    daemons: Vec<Child>,
}

impl Cluster {
    fn start(limits: &str) -> Self {
        let mut cluster = Self { folder: tempfile::tempdir().unwrap(), daemons: Vec::new() };
        let folder = cluster.folder.path().display().to_string();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        let user = String::from_utf8(Command::new("id").arg("-un").output().unwrap().stdout).unwrap();
        let listeners = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let [controller_port, node_port] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let config = format!(
            "ClusterName=test\nSlurmctldHost=localhost\nSlurmctldPort={controller_port}\nSlurmdPort={node_port}\n\
             SlurmUser={user}SlurmdUser={user}AuthInfo=socket={folder}/munge.socket\n\
             StateSaveLocation={folder}\nSlurmdSpoolDir={folder}/spool\n\
             SlurmctldPidFile={folder}/slurmctld.pid\nSlurmdPidFile={folder}/slurmd.pid\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nSlurmdParameters=config_overrides\n\
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nSelectType=select/cons_tres\n\
             SchedulerParameters=batch_sched_delay=0,sched_interval=1\n{limits}\n\
             NodeName=localhost CPUs=4 RealMemory=4000\nPartitionName=studies Nodes=localhost State=UP\n"
        );
        fs::write(cluster.config(), config).unwrap();
        let key = format!("{folder}/munge.key");
        Ran::from(cluster.command("mungekey").args(["--create", "--keyfile", &key])).succeeds();
        let munge_files = ["key-file={}.key", "socket={}.socket", "pid-file={}.pid", "seed-file={}.seed"];
        let munge_files =
            munge_files.map(|option| format!("--{}", option.replace("{}", &format!("{folder}/munge"))));
        cluster.spawn("munged", ["-F", "--force"].into_iter().chain(munge_files.iter().map(String::as_str)));
        cluster.wait_for("munge", |cluster| cluster.folder.path().join("munge.socket").exists());
        cluster.spawn("slurmctld", ["-D"]);
        cluster.spawn("slurmd", ["-D", "-N", "localhost"]);
        cluster.wait_for("an idle node", |cluster| {
            cluster.output("sinfo --noheader --format=%T").trim() == "idle"
        });
        cluster
    }

    fn config(&self) -> PathBuf {
        self.folder.path().join("slurm.conf")
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env("SLURM_CONF", self.config())
            .env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        command
    }

    fn spawn<'a>(&mut self, daemon: &str, arguments: impl IntoIterator<Item = &'a str>) {
        let log = File::options().append(true).create(true).open(self.folder.path().join("log")).unwrap();
        let child = self.command(daemon).args(arguments).stdout(Stdio::null()).stderr(log).spawn();
        self.daemons.push(child.unwrap_or_else(|error| panic!("{daemon}: {error}; install slurm-wlm")));
    }

    /// Stops the controller as an administrator would, and starts it again once `meanwhile` has returned.
    fn restart_controller(&mut self, meanwhile: impl FnOnce()) {
        let mut controller = self.daemons.remove(1);
        self.output(&format!("kill {}", controller.id()));
        controller.wait().unwrap();
        meanwhile();
        self.spawn("slurmctld", ["-D"]);
    }

    fn output(&self, line: &str) -> String {
        let words: Vec<_> = line.split(' ').collect();
        Ran::from(self.command(words[0]).args(&words[1..])).stdout
    }

    fn wait_for(&self, what: &str, condition: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        while !condition(self) {
            let log = || fs::read_to_string(self.folder.path().join("log")).unwrap();
            assert!(start.elapsed() < Duration::from_secs(120), "waited in vain for {what}\n{}", log());
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for daemon in self.daemons.iter_mut().rev() {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}

#[test]
fn a_slurm_sweep_equals_a_local_one_though_it_is_killed_and_a_task_is_cancelled() {
    let (cluster, sandbox) = (Cluster::start("MaxArraySize=3"), Sandbox::new());
    sandbox.trace("première trace.reel", 16, 8).trace("$(b).reel", 4, 8);
    let points = "sweep 'première trace.reel' '$(b).reel' --vary sm.count=1,2 --vary l1.size=16KiB,32KiB";
    sandbox.run(&format!("{points} -o local")).succeeds();
    let sweep = |options: &str| {
        let mut command =
            sandbox.command(&format!("{points} -o 'à 100%j' --slurm --time 5 --mem 200M {options}"));
        command.env("SLURM_CONF", cluster.config());
        command
    };
    let queued = |cluster: &Cluster| cluster.output("squeue --noheader --array --format=%i,%P,%a,%l,%m");
    Ran::from(&mut sweep("--partition nowhere")).fails_with("invalid partition");

    // A stopped partition holds the tasks until the test has seen them.
    cluster.output("scontrol update PartitionName=studies State=DOWN");
    let options = "--partition studies --account physics";
    let mut first = sweep(options).stderr(Stdio::null()).spawn().unwrap();
    cluster.wait_for("8 tasks", |cluster| queued(cluster).lines().count() == 8);
    first.kill().and_then(|()| first.wait()).unwrap();
    let tasks = queued(&cluster);
    assert!(tasks.lines().all(|task| task.ends_with(",studies,physics,5:00,200M")), "{tasks}");
    assert_eq!(tasks.lines().filter(|task| task.contains("_0,")).count(), 3, "{tasks}");
    assert!(Ran::from(&mut sweep("--status")).succeeds().stderr.contains("8 points left; tasks: 8 pending"));
    assert!(!Ran::from(&mut sweep(&format!("{options} --no-wait"))).succeeds().stderr.contains("submitted"));

    let second = sweep(options).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    cluster.output(&format!("scancel {}", tasks.split(',').next().unwrap()));
    cluster.output("scontrol update PartitionName=studies State=UP");
    let stderr = Ran::from(second.wait_with_output().unwrap()).succeeds().stderr;
    assert!(stderr.contains(": 1 points in 1 tasks") && stderr.matches("submitted").count() == 1, "{stderr}");
    assert!(sandbox.read("à 100%j/results.csv") == sandbox.read("local/results.csv"));
}

#[test]
fn a_sweep_goes_in_waves_keeps_its_throttle_and_outlasts_the_controller() {
    let mut cluster = Cluster::start("MaxJobCount=5\nMinJobAge=2\nMessageTimeout=1");
    let sandbox = Sandbox::new();
    sandbox.trace("t.reel", 4, 8);
    cluster.output("scontrol update PartitionName=studies State=DOWN");
    let mut command = sandbox.command(
        "sweep t.reel --vary sm.count=1..6 -o out --slurm --partition studies --mem 200M --throttle 2",
    );
    let mut sweep = command
        .env("SLURM_CONF", cluster.config())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(sweep.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut hear = |words: &str| assert!(lines.any(|line| line.contains(words)), "never heard `{words}`");
    hear("takes no more tasks now");
    hear("pending (PartitionDown)");
    assert!(cluster.output("scontrol show job").contains("ArrayTaskThrottle=2"));
    cluster.restart_controller(|| hear("waiting for Slurm"));
    cluster.wait_for("the controller", |cluster| cluster.output("scontrol ping").contains("UP"));
    cluster.output("scontrol update PartitionName=studies State=UP");
    hear("6 complete");
    assert!(sweep.wait().unwrap().success());
}

#[test]
fn a_point_that_ends_its_task_fails_alone() {
    let (cluster, sandbox) = (Cluster::start(""), Sandbox::new());
    sandbox.trace("long.reel", 8, 8).trace("short.reel", 2, 2);
    cluster.output("scontrol update PartitionName=studies State=DOWN");
    let mut command = sandbox.command(
        "sweep long.reel short.reel -o out --slurm --partition studies --mem 200M --points-per-task 2",
    );
    let sweep = command
        .env("SLURM_CONF", cluster.config())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    cluster.wait_for("the task", |cluster| !cluster.output("squeue --noheader").is_empty());
    // Slurm's shortest time limit is a minute. A trace that is gone ends a task at its point just as well.
    fs::remove_file(sandbox.path("long.reel")).unwrap();
    cluster.output("scontrol update PartitionName=studies State=UP");
    Ran::from(sweep.wait_with_output().unwrap()).fails_with("1 complete, 1 failed");
    let error = &sandbox.rows("out/results.csv")[0]["error"];
    assert!(error.contains("ended 3 times") && error.contains("long.reel"), "{error}");
}
