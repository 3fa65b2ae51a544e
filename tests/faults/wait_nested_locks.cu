// 12 blocks each take a lock of their own, and inside it one of 1 or 3 that they share. The inner lock orders the chains.
// holds: 10.8 < cycles(1) / cycles(0) < 13.8
// holds: 3.6 < cycles(2) / cycles(0) < 4.6
__device__ __forceinline__ void work(float *out) {
  __syncthreads();
  float x = out[blockIdx.x];
  for (int i = 0; i < 2000; i++) x = x * 1.0001f + 1;
  out[blockIdx.x] = x;
  __threadfence();
  __syncthreads();
}
__global__ void alone(float *out) { work(out); }
__global__ void nested(int *locks, int shared, float *out) {
  int *outer = locks + 32 + blockIdx.x, *inner = locks + blockIdx.x % shared;
  if (!threadIdx.x) { while (atomicCAS(outer, 0, 1)); while (atomicCAS(inner, 0, 1)); }
  work(out);
  if (!threadIdx.x) { atomicExch(inner, 0); atomicExch(outer, 0); }
}
int main() {
  int *words; float *out; cudaMalloc(&words, 4096); cudaMalloc(&out, 256); cudaMemset(words, 0, 4096); cudaMemset(out, 0, 256);
  alone<<<12, 32>>>(out);
  nested<<<12, 32>>>(words, 1, out); nested<<<12, 32>>>(words, 3, out);
  return cudaDeviceSynchronize();
}
