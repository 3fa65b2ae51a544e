//! Programs over the runtime API and PTX print what a real GPU printed, and their traces replay.

use crate::support::{Ran, Sandbox, program};

fn check(folder: &str, name: &str) -> Ran {
    let sandbox = Sandbox::new();
    let ran = sandbox.record("-o t.reel", program(&format!("{folder}/{name}")), &[]);
    let ran = ran.matches(&format!("{folder}/expected/{name}.txt"));
    let runs =
        ["verify t.reel", "inspect t.reel --json -", "replay t.reel --json -"].map(|it| sandbox.run(it));
    // What ran before a fault can be read and replayed, but no command calls it whole.
    let statuses = if ran.stderr.contains("faulted") { [1, 1, 3] } else { [0; 3] };
    assert_eq!(runs.each_ref().map(|run| run.status), statuses.map(Some), "{runs:?}");
    let [recorded, replayed] =
        [1, 2].map(|at| serde_json::from_str::<serde_json::Value>(&runs[at].stdout).unwrap());
    assert_eq!(replayed["total"]["thread_instructions"], recorded["total"]["thread_instructions"]);
    ran
}

macro_rules! programs {
    ($folder:literal: $($name:ident)*) => {$(
        #[test]
        fn $name() {
            check($folder, stringify!($name));
        }
    )*};
}

programs! { "features":
    address_spaces async_copy atomics calls cooperative_groups debug_build device_heap device_math
    device_printf divergence driver_api dynamic_parallelism errors forward_progress graphs
    half_precision host_threads intrinsics legacy_api lookback_scan memory_host memory_linear memory_pitched
    separate_compilation streams_events surfaces symbols synchronization textures thrust_cub
    warp_collectives wmma
}

programs! { "runtime": after_fault device_calls first_generation graph_nodes printing rules waiting }

/// It launches nothing, so there is nothing to replay.
#[test]
fn device_query() {
    Sandbox::new()
        .record("--no-trace", program("features/device_query"), &[])
        .matches("features/expected/device_query.txt");
}

#[test]
fn a_fault_is_the_error_of_hardware_and_names_kernel_block_thread_and_line() {
    for name in ["fault_assert", "fault_illegal_address", "fault_misaligned", "fault_trap"] {
        let stderr = check("features", name).stderr;
        let message = stderr.split_once("faulted").unwrap_or_else(|| panic!("{stderr}")).1;
        for part in ["kernel", "block (", "thread (", "line "] {
            assert!(message.contains(part), "{name} lacks {part:?}: {stderr}");
        }
    }
}
