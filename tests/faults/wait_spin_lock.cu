// 15 blocks each run a chain four times. Inside a lock the chains are serial. Beside one they overlap, although
// the recording ran one block after another.
// holds: 13 < cycles(1) / cycles(0) < 17
// holds: cycles(2) / cycles(0) < 1.5
// holds: 7 < cycles(3) / cycles(0) < 9.5
__device__ float chain(float x) { for (int i = 0; i < 1000; i++) x = x * 1.0001f + 1; return x; }
__device__ void acquire(int *lock) { while (atomicCAS(lock, 0, 1)); __threadfence(); }
__device__ void release(int *lock) { __threadfence(); atomicExch(lock, 0); }
__global__ void inside(int *lock, volatile float *sum) {
  for (int i = 0; i < 4; i++) { acquire(lock); *sum = chain(*sum); release(lock); }
}
__global__ void beside(int *lock, volatile float *sum) {
  for (int i = 0; i < 4; i++) { sum[1 + blockIdx.x] = chain(sum[1 + blockIdx.x]); acquire(lock); *sum += 1; release(lock); }
}
__global__ void in_shared(volatile float *sum) {
  __shared__ int lock;
  if (!threadIdx.x) lock = 0;
  __syncthreads();
  if (threadIdx.x % 32) return;
  for (int i = 0; i < 4; i++)
    for (bool done = false; !done;)
      if (!atomicExch(&lock, 1)) { *sum = chain(*sum); release(&lock); done = true; }
}
int main() {
  int *lock; float *sum; cudaMalloc(&lock, 4); cudaMalloc(&sum, 256); cudaMemset(lock, 0, 4); cudaMemset(sum, 0, 256);
  inside<<<1, 1>>>(lock, sum); inside<<<15, 1>>>(lock, sum); beside<<<15, 1>>>(lock, sum); in_shared<<<1, 256>>>(sum);
  return cudaDeviceSynchronize();
}
