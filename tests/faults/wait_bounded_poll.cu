// 12 blocks pass a baton, and each would give up after so many tries. Their chains are serial. A loop that does give up
// waits for nobody, and keeps its 200 rounds of a load from the L2.
// holds: 10.8 < cycles(1) / cycles(0) < 13.8
// holds: cycles(2) > cycles(0) + 200 * 50
// holds: cycles(2) < 4 * cycles(0) + 200 * 500
__device__ __forceinline__ void work(float *out) {
  __syncthreads();
  float x = out[blockIdx.x];
  for (int i = 0; i < 2000; i++) x = x * 1.0001f + 1;
  out[blockIdx.x] = x;
  __threadfence();
  __syncthreads();
}
__global__ void alone(float *out) { work(out); }
__global__ void relay(volatile int *baton, int first, int tries, float *out) {
  if (!threadIdx.x)
#pragma unroll 1
    for (int n = 0; n < tries; n++) if (*baton == first + blockIdx.x) break;
  work(out);
  if (!threadIdx.x) *baton = blockIdx.x + 1;
}
int main() {
  int *words; float *out; cudaMalloc(&words, 4096); cudaMalloc(&out, 256); cudaMemset(words, 0, 4096); cudaMemset(out, 0, 256);
  alone<<<12, 32>>>(out);
  relay<<<12, 32>>>(words, 0, 1000000, out); relay<<<12, 32>>>(words + 32, 100, 200, out);
  return cudaDeviceSynchronize();
}
