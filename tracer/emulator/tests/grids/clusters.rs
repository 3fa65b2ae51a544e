//! Clusters and warpgroups: the order in which their warps run, and what reaches the trace.

use warpreel_emulator::{Controls, FaultKind, Stop};
use warpreel_formats::trace::{BulkCopy, Detail, Space};

use crate::device::{Device, each, fault, kernel, run};

fn in_clusters(size: u32, declarations: &str, body: &str) -> Device {
    let header = format!("(.param .u64 buffer) .reqnctapercluster {size}");
    Device::new(&kernel(declarations, body).replace("(.param .u64 buffer)", &header))
}

/// Four times, each thread adds to its word what the next block's has, for which it waits at the cluster's barrier.
fn ring() -> Device {
    let body = "mov.u32 %r1, cells; mad.lo.u32 %r1, %t, 4, %r1; mov.u32 %r2, %cluster_ctarank;
                add.u32 %r2, %r2, 1; rem.u32 %r2, %r2, 3; mapa.shared::cluster.u32 %r2, %r1, %r2; mov.u32 %r3, %g;
          LOOP: st.shared.u32 [%r1], %r3; barrier.cluster.arrive; barrier.cluster.wait;
                ld.shared::cluster.u32 %r4, [%r2]; barrier.cluster.arrive; add.u32 %r3, %r3, %r4; barrier.cluster.wait;
                add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 4; @%p0 bra LOOP;
                st.global.u32 [%cell], %r3;";
    in_clusters(3, ".shared .b32 cells[40];", body)
}

fn after_the_ring(blocks: u32) -> Vec<u32> {
    let next = |thread: u32| (thread / 120 * 120 + (thread + 40) % 120) as usize;
    (0..4).fold(each(40 * blocks, |thread| thread), |old, _| {
        each(40 * blocks, |at| old[at as usize] + old[next(at)])
    })
}

#[test]
fn clusters_give_one_trace_on_any_threads_and_however_they_pause() {
    let device = ring();
    let alone = device.record(300, 40, 1);
    assert_eq!(device.words(12_000), after_the_ring(300));
    assert!(ring().record(300, 40, 4).bytes == alone.bytes);
    let stepwise = device.record_with(300, 40, |grid, trace| {
        let mut step =
            |limit| grid.run(Controls { limit: Some(limit), trace: Some(trace), ..device.controls() });
        assert!((1..500).chain([u64::MAX]).any(|limit| step(limit) == Ok(Stop::Finished)));
    });
    assert!(stepwise.bytes == alone.bytes);

    let mut remote = Vec::new();
    alone.visit(5, 1, |step| {
        if let Detail::Access(Space::Cluster, addresses) = step.detail {
            remote.push(addresses.lane(1));
        }
    });
    assert_eq!(remote, [33 * 4; 4], "the block of rank 2 reads that of rank 0");
}

#[test]
fn a_cluster_whose_barrier_cannot_complete_lists_its_blocks() {
    let body = "setp.eq.u32 %p0, %g, 32; vote.sync.any.pred %p0, %p0, -1; @%p0 bar.sync 1, 64;
                barrier.cluster.arrive; barrier.cluster.wait;";
    let device = in_clusters(2, "", body);
    let fault = device.finish(&mut device.grid(2, 64)).unwrap_err();
    assert_eq!(fault.kind, FaultKind::Deadlock);
    for part in
        ["warp 1 waits at barrier 1", "block (1,0,0):\n  warp 0, lanes 0xffffffff, wait at the cluster's"]
    {
        assert!(fault.message.contains(part), "{fault}");
    }
}

#[test]
fn reading_a_block_that_has_exited_works_with_a_warning() {
    let body = "st.shared.u32 [own], %b; barrier.cluster.arrive; barrier.cluster.wait;
                mov.u32 %r1, own; xor.b32 %r2, %b, 1; mapa.shared::cluster.u32 %r1, %r1, %r2;
                ld.shared::cluster.u32 %r1, [%r1]; st.global.u32 [%cell], %r1;";
    let device = in_clusters(2, ".shared .b32 own;", body);
    let mut grid = device.grid(2, 1);
    assert_eq!((device.finish(&mut grid), device.words(2)), (Ok(Stop::Finished), vec![1, 0]));
    assert!(grid.take_warnings()[0].contains("has exited"));
}

/// `d = A B` on a matrix of ones, which thread 0 clears as soon as its own wait is over.
const PRODUCT: &str =
    "mov.u32 %r1, ones; mad.lo.u32 %r1, %t, 4, %r1; st.shared.u32 [%r1], 0x3c003c00; bar.sync 0;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r4, %r5, %r6, %r7}, 0, 0, 0, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
    st.shared.u32 [%r1], 0; cvt.rni.u32.f32 %r4, %r4; st.global.u32 [%cell], %r4;";

#[test]
fn no_warp_passes_a_wait_before_its_warpgroup_has_read_the_factors() {
    assert_eq!(run(".shared .b32 ones[128];", PRODUCT, 1, 128), [16; 128]);
    let fault = fault(".shared .b32 ones[128];", PRODUCT, 1, 96);
    assert!(
        fault.kind == FaultKind::IllegalInstruction && fault.message.contains("all 128 threads"),
        "{fault}"
    );
}

#[test]
fn a_bulk_copy_has_its_whole_extent_in_the_trace() {
    let body = "mbarrier.init.shared.b64 [done], 1;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile+16], [%out+64], 4000, [done];
        cp.async.bulk.global.shared::cta.bulk_group [%out+8192], [tile+32], 48;
        cp.async.bulk.prefetch.L2.global [%out+65520], 4096;";
    let device = Device::new(&kernel(".shared .align 16 .b8 tile[4096]; .shared .b64 done;", body));
    device.set_words(&each(2048, |word| word));
    let mut copies = Vec::new();
    device.record(1, 1, 1).visit(0, 0, |step| {
        if let Detail::Bulk(pieces) = step.detail {
            copies.extend_from_slice(pieces);
        }
    });
    let copy = |offset: u64, row_bytes, shared_address, shared_bytes| {
        let address = device.buffer.canonical() + offset;
        BulkCopy { address, row_bytes, shared_address, shared_bytes, ..BulkCopy::default() }
    };
    assert_eq!(copies, [copy(64, 4000, 16, 4000), copy(8192, 48, 32, 48), copy(65520, 16, 0, 0)]);
    assert_eq!(device.words(2061)[2048..], each(13, |word| if word < 12 { 20 + word } else { 0 }));
}

#[test]
fn forms_that_do_not_exist_are_refused_with_the_reason() {
    let product = "wgmma.mma_async.sync.aligned";
    for (body, reason) in [
        (format!("{product}.m64n8k8.f32.f16.f16 {{%r1, %r2, %r3, %r4}}, 0, 0, 0, 1, 1, 0, 0;"), "need k16"),
        (format!("{product}.m64n16k16.f32.f16.f16 {{%r1, %r2}}, 0, 0, 0, 1, 1, 0, 0;"), "8 accumulator"),
        (
            format!("{product}.m64n8k16.f16.bf16.bf16 {{%r1, %r2}}, 0, 0, 0, 1, 1, 0, 0;"),
            "do not go together",
        ),
        ("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%out, {%t}], [%t];".into(), "2 coordinates"),
        ("cp.async.bulk.prefetch.tensor.2d.L2.global.tile::gather4 [%out, {%t, %t}];".into(), "gather4"),
        ("tensormap.replace.tile.global_stride.b1024.b64 [%out], 4, 16;".into(), "none numbered 4"),
        ("setmaxnreg.inc.sync.aligned.u32 100;".into(), "steps of 8"),
    ] {
        let fault = fault("", &body, 1, 128);
        assert!(fault.kind == FaultKind::Unsupported && fault.message.contains(reason), "{fault}");
    }
}
