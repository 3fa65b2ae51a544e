// A host that polls a stream until it is done has ordered the next launch after it.
// holds: total >= cycles(0) + cycles(1)
__global__ void k(float* x) { float v = x[threadIdx.x]; for (int i = 0; i < 2000; i++) v = v * v + 1; x[threadIdx.x] = v; }
int main() { float* x; cudaMalloc(&x, 1024); cudaStream_t a, b; cudaStreamCreate(&a); cudaStreamCreate(&b);
  k<<<1, 32, 0, a>>>(x); while (cudaStreamQuery(a)) {} k<<<1, 32, 0, b>>>(x); return cudaDeviceSynchronize(); }
