// nvcc: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// What the encoders accept, the bits that they write, and what tensormap.replace makes of each field.
#include <functional>

#include "raw_copy.h"

void *const ADDRESS = (void *)0x7f1234567800;

void show_map(const std::string &label, CUresult status, const CUtensorMap &map) {
    if (status != CUDA_SUCCESS) printf("%s -> %d\n", label.c_str(), status);
    else show(label.c_str(), (const uint32_t *)&map, 32);
}

void encode(const std::string &label, Map m, std::function<void(Map &)> change, void *address = ADDRESS) {
    CUtensorMap map;
    memset(&map, 0xee, sizeof map);
    change(m);
    show_map(label, m.encode(&map, address), map);
}

#define TILED(...) encode("tiled: " #__VA_ARGS__, tiled, [&](Map &m) { __VA_ARGS__; })
#define IM2COL(...) encode("im2col: " #__VA_ARGS__, im2col, [&](Map &m) { __VA_ARGS__; })

#define FIELDS(F)                                                                                                       \
    F(0, "global_address", "b64", "0x123456789a0") F(1, "rank", "b32", "4") F(2, "box_dim", "b32", "0, 256")            \
    F(3, "box_dim", "b32", "4, 7") F(4, "global_dim", "b32", "2, 100000") F(5, "global_dim", "b32", "0, 0")             \
    F(6, "global_stride", "b64", "1, 0xfedcba9870") F(7, "element_stride", "b32", "3, 8") F(8, "elemtype", "b32", "0")  \
    F(9, "elemtype", "b32", "7") F(10, "elemtype", "b32", "8") F(11, "elemtype", "b32", "9") F(12, "elemtype", "b32", "10") \
    F(13, "elemtype", "b32", "11") F(14, "elemtype", "b32", "12") F(15, "interleave_layout", "b32", "2")                \
    F(16, "swizzle_mode", "b32", "3") F(17, "fill_mode", "b32", "1") F(18, "global_stride", "b64", "3, 0x1f")

__global__ void replace(CUtensorMap *map, int field) {
#define REPLACE(NUMBER, FIELD, TYPE, VALUE) \
    if (field == NUMBER) asm volatile("tensormap.replace.tile." FIELD ".global.b1024." TYPE " [%0], " VALUE ";" ::"l"(map) : "memory");
    FIELDS(REPLACE)
    asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
}

int main() {
    CHECK(cudaFree(nullptr));
    const Map tiled = {TYPE(UINT16, 2), {64, 9, 5}, {16, 3, 2}};
    const Map im2col = {TYPE(UINT16, 2), {64, 9, 5, 3}, {16, 40}, 0, {1, 1, 1, 1, 1}, {-1, -2}, {-3, 4}};
    for (int type = 0; type <= 16; type++)
        encode(text("type %d", type), tiled, [&](Map &m) { m.type = CUtensorMapDataType(type), m.shape[0] = m.box[0] = 128; });
    for (int swizzle = 0; swizzle <= 7; swizzle++) encode(text("swizzle %d", swizzle), tiled, [&](Map &m) { m.swizzle = swizzle; });
    for (uint64_t address : {0x0ull, 0x10ull, 0x18ull, 1ull << 48, 1ull << 56, 1ull << 57, 1ull << 63})
        encode(text("address %#llx", (unsigned long long)address), tiled, [](Map &) {}, (void *)address);
    encode("interleave 2 at 16 bytes", tiled, [](Map &m) { m.interleave = 2, m.swizzle = 1; }, (void *)0x1010);
    TILED(m.shape = {64});
    TILED(m.shape = {64, 1023});
    TILED(m.shape = {64, 1024});
    TILED(m.shape = {64, 2}, m.strides = {1 << 20});
    TILED(m.shape = {64, 2, 3, 4, 5}, m.box = {8, 2, 3, 4, 5}, m.steps = {1, 2, 3, 4, 8});
    TILED(m.shape = {64, 2, 3, 4, 5, 6}, m.box = {8, 1, 1, 1, 1, 1}, m.steps.push_back(1));
    TILED(m.shape[1] = 0);
    TILED(m.shape[2] = 1ull << 32);
    TILED(m.shape[2] = (1ull << 32) + 1);
    TILED(m.strides = {0, 16});
    TILED(m.strides = {128, 8});
    TILED(m.strides = {0xab12345670, 0xfffffffff0});
    TILED(m.strides = {128, 1ull << 40});
    TILED(m.box[1] = 0);
    TILED(m.box = {256, 256, 1});
    TILED(m.box = {256, 228, 2});
    TILED(m.box = {256, 229, 2});
    TILED(m.box = {256, 256, 256});
    TILED(m.box = {256, 256, 4}, m.steps = {1, 2, 2});
    TILED(m.box = {8, 256, 8}, m.swizzle = 3);
    TILED(m.steps[0] = 0);
    TILED(m.steps[0] = 2);
    TILED(m.steps[0] = 3);
    TILED(m.steps[0] = 9);
    TILED(m.steps[1] = 2);
    TILED(m.steps[2] = 0);
    TILED(m.steps[2] = 9);
    TILED(m.box[0] = 32, m.steps[0] = 2, m.swizzle = 1);
    TILED(m.interleave = 1);
    TILED(m.interleave = 1, m.box[0] = 3);
    TILED(m.interleave = 1, m.box[0] = 128, m.swizzle = 1);
    TILED(m.interleave = 1, m.shape = {64, 9});
    TILED(m.interleave = 2);
    TILED(m.interleave = 2, m.swizzle = 1);
    TILED(m.interleave = 2, m.swizzle = 3);
    TILED(m.interleave = 2, m.swizzle = 1, m.strides = {48, 4096});
    TILED(m.interleave = 3);
    TILED(m.promotion = 1);
    TILED(m.promotion = 3);
    TILED(m.promotion = 4);
    TILED(m.type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16, m.fill = 1);
    TILED(m.type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16, m.fill = 2);
    IM2COL();
    IM2COL(m.shape = {64, 9});
    IM2COL(m.shape = {64, 9, 5}, m.lower = {-32768}, m.upper = {32767});
    IM2COL(m.shape = {64, 9, 5}, m.lower = {-32769});
    IM2COL(m.lower = {-128, -128}, m.upper = {127, 127});
    IM2COL(m.lower = {-129, 0});
    IM2COL(m.upper = {0, 128});
    IM2COL(m.shape = {64, 9, 5, 3, 2}, m.lower = {-16, 1, -2}, m.upper = {15, -1, 3});
    IM2COL(m.shape = {64, 9, 5, 3, 2}, m.lower = {0, 0, -17}, m.upper = {0, 0, 0});
    IM2COL(m.lower = {4, 0}, m.upper = {-4, 0});
    IM2COL(m.lower = {5, 0}, m.upper = {-4, 0});
    IM2COL(m.lower = {0, 4}, m.upper = {0, -4});
    IM2COL(m.box = {0, 40});
    IM2COL(m.box = {12, 40});
    IM2COL(m.box = {256, 40});
    IM2COL(m.box = {264, 40});
    IM2COL(m.box = {16, 0});
    IM2COL(m.box = {16, 1024});
    IM2COL(m.box = {16, 1025});
    IM2COL(m.box = {256, 1024});
    IM2COL(m.box = {32, 40}, m.swizzle = 1);
    IM2COL(m.steps = {2, 3, 4, 5});
    IM2COL(m.interleave = 1);
    IM2COL(m.interleave = 1, m.box[0] = 8);
    IM2COL(m.interleave = 1, m.box[0] = 3);
    IM2COL(m.interleave = 2, m.swizzle = 1);
    IM2COL(m.interleave = 1, m.lower = {20, 0});
    IM2COL(m.interleave = 1, m.lower = {0, 10});
    IM2COL(m.interleave = 1, m.lower = {0, 13});
    IM2COL(m.interleave = 1, m.lower = {61, 0});
    IM2COL(m.fill = 1);

    CUtensorMap maps[2] = {}, &map = maps[0];
    printf("encode into null -> %d\n", tiled.encode(nullptr, ADDRESS));
    printf("encode at 32 bytes -> %d\n", tiled.encode((CUtensorMap *)((char *)maps + 32), ADDRESS));
    cuuint64_t length = 64;
    cuuint32_t box = 16, step = 1;
    for (int rank : {0, 1})
        printf("rank %d without strides -> %d\n", rank,
               cuTensorMapEncodeTiled(&map, tiled.type, rank, ADDRESS, &length, nullptr, &box, &step, {}, {}, {}, {}));
    for (int interleave : {0, 2})
        for (uint64_t address : {0x0, 0x5008, 0x5010, 0x5020}) {
            Map m = tiled;
            m.interleave = interleave, m.swizzle = 1, m.encode(&map, ADDRESS);
            show_map(text("interleave %d, new address %#x", interleave, int(address)), cuTensorMapReplaceAddress(&map, (void *)address), map);
        }

    tiled.encode(&map, ADDRESS);
#define TEST(NUMBER, FIELD, TYPE, VALUE)                         \
    {                                                            \
        Buffer<CUtensorMap> stored(std::vector<CUtensorMap>{map}); \
        replace<<<1, 1>>>(stored, NUMBER);                       \
        show_map(FIELD " " VALUE, CUDA_SUCCESS, stored.read()[0]); \
    }
    FIELDS(TEST)
    Buffer<CUtensorMap> built(1);
    for (int field : {0, 1, 2, 4, 6, 7, 13, 16, 9}) replace<<<1, 1>>>(built, field);
    show_map("built from zeros", CUDA_SUCCESS, built.read()[0]);
}
