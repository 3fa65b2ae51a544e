#!/usr/bin/env python3
"""A fused elementwise pass, max(a x + y, 0), over f32 and f16 vectors: masked, streaming accesses."""

import harness
import numpy as np
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def scale_add_relu(x, y, out, a, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    value = tl.fma(a, tl.load(x + at, inside), tl.load(y + at, inside).to(tl.float32))
    tl.store(out + at, tl.maximum(value, 0.0), inside)


def main():
    count, a = 200_016 * harness.start(), 2.5
    print(f"vector: {count} elements")
    x, y = harness.uniform(1, [count]), harness.uniform(2, [count], np.float16)
    out = harness.output([count], np.float32)
    scale_add_relu[(triton.cdiv(count, BLOCK),)](harness.upload(x), harness.upload(y), out, a, count, BLOCK)
    got = out.read()
    harness.print_checksum(got)
    harness.finish(np.array_equal(got, np.maximum(a * x + y, 0)))


if __name__ == "__main__":
    main()
