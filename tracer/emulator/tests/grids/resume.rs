//! Pausing a launch, saving it, and going on.

use warpreel_emulator::{Controls, FaultKind, Stop, Suspended};

use crate::device::{Device, HEADER, WORDS, each, kernel};
use crate::random::Random;

/// Has state of every kind: a call in progress, diverged lanes, a barrier, shared and local memory.
fn busy() -> Device {
    let declarations = ".shared .b32 cells[40];
        .func (.reg .b32 %y) mix(.reg .b32 %x) { .reg .pred %p; .reg .b32 %n; .local .b32 own;
              st.local.u32 [own], %x; and.b32 %n, %x, 3;
        LOOP: setp.eq.u32 %p, %n, 0; @%p bra DONE; mad.lo.u32 %x, %x, 5, 1; sub.u32 %n, %n, 1; bra LOOP;
        DONE: bar.red.popc.u32 %n, 0, %p; ld.local.u32 %y, [own]; mad.lo.u32 %y, %y, %n, %x; ret; }";
    let body = "mov.u32 %r1, cells; mad.lo.u32 %r1, %t, 4, %r1; st.shared.u32 [%r1], %g;
                call (%r2), mix, (%g);
                ld.shared.u32 %r3, [cells+156]; add.u32 %r2, %r2, %r3; st.global.u32 [%cell], %r2;";
    Device::new(&kernel(declarations, body))
}

fn decode(bytes: &[u8]) -> Option<Suspended> {
    ciborium::from_reader(bytes).ok()
}

/// The saved state, and the buffer, after so many warp instructions.
fn save(instructions: u64) -> (Vec<u8>, Vec<u32>) {
    let device = busy();
    let mut grid = device.grid(2, 40);
    assert_eq!(grid.run(Controls { limit: Some(instructions), ..device.controls() }), Ok(Stop::Paused));
    assert_eq!(grid.counts().warp_instructions, instructions);
    let mut bytes = Vec::new();
    ciborium::into_writer(&grid.suspend(), &mut bytes).unwrap();
    (bytes, device.words(WORDS))
}

#[test]
fn a_launch_resumes_from_every_instruction() {
    let whole = busy();
    let counts = whole.record(2, 40, 1).grid.counts();
    for instructions in 0..counts.warp_instructions {
        let ((saved, words), device) = (save(instructions), busy());
        device.set_words(&words);
        let recording = device.record_with(2, 40, |grid, trace| {
            grid.restore(decode(&saved).unwrap()).unwrap();
            assert_eq!(grid.run(Controls { trace: Some(trace), ..device.controls() }), Ok(Stop::Finished));
        });
        assert_eq!(
            (device.words(80), recording.grid.counts()),
            (whole.words(80), counts),
            "at {instructions}"
        );
        recording.trace.verify(|_| ()).unwrap();
    }
}

#[test]
fn pausing_does_not_show_in_the_trace() {
    let device = busy();
    let stepwise = device.record_with(2, 40, |grid, trace| {
        let mut step =
            |limit| grid.run(Controls { limit: Some(limit), trace: Some(trace), ..device.controls() });
        assert!((1..1000).any(|limit| step(limit) == Ok(Stop::Finished)));
    });
    assert!(stepwise.bytes == busy().record(2, 40, 1).bytes);
}

#[test]
fn the_state_of_another_launch_is_refused() {
    let fault = busy().grid(2, 64).restore(decode(&save(50).0).unwrap()).unwrap_err();
    assert!(fault.kind == FaultKind::InvalidLaunch && fault.message.contains("40x1x1"), "{fault}");
    let fault = Device::new(&kernel("", "")).grid(2, 40).restore(decode(&save(50).0).unwrap()).unwrap_err();
    assert!(fault.message.contains("other code"), "{fault}");
}

#[test]
fn a_damaged_state_never_panics_or_hangs() {
    let (saves, device, mut random) = ([20, 50, 60, 75].map(|at| save(at).0), busy(), Random::new(1));
    let mut refused = 0;
    for _ in 0..10_000 {
        let mut bytes = random.pick(&saves).clone();
        let position = random.below(bytes.len() as u32) as usize;
        let range = *random.pick(&[4, 64, 256]);
        bytes[position] = random.below(range) as u8;
        let (Some(saved), mut grid) = (decode(&bytes), device.grid(2, 40)) else { continue };
        refused += u32::from(grid.restore(saved).is_err());
        let limit = Some(grid.counts().warp_instructions + 1000);
        let _ = grid.run(Controls { limit, ..device.controls() });
        assert!(grid.whereabouts().starts_with("kernel k"));
    }
    assert!(refused > 100, "only {refused} were refused");
}

#[test]
fn registers_are_saved_under_their_names() {
    let saved = String::from_utf8_lossy(&save(16).0).into_owned();
    // `%x` is the callee's, and `%cell` waits for it to return. `%out` is dead by then.
    assert_eq!(["%x", "%cell", "%out"].map(|name| saved.contains(name)), [true, true, false]);
}

#[test]
fn a_kernel_tells_which_bytes_of_its_arguments_it_can_read() {
    let read = |body: &str| {
        let ptx = format!(
            "{HEADER}.entry k(.param .align 4 .b8 s[12]) {{ .reg .b64 %a, %b; .reg .b32 %x; {body} }}"
        );
        let read = Device::new(&ptx).kernel.arguments_read().unwrap();
        read.iter().map(|&is_read| if is_read { 'r' } else { '.' }).collect::<String>()
    };
    assert_eq!(read("ld.param.u8 %x, [s]; ld.param.u32 %x, [s+8];"), "r.......rrrr");
    assert_eq!(read("mov.b64 %a, s; add.s64 %b, %a, 2; ld.param.u16 %x, [%b+2];"), "....rr......");
    assert_eq!(read("mov.b64 %a, s; add.s64 %a, %a, 4; ld.param.u16 %x, [%a];"), "rrrrrrrrrrrr");
    assert_eq!(read("cvta.param.u64 %a, s; ld.u16 %x, [%a];"), "rrrrrrrrrrrr");
}

#[test]
fn a_cluster_resumes_from_every_instruction() {
    let body = "mov.u32 %r1, cells; mad.lo.u32 %r1, %t, 4, %r1; st.shared.u32 [%r1], %g;
        barrier.cluster.arrive; mov.u32 %r2, %cluster_ctarank; xor.b32 %r2, %r2, 1; barrier.cluster.wait;
        mapa.shared::cluster.u32 %r1, %r1, %r2; ld.shared::cluster.u32 %r3, [%r1]; st.global.u32 [%cell], %r3;
        barrier.cluster.arrive; barrier.cluster.wait;";
    let ptx = kernel(".shared .b32 cells[64];", body).replace("buffer) {", "buffer) .reqnctapercluster 2 {");
    let (device, expected) = (Device::new(&ptx), each(256, |thread| thread ^ 64));
    for limit in 0..device.record(4, 64, 1).grid.counts().warp_instructions {
        device.set_words(&[0; 256]);
        let (mut first, mut bytes) = (device.grid(4, 64), Vec::new());
        assert_eq!(first.run(Controls { limit: Some(limit), ..device.controls() }), Ok(Stop::Paused));
        ciborium::into_writer(&first.suspend(), &mut bytes).unwrap();
        let recording = device.record_with(4, 64, |grid, trace| {
            grid.restore(decode(&bytes).unwrap()).unwrap();
            assert_eq!(grid.run(Controls { trace: Some(trace), ..device.controls() }), Ok(Stop::Finished));
        });
        assert_eq!(device.words(256), expected, "at {limit}");
        recording.trace.verify(|_| ()).unwrap();
    }
}
