// A producer and a consumer each take a chain for each of 16 items. Through a ring of four slots they overlap, and
// the pair takes 17 chains. If the consumer holds the only slot while it works, it takes 32. A launch of one
// chain also pays for its start, up to a tenth of its time.
// holds: 15 < cycles(1) / cycles(0) < 19
// holds: 28 < cycles(2) / cycles(0) < 35
#include <cuda/atomic>
using Count = cuda::atomic_ref<int, cuda::thread_scope_device>;
__device__ float chain(float x) { for (int i = 0; i < 1000; i++) x = x * 1.0001f + 1; return x; }
__global__ void one(float *ring) { *ring = chain(*ring); }
__global__ void pair(float *ring, int *counts, int slots) {
  Count made(counts[0]), used(counts[32]);
  for (int i = 0; i < 16; i++) {
    if (blockIdx.x) while (i - used.load(cuda::memory_order_acquire) >= slots);
    else while (made.load(cuda::memory_order_acquire) <= i);
    ring[i % slots] = chain(ring[i % slots]);
    (blockIdx.x ? made : used).store(i + 1, cuda::memory_order_release);
  }
}
int main() {
  float *r; int *c; cudaMalloc(&r, 16); cudaMalloc(&c, 512); cudaMemset(r, 0, 16); cudaMemset(c, 0, 512);
  one<<<1, 1>>>(r); pair<<<2, 1>>>(r, c, 4); pair<<<2, 1>>>(r, c + 64, 1);
  return cudaDeviceSynchronize();
}
