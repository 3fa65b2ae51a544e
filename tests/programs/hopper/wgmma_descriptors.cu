// nvcc: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// Which bytes a descriptor names: base offsets, starts off the pattern's boundary, and odd strides.
// Each 16 bytes of shared memory hold their own number, and row k of A picks element k of B's column.
#include <array>

#include "raw_product.h"

FORM(Dense, "sync.aligned.m64n64k16.f16.f16.f16", "keep, 1, 1, 0, 0", "keep, 1, 1, 0");
FORM(DenseTransposed, "sync.aligned.m64n64k16.f16.f16.f16", "keep, 1, 1, 0, 1", "keep, 1, 1, 1");
FORM(Sparse, "sp.sync.aligned.m64n64k32.f16.f16.f16", "%22, 0, keep, 1, 1, 0, 0", "%22, 0, keep, 1, 1, 0");
FORM(SparseTransposed, "sp.sync.aligned.m64n64k32.f16.f16.f16", "%22, 0, keep, 1, 1, 0, 1", "%22, 0, keep, 1, 1, 1");

template <class Op>
void sweep(const char *name) {
    Inputs in;
    in.image = [](int word) { return F16.encode(word / 4) * 0x10001u; };
    in.c = [](int) { return 0u; };
    in.a = [](int word) {
        int t = word / 4, i = word % 4, offset = row_of(t, 2 * i) % 16 - (t % 4 * 2 + i / 2 * 8);
        return offset == 0 ? 0x3c00u : offset == 1 ? 0x3c000000u : 0u;
    };
    in.metadata = [](int t) { return t / 32 % 2 ? 0xeeeeeeeeu : 0x44444444u; };
    const std::vector<std::array<int, 4>> cases = {{0, 4096, 1024, 0}, {32, 4096, 1024, 0},  {112, 4096, 1024, 0}, {384, 4096, 1024, 0}, {384, 4096, 1024, 3},
                                                   {0, 4096, 1024, 1}, {672, 4096, 1024, 6}, {0, 1168, 1200, 0},   {256, 640, 384, 2},   {0, 0, 0, 0}};
    for (int width : {16, 32, 64, 128})
        for (auto [start, leading, stride, base] : cases) {
            in.from_b = descriptor(start, width, leading, stride) | uint64_t(base) << 49;
            result(text("%s, rows of %d, start %d, offsets %d and %d, base %d", name, width, start, leading, stride, base),
                   raw_multiply<Op, true>(in));
        }
}

int main() {
    sweep<Dense>("dense");
    sweep<DenseTransposed>("dense transposed");
    sweep<Sparse>("sparse");
    sweep<SparseTransposed>("sparse transposed");
}
