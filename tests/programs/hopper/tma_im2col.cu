// nvcc: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// im2col loads, stores and reductions in 3 to 5 dimensions, with corners, offsets, strides, swizzles and fill.
#include "raw_copy.h"

int main() {
    const std::vector<cuuint32_t> ONES = {1, 1, 1, 1, 1};
    Map line = {TYPE(UINT16, 2), {16, 11, 5}, {8, 30}, 0, ONES, {-1}, {-2}};
    copy("3D", line, LOAD_IM2COL, {8, -1, 0}, {0});
    copy("3D with an offset", line, LOAD_IM2COL, {0, 3, 1}, {2});
    copy("3D past the last image", line, LOAD_IM2COL, {0, 5, 3}, {1});
    copy("3D before the first image", line, LOAD_IM2COL, {0, 5, -1}, {1});
    Map image = {TYPE(UINT16, 2), {24, 7, 6, 3}, {16, 64}, 0, ONES, {-1, -2}, {-1, 0}};
    copy("4D", image, LOAD_IM2COL, {0, -1, -2, 0}, {0, 0});
    copy("4D with offsets", image, LOAD_IM2COL, {8, 2, 3, 0}, {2, 1});
    copy("4D past the last channel", image, LOAD_IM2COL, {16, 2, 3, 1}, {1, 2});
    copy("4D before the first channel", image, LOAD_IM2COL, {-8, 2, 3, 1}, {1, 2});
    copy("4D with large offsets", image, LOAD_IM2COL, {0, 2, 3, 1}, {257, 258});
    copy("4D with offsets of 16 bits", image, LOAD_IM2COL, {0, 2, 3, 1}, {0xffff, 0});
    image.steps = {1, 2, 3, 1};
    copy("4D with strides", image, LOAD_IM2COL, {0, -1, -2, 0}, {1, 1});
    copy("4D with strides, off their grid", image, LOAD_IM2COL, {0, 2, 0, 0}, {0, 0});
    image.steps = {1, 1, 1, 2}, image.box = {8, 100};
    copy("4D with a stride over images", image, LOAD_IM2COL, {0, 2, 3, 0}, {0, 0});
    image.steps = {2, 1, 1, 1}, image.box = {16, 20};
    copy("4D with a stride over channels", image, LOAD_IM2COL, {0, 2, 3, 0}, {0, 0});
    Map volume = {TYPE(FLOAT32, 4), {8, 5, 4, 3, 4}, {8, 128}, 1, {1, 1, 2, 1, 1}, {-1, 0, 1}, {0, -1, 1}, 0, 1};
    copy("5D with NaN fill", volume, LOAD_IM2COL, {0, 1, 0, 2, 0}, {1, 0, 0});
    copy("5D with offsets", volume, LOAD_IM2COL, {0, -1, 2, 1, 1}, {0, 2, 1});
    for (int swizzle : {1, 2, 3})
        for (cuuint32_t channels : {8u << swizzle, 8u}) {
            Map wide = {TYPE(FLOAT16, 2), {64, 6, 5, 4}, {channels, 50}, swizzle, ONES, {-1, -1}, {-1, -1}};
            copy(text("swizzle %d, %u channels", swizzle, channels), wide, LOAD_IM2COL, {0, 1, 2, 0}, {1, 2});
        }

    Map output = {TYPE(UINT32, 4), {12, 7, 6, 3}, {8, 64}, 1, ONES, {0, 0}, {0, 0}};
    copy("store", output, STORE_IM2COL, {0, 2, 3, 0});
    copy("store, clipped", output, STORE_IM2COL, {8, 2, 1, 2});
    copy("add", output, ADD_IM2COL, {4, 2, 3, 0});
    output.lower = {1, 2}, output.upper = {-2, -1};
    copy("store inside corners", output, STORE_IM2COL, {0, 2, 3, 0});
    output.steps = {1, 2, 2, 1};
    copy("store with strides", output, STORE_IM2COL, {0, 1, 2, 0});
    copy("store 3D", {TYPE(UINT16, 2), {16, 11, 5}, {8, 30}, 0, ONES, {0}, {0}}, STORE_IM2COL, {8, 4, 1});
    copy("store 5D", {TYPE(UINT8, 1), {32, 5, 4, 3, 4}, {32, 99}, 0, ONES, {0, 0, 0}, {0, 0, 0}}, STORE_IM2COL, {0, 4, 1, 2, 0});
}
