// nvcc: -arch=sm_90
// options: --config h100
// Each cluster of four loads one 64 x 64 tile of words for all its blocks. In kernel 1, half of each tile is outside the tensor.
// holds: 0.95 < stat(0, "dram.read_bytes") / (64 * 16384) < 1.05
// holds: 0.95 < stat(1, "dram.read_bytes") / (64 * 8192) < 1.05
#include <cuda.h>
#include <cuda_runtime.h>

__global__ void __cluster_dims__(4, 1, 1) share(const __grid_constant__ CUtensorMap map, int column) {
    __shared__ alignas(128) unsigned tile[64 * 64];
    __shared__ unsigned long long arrived;
    unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&arrived);
    asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16384;"
                 "barrier.cluster.arrive; barrier.cluster.wait;" ::"r"(barrier) : "memory");
    if (blockIdx.x % 4 == 0)
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                     " [%0], [%1, {%2, %3}], [%4], %5;"
                     ::"r"(to), "l"(&map), "r"(column), "r"(blockIdx.x * 16), "r"(barrier), "h"((unsigned short)15) : "memory");
    asm volatile("{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared.b64 done, [%0], 0; @!done bra AGAIN; }"
                 "barrier.cluster.arrive; barrier.cluster.wait;" ::"r"(barrier) : "memory");
}

int main() {
    void *data, *encode;
    cudaMalloc(&data, 4096 * 1024);
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
    cuuint64_t shape[] = {256, 4096}, pitch = 1024;
    cuuint32_t box[] = {64, 64}, steps[] = {1, 1};
    CUtensorMap map;
    ((decltype(&cuTensorMapEncodeTiled))encode)(&map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2, data, shape, &pitch, box, steps, {}, {}, {}, {});
    for (int column : {0, 224}) share<<<256, 1>>>(map, column);
    return cudaDeviceSynchronize();
}
