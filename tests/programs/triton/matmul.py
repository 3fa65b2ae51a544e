#!/usr/bin/env python3
"""An f16 matrix product with tl.dot on tiles of pointers, in grouped order: cp.async feeds wgmma."""

import math

import harness
import numpy as np
import triton
import triton.language as tl

TILE_M, TILE_N, TILE_K, GROUP = 128, 128, 64, 8


@triton.jit
def matmul(
    a, b, c, m, n, k, TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr, GROUP: tl.constexpr
):
    down, across = tl.swizzle2d(
        tl.program_id(1), tl.program_id(0), tl.num_programs(1), tl.num_programs(0), GROUP
    )
    row = down * TILE_M + tl.arange(0, TILE_M)[:, None]
    column = across * TILE_N + tl.arange(0, TILE_N)[None, :]
    inner = tl.arange(0, TILE_K)
    a += row * k + inner[None, :]
    b += inner[:, None] * n + column
    total = tl.zeros([TILE_M, TILE_N], tl.float32)
    for first in range(0, k, TILE_K):
        left = tl.load(a, (row < m) & (inner[None, :] < k - first), other=0.0)
        right = tl.load(b, (inner[:, None] < k - first) & (column < n), other=0.0)
        total = tl.dot(left, right, total)
        a += TILE_K
        b += TILE_K * n
    tl.store(c + row * n + column, total.to(tl.float16), (row < m) & (column < n))


def main():
    side = 256 * math.ceil(harness.start() ** 0.55)
    m, n, k = side - 16, side - 32, side + 48
    print(f"matmul: {m} x {n} x {k}")
    a, b = harness.uniform(1, [m, k], np.float16), harness.uniform(2, [k, n], np.float16)
    c = harness.output([m, n], np.float16)
    grid = (triton.cdiv(n, TILE_N), triton.cdiv(m, TILE_M))
    matmul[grid](
        harness.upload(a),
        harness.upload(b),
        c,
        m,
        n,
        k,
        TILE_M,
        TILE_N,
        TILE_K,
        GROUP,
        num_warps=8,
        num_stages=3,
    )
    got, rows = c.read(), harness.sample(m)
    harness.print_checksum(got)
    harness.finish(harness.close(got[rows], a[rows].astype(np.float32) @ b.astype(np.float32), 1e-3))


if __name__ == "__main__":
    main()
