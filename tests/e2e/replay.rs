//! `replay`, `compare` and `config`.

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;

use crate::support::{Ran, Sandbox, repository};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.trace("t.reel", 40, 20);
    sandbox
}

#[test]
fn a_result_has_the_contracts_fields_and_the_same_bytes_on_any_thread_count() {
    let sandbox = sandbox();
    let ran = |threads| sandbox.run(&format!("replay t.reel --set sm.count=4 --json - --threads {threads}"));
    let result = ran(1).json();
    assert_eq!((&result["schema"], &result["version"]), (&1.into(), &env!("CARGO_PKG_VERSION").into()));
    assert_eq!(result["config"]["sm"]["count"], 4);
    assert_eq!(result["launches"][1]["index"], 1);
    assert_eq!(result["launches"][1]["kernel"], "t.reel");
    assert_eq!(result["launches"][1]["warp_instructions"], 40 * 41);
    assert_eq!(result["total"]["thread_instructions"], 2 * 40 * 41 * 32);
    let cycles = |of: &Value| of["cycles"].as_u64().unwrap();
    assert_eq!(cycles(&result["total"]), cycles(&result["launches"][0]) + cycles(&result["launches"][1]));
    assert!(ran(2).stdout == ran(1).stdout && ran(8).stdout == ran(1).stdout);
}

#[test]
fn the_profile_adds_up_to_the_result_and_names_source_lines() {
    let sandbox = sandbox();
    let summary = sandbox.run("replay t.reel --profile --json r.json").succeeds().stdout;
    assert!(summary.contains("made_up.cu:4") && summary.contains("10: ld.global.u32"), "{summary}");
    let result: Value = serde_json::from_slice(&sandbox.read("r.json")).unwrap();
    let lines = result["profile"].as_array().unwrap();
    for name in lines[0]["statistics"].as_object().unwrap().keys() {
        let sum: u64 = lines.iter().map(|line| line["statistics"][name].as_u64().unwrap()).sum();
        assert_eq!(result["total"]["statistics"][name], sum, "{name}");
    }
    assert_eq!(sandbox.run("replay t.reel --json -").json()["total"], result["total"]);
}

#[test]
fn bad_input_leaves_an_earlier_result_alone() {
    let sandbox = sandbox();
    sandbox.run("replay t.reel --launches 0 --json r.json").succeeds();
    let precious = sandbox.read("r.json");
    sandbox.write("cut.reel", &sandbox.read("t.reel")[..10]);
    sandbox.write("typo.toml", "[sm]\nshceduler = \"gto\"\n");
    for (arguments, cause) in [
        ("gone.reel", "gone.reel"),
        ("cut.reel", "cut.reel"),
        ("t.reel --config typo.toml", "did you mean `sm.scheduler`"),
        ("t.reel --set sm.scheduler=fastest", "gto, lrr"),
        ("t.reel --set mechanisms=ccsw", "did you mean `ccws`"),
        ("t.reel --set l1.size=1000", "multiple of 512"),
        ("t.reel --set sm.registers=128", "registers"),
        ("t.reel --launches 7", "launch"),
    ] {
        sandbox.run(&format!("replay {arguments} --json r.json")).fails_with(cause);
    }
    assert_eq!(sandbox.read("r.json"), precious);
    sandbox.run("replay t.reel --json t.reel").fails_with("both an input and the output");
    sandbox.run("replay t.reel --json no/folder.json").fails_with("cannot write");
}

#[test]
fn a_capped_result_is_valid_and_a_partial_one_spares_a_whole_one() {
    let sandbox = sandbox();
    assert_eq!(sandbox.run("replay t.reel --max-instructions 500 --json -").json()["status"], "capped");
    sandbox.run("replay t.reel --json r.json").succeeds();
    let whole = sandbox.read("r.json");
    let ran = sandbox.run("replay t.reel --max-cycles 1000 --json r.json").fails_with("r.partial.json");
    assert!(ran.stdout.contains("PARTIAL"));
    assert_eq!(sandbox.read("r.json"), whole);
    let partial: Value = serde_json::from_slice(&sandbox.read("r.partial.json")).unwrap();
    assert_eq!((&partial["status"], &partial["total"]["cycles"]), (&"partial".into(), &1000.into()));
}

#[test]
fn ctrl_c_gives_the_statistics_so_far() {
    let sandbox = Sandbox::new();
    sandbox.trace("long.reel", 8, 200_000);
    let child = sandbox
        .command("replay long.reel --json -")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // Bit 1 of the mask of caught signals is SIGINT.
    let catches = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        u64::from_str_radix(status.split("SigCgt:").nth(1).unwrap().split_whitespace().next().unwrap(), 16)
            .unwrap()
            & 2
            != 0
    };
    while !catches() {
        std::thread::sleep(Duration::from_millis(1));
    }
    // SAFETY: `kill` takes no pointer, and the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!(ran.status, Some(130), "{}", ran.stderr);
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["status"], "partial");
}

#[test]
fn an_imported_configs_warnings_reach_the_result() {
    let sandbox = sandbox();
    let file = |name| std::fs::read_to_string(repository("timing/tests/gpgpusim").join(name)).unwrap();
    sandbox.write("crossbar.icnt", file("crossbar.icnt"));
    sandbox.write(
        "gpgpusim.config",
        file("gpgpusim.config") + "-gpgpu_scheduler two_level_active:4:0:1 -gpgpu_l1_banks 4",
    );
    let ran = sandbox.run("replay t.reel --config gpgpusim.config --json -");
    assert!(ran.stderr.contains("`-gpgpu_l1_banks 4` is not modelled"));
    let result = ran.json();
    assert!(result["warnings"][0].as_str().unwrap().contains("-gpgpu_l1_banks"));
    assert_eq!(result["config"]["two_level"]["active_warps"], 4);

    sandbox.write("ours.toml", sandbox.run("config show gpgpusim.config").succeeds().stdout);
    assert_eq!(sandbox.run("replay t.reel --config ours.toml --json -").json()["total"], result["total"]);
}

#[test]
fn every_preset_replays_with_its_own_quirks_and_survives_being_written() {
    let sandbox = sandbox();
    let list = sandbox.run("config list").succeeds().stdout;
    let peers = ["gtx480-gpgpusim", "gtx480-3.2", "tesla-c2050"];
    for preset in ["gtx480", "gtx480-48k-l1", "gtx480-card"].into_iter().chain(peers) {
        assert!(list.contains(preset));
        let result = sandbox.run(&format!("replay t.reel --config {preset} --json -")).json();
        assert_eq!((&result["status"], &result["warnings"]), (&"complete".into(), &Value::Array(Vec::new())));
        assert!(
            result["config"]["compat"]
                .as_object()
                .unwrap()
                .values()
                .all(|switch| switch == peers.contains(&preset))
        );
        sandbox.write("shown.toml", sandbox.run(&format!("config show {preset}")).succeeds().stdout);
        assert!(sandbox.run("replay t.reel --config shown.toml --json -").json() == result, "{preset}");
    }
}

#[test]
fn the_gtx480_file_lists_every_key_as_declared() {
    let shown = Sandbox::new().run("config show").succeeds().stdout;
    let file = std::fs::read_to_string(repository("configs/gtx480.toml")).unwrap();
    let defaults = warpreel::timing::design::schema().to_toml(&Default::default());
    let keys = |text: &str| {
        text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(
        keys(&file),
        keys(&defaults),
        "copy the built-in tables of `warpreel config show` to configs/gtx480.toml"
    );
    let stale: Vec<_> = file.lines().skip(1).filter(|line| !shown.contains(line)).collect();
    assert_eq!(stale, Vec::<&str>::new());
}

#[test]
fn compare_shows_the_keys_that_differ_and_what_moved() {
    let sandbox = sandbox();
    sandbox.run("replay t.reel --json a.json").succeeds();
    sandbox.run("replay t.reel --set clock.dram=231MHz --json b.json").succeeds();
    let text = sandbox.run("compare a.json b.json").succeeds().stdout;
    let line = |start| {
        text.lines().find(|line| line.starts_with(start)).unwrap().split_whitespace().collect::<Vec<_>>()
    };
    assert_eq!(line("clock.dram"), ["clock.dram", "924MHz", "231MHz"]);
    assert!(line("cycles")[3].starts_with('+') && line("Speed-up")[5].starts_with("0."), "{text}");
    assert!(!text.contains("sm.count"));

    sandbox.write("new.json", r#"{"schema": 2}"#);
    sandbox.run("compare a.json new.json").fails_with("result schema 2");
    sandbox.run("compare a.json t.reel").fails_with("is not a result");
}

#[test]
fn compare_divides_times_and_only_those_of_equal_work() {
    let sandbox = sandbox();
    let doubled = "--set clock.core=1400MHz --set clock.crossbar=1400MHz --set clock.l2=1400MHz --set clock.dram=1848MHz";
    sandbox.run("replay t.reel --json a.json").succeeds();
    sandbox.run(&format!("replay t.reel {doubled} --json b.json")).succeeds();
    assert!(sandbox.run("compare a.json b.json").succeeds().stdout.ends_with("B over A: 2.000\n"));
    for part in ["--max-cycles 100", "--max-instructions 100", "--launches 0"] {
        sandbox.run(&format!("replay t.reel {part} --json b.json --force"));
        assert!(!sandbox.run("compare a.json b.json").fails_with("no speed-up").stdout.contains("Speed-up"));
    }
}

#[test]
fn like_repeats_a_result_to_the_byte() {
    let sandbox = sandbox();
    let design = "--config tesla-c2050 --set mechanisms=ccws+throttle --set copy.bandwidth=100B/s";
    let options = "--launches 1 --kernels reel --warm-up 1 --cold --max-instructions 900 --max-cycles 9000000 --profile --per-unit";
    sandbox.run(&format!("replay t.reel {design} {options} --json r.json")).succeeds();
    let again = sandbox.run("replay t.reel --like r.json --json -").succeeds();
    assert!(again.stdout.as_bytes() == sandbox.read("r.json") && !again.stderr.contains("another"));

    let changed = sandbox.run("replay t.reel --like r.json --set sm.count=3 --launches 0 --json -").json();
    assert_eq!((&changed["config"]["sm"]["count"], &changed["launches"][0]["index"]), (&3.into(), &0.into()));
    assert_eq!(changed["options"]["max_instructions"], 900);

    let mut old: Value = serde_json::from_slice(&sandbox.read("r.json")).unwrap();
    old.as_object_mut().unwrap().retain(|field, _| field != "options" && field != "build");
    sandbox.write("old.json", old.to_string());
    sandbox.run("replay t.reel --like old.json").fails_with("too old to state the options");
}
