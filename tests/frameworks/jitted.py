"""JAX compiles a layer with a matmul for the GPU."""

import jax
import jax.numpy as jnp
import numpy as np

random = np.random.default_rng(0)
x, weights = random.normal(size=(96, 128)), random.normal(size=(128, 160)) / 16
layer = jax.jit(lambda x, weights: jnp.tanh(x @ weights + 1).sum(axis=1))
got = layer(x.astype(np.float32), weights.astype(np.float32))
assert {device.platform for device in got.devices()} == {"gpu"}, got.devices()
# JAX multiplies singles as tf32.
np.testing.assert_allclose(got, np.tanh(x @ weights + 1).sum(axis=1), rtol=1e-3)
print("PASS")
