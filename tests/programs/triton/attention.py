#!/usr/bin/env python3
"""Flash attention, forward and not causal, on f16 heads of 128: two wgmma products around a running softmax."""

import math

import harness
import numpy as np
import triton
import triton.language as tl

HEAD, QUERIES, KEYS = 128, 128, 64


@triton.jit
def attention(q, k, v, out, length, sharpness, HEAD: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    head = tl.program_id(1) * length * HEAD + tl.arange(0, HEAD)[None, :]
    mine = head + (tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)[:, None]) * HEAD
    queries = tl.load(q + mine)
    top = tl.full([QUERIES], -float("inf"), tl.float32)
    total = tl.zeros([QUERIES], tl.float32)
    mixed = tl.zeros([QUERIES, HEAD], tl.float32)
    for first in range(0, length, KEYS):
        theirs = head + (first + tl.arange(0, KEYS)[:, None]) * HEAD
        scores = tl.dot(queries, tl.load(k + theirs).T) * sharpness
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        mixed = tl.dot(weights.to(tl.float16), tl.load(v + theirs), mixed * shrink[:, None])
        top, total = new_top, total * shrink + tl.sum(weights, 1)
    tl.store(out + mine, (mixed / total[:, None]).to(tl.float16))


def main():
    root = math.sqrt(harness.start())
    heads, length = int(1.6 * root), QUERIES * int(1 + 1.5 * root)
    print(f"attention: {heads} heads of {length} x {HEAD}")
    q, k, v = (harness.uniform(seed, [heads, length, HEAD], np.float16, 2) for seed in (1, 2, 3))
    out, sharpness = harness.output(q.shape, np.float16), math.log2(math.e) / math.sqrt(HEAD)
    inputs = map(harness.upload, (q, k, v))
    attention[(length // QUERIES, heads)](
        *inputs, out, length, sharpness, HEAD, QUERIES, KEYS, num_warps=8, num_stages=3
    )

    got, rows = out.read(), harness.sample(length)
    weights = np.exp2(q[:, rows].astype(np.float32) @ k.astype(np.float32).swapaxes(1, 2) * sharpness)
    want = weights @ v.astype(np.float32) / weights.sum(2, keepdims=True)
    harness.print_magnitude(got)
    harness.finish(harness.close(got[:, rows], want, 4e-3))


if __name__ == "__main__":
    main()
