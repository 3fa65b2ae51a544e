// A scan in which each of 60 blocks needs the blocks before it. A chained one waits for their prefixes, and so is
// serial. A decoupled one can go on with their own sums, so only a slow sum holds it up: two chains, and one start.
// holds: 50 < cycles(1) / cycles(0) < 70
// holds: cycles(2) / cycles(0) < 1.6
// holds: 1.6 < cycles(3) / cycles(0) < 2.4
enum { NONE, SUM, PREFIX };
__device__ float chain(float x) { for (int i = 0; i < 1000; i++) x = x * 1.0001f + 1; return x; }
template <int NEEDS> __global__ void scan(volatile unsigned long long *status, unsigned *tiles, bool slow_first) {
  unsigned tile = atomicAdd(tiles, 1), sum = slow_first && !tile ? chain(tile) : 1, before = 0;
  status[tile] = (unsigned long long)SUM << 32 | sum;
  for (int other = tile - 1; other >= 0; other--) {
    unsigned long long seen;
    do seen = status[other]; while (seen >> 32 < NEEDS);
    before += seen;
    if (seen >> 32 == PREFIX) break;
  }
  if (!slow_first || tile) before += chain(before) > 0;
  status[tile] = (unsigned long long)PREFIX << 32 | before + sum;
}
int main() {
  unsigned long long *s; unsigned *t; cudaMalloc(&s, 4096); cudaMalloc(&t, 16); cudaMemset(s, 0, 4096); cudaMemset(t, 0, 16);
  scan<PREFIX><<<1, 1>>>(s, t, false); scan<PREFIX><<<60, 1>>>(s + 64, t + 1, false);
  scan<SUM><<<60, 1>>>(s + 128, t + 2, false); scan<SUM><<<60, 1>>>(s + 192, t + 3, true);
  return cudaDeviceSynchronize();
}
