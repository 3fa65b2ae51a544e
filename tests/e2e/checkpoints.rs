//! A resumed run prints and records what an uninterrupted one does, or is refused.

use warpreel_formats::trace::{Event, Trace};

use crate::support::{Sandbox, program, repository};

/// Saves at each place, and holds both that run and the resumed one against a plain run.
fn check(name: &str, places: &[(u64, u64)]) {
    let (sandbox, program) = (Sandbox::new(), program(name));
    let plain = sandbox.record("-o plain.reel", &program, &[]).succeeds();
    for &(launch, instructions) in places {
        let saved = sandbox.record(
            &format!("-o saved.reel --checkpoint c.ckpt --at {launch}:{instructions}"),
            &program,
            &[],
        );
        assert_eq!(saved.succeeds().stdout, plain.stdout);
        assert!(
            sandbox.read("saved.reel") == sandbox.read("plain.reel"),
            "saving at {launch}:{instructions} changed the trace"
        );

        let resumed = sandbox.record("-o resumed.reel --resume c.ckpt", &program, &[]).succeeds();
        assert_eq!(resumed.stdout, plain.stdout, "resumed at {launch}:{instructions}");
        // A launch whose start is missing makes the result partial.
        let replayed = sandbox.run("replay resumed.reel --json -");
        assert_eq!(replayed.status, Some(if instructions > 0 { 3 } else { 0 }), "{}", replayed.stderr);
        let replayed: serde_json::Value = serde_json::from_str(&replayed.stdout).unwrap();
        assert_eq!(replayed["launches"][0]["index"], launch);

        let later = format!("--launches {}-999", launch + u64::from(instructions > 0));
        sandbox.record(&format!("-o later.reel {later}"), &program, &[]).succeeds();
        sandbox.record(&format!("-o resumed.reel --resume c.ckpt {later}"), &program, &[]).succeeds();
        assert!(
            own_content(&sandbox, "resumed.reel") == own_content(&sandbox, "later.reel"),
            "resumed at {launch}:{instructions}"
        );
    }
}

/// A trace's events and steps, less the footprints, which a resumed run has none of for what it skips.
fn own_content(sandbox: &Sandbox, name: &str) -> Vec<String> {
    let trace = Trace::open(sandbox.path(name)).unwrap();
    let is_own = |event: &Event| !matches!(event, Event::Omitted { .. } | Event::Footprint(_));
    let mut lines: Vec<_> =
        trace.events().map(Result::unwrap).filter(is_own).map(|it| format!("{it:?}")).collect();
    for launch in trace.launches().map(Result::unwrap) {
        lines.push(format!("{:?}", launch.summary));
        trace.launch_reader(&launch).unwrap().for_each_step(|step| lines.push(format!("{step:?}"))).unwrap();
    }
    lines
}

/// A sandbox with `c.ckpt`, saved in the middle of a launch.
fn with_checkpoint() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.record("--no-trace --checkpoint c.ckpt --at 2:700", program("runtime/history"), &[]).succeeds();
    sandbox
}

#[test]
fn a_run_resumes_between_launches() {
    check("runtime/history", &[(0, 0), (2, 0), (5, 0)]);
}

#[test]
fn a_run_resumes_in_the_middle_of_a_kernel() {
    check("runtime/history", &[(0, 1), (2, 700), (3, 20), (4, 3000)]);
}

#[test]
fn a_run_resumes_among_child_kernels() {
    check("features/dynamic_parallelism", &[(0, 20), (3, 0), (9, 2)]);
}

#[test]
fn a_run_resumes_in_a_graph() {
    check("runtime/graph_nodes", &[(2, 0), (20, 2)]);
}

#[test]
fn a_resumed_run_can_save_a_later_checkpoint() {
    let (sandbox, program) = (with_checkpoint(), program("runtime/history"));
    let first =
        sandbox.record("--no-trace --resume c.ckpt --checkpoint d.ckpt --at 4:50", &program, &[]).succeeds();
    assert_eq!(sandbox.record("--no-trace --resume d.ckpt", &program, &[]).succeeds().stdout, first.stdout);
    sandbox
        .record("--no-trace --resume d.ckpt --checkpoint e.ckpt --at 1", &program, &[])
        .fails_with("must lie after");
}

#[test]
fn another_program_or_other_input_is_refused_by_name() {
    let sandbox = with_checkpoint();
    let other = sandbox
        .record("--no-trace --resume c.ckpt", program("features/symbols"), &[])
        .fails_with("\"symbols\"");
    assert!(other.stderr.contains("\"history\"") && other.stdout.is_empty());
    sandbox
        .record("--no-trace --resume c.ckpt", program("runtime/history"), &["7"])
        .fails_with("has other data");
}

#[test]
fn a_damaged_or_newer_file_is_refused() {
    let sandbox = with_checkpoint();
    let good = sandbox.read("c.ckpt");
    let changed = |at: usize| [&good[..at], &[good[at] ^ 4], &good[at + 1..]].concat();
    for (bytes, message) in [
        (changed(0), "not a warpreel checkpoint"),
        (changed(8), "newer version"),
        (changed(good.len() / 2), "damaged"),
        (good[..good.len() - 1].to_vec(), "cut short"),
    ] {
        sandbox.write("bad.ckpt", bytes);
        let ran = sandbox
            .record("-o t.reel --resume bad.ckpt", program("runtime/history"), &[])
            .fails_with(message);
        assert!(ran.stdout.is_empty() && !sandbox.path("t.reel").exists());
    }
}

#[test]
fn a_place_that_the_program_never_reaches_leaves_the_old_file() {
    let sandbox = with_checkpoint();
    let good = sandbox.read("c.ckpt");
    for (at, message) in [("6", "only 6 launches"), ("1:100000", "it ended after")] {
        sandbox
            .record(&format!("--no-trace --checkpoint c.ckpt --at {at}"), program("runtime/history"), &[])
            .fails_with(message);
    }
    assert_eq!(sandbox.read("c.ckpt"), good);
    assert_eq!(sandbox.files(), ["c.ckpt"]);
}

/// Each file is named for its place, and was saved by the first version that wrote its format. If one fails, fix
/// the code and not the file.
#[test]
fn stored_checkpoints_of_every_format_resume() {
    let (sandbox, program) = (Sandbox::new(), program("runtime/fixed_state"));
    for (format, folder) in [(1, "checkpoint-1"), (2, "checkpoint-2")] {
        let files = std::fs::read_dir(repository(&format!("tests/fixtures/0.2/{folder}"))).unwrap();
        let files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
        assert!(files.len() >= 8);
        for file in files {
            assert_eq!(std::fs::read(&file).unwrap()[8], format);
            sandbox.write("c.ckpt", std::fs::read(&file).unwrap());
            // The state also goes through today's format, from a run that began with the stored one.
            for options in ["--resume c.ckpt --checkpoint d.ckpt --at 1:250", "--resume d.ckpt"] {
                let ran = sandbox.record(&format!("-o t.reel --force {options}"), &program, &[]).succeeds();
                assert_eq!(ran.stdout, "706725fe\n", "{}", file.display());
                assert!(
                    ran.stderr.contains("resumed from") && !ran.stderr.contains("warning"),
                    "{}",
                    ran.stderr
                );
                sandbox.run("verify t.reel").succeeds();
            }
        }
    }
}
