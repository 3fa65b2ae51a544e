// nvcc: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// The host's side of clusters: shapes that kernels require, attributes, refusals and occupancy.
#include "raw.h"

DEVICE void describe(uint32_t *out) {
    asm("{ .reg .pred p;\nmov.pred p, %%is_explicit_cluster;\nselp.u32 %0, 1, 0, p;\nmov.u32 %1, %%cluster_nctarank;\n"
        "mov.u32 %2, %%nclusterid.x; }" : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]));
    out[3] = gridDim.x;
}
__global__ void plain(uint32_t *out) { describe(out); }
__global__ void settable(uint32_t *out) { describe(out); }
__global__ void __cluster_dims__(2, 2, 1) fixed(uint32_t *out) { describe(out); }
__global__ void __cluster_dims__(16, 1, 1) large(uint32_t *out) { describe(out); }
__global__ void __cluster_dims__() required(uint32_t *out) { describe(out); }
__global__ void __launch_bounds__(128, 1, 4) bounded(uint32_t *out) { describe(out); }
__global__ void __block_size__((32, 1, 1), (2, 1, 1)) counted(uint32_t *out) { describe(out); }

using Kernel = void (*)(uint32_t *);

struct Config {
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config;

    Config(dim3 grid, std::vector<unsigned> cluster, int threads = 32, size_t shared = 0) : config{grid, threads, shared, nullptr, attributes, 0} {
        if (cluster.empty()) return;
        add(cudaLaunchAttributeClusterDimension).clusterDim = {cluster[0], cluster[1], cluster[2]};
    }
    cudaLaunchAttributeValue &add(cudaLaunchAttributeID id) {
        attributes[config.numAttrs].id = id;
        return attributes[config.numAttrs++].val;
    }
};

void finish(const char *label, const char *status, Buffer<uint32_t> &out) {
    cudaGetLastError();
    show(text("%s -> %s", label, status).c_str(), out.read());
}

void run(const char *label, Kernel kernel, const Config &c) {
    Buffer<uint32_t> out(4);
    finish(label, cudaGetErrorName(cudaLaunchKernelEx(&c.config, kernel, out.data)), out);
}

void drive(const char *label, Kernel kernel, const Config &c) {
    Buffer<uint32_t> out(4);
    CUfunction function;
    CHECK(cudaGetFuncBySymbol(&function, (void *)kernel));
    dim3 g = c.config.gridDim;
    CUlaunchConfig config = {g.x, g.y, g.z, 32, 1, 1, 0, nullptr, (CUlaunchAttribute *)c.attributes, c.config.numAttrs};
    void *arguments[] = {&out.data};
    finish(label, text("%d", cuLaunchKernelEx(&config, function, arguments, nullptr)).c_str(), out);
}

void occupancy(const char *label, Kernel kernel, const Config &c) {
    int clusters = -1, size = -1;
    cudaError_t first = cudaOccupancyMaxActiveClusters(&clusters, kernel, &c.config);
    cudaError_t second = cudaOccupancyMaxPotentialClusterSize(&size, kernel, &c.config);
    cudaGetLastError();
    // How many fit depends on which SMs a card has lost.
    printf("%s: active %s %d, largest %s %d\n", label, cudaGetErrorName(first), getenv("FULL") ? clusters : std::min(clusters, 1),
           cudaGetErrorName(second), size);
}

void attributes(const char *label, Kernel kernel) {
    cudaFuncAttributes a;
    CHECK(cudaFuncGetAttributes(&a, kernel));
    printf("%s: must be set %d, %d x %d x %d, policy %d, non-portable %d; by the driver", label, a.clusterDimMustBeSet, a.requiredClusterWidth,
           a.requiredClusterHeight, a.requiredClusterDepth, a.clusterSchedulingPolicyPreference, a.nonPortableClusterSizeAllowed);
    CUfunction function;
    CHECK(cudaGetFuncBySymbol(&function, (void *)kernel));
    for (int attribute = 10, value; attribute <= 15; attribute++)
        printf(" %d", cuFuncGetAttribute(&value, CUfunction_attribute(attribute), function) ? -1 : value);
    printf("\n");
}

#define DO(what, ...) what(#what " " #__VA_ARGS__, __VA_ARGS__)

int main() {
    int supported;
    CHECK(cudaDeviceGetAttribute(&supported, cudaDevAttrClusterLaunch, 0));
    printf("cluster launch %d\n", supported);
    DO(attributes, plain), DO(attributes, fixed), DO(attributes, required), DO(attributes, bounded), DO(attributes, counted);
    DO(run, plain, {8, {}}), DO(run, plain, {8, {1, 1, 1}}), DO(run, plain, {8, {0, 0, 0}}), DO(run, plain, {8, {2, 0, 0}});
    DO(run, plain, {8, {1, 2, 1}}), DO(run, plain, {7, {7, 1, 1}}), DO(run, plain, {9, {9, 1, 1}}), DO(run, plain, {0, {2, 1, 1}});
    DO(run, plain, {8, {3, 1, 1}, 2048});
    DO(run, fixed, {dim3(4, 2), {}}), DO(run, fixed, {dim3(4, 2), {2, 2, 1}}), DO(run, fixed, {dim3(4, 2), {4, 1, 1}});
    DO(run, fixed, {dim3(4, 2), {1, 1, 1}}), DO(run, fixed, {dim3(4, 2), {0, 0, 0}}), DO(run, fixed, {dim3(4, 3), {}});
    DO(run, required, {8, {}}), DO(run, required, {8, {1, 1, 1}}), DO(run, required, {8, {4, 1, 1}});
    DO(run, bounded, {8, {4, 1, 1}}), DO(run, bounded, {8, {8, 1, 1}}), DO(run, large, {16, {}});
    DO(run, counted, {3, {}}), DO(run, counted, {3, {}, 1}), DO(run, counted, {3, {}, 64}), DO(run, counted, {4, {2, 1, 1}});
    DO(run, counted, {4, {4, 1, 1}}), DO(run, counted, {4, {}, 32, 64}), DO(drive, counted, {3, {}});
    DO(drive, plain, {8, {4, 1, 1}}), DO(drive, plain, {8, {3, 1, 1}}), DO(drive, plain, {16, {16, 1, 1}}), DO(drive, required, {8, {}});
    DO(drive, fixed, {dim3(4, 2), {4, 1, 1}});
    Config cooperative(8, {2, 1, 1}), spread(8, {2, 1, 1}), wrong(8, {2, 1, 1});
    cooperative.add(cudaLaunchAttributeCooperative).cooperative = 1;
    spread.add(cudaLaunchAttributeClusterSchedulingPolicyPreference).clusterSchedulingPolicyPreference = cudaClusterSchedulingPolicySpread;
    wrong.add(cudaLaunchAttributeClusterSchedulingPolicyPreference).clusterSchedulingPolicyPreference = cudaClusterSchedulingPolicy(7);
    DO(run, plain, cooperative), DO(run, plain, spread), DO(run, plain, wrong);

    DO(occupancy, plain, {8, {}}), DO(occupancy, plain, {8, {3, 1, 1}}), DO(occupancy, plain, {16, {16, 1, 1}}), DO(occupancy, plain, {0, {2, 1, 1}});
    DO(occupancy, plain, {8, {2, 1, 1}, 2048}), DO(occupancy, plain, {8, {2, 1, 1}, 32, 100000}), DO(occupancy, plain, {8, {2, 1, 1}, 0});
    DO(occupancy, fixed, {dim3(4, 2), {}}), DO(occupancy, fixed, {dim3(4, 2), {4, 1, 1}}), DO(occupancy, required, {8, {}});
    DO(occupancy, bounded, {8, {2, 1, 1}}), DO(occupancy, bounded, {8, {8, 1, 1}}), DO(occupancy, bounded, {8, {}});
    DO(occupancy, plain, {8, {2, 1, 1}}), DO(occupancy, plain, {8, {8, 1, 1}}), DO(occupancy, large, {16, {}}), DO(occupancy, counted, {3, {}});

    STATUS(cudaFuncSetAttribute(plain, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    STATUS(cudaFuncSetAttribute(large, cudaFuncAttributeNonPortableClusterSizeAllowed, 2));
    STATUS(cudaFuncSetAttribute(plain, cudaFuncAttributeClusterSchedulingPolicyPreference, 2));
    STATUS(cudaFuncSetAttribute(plain, cudaFuncAttributeClusterSchedulingPolicyPreference, 3));
    STATUS(cudaFuncSetAttribute(plain, cudaFuncAttributeClusterDimMustBeSet, 1));
    STATUS(cudaFuncSetAttribute(fixed, cudaFuncAttributeRequiredClusterWidth, 2));
    STATUS(cudaFuncSetAttribute(fixed, cudaFuncAttributeRequiredClusterWidth, 4));
    STATUS(cudaFuncSetAttribute(settable, cudaFuncAttributeRequiredClusterWidth, -1));
    STATUS(cudaFuncSetAttribute(settable, cudaFuncAttributeRequiredClusterWidth, 4));
    cudaGetLastError();
    DO(attributes, plain), DO(attributes, large), DO(attributes, settable), DO(run, settable, {8, {}});
    STATUS(cudaFuncSetAttribute(settable, cudaFuncAttributeRequiredClusterHeight, 1));
    STATUS(cudaFuncSetAttribute(settable, cudaFuncAttributeRequiredClusterDepth, 1));
    DO(attributes, settable), DO(run, settable, {8, {}}), DO(run, settable, {8, {2, 1, 1}});
    DO(run, plain, {9, {9, 1, 1}}), DO(run, plain, {17, {17, 1, 1}}), DO(run, plain, {dim3(1, 1, 16), {1, 1, 16}}), DO(run, large, {16, {}});
    DO(occupancy, plain, {16, {16, 1, 1}});
    CHECK(cudaFuncSetAttribute(plain, cudaFuncAttributeMaxDynamicSharedMemorySize, 200 << 10));
    for (unsigned size : {1, 2, 3, 4, 5, 6, 7, 8, 12, 16})
        for (auto [threads, shared] : {std::pair{32, 0}, {1024, 0}, {128, 60 << 10}, {128, 200 << 10}})
            occupancy(text("%u blocks of %d threads and %d bytes", size, threads, shared).c_str(), plain, {size, {size, 1, 1}, threads, size_t(shared)});

    // A graph's kernel node keeps its shape, and can be given another.
    Buffer<uint32_t> out(4);
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphNode_t node;
    size_t nodes = 1;
    Config captured(8, {2, 1, 1});
    CHECK(cudaStreamCreate(&stream));
    captured.config.stream = stream;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaLaunchKernelEx(&captured.config, plain, out.data));
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphGetNodes(graph, &node, &nodes));
    for (unsigned width : {4, 3}) {
        cudaGraphExec_t runnable;
        cudaLaunchAttributeValue value;
        CHECK(cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributeClusterDimension, &value));
        CHECK(cudaGraphInstantiate(&runnable, graph, 0));
        CHECK(cudaGraphLaunch(runnable, stream));
        show(text("a node of width %u", value.clusterDim.x).c_str(), out.read());
        value.clusterDim.x = width;
        STATUS(cudaGraphKernelNodeSetAttribute(node, cudaLaunchAttributeClusterDimension, &value));
    }
}
