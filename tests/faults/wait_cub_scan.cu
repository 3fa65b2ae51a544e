// CUB's scan looks back over 32 tiles at once. It is bound by memory, as a copy is, and no chain through its tiles.
// holds: cycles(2) / cycles(0) < 3
#include <cub/device/device_scan.cuh>
__global__ void copy(const int *in, int *out) { int i = blockIdx.x * 256 + threadIdx.x; out[i] = in[i]; }
int main() {
  const int n = 1 << 19; int *in, *out; void *scratch; size_t bytes = 1 << 20;
  cudaMalloc(&in, 4 * n); cudaMalloc(&out, 4 * n); cudaMalloc(&scratch, bytes); cudaMemset(in, 0, 4 * n);
  copy<<<n / 256, 256>>>(in, out); cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, n);
  return cudaDeviceSynchronize();
}
