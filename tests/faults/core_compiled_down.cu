// A block of launch 1 fits only with 63 registers a thread, so it spills some of its 80 accumulators in every trip.
// holds: stat(0, "sm.spill_instructions") == 0
// holds: stat(1, "sm.spill_instructions") > 16 * 16 * 2 * 10
__global__ void accumulate(const float* in, float* out, int trips) {
    float c[80], sum = 0;
#pragma unroll
    for (int i = 0; i < 80; i++) c[i] = threadIdx.x + i;
#pragma unroll 1
    for (int k = 0; k < trips; k++) {
        float v = in[k * 512 + threadIdx.x];
#pragma unroll
        for (int i = 0; i < 80; i++) c[i] = c[i] * v + v;
    }
#pragma unroll
    for (int i = 0; i < 80; i++) sum += c[i];
    out[threadIdx.x] = sum;
}
int main() {
    float* a;
    cudaMalloc(&a, 1 << 20);
    accumulate<<<1, 128>>>(a, a + 65536, 16);
    accumulate<<<1, 512>>>(a, a + 65536, 16);
    return cudaDeviceSynchronize();
}
