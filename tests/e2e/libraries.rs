//! Our cuBLAS and NVML, and what becomes of NVIDIA's closed libraries.

use std::process::Command;

use crate::support::{Ran, Sandbox, program, toolkit};

fn cublas(options: &str, part: &str) -> Ran {
    Sandbox::new().record(&format!("--no-trace {options}"), program("libraries/cublas"), &[part])
}

#[test]
fn products_of_every_type_shape_and_tile_are_exact() {
    for part in ["gemm", "tiles", "epilogues", "level2"] {
        for options in ["", "--config h100"] {
            assert_eq!(cublas(options, part).succeeds().stdout, "PASS\n", "{part} {options}");
        }
    }
    for older in ["7.0", "7.5"] {
        assert_eq!(cublas(&format!("--set device.capability={older}"), "tiles").succeeds().stdout, "PASS\n");
    }
}

#[test]
fn the_device_chooses_the_kernels_and_the_result_marks_them_as_ours() {
    let devices = [
        ("--config h100", ["f16_wgmma", "tf32_wgmma", "f32_simt"]),
        ("", ["f16_mma", "tf32_mma", "f32_simt"]),
        ("--set device.capability=7.0", ["f16_mma", "f32_simt", "f32_simt"]),
    ];
    for (design, methods) in devices {
        let sandbox = Sandbox::new();
        sandbox.record(&format!("{design} -o t.reel"), program("libraries/cublas"), &["layer"]).succeeds();
        let result = sandbox.run(&format!("replay t.reel {design} --json -")).json();
        let launches = result["launches"].as_array().unwrap();
        assert_eq!(launches.len(), 2 * methods.len());
        for (launch, method) in launches.iter().zip(methods.iter().cycle()) {
            assert!(launch["kernel"].to_string().contains(&format!("warpreel_gemm_{method}_")), "{launch}");
            assert_eq!(launch["library"], "cuBLAS");
        }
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
    // Like real functions, these must be longer than the jump that the shim writes into them.
    const LONG: &str = "-fpatchable-function-entry=16";
    let source: String =
        functions.iter().map(|function| format!("int {function}() {{ return 99; }}\n")).collect();
    sandbox.write("versions.map", format!("{name} {{ global: *; }};"));
    cc(
        sandbox,
        &source,
        &format!("{LONG} -shared -fPIC -o {name} -Wl,-soname,{name},--version-script=versions.map"),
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

#[test]
fn a_cubin_that_is_assembled_under_record_is_real_and_runs() {
    let sandbox = Sandbox::new();
    sandbox
        .write("k.ptx", ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k()\n{\nret;\n}\n");
    let script = "import subprocess, sys\nfrom ctypes import *\n\
        subprocess.check_call([sys.argv[1], '-arch=sm_80', 'k.ptx', '-o', 'k.cubin'])\n\
        cuda, context, module, kernel = CDLL('libcuda.so.1'), c_void_p(), c_void_p(), c_void_p()\n\
        print(cuda.cuInit(0), cuda.cuCtxCreate_v2(byref(context), 0, 0))\n\
        print(cuda.cuModuleLoadData(byref(module), open('k.cubin', 'rb').read()))\n\
        print(cuda.cuModuleGetFunction(byref(kernel), module, b'k'))\n\
        print(cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, None, None), cuda.cuCtxSynchronize())";
    let ptxas = toolkit().nvcc().with_file_name("ptxas");
    let ran = sandbox.record("--no-trace", "python3", &["-c", script, ptxas.to_str().unwrap()]).succeeds();
    assert_eq!(ran.stdout, "0 0\n0\n0\n0 0\n");
    assert!(ran.stderr.contains("ran 1 kernel") && sandbox.read("k.cubin").starts_with(b"\x7fELF"));
}
