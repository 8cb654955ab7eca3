"""Where a tensor's elements are, and access to them without going through an op."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tdbg.frameworks.torch import internals, wrappers
from tdbg.model.dtypes import NUMPY_DTYPES, Array
from tdbg.model.layout import Layout
from tdbg.summaries import reader

HOST = "cpu"  # the device whose memory the kernel reads
_FEWEST_LAYOUTS, _MOST_LAYOUTS = 12_000, 48_000  # that are kept, at about 1 kB each
_SAMPLED = 64  # One in so many is remembered for longer.
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


class Plan(Layout):
    """A layout, with the kernel that summarises it."""

    __slots__ = ("gpu", "launch", "summarize")
    summarize: Callable[[int], bytes] | None  # if it is in host memory
    gpu: int  # the index of its CUDA device, or -1
    launch: Callable[[int, int, int, int], None] | None  # from its first summary there


class Plans:
    """Interns layouts, so that equal ones are one object."""

    __slots__ = ("__dict__", "plain")  # The native logger reads it in place.

    def __init__(self) -> None:
        self.plain: dict[tuple[Any, ...], Plan] = {}
        self._on_devices: dict[tuple[Any, ...], Plan] = {}
        self._others: dict[tuple[Any, ...], Plan] = {}
        self.has_lazy_views = False
        self._room = _FEWEST_LAYOUTS
        self._sample: set[tuple[Any, ...]] = set()
        self._returns = 0  # of sampled layouts that had been forgotten

    def locate(self, tensor: torch.Tensor) -> tuple[Any, Plan]:
        """A tensor's storage and layout. The storage is None if its elements cannot be read."""
        if type(tensor) in _PLAIN_TYPES and tensor.is_cpu and not self.has_lazy_views:
            try:
                key = tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
                return tensor.untyped_storage(), self.plain[key]
            except (KeyError, RuntimeError):
                pass
        if type(tensor) in _PLAIN_TYPES and not self.has_lazy_views:
            try:
                return tensor.untyped_storage(), self._on_devices[_key_on_device(tensor)]
            except (KeyError, RuntimeError):
                pass
        if (local := wrappers.local(tensor)) is not tensor:
            return self.locate(local)
        with internals.without_subclass_functions():
            return self._locate_slowly(tensor)

    def _locate_slowly(self, tensor: torch.Tensor) -> tuple[Any, Plan]:
        dtype, device, form = str(tensor.dtype).removeprefix("torch."), tensor.device, _form(tensor)
        # A conjugate view, and the negated view that it leads to, look like plain tensors.
        self.has_lazy_views |= form == "conjugate"
        form = form or ("" if dtype in NUMPY_DTYPES else "unknown dtype")
        if form:
            fields: tuple[Any, ...] = dtype, _shape(tensor), (), 0, str(device), form
        else:
            fields = dtype, tensor.shape, tensor.stride(), tensor.storage_offset(), str(device), ""
        if fields not in self._others:
            self._make_room(fields)
            plan = Plan(*fields)
            is_readable = not form and (device.type == HOST or not plan.count)
            plan.summarize = reader(dtype, plan.shape, plan.strides) if is_readable else None
            plan.gpu, plan.launch = device.index if device.type == "cuda" else -1, None
            self._others[fields] = plan
            if not form and device.type != HOST and not tensor.is_complex():
                self._on_devices[_key_on_device(tensor)] = plan
            if is_readable and device.type == HOST and not tensor.is_complex():
                self.plain[(*fields[1:4], tensor.dtype)] = plan
        return None if form else tensor.untyped_storage(), self._others[fields]

    def _make_room(self, new: tuple[Any, ...]) -> None:
        """Slices of a data set bring new offsets for ever. Only layouts that return earn room."""
        if new in self._sample:
            self._returns += 1
        elif len(self._others) % _SAMPLED == 0:
            if len(self._sample) * _SAMPLED > 2 * _MOST_LAYOUTS:
                self._sample = set()
            self._sample.add(new)
        if len(self._others) > self._room:
            if 2 * self._returns * _SAMPLED > self._room and self._room < _MOST_LAYOUTS:
                self._room *= 2
            else:
                self._others, self._on_devices, self.plain, self._returns = {}, {}, {}, 0


def _key_on_device(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype, tensor.device


def _form(tensor: torch.Tensor) -> str:
    if torch.nn.parameter.is_lazy(tensor):
        return "uninitialised"
    if tensor.is_nested:
        return "nested"
    if internals.has_own_dispatch(tensor):
        return f"subclass {type(tensor).__name__}"
    if tensor.is_meta:
        return "meta"
    if tensor.layout != torch.strided:
        return "sparse" if "sparse" in str(tensor.layout) else "opaque"
    if tensor.is_conj() or tensor.is_neg():
        return "conjugate"
    try:
        tensor.untyped_storage().data_ptr()
    except RuntimeError:
        return "no storage"
    return ""


def _shape(tensor: torch.Tensor) -> tuple[int, ...]:
    try:
        return tuple(size if type(size) is int else -1 for size in tensor.shape)
    except RuntimeError:
        return ()


def address(storage: Any, layout: Layout) -> int:
    """0 if the tensor is not in host memory, or if its storage was freed or shrunk under it."""
    if layout.device != "cpu" or storage.nbytes() < layout.stop:
        return 0
    try:
        base: int = storage.data_ptr()
    except RuntimeError:  # such as autograd's tensor of zeros, which has a size and no memory
        return 0
    return base and base + layout.start


def bytes_of(tensor: torch.Tensor) -> Array:
    """A copy of a host tensor's whole storage, made with no op."""
    storage = tensor.untyped_storage()
    return np.frombuffer(ctypes.string_at(storage.data_ptr(), storage.nbytes()), np.uint8)


def copy_on_device(
    storage: Any, layout: Layout, natively: Callable[..., torch.Tensor] | None = None
) -> torch.Tensor | None:
    if storage.nbytes() < layout.stop:
        return None
    try:
        if natively is not None:
            shape = layout.shape if layout.dense else layout.stored_shape
            dtype = getattr(torch, layout.dtype)
            return natively(storage, dtype, layout.offset, shape, layout.strides)
        with internals.unobserved():
            return tensor_of(storage, layout, layout.stored_shape).clone()
    except RuntimeError:  # The device is full, or has failed.
        return None


def fetch(source: Any, layout: Layout) -> Array:
    with internals.unobserved():
        if not isinstance(source, torch.Tensor):
            if source.nbytes() < layout.stop:  # It was freed under us, as its summary will show.
                return np.zeros(layout.stored_shape, NUMPY_DTYPES[layout.dtype])
            source = tensor_of(source, layout, layout.stored_shape)
        with internals.after_all_streams(source.device):
            return to_numpy(source)


def borrow(storage: Any, layout: Layout) -> Array:
    """As `fetch`, for a moment. That would leave a host storage marked as shared with NumPy."""
    if not (start := address(storage, layout)):
        return fetch(storage, layout) if layout.count else np.empty(layout.shape)
    data = (ctypes.c_char * (layout.stop - layout.start)).from_address(start)
    dtype = NUMPY_DTYPES[layout.dtype]
    return np.ndarray(layout.stored_shape, dtype, memoryview(data), 0, layout.byte_strides)


def to_numpy(tensor: torch.Tensor) -> Array:
    """A view of a tensor's elements on the host, also for the types that NumPy lacks."""
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    dtype = NUMPY_DTYPES[str(tensor.dtype).removeprefix("torch.")]
    if dtype.type.__module__ == np.__name__:
        return tensor.numpy()
    return tensor.view(torch.uint8 if dtype.itemsize == 1 else torch.int16).numpy().view(dtype)


def from_numpy(array: Array, dtype: torch.dtype) -> torch.Tensor:
    """By its bytes, since PyTorch takes no array of bfloat16 or float8."""
    raw = np.array(array, order="C").reshape(-1).view(np.uint8)
    return (
        torch.from_numpy(raw).view(dtype).reshape(array.shape)
        if raw.size
        else torch.empty(array.shape, dtype=dtype)
    )


def tensor_of(storage: Any, layout: Layout, shape: tuple[int, ...] | None = None) -> torch.Tensor:
    """It runs ops, and would enlarge a storage that is too small."""
    empty = torch.empty(0, dtype=getattr(torch, layout.dtype), device=layout.device)
    return empty.set_(storage, layout.offset, shape or layout.shape, layout.strides)
