// 12 blocks each run a chain behind a count that atomicCAS raises. As many chains overlap as there are permits: 12, 3, 2
// and 1. Readers keep nobody out. A bit that is set in the same way is a lock, wherever the loop tests it.
// holds: cycles(1) / cycles(0) < 1.3
// holds: 3.6 < cycles(2) / cycles(0) < 4.6
// holds: 5.4 < cycles(3) / cycles(0) < 6.9
// holds: 10.8 < cycles(4) / cycles(0) < 13.8
// holds: cycles(5) / cycles(0) < 1.3
// holds: 10.8 < cycles(6) / cycles(0) < 13.8
// holds: 10.8 < cycles(7) / cycles(0) < 13.8
#include <initializer_list>
__device__ __forceinline__ void work(float *out) {
  __syncthreads();
  float x = out[blockIdx.x];
  for (int i = 0; i < 2000; i++) x = x * 1.0001f + 1;
  out[blockIdx.x] = x;
  __threadfence();
  __syncthreads();
}
__global__ void alone(float *out) { work(out); }
__global__ void semaphore(int *count, int permits, float *out) {
  int seen;
  if (!threadIdx.x) do seen = *(volatile int *)count; while (seen >= permits || atomicCAS(count, seen, seen + 1) != seen);
  work(out);
  if (!threadIdx.x) atomicSub(count, 1);
}
__global__ void readers(int *count, float *out) {
  int seen;
  if (!threadIdx.x) do seen = *(volatile int *)count; while (seen < 0 || atomicCAS(count, seen, seen + 1) != seen);
  work(out);
  if (!threadIdx.x) atomicSub(count, 1);
}
template <bool tests_first> __global__ void bit(int *word, float *out) {
  int seen;
  if (!threadIdx.x) do seen = *(volatile int *)word;
    while ((tests_first && (seen & 1)) || atomicCAS(word, seen, seen | 1) != seen || (seen & 1));
  work(out);
  if (!threadIdx.x) atomicAnd(word, ~1);
}
int main() {
  int *words; float *out; cudaMalloc(&words, 4096); cudaMalloc(&out, 256); cudaMemset(words, 0, 4096); cudaMemset(out, 0, 256);
  alone<<<12, 32>>>(out);
  for (int permits : {12, 3, 2, 1}) semaphore<<<12, 32>>>(words, permits, out);
  readers<<<12, 32>>>(words, out); bit<true><<<12, 32>>>(words, out); bit<false><<<12, 32>>>(words, out);
  return cudaDeviceSynchronize();
}
