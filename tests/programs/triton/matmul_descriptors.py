#!/usr/bin/env python3
"""C = A B^T in f16 through tensor descriptors: once made on the host, and once on the device in a persistent kernel."""

import math

import harness
import numpy as np
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

MAX_PROGRAMS = 132


@triton.jit
def one_tile(a, b, c, row, column, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for first in range(0, k, 64):
        total = tl.dot(a.load([row, first]), b.load([column, first]).T, total)
    c.store([row, column], total.to(tl.float16))


@triton.jit
def from_host(a, b, c, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    one_tile(a, b, c, tl.program_id(0) * ROWS, tl.program_id(1) * COLUMNS, k, ROWS, COLUMNS)


@triton.jit
def from_device(a, b, c, m, n, k, TILE: tl.constexpr):
    a_tiles = tl.make_tensor_descriptor(a, [m, k], [k, 1], [TILE, 64])
    b_tiles = tl.make_tensor_descriptor(b, [n, k], [k, 1], [TILE, 64])
    c_tiles = tl.make_tensor_descriptor(c, [m, n], [n, 1], [TILE, TILE])
    across = tl.cdiv(n, TILE)
    for tile in range(tl.program_id(0), tl.cdiv(m, TILE) * across, tl.num_programs(0)):
        one_tile(a_tiles, b_tiles, c_tiles, tile // across * TILE, tile % across * TILE, k, TILE, TILE)


def main():
    side = 256 * math.ceil(harness.start() ** 0.55)
    m, n, k = side - 16, side - 32, side + 48
    print(f"matmul_descriptors: {m} x {n} x {k}")
    a, b = harness.uniform(1, [m, k], np.float16), harness.uniform(2, [n, k], np.float16)
    d_a, d_b = harness.upload(a), harness.upload(b)
    first, second = (harness.output([m, n], np.float16) for _ in range(2))
    descriptors = map(TensorDescriptor.from_tensor, (d_a, d_b, first), ([128, 64], [256, 64], [128, 256]))
    from_host[(side // 128, side // 256)](*descriptors, k, 128, 256, num_warps=8, num_stages=3)
    programs = min(MAX_PROGRAMS, (side // 128) ** 2 // 2)
    from_device[(programs,)](d_a, d_b, second, m, n, k, 128, num_warps=4, num_stages=4)

    results, rows = [first.read(), second.read()], harness.sample(m)
    want = a[rows].astype(np.float32) @ b.astype(np.float32).T
    for got in results:
        harness.print_checksum(got)
    harness.finish(all(harness.close(got[rows], want, 1e-3) for got in results))


if __name__ == "__main__":
    main()
