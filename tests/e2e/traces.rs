//! `inspect`, `verify`, `slice`, `export` and `import`, on the sample traces.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Sandbox, program, repository};

fn with_sample(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::copy(repository("traces").join(name), sandbox.path("t.reel")).unwrap();
    sandbox
}

/// Where the records that end launches start.
fn summaries(file: &[u8]) -> impl Iterator<Item = usize> {
    let next = |&start: &usize| Some(start + 17 + usize::from_le_bytes(*file[start + 1..].first_chunk()?));
    std::iter::successors(Some(12), next)
        .take_while(|&start| file[start] != b'Z')
        .filter(|&start| file[start] == b'S')
}

fn counts(of: &Value) -> Value {
    json!([of["warp_instructions"], of["thread_instructions"]])
}

/// The format promise: the first release recorded these. GPGPU-Sim counts the same in the first three.
#[test]
fn the_sample_traces_of_version_1_verify_and_replay() {
    let samples = [
        ("kmeans.reel", [199_200, 6_144_000]),
        ("reduce.reel", [257_764, 7_156_879]),
        ("spmv.reel", [294_595, 6_149_185]),
        ("streams_events.reel", [63, 63]),
        ("dynamic_parallelism.reel", [1321, 1623]),
    ];
    for (name, expected) in samples {
        let sandbox = with_sample(name);
        assert!(sandbox.run("verify t.reel").succeeds().stdout.contains("t.reel: ok"));
        for command in ["inspect", "replay"] {
            assert_eq!(
                counts(&sandbox.run(&format!("{command} t.reel --json -")).json()["total"]),
                json!(expected)
            );
        }
    }
}

#[test]
fn inspect_gives_origin_mix_divergence_and_footprint() {
    let sandbox = with_sample("reduce.reel");
    let report = sandbox.run("inspect t.reel --json -").json();
    let (first, total) = (&report["launches"][0], &report["total"]);
    assert_eq!((&report["origin"]["program"], &first["index"]), (&json!("reduce"), &json!(0)));
    // It reads 750,000 words, and writes one for each block.
    let sectors = |words: u64| words.div_ceil(8);
    assert_eq!(
        first["footprint_bytes"],
        32 * (sectors(750_000) + sectors(first["blocks"].as_u64().unwrap()))
    );
    let kinds = total["mix"].as_object().unwrap().values();
    assert_eq!(total["warp_instructions"], kinds.map(|count| count.as_u64().unwrap()).sum::<u64>());
    assert!(total["mix"]["shared"] != 0 && total["mix"]["fp64"] == 0 && total["divergent_instructions"] != 0);

    let text = sandbox.run("inspect t.reel --launches 1").succeeds().stdout;
    assert!(
        text.contains("Program   reduce")
            && text.contains("     1  reduce")
            && !text.contains("     0  reduce")
    );
    sandbox.run("inspect t.reel --launches 1,5").fails_with("has no launch 5");
}

#[test]
fn inspect_lists_a_warp_and_the_events() {
    let sandbox = with_sample("reduce.reel");
    let warp = sandbox.run("inspect t.reel --warp 0:2:1").succeeds().stdout;
    assert!(warp.contains("[shared 0x80 + 4 * lane]") && warp.contains("[waits at barrier 0]"), "{warp}");
    assert!(warp.ends_with("ret;\n"), "{warp}");
    sandbox.run("inspect t.reel --warp 0:2:8").fails_with("blocks of 8 warps");
    let events = sandbox.run("inspect t.reel --events").succeeds().stdout;
    assert!(
        events.contains("allocate 3000000 bytes") && events.contains("launch 1: reduce<<<1x1x1, 256x1x1>>>")
    );
}

#[test]
fn a_cold_slice_replays_as_its_launches_do() {
    let sandbox = with_sample("reduce.reel");
    sandbox.run("slice t.reel --launches 1 -o second.reel").succeeds();
    let [sliced, chosen] = ["second.reel", "t.reel --launches 1"]
        .map(|what| sandbox.run(&format!("replay {what} --cold --json -")).json());
    assert_eq!(sliced["launches"][0]["cycles"], chosen["launches"][0]["cycles"]);
    assert_eq!(sliced["launches"][0]["index"], 1);
    sandbox.run("slice t.reel --launches 1 -o t.reel").fails_with("both an input and the output");
    sandbox.run("slice t.reel --launches 1 -o -").fails_with("not a regular file");
}

#[test]
fn a_slice_keeps_the_children_of_its_launches() {
    let sandbox = with_sample("dynamic_parallelism.reel");
    for (list, count) in [("0", 5), ("1-3", 3)] {
        sandbox.run(&format!("slice t.reel --launches {list} -o part.reel")).succeeds();
        let [sliced, chosen] = ["part.reel".into(), format!("t.reel --launches {list}")]
            .map(|what| sandbox.run(&format!("replay {what} --cold --json -")).json());
        assert_eq!(
            (sliced["launches"].as_array().unwrap().len(), &sliced["total"]),
            (count, &chosen["total"])
        );
    }
    let whole = sandbox.read("t.reel");
    sandbox.write("cut.reel", &whole[..summaries(&whole).nth(2).unwrap()]);
    sandbox.run("slice cut.reel --launches 0 -o other.reel").fails_with("lacks child kernels");
}

#[test]
fn a_truncated_trace_is_called_incomplete_and_its_finished_launches_can_be_saved() {
    let sandbox = with_sample("reduce.reel");
    let whole = sandbox.read("t.reel");
    sandbox.write("cut.reel", &whole[..summaries(&whole).last().unwrap()]);
    for command in ["verify", "inspect", "replay", "export -o text", "slice -o saved.reel --launches 0-1"] {
        sandbox.run(&format!("{command} cut.reel")).fails_with("incomplete");
    }
    assert_eq!(sandbox.files(), ["cut.reel", "t.reel"]);
    sandbox.run("slice cut.reel --launches 0 -o saved.reel").succeeds();
    sandbox.run("slice t.reel --launches 0 -o first.reel").succeeds();
    assert!(sandbox.read("saved.reel") == sandbox.read("first.reel"));
}

#[test]
fn a_corrupt_trace_is_an_error_that_spares_existing_outputs() {
    let sandbox = with_sample("spmv.reel");
    let mut bytes = sandbox.read("t.reel");
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    sandbox.write("bad.reel", bytes);
    sandbox.write("kept", "good");
    for command in [
        "verify",
        "inspect --force --json kept",
        "replay --force --json kept",
        "slice --force --launches 0 -o kept",
        "export -o .",
    ] {
        sandbox.run(&format!("{command} bad.reel")).fails_with("corrupt").fails_with("bad.reel");
    }
    sandbox.run("import kept -o kept").fails_with("both an input");
    sandbox.run("import t.reel -o kept --force").fails_with("t.reel, line 1");
    sandbox.run("verify kept").fails_with("not a .reel trace");
    sandbox.run("verify missing.reel").fails_with("cannot read missing.reel");
    assert_eq!((sandbox.read("kept"), sandbox.files().len()), (b"good".into(), 3));
}

#[test]
fn an_export_imports_to_the_same_text_and_replays() {
    let sandbox = with_sample("reduce.reel");
    for command in
        ["export t.reel -o first", "import first/kernelslist.g -o again.reel", "export again.reel -o second"]
    {
        sandbox.run(command).succeeds();
    }
    for name in ["kernelslist.g", "kernel-1.traceg", "kernel-2.traceg"] {
        assert!(sandbox.read(&format!("first/{name}")) == sandbox.read(&format!("second/{name}")), "{name}");
    }
    let [inspected, replayed] =
        ["inspect t.reel --json -", "replay again.reel --json -"].map(|it| sandbox.run(it).json());
    assert_eq!(counts(&replayed["total"]), counts(&inspected["total"]));
}

#[test]
fn regular_programs_take_two_hundredths_of_a_byte_for_a_warp_instruction() {
    let sandbox = Sandbox::new();
    for name in ["bench/saxpy", "bench/sgemm"] {
        sandbox.record("-o t.reel", program(name), &["1"]).succeeds();
        let report = sandbox.run("inspect t.reel --json -").json();
        let [bytes, instructions] =
            [&report["file_bytes"], &report["total"]["warp_instructions"]].map(Value::as_u64);
        assert!(50 * bytes.unwrap() <= instructions.unwrap(), "{name} takes {bytes:?} bytes");
    }
}
