//! What stops a kernel, and what the message says.

use warpreel_emulator::{Controls, FaultKind, Grid, LaunchSpec};
use warpreel_formats::trace::Dim3;

use crate::device::{Device, WORDS, fault, kernel};

#[test]
fn a_fault_names_the_kernel_block_thread_and_lines() {
    let body = "setp.eq.u32 %p0, %g, 101; @%p0 mov.u64 %cell, 64;
                .loc 1 42 0
                st.global.u32 [%cell], 1;";
    let fault = fault(".file 1 \"/some/where/app.cu\"", body, 3, 64);
    assert_eq!(
        (fault.kind, fault.message.as_str()),
        (
            FaultKind::IllegalAddress,
            "kernel k, block (1,0,0), thread (37,0,0), app.cu:42, PTX line 17 (`st.global.u32 [%cell], 1;`): \
             a store of 4 bytes at 0x40 is outside every allocation"
        )
    );
}

#[test]
fn each_bad_access_is_the_error_that_hardware_gives() {
    use FaultKind::{IllegalAddress, InvalidAddressSpace, MisalignedAddress};
    let past_the_end = format!("st.global.u32 [%cell+{}], 1;", 4 * (WORDS - 31));
    let cases = [
        (past_the_end.as_str(), IllegalAddress),
        ("ld.global.u32 %r1, [%cell+100000000];", IllegalAddress),
        ("ld.u32 %r1, [0];", IllegalAddress),
        ("ld.global.u32 %r1, [%cell+2];", MisalignedAddress),
        ("ld.global.v2.u32 {%r1, %r2}, [%cell];", MisalignedAddress),
        ("red.global.add.u64 [%cell], 1;", MisalignedAddress),
        ("shl.b32 %r1, %t, 3; st.shared.u32 [%r1], 1;", IllegalAddress),
        ("mul.lo.u32 %r1, %t, %t; shl.b32 %r1, %r1, 2; st.shared.u32 [%r1], 1;", IllegalAddress),
        ("ld.shared.u32 %r1, [cells+100000];", IllegalAddress),
        ("st.local.u32 [own+16], 1;", IllegalAddress),
        ("ld.param.u32 %r1, [buffer+64];", IllegalAddress),
        ("cvta.local.u64 %rd1, own; atom.add.u32 %r1, [%rd1], 1;", InvalidAddressSpace),
        ("cvta.param.u64 %rd1, buffer; st.u32 [%rd1], 1;", InvalidAddressSpace),
    ];
    for (access, kind) in cases {
        let body = format!(".local .b32 own[4]; st.shared.u32 [cells], 0; {access}");
        assert_eq!(fault(".shared .b32 cells[32];", &body, 1, 32).kind, kind, "{access}");
    }
}

#[test]
fn freed_memory_cannot_be_read() {
    let device = Device::new(&kernel("", "ld.global.u32 %r1, [%cell];"));
    device.memory.free(device.buffer.pointer()).unwrap();
    assert_eq!(device.finish(&mut device.grid(1, 1)).unwrap_err().kind, FaultKind::IllegalAddress);
}

#[test]
fn the_first_fault_and_the_trace_before_it_are_the_same_on_any_threads() {
    let body = "LOOP: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 2000; @%p0 bra LOOP;
                      setp.ge.u32 %p1, %b, 20; @%p1 trap;";
    let [one, eight] = [1, 8].map(|threads| {
        let device = Device::new(&kernel("", body));
        let recording = device.record_with(64, 32, |grid, trace| {
            let fault = grid.run(Controls { threads, trace: Some(trace), ..device.controls() }).unwrap_err();
            assert!(fault.kind == FaultKind::Trap && fault.message.contains("block (20,0,0)"), "{fault}");
        });
        recording.bytes
    });
    assert!(one == eight);
}

#[test]
fn what_cannot_be_lowered_is_named_with_its_line() {
    let cases = [
        ("frobnicate.b32 %r1, %r2;", "frobnicate"),
        ("ld.global.sideways.u32 %r1, [%cell];", ".sideways"),
        ("mov.u32 %r1, %p1;", "%p1"),
        ("ld.global.v4.u32 {%r1, %r2}, [%cell];", "2 elements"),
        ("call missing;", "no module defines the function missing"),
        ("ld.global.u32 %r1, [elsewhere];", "no module defines the variable elsewhere"),
    ];
    for (instruction, named) in cases {
        let fault = fault(".extern .func missing(); .extern .global .b32 elsewhere;", instruction, 1, 1);
        assert_eq!(fault.kind, FaultKind::Unsupported);
        assert!(fault.message.contains(named) && fault.message.contains("PTX line 15"), "{fault}");
    }
}

#[test]
fn a_kernel_that_cannot_run_does_not_stop_its_neighbours() {
    let device = Device::new(&kernel(".entry other() { frobnicate; }", "st.global.u32 [%cell], 1;"));
    device.finish(&mut device.grid(1, 1)).unwrap();
    assert_eq!(device.words(1), [1]);
    assert!(device.kernel.program().kernel("other").unwrap().describe().is_err());
}

#[test]
fn sizes_beyond_any_gpu_are_refused_before_anything_is_allocated() {
    assert_eq!(fault("", ".local .b8 own[100000000];", 1, 1).kind, FaultKind::Unsupported);
    let device = Device::new(&kernel("", ""));
    let specs = [
        device.spec(0, 1),
        device.spec(1, 1025),
        LaunchSpec { grid: Dim3([u32::MAX; 3]), ..device.spec(1, 1) },
        LaunchSpec { dynamic_shared_bytes: u32::MAX, ..device.spec(1, 1) },
        LaunchSpec { parameters: vec![0; 4], ..device.spec(1, 1) },
    ];
    for spec in specs {
        assert_eq!(
            Grid::new(&device.kernel, spec).err().map(|fault| fault.kind),
            Some(FaultKind::InvalidLaunch)
        );
    }
}

#[test]
fn a_constant_cannot_be_changed_through_a_generic_address() {
    for change in ["st.u32 [%rd1], %t", "red.add.u32 [%rd1], 1"] {
        let body = format!("cvta.const.u64 %rd1, fixed; ld.u32 %r1, [%rd1]; {change};");
        let fault = fault(".const .u32 fixed = 1;", &body, 1, 32);
        assert!(fault.message.contains("is in constant memory") && fault.message.contains(change), "{fault}");
    }
}
