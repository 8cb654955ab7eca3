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
from tdbg.model.layout import Layout
from tdbg.model.op import INPUT, OUTPUT

_TARGET = re.compile(r"aten::(\w+)\.(\w+)", re.ASCII)
_ALIGNMENT = 256  # elements. A GPU's libraries pick kernels by it, and those round differently.
_BREAK_TIES = ("sort", "topk")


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
    if spec.op == "pin_memory":  # Pinning takes a GPU, and changes no element.
        return [inputs[0]]
    with internals.unobserved(), warnings.catch_warnings(), _with_threads(threads):
        warnings.simplefilter("ignore")
        try:
            layouts = [tensor.layout for tensor in node.outputs]
            device = _available(layouts[0].device if layouts else "cpu")
            tensors = map(_to_torch, inputs, (tensor.layout for tensor in node.inputs))
            targets = map(_to_torch, destinations, layouts)
            args = [_decode(value, tensors, targets, widen) for value in node.args]
            kwargs = {k: _decode(v, tensors, targets, widen) for k, v in node.kwargs.items()}
            if kwargs.get("pin_memory"):
                kwargs["pin_memory"] = False
            if missing := missing_device(node):
                _check_runs_on_cpu(node, spec, missing)
            with _with_random_state(random_state, device):
                result = internals.with_python_warnings(lambda: spec.call(*args, **kwargs))
            named = [*zip(spec.parameters, args, strict=False), *kwargs.items()]
            written = list(tensors_in([v for name, v in named if spec.role_of[name] >= UPDATE]))
            arrays = [to_numpy(tensor) for tensor in outputs_of(result, written)]
            if missing and spec.op in _BREAK_TIES and _has_ties(inputs[0], spec, dict(named)):
                raise ValueUnavailable(_elsewhere(node, "broke its ties on", missing))
            return arrays
        except ValueUnavailable:
            raise
        except Exception as error:
            raise ValueUnavailable(f"{node.name} could not be run again: {error}") from None


def missing_device(node: Node) -> str:
    """The device that the op ran on, if `run` must use the CPU instead. Else empty."""
    devices = (tensor.layout.device for tensor in (*node.outputs, *node.inputs))
    return next((name for name in devices if _available(name).type != name.partition(":")[0]), "")


def _check_runs_on_cpu(node: Node, spec: OpSpec, device: str) -> None:
    if not internals.runs_on_cpu(spec.func):
        raise ValueUnavailable(_elsewhere(node, "runs only on a device like", device))
    if spec.is_random and node.outputs[0].layout.device != "cpu":
        raise ValueUnavailable(_elsewhere(node, "drew its random numbers on", device))


def _has_ties(array: Array, spec: OpSpec, named: dict[str, Any]) -> bool:
    """Equal elements may come in another order, and the indices' summary would not show it."""
    if named.get("stable") or not array.ndim:
        return False
    axis = named.get("dim", -1)
    ordered = np.moveaxis(np.sort(array.astype(np.float64), axis), axis, -1)
    if spec.op == "topk":
        ordered = ordered[..., :: -1 if named.get("largest", True) else 1][..., : named["k"] + 1]
    return bool((ordered[..., 1:] == ordered[..., :-1]).any())


def _elsewhere(node: Node, what: str, device: str) -> str:
    return f"{node.name} {what} {device}, which replay cannot use here."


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
    """That device, else another of its kind, else the CPU."""
    wanted = torch.device(device)
    if wanted.type != "cuda" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", (wanted.index or 0) % torch.cuda.device_count())


def _to_torch(array: Array, layout: Layout) -> torch.Tensor:
    dtype, device = getattr(torch, array.dtype.name), _available(layout.device)
    if array.dtype.type.__module__ != np.__name__:
        array = array.view(np.uint8 if array.itemsize == 1 else np.int16)
    tensor = torch.from_numpy(array).view(dtype)
    if device.type == "cpu":
        return tensor
    span = 1 + sum((n - 1) * s for n, s in zip(tensor.shape, tensor.stride(), strict=True))
    span, skip = span if tensor.numel() else 0, layout.offset % _ALIGNMENT
    moved = torch.empty(skip + span, dtype=dtype, device=device)
    moved[skip:] = tensor.as_strided([span], [1])
    return moved.as_strided(tensor.shape, tensor.stride(), skip)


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
    generator = torch.default_generator
    if device.type == "cuda":
        torch.cuda.init()
        generator = torch.cuda.default_generators[device.index]
    before = generator.get_state()
    try:
        generator.set_state(torch.from_numpy(state.copy()))
        yield
    finally:
        generator.set_state(before)
