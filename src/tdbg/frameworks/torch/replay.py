"""Runs one recorded op on given arrays. Only pure tensor ops of PyTorch's own are ever run."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from tdbg.errors import ValueUnavailable
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.buffers import to_numpy
from tdbg.frameworks.torch.ops import (
    UPDATE,
    OpSpec,
    decode_constant,
    outputs_of,
    spec_of,
    tensors_in,
)
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node
from tdbg.model.op import INPUT, OUTPUT

_TARGET = re.compile(r"aten::(\w+)\.(\w+)", re.ASCII)


def run(
    node: Node,
    inputs: Sequence[Array],
    destinations: Sequence[Array],
    random_state: Array | None,
    *,
    threads: int = 0,
    widen: bool = False,
) -> list[Array]:
    """The op's outputs by slot. It may write to `inputs`, and overwrites `destinations`.

    With `widen`, floating-point types among its arguments are taken to be float64.
    """
    spec = _pure_op(node)
    with internals.unobserved(), warnings.catch_warnings(), _with_threads(threads):
        warnings.simplefilter("ignore")
        try:
            devices = [_available(t.layout.device) for t in node.inputs]
            output_device = _available(node.outputs[0].layout.device if node.outputs else "cpu")
            tensors = map(_to_torch, inputs, devices)
            targets = (_to_torch(array, output_device) for array in destinations)
            args = [_decode(value, tensors, targets, widen) for value in node.args]
            kwargs = {k: _decode(v, tensors, targets, widen) for k, v in node.kwargs.items()}
            with _with_random_state(random_state, output_device):
                result = internals.with_python_warnings(lambda: spec.call(*args, **kwargs))
            named = [*zip(spec.parameters, args, strict=False), *kwargs.items()]
            written = list(tensors_in([v for name, v in named if spec.role_of[name] >= UPDATE]))
            return [to_numpy(tensor) for tensor in outputs_of(result, written)]
        except Exception as error:
            raise ValueUnavailable(f"{node.name} could not be run again: {error}") from None


def _pure_op(node: Node) -> OpSpec:
    match = _TARGET.fullmatch(node.site.target)
    with contextlib.suppress(AttributeError, RuntimeError):
        func = match and getattr(getattr(torch.ops.aten, match[1]), match[2])
        if isinstance(func, torch._ops.OpOverload) and internals.is_dispatched(func._name):
            spec = spec_of(func)
            if not spec.is_ignored and not spec.is_impure:
                return spec
    raise ValueUnavailable(
        f"{node.name} is not a pure tensor op of this PyTorch, so it is not run."
    )


def _available(device: str) -> torch.device:
    wanted = torch.device(device)
    has_it = wanted.type == "cuda" and (wanted.index or 0) < torch.cuda.device_count()
    return wanted if has_it else torch.device("cpu")


def _to_torch(array: Array, device: torch.device) -> torch.Tensor:
    dtype = getattr(torch, array.dtype.name)
    if array.dtype.type.__module__ != np.__name__:
        array = array.view(np.uint8 if array.itemsize == 1 else np.int16)
    tensor = torch.from_numpy(array).view(dtype)
    if device.type == "cpu":
        return tensor
    span = 1 + sum((n - 1) * s for n, s in zip(tensor.shape, tensor.stride(), strict=True))
    moved = tensor.as_strided([span if tensor.numel() else 0], [1]).to(device)
    return moved.as_strided(tensor.shape, tensor.stride())


def _decode(value: Any, inputs: Iterator[Any], destinations: Iterator[Any], widen: bool) -> Any:
    if isinstance(value, list):
        return [_decode(item, inputs, destinations, widen) for item in value]
    if not isinstance(value, str):
        return value
    if value in (INPUT, OUTPUT):
        return next(inputs if value == INPUT else destinations)
    if value == "$object:Generator":  # The default one is given its state instead.
        return None
    constant = decode_constant(value)
    if isinstance(constant, torch.device):
        return _available(str(constant))
    if widen and isinstance(constant, torch.dtype) and constant.is_floating_point:
        return torch.float64
    return constant


@contextlib.contextmanager
def _with_threads(threads: int) -> Iterator[None]:
    """Sums are split by thread, so their bits depend on the number of threads."""
    before = torch.get_num_threads()
    if threads in (0, before) or not 0 < threads <= 1024:
        yield
        return
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def _with_random_state(state: Array | None, device: torch.device) -> Iterator[None]:
    if state is None:
        yield
        return
    is_cuda = device.type == "cuda"
    generator = (
        torch.cuda.default_generators[device.index or 0] if is_cuda else torch.default_generator
    )
    before = generator.get_state()
    try:
        generator.set_state(torch.from_numpy(state.copy()))
        yield
    finally:
        generator.set_state(before)
