// nvcc: -gencode arch=compute_80,code=sm_80 -gencode arch=compute_75,code=compute_75 -gencode arch=compute_90,code=compute_90
// The host counts on a body for Ampere, which only the machine code and the newer PTX have.
// holds: "result 1" in output
#include <cstdio>
__global__ void modern(int* p) {
#if __CUDA_ARCH__ >= 800
  *p = 1;
#endif
}
int main() { int* p; cudaMallocManaged(&p, 4); *p = 0; cudaDeviceProp d; cudaGetDeviceProperties(&d, 0);
  if (d.major >= 8) modern<<<1, 1>>>(p); cudaDeviceSynchronize(); printf("result %d\n", *p); }
