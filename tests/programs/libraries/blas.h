// The part of cuBLAS's and cuBLASLt's C interface that our programs call, so that they need no header of NVIDIA's.
#pragma once
#include <cuda_runtime.h>
#include <library_types.h>

#include <cstdint>

using Handle = struct OpaqueHandle*;
using Descriptor = struct OpaqueDescriptor*;
using Type = cudaDataType;

enum { OP_N, OP_T };
enum { COMPUTE_16F = 64, COMPUTE_32F = 68, COMPUTE_32F_PEDANTIC, COMPUTE_64F, COMPUTE_64F_PEDANTIC, COMPUTE_TF32 = 77 };
enum { LAYOUT_ORDER = 1, LAYOUT_BATCH_COUNT = 5, LAYOUT_BATCH_STRIDE };
enum { POINTER_MODE = 2, TRANSA, TRANSB, EPILOGUE = 7, BIAS_POINTER, AUX_POINTER = 11, AUX_LD };
enum { DEFAULT = 1, RELU = 2, BIAS = 4, GELU = 32, AUX = 128, DRELU = 136, DGELU = 192, BGRAD = 16, BGRADA = 256, BGRADB = 512 };
enum { MAX_WORKSPACE_BYTES = 1 };

struct Heuristic {
    uint64_t algorithm[8], workspace_bytes;
    int rest[6];
};

#define SHAPE Handle, int, int, int, int, int
#define MATRIX const void*, int
#define TYPED const void*, Type, int
#define SCALAR const void*

extern "C" {
int cublasCreate_v2(Handle*);
int cublasDestroy_v2(Handle);
int cublasSetStream_v2(Handle, cudaStream_t);
int cublasSetMathMode(Handle, int);
int cublasSetPointerMode_v2(Handle, int);
int cublasSetVector(int, int, MATRIX, MATRIX);
int cublasGetMatrix(int, int, int, MATRIX, MATRIX);

int cublasSgemm_v2(SHAPE, SCALAR, MATRIX, MATRIX, SCALAR, MATRIX);
int cublasDgemm_v2_64(Handle, int, int, int64_t, int64_t, int64_t, SCALAR, const void*, int64_t, const void*, int64_t, SCALAR,
                      void*, int64_t);
int cublasGemmEx(SHAPE, SCALAR, TYPED, TYPED, SCALAR, TYPED, int, int);
int cublasGemmBatchedEx(SHAPE, SCALAR, TYPED, TYPED, SCALAR, TYPED, int, int, int);
int cublasGemmStridedBatchedEx(SHAPE, SCALAR, TYPED, int64_t, TYPED, int64_t, SCALAR, TYPED, int64_t, int, int, int);
int cublasSgemv_v2(Handle, int, int, int, SCALAR, MATRIX, MATRIX, SCALAR, MATRIX);
int cublasDgemv_v2(Handle, int, int, int, SCALAR, MATRIX, MATRIX, SCALAR, MATRIX);
int cublasTSTgemvStridedBatched(Handle, int, int, int, SCALAR, MATRIX, int64_t, MATRIX, int64_t, SCALAR, MATRIX, int64_t, int);
int cublasSger_v2(Handle, int, int, SCALAR, MATRIX, MATRIX, MATRIX);
int cublasSgeam(Handle, int, int, int, int, SCALAR, MATRIX, SCALAR, MATRIX, MATRIX);
int cublasStrsm_v2(Handle, int, int, int, int, int, int, SCALAR, MATRIX, MATRIX);

int cublasAxpyEx(Handle, int, SCALAR, Type, TYPED, TYPED, Type);
int cublasScalEx(Handle, int, SCALAR, Type, TYPED, Type);
int cublasRotEx(Handle, int, TYPED, TYPED, SCALAR, SCALAR, Type, Type);
int cublasDotEx(Handle, int, TYPED, TYPED, void*, Type, Type);
int cublasNrm2Ex(Handle, int, TYPED, void*, Type, Type);
int cublasScopy_v2(Handle, int, MATRIX, MATRIX);
int cublasDswap_v2(Handle, int, MATRIX, MATRIX);
int cublasSasum_v2(Handle, int, MATRIX, void*);
int cublasIsamax_v2(Handle, int, MATRIX, int*);
int cublasIdamin_v2_64(Handle, int64_t, const void*, int64_t, int64_t*);
int cublasDrotg_v2(Handle, double*, double*, double*, double*);
int cublasRotgEx(Handle, void*, void*, Type, void*, void*, Type, Type);
int cublasDrotmg_v2(Handle, double*, double*, double*, const double*, double*);
int cublasDrotm_v2(Handle, int, MATRIX, MATRIX, const double*);

int cublasLtCreate(Handle*);
int cublasLtMatrixLayoutCreate(Descriptor*, Type, uint64_t, uint64_t, int64_t);
int cublasLtMatrixLayoutSetAttribute(Descriptor, int, const void*, size_t);
int cublasLtMatrixLayoutDestroy(Descriptor);
int cublasLtMatmulDescCreate(Descriptor*, int, Type);
int cublasLtMatmulDescSetAttribute(Descriptor, int, const void*, size_t);
int cublasLtMatmulDescGetAttribute(Descriptor, int, void*, size_t, size_t*);
int cublasLtMatmulDescDestroy(Descriptor);
int cublasLtMatmulPreferenceCreate(Descriptor*);
int cublasLtMatmulPreferenceSetAttribute(Descriptor, int, const void*, size_t);
int cublasLtMatmulAlgoGetHeuristic(Handle, Descriptor, Descriptor, Descriptor, Descriptor, Descriptor, Descriptor, int,
                                   Heuristic*, int*);
int cublasLtMatmul(Handle, Descriptor, SCALAR, const void*, Descriptor, const void*, Descriptor, SCALAR, const void*,
                   Descriptor, void*, Descriptor, const void*, void*, size_t, cudaStream_t);
}

template <class T>
int set(Descriptor matmul, int attribute, T value) {
    return cublasLtMatmulDescSetAttribute(matmul, attribute, &value, sizeof value);
}
