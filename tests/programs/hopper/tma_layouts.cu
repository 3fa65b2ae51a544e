// nvcc: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// Tensor copies at the edges of their rules: rows narrower than the swizzle, tiles off its boundary, ragged
// tensors, strides in the first dimension, and interleaved layouts.
#include "raw_copy.h"

int main() {
    const std::vector<cuuint32_t> ONES = {1, 1, 1, 1, 1};
    for (int swizzle : {1, 2, 3}) {
        for (cuuint32_t columns : {8u, 24u, 32u}) {
            if (columns >= 8u << swizzle) continue;
            Map narrow = {TYPE(UINT16, 2), {64, 40}, {columns, 19}, swizzle};
            copy(text("swizzle %d, rows of %u bytes", swizzle, 2 * columns), narrow, LOAD, {8, 3});
            copy(text("store, swizzle %d, rows of %u bytes", swizzle, 2 * columns), narrow, STORE, {8, 3});
        }
        Map whole = {TYPE(UINT16, 2), {64, 40}, {8u << swizzle, 19}, swizzle};
        copy(text("swizzle %d, shifted", swizzle), whole, LOAD, {0, 3}, {}, 384);
        copy(text("store, swizzle %d, shifted", swizzle), whole, STORE, {0, 3}, {}, 384);
    }
    Map ragged = {TYPE(UINT16, 2), {21, 9}, {32, 4}};
    copy("ragged", ragged, LOAD, {0, 7});
    copy("store, ragged", ragged, STORE, {0, 7});
    copy("add, ragged", {TYPE(UINT32, 4), {5, 9}, {8, 4}}, ADD, {0, 7});
    copy("store, ragged bytes", {TYPE(UINT8, 1), {19, 9}, {32, 4}}, STORE, {16, 2});
    copy("store, ragged 1D", {TYPE(UINT8, 1), {21}, {32}}, STORE, {0});
    copy("store, wholly outside", ragged, STORE, {32, 70});
    for (cuuint32_t step : {2u, 3u}) {
        copy(text("first stride %u", step), {TYPE(UINT32, 4), {64, 9}, {24, 4}, 0, {step, 1}}, LOAD, {4, 1});
        copy(text("store, first stride %u", step), {TYPE(UINT32, 4), {64, 9}, {24, 4}, 0, {step, 1}}, STORE, {4, 1});
    }
    copy("first stride 3, a part of 16 bytes", {TYPE(UINT32, 4), {64, 9}, {16, 4}, 0, {3, 1}}, LOAD, {4, 1});
    Map overlapping = {TYPE(UINT16, 2), {64, 9, 3}, {16, 4, 2}};
    overlapping.strides = {16, 0};
    copy("rows that overlap", overlapping, LOAD, {8, 1, 0});

    for (int interleave : {1, 2})
        for (int swizzle : {0, 1, 3}) {
            auto name = [&](const char *what) { return text("interleave %d, swizzle %d, %s", interleave, swizzle, what); };
            Map m = {TYPE(UINT16, 2), {24, 5, 3}, {8, 3, 2}, swizzle, ONES, {}, {}, interleave};
            copy(name("3D"), m, LOAD, {0, 0, 0});
            copy(name("3D inside"), m, LOAD, {8, 1, 1});
            copy(name("3D over the edges"), m, LOAD, {19, 3, -1});
            copy(name("store"), m, STORE, {19, 1, 1});
            m.steps = {2, 2, 1};
            copy(name("strides"), m, LOAD, {1, 1, 0});
            m = {TYPE(FLOAT32, 4), {6, 5, 4, 3}, {4, 3, 2, 2}, swizzle, ONES, {}, {}, interleave, 1};
            copy(name("4D"), m, LOAD, {-1, 1, 1, 1});
            m = {TYPE(UINT16, 2), {6, 5, 4, 3}, {8u * interleave, 40}, swizzle, ONES, {-1, -1}, {-1, 0}, interleave};
            copy(name("im2col"), m, LOAD_IM2COL, {0, 0, 0, 0}, {0, 0});
            copy(name("im2col with offsets"), m, LOAD_IM2COL, {2, 1, 1, 1}, {1, 2});
            m.box[0] *= 2, m.steps = {2, 1, 1, 1};
            copy(name("im2col of more channels"), m, LOAD_IM2COL, {1, 1, 1, 1}, {0, 0});
            m.lower = m.upper = {0, 0}, m.box[0] = 8;
            copy(name("im2col store"), m, STORE_IM2COL, {1, 1, 1, 1});
        }
}
