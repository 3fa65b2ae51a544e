//! What the conformance suite cannot see: timing classes, refusals, old targets and the portable path.

use std::sync::Arc;

use warpreel_emulator::{Controls, Fault, Grid, Kernel, LaunchSpec, Memory, Program, Vectors};
use warpreel_formats::trace::{AllocationKind, Arithmetic, Dim3, NumberKind, OpClass};

/// A kernel in which each thread loads three operands, runs `body` and stores `d` over the first. The
/// registers `a`, `b`, `c` and `d` have 64 bits, and serve for narrower types too.
fn kernel(memory: &Arc<Memory>, target: &str, body: &str, vectors: Vectors) -> Kernel {
    let text = format!(
        ".version 8.4\n.target {target}\n.address_size 64\n.entry k(.param .u64 rows) {{
         .reg .b64 a, b, c, d, row; .reg .b32 x; .reg .pred p;
         ld.param.u64 row, [rows]; mov.u32 x, %tid.x; mad.wide.u32 row, x, 24, row; mov.b64 d, 0;
         ld.global.b64 a, [row]; ld.global.b64 b, [row+8]; ld.global.b64 c, [row+16];
         {body};
         st.global.b64 [row], d; }}"
    );
    let module = warpreel_ptx::parse(&text).unwrap_or_else(|error| panic!("{error}"));
    Program::link(memory, vec![module], vectors).unwrap().kernel("k").unwrap()
}

fn run(target: &str, body: &str, rows: &[[u64; 3]], vectors: Vectors) -> Result<Vec<u64>, Fault> {
    let memory = Arc::new(Memory::new(1 << 24));
    let mut rows = rows.to_vec();
    let pointer = memory.allocate(size_of_val(&rows[..]) as u64, AllocationKind::Device)?.pointer();
    memory.write(pointer, bytemuck::cast_slice(&rows))?;
    let (grid, block) = (Dim3([1; 3]), Dim3([rows.len() as u32, 1, 1]));
    let spec = LaunchSpec { grid, block, parameters: pointer.to_le_bytes().into(), ..LaunchSpec::default() };
    Grid::new(&kernel(&memory, target, body, vectors), spec)?.run(Controls::new(&Default::default()))?;
    memory.read(pointer, bytemuck::cast_slice_mut(&mut rows))?;
    Ok(rows.iter().map(|row| row[0]).collect())
}

fn result(target: &str, body: &str, operands: [u64; 3]) -> u64 {
    run(target, body, &[operands], Vectors::Fastest).unwrap()[0]
}

fn single(value: f32) -> u64 {
    value.to_bits().into()
}

#[test]
fn both_paths_give_the_same_bits() {
    // Each is an edge as a half, as a single or as a double.
    let edges =
        [0, 1, 0x8000, 0x7e01, 0x3f80_3c00, 0x7f80_0000, 0xff80_0001, 0x80_0000, 0xc020_0000, u64::MAX];
    let edges = [&edges[..], &[0x7ff0 << 48, 0xfff0 << 48 | 5, 0x7ff8 << 48 | 9, 0xc004 << 48]].concat();
    let mut state = 1u64;
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        edges.get((state >> 59) as usize).copied().unwrap_or(state ^ state >> 32)
    };
    let rows: Vec<[u64; 3]> = (0..1000).map(|_| [next(), next(), next()]).collect();
    let unary = "sqrt.rn.f32 sqrt.rn.f64 rsqrt.approx.f32 rsqrt.approx.f64 rcp.rn.ftz.f32 sin.approx.f32 cos.approx.f32 \
        ex2.approx.f32 lg2.approx.ftz.f32 cvt.f64.f32 cvt.rn.f32.f64 cvt.rp.f16.f64 cvt.f32.f16 cvt.rzi.s32.f32 \
        cvt.rni.u16.f64 cvt.rmi.s64.f32 cvt.rpi.f64.f64 cvt.sat.f32.f32 cvt.rn.f32.u64 abs.f64 clz.b32";
    let binary = "add.f32 sub.f64 mul.f64 mul.ftz.f32 div.rn.f32 div.rn.f64 div.approx.f32 min.f32 max.f64 add.f16x2 \
        div.s32 rem.u32 shr.s64 shl.b32 set.ltu.u32.f64";
    let ternary =
        "fma.rn.f32 fma.rn.f64 fma.rm.f32 fma.rn.ftz.f32 fma.rn.relu.bf16x2 prmt.b32 bfe.s32 shf.l.clamp.b32";
    for (opcodes, operands) in [(unary, "a"), (binary, "a, b"), (ternary, "a, b, c")] {
        for opcode in opcodes.split_whitespace() {
            let results = |vectors| run("sm_90", &format!("{opcode} d, {operands}"), &rows, vectors).unwrap();
            assert!(results(Vectors::Fastest) == results(Vectors::Portable), "{opcode}");
        }
    }
}

#[test]
fn each_kind_of_instruction_has_its_class() {
    use Arithmetic::{Add, Divide, MinMax, Multiply, Multiply24, MultiplyAdd, MultiplyAdd24};
    use NumberKind::{Double, Half, Integer, Single};
    for (statement, class) in [
        ("subc.cc.u32 d, a, b", OpClass::Arithmetic(Add, Integer)),
        ("mul.wide.s32 d, a, b", OpClass::Arithmetic(Multiply, Integer)),
        ("mul24.lo.u32 d, a, b", OpClass::Arithmetic(Multiply24, Integer)),
        ("mad24.hi.u32 d, a, b, c", OpClass::Arithmetic(MultiplyAdd24, Integer)),
        ("rem.u64 d, a, b", OpClass::Arithmetic(Divide, Integer)),
        ("div.approx.f32 d, a, b", OpClass::Arithmetic(Divide, Single)),
        ("fma.rz.f64 d, a, b, c", OpClass::Arithmetic(MultiplyAdd, Double)),
        ("max.f16x2 d, a, b", OpClass::Arithmetic(MinMax, Half)),
        ("rcp.rn.f32 d, a", OpClass::Special(Single)),
        ("rsqrt.approx.f64 d, a", OpClass::Special(Double)),
        ("abs.f64 d, a", OpClass::Simple),
        ("cvt.rn.f32.f64 d, a", OpClass::Simple),
        ("shfl.idx.b32 d, a, b, c", OpClass::Shuffle),
        ("vote.sync.any.pred p, p, -1", OpClass::Vote),
        ("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {c, d}, {a}, {b}, {c, d}", OpClass::Matrix(256)),
        ("tex.1d.v4.u32.s32 {d, _, _, _}, [a, {x}]", OpClass::Texture),
    ] {
        let kernel = kernel(&Arc::new(Memory::new(1 << 24)), "sm_90", statement, Vectors::Fastest);
        let instructions = kernel.describe().unwrap().instructions;
        assert_eq!(
            instructions.iter().find(|found| found.ptx_line == 8).unwrap().class,
            class,
            "{statement}"
        );
    }
}

#[test]
fn what_is_not_understood_is_refused_by_name() {
    for (statement, message) in [
        ("tcgen05.fence::before_thread_sync", "`tcgen05` is not supported"),
        ("add.rn.s32 d, a, b", ".rn"),
        ("add.sat.f64 d, a, b", ".sat"),
        ("add.future.f32 d, a, b", ".future"),
        ("popc.b16 d, a", "does not support .b16"),
        ("mul.s32 d, a, b", "needs .lo, .hi or .wide"),
        ("sin.f32 d, a", "needs .approx"),
        ("setp.nan.s32 p, a, b", "needs a comparison"),
        ("fma.rn.f32 d, a, b", "takes 4 operands"),
        ("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {d}, {a}, {b}, {c}", "do not fit its shape"),
        ("tex.2dms.v4.u32.s32 {d, _, _, _}, [a, {x, x, x, x}]", "multi-sample"),
        ("tex.1d.v4.u32.s32 {d, _, _, _}, [a, {x}]", "is not bound"),
    ] {
        let fault = run("sm_90", statement, &[[0; 3]], Vectors::Fastest).unwrap_err();
        assert!(fault.message.contains(message) && fault.message.contains("line 8"), "{fault}");
    }
}

#[test]
fn the_first_gpus_flush_subnormal_singles_unasked() {
    for (body, modern) in
        [("add.f32 d, a, a", 2), ("max.f32 d, a, b", 1), ("set.gt.u32.f32 d, a, b", 0xffff_ffff)]
    {
        assert_eq!(
            [result("sm_13", body, [1, 0, 0]), result("sm_20", body, [1, 0, 0])],
            [0, modern],
            "{body}"
        );
    }
    assert_eq!(result("sm_13", "add.f64 d, a, a", [1, 0, 0]), 2);
}

#[test]
fn the_first_gpus_truncate_the_product_in_mad() {
    let operands = [single(1.0 + f32::EPSILON), single(1.5 + f32::EPSILON), single(-1.5)];
    assert_eq!(result("sm_13", "mad.f32 d, a, b, c", operands), single(2.0 * f32::EPSILON));
    assert_eq!(
        result("sm_20", "mad.f32 d, a, b, c", operands),
        single(2.5 * f32::EPSILON + f32::EPSILON.powi(2))
    );
}

#[test]
fn mapped_doubles_have_single_precision() {
    let third = result("sm_10, map_f64_to_f32", "div.rn.f64 d, a, b", [1f64.to_bits(), 3f64.to_bits(), 0]);
    assert_eq!(f64::from_bits(third), f64::from(1f32 / 3.0));
}

#[test]
fn old_collectives_see_only_the_executing_lanes() {
    let body =
        "setp.ne.b64 p, a, 0; @p vote.ballot.b32 d, p; @p shfl.down.b32 x, b, 2, 31; @p add.u32 d, d, x";
    let results = run("sm_30", body, &[[1, 100, 0], [0, 200, 0], [1, 300, 0], [0, 400, 0]], Vectors::Fastest);
    assert_eq!(results.unwrap(), [305, 0, 5, 0]);
}

#[test]
fn a_source_may_be_a_register_plus_a_constant() {
    assert_eq!(result("sm_75", "mov.b64 d, a + 5", [1 << 40, 0, 0]), (1 << 40) + 5);
    assert_eq!(result("sm_75", "cvt.u32.u64 x, a; mul.lo.u32 d, x + -3, x + 2 * 4", [1, 0, 0]), 0xffff_ffee);
    let fault = run("sm_75", "add.f32 d, a + 1, b", &[[0; 3]], Vectors::Fastest).unwrap_err();
    assert!(fault.message.contains("reads as .f32 has the wrong form"), "{fault}");
}
