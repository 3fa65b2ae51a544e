// What a kernel has stored reaches DRAM when the L2 is flushed after it.
// options: --set l2.flush=true
// holds: stat(0, "dram.write_bytes") == MiB / 4
__global__ void fill(int* x) { x[blockIdx.x * 256 + threadIdx.x] = 1; }
int main() { int* x; cudaMalloc(&x, 256 << 10); fill<<<256, 256>>>(x); return cudaDeviceSynchronize(); }
