//! A researcher's controls over a recording, and programs whose kernels go wrong.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use warpreel_formats::trace::{RegisterSource, Trace};

use crate::support::{Ran, Sandbox, program, toolkit};

fn trouble() -> PathBuf {
    program("runtime/trouble")
}

/// A sandbox whose folder `ptx` holds the program's PTX with one edit.
fn edited(from: &str, to: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.record("--no-trace --dump-ptx ptx", trouble(), &["none"]).succeeds();
    let files: Vec<_> =
        fs::read_dir(sandbox.path("ptx")).unwrap().map(|entry| entry.unwrap().path()).collect();
    let text = fs::read_to_string(&files[0]).unwrap();
    assert!(files.len() == 1 && text.contains(from));
    fs::write(&files[0], text.replace(from, to)).unwrap();
    sandbox
}

fn register_source(sandbox: &Sandbox) -> RegisterSource {
    let trace = Trace::open(sandbox.path("t.reel")).unwrap();
    trace.kernel(trace.launches().next().unwrap().unwrap().launch.kernel).register_source
}

#[test]
fn edited_ptx_runs_in_place_of_the_programs_with_its_own_register_count() {
    let sandbox = edited("4242", "17");
    assert!(sandbox.record("-o t.reel", trouble(), &["none"]).succeeds().stdout.contains("answer: 4242"));
    assert_eq!(register_source(&sandbox), RegisterSource::Cubin);
    let mut command = sandbox.command("record -o t.reel --ptx ptx --");
    command.arg(trouble()).arg("none").env("CUDA_HOME", toolkit().nvcc().with_file_name(".."));
    assert!(Ran::from(&mut command).succeeds().stdout.contains("answer: 17"));
    assert_eq!(register_source(&sandbox), RegisterSource::Ptxas);
    sandbox
        .record("--no-trace --ptx ptx", program("runtime/history"), &[])
        .fails_with("--dump-ptx from this same build");
}

#[test]
fn a_kernel_that_we_cannot_run_stops_only_the_program_that_launches_it() {
    let sandbox = edited("bar.sync 2", "frobnicate.sync 2");
    sandbox.record("-o t.reel --ptx ptx", trouble(), &["none"]).succeeds();
    let good = sandbox.read("t.reel");
    let ran = sandbox.record("-o t.reel --ptx ptx", trouble(), &["barrier"]).fails_with("frobnicate");
    assert!(ran.stdout.contains("cudaErrorNotSupported") && ran.stderr.contains("kernel stuck"));
    assert_eq!(sandbox.read("t.reel"), good);
}

#[test]
fn ptx_that_does_not_parse_shows_its_line() {
    edited("4242;", "4242 (;").record("--no-trace --ptx ptx", trouble(), &["none"]).fails_with("4242 (;");
}

#[test]
fn a_name_that_the_ptx_lacks_lists_the_kernels() {
    let ran = edited("answer", "renamed")
        .record("--no-trace --ptx ptx", trouble(), &["none"])
        .fails_with("lacks the kernel answer");
    assert!(ran.stdout.contains("cudaErrorInvalidDeviceFunction") && ran.stderr.contains("\n  renamed"));
}

#[test]
fn an_unregistered_pointer_lists_the_kernels() {
    let ran = Sandbox::new().record("--no-trace", trouble(), &["pointer"]).succeeds();
    assert!(ran.stdout.contains("cudaErrorInvalidDeviceFunction") && ran.stderr.contains("\n  answer"));
}

#[test]
fn a_barrier_that_cannot_complete_names_the_warps_and_what_they_wait_for() {
    let ran = Sandbox::new().record("--no-trace", trouble(), &["barrier"]).fails_with("kernel");
    for part in ["warp 0", "barrier 1", "warp 1", "barrier 2"] {
        assert!(ran.stderr.contains(part), "{}", ran.stderr);
    }
}

#[test]
fn a_capability_limit_below_all_ptx_names_both() {
    let ran = Sandbox::new().record("--no-trace --max-capability 52", trouble(), &["none"]);
    ran.fails_with("compute_75, beyond --max-capability 52");
}

#[test]
fn the_cap_ends_an_endless_kernel_with_a_valid_trace_and_shows_its_warps() {
    let sandbox = Sandbox::new();
    let ran = sandbox.record("-o t.reel --max-instructions 5000", trouble(), &["endless"]).succeeds();
    assert!(ran.stderr.contains("launch 1") && ran.stderr.contains("warp 1"), "{}", ran.stderr);
    sandbox.run("verify t.reel").succeeds();
    assert_eq!(sandbox.run("replay t.reel --json -").json()["total"]["warp_instructions"], 5000);
}

#[test]
fn an_interrupt_shows_the_warps_of_an_endless_kernel_and_keeps_the_finished_launches() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("record -o t.reel --");
    let mut child =
        command.arg(trouble()).arg("endless").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(child.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "running"));
    // A shell that starts the tests in the background makes them ignore SIGINT, which SIGTERM stands in for.
    Ran::from(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())])).succeeds();

    let ran = Ran::from(child.wait_with_output().unwrap()).fails_with("interrupted in launch 1");
    assert!(ran.stderr.contains("warp 1") && ran.stderr.contains("line "), "{}", ran.stderr);
    sandbox.run("verify t.reel").fails_with("1 finished launch");
}

#[test]
fn a_program_that_ends_while_a_kernel_waits_for_it_leaves_no_whole_trace() {
    let sandbox = Sandbox::new();
    sandbox.record("-o t.reel", trouble(), &["abandoned"]).fails_with("was still waiting");
    sandbox.run("verify t.reel").fails_with("was still waiting");
}

#[test]
fn blocking_launches_return_their_own_fault() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("record --no-trace --");
    let ran =
        Ran::from(command.arg(program("features/fault_illegal_address")).env("CUDA_LAUNCH_BLOCKING", "1"));
    assert_eq!(ran.stdout.lines().nth(1), Some("cudaGetLastError() -> cudaErrorIllegalAddress"));
}
