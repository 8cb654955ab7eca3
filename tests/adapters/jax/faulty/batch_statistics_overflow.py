"""Only the running variance of a Flax model suffers, in the first batch of a new size."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

rng = np.random.default_rng(0)


class Model(nn.Module):
    @nn.compact
    def __call__(self, x):
        peak = self.variable("stats", "peak", jnp.zeros, 4)
        peak.value = 0.9 * peak.value + jnp.exp(x).mean(0)  # origin: step 4 forward
        return nn.Dense(2)(jnp.tanh(x))


model = Model()
variables = model.init(jax.random.key(0), jnp.ones((8, 4)))


@jax.jit
def train_step(variables, x):
    def loss_of(params):
        y, new = model.apply(variables | {"params": params}, x, mutable=["stats"])
        return (y**2).mean(), new

    gradients, new = jax.grad(loss_of, has_aux=True)(variables["params"])
    return new | {"params": jax.tree.map(lambda p, g: p - 0.1 * g, variables["params"], gradients)}


for step in range(8):
    x = rng.uniform(100, 200, (7, 4)) if step == 4 else rng.uniform(1, 2, (8, 4))
    variables = train_step(variables, x.astype("float32"))
# says: variables.stats.peak, one of the model's buffers
# says: Model/exp_1
