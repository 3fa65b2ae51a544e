// Preferring the L1 leaves 16 KiB of shared memory, which holds one block of launch 1. A block of launch 2 needs more, and gets it.
// holds: stat(1, "occupancy") < 0.3 * stat(0, "occupancy")
// holds: stat(2, "occupancy") > 1.5 * stat(1, "occupancy")
template <int WORDS, int> __global__ void stage(int* out) {
    __shared__ int s[WORDS];
    s[threadIdx.x] = out[threadIdx.x];
    __syncthreads();
    out[blockIdx.x * 128 + threadIdx.x] = s[threadIdx.x ^ 1];
}
int main() {
    int* out;
    cudaMalloc(&out, 1 << 20);
    cudaFuncSetCacheConfig(stage<3072, 1>, cudaFuncCachePreferL1);
    cudaFuncSetCacheConfig(stage<5120, 1>, cudaFuncCachePreferL1);
    stage<3072, 0><<<240, 128>>>(out);
    stage<3072, 1><<<240, 128>>>(out);
    stage<5120, 1><<<240, 128>>>(out);
    return cudaDeviceSynchronize();
}
