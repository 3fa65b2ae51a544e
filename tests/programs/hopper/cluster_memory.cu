// nvcc: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// Addresses in a cluster, its asynchronous stores and reductions, and its barrier among threads that diverge or exit.
#include <cooperative_groups.h>

#include "raw.h"

namespace cg = cooperative_groups;
constexpr int CLUSTER = 4, THREADS = 64, FACTS = 12;

__global__ void __cluster_dims__(CLUSTER, 1, 1) addresses(uint32_t *out) {
    __shared__ uint32_t value, *pointer;
    cg::cluster_group cluster = cg::this_cluster();
    uint32_t rank = cluster_rank(), next = (rank + 1) % CLUSTER, *own = cluster.map_shared_rank(&value, rank);
    uint32_t *other = cluster.map_shared_rank(&value, next);
    out += blockIdx.x * FACTS;
    value = 100 + rank;
    *cluster.map_shared_rank(&pointer, next) = &value;
    cluster.sync();
    out[0] = shared_address(&value) >> 24, out[1] = remote_address(&value, next) - shared_address(&value), out[2] = own == &value;
    asm("{ .reg .pred p;\nisspacep.shared p, %4;\nselp.u32 %0, 1, 0, p;\nisspacep.shared p, %5;\nselp.u32 %1, 1, 0, p;\n"
        "isspacep.shared::cluster p, %5;\nselp.u32 %2, 1, 0, p;\nisspacep.global p, %5;\nselp.u32 %3, 1, 0, p; }"
        : "=r"(out[3]), "=r"(out[4]), "=r"(out[5]), "=r"(out[6]) : "l"(own), "l"(other));
    asm("getctarank.shared::cluster.u32 %0, %1;" : "=r"(out[7]) : "r"(shared_address(&value)));
    asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(out[8]) : "r"(shared_address(&value)));
    asm volatile("{ .reg .u64 a;\ncvta.to.shared::cluster.u64 a, %1;\nld.shared::cluster.u32 %0, [a]; }" : "=r"(out[9]) : "l"(other));
    out[10] = *cluster.map_shared_rank(other, (rank + 2) % CLUSTER), out[11] = **(uint32_t *volatile *)&pointer;
    cluster.sync();
}

// Each thread works on 64 bytes of the next block, and each lane of one load reads another block.
__global__ void __cluster_dims__(CLUSTER, 1, 1) asynchronous(uint32_t *out) {
    __shared__ alignas(16) uint32_t target[THREADS * 16], source[THREADS];
    __shared__ Barrier done;
    uint32_t t = threadIdx.x, rank = cluster_rank(), next = (rank + 1) % CLUSTER, v = scramble(blockIdx.x * THREADS + t);
    for (int i = 0; i < 16; i++) target[t * 16 + i] = scramble(v + i);
    source[t] = v;
    if (t == 0) done.init(1), done.arrive_expecting(THREADS * 64);
    fence_async();
    cluster_sync();
    uint32_t to = remote_address(target + t * 16, next), barrier = remote_address(&done, next);
#define SEND(OPCODE, OPERATION, OFFSET, VALUE)                                                                  \
    asm volatile(OPCODE ".shared::cluster.mbarrier::complete_tx::bytes." OPERATION " [%0 + " #OFFSET "], " VALUE ", [%1];" \
                 ::"r"(to), "r"(barrier), "r"(v), "r"(~v), "l"(v * 0x123456789ull) : "memory")
    SEND("st.async", "v4.b32", 0, "{%2, %3, %3, %2}");
    SEND("st.async", "b64", 16, "%4");
    SEND("red.async.relaxed.cluster", "add.u64", 24, "%4");
    SEND("red.async.relaxed.cluster", "min.s32", 32, "%2");
    SEND("red.async.relaxed.cluster", "inc.u32", 36, "%2");
    SEND("red.async.relaxed.cluster", "xor.b32", 40, "%2");
    SEND("red.async.relaxed.cluster", "max.u32", 44, "%2");
    if (t % 2)
        asm volatile("cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.add.u32 [%0 + 48], [%1], 16, [%2];"
                     ::"r"(to), "r"(shared_address(source + t / 4 * 4)), "r"(barrier) : "memory");
    else
        asm volatile("cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.min.s32 [%0 + 48], [%1], 16, [%2];"
                     ::"r"(to), "r"(shared_address(source + t / 4 * 4)), "r"(barrier) : "memory");
    done.wait(0);
    cluster_sync();
    uint32_t far = remote_address(source + t, t % CLUSTER);
    asm volatile("red.shared::cluster.add.u32 [%0], %1;" ::"r"(far), "r"(v) : "memory");
    cluster_sync();
    asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(v) : "r"(far) : "memory");
    for (int i = 0; i < 16; i++) out[(blockIdx.x * THREADS + t) * 16 + i] = target[t * 16 + i] + (i == 0 ? v : 0);
    cluster_sync();
}

// Block 3 and some threads of the others leave early. The rest arrive on two sides of a branch.
__global__ void __cluster_dims__(CLUSTER, 1, 1) leaving(int rounds, uint32_t *out) {
    __shared__ uint32_t values[2][THREADS];
    uint32_t t = threadIdx.x, rank = cluster_rank(), v = scramble(blockIdx.x * THREADS + t);
    if (rank == 3 || t >= 40 + 12 * rank) return;
    for (int round = 0; round < rounds; round++) {
        values[round % 2][t] = v;
        if (v & 1) asm volatile("barrier.cluster.arrive;\nmul.lo.u32 %0, %0, 3;" : "+r"(v)::"memory");
        else asm volatile("barrier.cluster.arrive;\nadd.u32 %0, %0, 7;" : "+r"(v)::"memory");
        __syncthreads();
        cluster_wait();
        v += cg::this_cluster().map_shared_rank(values[round % 2], (rank + 1) % 3)[t % 40];
    }
    out[blockIdx.x * THREADS + t] = v;
    cluster_sync();
}

__global__ void elect(uint32_t *out) {
    for (uint32_t mask : {ALL_LANES, 0xffff0000u, 0x80000100u}) {
        if (mask >> threadIdx.x & 1)
            asm volatile("{ .reg .pred p;\nelect.sync %0|p, %1;\n@p add.u32 %0, %0, 256; }" : "=&r"(out[threadIdx.x]) : "r"(mask));
        out += 32;
    }
}

int main() {
    Buffer<uint32_t> facts(2 * CLUSTER * FACTS), sent(2 * CLUSTER * THREADS * 16), left(2 * CLUSTER * THREADS), elected(96);
    addresses<<<2 * CLUSTER, 1>>>(facts);
    show_rows(std::vector<const char *>(2 * CLUSTER, "addresses"), facts.read());
    asynchronous<<<2 * CLUSTER, THREADS>>>(sent);
    result("asynchronous", sent.read());
    elect<<<1, 32>>>(elected);
    result("elect", elected.read());
    fflush(stdout);
    leaving<<<2 * CLUSTER, THREADS>>>(5, left);
    result("leaving", left.read());
}
