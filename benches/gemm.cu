// Times GEMM on a real GPU, through whichever cuBLAS is loaded. benches/gemm.py runs it with NVIDIA's and with ours.
// Prints a line for each case: type, name, m, n, k and microseconds. With --all, the time of each of cuBLASLt's
// algorithms follows.
#include <cuda_fp16.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "../tests/programs/libraries/blas.h"

void must(int status) {
    if (status != 0) fprintf(stderr, "a call gave status %d\n", status), exit(1);
}

// The values matter, since a tensor core draws less power on zeros.
template <class T>
__global__ void fill(T* values, size_t count) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        values[i] = sinf(i % 100003);
}

// The median over several replays of a graph of calls, so that the host's time does not count.
float microseconds(cudaStream_t stream, const std::function<int()>& call) {
    const int CALLS = 20, REPLAYS = 7;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaEvent_t start, end;
    must(call() || cudaEventCreate(&start) || cudaEventCreate(&end));
    must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    for (int i = 0; i < CALLS; i++) must(call());
    must(cudaStreamEndCapture(stream, &graph));
    must(cudaGraphInstantiate(&executable, graph, 0));
    must(cudaGraphLaunch(executable, stream));
    float times[REPLAYS];
    for (float& time : times) {
        must(cudaEventRecord(start, stream));
        must(cudaGraphLaunch(executable, stream));
        must(cudaEventRecord(end, stream));
        must(cudaEventSynchronize(end));
        must(cudaEventElapsedTime(&time, start, end));
    }
    std::sort(times, times + REPLAYS);
    return times[REPLAYS / 2] * 1000 / CALLS;
}

struct Case {
    const char* name;
    int transa, m, n, k, batches;
};

// GPT-2 small at 512 tokens, as PyTorch's nn.Linear and bmm call cuBLAS, and two squares.
const Case CASES[] = {
    {"qkv", OP_T, 2304, 512, 768, 1},        {"scores", OP_T, 512, 512, 64, 12},   {"context", OP_N, 64, 512, 512, 12},
    {"projection", OP_T, 768, 512, 768, 1},  {"mlp-up", OP_T, 3072, 512, 768, 1},  {"mlp-down", OP_T, 768, 512, 3072, 1},
    {"logits", OP_T, 50257, 512, 768, 1},    {"square", OP_N, 1024, 1024, 1024, 1}, {"square", OP_N, 4096, 4096, 4096, 1},
};

struct Kind {
    const char* name;
    Type type;
    int compute;
};

const Kind KINDS[] = {{"fp16", CUDA_R_16F, COMPUTE_32F}, {"fp32", CUDA_R_32F, COMPUTE_32F}, {"tf32", CUDA_R_32F, COMPUTE_TF32}};
const float ONE = 1, ZERO = 0;

void time_algorithms(Handle handle, cudaStream_t stream, Kind kind, Case it, void* const* matrices) {
    const int shapes[3][2] = {{it.transa ? it.k : it.m, it.transa ? it.m : it.k}, {it.k, it.n}, {it.m, it.n}};
    Descriptor matmul, preference, layouts[3];
    must(cublasLtMatmulDescCreate(&matmul, kind.compute, CUDA_R_32F) || cublasLtMatmulPreferenceCreate(&preference));
    must(set(matmul, TRANSA, it.transa));
    for (int i = 0; i < 3; i++) {
        int64_t stride = int64_t(shapes[i][0]) * shapes[i][1];
        must(cublasLtMatrixLayoutCreate(&layouts[i], kind.type, shapes[i][0], shapes[i][1], shapes[i][0]));
        must(cublasLtMatrixLayoutSetAttribute(layouts[i], LAYOUT_BATCH_COUNT, &it.batches, sizeof it.batches));
        must(cublasLtMatrixLayoutSetAttribute(layouts[i], LAYOUT_BATCH_STRIDE, &stride, sizeof stride));
    }
    Heuristic choices[16];
    int count = 0;
    must(cublasLtMatmulAlgoGetHeuristic(handle, matmul, layouts[0], layouts[1], layouts[2], layouts[2], preference, 16, choices, &count));
    for (int i = 0; i < count; i++)
        printf(" %.2f", microseconds(stream, [&] {
            return cublasLtMatmul(handle, matmul, &ONE, matrices[0], layouts[0], matrices[1], layouts[1], &ZERO, matrices[2],
                                  layouts[2], matrices[2], layouts[2], &choices[i], nullptr, 0, stream);
        }));
}

int main(int count, char**) {
    const size_t ELEMENTS = 50257 * 768;
    Handle handle;
    cudaStream_t stream;
    void* matrices[3];
    must(cublasCreate_v2(&handle) || cudaStreamCreate(&stream));
    must(cublasSetStream_v2(handle, stream));
    for (void*& matrix : matrices) must(cudaMalloc(&matrix, ELEMENTS * sizeof(float)));
    for (Kind kind : KINDS) {
        for (void* matrix : matrices)
            if (kind.type == CUDA_R_16F) fill<<<1024, 256, 0, stream>>>((__half*)matrix, ELEMENTS);
            else fill<<<1024, 256, 0, stream>>>((float*)matrix, ELEMENTS);
        for (Case it : CASES) {
            int lda = it.transa ? it.k : it.m;
            auto gemm = [&] {
                if (it.batches == 1)
                    return cublasGemmEx(handle, it.transa, OP_N, it.m, it.n, it.k, &ONE, matrices[0], kind.type, lda, matrices[1],
                                        kind.type, it.k, &ZERO, matrices[2], kind.type, it.m, kind.compute, -1);
                return cublasGemmStridedBatchedEx(handle, it.transa, OP_N, it.m, it.n, it.k, &ONE, matrices[0], kind.type, lda,
                                                  it.m * it.k, matrices[1], kind.type, it.k, it.k * it.n, &ZERO, matrices[2],
                                                  kind.type, it.m, it.m * it.n, it.batches, kind.compute, -1);
            };
            printf("%s %s %d %d %d %.2f", kind.name, it.name, it.m, it.n, it.k, microseconds(stream, gemm));
            if (count > 1) time_algorithms(handle, stream, kind, it, matrices);
            puts("");
        }
    }
}
