"""What recording a TensorFlow step costs, as a multiple of the plain step, beside its own checker.

Each way is a process. They take turns on one core, so the thread that writes is paid for.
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
from collections.abc import Callable
from pathlib import Path
from typing import Any

from turn_taker import TurnTaker

MODES = ("eager", "function", "xla")
WAYS = ("plain", "tdbg", "check_numerics")
# Steps to warm up, and in each turn. The findings open most of steps 0 to 16, which says little of
# a long run. TensorFlow's checker is so slow in eager mode that it gets fewer.
STEPS, FEW_STEPS = (18, 4), (1, 1)
VOCABULARY, LENGTH, LAYERS, BATCH = 512, 64, 2, 16


def transformer(keras: Any, width: int) -> Any:
    layers = keras.layers
    tokens = keras.Input((LENGTH,), dtype="int32")
    x = layers.Embedding(VOCABULARY, width)(tokens)
    for _ in range(LAYERS):
        h = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(4, width // 4)(h, h, use_causal_mask=True)
        h = layers.Dense(4 * width, activation="gelu")(layers.LayerNormalization()(x))
        x += layers.Dropout(0.1)(layers.Dense(width)(h))
    return keras.Model(tokens, layers.Dense(VOCABULARY)(x))


def train(mode: str, way: str, width: int) -> None:
    """Each line of input is a number of steps, and is answered with their seconds of CPU."""
    import keras
    import numpy as np
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    if way == "check_numerics":
        tf.debugging.enable_check_numerics()
    model, optimizer = transformer(keras, width), keras.optimizers.AdamW()
    rng = np.random.default_rng(0)

    def train_step(tokens: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = model(tokens, training=True)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.roll(tokens, 1, 1), logits)
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    step: Callable[[Any], Any] = train_step
    if mode != "eager":
        step = tf.function(train_step, jit_compile=mode == "xla")
    for line in sys.stdin:
        started = time.process_time()
        for _ in range(int(line)):
            float(step(tf.constant(rng.integers(0, VOCABULARY, (BATCH, LENGTH), "int32"))))
        print(time.process_time() - started, flush=True)
    print(hashlib.sha256(b"".join(weight.tobytes() for weight in model.get_weights())).hexdigest())


def compare(mode: str, rounds: int, width: int, folder: Path) -> None:
    ways = WAYS[:2] if mode == "xla" else WAYS  # XLA has no kernel for that checker's op.
    steps = {
        way: FEW_STEPS if (mode, way) == ("eager", "check_numerics") else STEPS for way in ways
    }
    with contextlib.ExitStack() as stack:
        words = [__file__, "--width", str(width), "--train", mode]
        takers = [stack.enter_context(TurnTaker(way, [*words, way], folder)) for way in ways]
        for each in takers:
            each.train(steps[each.way][0])
        times = [
            {each.way: each.train(steps[each.way][1]) for each in takers} for _ in range(rounds)
        ]
        weights = {each.way: each.finish() for each in takers}
    plain = [turn["plain"] for turn in times]
    for way in ways[1:]:
        ratios = [turn[way] / turn["plain"] for turn in times]
        low, middle, high = statistics.quantiles(ratios, n=4, method="inclusive")
        cells = [
            f"{mode}, {1000 * statistics.median(plain):.0f} ms",
            way,
            f"{middle:.2f} ({low:.2f} to {high:.2f})",
            f"{sum(turn[way] for turn in times) / sum(plain):.2f}",
            ("yes" if weights[way] == weights["plain"] else "no") * (steps[way] == STEPS),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modes", nargs="*", default=MODES[:2], help=", ".join(MODES))
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--width", type=int, default=256, help="of the transformer's layers")
    parser.add_argument("--train", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train:
        mode, way = options.train
        train(mode, way, options.width)
        return
    if unknown := set(options.modes) - set(MODES):
        parser.error(f"there is no mode called {min(unknown)!r}")
    if options.rounds < 2:
        parser.error("a spread takes 2 rounds or more")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Plain step | Way | Median (quartiles) | Total | Same weights |")
    print("|---|---|---|---|---|")
    for mode in options.modes:
        with tempfile.TemporaryDirectory() as folder:
            compare(mode, options.rounds, options.width, Path(folder))


if __name__ == "__main__":
    main()
