// With --cold, the second launch fetches its array again.
// options: --cold
// holds: all(stat(i, "dram.read_bytes") >= MiB / 4 for i in (0, 1))
__global__ void scale(float* a) { a[blockIdx.x * 256 + threadIdx.x] *= 2; }
int main() { float* a; cudaMalloc(&a, 1 << 18); scale<<<256, 256>>>(a); scale<<<256, 256>>>(a); return cudaDeviceSynchronize(); }
