// nvcc: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// What bulk and tensor copies do to subnormals, zeros, infinities and NaNs when they round or reduce.
#include "raw_copy.h"

// Word `i` of a sequence of hard cases. The two sides of a reduction count at different speeds.
template <int BYTES, int FRACTION, int SPEED>
uint32_t hard(int word) {
    auto element = [](int i) {
        const uint64_t sign = 1ull << (8 * BYTES - 1), least = 1ull << FRACTION, infinity = sign - least, one = sign / 2 - least;
        const uint64_t sizes[] = {0, 1, least - 1, least, one + least / 2048 + 1, infinity - 1, infinity, infinity + 1,
                                  infinity + least / 2 + 5, sign - 1, least + least / 2, one + least / 2048};
        return sizes[i / SPEED % 12] | (i / SPEED / 12 % 2 ? sign : 0);
    };
    if (BYTES == 2) return element(2 * word) | element(2 * word + 1) << 16;
    return BYTES == 4 ? element(word) : element(word / 2) >> word % 2 * 32;
}

template <int BYTES, int FRACTION>
void tensor(const char *name, CUtensorMapDataType type, std::vector<Mode> modes) {
    Map m = {type, BYTES, {64, 10}, {64, 12}};
    m.fill = 1;
    for (Mode mode : modes)
        copy(text("%s, %s", name, mode == LOAD ? "load" : mode == STORE ? "store" : mode == ADD ? "add" : mode == MIN ? "min" : "max"),
             m, mode, {0, 0}, {}, 0, hard<BYTES, FRACTION, 1>, hard<BYTES, FRACTION, 24>);
}

constexpr int WORDS = 1152;

#define OPERATIONS(F)                                                                                                  \
    F(0, "add.noftz.f16", 2, 10) F(1, "min.f16", 2, 10) F(2, "max.f16", 2, 10) F(3, "add.noftz.bf16", 2, 7)            \
    F(4, "min.bf16", 2, 7) F(5, "max.bf16", 2, 7) F(6, "add.f32", 4, 23) F(7, "add.f64", 8, 52) F(8, "min.s64", 8, 52) \
    F(9, "max.u64", 8, 52) F(10, "add.s32", 4, 23) F(11, "inc.u32", 4, 23) F(12, "dec.u32", 4, 23) F(13, "xor.b64", 8, 52)

__global__ void reduce(int operation, uint32_t *to, const uint32_t *from) {
    __shared__ alignas(16) uint32_t values[WORDS];
    for (int i = threadIdx.x; i < WORDS; i += blockDim.x) values[i] = from[i];
    fence_async();
    __syncthreads();
#define REDUCE(NUMBER, OPERATION, BYTES, FRACTION)                                                      \
    if (threadIdx.x == 0 && operation == NUMBER)                                                        \
        asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group." OPERATION " [%0], [%1], %2;" \
                     ::"l"(to), "r"(shared_address(values)), "n"(WORDS * 4) : "memory");
    OPERATIONS(REDUCE)
    commit_stores();
    wait_stores();
}

void plain(int operation, const char *name, uint32_t (*old)(int), uint32_t (*added)(int)) {
    Buffer<uint32_t> to(tabulate<uint32_t>(WORDS, old)), from(tabulate<uint32_t>(WORDS, added));
    reduce<<<1, 128>>>(operation, to, from);
    result(name, to.read());
}

int main() {
#define TEST(NUMBER, OPERATION, BYTES, FRACTION) plain(NUMBER, OPERATION, hard<BYTES, FRACTION, 1>, hard<BYTES, FRACTION, 24>);
    OPERATIONS(TEST)
    tensor<2, 10>("f16", CU_TENSOR_MAP_DATA_TYPE_FLOAT16, {LOAD, ADD, MIN, MAX});
    tensor<2, 7>("bf16", CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, {LOAD, ADD, MIN, MAX});
    tensor<4, 23>("f32", CU_TENSOR_MAP_DATA_TYPE_FLOAT32, {LOAD, STORE, ADD});
    tensor<4, 23>("f32 ftz", CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ, {LOAD, STORE, ADD});
    tensor<4, 23>("tf32", CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, {LOAD, STORE, ADD});
    tensor<4, 23>("tf32 ftz", CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ, {LOAD, STORE, ADD});
    tensor<8, 52>("f64", CU_TENSOR_MAP_DATA_TYPE_FLOAT64, {LOAD, ADD});
}
