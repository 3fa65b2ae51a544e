// nvcc: -lcuda
// What a program learns about its device and its kernels, and what it is refused. The argument picks the case.
#include <cuda.h>

#include <cstdio>
#include <string>

template <int COUNT> __device__ void shuffle(volatile int *values) {
    int held[COUNT];
    for (int i = 0; i < COUNT; i++) held[i] = values[i];
    for (int i = 0; i < COUNT; i++) values[i] = held[COUNT - 1 - i];
}

extern "C" __global__ void hungry(int *values) { shuffle<48>(values); }
extern "C" __global__ void __launch_bounds__(1024, 1) squeezed(int *values) { shuffle<96>(values); }
__global__ void add(int *value) { atomicAdd(value, 1); }

std::string ptx(const char *target) {
    std::string loads, stores;
    for (int i = 0; i < 60; i++) {
        loads += "ld.volatile.global.u32 v" + std::to_string(i) + ", [a];\n";
        stores += "st.volatile.global.u32 [a], v" + std::to_string(59 - i) + ";\n";
    }
    return std::string(".version 8.0\n.target ") + target + "\n.address_size 64\n.visible .entry k(.param .u64 p) {\n" +
           ".reg .u64 a; .reg .u32 v<60>;\nld.param.u64 a, [p];\n" + loads + stores + "ret;\n}";
}

void limits(int *values) {
    cudaDeviceProp device;
    cudaGetDeviceProperties(&device, 0);
    int most = device.sharedMemPerBlockOptin;
    printf("%d.%d, %d KiB a block, %d registers, %zu GiB\n", device.major, device.minor, most >> 10, device.regsPerBlock,
           device.totalGlobalMem >> 30);
    for (int bytes : {most + 1, most})
        puts(cudaGetErrorName(cudaFuncSetAttribute(add, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)));
    add<<<1, 1, most>>>(values);
}

void registers(int *values) {
    cudaFuncAttributes kernel;
    cudaFuncGetAttributes(&kernel, hungry);
    int blocks;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, hungry, 1024, 0);
    hungry<<<1, kernel.maxThreadsPerBlock>>>(values);
    printf("takes 1024: %d, fit: %d, at its limit: %s, ", kernel.maxThreadsPerBlock == 1024, blocks, cudaGetErrorName(cudaGetLastError()));
    hungry<<<1, 1024>>>(values);
    printf("at 1024: %s\n", cudaGetErrorName(cudaGetLastError()));
    squeezed<<<1, 32>>>(values);
}

void capped() {
    for (int options : {0, 1}) {
        CUjit_option option = CU_JIT_MAX_REGISTERS;
        void *most = (void *)32;
        CUmodule module;
        CUfunction kernel;
        int count;
        cuModuleLoadDataEx(&module, ptx("sm_75").c_str(), options, &option, &most);
        cuModuleGetFunction(&kernel, module, "k");
        cuFuncGetAttribute(&count, CU_FUNC_ATTRIBUTE_NUM_REGS, kernel);
        printf("%s ", count > 60 ? "free" : count <= 32 ? "capped" : "between");
    }
}

void newer_ptx(bool asks_first) {
    int major;
    CUmodule module;
    if (asks_first) cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    CUresult loaded = cuModuleLoadData(&module, ptx("sm_90").c_str());
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    printf("load %d, major %d\n", loaded, major);
}

// More addresses than there is memory; two pieces side by side; one piece in two places.
void mappings() {
    const size_t piece = 2 << 20;
    CUdeviceptr range;
    CUmemGenericAllocationHandle first, second;
    CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    size_t before, after, total;
    cudaMemGetInfo(&before, &total);
    printf("reserve %d", cuMemAddressReserve(&range, 2 * total, 0, 0, 0));
    cuMemCreate(&first, piece, &kind, 0), cuMemCreate(&second, piece, &kind, 0);
    cuMemMap(range, piece, 0, first, 0), cuMemMap(range + piece, piece, 0, second, 0);
    cuMemMap(range + 4 * piece, piece, 0, second, 0);
    cudaMemGetInfo(&after, &total);
    printf(", used %zu MiB, across %d", (before - after) >> 20, cuMemsetD32(range, 7, piece / 2));
    add<<<1, 1>>>((int *)(range + piece));
    cuMemUnmap(range, 2 * piece);
    int value;
    cuMemcpyDtoH(&value, range + 4 * piece, 4);
    printf(", elsewhere %d, unmapped %d\n", value, cuMemsetD32(range, 7, 1));
}

int main(int, char **argv) {
    std::string name = argv[1];
    int *values;
    cudaMalloc(&values, 4096);
    add<<<1, 1>>>(values);
    if (name == "limits") limits(values);
    if (name == "registers") registers(values);
    if (name == "capped") capped();
    if (name == "early" || name == "late") newer_ptx(name == "late");
    if (name == "mappings") mappings();
    if (name == "fault") add<<<1, 1>>>(nullptr);
    if (name == "needed") {
        cudaIpcMemHandle_t handle;
        cudaIpcGetMemHandle(&handle, values);
    }
    if (name == "optional") cuDeviceGetLuid(nullptr, nullptr, 0);
    if (name == "times") {
        cudaEvent_t event;
        float time;
        cudaEventCreate(&event), cudaEventRecord(event);
        for (int i = 0; i < 2; i++) cudaEventElapsedTime(&time, event, event);
    }
    cudaDeviceSynchronize();
}
