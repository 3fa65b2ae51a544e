# Input also reaches the device through managed memory, struct arguments and flags. A change in any is refused.
# Padding and the process's own addresses differ from run to run, and are no change.
cat > p.cu <<'C'
#include <cstdio>
#include <cstring>
#include <unistd.h>
struct Job { char tag; int* out; int n; const void* host; };
__global__ void first(Job job, bool twice, const int* managed, const Job* copy) {
  *job.out = (job.tag + job.n + *managed + copy->n + (job.host != nullptr)) << twice;
}
__global__ void second(int* out) { printf("%d\n", *out); }
int main() {
  int n, twice, in_managed, in_copy, *managed;
  if (fscanf(fopen("in.txt", "r"), "%d %d %d %d", &n, &twice, &in_managed, &in_copy) != 4) return 1;
  Job job, other, *copy;
  memset(&job, getpid(), sizeof job);
  memset(&other, 0, sizeof other);
  cudaMalloc(&job.out, 4); cudaMalloc(&copy, sizeof other); cudaMallocManaged(&managed, 4);
  job.tag = 1; job.n = n; job.host = other.host = &n; other.n = in_copy; *managed = in_managed;
  cudaMemcpy(copy, &other, sizeof other, cudaMemcpyHostToDevice);
  first<<<1, 1>>>(job, twice, managed, copy); second<<<1, 1>>>(job.out);
  return cudaDeviceSynchronize();
}
C
echo 10 1 100 1000 > in.txt
warpreel record --no-trace --checkpoint c.ckpt --at 1 -- p.cu
test "$(warpreel record --no-trace --resume c.ckpt -- p.cu 2> told)" = 2224
if grep warning told; then false; fi
refused() {
  echo "$1" > in.txt
  if warpreel record -o changed.reel --resume c.ckpt -- p.cu 2> told; then false; fi
  grep "$2" told
  test ! -e changed.reel
}
refused '11 1 100 1000' 'other arguments'
refused '10 0 100 1000' 'other arguments'
refused '10 1 101 1000' 'other data in pinned, mapped or managed memory'
refused '10 1 100 1001' 'a copy to the device of 32 bytes has other data'
