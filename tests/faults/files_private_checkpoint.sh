# A checkpoint holds the program's data, so only its owner can read it, also where it replaces an open one.
cat > p.cu <<'C'
__global__ void k() {}
int main() { k<<<1, 1>>>(); k<<<1, 1>>>(); return cudaDeviceSynchronize(); }
C
umask 000
for attempt in 1 2; do
  warpreel record --no-trace --checkpoint c.ckpt --at 1 -- p.cu
  test "$(stat -c %a c.ckpt)" = 600
  chmod 666 c.ckpt
done
