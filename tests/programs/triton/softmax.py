#!/usr/bin/env python3
"""A fused softmax with one row to a program: two reductions across warps, exponentials and a division."""

import harness
import numpy as np
import triton
import triton.language as tl

COLUMNS = 1520


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, column < columns, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, weights / tl.sum(weights, 0), column < columns)


def main():
    rows = 96 * harness.start()
    print(f"softmax: {rows} x {COLUMNS}")
    x = harness.uniform(1, [rows, COLUMNS], limit=6)
    out = harness.output(x.shape, np.float32)
    softmax[(rows,)](harness.upload(x), out, COLUMNS, triton.next_power_of_2(COLUMNS), num_warps=8)
    got, want = out.read(), np.exp(x)
    harness.print_magnitude(got[:, 0])
    harness.finish(harness.close(got, want / want.sum(1, keepdims=True), 1e-5))


if __name__ == "__main__":
    main()
