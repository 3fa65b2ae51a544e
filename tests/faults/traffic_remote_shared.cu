// nvcc: -arch=sm_90
// Each load needs the one before. In launch 1 they go to the other block of the cluster, which is several times as far.
// holds: stat(0, "shared.remote_accesses") == 0 and stat(1, "shared.remote_accesses") == 2 * 128
// holds: cycles(1) > 2.5 * cycles(0)
#include <cooperative_groups.h>
__global__ void __cluster_dims__(2) chase(int* out, int other) {
    __shared__ int next[32];
    auto cluster = cooperative_groups::this_cluster();
    next[threadIdx.x] = (threadIdx.x + 1) % 32;
    cluster.sync();
    const int* chain = cluster.map_shared_rank(next, cluster.block_rank() ^ other);
    int at = threadIdx.x;
#pragma unroll 1
    for (int i = 0; i < 128; i++) at = chain[at];
    cluster.sync();
    out[threadIdx.x] = at;
}
int main() {
    int* out;
    cudaMalloc(&out, 128);
    chase<<<2, 32>>>(out, 0);
    chase<<<2, 32>>>(out, 1);
    return cudaDeviceSynchronize();
}
