"""Runs recorded ops on given tensors. Only pure tensor ops of PyTorch's own are ever run."""

from __future__ import annotations

import contextlib
import functools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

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

_T = TypeVar("_T")
_TARGET = re.compile(r"aten::(\w+)\.(\w+)", re.ASCII)
_ALIGNMENT = 256  # elements. A GPU's libraries pick kernels by it, and those round differently.
_BREAK_TIES = ("sort", "topk")
_IN_NUMPY = frozenset(
    getattr(torch, name)
    for name in ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")
)


def prepared(threads: int, action: Callable[[], _T]) -> _T:
    """Calls `action`, which may `run` ops. This costs many small ops' time, so they share it."""
    with internals.unobserved(), warnings.catch_warnings(), _with_threads(threads):
        warnings.simplefilter("ignore")
        return internals.with_python_warnings(action)


def run(
    node: Node,
    inputs: Sequence[torch.Tensor],
    destinations: Iterator[torch.Tensor],
    random_state: Array | None,
    widen: bool = False,
) -> list[torch.Tensor]:
    """The op's outputs by slot. It may write to `inputs`, and overwrites the `destinations` that
    it takes. All of these are on the host, wherever the op runs. Call it only under `prepared`.

    With `widen`, floating-point types among its arguments are taken to be float64.
    """
    spec = pure_op(node)
    if spec.op == "pin_memory":  # Pinning takes a GPU, and changes no element.
        return [inputs[0]]
    try:
        for tensor in node.outputs + node.inputs:
            if tensor.layout.device != "cpu":
                return _run_on_device(node, spec, inputs, destinations, random_state, widen)
        args, kwargs = _arguments(node, iter(inputs), destinations, widen)
        return _call(node, spec, args, kwargs, random_state)
    except ValueUnavailable:
        raise
    except Exception as error:
        raise ValueUnavailable(f"{node.name} could not be run again: {error}") from None


def from_array(array: Array) -> torch.Tensor:
    """A tensor that shares the array's memory."""
    try:
        if array.dtype.isbuiltin != 2:  # 2 stands for a type that a library has added.
            return torch.from_numpy(array)
        bits = array.view(np.uint8 if array.itemsize == 1 else np.int16)
        return torch.from_numpy(bits).view(getattr(torch, array.dtype.name))
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueUnavailable(f"this PyTorch cannot take a recorded tensor: {error}") from None


def to_array(tensor: torch.Tensor) -> tuple[Array, int]:
    """The elements, and the address at which the two share them. 0 if they may not."""
    try:
        if tensor.dtype in _IN_NUMPY and tensor.is_cpu and not tensor.is_neg():
            return tensor.numpy(), tensor.data_ptr()
        return to_numpy(tensor), 0
    except (KeyError, RuntimeError, TypeError) as error:
        raise ValueUnavailable(f"replay gave a tensor that tdbg cannot read: {error}") from None


def _run_on_device(
    node: Node,
    spec: OpSpec,
    inputs: Sequence[torch.Tensor],
    destinations: Iterator[torch.Tensor],
    random_state: Array | None,
    widen: bool,
) -> list[torch.Tensor]:
    tensors = map(_moved, inputs, (tensor.layout for tensor in node.inputs))
    targets = map(_moved, destinations, (tensor.layout for tensor in node.outputs))
    args, kwargs = _arguments(node, tensors, targets, widen)
    if missing := missing_device(node):
        _check_runs_on_cpu(node, spec, missing)
    outputs = [tensor.cpu() for tensor in _call(node, spec, args, kwargs, random_state)]
    if missing and spec.op in _BREAK_TIES:
        named = dict(zip(spec.parameters, args, strict=False)) | kwargs
        if _has_ties(to_numpy(inputs[0]), spec, named):
            raise ValueUnavailable(_elsewhere(node, "broke its ties on", missing))
    return outputs


def _arguments(
    node: Node, inputs: Iterator[Any], destinations: Iterator[Any], widen: bool
) -> tuple[list[Any], dict[str, Any]]:
    args = _decode(node.args, inputs, destinations, widen)
    if not node.kwargs:
        return args, {}
    values = _decode(node.kwargs.values(), inputs, destinations, widen)
    kwargs = dict(zip(node.kwargs, values, strict=True))
    if kwargs.get("pin_memory"):
        kwargs["pin_memory"] = False
    return args, kwargs


def _call(
    node: Node, spec: OpSpec, args: list[Any], kwargs: dict[str, Any], random_state: Array | None
) -> list[torch.Tensor]:
    if random_state is None:
        result = spec.call(*args, **kwargs)
    else:
        device = _available(node.outputs[0].layout.device if node.outputs else "cpu")
        with _with_random_state(random_state, device):
            result = spec.call(*args, **kwargs)
    if type(result) is torch.Tensor and (
        not spec.writes or (spec.is_ordinary and args and result is args[0])
    ):
        return [result]
    named = [*zip(spec.parameters, args, strict=False), *kwargs.items()]
    written = list(tensors_in([value for name, value in named if spec.role_of[name] >= UPDATE]))
    return outputs_of(result, written)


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


def pure_op(node: Node) -> OpSpec:
    if (spec := _pure_spec(node.site.target)) is None:
        raise ValueUnavailable(
            f"{node.name} is not a pure tensor op of this PyTorch, so it is not run."
        )
    return spec


@functools.cache
def _pure_spec(target: str) -> OpSpec | None:
    match = _TARGET.fullmatch(target)
    with contextlib.suppress(AttributeError, RuntimeError):
        func = match and getattr(getattr(torch.ops.aten, match[1]), match[2])
        if isinstance(func, torch._ops.OpOverload) and internals.is_dispatched(func._name):
            spec = spec_of(func)
            if not spec.is_ignored and not spec.is_impure:
                return spec
    return None


def _available(device: str) -> torch.device:
    """That device, else another of its kind, else the CPU."""
    wanted = torch.device(device)
    if wanted.type != "cuda" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", (wanted.index or 0) % torch.cuda.device_count())


def _moved(tensor: torch.Tensor, layout: Layout) -> torch.Tensor:
    dtype, device = tensor.dtype, _available(layout.device)
    if device.type == "cpu":
        return tensor
    span = 1 + sum((n - 1) * s for n, s in zip(tensor.shape, tensor.stride(), strict=True))
    span, skip = span if tensor.numel() else 0, layout.offset % _ALIGNMENT
    moved = torch.empty(skip + span, dtype=dtype, device=device)
    moved[skip:] = tensor.as_strided([span], [1])
    return moved.as_strided(tensor.shape, tensor.stride(), skip)


def _decode(
    values: Iterable[Any], inputs: Iterator[Any], destinations: Iterator[Any], widen: bool
) -> list[Any]:
    decoded = []
    for value in values:
        if value == INPUT:
            decoded.append(next(inputs))
        elif isinstance(value, str):
            decoded.append(next(destinations) if value == OUTPUT else _constant(value, widen))
        elif isinstance(value, list):
            decoded.append(_decode(value, inputs, destinations, widen))
        else:
            decoded.append(value)
    return decoded


def _constant(value: str, widen: bool) -> Any:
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
def _with_random_state(state: Array, device: torch.device) -> Iterator[None]:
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
