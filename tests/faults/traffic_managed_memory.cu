// The host fills 1 MiB of managed memory. The first launch fetches it at 8 GB/s, and the second finds it on the device.
// holds: 91_750 < cycles(0) < 110_000 and stat(0, "link.migrated_bytes") == MiB
// holds: cycles(1) < 15_000 and stat(1, "link.migrated_bytes") == 0
__global__ void copy(const float4* a, float4* b) { int i = blockIdx.x * 256 + threadIdx.x; b[i] = a[i]; }
int main() { float4 *m, *o; cudaMallocManaged(&m, 1 << 20); cudaMalloc(&o, 1 << 20);
  for (int i = 0; i < 1 << 16; i++) m[i].x = i;
  copy<<<256, 256>>>(m, o); copy<<<256, 256>>>(m, o); return cudaDeviceSynchronize(); }
