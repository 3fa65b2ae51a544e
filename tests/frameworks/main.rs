//! Unmodified PyTorch and JAX scripts, each of which checks itself against the CPU. `tests/run --frameworks` runs them.

#[path = "../support/mod.rs"]
mod support;

use support::{Ran, Sandbox, repository};

const TORCH: &str = "WARPREEL_TORCH_PYTHON";
const JAX: &str = "WARPREEL_JAX_PYTHON";

fn record(sandbox: &Sandbox, python: &str, script: &str, arguments: &[&str]) -> Ran {
    let python = std::env::var(python).expect("`tests/run --frameworks` installs the frameworks");
    let mut command = sandbox.command("record --config h100 -o t.reel --");
    // As when its environment is activated.
    let folder = std::path::Path::new(&python).parent().unwrap().display();
    command.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    command.arg(python).arg(repository("tests/frameworks").join(script)).args(arguments);
    // warpreel's cache goes under `target/`, and models stay where they would be.
    let models = std::env::home_dir().unwrap().join(".cache/huggingface");
    Ran::from(command.env("HF_HOME", std::env::var_os("HF_HOME").unwrap_or(models.into())))
}

/// The script passes, and its trace is whole and has a kernel with `kernel` in its name.
fn check(python: &str, script: &str, arguments: &[&str], kernel: &str) {
    let sandbox = Sandbox::new();
    assert!(record(&sandbox, python, script, arguments).succeeds().stdout.ends_with("PASS\n"));
    sandbox.run("verify t.reel").succeeds();
    let listing = sandbox.run("inspect t.reel --json -").json().to_string();
    assert!(listing.contains(kernel), "{script} launched no {kernel}");
}

#[test]
fn distilgpt2_generates_the_tokens_of_the_cpu() {
    check(TORCH, "generate.py", &[], "warpreel_gemm_f32_skinny");
}

#[test]
fn a_transformer_trains_in_fp32_and_bf16() {
    check(TORCH, "train.py", &[], "warpreel_gemm_bf16_wgmma");
}

#[test]
fn torch_compile_runs_its_fused_kernels() {
    check(TORCH, "compiled.py", &[], "triton_");
}

#[test]
fn cudnn_is_refused_with_a_switch_that_works() {
    record(&Sandbox::new(), TORCH, "convolve.py", &[]).fails_with("torch.backends.cudnn.enabled = False");
    check(TORCH, "convolve.py", &["plain"], "im2col");
}

#[test]
fn jax_finds_the_gpu_and_runs_a_jit() {
    check(JAX, "jitted.py", &[], "fusion");
}
