// One tensor copy of any mode, on a tensor whose 16-bit words hold their own numbers.
#pragma once

#include "box.h"
#include "raw.h"

constexpr int TILE_BYTES = 8192, TENSOR_BYTES = 32768;

enum Mode { LOAD, LOAD_IM2COL, STORE, STORE_IM2COL, ADD, ADD_IM2COL, MIN, MAX, XOR, INC };

struct Request {
    Mode mode;
    Corner corner;
    uint16_t offsets[3];
    int shift;  // Of the tile, from a 1024-byte boundary.
};

// Leaves the tile, and after it the count of bytes that a load reported to its barrier.
__global__ void raw_copy(MAP map, Request r, uint32_t *words) {
    __shared__ Barrier arrived;
    uint32_t *tile = (uint32_t *)aligned_shared(), at = shared_address(tile) + r.shift;
    for (int i = threadIdx.x; i < TILE_BYTES / 4; i += blockDim.x) tile[i] = words[i];
    if (threadIdx.x == 0) arrived.init(1);
    fence_async();
    __syncthreads();
    if (threadIdx.x == 0) {
        int bytes = TILE_BYTES + 16;
        arrived.arrive_expecting(bytes);
        Corner c = r.corner;
#define COPY(TEXT) \
    asm volatile(TEXT ";" ::COORDINATES(c), "r"(at), "l"(&map), "r"(arrived.address()), "h"(r.offsets[0]), "h"(r.offsets[1]), "h"(r.offsets[2]) : "memory")
#define TO_SHARED(D, MODE, AT) "cp.async.bulk.tensor." D ".shared::cluster.global." MODE ".mbarrier::complete_tx::bytes [%5], [%6, " AT "], [%7]"
#define TO_GLOBAL(OPCODE, MODE, AT) COPY(OPCODE ".global.shared::cta." MODE ".bulk_group [%6, " AT "], [%5]")
#define BY_PIXEL_RANK(ISSUE)                                            \
    if (c.rank == 3) ISSUE("3d", "{%0, %1, %2}", "{%8}");               \
    else if (c.rank == 4) ISSUE("4d", "{%0, %1, %2, %3}", "{%8, %9}");  \
    else ISSUE("5d", "{%0, %1, %2, %3, %4}", "{%8, %9, %10}");
#define DO_LOAD(D, AT) COPY(TO_SHARED(D, "tile", AT))
#define DO_LOAD_IM2COL(D, AT, BY) \
    COPY("cp.async.bulk.prefetch.tensor." D ".L2.global.im2col [%6, " AT "], " BY ";\n" TO_SHARED(D, "im2col", AT) ", " BY)
#define DO_STORE(D, AT) TO_GLOBAL("cp.async.bulk.tensor." D, "tile", AT)
#define DO_STORE_IM2COL(D, AT, BY) TO_GLOBAL("cp.async.bulk.tensor." D, "im2col_no_offs", AT)
#define DO_ADD_IM2COL(D, AT, BY) TO_GLOBAL("cp.reduce.async.bulk.tensor." D, "add.im2col_no_offs", AT)
        switch (r.mode) {
        case LOAD: BY_RANK(c, DO_LOAD) break;
        case LOAD_IM2COL: BY_PIXEL_RANK(DO_LOAD_IM2COL) break;
        case STORE: BY_RANK(c, DO_STORE) break;
        case STORE_IM2COL: BY_PIXEL_RANK(DO_STORE_IM2COL) break;
        case ADD_IM2COL: BY_PIXEL_RANK(DO_ADD_IM2COL) break;
        case ADD: TO_GLOBAL("cp.reduce.async.bulk.tensor.2d", "add.tile", "{%0, %1}"); break;
        case MIN: TO_GLOBAL("cp.reduce.async.bulk.tensor.2d", "min.tile", "{%0, %1}"); break;
        case MAX: TO_GLOBAL("cp.reduce.async.bulk.tensor.2d", "max.tile", "{%0, %1}"); break;
        case XOR: TO_GLOBAL("cp.reduce.async.bulk.tensor.2d", "xor.tile", "{%0, %1}"); break;
        case INC: TO_GLOBAL("cp.reduce.async.bulk.tensor.2d", "inc.tile", "{%0, %1}"); break;
        }
        commit_stores();
        wait_stores();
        // The count is unknown, so give the copy time, and then make up the rest a chunk at a time.
        for (int i = 0; i < 20; i++) __nanosleep(20000);
        for (uint32_t done = 0; !done && bytes > -TILE_BYTES; bytes -= 16)
            asm volatile("{ .reg .pred p;\nmbarrier.complete_tx.shared::cta.b64 [%1], 16;\n"
                         "mbarrier.test_wait.parity.shared::cta.b64 p, [%1], 0;\nselp.u32 %0, 1, 0, p; }"
                         : "=r"(done) : "r"(arrived.address()) : "memory");
        words[TILE_BYTES / 4] = bytes;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < TILE_BYTES / 4; i += blockDim.x) words[i] = tile[i];
}

// A tensor map's arguments. It is an im2col map if it has corners, and `box` is then {channels, pixels}.
struct Map {
    CUtensorMapDataType type;
    int bytes;
    std::vector<cuuint64_t> shape;
    std::vector<cuuint32_t> box;
    int swizzle = 0;
    std::vector<cuuint32_t> steps = {1, 1, 1, 1, 1};
    std::vector<int> lower, upper;
    int interleave = 0, fill = 0, promotion = 0;
    std::vector<cuuint64_t> strides;  // Dense, with rows padded to 32 bytes, unless given.

    CUresult encode(CUtensorMap *map, void *data) const {
        cuuint64_t dense[6], stride = (shape[0] * (interleave ? 16 * interleave : bytes) + 31) / 32 * 32;
        for (size_t d = 1; d < shape.size(); stride *= shape[d++]) dense[d - 1] = stride;
        const cuuint64_t *used = strides.empty() ? dense : strides.data();
#define CHOICES steps.data(), CUtensorMapInterleave(interleave), CUtensorMapSwizzle(swizzle), CUtensorMapL2promotion(promotion), CUtensorMapFloatOOBfill(fill)
        if (lower.empty()) return cuTensorMapEncodeTiled(map, type, shape.size(), data, shape.data(), used, box.data(), CHOICES);
        return cuTensorMapEncodeIm2col(map, type, shape.size(), data, shape.data(), used, lower.data(), upper.data(), box[0], box[1], CHOICES);
    }
};

inline uint32_t numbered(int word) { return (2 * word + 1) | (2 * word + 2) << 16; }
inline uint32_t numbered_tile(int word) { return numbered(word) | 0x80008000u; }

// Prints the tile after a load, the tensor after a store, or what went wrong.
template <class Tensor = uint32_t(int), class Tile = uint32_t(int)>
void copy(const std::string &label, const Map &m, Mode mode, std::vector<int> start, std::vector<uint16_t> offsets = {},
          int shift = 0, Tensor *tensor = numbered, Tile *tile = numbered_tile) {
    Request request = {mode, {int(start.size())}, {}, shift};
    std::copy(start.begin(), start.end(), request.corner.at), std::copy(offsets.begin(), offsets.end(), request.offsets);
    Buffer<uint32_t> data(tabulate<uint32_t>(TENSOR_BYTES / 4, tensor)), words(tabulate<uint32_t>(TILE_BYTES / 4 + 1, tile));
    CUtensorMap map;
    if (CUresult status = m.encode(&map, data)) return (void)printf("%s: the encoder gives %d\n", label.c_str(), status);
    raw_copy<<<1, 128, TILE_BYTES + SLACK>>>(map, request, words);
    if (cudaError_t status = cudaDeviceSynchronize()) return (void)printf("%s: %s\n", label.c_str(), cudaGetErrorName(status));
    auto got = words.read();
    if (mode <= LOAD_IM2COL) result(text("%s, %d bytes", label.c_str(), int(got.back())), got);
    else result(label, data.read());
}
