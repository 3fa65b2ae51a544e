//! What the trace says of each instruction, and of accesses that have several parts.

use warpreel_formats::trace::{
    CacheLevel, CacheOperator, ImmediateKind, Instruction, MatrixOp, MatrixType, MemoryOrder, MemoryScope,
    OpClass, Space,
};

use crate::device::{Device, PROLOGUE, kernel};

/// The instructions of a kernel from the start of its body.
fn described(declarations: &str, body: &str) -> Vec<Instruction> {
    Device::new(&kernel(declarations, body))
        .kernel
        .describe()
        .unwrap()
        .instructions
        .split_off(PROLOGUE as usize)
}

/// The parts of the first warp's last access: each one's space, lanes, and last lane's address.
fn last_access(device: &Device) -> Vec<(Space, u32, u64)> {
    let (mut last, kernel) = (Vec::new(), device.kernel.describe().unwrap());
    device.record(1, 32, 1).visit(0, 0, |step| {
        if kernel.instructions[step.instruction as usize].memory.is_some() {
            let parts = step.detail.accesses(step.executed);
            last = parts.map(|(space, lanes, at)| (space, lanes, at.lane(lanes.ilog2() as usize))).collect();
        }
    });
    last
}

#[test]
fn accesses_and_fences_have_their_strength_scope_and_cache_operator() {
    use CacheOperator::{All, Global, NoAllocate, ReadOnly, Volatile};
    use MemoryOrder::{Acquire, AcquireRelease, Relaxed, Release, Sequential, Weak};
    use MemoryScope::{Block, Cluster, Gpu, System};
    for (statement, ordering, scope, cache) in [
        ("ld.global.u32 %r1, [%cell]", Weak, Gpu, Some(All)),
        ("ld.global.cg.u32 %r1, [%cell]", Weak, Gpu, Some(Global)),
        ("ld.global.cv.u32 %r1, [%cell]", Weak, Gpu, Some(Volatile)),
        ("ld.global.nc.L2::128B.u32 %r1, [%cell]", Weak, Gpu, Some(ReadOnly)),
        ("ld.global.nc.L1::no_allocate.u32 %r1, [%cell]", Weak, Gpu, Some(NoAllocate)),
        ("ld.volatile.u32 %r1, [%cell]", Relaxed, System, Some(Volatile)),
        ("ld.acquire.gpu.u32 %r1, [%cell]", Acquire, Gpu, Some(Volatile)),
        ("st.release.cta.u32 [%cell], 1", Release, Block, Some(All)),
        ("atom.add.u32 %r1, [%cell], 1", Relaxed, Gpu, Some(All)),
        ("red.release.sys.add.u32 [%cell], 1", Release, System, Some(All)),
        ("membar.cta", Sequential, Block, None),
        ("membar.gl", Sequential, Gpu, None),
        ("fence.cluster", AcquireRelease, Cluster, None),
        ("fence.sc.sys", Sequential, System, None),
    ] {
        let found = &described("", &format!("{statement};"))[0];
        let found = (found.ordering, found.scope, found.memory.map(|memory| memory.cache));
        assert_eq!(found, (ordering, scope, cache), "{statement}");
    }
    let classes =
        described("", "fence.proxy.async; fence.mbarrier_init.release.cluster; prefetchu.L1 [%cell];");
    let classes: Vec<_> = classes[..3].iter().map(|instruction| instruction.class).collect();
    assert_eq!(classes, [OpClass::ProxyFence, OpClass::ProxyFence, OpClass::Prefetch(CacheLevel::L1)]);
}

#[test]
fn immediates_have_their_operand_kind_and_bits() {
    use ImmediateKind::{Literal, Offset, Special, Symbol};
    for (statement, expected) in [
        ("mad.lo.s32 %r1, %r2, 3, -1", &[(2, Literal, 3), (3, Literal, u64::MAX)][..]),
        ("add.f32 %r1, %r2, 1.5", &[(2, Literal, 0x3fc0_0000)]),
        ("mov.b32 %r1, 0f3F800000", &[(1, Literal, 0x3f80_0000)]),
        ("mov.u32 %r1, %laneid", &[(1, Special, 0)]),
        ("st.global.v2.u32 [%cell+8], {%r1, 7}", &[(0, Offset, 8), (1, Literal, 7)]),
        ("ld.shared.u32 %r1, [cells+4]", &[(1, Symbol, 0), (1, Offset, 4)]),
        ("ld.global.u32 %r1, [%cell]", &[]),
    ] {
        let found = &described(".shared .b32 cells[2];", &format!("{statement};"))[0].immediates;
        let found: Vec<_> = found.iter().map(|found| (found.operand, found.kind, found.bits)).collect();
        assert_eq!(found, expected, "{statement}");
    }
}

#[test]
fn branches_and_calls_name_their_targets_and_registers_their_widths() {
    let body =
        "A: @%p1 bra B; call f; LIST: .branchtargets B, A; brx.idx %r1, LIST; B: cvt.u16.u64 %h1, %rd1;";
    let kernel = Device::new(&kernel(".func f() { X: bra X; }", body)).kernel.describe().unwrap();
    let body = &kernel.instructions[PROLOGUE as usize..];
    let targets: Vec<Vec<u32>> =
        body.iter().map(|found| found.targets.iter().map(|target| target - PROLOGUE).collect()).collect();
    assert_eq!(targets, [&[3][..], &[5], &[3, 0], &[], &[], &[5]]);
    let registers = [body[0].guard.unwrap(), body[2].sources[0], body[3].destinations[0], body[3].sources[0]];
    assert_eq!(registers.map(|register| kernel.register_bits[register.id as usize]), [1, 32, 16, 64]);
}

#[test]
fn a_matrix_product_has_its_shape_and_types() {
    let four = "{%r1, %r2, %r3, %r4}";
    let body = format!(
        "mma.sp.sync.aligned.m16n8k32.row.col.f32.bf16.bf16.f32 {four}, {four}, {four}, {four}, %r5, 0;
         mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {four}, {four}, {{%r5, %r6}}, {four};"
    );
    let (found, shape) = (described("", &body), MatrixOp { m: 16, n: 8, k: 32, ..MatrixOp::default() });
    let sparse = MatrixOp { input: MatrixType::Bf16, accumulator: MatrixType::F32, sparse: true, ..shape };
    let dense = MatrixOp { input: MatrixType::I8, accumulator: MatrixType::I32, ..shape };
    assert_eq!([found[0].matrix, found[1].matrix], [Some(sparse), Some(dense)]);
}

#[test]
fn a_generic_access_has_a_part_for_each_space() {
    let body = ".local .b32 own[2]; cvta.shared.u64 %rd1, cells+4; cvta.local.u64 %rd2, own+4;
        setp.eq.u32 %p1, %t, 0; setp.eq.u32 %p2, %t, 31; selp.u64 %rd3, %rd1, %cell, %p1;
        selp.u64 %rd3, %rd2, %rd3, %p2; st.u32 [%rd3], 1;";
    let device = Device::new(&kernel(".shared .b32 cells[2];", body));
    let global = (Space::Global, 0x7fff_fffe, device.buffer.canonical() + 120);
    assert_eq!(last_access(&device), [(Space::Shared, 1, 4), global, (Space::Local, 1 << 31, 4)]);
}

#[test]
fn an_asynchronous_copy_reads_with_some_lanes_and_writes_with_all() {
    for (readers, reading) in [(0, 0), (3, 0b111), (32, u32::MAX)] {
        let body = format!(
            "mov.u32 %r1, cells; mad.lo.u32 %r1, %t, 8, %r1; setp.lt.u32 %p1, %t, {readers}; selp.u32 %r2, 2, 0, %p1;
             cp.async.ca.shared.global [%r1], [%cell], 4, %r2;"
        );
        let device = Device::new(&kernel(".shared .b32 cells[64];", &body));
        let read =
            (readers > 0).then(|| (Space::Global, reading, device.buffer.canonical() + 4 * (readers - 1)));
        let expected: Vec<_> = read.into_iter().chain([(Space::Shared, u32::MAX, 248)]).collect();
        assert_eq!(last_access(&device), expected);
    }
}

#[test]
fn a_prefetch_has_the_lanes_that_name_memory_and_never_faults() {
    let body = "mad.wide.u32 %rd1, %t, 16384, %out; prefetch.global.L2::evict_last [%rd1];";
    let device = Device::new(&kernel("", body));
    assert_eq!(last_access(&device), [(Space::Global, 0b1111, device.buffer.canonical() + 3 * 16384)]);
    assert_eq!(last_access(&Device::new(&kernel("", "prefetch.L2 [0];"))), []);
}
