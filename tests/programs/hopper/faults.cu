// nvcc: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// Misuses of Hopper's instructions. A fault ends the context, so each run makes the one that its argument names.
#include <functional>

#include "raw_copy.h"

WGMMA_16(Multiply, "m64n8k16.f32.f16.f16", float, 4, 0, 0);

__global__ void multiply(int a, int b, float *out) {
    Multiply::Accumulators d = {};
    uint32_t base = shared_address(aligned_shared());
    wgmma_fence();
    Multiply::run(d, descriptor(base + a, 128, 16, 1024), descriptor(base + b, 128, 16, 1024));
    wgmma_commit();
    wgmma_wait<0>();
    pin(d);
    out[threadIdx.x] = d[0];
}

__global__ void bulk(const char *from, int to, int bytes, int mask) {
    __shared__ Barrier arrived;
    arrived.init(1);
    cluster_sync();
    uint32_t at = shared_address(aligned_shared()) + to;
    if (mask)
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], %4;"
                     ::"r"(at), "l"(from), "r"(bytes), "r"(arrived.address()), "h"(uint16_t(mask)) : "memory");
    else
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     ::"r"(at), "l"(from), "r"(bytes), "r"(arrived.address()) : "memory");
    for (int i = 0; i < 20; i++) __nanosleep(20000);
    cluster_sync();
}

__global__ void remote(uint32_t rank, int offset, bool as_own, uint32_t *out) {
    __shared__ uint32_t value;
    value = 7 + cluster_rank();
    cluster_sync();
    if (cluster_rank() == 0) {
        uint32_t at = remote_address(&value, rank) + offset;
        if (as_own) asm volatile("ld.shared::cta.u32 %0, [%1];" : "=r"(*out) : "r"(at) : "memory");
        else asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(*out) : "r"(at) : "memory");
    }
    cluster_sync();
}

__global__ void with_map(const CUtensorMap *map) {
    __shared__ Barrier arrived;
    arrived.init(1);
    load_tile(aligned_shared(), *map, 0, 0, arrived);
    for (int i = 0; i < 20; i++) __nanosleep(20000);
}

int main(int argc, char **argv) {
    Buffer<char> data(4096);
    Buffer<uint32_t> out(128);
    const int SHARED = 8192 + SLACK;
    const Map tiled = {TYPE(UINT16, 2), {64, 40}, {16, 8}};
    const Map im2col = {TYPE(UINT16, 2), {16, 11, 5}, {8, 30}, 0, {1, 1, 1}, {-1}, {-2}};
    auto stored_map = [&](int offset, void *address) {
        CUtensorMap map = {};
        if (address) tiled.encode(&map, address);
        CHECK(cudaMemcpy(data + offset, &map, sizeof map, cudaMemcpyHostToDevice));
        with_map<<<1, 1, SHARED>>>((CUtensorMap *)(data + offset));
    };
#define KERNEL(NAME, ...) {NAME, [&] { __VA_ARGS__, printf(NAME ": %s\n", cudaGetErrorName(cudaDeviceSynchronize())); }}
#define TENSOR(NAME, MAP, ...) {NAME, [&] { copy(NAME, MAP, __VA_ARGS__); }}
    const std::vector<std::pair<std::string, std::function<void()>>> cases = {
        KERNEL("wgmma_a_outside", multiply<<<1, 128, SHARED>>>(100000, 0, (float *)out.data)),
        KERNEL("wgmma_b_outside", multiply<<<1, 128, SHARED>>>(0, 100000, (float *)out.data)),
        KERNEL("wgmma_just_outside", multiply<<<1, 128, SHARED>>>(2048, 0, (float *)out.data)),
        KERNEL("bulk_outside_shared", bulk<<<1, 1, SHARED>>>(data, 100000, 64, 0)),
        KERNEL("bulk_leaves_shared", bulk<<<1, 1, SHARED>>>(data, 8192, 4096, 0)),
        KERNEL("bulk_outside_global", bulk<<<1, 1, SHARED>>>(data + (1ll << 40), 0, 64, 0)),
        KERNEL("bulk_misaligned_source", bulk<<<1, 1, SHARED>>>(data + 8, 0, 64, 0)),
        KERNEL("bulk_misaligned_destination", bulk<<<1, 1, SHARED>>>(data, 8, 64, 0)),
        KERNEL("bulk_empty", bulk<<<1, 1, SHARED>>>(data, 0, 0, 0)),
        KERNEL("multicast_outside_cluster", launch(bulk, 2, 1, SHARED, 2, data.data, 0, 64, 5)),
        KERNEL("multicast_without_cluster", bulk<<<1, 1, SHARED>>>(data, 0, 64, 1)),
        KERNEL("rank_outside_cluster", launch(remote, 2, 1, 0, 2, 2, 0, false, out.data)),
        KERNEL("remote_outside_shared", launch(remote, 2, 1, 0, 2, 1, 100000, false, out.data)),
        KERNEL("remote_as_own", launch(remote, 2, 1, 0, 2, 1, 0, true, out.data)),
        KERNEL("map_of_zeros", stored_map(0, nullptr)),
        KERNEL("map_at_64_bytes", stored_map(64, data)),
        KERNEL("map_misaligned", stored_map(32, data)),
        KERNEL("tensor_outside_global", stored_map(0, data + (1ll << 40))),
        TENSOR("tile_outside_shared", tiled, LOAD, {0, 0}, {}, 102400),
        TENSOR("store_outside_shared", tiled, STORE, {0, 0}, {}, 102400),
        TENSOR("tile_misaligned", tiled, LOAD, {0, 0}, {}, 64),
        TENSOR("corner_misaligned", tiled, LOAD, {3, 0}),
        TENSOR("store_corner_misaligned", tiled, STORE, {3, 0}),
        TENSOR("store_negative_column", tiled, STORE, {-8, 0}),
        TENSOR("store_negative_row", tiled, STORE, {0, -1}),
        TENSOR("rank_too_low", tiled, LOAD, {0}),
        TENSOR("rank_too_high", tiled, LOAD, {0, 0, 0}),
        TENSOR("tile_of_im2col_map", im2col, LOAD, {0, 0, 0}),
        TENSOR("im2col_of_tiled_map", (Map{TYPE(UINT16, 2), {16, 11, 5}, {8, 2, 2}}), LOAD_IM2COL, {0, 0, 0}, {0}),
        TENSOR("add_of_u16", tiled, ADD, {0, 0}),
        TENSOR("add_of_s64", (Map{TYPE(INT64, 8), {8, 8}, {8, 8}}), ADD, {0, 0}),
        TENSOR("start_left_of_corner", im2col, LOAD_IM2COL, {0, -3, 0}, {0}),
        TENSOR("start_right_of_corner", im2col, LOAD_IM2COL, {0, 9, 0}, {0}),
        TENSOR("store_beyond_corners", im2col, STORE_IM2COL, {0, 4, 1}),
        TENSOR("xor_of_s32", (Map{TYPE(INT32, 4), {8, 8}, {8, 8}}), XOR, {0, 0}),
        TENSOR("xor_of_s64", (Map{TYPE(INT64, 8), {8, 8}, {8, 8}}), XOR, {0, 0}),
        TENSOR("xor_of_f32", (Map{TYPE(FLOAT32, 4), {8, 8}, {8, 8}}), XOR, {0, 0}),
        TENSOR("inc_of_s32", (Map{TYPE(INT32, 4), {8, 8}, {8, 8}}), INC, {0, 0}),
        TENSOR("inc_of_u64", (Map{TYPE(UINT64, 8), {8, 8}, {8, 8}}), INC, {0, 0}),
        TENSOR("min_of_f64", (Map{TYPE(FLOAT64, 8), {8, 8}, {8, 8}}), MIN, {0, 0}),
        TENSOR("min_of_f32", (Map{TYPE(FLOAT32, 4), {8, 8}, {8, 8}}), MIN, {0, 0}),
    };
    for (auto &[name, run] : cases)
        if (argc < 2) puts(name.c_str());
        else if (name == argv[1]) run();
}
