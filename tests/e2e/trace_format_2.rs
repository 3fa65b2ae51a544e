//! `tests/fixtures/0.2/waits.reel` keeps opening. If one of these fails, fix the code and not the file.

use serde_json::Value;

use crate::support::{Sandbox, repository};

fn with_fixture() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("waits.reel", std::fs::read(repository("tests/fixtures/0.2/waits.reel")).unwrap());
    sandbox
}

fn of_launches(report: &Value, field: &str) -> Vec<u64> {
    report["launches"].as_array().unwrap().iter().map(|launch| launch[field].as_u64().unwrap()).collect()
}

#[test]
fn it_opens_with_its_steps_and_waits() {
    let sandbox = with_fixture();
    sandbox.run("verify waits.reel").succeeds();
    let report = sandbox.run("inspect waits.reel --json -").json();
    assert_eq!(of_launches(&report, "warp_instructions"), [220, 120, 262]);
    assert_eq!(of_launches(&report, "sync_points"), [59, 16, 12]);
    let listing = sandbox.run("inspect waits.reel --warp 0:7:0").succeeds().stdout;
    assert!(listing.contains("[waits for signal 7 of gate 0 of the grid]"), "{listing}");
    sandbox.run("export waits.reel -o text").succeeds();
}

/// Twenty blocks sleep in turn for a microsecond, which is 700 cycles, and each hand-over is a trip to the L2.
#[test]
fn its_waits_take_their_time_also_in_a_slice() {
    let sandbox = with_fixture();
    let cycles = |trace| of_launches(&sandbox.run(&format!("replay {trace} --json -")).json(), "cycles");
    let whole = cycles("waits.reel");
    assert!((20 * (700 + 120)..20 * (700 + 400)).contains(&whole[0]), "{whole:?}");
    sandbox.run("slice waits.reel --launches 0-2 -o slice.reel").succeeds();
    assert_eq!(cycles("slice.reel"), whole);
}
