"""The loss grows with the batch, in a call that is not opened."""

import jax
import jax.numpy as jnp
import numpy as np

rng = np.random.default_rng(0)
weight = jnp.zeros((4, 2))


@jax.jit
def train_step(weight, x):
    loss, gradient = jax.value_and_grad(lambda w: ((x @ w - x[:, :2]) ** 2).sum())(weight)
    return weight - 1e-4 * gradient, loss


for step in range(16):
    weight, loss = train_step(weight, rng.uniform(1, 2, (400 if step == 14 else 8, 4)))
result = [np.asarray(weight)]
# steps: 16
