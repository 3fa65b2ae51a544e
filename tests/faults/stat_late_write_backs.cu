// DRAM still has write-backs of launch 1 when that ends. They are its own, and no empty launch after it writes.
// options: --set clock.dram=231MHz
// holds: all(stat(i, name) == 0 for i in (2, 3) for name in ("dram.write_bytes", "dram.writes", "dram.busy_cycles"))
// holds: stat(1, "dram.write_bytes") == 128 * stat(1, "l2.write_backs") > 0
__global__ void fill(float4* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = make_float4(1, 2, 3, 4); }
__global__ void empty() {}
int main() {
    float4* out;
    cudaMalloc(&out, 8 << 20);
    empty<<<15, 1>>>();
    fill<<<256, 256>>>(out);
    empty<<<1, 1>>>();
    empty<<<1, 1>>>();
    return cudaDeviceSynchronize();
}
