#!/usr/bin/env python3
"""Layer normalisation of f16 rows, then the gradients of its weight and bias, summed with atomics."""

import harness
import numpy as np
import triton
import triton.language as tl

COLUMNS, EPSILON = 3072, 1e-5


@triton.jit
def forward(x, weight, bias, out, means, scales, columns, epsilon, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    x += row * columns
    sums = tl.zeros([BLOCK], tl.float32)
    for first in range(0, columns, BLOCK):
        column = first + tl.arange(0, BLOCK)
        sums += tl.load(x + column, column < columns, other=0.0).to(tl.float32)
    mean = tl.sum(sums, 0) / columns
    sums = tl.zeros([BLOCK], tl.float32)
    for first in range(0, columns, BLOCK):
        column = first + tl.arange(0, BLOCK)
        centred = tl.where(column < columns, tl.load(x + column, column < columns).to(tl.float32) - mean, 0.0)
        sums += centred * centred
    scale = 1 / tl.sqrt(tl.sum(sums, 0) / columns + epsilon)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    for first in range(0, columns, BLOCK):
        column = first + tl.arange(0, BLOCK)
        inside = column < columns
        normal = (tl.load(x + column, inside).to(tl.float32) - mean) * scale
        tl.store(
            out + row * columns + column,
            normal * tl.load(weight + column, inside) + tl.load(bias + column, inside),
            inside,
        )


@triton.jit
def gradients(x, upstream, means, scales, totals, columns, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    at = row * columns + column[None, :]
    normal = (tl.load(x + at).to(tl.float32) - tl.load(means + row)) * tl.load(scales + row)
    change = tl.load(upstream + at).to(tl.float32)
    tl.atomic_add(totals + column, tl.sum(change * normal, 0), sem="relaxed")
    tl.atomic_add(totals + columns + column, tl.sum(change, 0), sem="relaxed")


def main():
    rows = 64 * harness.start()
    print(f"layer_norm: {rows} x {COLUMNS}")
    x, upstream = (harness.uniform(seed, [rows, COLUMNS], np.float16, 3) for seed in (1, 2))
    weight, bias = (harness.uniform(seed, [COLUMNS], np.float16) for seed in (3, 4))
    d_x, out = harness.upload(x), harness.output(x.shape, np.float16)
    means, scales = (harness.output([rows], np.float32) for _ in range(2))
    d_upstream, totals = harness.upload(upstream), harness.upload(np.zeros([2, COLUMNS], np.float32))
    forward[(rows,)](
        d_x, harness.upload(weight), harness.upload(bias), out, means, scales, COLUMNS, EPSILON, 1024
    )
    gradients[(COLUMNS // 128, rows // 64)](
        d_x, d_upstream, means, scales, totals, COLUMNS, 64, 128, num_warps=8
    )

    x, upstream, got = x.astype(np.float32), upstream.astype(np.float32), out.read()
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + EPSILON)
    sums = np.stack([(upstream * normal).sum(0), upstream.sum(0)])
    harness.print_magnitude(got)
    harness.finish(
        harness.close(got, normal * weight + bias, 1e-3) and harness.close(totals.read(), sums, 1e-3)
    )


if __name__ == "__main__":
    main()
