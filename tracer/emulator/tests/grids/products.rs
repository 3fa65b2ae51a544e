//! The quick ways through a matrix product give the bits of the plain ones.

use warpreel_emulator::{Controls, Stop, Vectors};

use crate::device::{Device, kernel, run};
use crate::random::Random;

const WARPS: u32 = 16;
/// The words that each thread loads into `%w0` and on, and stores again.
const OWN: usize = 24;

fn registers(first: usize, count: usize) -> String {
    format!("{{{}}}", (first..first + count).map(|at| format!("%w{at}")).collect::<Vec<_>>().join(","))
}

fn on_own_words(body: &str) -> String {
    let fours = || (0..OWN).step_by(4).map(|at| (registers(at, 4), format!("[%rd1+{}]", 4 * at)));
    let loads: String = fours().map(|(words, at)| format!("ld.global.v4.b32 {words}, {at};")).collect();
    let stores: String = fours().map(|(words, at)| format!("st.global.v4.b32 {at}, {words};")).collect();
    kernel(
        "",
        &format!(".reg .b32 %w<{OWN}>; mad.wide.u32 %rd1, %g, {}, %out; {loads} {body} {stores}", 4 * OWN),
    )
}

/// A word of floats with `bits` bits each. Their exponents are within `spread` of `place`, in 256ths of all.
fn floats(random: &mut Random, (bits, exponent_bits): (u32, u32), [place, spread, zeros]: [u32; 3]) -> u32 {
    let (fields, fraction) = (1 << exponent_bits, 1 << (bits - 1 - exponent_bits));
    (0..32 / bits).fold(0, |word, _| {
        let field = (place * fields / 256 + random.below(spread)) % fields;
        let float = match (spread, random.below(8) < zeros) {
            // The largest sums come of the largest fractions with one sign.
            (1, false) => (field + 1) * fraction - 1,
            (_, false) => (random.below(2) * fields + field) * fraction + random.below(fraction),
            (_, true) => random.below(2) * fields * fraction,
        };
        word.unbounded_shl(bits) | float
    })
}

#[test]
fn matrix_products_have_the_same_bits_with_and_without_vectors() {
    let (half, brain, single) = ((16, 5), (16, 8), (32, 8));
    let mut random = Random::new(1);
    for (form, factor, sum, [c, a, b]) in [
        ("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", half, single, [4, 4, 2]),
        ("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16", half, half, [2, 4, 2]),
        ("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", half, single, [4, 2, 1]),
        ("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", brain, single, [4, 4, 2]),
        ("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", single, single, [4, 4, 2]),
        ("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32", single, single, [4, 2, 1]),
        ("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32", half, single, [8, 8, 8]),
        ("wmma.mma.sync.aligned.row.col.m32n8k16.f16.f16", half, half, [4, 8, 8]),
        ("wmma.mma.sync.aligned.row.col.m8n32k16.f32.bf16.bf16.f32", brain, single, [8, 2, 8]),
        ("wmma.mma.sync.aligned.row.col.m16n16k8.f32.tf32.tf32.f32", single, single, [8, 4, 4]),
    ] {
        let (sums, a, b) = (registers(0, c), registers(8, a), registers(16, b));
        let ptx = on_own_words(&format!("{form} {sums}, {a}, {b}, {sums};"));
        let devices = [Vectors::Fastest, Vectors::Portable].map(|vectors| Device::linked(&[&ptx], vectors));
        for _ in 0..12 {
            let mut words = Vec::new();
            for _ in 0..WARPS {
                let (reach, zeros) = (*random.pick(&[8, 64, 128]), random.below(10).saturating_sub(1));
                let mut range =
                    || [124 + random.below(2 * reach) - reach.min(124), 1 << random.below(5), zeros];
                let ranges = [(sum, range()), (factor, range()), (factor, range())];
                let own = (0..32 * OWN).map(|at| ranges[at % OWN / 8]);
                words.extend(own.map(|(format, range)| floats(&mut random, format, range)));
            }
            let [fast, plain] = devices.each_ref().map(|device| {
                device.set_words(&words);
                assert_eq!(device.finish(&mut device.grid(WARPS, 32)), Ok(Stop::Finished));
                device.words(words.len())
            });
            assert_eq!(fast.iter().zip(&plain).position(|(fast, plain)| fast != plain), None, "{form}");
            assert!(fast != words, "{form}");
        }
    }
}

#[test]
fn fused_multiply_adds_give_each_ones_result_wherever_the_warp_pauses() {
    let products = [[0, 1, 2, 0], [3, 0, 0, 3], [0, 3, 4, 5], [6, 7, 0, 6], [1, 1, 1, 1], [2, 6, 1, 2]];
    let row: String = products.map(|[d, a, b, c]| format!("fma.rn.f32 %w{d}, %w{a}, %w{b}, %w{c};")).concat();
    let ptx = on_own_words(&format!("{row} setp.lt.u32 %p1, %t, 5; @%p1 bra SKIP; {row} SKIP:"));
    let mut random = Random::new(2);
    let mut words: Vec<u32> = (0..32 * OWN).map(|_| floats(&mut random, (32, 8), [120, 12, 1])).collect();
    words[7] = 0xffc0_0001;
    let mut expected = words.clone();
    for (thread, own) in expected.chunks_mut(OWN).enumerate() {
        for &[d, a, b, c] in products.iter().cycle().take(if thread < 5 { 6 } else { 12 }) {
            let sum = f32::from_bits(own[a]).mul_add(f32::from_bits(own[b]), f32::from_bits(own[c]));
            own[d] = if sum.is_nan() { 0x7fff_ffff } else { sum.to_bits() };
        }
    }
    let device = Device::new(&ptx);
    for limit in 0..36 {
        device.set_words(&words);
        let mut grid = device.grid(1, 32);
        assert_eq!(grid.run(Controls { limit: Some(limit), ..device.controls() }), Ok(Stop::Paused));
        assert_eq!(device.finish(&mut grid), Ok(Stop::Finished));
        assert!(device.words(words.len()) == expected, "paused at {limit}");
    }
}

#[test]
fn tiles_are_loaded_from_rows_anywhere_and_transposed() {
    // Each half in shared memory holds its own position. Row `r` of the tiles starts at half 24 * r.
    let fill = "mov.u32 %r1, halves; mad.lo.u32 %r1, %t, 48, %r1; mul.lo.u32 %r2, %t, 24 * 0x10001; add.u32 %r2, %r2, 0x10000;
        add.u32 %r3, %r2, 0x20002; add.u32 %r4, %r2, 0x40004; add.u32 %r5, %r2, 0x60006;
        st.shared.v4.b32 [%r1], {%r2, %r3, %r4, %r5};";
    let pair = |low: u32, high: u32| low | high << 16;
    for (form, tile) in [("x1", 0), ("x2", 1), ("x4", 3)] {
        let results = ["%r6", "%r7", "%r8", "%r9"][3 - tile as usize..].join(",");
        let body = |trans| {
            let load = format!("ldmatrix.sync.aligned.m8n8.{form}{trans}.shared.b16 {{{results}}}, [%r1];");
            run(
                ".shared .align 16 .b16 halves[768];",
                &format!("{fill} {load} st.global.b32 [%cell], %r9;"),
                1,
                32,
            )
        };
        let at = |row: u32, column: u32| 24 * (8 * tile + row) + column;
        let plain = (0..32).map(|lane| pair(at(lane / 4, lane % 4 * 2), at(lane / 4, lane % 4 * 2 + 1)));
        let turned = (0..32).map(|lane| pair(at(lane % 4 * 2, lane / 4), at(lane % 4 * 2 + 1, lane / 4)));
        assert_eq!((body(""), body(".trans")), (plain.collect(), turned.collect()), "{form}");
    }
}
