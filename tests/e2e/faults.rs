//! The cases in `tests/faults`: small programs and scripts whose right answer is known.
//!
//! A `.cu` case goes through `warpreel run` with its `// options:`, and each `// holds:` line must be
//! true, as `holds.py` reads it. A `.sh` case runs in an empty folder, with `warpreel` on the `PATH` and
//! the sample traces in `$TRACES`, and must exit with 0. A file's name starts with its kind.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::support::{Ran, Sandbox, repository};

fn cases() -> Vec<PathBuf> {
    let paths = fs::read_dir(repository("tests/faults")).unwrap().map(|entry| entry.unwrap().path());
    let mut cases: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|kind| kind == "cu" || kind == "sh")).collect();
    cases.sort();
    cases
}

fn kind(case: &Path) -> &str {
    case.file_name().unwrap().to_str().unwrap().split('_').next().unwrap()
}

fn run_program(case: &Path, sandbox: &Sandbox) -> Ran {
    let source = fs::read_to_string(case).unwrap();
    let lines = |prefix| source.lines().filter_map(|line| line.strip_prefix(prefix)).collect::<Vec<_>>();
    let (options, claims) = (lines("// options: ").join(" "), lines("// holds: "));
    assert!(!claims.is_empty(), "{} claims nothing", case.display());
    let ran = Ran::from(sandbox.command(&format!("run {options} --json result.json --")).arg(case));
    if ran.status != Some(0) {
        return ran;
    }
    let files = [
        repository("tests/faults/holds.py"),
        sandbox.path("result.json"),
        sandbox.write("output", ran.stdout),
    ];
    Ran::from(Command::new("python3").args(files).args(claims))
}

fn run_script(case: &Path, sandbox: &Sandbox) -> Ran {
    let ours = Path::new(env!("CARGO_BIN_EXE_warpreel")).parent().unwrap();
    let mut bash = Command::new("bash");
    bash.arg("-eux").arg(case).current_dir(sandbox.path(""));
    bash.env("PATH", format!("{}:{}", ours.display(), env::var("PATH").unwrap()));
    Ran::from(bash.env("TRACES", repository("traces")).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")))
}

fn check(wanted: &str) {
    let cases: Vec<_> = cases().into_iter().filter(|case| kind(case) == wanted).collect();
    assert!(!cases.is_empty(), "no case is of this kind");
    let mut failures = String::new();
    for case in cases {
        let run = if case.extension().unwrap() == "cu" { run_program } else { run_script };
        let ran = run(&case, &Sandbox::new());
        if ran.status != Some(0) {
            failures += &format!("\n{}:\n{}", case.display(), ran.stderr);
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

macro_rules! kinds {
    ($($kind:ident),+) => {
        $(#[test]
        fn $kind() {
            check(stringify!($kind));
        })+

        #[test]
        fn every_case_is_of_a_kind_that_runs() {
            for case in cases() {
                assert!([$(stringify!($kind)),+].contains(&kind(&case)), "{}", case.display());
            }
        }
    };
}

kinds!(compare, core, cuda, files, input, overlap, part, resume, stat, traffic, wait);
