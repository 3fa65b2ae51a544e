// In each of 10 phases every block does a chain. A block's wait at grid.sync() ends with that phase, although the
// recording had let other blocks run on into the next. So does one at a barrier that the program builds itself.
// holds: 9 < cycles(1) / cycles(0) < 13
// holds: 9 < cycles(2) / cycles(0) < 13
#include <cooperative_groups.h>
__device__ void work(float *x) { float v = x[blockIdx.x]; for (int i = 0; i < 1000; i++) v = v * v + 1; x[blockIdx.x] = v; }
__global__ void one(float *x) { work(x); }
__global__ void with_grid_sync(float *x) { for (int p = 0; p < 10; p++) { work(x); cooperative_groups::this_grid().sync(); } }
__global__ void with_own(float *x, unsigned *count, volatile unsigned *phase) {
  for (int p = 0; p < 10; p++) {
    if (blockIdx.x == p) work(x);
    __threadfence();
    if (atomicAdd(count, 1) == gridDim.x - 1) { *count = 0; __threadfence(); *phase = p + 1; }
    else while (*phase == p);
  }
}
int main() {
  float *x; unsigned *c; cudaMalloc(&x, 128); cudaMalloc(&c, 8); cudaMemset(x, 0, 128); cudaMemset(c, 0, 8); void *args[] = {&x};
  one<<<15, 32>>>(x); cudaLaunchCooperativeKernel((void *)with_grid_sync, 15, 32, args); with_own<<<15, 1>>>(x, c, c + 1);
  return cudaDeviceSynchronize();
}
