//! Choosing launches by kernel and by region, and reading them in groups.

use serde_json::{Value, json};

use crate::support::{Sandbox, program};

fn field(list: &Value, name: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

#[test]
fn every_command_chooses_the_same_launches() {
    let (sandbox, regions) = (Sandbox::new(), program("process/regions"));
    sandbox.record("-o t.reel", &regions, &[]).succeeds();
    for (choice, expected) in [
        ("--region", json!([5, 6])),
        ("--region step", json!([1, 2, 3, 4])),
        ("--kernels 'ward$' --launches 2-", json!([2, 3, 4])),
        ("--region all --kernels 'set_up|<2>'", json!([0, 6])),
    ] {
        sandbox.record(&format!("-o recorded.reel {choice}"), &regions, &[]).succeeds();
        sandbox.run(&format!("slice t.reel -o sliced.reel {choice}")).succeeds();
        let (inspect, replay) = (format!("inspect t.reel {choice}"), format!("replay t.reel {choice}"));
        for command in ["inspect recorded.reel", "replay sliced.reel", &inspect, &replay] {
            assert_eq!(
                field(&sandbox.run(&format!("{command} --json -")).json()["launches"], "index"),
                expected,
                "{command}"
            );
        }
    }

    let result = sandbox.run("replay t.reel --json -").json();
    assert_eq!(field(&result["regions"], "name"), json!(["all", "step", "cudaProfilerStart"]));
    assert_eq!(field(&result["regions"], "launches"), json!([7, 4, 2]));
    let cycles = |at: usize| result["launches"][at]["cycles"].as_u64().unwrap();
    let set_up =
        result["kernels"].as_array().unwrap().iter().find(|it| it["name"] == result["launches"][0]["kernel"]);
    assert_eq!(set_up.unwrap()["cycles"], cycles(0) + cycles(7));

    sandbox.write("s.toml", "region = 'step'\nkernels = ['forward', 'set_up']");
    sandbox.run("sweep s.toml t.reel -o out").succeeds();
    assert_eq!(
        sandbox.rows("out/results.csv")[0]["warp_instructions"],
        (2 * result["launches"][1]["warp_instructions"].as_u64().unwrap()).to_string()
    );
    for command in ["replay t.reel", "sweep t.reel -o none"] {
        sandbox.run(&format!("{command} --region steps")).fails_with("`all`, `cudaProfilerStart`, `step`");
        sandbox
            .run(&format!("{command} --kernels sideways"))
            .fails_with("`backward`, `forward`, `profiled<1>`");
    }
    sandbox
        .record("-o none.reel --region steps", &regions, &[])
        .fails_with("`all`, `cudaProfilerStart`, `step`");
    sandbox.record("-o none.reel --kernels sideways", &regions, &[]).fails_with("`backward`, `forward`");
}

#[test]
fn a_program_can_be_stopped_once_it_has_given_what_was_chosen() {
    let (sandbox, regions) = (Sandbox::new(), program("process/regions"));
    for (choice, expected) in [("--region step", json!([1, 2])), ("--launches 0,3", json!([0, 3]))] {
        assert_eq!(
            sandbox.record(&format!("-o t.reel --stop-early {choice}"), &regions, &[]).succeeds().stdout,
            ""
        );
        let result = sandbox.run("replay t.reel --json -").json();
        assert_eq!((field(&result["launches"], "index"), &result["status"]), (expected, &json!("complete")));
    }
    sandbox.record("--stop-early --kernels forward", &regions, &[]).fails_with("needs a last launch");
    let ran = sandbox.run(&format!("run --max-instructions 3 --json - -- {}", regions.display()));
    assert!(!ran.stderr.contains("ended"));
    assert_eq!(ran.json()["status"], "capped");
}
