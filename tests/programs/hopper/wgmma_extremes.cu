// nvcc: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// wgmma on random values at the ends of each format: subnormals, zeros, overflow, infinities and NaNs.
#include "raw_product.h"

FORM(Half, "sync.aligned.m64n32k16.f32.f16.f16", "keep, 1, 1, 0, 0", "keep, 1, 1, 0");
FORM(HalfToHalf, "sync.aligned.m64n64k16.f16.f16.f16", "keep, -1, -1, 0, 0", "keep, -1, -1, 0");
FORM(Brain, "sync.aligned.m64n32k16.f32.bf16.bf16", "keep, 1, 1, 0, 0", "keep, 1, 1, 0");
FORM(Tensor, "sync.aligned.m64n32k8.f32.tf32.tf32", "keep, 1, 1", "keep, 1, 1");
FORM(E4, "sync.aligned.m64n32k32.f32.e4m3.e4m3", "keep, 1, -1", "keep, 1, -1");
FORM(E5, "sync.aligned.m64n32k32.f32.e5m2.e5m2", "keep, 1, 1", "keep, 1, 1");
FORM(E4ToHalf, "sync.aligned.m64n64k32.f16.e4m3.e4m3", "keep, 1, 1", "keep, 1, 1");
FORM(E5ToHalf, "sync.aligned.m64n64k32.f16.e5m2.e5m2", "keep, 1, 1", "keep, 1, 1");
FORM(Saturating, "sync.aligned.m64n32k32.satfinite.s32.u8.s8", "keep", "keep");

template <class Op>
void study(Format in, Format out) {
    int top = (1 << in.exponent) - 1, out_top = (1 << out.exponent) - 1, one = in.bias(), half = (one + 1) / 2;
    auto test = [&](const char *note, int low, int high, int zeros, int c_low, int c_high, int c_zeros, bool keep = true) {
        Inputs inputs = {words(in, 1, low, high, zeros), words(in, 2, low, high, zeros), words(out, 3, c_low, c_high, c_zeros)};
        inputs.keep = keep;
        result(text("%s, %s", Op::form, note), raw_multiply<Op, true>(inputs));
    };
    test("any bits", 0, top, 0, 0, out_top, 0);
    test("any bits, mostly zeros", 0, top, 12, 0, out_top, 4);
    test("finite, mostly zeros", 0, top - 1, 11, 0, out_top - 1, 8);
    test("subnormals", 0, 1, 2, 0, 1, 8);
    test("subnormal and ordinary", 0, one, 10, 0, 2, 8);
    test("near underflow", std::max(half - 12, 0), half, 6, 0, 3, 8);
    test("below underflow", std::max(half - 16, 0), std::max(half - 8, 1), 2, 0, 0, 12);
    test("near overflow", one + half - 3, one + half, 6, out_top - 4, out_top - 1, 4);
    test("only C", 0, 0, 16, 0, out_top, 1);
    test("subnormal C", 0, 0, 16, 0, 0, 1);
    test("NaN C dropped", one - 3, one, 0, out_top, out_top, 0, false);
}

// The same question for mma: the least single less one tiny term, which takes it to zero if it is kept.
__global__ void by_mma(uint32_t *out) {
    uint32_t row = threadIdx.x / 4, first = threadIdx.x % 4 == 0, d[4];
    uint32_t a = first * ((127 - 75) << 7 | (0x8000 | (127 - 80 - row) << 7) << 16), b = first * ((127 - 74) << 7) * 0x10001;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %6, %6, %6}, {%5, %6}, {%6, %6, %6, %6};"
        : "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3]) : "r"(a), "r"(b), "r"(0));
    if (first) out[row] = d[0];
    a = first * (0x1000 | 1 << row << 16), b = first * 0x00010400;
    asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %4, %4, %4}, {%3, %4}, {%4, %4};"
        : "=r"(d[0]), "=r"(d[1]) : "r"(a), "r"(b), "r"(0));
    if (first) out[8 + row] = d[0] & 0xffff;
}

int main() {
    study<Half>(F16, F32);
    study<HalfToHalf>(F16, F16);
    study<Brain>(BF16, F32);
    study<Tensor>(TF32, F32);
    study<E4>(E4M3, F32);
    study<E5>(E5M2, F32);
    study<E4ToHalf>(E4M3, F16);
    study<E5ToHalf>(E5M2, F16);
    // Half of the least subnormal, and one tiny term that tips the tie if it is kept.
    Inputs tie = {[](int word) { return word == 0 ? 0x0400u : word == 1 ? 0x0001u : 0u; },
                  [](int word) { return word % 4 ? 0u : word / 4 % 4 == 0 ? 0x1000u : word / 4 % 4 == 1 ? 1u << word / 16 % 8 : 0u; },
                  [](int) { return 0u; }};
    tie.from_b = descriptor(0, 16, 128, 0);
    auto tipped = raw_multiply<HalfToHalf, true>(tie);
    show("a tie", tabulate<uint32_t>(8, [&](int row) { return tipped[row * 4 * COUNT] & 0xffff; }));
    Buffer<uint32_t> least(16);
    by_mma<<<1, 32>>>(least);
    show_rows({"mma near the least single", "mma on a tie"}, least.read());
    Inputs limits = ordinary(S8, S32);
    limits.c = [](int i) { return 0x80000000u + scramble(i) % 200000 - 100000; };
    both_forms<Saturating>("", limits);
}
