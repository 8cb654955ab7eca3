"""What recording costs on a jitted transformer step in JAX, beside `jax_debug_nans`.

It runs in an environment with JAX, Flax and Optax. Each way is a process, and they take turns.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from turn_taker import TurnTaker

LAYERS, WIDTH, HEADS, LENGTH, BATCH, WORDS = 4, 256, 4, 128, 8, 1024
WARM_UP_STEPS = 17  # Most of these are opened for the findings.


def train(is_donating: bool) -> None:
    """Each line of input is a number of steps, and it answers with their seconds."""
    import jax
    import numpy as np
    import optax
    from flax import linen as nn

    class Transformer(nn.Module):
        @nn.compact
        def __call__(self, tokens: Any) -> Any:
            x = nn.Embed(WORDS, WIDTH)(tokens) + nn.Embed(LENGTH, WIDTH)(np.arange(LENGTH))
            for _ in range(LAYERS):
                x += nn.SelfAttention(HEADS)(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
                x += nn.Dense(WIDTH)(nn.gelu(nn.Dense(4 * WIDTH)(nn.LayerNorm()(x))))
            return nn.Dense(WORDS)(nn.LayerNorm()(x))

    def step(params: Any, state: Any, tokens: Any) -> Any:
        def loss_of(params: Any) -> Any:
            logits = model.apply(params, tokens[:, :-1])
            return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

        loss, gradients = jax.value_and_grad(loss_of)(params)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, loss

    rng, model, optimizer = np.random.default_rng(0), Transformer(), optax.adamw(1e-4)
    params = jax.jit(model.init)(jax.random.key(0), np.zeros((BATCH, LENGTH), int))
    state, compiled = optimizer.init(params), jax.jit(step, donate_argnums=(0, 1) * is_donating)
    for line in sys.stdin:
        started = time.perf_counter()
        for _ in range(int(line)):
            tokens = rng.integers(0, WORDS, (BATCH, LENGTH + 1))
            params, state, loss = compiled(params, state, tokens)
        loss.block_until_ready()
        print(time.perf_counter() - started, flush=True)
    print(
        hashlib.sha256(
            b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(params))
        ).hexdigest()
    )


def compare(rounds: int, words: list[str], folder: Path) -> None:
    ways = {"plain": {}, "tdbg": {}, "jax_debug_nans": {"JAX_DEBUG_NANS": "1"}}
    with contextlib.ExitStack() as stack:
        takers = [
            stack.enter_context(TurnTaker(way, [__file__, "--train", *words], folder, env))
            for way, env in ways.items()
        ]
        starts = {each.way: each.train(WARM_UP_STEPS) for each in takers}
        times = [{each.way: each.train(2) for each in takers} for _ in range(rounds)]
        weights = {each.way: each.finish() for each in takers}
    print(f"The plain step takes {1e3 * statistics.median(t['plain'] for t in times):.0f} ms.\n")
    print(
        f"| Way | Step time | The first {WARM_UP_STEPS} steps | Same weights |\n|---|---|---|---|"
    )
    for way in list(ways)[1:]:
        low, middle, high = statistics.quantiles([t[way] / t["plain"] for t in times], n=4)
        same = "yes" if weights[way] == weights["plain"] else "NO"
        start = starts[way] / starts["plain"]
        print(f"| {way} | {middle:.2f} ({low:.2f} to {high:.2f}) | {start:.2f} | {same} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--donate", action="store_true", help="the weights and the state")
    parser.add_argument("--train", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train:
        train(options.donate)
        return
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    with tempfile.TemporaryDirectory() as folder:
        compare(options.rounds, ["--donate"] * options.donate, Path(folder))


if __name__ == "__main__":
    main()
