//! A load from just outside memory passes, as on a GPU, until its value comes to matter.

use warpreel_emulator::{FaultKind, Grid, LaunchSpec, Stop};

use crate::device::{Device, each, fault, kernel, run};

const SHARED: &str = ".shared .align 16 .b32 cells[64];
    .func (.param .b32 y) same(.param .b32 x) { .reg .b32 %x; ld.param.b32 %x, [x]; st.param.b32 [y], %x; }";

/// Runs `rest` with `%r1` loaded from before the buffer in lanes 0 and 1, for which `%p1` is set.
fn after_a_stray_load(rest: &str) -> String {
    format!(
        ".local .b32 own; mov.u32 %r9, cells; mad.lo.u32 %r9, %t, 4, %r9; setp.lt.u32 %p1, %t, 2;
         ld.global.u32 %r1, [%cell+-8]; add.u32 %r1, %r1, %t; {rest}"
    )
}

#[test]
fn a_value_that_is_dropped_does_no_harm() {
    let expected = each(32, |t| if t < 2 { 0 } else { t });
    for drop in [
        "selp.u32 %r1, 0, %r1, %p1;",
        "@%p1 mov.u32 %r1, 0;",
        "@%p1 bra LOW; bra DONE; LOW: mov.u32 %r1, 0; DONE:",
        "selp.u32 %r2, 0, -1, %p1; and.b32 %r1, %r1, %r2;",
        "selp.u32 %r2, 0, 1, %p1; mul.lo.u32 %r1, %r2, %r1;",
        "setp.ne.u32 %p2, %r1, 0; and.pred %p2, %p2, !%p1; selp.u32 %r1, %t, 0, %p2;",
        "st.shared.u32 [%r9], %r1; bar.sync 0; @%p1 st.shared.u32 [%r9], 0; ld.shared.u32 %r1, [%r9];",
        "max.u32 %r2, %t, 2; shfl.sync.idx.b32 %r1, %r1, %r2, 31, -1; selp.u32 %r2, 2, 0, %p1; sub.u32 %r1, %r1, %r2;",
        "{ .param .b32 a, b; st.param.b32 [a], 0; call (b), same, (a); @%p1 ld.param.b32 %r1, [b]; }",
    ] {
        let body = after_a_stray_load(&format!("{drop} st.global.u32 [%cell], %r1;"));
        assert_eq!(run(SHARED, &body, 1, 32), expected, "{drop}");
    }
}

#[test]
fn a_value_that_matters_is_a_fault_that_names_both_instructions() {
    for (rest, using) in [
        ("st.global.u32 [%cell], %r1;", "stores a value"),
        ("st.local.u32 [own], %r1; ld.local.u8 %r2, [own+1]; st.u32 [%cell], %r2;", "stores a value"),
        (
            "st.shared.u32 [%r9], %r1; bar.sync 0; setp.eq.u32 %p2, %t, 40; @%p2 ld.shared.u32 %r2, [cells]; @%p2 st.u32 [%cell], %r2;",
            "stores a value",
        ),
        ("shfl.sync.idx.b32 %r2, %r1, 1, 31, -1; @!%p1 st.global.u32 [%cell], %r2;", "stores a value"),
        (
            "{ .param .b32 a, b; st.param.b32 [a], 0; call (b), same, (a); } st.global.u32 [%cell], %r1;",
            "stores a value",
        ),
        ("mad.wide.u32 %rd1, %r1, 4, %out; st.global.u32 [%rd1], 1;", "stores to a place"),
        ("setp.eq.u32 %p2, %r1, 99; @%p2 bra END; END:", "chooses its path"),
        ("red.global.add.u32 [%out], %r1;", "changes memory"),
        ("{ .param .b32 a, b; st.param.b32 [a], %r1; call (b), same, (a); }", "hands another function"),
    ] {
        let fault = fault(SHARED, &after_a_stray_load(rest), 1, 64);
        let names_the_load = fault.message.contains("`ld.global.u32 %r1, [%cell+-8];`");
        assert!(
            fault.kind == FaultKind::IllegalAddress && fault.message.contains(using) && names_the_load,
            "{fault}"
        );
    }
    for load in [
        "ld.shared.u32 %r1, [cells+256];",
        "cp.async.ca.shared.global [cells], [%out+-4], 4; ld.shared.u32 %r1, [cells];",
    ] {
        let fault = fault(SHARED, &format!("{load} st.global.u32 [%cell], %r1;"), 1, 1);
        assert!(fault.message.contains("stores a value"), "{fault}");
    }
}

#[test]
fn following_a_value_does_not_show_in_the_trace_and_gives_one_warning() {
    let body = "LOOP: selp.u32 %r2, 0, %r1, %p1; ld.global.u32 %r1, [%cell+-8]; add.u32 %r0, %r0, 1;
                setp.lt.u32 %p2, %r0, 3; @%p2 bra LOOP; st.global.u32 [%cell+512], %r2;";
    let device = Device::new(&kernel(SHARED, &after_a_stray_load(body)));
    let [followed, allowed] = [false, true].map(|allows_stray_loads| {
        device.record_with(1, 64, |grid, trace| {
            *grid =
                Grid::new(&device.kernel, LaunchSpec { allows_stray_loads, ..device.spec(1, 64) }).unwrap();
            let controls = warpreel_emulator::Controls { trace: Some(trace), ..device.controls() };
            assert_eq!(grid.run(controls), Ok(Stop::Finished));
            let warnings = grid.take_warnings();
            assert!(warnings.len() == 2 && warnings[0].contains("thread (0,0,0)"), "{warnings:?}");
        })
    });
    assert!(followed.bytes == allowed.bytes && followed.grid.counts() == allowed.grid.counts());
}

#[test]
fn on_request_such_a_load_gives_a_zero_that_may_be_used() {
    let device = Device::new(&kernel("", "ld.global.u32 %r1, [%cell+-8]; st.global.u32 [%cell+64], %r1;"));
    device.set_words(&[5; 32]);
    let mut grid =
        Grid::new(&device.kernel, LaunchSpec { allows_stray_loads: true, ..device.spec(1, 4) }).unwrap();
    assert_eq!(device.finish(&mut grid), Ok(Stop::Finished));
    assert_eq!(device.words(20)[16..], [0, 0, 5, 5]);
}
