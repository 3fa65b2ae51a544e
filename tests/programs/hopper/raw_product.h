// One wgmma on a given image of shared memory, registers and descriptors.
#pragma once

#include <functional>

#include "raw.h"

constexpr int IMAGE_WORDS = 8192, COUNT = 16;

struct Thread {
    uint32_t d[COUNT], a[4], metadata;
};

// Defines a form with 16 accumulator registers. Operand 22 is the metadata, and the tails follow B.
#define FORM(Name, OPCODE, SHARED_TAIL, REGISTER_TAIL)                                                           \
    struct Name {                                                                                                \
        static constexpr const char *form = OPCODE;                                                              \
        template <bool IN_REGISTERS>                                                                             \
        static DEVICE void run(Thread &t, uint64_t a, uint64_t b, int keep) {                                    \
            auto &d = t.d;                                                                                       \
            if constexpr (IN_REGISTERS) ISSUE(OPCODE, "{%18, %19, %20, %21}", REGISTER_TAIL);                    \
            else ISSUE(OPCODE, "%16", SHARED_TAIL);                                                              \
        }                                                                                                        \
    }
#define ISSUE(OPCODE, A, TAIL)                                                                                   \
    asm volatile("{ .reg .pred keep;\nsetp.ne.b32 keep, %23, 0;\nwgmma.fence.sync.aligned;\n"                    \
                 "wgmma.mma_async." OPCODE " {" LIST_16 "}, " A ", %17, " TAIL ";\n"                             \
                 "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0; }"                          \
                 : BIND_16(BIND_uint32_t, 0)                                                                     \
                 : "l"(a), "l"(b), "r"(t.a[0]), "r"(t.a[1]), "r"(t.a[2]), "r"(t.a[3]), "r"(t.metadata), "r"(keep) \
                 : "memory")

template <class Op, bool IN_REGISTERS>
__global__ void raw_product(const uint32_t *image, Thread *threads, uint64_t a, uint64_t b, int keep) {
    uint32_t *shared = (uint32_t *)aligned_shared();
    for (int i = threadIdx.x; i < IMAGE_WORDS; i += 128) shared[i] = image[i];
    fence_async();
    __syncthreads();
    Thread own = threads[threadIdx.x];
    uint64_t base = shared_address(shared) >> 4;
    Op::template run<IN_REGISTERS>(own, base + a, base + b, keep);
    threads[threadIdx.x] = own;
}

using Source = std::function<uint32_t(int)>;

struct Inputs {
    Source image, a, c, metadata = [](int) { return 0x44444444u; };
    uint64_t from_a = descriptor(0, 128, 16, 1024), from_b = descriptor(16384, 128, 16, 1024);
    bool keep = true;
};

// Gives the accumulators of each thread in turn.
template <class Op, bool IN_REGISTERS>
std::vector<uint32_t> raw_multiply(const Inputs &in) {
    std::vector<Thread> threads(128);
    for (int t = 0; t < 128; t++) {
        for (int i = 0; i < COUNT; i++) threads[t].d[i] = in.c(t * COUNT + i);
        for (int i = 0; i < 4; i++) threads[t].a[i] = in.a(t * 4 + i);
        threads[t].metadata = in.metadata(t);
    }
    Buffer<uint32_t> image(tabulate<uint32_t>(IMAGE_WORDS, in.image));
    Buffer<Thread> d(threads);
    raw_product<Op, IN_REGISTERS><<<1, 128, IMAGE_WORDS * 4 + SLACK>>>(image, d, in.from_a, in.from_b, in.keep);
    threads = d.read();
    return tabulate<uint32_t>(128 * COUNT, [&](int i) { return threads[i / COUNT].d[i % COUNT]; });
}

template <class Op>
void both_forms(const std::string &note, const Inputs &in) {
    result(Op::form + note + ", A in shared", raw_multiply<Op, false>(in));
    result(Op::form + note + ", A in registers", raw_multiply<Op, true>(in));
}

// Words of elements whose exponent fields lie from `low` to `high`. Of 16 elements, `zeros` are zero.
inline Source words(Format f, uint32_t seed, int low, int high, int zeros = 0) {
    return [=](int word) {
        uint32_t bits = 0;
        for (int i = 0; i < 4 / f.bytes; i++) {
            uint32_t r = scramble(seed * 0x3c6ef372u + word * 4 + i), s = scramble(r), size = r & ((1 << f.fraction) - 1);
            size = s >> 28 < zeros ? 0 : size | (low + (s & 0xffff) % (high - low + 1)) << f.fraction;
            bits |= (f.exponent ? r >> 31 << (f.exponent + f.fraction) | size : f.random(r)) << 8 * f.bytes * i;
        }
        return bits;
    };
}

inline Inputs ordinary(Format in, Format out) {
    auto near_one = [](Format f, int seed) { return f.exponent ? words(f, seed, f.bias() - 5, f.bias()) : words(f, seed, 0, 0); };
    return {near_one(in, 1), near_one(in, 2), near_one(out, 3)};
}
