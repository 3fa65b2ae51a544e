// The last block to count itself does a final chain, which follows the first block's chain on a GPU. A count whose
// value only picks a place orders nothing.
// holds: 1.8 < cycles(1) / cycles(0) < 2.3
// holds: cycles(2) / cycles(0) < 1.2
__device__ float chain(float x) { for (int i = 0; i < 2000; i++) x = x * 1.0001f + 1; return x; }
__global__ void one(float *o) { *o = chain(*o); }
__global__ void last(float *o, unsigned *count) {
  __shared__ bool is_last;
  if (!blockIdx.x) o[threadIdx.x] = chain(threadIdx.x);
  __threadfence(); __syncthreads();
  if (!threadIdx.x) is_last = atomicInc(count, gridDim.x) == gridDim.x - 1;
  __syncthreads();
  if (is_last) o[threadIdx.x] = chain(o[threadIdx.x]);
}
__global__ void append(float *o, unsigned *count) {
  float x = blockIdx.x ? 0 : chain(threadIdx.x);
  unsigned place = atomicAdd(count, 1);
  if (place < 1024) o[place] = blockIdx.x == gridDim.x - 1 ? chain(x) : x;
}
int main() {
  float *o; unsigned *c; cudaMalloc(&o, 4096); cudaMalloc(&c, 8); cudaMemset(o, 0, 4096); cudaMemset(c, 0, 8);
  one<<<1, 32>>>(o); last<<<15, 32>>>(o, c); append<<<15, 32>>>(o, c + 1);
  return cudaDeviceSynchronize();
}
