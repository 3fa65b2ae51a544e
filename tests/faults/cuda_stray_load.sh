# A load one element before an array passes on a GPU. It may be dropped, but must not silently make a result.
cat > p.cu <<'C'
#include <cstdio>
__global__ void left(const volatile int* in, int* out, bool drops) {
  int value = in[(int)threadIdx.x - 1];
  out[threadIdx.x] = drops && threadIdx.x == 0 ? 7 : value;
}
int main(int count, char**) {
  int *in, *out, first = -1;
  cudaMalloc(&in, 128); cudaMalloc(&out, 128);
  left<<<1, 32>>>(in, out, count > 1);
  cudaMemcpy(&first, out, 4, cudaMemcpyDeviceToHost);
  printf("%d\n", first);
}
C
test "$(warpreel record --no-trace -- p.cu drop)" = 7
if warpreel record --no-trace -- p.cu 2> told; then false; fi
grep "stores a value from outside the program's memory" told
test "$(warpreel record --no-trace --allow-stray-loads -- p.cu)" = 0
