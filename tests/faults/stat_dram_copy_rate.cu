// A copy kernel moves its 8 MiB at over 70% of the 253 bytes a cycle that DRAM has, less the end that stays in the L2.
// holds: 30_000 < cycles(0) < 47_000
__global__ void copy(const float4* a, float4* b) { int i = blockIdx.x * 256 + threadIdx.x; b[i] = a[i]; }
int main() { float4* a; cudaMalloc(&a, 8 << 20); copy<<<1024, 256>>>(a, a + (1 << 18)); return cudaDeviceSynchronize(); }
