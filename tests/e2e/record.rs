//! `warpreel record` as a launcher: statuses, files, signals, scripts and the ways to link CUDA.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::support::{Ran, Sandbox, program, program_with, repository, toolkit};

fn ending() -> PathBuf {
    program("process/ending")
}

fn launches_in(sandbox: &Sandbox, trace: &str) -> usize {
    let stdout = sandbox.run(&format!("replay {trace} --json -")).stdout;
    let result: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    result["launches"].as_array().unwrap().len()
}

/// Checks that a trace is marked as partial, and that its finished launches replay all the same.
#[track_caller]
fn assert_partial(sandbox: &Sandbox, trace: &str, launches: usize) {
    sandbox.run(&format!("verify {trace}")).fails_with("incomplete");
    assert_ne!(sandbox.run(&format!("replay {trace}")).status, Some(0));
    assert_eq!(launches_in(sandbox, trace), launches);
}

/// Starts a recording in its own process group, and returns once its kernels have run.
fn start_waiting(sandbox: &Sandbox) -> Child {
    let mut command = sandbox.command("record -o t.reel --");
    command.arg(ending()).arg("wait").process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

fn send(signal: &str, target: i64) {
    Ran::from(Command::new("sh").args(["-c", &format!("kill -{signal} {target}")])).succeeds();
}

#[test]
fn output_and_status_are_the_programs_own() {
    let sandbox = Sandbox::new();
    let ran = sandbox.record("", ending(), &["fail"]);
    assert_eq!((ran.status, ran.stdout.as_str()), (Some(3), "cudaSuccess\n"));
    assert_eq!(sandbox.files(), ["ending.reel"]);
    sandbox.run("verify ending.reel").succeeds();
}

#[test]
fn a_program_without_cuda_leaves_no_trace_and_fails() {
    let sandbox = Sandbox::new();
    let ran = sandbox.record("", "sh", &["-c", "echo hello"]).fails_with("nothing was recorded");
    assert_eq!(ran.stdout, "hello\n");
    assert!(ran.stderr.contains("made no CUDA call"), "{}", ran.stderr);
    sandbox.run("run -- true").fails_with("nothing was recorded");
    sandbox.record("--no-trace", ending(), &[]).succeeds();
    assert!(sandbox.files().is_empty());
}

#[test]
fn bad_arguments_are_refused_before_the_program_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("local", "");
    for (arguments, message) in [
        ("-- ./absent", "cannot run ./absent"),
        ("-- local", "write ./local"),
        ("-- absent.cu", "cannot read absent.cu"),
        ("-o local -- ./local", "both an input and the output"),
        ("-o absent/t.reel -- touch ran", "cannot write"),
        ("-o . -- touch ran", "not a regular file"),
        ("--resume absent -- touch ran", "--resume: cannot open absent"),
        ("--ptx . -- touch ran", "holds no .ptx file"),
        ("--checkpoint c --at 1:x -- touch ran", "as in 3:100000"),
        ("--checkpoint c --at 1 -o c -- touch ran", "different names"),
        ("--set sm.cont=3 -- touch ran", "sm.count"),
    ] {
        sandbox.run(&format!("record {arguments}")).fails_with(message);
    }
    assert_eq!(sandbox.files(), ["local"]);
}

#[test]
fn a_crash_leaves_a_partial_trace() {
    for (way, status) in [("crash", 139), ("vanish", 1)] {
        let sandbox = Sandbox::new();
        let ran = sandbox.record("-o t.reel", ending(), &[way]).fails_with("partial trace");
        assert_eq!(ran.status, Some(status));
        assert_partial(&sandbox, "t.reel", 2);
    }
}

#[test]
fn only_a_run_that_ends_well_replaces_a_trace() {
    let sandbox = Sandbox::new();
    sandbox.record("-o t.reel", ending(), &["return", "1"]).succeeds();
    let good = sandbox.read("t.reel");
    sandbox.record("-o t.reel", ending(), &["crash"]).fails_with("t.reel is left as it was");
    sandbox.record("-o t.reel", ending(), &["fail", "0"]).fails_with("");
    assert_eq!(sandbox.read("t.reel"), good);
    assert_partial(&sandbox, "t.partial.reel", 2);

    sandbox.record("-o t.reel", ending(), &["return", "3"]).succeeds();
    assert_eq!(sandbox.files(), ["t.partial.reel", "t.reel"]);
    assert_eq!(launches_in(&sandbox, "t.reel"), 3);
}

#[test]
fn a_signal_to_record_reaches_the_program() {
    let sandbox = Sandbox::new();
    let child = start_waiting(&sandbox);
    send("TERM", child.id().into());
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).status, Some(143));
    assert_partial(&sandbox, "t.reel", 2);
}

#[test]
fn killing_the_whole_job_leaves_a_partial_trace() {
    let sandbox = Sandbox::new();
    let child = start_waiting(&sandbox);
    send("KILL", -i64::from(child.id()));
    child.wait_with_output().unwrap();
    assert_partial(&sandbox, "t.reel", 2);
}

#[test]
fn a_full_disk_keeps_the_finished_launches() {
    let sandbox = Sandbox::new();
    // With its signal ignored, a limit on file size fails writes as a full disk does.
    let script = format!("trap '' XFSZ; ulimit -f 40; exec {} return 30", ending().display());
    sandbox.record("-o t.reel", "sh", &["-c", &script]).fails_with("File too large");
    let launches = launches_in(&sandbox, "t.reel");
    assert!((1..30).contains(&launches), "{launches}");
    assert_partial(&sandbox, "t.reel", launches);
}

#[test]
fn each_program_of_a_script_that_launches_kernels_gets_a_trace() {
    let sandbox = Sandbox::new();
    let script = format!("cd /; for n in 0 1 0 3; do {} return $n; done", ending().display());
    sandbox.record("-o t.reel", "sh", &["-c", &script]).succeeds();
    assert_eq!(sandbox.files(), ["t.1.reel", "t.reel"]);
    assert_eq!(["t.reel", "t.1.reel"].map(|trace| launches_in(&sandbox, trace)), [1, 3]);
}

#[test]
fn many_copies_start_at_once_with_an_empty_cache() {
    let sandbox = Sandbox::new();
    let start = |copy| {
        let mut command = sandbox.command(&format!("record -o {copy}.reel --"));
        command.arg(ending()).env("XDG_CACHE_HOME", sandbox.path("ça che"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for child in [0, 1, 2, 3, 4, 5].map(start) {
        Ran::from(child.wait_with_output().unwrap()).succeeds();
    }
    assert!((1..6).all(|copy| sandbox.read(&format!("{copy}.reel")) == sandbox.read("0.reel")));
}

#[test]
fn a_home_that_cannot_be_written_is_no_obstacle() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("record --no-trace --");
    // Even root can make no folder under a file.
    command.arg(ending()).env_remove("XDG_CACHE_HOME").env("HOME", sandbox.write("home", ""));
    assert_eq!(Ran::from(&mut command).succeeds().stdout, "cudaSuccess\n");
}

#[test]
fn a_static_runtime_and_an_rpath_give_the_same_trace_as_the_shared_runtime() {
    let sandbox = Sandbox::new();
    let rpath = format!("--disable-new-dtags,-rpath,{}", toolkit().nvcc().with_file_name("../lib").display());
    let builds = [&["-cudart", "shared"][..], &[], &["-cudart", "shared", "-Xlinker", &rpath]];
    let traces = builds.map(|flags| {
        let ran = sandbox.record("-o t.reel", program_with("bench/saxpy", flags), &["1"]);
        assert_eq!(ran.matches("bench/expected/saxpy.1.txt").stderr.lines().count(), 1);
        sandbox.run("inspect t.reel --json -").json()["launches"].clone()
    });
    assert!(traces[1] == traces[0] && traces[2] == traces[0]);
}

#[test]
fn a_library_with_a_static_runtime_can_be_loaded_later() {
    let plugin = program_with("process/plugin", &["-shared", "-Xcompiler", "-fPIC"]);
    let script = format!("import ctypes; print(ctypes.CDLL({plugin:?}).square_on_device(12))");
    assert_eq!(Sandbox::new().record("", "python3", &["-c", &script]).succeeds().stdout, "144\n");
}

#[test]
fn a_program_that_cannot_be_recorded_is_told_what_to_change() {
    let sandbox = Sandbox::new();
    let precious = sandbox.trace("t.reel", 1, 1).read("t.reel");
    for (flags, advice) in [
        (["-gencode", "arch=compute_75,code=sm_75"], "-gencode arch=compute_75,code=compute_75"),
        (["-Xlinker", "--strip-all"], "-cudart shared"),
    ] {
        let program = program_with("process/ending", &flags);
        sandbox.record("-o t.reel", &program, &[]).fails_with(advice);
        Ran::from(sandbox.command("doctor").arg(&program)).fails_with(advice);
    }
    assert_eq!((sandbox.files(), sandbox.read("t.reel")), (vec!["t.reel".into()], precious));
}

#[test]
fn doctor_describes_the_machine_and_a_program() {
    let sandbox = Sandbox::new();
    let report = Ran::from(sandbox.command("doctor").arg(ending())).succeeds().stdout;
    for fact in ["AVX2", "nvcc      CUDA 1", "shared runtime", "kernels   1", "can be recorded"] {
        assert!(report.contains(fact), "{report}");
    }
    sandbox.run("doctor true").fails_with("no CUDA call");
    sandbox.write("notes", "text");
    sandbox.run("doctor notes").fails_with("no x86-64 Linux program");
}

#[test]
fn source_is_compiled_and_both_phases_run() {
    let sandbox = Sandbox::new();
    fs::copy(repository("tests/programs/process/ending.cu"), sandbox.path("mon café.cu")).unwrap();
    let ran = sandbox.run("run --launches 1 --json - -- 'mon café.cu' return 3");
    assert!(ran.stderr.contains("cudaSuccess"), "{}", ran.stderr);
    let result = ran.json();
    assert_eq!(
        (result["launches"].as_array().unwrap().len(), &result["launches"][0]["index"]),
        (1, &1.into())
    );
    assert_eq!(sandbox.files(), ["mon café.cu"]);
}

#[test]
fn without_a_compiler_source_gets_the_command_that_installs_one() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", "int main() {}");
    let mut command = sandbox.command("record -- a.cu");
    Ran::from(command.env_clear().env("PATH", "/nowhere")).fails_with("pip install 'nvidia-cuda-nvcc");
}

#[test]
fn the_demo_needs_no_toolkit_and_shows_that_tiles_pay() {
    let sandbox = Sandbox::new();
    let ran =
        Ran::from(sandbox.command("demo -o demo.reel --json r.json").env("PATH", "/nowhere")).succeeds();
    assert_eq!(ran.stdout.matches("matrix is correct").count(), 2);
    let result: serde_json::Value = serde_json::from_slice(&sandbox.read("r.json")).unwrap();
    let [direct, tiled] = [0, 1].map(|launch| result["launches"][launch]["cycles"].as_u64().unwrap());
    assert!(direct > 2 * tiled, "{direct} and {tiled} cycles");
    sandbox.run("verify demo.reel").succeeds();
}
