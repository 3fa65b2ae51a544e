# A launch that is recorded or sliced alone takes the time and moves the bytes that it does in the whole run.
cat > steps.cu <<'END'
#include <vector>
__global__ void scale(float *a, int n) { for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) a[i] *= 2; }
int main() {
  const int small = 1 << 16, large = 1 << 19;
  float *a, *b, *m; std::vector<float> h(large);
  cudaMalloc(&a, 4 * small); cudaMalloc(&b, 4 * large); cudaMallocManaged(&m, 4 * small);
  for (int i = 0; i < small; i++) m[i] = 1;
  scale<<<60, 256>>>(m, small);
  scale<<<60, 256>>>(a, small);
  scale<<<60, 256>>>(a, small);                  // 2 finds its array
  scale<<<60, 256>>>(b, large);
  scale<<<60, 256>>>(b + large - small, small);  // 4 finds the end of an array that does not fit
  scale<<<60, 256>>>(m, small);                  // 5 finds its pages on the device, and evicts dirty lines
  scale<<<60, 256>>>(a, small);
  cudaMemcpy(b, h.data(), 4 * large, cudaMemcpyHostToDevice);
  scale<<<60, 256>>>(a, small);                  // 7 has lost its array to the copy
  return cudaDeviceSynchronize();
}
END
warpreel record -o whole.reel -- steps.cu
warpreel record --launches 2,4,7 -o recorded.reel -- steps.cu
warpreel record --launches 2,4,7 --threads 1 -o serial.reel -- steps.cu
cmp recorded.reel serial.reel
warpreel slice whole.reel --launches 2,5,7 -o sliced.reel
warpreel slice sliced.reel --launches 5 -o twice.reel
for name in whole recorded sliced twice; do warpreel replay $name.reel --json $name.json; done
python3 - <<'END'
import json, os
whole = json.load(open("whole.json"))["launches"]
for name, indexes in ("recorded", [2, 4, 7]), ("sliced", [2, 5, 7]), ("twice", [5]):
    part = json.load(open(name + ".json"))
    assert [launch["index"] for launch in part["launches"]] == indexes
    assert not any("start empty" in warning for warning in part["warnings"])
    assert os.path.getsize(name + ".reel") < 8192
    for own in part["launches"]:
        right = whole[own["index"]]
        for key in "l1.misses", "l2.misses", "instruction_cache.misses":
            assert own["statistics"][key] == right["statistics"][key], (name, own["index"], key)
        # With the same misses, the order of arbitration still moves a launch this short by some per cent.
        assert abs(own["cycles"] / right["cycles"] - 1) < 0.1, (name, own["index"], own["cycles"], right["cycles"])
        for key in "dram.read_bytes", "dram.write_bytes":
            values = own["statistics"][key], right["statistics"][key]
            assert abs(values[0] - values[1]) < 0.1 * 2**18, (name, own["index"], key, values)
END
