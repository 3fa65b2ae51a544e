//! Our cuBLAS and NVML, and what becomes of NVIDIA's closed libraries.

use std::process::Command;

use crate::support::{Ran, Sandbox, program};

fn cublas(options: &str, part: &str) -> Ran {
    Sandbox::new().record(&format!("--no-trace {options}"), program("libraries/cublas"), &[part])
}

#[test]
fn products_of_every_type_shape_and_tile_are_exact() {
    for part in ["gemm", "tiles", "epilogues", "level2"] {
        assert_eq!(cublas("", part).succeeds().stdout, "PASS\n", "{part}");
    }
}

#[test]
fn level_1_gives_what_nvidias_library_gives() {
    cublas("", "level1").matches("libraries/expected/cublas.level1.txt");
}

#[test]
fn a_wrong_argument_gets_nvidias_status_and_its_cause() {
    let ran = cublas("", "mistakes").matches("libraries/expected/cublas.mistakes.txt");
    for cause in [
        "cublasSgemm gives CUBLAS_STATUS_INVALID_VALUE: ldb is 23, and must be at least 24",
        "needs a BIAS_POINTER",
    ] {
        assert!(ran.stderr.contains(cause), "{}", ran.stderr);
    }
}

#[test]
fn a_call_that_we_lack_fails_the_recording_by_name() {
    let ran = cublas("", "missing")
        .fails_with("cublasStrsm gives CUBLAS_STATUS_NOT_SUPPORTED: warpreel's cuBLAS does not");
    assert_eq!(ran.stdout, "trsm: 15\nPASS\n");
}

/// Compiles C in the sandbox.
fn cc(sandbox: &Sandbox, source: &str, flags: &str) {
    let source = sandbox.write("source.c", source);
    Ran::from(Command::new("cc").current_dir(sandbox.path("")).arg(source).args(flags.split(' '))).succeeds();
}

/// Builds a stand-in for one of NVIDIA's libraries, whose functions return 99.
fn stand_in(sandbox: &Sandbox, name: &str, functions: &[&str]) {
    let source: String =
        functions.iter().map(|function| format!("int {function}() {{ return 99; }}\n")).collect();
    sandbox.write("versions.map", format!("{name} {{ global: *; }};"));
    cc(
        sandbox,
        &source,
        &format!("-O2 -shared -fPIC -o {name} -Wl,-soname,{name},--version-script=versions.map"),
    );
}

#[test]
fn ours_answers_however_a_program_finds_cublas() {
    for name in ["libcublas.so.12", "libcublas.so.13", "libcublasLt.so.12", "libcublasLt.so.13"] {
        let create = if name.contains("Lt") { "cublasLtCreate" } else { "cublasCreate_v2" };
        let sandbox = Sandbox::new();
        stand_in(&sandbox, name, &[create]);
        let linked =
            format!("int {create}(void**); int main() {{ void* handle; return {create}(&handle); }}");
        cc(&sandbox, &linked, &format!("-o by_name ./{name}"));
        cc(&sandbox, &linked, &format!("-o by_rpath ./{name} -Wl,--disable-new-dtags,-rpath,$ORIGIN"));
        let opened = format!(
            "#include <dlfcn.h>\nint main() {{ void* handle; \
             return ((int (*)(void**))dlsym(dlopen(\"./{name}\", RTLD_NOW), \"{create}\"))(&handle); }}"
        );
        cc(&sandbox, &opened, "-o by_path -ldl");
        for way in ["./by_name", "./by_rpath", "./by_path"] {
            let ran = sandbox.record("--no-trace", way, &[]).succeeds();
            assert!(!ran.stderr.contains("version"), "{}", ran.stderr);
        }
    }
}

#[test]
fn a_closed_library_loads_but_is_refused_when_its_work_begins() {
    let sandbox = Sandbox::new();
    stand_in(&sandbox, "libcufft.so.12", &["cufftGetVersion", "cufftPlan1d"]);
    let source = "#include <stdio.h>\nint cufftGetVersion(), cufftPlan1d();\n\
                  int main() { printf(\"%d %d\", cufftGetVersion(), cufftPlan1d()); }";
    cc(&sandbox, source, "-o app ./libcufft.so.12 -Wl,-rpath,$ORIGIN");
    assert_eq!(
        sandbox.record("--no-trace", "./app", &[]).fails_with("cuFFT cannot be recorded").stdout,
        "99 16"
    );
}

#[test]
fn nvml_describes_the_design() {
    let script = "from ctypes import *\n\
        nvml, device, count, clock = CDLL('libnvidia-ml.so.1'), c_void_p(), c_uint(), c_uint()\n\
        print(nvml.nvmlInit_v2(), nvml.nvmlDeviceGetCount_v2(byref(count)), count.value)\n\
        print([nvml.nvmlDeviceGetHandleByIndex_v2(index, byref(device)) for index in (0, 1)])\n\
        print(nvml.nvmlDeviceGetMaxClockInfo(device, 1, byref(clock)), clock.value)\n\
        print(nvml.nvmlDeviceGetPowerUsage(device, byref(clock)))";
    let ran = Sandbox::new().record("--no-trace --set clock.core=1234MHz", "python3", &["-c", script]);
    assert_eq!(ran.succeeds().stdout, "0 0 1\n[0, 2]\n0 1234\n3\n");
}
