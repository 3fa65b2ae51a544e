//! The device that a program sees is consistent, and the trace holds what the program asked of it.

use std::process::Command;

use warpreel_formats::trace::{Event, FailureKind, Trace, TransferKind};

use crate::support::{Ran, Sandbox, program, program_with, toolkit};

fn run(name: &str, options: &str, case: &str) -> (Ran, Trace) {
    let sandbox = Sandbox::new();
    let ran = sandbox.record(&format!("-o t.reel {options}"), program(name), &[case]);
    (ran, Trace::open(sandbox.path(&sandbox.files()[0])).unwrap())
}

fn device(options: &str, case: &str) -> String {
    run("runtime/device", options, case).0.succeeds().stdout
}

fn habit(case: &str) -> (String, Vec<Event>) {
    let (ran, trace) = run("runtime/habits", "", case);
    (ran.succeeds().stdout, trace.events().map(Result::unwrap).collect())
}

#[test]
fn the_design_sets_the_capability_and_the_limits_that_hold() {
    for (options, limits) in [
        ("", "8.0, 163 KiB a block, 65536 registers, 16 GiB"),
        ("--config h100", "9.0, 227 KiB a block, 65536 registers, 80 GiB"),
        ("--config gtx480", "8.0, 48 KiB a block, 32768 registers, 16 GiB"),
        ("--set device.capability=8.6", "8.6, 99 KiB a block, 65536 registers, 16 GiB"),
    ] {
        assert_eq!(device(options, "limits"), format!("{limits}\ncudaErrorInvalidValue\ncudaSuccess\n"));
    }
}

#[test]
fn a_launch_agrees_with_the_register_limit_that_is_reported() {
    let fits = "takes 1024: 1, fit: 1, at its limit: cudaSuccess, at 1024: cudaSuccess\n";
    let fails = "takes 1024: 0, fit: 0, at its limit: cudaSuccess, at 1024: cudaErrorLaunchOutOfResources\n";
    assert_eq!(["", "--config gtx480"].map(|options| device(options, "registers")), [fits, fails]);
}

#[test]
fn spills_and_register_caps_are_the_assemblers() {
    assert_eq!(device("", "capped"), "free capped ");
    let kernels = |flags: &[&str]| {
        let sandbox = Sandbox::new();
        sandbox.record("-o t.reel", program_with("runtime/device", flags), &["registers"]).succeeds();
        let trace = Trace::open(sandbox.path("t.reel")).unwrap();
        let usage = |name| {
            trace
                .kernels()
                .find(|kernel| kernel.name == name)
                .map(|kernel| (kernel.registers_per_thread, kernel.spills))
        };
        ["hungry", "squeezed"].map(|name| usage(name).unwrap())
    };
    let [(hungry, none), (squeezed, spills)] = kernels(&["-cudart", "shared"]);
    assert!(hungry > 48 && none.store_bytes == 0, "{hungry} {none:?}");
    // At least 32 of its 96 values do not fit.
    assert!(squeezed <= 64 && spills.store_bytes >= 128 && spills.load_bytes >= 128, "{squeezed} {spills:?}");

    // Without machine code, ptxas is asked. Launch bounds win over the option.
    let [(capped, _), assembled] =
        kernels(&["-maxrregcount=32", "-gencode", "arch=compute_75,code=compute_75"]);
    assert_eq!((capped, assembled), (32, (squeezed, spills)));
}

#[test]
fn the_host_never_sees_a_capability_older_than_the_ptx() {
    assert_eq!(device("", "early"), "load 0, major 9\n");
    assert_eq!(device("--config h100", "late"), "load 0, major 9\n");
    assert_eq!(run("runtime/device", "", "late").0.fails_with("--config h100").stdout, "load 209, major 8\n");
}

#[test]
fn a_reserved_range_is_no_memory_until_some_is_mapped() {
    assert_eq!(device("", "mappings"), "reserve 0, used 4 MiB, across 0, elsewhere 8, unmapped 1\n");
}

#[test]
fn a_fault_or_a_needed_call_fails_the_recording_and_its_trace_says_so() {
    for (case, message, kind) in [
        ("fault", "faulted", FailureKind::Fault),
        ("needed", "cudaIpcGetMemHandle", FailureKind::Unsupported),
    ] {
        let (ran, trace) = run("runtime/device", "", case);
        ran.fails_with(message);
        assert_eq!(trace.failure().map(|failure| failure.kind), Some(kind));
    }
    assert!(
        run("runtime/device", "", "optional")
            .0
            .succeeds()
            .stderr
            .contains("cuDeviceGetLuid is not supported")
    );
}

#[test]
fn a_program_that_reads_event_times_is_told_once() {
    assert_eq!(run("runtime/device", "", "times").0.stderr.matches("not the simulated times").count(), 1);
}

#[test]
fn the_trace_holds_the_managed_pages_that_the_host_touched() {
    let (output, events) = habit("managed");
    let (mut start, mut steps) = (0, Vec::new());
    for event in events {
        match event {
            Event::Allocate { address, .. } => start = address,
            Event::HostAccess { address, bytes } => {
                steps.push(format!("{}+{}", (address - start) >> 10, bytes >> 10))
            }
            Event::Launch(_) => steps.push("launch".into()),
            _ => {}
        }
    }
    assert_eq!((output.trim(), &*steps.join(" ")), ("1", "0+64 1024+64 launch launch launch 512+64 launch"));
}

#[test]
fn freed_addresses_are_used_again_where_a_gpu_could() {
    assert_eq!(habit("addresses").0, "on a page 1, again 1, same stream 1, other stream 0\n");
}

#[test]
fn a_query_finds_work_done_only_for_a_program_that_waits() {
    assert_eq!(habit("queries").0, "idle 0, busy 600, after a sleep 0\n");
}

#[test]
fn the_trace_holds_priorities_carve_outs_sources_and_the_ends_of_streams() {
    let facts = habit("wishes").1.into_iter().filter_map(|event| match event {
        Event::Launch(launch) => Some(format!("{} {:?}", launch.priority, launch.carveout)),
        Event::Transfer(copy) if copy.kind == TransferKind::OnDevice => {
            Some(format!("by {}", copy.address - copy.source?.address))
        }
        Event::StreamEnd(stream) => Some(format!("end {}", stream.0)),
        Event::PropertyQuery { key, .. } => Some(key),
        _ => None,
    });
    assert_eq!(facts.collect::<Vec<_>>(), ["-2 None", "0 Some(25)", "by 64", "end 2"]);
}

#[test]
fn doctor_names_a_kernel_that_cannot_run_and_a_library_without_ptx() {
    let sandbox = Sandbox::new();
    let unrunnable = program_with("process/unrunnable", &["-gencode", "arch=compute_75,code=compute_75"]);
    let refusal =
        Ran::from(sandbox.command("doctor").arg(unrunnable)).fails_with("1 of its kernels cannot run");
    assert!(refusal.stderr.contains("stranger") && !refusal.stderr.contains("fine"), "{}", refusal.stderr);

    let flags = ["-shared", "-Xcompiler", "-fPIC", "-gencode", "arch=compute_75,code=sm_75"];
    std::fs::copy(program_with("process/plugin", &flags), sandbox.path("libtorch_cuda.so")).unwrap();
    sandbox.write("main.c", "int square_on_device(int); int main() { return square_on_device(0); }");
    compile(&sandbox, "main.c -L. -ltorch_cuda -Wl,-rpath,$ORIGIN -o main");
    sandbox.run("doctor main").fails_with("conda-forge");
    sandbox.record("--no-trace", "./main", &[]).fails_with("conda-forge");
}

#[test]
fn each_runtime_in_a_process_has_its_own_version() {
    let sandbox = Sandbox::new();
    // It asks for the runtime of CUDA 11 by name, as a library of that time does.
    sandbox.write("runtime.c", "int cudaRuntimeGetVersion() { return 1; }");
    compile(&sandbox, "-shared runtime.c -Wl,-soname,libcudart.so.11.0 -o runtime.so");
    sandbox.write(
        "old.c",
        "int cudaRuntimeGetVersion(int *); int old() { int v; cudaRuntimeGetVersion(&v); return v; }",
    );
    compile(&sandbox, "-shared -fPIC old.c runtime.so -o old.so");
    let source = r#"#include <cstdio>
        #include <dlfcn.h>
        int main() {
            int old = ((int (*)())dlsym(dlopen("./old.so", RTLD_NOW), "old"))(), own;
            cudaRuntimeGetVersion(&own);
            printf("%d %d", old, own == CUDART_VERSION);
        }"#;
    toolkit()
        .compile(&[sandbox.write("main.cu", source)], &["-ldl".into()], 75, &sandbox.path("main"))
        .unwrap();
    assert_eq!(sandbox.record("--no-trace", "./main", &[]).stdout, "11080 1");
}

#[test]
fn a_program_that_is_linked_against_nvjitlink_reaches_it() {
    let sandbox = Sandbox::new();
    sandbox.write("versions", "libnvJitLink.so.13 { global: *; };");
    sandbox.write("linker.c", "int nvJitLinkVersion(int *major) { *major = 13; return 0; }");
    compile(
        &sandbox,
        "-shared linker.c -Wl,-soname,libnvJitLink.so.13,--version-script=versions -o libnvJitLink.so.13",
    );
    let source = r#"#include <dlfcn.h>
        #include <stdio.h>
        int nvJitLinkVersion(int *);
        int main() {
            int major = 0;
            nvJitLinkVersion(&major);
            printf("%d %d", major, !dlsym(dlopen("libnvJitLink.so.12", RTLD_NOW), "nvJitLinkVersion"));
        }"#;
    sandbox.write("main.c", source);
    compile(&sandbox, "main.c libnvJitLink.so.13 -ldl -Wl,-z,now -o main");
    let ran =
        Ran::from(sandbox.command("record --no-trace -- ./main").env("LD_LIBRARY_PATH", sandbox.path("")));
    assert_eq!(ran.stdout, "13 1", "{}", ran.stderr);
}

fn compile(sandbox: &Sandbox, arguments: &str) {
    Ran::from(Command::new("cc").args(arguments.split(' ')).current_dir(sandbox.path(""))).succeeds();
}
