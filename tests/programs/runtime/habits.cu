// What the host does between launches, which the trace must hold. The argument picks the case.
#include <unistd.h>

#include <cstdio>
#include <string>

__global__ void add(char *value) { *value += 1; }

void managed() {
    char *data;
    cudaMallocManaged(&data, 2 << 20);
    data[0] = data[1 << 20] = 1;
    add<<<1, 1>>>(data), add<<<1, 1>>>(data + (1 << 19));
    cudaDeviceSynchronize();
    add<<<1, 1>>>(data);
    cudaDeviceSynchronize();
    printf("%d\n", data[1 << 19]);
    add<<<1, 1>>>(data);
}

void addresses(cudaStream_t stream) {
    char *small, *large, *again, *first, *same, *other;
    cudaMalloc(&small, 8), cudaMalloc(&large, 5 << 20), cudaFree(large), cudaMalloc(&again, 3 << 20);
    cudaMallocAsync(&first, 4096, 0), add<<<1, 1>>>(first), cudaFreeAsync(first, 0);
    cudaMallocAsync(&other, 4096, stream), cudaMallocAsync(&same, 4096, 0);
    printf("on a page %d, again %d, same stream %d, other stream %d\n", size_t(large) % (2 << 20) == 0, again == large,
           same == first, other == first);
}

void queries(cudaStream_t stream, char *value) {
    printf("idle %d", cudaStreamQuery(stream));
    add<<<1, 1, 0, stream>>>(value);
    printf(", busy %d", cudaStreamQuery(stream));
    while (cudaStreamQuery(stream)) {}
    add<<<1, 1, 0, stream>>>(value);
    usleep(20000);
    printf(", after a sleep %d\n", cudaStreamQuery(stream));
}

void wishes(char *value) {
    cudaStream_t urgent;
    cudaStreamCreateWithPriority(&urgent, cudaStreamNonBlocking, -2);
    add<<<1, 1, 0, urgent>>>(value);
    cudaFuncSetAttribute(add, cudaFuncAttributePreferredSharedMemoryCarveout, 25);
    add<<<1, 1>>>(value);
    cudaMemcpyAsync(value + 64, value, 32, cudaMemcpyDeviceToDevice, urgent);
    cudaStreamDestroy(urgent);
    int count;
    cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0);
}

int main(int, char **argv) {
    std::string name = argv[1];
    cudaStream_t stream;
    char *value;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaMalloc(&value, 256);
    if (name == "managed") managed();
    if (name == "addresses") addresses(stream);
    if (name == "queries") queries(stream, value);
    if (name == "wishes") wishes(value);
    return cudaDeviceSynchronize();
}
