// nvcc: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// Sparse wgmma in each type, with each selector, swizzle and transpose; and one-bit wgmma.
#include "raw_product.h"

#define SPARSE(Name, SHAPE, SELECTOR, SHARED_TAIL, REGISTER_TAIL) \
    FORM(Name, "sp.sync.aligned." SHAPE, "%22, " #SELECTOR ", keep" SHARED_TAIL, "%22, " #SELECTOR ", keep" REGISTER_TAIL)
SPARSE(Half0, "m64n32k32.f32.f16.f16", 0, ", 1, 1, 0, 0", ", 1, 1, 0");
SPARSE(Half1, "m64n32k32.f32.f16.f16", 1, ", -1, 1, 0, 0", ", -1, 1, 0");
SPARSE(Transposed, "m64n32k32.f32.bf16.bf16", 0, ", 1, -1, 1, 1", ", 1, -1, 1");
SPARSE(HalfToHalf, "m64n64k32.f16.f16.f16", 1, ", 1, 1, 0, 0", ", 1, 1, 0");
SPARSE(Tensor0, "m64n32k16.f32.tf32.tf32", 0, ", 1, 1", ", 1, 1");
SPARSE(Tensor1, "m64n32k16.f32.tf32.tf32", 1, ", 1, 1", ", 1, 1");
SPARSE(E4E5, "m64n32k64.f32.e4m3.e5m2", 0, ", 1, 1", ", 1, 1");
SPARSE(E4ToHalf, "m64n64k64.f16.e4m3.e4m3", 0, ", 1, 1", ", 1, 1");
SPARSE(Bytes, "m64n32k64.s32.s8.u8", 0, "", "");
FORM(Bits, "sync.aligned.m64n32k256.s32.b1.b1.and.popc", "keep", "keep");

// Metadata whose nibbles are drawn from `choices`.
Source nibbles(std::vector<uint32_t> choices) {
    return [=](int thread) {
        uint32_t word = 0;
        for (int i = 0; i < 8; i++) word |= choices[(scramble(thread * 8 + i + 77) >> 8) % choices.size()] << 4 * i;
        return word;
    };
}

template <class Op>
void layouts(const char *note, Format in, Format out) {
    Inputs inputs = ordinary(in, out);
    inputs.metadata = in.bytes == 4 ? nibbles({0x4, 0xe}) : nibbles({0x4, 0x8, 0xc, 0x9, 0xd, 0xe});
    for (int width : {128, 64, 32, 16}) {
        inputs.from_a = descriptor(0, width, 2048, 1024), inputs.from_b = descriptor(16384, width, 2048, 1024);
        both_forms<Op>(text("%s, rows of %d", note, width), inputs);
    }
}

int main() {
    layouts<Half0>("", F16, F32);
    layouts<Half1>(", selector 1", F16, F32);
    layouts<Transposed>(", transposed", BF16, F32);
    layouts<HalfToHalf>(", selector 1", F16, F16);
    layouts<Tensor0>("", TF32, F32);
    layouts<Tensor1>(", selector 1", TF32, F32);
    layouts<E4E5>("", E4M3, F32);
    layouts<E4ToHalf>("", E4M3, F16);
    layouts<Bytes>("", S8, S32);
    layouts<Bits>("", U8, S32);

    // The elements of B that the metadata leaves out play no part, not even as infinities or NaNs.
    Inputs wild = ordinary(F16, F32);
    wild.image = words(F16, 4, 0, 31), wild.metadata = nibbles({0x4, 0x8, 0xc, 0x9, 0xd, 0xe});
    both_forms<Half0>(", any exponent", wild);
    Inputs falling = ordinary(F16, F32);
    falling.metadata = nibbles({0x1, 0x2, 0x3, 0x6, 0x7, 0xb});
    both_forms<Half0>(", falling indices", falling);
    falling.metadata = nibbles({0x0, 0x5, 0xa, 0xf});
    both_forms<Half0>(", equal indices", falling);
}
