// As with a spin lock, chains inside a ticket lock are serial and those beside it overlap.
// holds: 13 < cycles(1) / cycles(0) < 17
// holds: cycles(2) / cycles(0) < 1.5
struct Lock { unsigned next; volatile unsigned serving; };
__device__ float chain(float x) { for (int i = 0; i < 1000; i++) x = x * 1.0001f + 1; return x; }
__device__ void acquire(Lock *lock) { unsigned ticket = atomicAdd(&lock->next, 1); while (lock->serving != ticket) __nanosleep(20); }
__device__ void release(Lock *lock) { __threadfence(); lock->serving = lock->serving + 1; }
__global__ void inside(Lock *lock, volatile float *sum) {
  for (int i = 0; i < 4; i++) { acquire(lock); *sum = chain(*sum); release(lock); }
}
__global__ void beside(Lock *lock, volatile float *sum) {
  for (int i = 0; i < 4; i++) { sum[1 + blockIdx.x] = chain(sum[1 + blockIdx.x]); acquire(lock); *sum += 1; release(lock); }
}
int main() {
  Lock *lock; float *sum; cudaMalloc(&lock, 8); cudaMalloc(&sum, 256); cudaMemset(lock, 0, 8); cudaMemset(sum, 0, 256);
  inside<<<1, 1>>>(lock, sum); inside<<<15, 1>>>(lock, sum); beside<<<15, 1>>>(lock, sum);
  return cudaDeviceSynchronize();
}
