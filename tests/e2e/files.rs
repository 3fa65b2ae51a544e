//! The rule for outputs, over every command that writes one.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::{Ran, Sandbox, program};

/// Each writes a whole output to the path that follows it.
const WRITERS: [&str; 6] = [
    "replay t.reel --json",
    "replay t.reel --timeline",
    "inspect t.reel --json",
    "slice t.reel --launches 0 -o",
    "import text -o",
    "report r.json -o",
];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.trace("t.reel", 4, 4);
    sandbox.run("replay t.reel --json r.json").succeeds();
    sandbox.run("export t.reel -o text").succeeds();
    sandbox
}

#[test]
fn a_file_of_another_kind_is_spared_under_any_name_unless_forced() {
    let sandbox = sandbox();
    symlink("notes", sandbox.path("link")).unwrap();
    for writer in WRITERS {
        sandbox.write("notes", r#"{"schema": 1, "mine": true}"#);
        for name in ["notes", "link", "text/../notes"] {
            sandbox.run(&format!("{writer} {name}")).fails_with("exists and is no").fails_with("--force");
        }
        assert!(sandbox.read("notes").ends_with(b"true}"), "{writer}");
        sandbox.run(&format!("{writer} link --force")).succeeds();
        let forced = sandbox.read("notes");
        assert!(sandbox.path("link").is_symlink() && !forced.ends_with(b"true}"), "{writer}");
        sandbox.run(&format!("{writer} link")).succeeds();
        assert!(sandbox.read("notes") == forced, "{writer}");
    }
}

#[test]
fn an_input_and_another_output_are_spared_under_any_name() {
    let sandbox = sandbox();
    symlink("t.reel", sandbox.path("soft")).unwrap();
    fs::hard_link(sandbox.path("t.reel"), sandbox.path("hard")).unwrap();
    symlink("new", sandbox.path("dangling")).unwrap();
    for name in ["soft", "hard", "./t.reel"] {
        sandbox
            .run(&format!("slice t.reel --launches 0 -o {name}"))
            .fails_with("both an input and the output");
    }
    sandbox.run("replay t.reel --like r.json --json r.json").fails_with("both an input and the output");
    sandbox.run("record -o data -- true --input=data").fails_with("both an input and the output");
    sandbox.run("replay t.reel --json new --timeline dangling --force").fails_with("different names");
    sandbox.run("run --checkpoint ./new --at 1 --json new -- true").fails_with("different names");
    let log = fs::File::create(sandbox.path("log")).unwrap();
    Ran::from(sandbox.command("replay t.reel --json log").stdout(log)).fails_with("different names");
    assert!(!sandbox.path("new").exists());
}

#[test]
fn a_part_is_refused_before_the_work_and_may_replace_another_part() {
    let sandbox = sandbox();
    for (command, part) in [
        ("replay t.reel --json a.json", "--launches 1"),
        ("replay t.reel --json b.json", "--max-instructions 10"),
        ("replay t.reel --timeline a.pf", "--launches 0"),
        ("replay t.reel --timeline b.pf", "--max-instructions 10"),
        ("inspect t.reel --json i.json", "--launches 0"),
        ("export t.reel -o out", "--launches 0"),
        ("sweep t.reel --vary sm.count=1,2 -o a", "--launches 0"),
        ("sweep t.reel --vary sm.count=1,2 -o b", "--max-instructions 10"),
    ] {
        sandbox.run(command).succeeds();
        assert_eq!(sandbox.run(&format!("{command} {part}")).fails_with("whole").stdout, "");
        sandbox.run(&format!("{command} {part} --force")).succeeds();
        sandbox.run(&format!("{command} {part}")).succeeds();
    }
    assert!(!sandbox.path("out/kernel-2.traceg").exists());
    sandbox.run("report r.json -o page.html").succeeds();
    sandbox.run("report b.json -o page.html").fails_with("holds a whole report");
    sandbox
        .trace("other.reel", 2, 2)
        .run("slice t.reel --launches 0 -o other.reel")
        .fails_with("whole trace");
}

#[test]
fn an_export_spares_a_real_gpus_trace() {
    let sandbox = sandbox();
    let text = String::from_utf8(sandbox.read("text/kernel-1.traceg")).unwrap().replace("= none", "= 1.7");
    sandbox.write("text/kernel-1.traceg", &text);
    sandbox.run("export t.reel -o text").fails_with("is no export of ours");
    fs::remove_file(sandbox.path("text/kernelslist.g")).unwrap();
    sandbox.run("export t.reel -o text").fails_with("kernel-1.traceg exists");
    assert!(sandbox.read("text/kernel-1.traceg") == text.as_bytes());
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_a_stream_is_appended_to() {
    let sandbox = sandbox();
    let set_mode =
        |mode| fs::set_permissions(sandbox.path("r.json"), fs::Permissions::from_mode(mode)).unwrap();
    set_mode(0o600);
    sandbox.run("replay t.reel --json r.json").succeeds();
    assert_eq!(fs::metadata(sandbox.path("r.json")).unwrap().permissions().mode() & 0o777, 0o600);
    set_mode(0o444);
    sandbox.run("replay t.reel --json r.json").fails_with("write-protected");

    let log = fs::File::options().append(true).open(sandbox.write("log", "earlier\n")).unwrap();
    Ran::from(sandbox.command("replay t.reel --json /dev/stdout").stdout(log)).succeeds();
    assert!(sandbox.read("log").starts_with(b"earlier\n{"));
}

#[test]
fn a_worse_table_goes_beside_a_whole_one_and_report_draws_neither_unasked() {
    let sandbox = sandbox();
    sandbox.run("sweep t.reel --vary sm.count=1,2 -o s").succeeds();
    let whole = sandbox.read("s/results.csv");
    sandbox.run("sweep t.reel --vary sm.count=1 -o s --status").succeeds();
    sandbox.run("report s -o page.html").succeeds();
    sandbox.run("sweep t.reel --vary sm.count=1,2 --launches 9 -o s").fails_with("chosen launches");
    for worse in ["--max-cycles 5", "--set sm.registers=128"] {
        sandbox.run(&format!("sweep t.reel --vary sm.count=1,2 {worse} -o s")).fails_with("left as it was");
        assert!(sandbox.read("s/results.csv") == whole);
        sandbox.run("report s -o page.html").fails_with("s/results.partial.csv");
    }
    sandbox.run("report s/results.csv -o page.html").succeeds();
    sandbox.run("sweep t.reel --vary sm.count=1,2 -o s").succeeds();
    sandbox.run("report s -o page.html").succeeds();

    sandbox.write("s/results.csv", "name,mark\n");
    sandbox.run("sweep t.reel -o s").fails_with("is no table of a sweep");
}

#[test]
fn a_signal_leaves_no_unfinished_file() {
    let sandbox = Sandbox::new();
    sandbox.trace("long.reel", 8, 200_000);
    fs::create_dir(sandbox.path("out")).unwrap();
    let entries = || fs::read_dir(sandbox.path("out")).unwrap().count();
    let mut child = sandbox.command("export long.reel --xz -o out").stderr(Stdio::null()).spawn().unwrap();
    while entries() == 0 {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ran::from(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())])).succeeds();
    assert_eq!((child.wait().unwrap().code(), entries()), (Some(130), 0));
}

#[test]
fn the_traces_of_two_runs_never_mix() {
    let (sandbox, ending) = (Sandbox::new(), program("process/ending"));
    let record = |counts: &str, end: &str| {
        let script = format!("for n in {counts}; do {} return $n; done; {end}", ending.display());
        sandbox.record("-o t.reel", "sh", &["-c", &script])
    };
    record("1 2", "true").succeeds();
    record("3 3 3", "false").fails_with("t.reel is left as it was");
    let failed = ["t.partial.1.reel", "t.partial.2.reel", "t.partial.reel"];
    assert_eq!(sandbox.files(), [&["t.1.reel"], &failed[..], &["t.reel"]].concat());
    let second = sandbox.read("t.1.reel");
    record("3", "true").succeeds();
    assert_eq!(sandbox.files(), [&["t.1.reel.old"], &failed[..], &["t.reel"]].concat());
    assert!(sandbox.read("t.1.reel.old") == second);
}

#[test]
fn a_recording_of_less_or_of_nothing_fails_and_spares_a_whole_trace() {
    let (sandbox, ending) = (Sandbox::new(), program("process/ending"));
    sandbox.record("-o none.reel --launches 7", &ending, &[]).fails_with("choose none of them");
    sandbox.record("-o t.reel", &ending, &[]).succeeds();
    let whole = sandbox.read("t.reel");
    assert_eq!(sandbox.record("-o t.reel --launches 0", &ending, &[]).fails_with("whole trace").stdout, "");
    sandbox.record("-o t.reel --max-instructions 1", &ending, &[]).fails_with("is in t.partial.reel");
    sandbox.record("-o t.reel", &ending, &["return", "0"]).fails_with("launched no kernel");
    sandbox.record("-o t.reel", "true", &[]).fails_with("nothing was recorded");
    assert!(sandbox.read("t.reel") == whole);
}

#[test]
fn a_trace_holds_the_programs_arguments_only_on_request() {
    let sandbox = Sandbox::new();
    for (option, expected) in [("", vec![]), ("--keep-arguments", vec!["return", "1"])] {
        sandbox
            .record(&format!("-o t.reel {option}"), program("process/ending"), &["return", "1"])
            .succeeds();
        assert_eq!(
            sandbox.run("inspect t.reel --json -").json()["origin"]["arguments"],
            serde_json::json!(expected)
        );
    }
}
