"""Puts PyTorch's own operator samples through capture and replay. docs/sweep.md has the method."""

from __future__ import annotations

import argparse
import collections
import contextlib
import inspect
import itertools
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

import tdbg

PASSES = ("forward", "backward", "in place")
MATCH, CHANGED, WRONG, CRASH = "match", "CHANGED BY RECORDING", "REPLAYED WRONG", "CRASH"
UNREAD, REFUSED, FAILURE = "no values: not a plain tensor", "replay refused", "TDBG FAILED"
FAULTS = (CHANGED, WRONG, CRASH, FAILURE)
_CANDIDATES = 40  # The samples are spread over this many of an op's first.
_SECONDS = 300  # for one op

Results = dict[tuple[int, str], list[torch.Tensor]]  # by sample and pass


@dataclass(frozen=True)
class Outcome:
    op: str
    pass_: str
    verdict: str
    detail: str = ""


def samples_of(op: Any, dtype: torch.dtype, most: int) -> list[Any]:
    torch.manual_seed(0)
    is_differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    every = op.sample_inputs("cpu", dtype, requires_grad=is_differentiable)
    first = list(itertools.islice(every, _CANDIDATES))
    count = min(most, len(first))
    return [first[(2 * n + 1) * len(first) // (2 * count)] for n in range(count)]


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def passes(op: Any, sample: Any) -> Iterator[tuple[str, list[torch.Tensor]]]:
    torch.manual_seed(0)
    outputs = tensors_in(op(sample.input, *sample.args, **sample.kwargs))
    yield "forward", outputs
    inputs = [t for t in tensors_in([sample.input, sample.args, sample.kwargs]) if t.requires_grad]
    ends = [tensor for tensor in outputs if tensor.requires_grad]
    with contextlib.suppress(RuntimeError):  # Not each sample has a derivative.
        if inputs and ends:
            seeds = [torch.randn_like(end) for end in ends]
            gradients = torch.autograd.grad(ends, inputs, seeds, allow_unused=True)
            yield "backward", tensors_in(gradients)
    if op.inplace_variant and isinstance(sample.input, torch.Tensor):
        with contextlib.suppress(RuntimeError, TypeError), torch.no_grad():  # Nor does each fit.
            target = sample.input.clone()
            op.inplace_variant(target, *sample.args, **sample.kwargs)
            yield "in place", [target]


def marked(tensor: torch.Tensor) -> torch.Tensor:
    """A copy, whose node is found again by its line."""
    return torch.clone(tensor.detach())


_MARK_LINE = inspect.getsourcelines(marked)[1] + 2


def compute(op: Any, samples: list[Any]) -> Results:
    return {
        (number, pass_): [marked(tensor) for tensor in tensors]
        for number, sample in enumerate(samples)
        for pass_, tensors in passes(op, sample)
    }


def bits(value: torch.Tensor | np.ndarray) -> tuple[tuple[int, ...], str, bytes]:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.name, value.tobytes()
    dense = value.to_dense()
    flat = torch.empty(dense.numel(), dtype=dense.dtype).copy_(dense.reshape(-1))
    dtype = str(dense.dtype).removeprefix("torch.")
    return tuple(dense.shape), dtype, flat.view(torch.uint8).numpy().tobytes()


def are_same(some: list[torch.Tensor], others: list[torch.Tensor] | None) -> bool:
    return others is not None and list(map(bits, some)) == list(map(bits, others))


def replay(real: list[torch.Tensor], nodes: list[tdbg.Node]) -> tuple[str, str]:
    for tensor, node in zip(real, nodes, strict=True):
        try:
            values = node.outputs[0].values()
        except tdbg.ValueUnavailable as error:
            return UNREAD if "no elements that tdbg reads" in str(error) else REFUSED, str(error)
        if bits(values) != bits(tensor):
            return WRONG, ""
    return MATCH, ""


def check(index: int, options: argparse.Namespace) -> list[Outcome]:
    signal.alarm(_SECONDS)
    warnings.simplefilter("ignore")
    op, dtype = op_db[index], getattr(torch, options.dtype)
    if not (plain := compute(op, samples_of(op, dtype, options.samples))):
        return []
    samples = samples_of(op, dtype, options.samples)
    with tempfile.TemporaryDirectory() as folder, Path(folder, "said").open("w") as said:
        os.dup2(said.fileno(), 2)
        with tdbg.record(Path(folder, "run"), keep_going=True, engine=options.engine) as path:
            tdbg.step()  # Or each backward pass would end one, and only the last keep their values.
            real = compute(op, samples)
            tdbg.step()
        if failure := re.search(".*TDBG_DEBUG.*", Path(said.name).read_text()):
            return [Outcome(op.full_name, pass_, FAILURE, failure[0]) for _, pass_ in plain]
        recording = tdbg.open(path)
        nodes = (node for step in recording.kept_steps for node in recording.step(step).nodes)
        marks = (n for n in nodes if n.op == "clone" and is_mark(n.source))
        replayed = {
            key: replay(tensors, list(itertools.islice(marks, len(tensors))))
            for key, tensors in real.items()
        }
    return [
        Outcome(op.full_name, key[1], *(replayed[key] if is_same else (CHANGED, "")))
        for key, tensors in plain.items()
        for is_same in [are_same(tensors, real.get(key))]
        if tensors
    ]


def is_mark(frame: tdbg.Frame | None) -> bool:
    return frame is not None and (frame.function, frame.line) == ("marked", _MARK_LINE)


def check_all(indices: list[int], options: argparse.Namespace) -> Iterator[Outcome]:
    """In a worker, which is replaced if an op kills it."""
    left = collections.deque(indices)
    while left:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as worker:
            while left:
                index = left.popleft()
                try:
                    yield from worker.submit(check, index, options).result()
                except Exception as error:
                    yield Outcome(op_db[index].full_name, "forward", CRASH, repr(error))
                    if isinstance(error, BrokenProcessPool):
                        break


def print_table(outcomes: list[Outcome]) -> None:
    counts = collections.Counter((outcome.verdict, outcome.pass_) for outcome in outcomes)
    print(f"\n{'Samples':32}", *(f"{pass_:>9}" for pass_ in PASSES))
    for verdict in (MATCH, UNREAD, REFUSED, *FAULTS):
        print(f"{verdict:32}", *(f"{counts[verdict, pass_]:9}" for pass_ in PASSES))
    ops = {outcome.op for outcome in outcomes}
    others = {outcome.op for outcome in outcomes if outcome.verdict != MATCH}
    print(f"\n{len(ops - others)} of {len(ops)} ops match in every sample and pass.")


def main() -> int:
    parser = argparse.ArgumentParser("scripts/sweep operators", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="OP", help="such as linalg.svd; by default all")
    parser.add_argument("--samples", type=int, default=4, help="the most for each op")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "complex64", "int64"])
    parser.add_argument("--engine", choices=["native", "python"], default="native")
    parser.set_defaults(dtype="float32")
    options = parser.parse_args()
    if unknown := set(options.names) - {name for op in op_db for name in (op.name, op.full_name)}:
        parser.error(f"PyTorch has no samples of {', '.join(sorted(unknown))}.")
    torch.set_num_threads(1)
    indices = [
        index
        for index, op in enumerate(op_db)
        if getattr(torch, options.dtype) in op.supported_dtypes("cpu")
        and not op.has_nondeterministic_output  # `empty` and its like
        and not op.name.startswith("jiterator")  # They claim the CPU, but need a GPU.
        and (not options.names or {op.name, op.full_name} & set(options.names))
    ]
    outcomes: list[Outcome] = []
    told = set()
    for outcome in check_all(indices, options):
        outcomes.append(outcome)
        key = outcome.op, outcome.pass_, outcome.verdict
        if outcome.verdict != MATCH and key not in told:
            told.add(key)
            print("{}, {}: {}.".format(*key), outcome.detail, flush=True)
    print_table(outcomes)
    return int(any(outcome.verdict in FAULTS for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
