//! Where things are placed, what the trace calls them, and atomics.

use warpreel_emulator::{Controls, FaultKind, Grid, LaunchSpec, Memory};
use warpreel_formats::trace::{AllocationKind, Detail, Space};

use crate::device::{Device, PROLOGUE, Recording, each, kernel, run};

/// The space and lane 1's address of each access in the body.
fn accesses(recording: &Recording) -> Vec<(Space, u64)> {
    let mut accesses = Vec::new();
    recording.visit(0, 0, |step| {
        if let (Detail::Access(space, addresses), PROLOGUE..) = (step.detail, step.instruction) {
            accesses.push((space, addresses.lane(1)));
        }
    });
    accesses
}

#[test]
fn allocations_follow_each_other_until_freed_space_is_recycled() {
    let memory = Memory::new(1024);
    let first = memory.allocate(1, AllocationKind::Device).unwrap();
    memory.free(first.pointer()).unwrap();
    let managed = memory.allocate(257, AllocationKind::Managed).unwrap();
    let last = memory.allocate(512, AllocationKind::Device).unwrap();
    assert_eq!(
        [first.pointer(), managed.canonical(), last.pointer()],
        [0xC000_0000, 0xC000_0100, 0xC000_0300]
    );
    memory.write(managed.pointer(), &[7]).unwrap();
    // SAFETY: the pointer of managed memory is valid on the host.
    assert_eq!(unsafe { (managed.pointer() as *const u8).read() }, 7);
    assert_eq!(memory.allocate(1, AllocationKind::Device).unwrap_err().kind, FaultKind::OutOfMemory);
    assert!(memory.write(last.pointer() + 511, &[0; 2]).is_err());
}

#[test]
fn large_allocations_start_on_pages_and_stay_packed_in_the_trace() {
    const MIB: u64 = 1 << 20;
    let memory = Memory::new(64 * MIB);
    let sizes = [256, MIB + 256, 2 * MIB - 256, 5 * MIB, MIB + 256];
    let allocations = sizes.map(|bytes| memory.allocate(bytes, AllocationKind::Device).unwrap());
    for (before, next) in allocations.iter().zip(&allocations[1..]) {
        assert_eq!((next.pointer() % (2 * MIB), next.canonical()), (0, before.canonical() + before.bytes()));
        assert!(next.pointer() >= before.pointer() + before.bytes());
    }
}

#[test]
fn variables_are_traced_at_their_canonical_addresses() {
    let variables =
        ".global .b32 one = 7; .const .b8 table[100] = {1, 2, 3}; .global .u64 link = generic(table) + 2;
                     .shared .b8 odd[3]; .shared .b16 even; .extern .shared .align 16 .b8 rest[];";
    let body = ".local .b32 own[2];
                ld.global.u32 %r1, [one]; ld.global.u64 %rd1, [link]; ld.u8 %r2, [%rd1];
                st.shared.u8 [odd], 0; st.u16 [even], 0; st.u32 [own+4], 0; ld.shared.u8 %r3, [rest];
                mad.lo.u32 %r1, %r1, 10, %r2; st.global.u32 [%cell], %r1;";
    let device = Device::new(&kernel(variables, body));
    let mut recording = device.record(1, 2, 1);
    use Space::{Constant, Global, Local, Shared};
    let expected = [
        (Global, 0x100),
        (Global, 0x1e8),
        (Constant, 0x182),
        (Shared, 0),
        (Shared, 4),
        (Local, 4),
        (Shared, 128),
        (Global, 0xC000_0004),
    ];
    assert_eq!((accesses(&recording), device.words(1)), (expected.to_vec(), vec![73]));
    assert_eq!((device.kernel.info().static_shared_bytes, device.kernel.info().local_bytes), (6, 8));
    // The launch asked for no dynamic shared memory.
    assert_eq!(recording.grid.take_warnings().len(), 1);
}

#[test]
fn host_memory_is_used_in_place_and_traced_without_its_pointer() {
    let device = Device::new(&kernel(
        "",
        "ld.global.u64 %rd1, [%out]; sub.u64 %rd2, %cell, %out; add.u64 %rd1, %rd1, %rd2; st.u32 [%rd1], %t;",
    ));
    let mut host = vec![0_u128; 8];
    // SAFETY: `host` outlives the device's use of it.
    let mapped = unsafe { device.memory.register(host.as_mut_ptr().cast(), 128) }.unwrap();
    device.memory.write(device.buffer.pointer(), &mapped.pointer().to_le_bytes()).unwrap();
    assert_eq!(accesses(&device.record(1, 32, 1))[1], (Space::Global, 0xC001_0004));
    assert_eq!(bytemuck::cast_slice::<_, u32>(&host), each(32, |t| t));
}

#[test]
fn one_generic_access_can_reach_three_spaces() {
    let body = ".local .b32 own;
                rem.u32 %r1, %t, 3; setp.eq.u32 %p1, %r1, 1; setp.eq.u32 %p2, %r1, 2;
                mov.u64 %rd1, %cell; @%p1 cvta.local.u64 %rd1, own;
                @%p2 cvta.shared.u64 %rd1, cells; mul.wide.u32 %rd2, %t, 4; @%p2 add.u64 %rd1, %rd1, %rd2;
                st.u32 [%rd1], %t; ld.u32 %r2, [%rd1];
                isspacep.shared %p3, %rd1; @%p3 add.u32 %r2, %r2, 100; st.global.u32 [%cell], %r2;";
    assert_eq!(
        run(".shared .b32 cells[32];", body, 1, 32),
        each(32, |t| if t % 3 == 2 { t + 100 } else { t })
    );
}

#[test]
fn shared_and_local_memory_start_as_zero_in_every_block() {
    let body = ".local .b32 own;
                ld.shared.u32 %r1, [rest]; ld.local.u32 %r2, [own]; add.u32 %r1, %r1, %r2; st.global.u32 [%cell], %r1;
                st.shared.u32 [rest], 1; st.local.u32 [own], 1;";
    let device = Device::new(&kernel(".extern .shared .b32 rest[];", body));
    device.set_words(&[9; 3]);
    let mut grid =
        Grid::new(&device.kernel, LaunchSpec { dynamic_shared_bytes: 4, ..device.spec(3, 1) }).unwrap();
    device.finish(&mut grid).unwrap();
    assert_eq!(device.words(3), [0; 3]);
}

#[test]
fn lanes_take_their_atomics_lowest_first() {
    let body = "atom.shared.add.u32 %r1, [total], %t; st.global.u32 [%cell], %r1;";
    assert_eq!(run(".shared .b32 total;", body, 1, 40), each(40, |t| t * t.saturating_sub(1) / 2));
}

#[test]
fn vector_and_128_bit_atomics_change_every_part() {
    let body = ".reg .b128 %q<3>;
                red.global.add.v2.f32 [%out], {0f3F800000, 0f40000000};
                cvt.u64.u32 %rd1, %t; add.u64 %rd2, %rd1, 1; mov.b128 %q0, {%rd1, %rd1}; mov.b128 %q1, {%rd2, %rd2};
                atom.global.cas.b128 %q2, [%out+16], %q0, %q1;
                mov.b128 {_, %rd3}, %q2; st.global.u32 [%cell+32], %rd3;";
    let device = Device::new(&kernel("", body));
    device.finish(&mut device.grid(1, 3)).unwrap();
    assert_eq!(device.words(11), [3_f32.to_bits(), 6_f32.to_bits(), 0, 0, 3, 0, 3, 0, 0, 1, 2]);
}

#[test]
fn unused_sums_run_in_parallel_and_lose_nothing() {
    let body = "LOOP: atom.global.add.u32 %r1, [%out], 1; red.global.max.s32 [%out+4], %g;
                      add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 50; @%p0 bra LOOP;";
    let device = Device::new(&kernel("", body));
    let mut grid = device.grid(200, 64);
    grid.run(Controls { threads: 4, ..device.controls() }).unwrap();
    assert_eq!(device.words(2), [200 * 64 * 50, 200 * 64 - 1]);
    assert!(!grid.order_dependent());
}

#[test]
fn an_asynchronous_copy_fills_what_it_does_not_read_with_zeros() {
    let body = "st.global.v2.u32 [%out+16], {0x04030201, 0x08070605}; st.shared.u32 [cells+8], 9;
                cp.async.cg.shared.global [cells], [%out+16], 16, 5; cp.async.wait_all;
                ld.shared.v4.u32 {%r1, %r2, %r3, %r4}, [cells]; st.global.v4.u32 [%out], {%r1, %r2, %r3, %r4};";
    let device = Device::new(&kernel(".shared .align 16 .b32 cells[4];", body));
    device.record(1, 2, 1);
    assert_eq!(device.words(4), [0x0403_0201, 5, 0, 0]);
}

#[test]
fn reserved_shared_memory_lies_apart_from_the_variables() {
    let body = "st.shared.u32 [cells], 5; mov.u32 %r1, %reserved_smem_offset_begin; st.shared.u32 [%r1], 6;
                ld.shared.u32 %r1, [cells]; st.global.u32 [%cell], %r1;";
    assert_eq!(run(".shared .b32 cells[4];", body, 1, 1), [5]);
}

#[test]
fn a_constant_is_not_global() {
    let body = "cvta.const.u64 %rd1, fixed; isspacep.const %p1, %rd1; isspacep.global %p2, %rd1; isspacep.global %p3, %out;
                @%p1 add.u32 %r0, %r0, 100; @%p2 add.u32 %r0, %r0, 10; @%p3 add.u32 %r0, %r0, 1; st.global.u32 [%cell], %r0;";
    assert_eq!(run(".const .b32 fixed;", body, 1, 1), [101]);
}
