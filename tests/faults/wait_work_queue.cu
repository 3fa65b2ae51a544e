// Blocks take 60 items from a queue until it is empty. 15 blocks share them, although the recording runs on one thread.
// holds: 12 < cycles(0) / cycles(1) < 16
__device__ float chain(float x) { for (int i = 0; i < 1000; i++) x = x * 1.0001f + 1; return x; }
__global__ void drain(unsigned *next, float *o) {
  __shared__ unsigned item;
  for (;;) {
    if (!threadIdx.x) item = atomicAdd(next, 1);
    __syncthreads();
    unsigned own = item;
    if (own >= 60) return;
    o[own * 32 + threadIdx.x] = chain(own + threadIdx.x);
    __syncthreads();
  }
}
int main() {
  unsigned *n; float *o; cudaMalloc(&n, 8); cudaMalloc(&o, 8192); cudaMemset(n, 0, 8);
  drain<<<1, 32>>>(n, o); drain<<<15, 32>>>(n + 1, o);
  return cudaDeviceSynchronize();
}
