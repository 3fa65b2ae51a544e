//! Triton's programs, which run `ptxas` and load its cubins.

use crate::support::{Ran, Sandbox, repository};

fn record(sandbox: &Sandbox, name: &str, variables: &[(&str, &str)]) {
    let python = std::env::var("WARPREEL_PYTHON").expect("`tests/run --system` installs Triton");
    let mut command = sandbox.command("record --config h100 -o t.reel --");
    command.arg(python).arg("-B").arg(repository(&format!("tests/programs/triton/{name}.py")));
    Ran::from(command.envs(variables.iter().copied())).matches(&format!("triton/expected/{name}.1.txt"));
    sandbox.run("verify t.reel").succeeds();
}

#[test]
fn each_program_gives_the_output_of_an_h100() {
    for name in ["vector", "softmax", "layer_norm", "matmul", "matmul_descriptors", "attention"] {
        record(&Sandbox::new(), name, &[]);
    }
}

#[test]
fn without_line_information_a_cubin_still_holds_its_ptx_and_stays_out_of_the_gpus_cache() {
    let sandbox = Sandbox::new();
    record(&sandbox, "vector", &[("TRITON_DISABLE_LINE_INFO", "1"), ("TRITON_CACHE_DIR", "cache")]);
    let cached: Vec<_> =
        sandbox.path("cache").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(cached, ["warpreel"]);
}
