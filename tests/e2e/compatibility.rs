//! The driver API, the old runtime, and the names that NVIDIA's libraries export.

use std::collections::BTreeSet;

use crate::support::{Ran, Sandbox, program, toolkit};

/// Records a program, compares its output with a real GPU's, and replays its trace.
fn check(folder: &str, name: &str) {
    let sandbox = Sandbox::new();
    let ran = sandbox.record("-o t.reel", program(&format!("{folder}/{name}")), &[]);
    ran.matches(&format!("{folder}/expected/{name}.txt"));
    assert!(sandbox.run("replay t.reel --json -").json()["total"]["cycles"].as_u64().unwrap() > 0);
}

#[test]
fn driver_programs_match_a_gpu() {
    for name in ["contexts", "memory", "modules"] {
        check("driver", name);
    }
}

#[test]
fn old_launches_and_old_ptx_match_a_gpu() {
    for name in ["launch_record", "launch_wrapper", "old_ptx"] {
        check("legacy", name);
    }
}

#[test]
fn texture_references_and_names_as_symbols_match_a_gpu() {
    for name in ["texture_array", "texture_linear", "symbols_by_name"] {
        check("legacy", name);
    }
}

#[test]
fn the_capability_limit_chooses_among_profiles() {
    let ran = Sandbox::new().record("--no-trace --max-capability 12", program("legacy/launch_record"), &[]);
    assert!(ran.succeeds().stdout.starts_with("profile: compute_10\n"));
}

fn python(script: &str, arguments: &[&str]) -> Ran {
    Sandbox::new().record("--no-trace", "python3", &[&["-c", script], arguments].concat()).succeeds()
}

#[test]
fn every_function_of_the_toolkit_resolves() {
    let root = toolkit().nvcc().with_file_name("..");
    let headers = ["include", "targets/x86_64-linux/include"].map(|folder| root.join(folder));
    let headers = headers.iter().find(|folder| folder.join("cuda.h").exists()).unwrap();
    let mut names = BTreeSet::new();
    for (header, marker) in
        [("cuda.h", "CUresult CUDAAPI "), ("cuda_runtime_api.h", "cudaError_t CUDARTAPI ")]
    {
        let text = std::fs::read_to_string(headers.join(header)).unwrap();
        let declared = text.lines().filter(|line| !line.contains("inline"));
        names.extend(
            declared.filter_map(|line| Some(line.split_once(marker)?.1.split_once('(')?.0.trim().to_owned())),
        );
    }
    assert!(names.len() > 700, "{}", names.len());
    let script = "import ctypes, sys; shim = ctypes.CDLL('libcuda.so.1'); \
                  print(*[name for name in sys.argv[1:] if not hasattr(shim, name)])";
    assert_eq!(python(script, &names.iter().map(String::as_str).collect::<Vec<_>>()).stdout, "\n");
}

#[test]
fn a_function_that_we_lack_says_so_once() {
    let script = "import ctypes; runtime = ctypes.CDLL('libcudart.so.12'); \
                  print(runtime.cudaIpcGetMemHandle(), runtime.cudaIpcGetMemHandle(), runtime.cudaGetLastError())";
    let ran = Sandbox::new().record("--no-trace", "python3", &["-c", script]).fails_with("failed");
    assert_eq!(ran.stdout, "801 801 801\n");
    assert_eq!(ran.stderr.matches("cudaIpcGetMemHandle is not supported").count(), 1);
}

#[test]
fn a_program_of_cuda_9_gets_the_error_numbers_of_its_day() {
    let sandbox = Sandbox::new();
    sandbox.write("old.cpp", r#"extern "C" int cudaSetDevice(int); int main() { return cudaSetDevice(5); }"#);
    sandbox.write("stub.cpp", r#"extern "C" int cudaSetDevice(int) { return 0; }"#);
    sandbox.write("versions", "libcudart.so.9.2 { cudaSetDevice; };");
    let build = "c++ -shared -fPIC stub.cpp -Wl,-soname,libcudart.so.9.2,--version-script=versions -o stub.so \
                 && c++ old.cpp stub.so -o old";
    Ran::from(std::process::Command::new("sh").args(["-c", build]).current_dir(sandbox.path(""))).succeeds();
    let ran = sandbox.record("--no-trace", "./old", &[]);
    assert_eq!(ran.status, Some(10), "{ran:?}");
    assert!(!ran.stderr.contains("version"), "{}", ran.stderr);
}
