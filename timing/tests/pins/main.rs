//! Holds the cycles and main counters of real programs, so that no change moves them unnoticed.
//!
//! Each design has a table in `expected`, with a row for each stored trace. When a change is meant,
//! `tests/update-pins` writes the tables anew, and their diff shows what moved.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use warpreel_formats::trace::Trace;
use warpreel_timing::{Options, Registry, replay};

const COUNTERS: [&str; 14] = [
    "slots.memory_data",
    "slots.dependence",
    "registers.bank_conflicts",
    "coalescer.transactions",
    "instruction_cache.misses",
    "l1.accesses",
    "l1.misses",
    "load_latency.cycles",
    "crossbar.reply_flits",
    "l2.accesses",
    "l2.misses",
    "dram.reads",
    "dram.writes",
    "dram.activates",
];

/// The 16 benchmarks, then the samples that ship with the project.
fn traces() -> Vec<(String, PathBuf)> {
    let mut traces = Vec::new();
    for (prefix, folder, count) in [("", "tests/pins/traces", 16), ("samples/", "../traces", 5)] {
        let entries = fs::read_dir(in_crate(folder)).unwrap().map(|entry| entry.unwrap().path());
        let mut paths: Vec<_> =
            entries.filter(|path| path.extension().is_some_and(|e| e == "reel")).collect();
        assert_eq!(paths.len(), count, "in {folder}");
        paths.sort();
        traces.extend(
            paths.into_iter().map(|path| (format!("{prefix}{}", path.file_stem().unwrap().display()), path)),
        );
    }
    traces
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn table(design: &str) -> String {
    let registry = Registry::builtin();
    let file = format!("{design}.toml");
    let config = registry.schema().unwrap().load(&file, &in_crate("tests/pins/designs")).unwrap().config;
    let options = Options { threads: 1, ..Options::default() };
    let mut table = format!("trace,cycles,warp_instructions,thread_instructions,{}\n", COUNTERS.join(","));
    for (name, path) in traces() {
        let replayed = replay(&Trace::open(&path).unwrap(), &config, &registry, &options);
        let total = replayed.unwrap_or_else(|error| panic!("{name}: {error}")).total;
        write!(table, "{name},{},{},{}", total.cycles, total.warp_instructions, total.thread_instructions)
            .unwrap();
        for counter in COUNTERS {
            write!(table, ",{}", total.statistics.count(counter).expect(counter)).unwrap();
        }
        table.push('\n');
    }
    table
}

fn check(design: &str) {
    let (path, actual) = (in_crate(&format!("tests/pins/expected/{design}.csv")), table(design));
    if env::var_os("WARPREEL_UPDATE_PINS").is_some() {
        fs::write(&path, &actual).unwrap();
    }
    let expected = fs::read_to_string(&path).unwrap();
    let mut moved = String::new();
    for (was, is) in expected.lines().zip(actual.lines()).filter(|(was, is)| was != is) {
        let cells = actual.lines().next().unwrap().split(',').zip(was.split(',').zip(is.split(',')));
        let changes: Vec<_> = cells
            .filter(|(_, (was, is))| was != is)
            .map(|(name, (was, is))| format!("{name} {was} -> {is}"))
            .collect();
        writeln!(moved, "{}: {}", is.split(',').next().unwrap(), changes.join(", ")).unwrap();
    }
    assert!(actual == expected, "on {design}:\n{moved}If that is meant, run tests/update-pins.");
}

macro_rules! pins {
    ($($design:ident),+) => {
        $(#[test]
        fn $design() {
            check(stringify!($design));
        })+
    };
}

pins!(gpgpusim, wide_sm, other_memory, scheduling_mechanisms, cache_mechanisms);
