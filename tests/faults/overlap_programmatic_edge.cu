// nvcc: -arch=sm_90
// options: --config h100
// A graph of two long kernels, joined by a programmatic edge. The first lets the second start at once.
// holds: total < 0.7 * (cycles(0) + cycles(1))
__global__ void work(float *x) {
    cudaTriggerProgrammaticLaunchCompletion();
    float v = threadIdx.x;
    for (int i = 0; i < 4000; i++) v = v * v + 1;
    cudaGridDependencySynchronize();
    x[threadIdx.x] += v;
}

int main() {
    float *x;
    void *arguments[] = {&x};
    cudaGraph_t graph;
    cudaGraphNode_t from, to;
    cudaGraphExec_t runnable;
    cudaKernelNodeParams kernel = {(void *)work, 1, 32, 0, arguments};
    cudaGraphEdgeData edge = {cudaGraphKernelNodePortProgrammatic, 0, cudaGraphDependencyTypeProgrammatic}, stored = {};
    size_t count = 1;
    cudaMalloc(&x, 128), cudaGraphCreate(&graph, 0);
    cudaGraphAddKernelNode(&from, graph, nullptr, 0, &kernel), cudaGraphAddKernelNode(&to, graph, nullptr, 0, &kernel);
    cudaGraphAddDependencies(graph, &from, &to, &edge, 1), cudaGraphGetEdges(graph, &from, &to, &stored, &count);
    cudaGraphInstantiate(&runnable, graph, 0), cudaGraphLaunch(runnable, 0);
    return cudaDeviceSynchronize() || stored.type != edge.type;
}
