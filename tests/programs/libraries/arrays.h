// Arrays of any floating-point type, with their expected contents as doubles.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <tuple>
#include <vector>

#include "blas.h"

constexpr Type F16 = CUDA_R_16F, BF16 = CUDA_R_16BF, F32 = CUDA_R_32F, F64 = CUDA_R_64F;

inline int size_of(Type type) { return type == F64 ? 8 : type == F32 ? 4 : 2; }
inline Type wide(Type type) { return type == F64 ? F64 : F32; }

union Number {
    double f64;
    float f32;
    __half f16;
    __nv_bfloat16 bf16;

    Number(Type type, double value) {
        if (type == F64) f64 = value;
        else if (type == F32) f32 = value;
        else if (type == F16) f16 = __float2half(value);
        else bf16 = __float2bfloat16(value);
    }
    double as(Type type) const { return type == F64 ? f64 : type == F32 ? f32 : type == F16 ? float(f16) : float(bf16); }
};

inline int failures = 0;

template <class... Arguments>
std::string text(const char* format, Arguments... arguments) {
    char buffer[200];
    snprintf(buffer, sizeof buffer, format, arguments...);
    return buffer;
}

inline void expect(bool holds, const std::string& what) {
    if (!holds && failures++ < 40) printf("FAIL %s\n", what.c_str());
}

#define MUST(call) expect((call) == 0, text("line %d", __LINE__))

// Starts as small whole numbers, whose sums of products are exact in any order.
struct Array {
    Type type;
    std::vector<double> values;
    char* device;

    Array(Type type, size_t count) : type(type), values(count) {
        static uint32_t state = 1;
        for (double& value : values) value = int((state = state * 1664525 + 1013904223) >> 24) % 5 - 2;
        MUST(cudaMalloc(&device, count * size_of(type) + 8));
        upload();
    }
    Array(const Array&) = delete;
    ~Array() { cudaFree(device); }

    double& operator[](size_t index) { return values[index]; }
    char* at(size_t index) const { return device + index * size_of(type); }

    void upload() {
        std::vector<char> bytes(values.size() * size_of(type));
        for (size_t i = 0; i < values.size(); i++) {
            Number number(type, values[i]);
            memcpy(&bytes[i * size_of(type)], &number, size_of(type));
        }
        MUST(cudaMemcpy(device, bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
    }

    void fill(double value) {
        values.assign(values.size(), value);
        upload();
    }

    // Compares every element, so also those that must not have been written.
    void check(const std::string& what, double tolerance = 0) {
        std::vector<char> bytes(values.size() * size_of(type));
        MUST(cudaMemcpy(bytes.data(), device, bytes.size(), cudaMemcpyDeviceToHost));
        for (size_t i = 0; i < values.size(); i++) {
            Number number(type, 0);
            memcpy(static_cast<void*>(&number), &bytes[i * size_of(type)], size_of(type));
            double got = number.as(type), want = Number(type, values[i]).as(type);
            if (!(fabs(got - want) <= tolerance * (1 + fabs(want))) && !(std::isnan(got) && std::isnan(want)))
                return expect(false, what + text(": element %zu is %.12g, not %.12g", i, got, want));
        }
    }
};
