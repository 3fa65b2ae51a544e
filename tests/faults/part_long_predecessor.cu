// Launch 0 is too long to be simulated for launch 1's sake. Its array is in the L2 all the same.
// options: --launches 1
// holds: stat(0, "dram.read_bytes") < 0.1 * MiB / 4
__global__ void iterate(float* a, int n) { int i = blockIdx.x * 256 + threadIdx.x; float v = a[i];
  for (int j = 0; j < n; j++) v = v * v + 1;
  a[i] = v; }
int main() { float* a; cudaMalloc(&a, 1 << 18); iterate<<<256, 256>>>(a, 600); iterate<<<256, 256>>>(a, 1); return cudaDeviceSynchronize(); }
