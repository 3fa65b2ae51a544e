// A thread's start, a hand-over and a join each put the next launch after the wait that came before.
// holds: launches == 4 and total >= sum(cycles(i) for i in range(4))
#include <thread>
__global__ void k(float* x) { float v = x[threadIdx.x]; for (int i = 0; i < 2000; i++) v = v * v + 1; x[threadIdx.x] = v; }
float* x;
void step() { cudaStream_t s; cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking); k<<<1, 32, 0, s>>>(x); cudaStreamSynchronize(s); }
int main() { cudaMalloc(&x, 1024); pthread_barrier_t turn; pthread_barrier_init(&turn, 0, 2); step();
  std::thread first([&] { step(); pthread_barrier_wait(&turn); }), second([&] { pthread_barrier_wait(&turn); step(); });
  second.join(); step(); first.join(); }
