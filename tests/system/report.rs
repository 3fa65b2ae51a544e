//! The reports in headless Chromium, with no network. The checks are the scripts in `report/`.

use std::fs;
use std::process::Command;

use crate::support::{Ran, Sandbox, repository};

/// Chromium has no window narrower than 500 pixels, so the page is held to a phone's width inside one.
const PHONE: &str = "<style>html { width: 390px }</style></head>";

/// Runs a script's checks on the report of `results`. Anything on the console fails the test.
fn check(sandbox: &Sandbox, results: &str, script: &str) {
    sandbox.run(&format!("report {results} -o page.html")).succeeds();
    let read =
        |name: &str| fs::read_to_string(repository(&format!("tests/system/report/{name}.js"))).unwrap();
    let page = String::from_utf8(sandbox.read("page.html")).unwrap();
    let (head, body) = page.rsplit_once("</head>").unwrap();
    let checks = format!("<script>{{ {}\n{} }}</script></body>", read("harness"), read(script));
    let page = sandbox.write("checked.html", [head, PHONE, &body.replace("</body>", &checks)].concat());
    let mut chromium = Command::new(which::which("chromium").expect("these tests need chromium on the PATH"));
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    chromium.args([
        "--enable-logging=stderr",
        "--virtual-time-budget=20000",
        "--dump-dom",
        "--window-size=500,900",
    ]);
    chromium.arg(format!("--user-data-dir={}", sandbox.path("profile").display()));
    // SAFETY: `geteuid` takes no argument and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        chromium.arg("--no-sandbox");
    }
    let ran = Ran::from(chromium.arg(page)).succeeds();
    assert_eq!(ran.stderr.lines().find(|line| line.contains(":CONSOLE")), None);
    let body = ran.stdout.rsplit_once("<body data-outcome=\"").expect("the checks did not end").1;
    assert_eq!(body.split('"').next(), Some("passed"));
}

#[test]
fn a_runs_report_keeps_names_as_text_and_shows_the_source() {
    let sandbox = Sandbox::new();
    sandbox.write("made_up.cu", (1..=20).map(|line| format!("<i>line {line}</i>\n")).collect::<String>());
    sandbox.trace_of_kernel("t.reel", "</script><img src=x onerror=console.log(1)>", 20, 20);
    sandbox.run("replay t.reel --profile --json r.json").succeeds();
    check(&sandbox, "r.json", "run");
}

#[test]
fn a_runs_report_shows_parents_streams_and_starts() {
    let sandbox = Sandbox::new();
    let trace = repository("traces/dynamic_parallelism.reel");
    Ran::from(sandbox.command("replay --json r.json").arg(trace)).succeeds();
    check(&sandbox, "r.json", "children");
}

#[test]
fn a_sweeps_report_draws_with_failed_points_too() {
    let sandbox = Sandbox::new();
    sandbox.trace("=1+1.reel", 20, 8).trace("<b>.reel", 4, 8);
    sandbox
        .run("sweep =1+1.reel '<b>.reel' --vary sm.count=1,15 --vary sm.registers=128,32768 -o out")
        .fails_with("4 failed");
    check(&sandbox, "out", "sweep");
}

/// A grid of 3 x 2 x 2 designs on two traces, in which each speed-up is the product of its keys' factors.
/// The baseline's rows are gone, and so is one other row.
#[test]
fn the_charts_of_an_edited_table_compare_like_with_like() {
    let mut table = "trace,design,sm.count,l1.ways,dram.channels,status,baseline,cycles,time_us,speedup,speedup_low,\
                     speedup_high,warp_instructions,thread_instructions,l1.miss_rate,slots.issued,slots.fetch,\
                     slots.barrier,warnings,error,result,baseline_design\n"
        .to_owned();
    for (trace, slots, warning) in [("a", "1,3,0", "Mind this."), ("b", "1,0,3", "")] {
        for (sms, ways, channels) in
            [100, 4, 20].into_iter().flat_map(|sms| [(sms, 2, 1), (sms, 2, 4), (sms, 8, 1), (sms, 8, 4)])
        {
            let speedup = f64::from(sms / 4 * ways / 2 * channels);
            let status = if (trace, sms) == ("b", 100) { "capped" } else { "complete" };
            let (cycles, low, high) = (4e6 / speedup, 0.9 * speedup, 1.1 * speedup);
            if speedup != 1.0 && (trace, sms, ways, channels) != ("a", 20, 8, 4) {
                table += &format!(
                    "{trace},sm.count={sms} l1.ways={ways} dram.channels={channels},{sms},{ways},{channels},{status},false,\
                     {cycles},{cycles},{speedup},{low},{high},1,1,0.00001234,{slots},{warning},,,the true baseline\n"
                );
            }
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write("results.csv", table);
    check(&sandbox, "results.csv", "edited");
}
