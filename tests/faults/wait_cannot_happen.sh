# The first block waits for the last. A design that cannot hold both at once is refused, with the reason.
cat > backward.cu <<'END'
__global__ void backward(volatile int *flag) {
  if (blockIdx.x == gridDim.x - 1) *flag = 1;
  while (!*flag);
}
int main() { int *f; cudaMalloc(&f, 4); cudaMemset(f, 0, 4); backward<<<100, 32>>>(f); return cudaDeviceSynchronize(); }
END
warpreel record -o t.reel -- backward.cu
warpreel replay t.reel
if warpreel replay t.reel --set sm.count=4 2> error; then false; fi
grep -q "only 32 of its 100 blocks" error
