// nvcc: -ldl
// Eight launches: set_up, two steps of forward and backward, profiled twice, and a last set_up.
// The toolkit of the tests has no NVTX header, so this loads the tool as that header does.
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>

extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

static int (*push)(const char *), (*pop)();

static int function_table(int group, void ***table, unsigned *size) {
    static void *unused, *slots[16];
    for (auto &slot : slots) slot = &unused;
    if (group == 1) slots[9] = &push, slots[11] = &pop;
    *table = slots, *size = 16;
    return 1;
}

static const void *export_table(unsigned) {
    static struct { size_t size; decltype(&function_table) get; } callbacks{16, function_table};
    return &callbacks;
}

__global__ void set_up(int *p) { p[threadIdx.x] = 1; }
__global__ void forward(int *p) { p[threadIdx.x] *= 2; }
__global__ void backward(int *p) { p[threadIdx.x] -= 1; }
template <int N> __global__ void profiled(int *p) { p[threadIdx.x] += N; }

int main() {
    void *tool = dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_LAZY);
    ((int (*)(decltype(&export_table)))dlsym(tool, "InitializeInjectionNvtx2"))(export_table);
    push("all");
    int *p;
    cudaMalloc(&p, 128);
    set_up<<<1, 32>>>(p);
    for (int step = 0; step < 2; step++) {
        push("step");
        forward<<<1, 32>>>(p);
        backward<<<1, 32>>>(p);
        pop();
    }
    cudaProfilerStart();
    profiled<1><<<1, 32>>>(p);
    profiled<2><<<1, 32>>>(p);
    cudaProfilerStop();
    pop();
    set_up<<<1, 32>>>(p);
    cudaDeviceSynchronize();
    puts("ended");
}
