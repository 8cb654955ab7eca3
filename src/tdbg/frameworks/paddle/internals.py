"""Paddle's private names, and what each thread is doing."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import paddle

from tdbg.errors import Unsupported
from tdbg.model.location import Stack
from tdbg.model.op import Stage

VERSION = str(paddle.__version__)
if not VERSION.startswith("3.") or not hasattr(paddle.Tensor, "_getitem_dygraph"):
    raise Unsupported(f"tdbg cannot work with Paddle {VERSION}: it needs version 3")

FOLDER = os.path.join(os.path.dirname(paddle.__file__), "")
Tensor: Any = paddle.Tensor
core: Any = paddle.base.core
c_ops: Any = paddle._C_ops
legacy_c_ops: Any = paddle._legacy_C_ops
is_dynamic: Any = paddle.in_dynamic_mode
is_grad_enabled: Any = paddle.is_grad_enabled
_release = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_DecRef", ctypes.pythonapi))

FORWARD, BACKWARD = int(Stage.FORWARD), int(Stage.BACKWARD)
OPTIMIZER, LOADING = int(Stage.OPTIMIZER), int(Stage.LOADING)

_DTYPES = """
    float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 complex64 complex128
    int8 int16 int32 int64 uint8 bool
"""
DTYPES: dict[str, Any] = {name: getattr(paddle, name) for name in _DTYPES.split()}
_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_DTYPE_NAMES |= {
    proto: _DTYPE_NAMES[dtype]
    for dtype, proto in paddle.base.framework.paddle_type_to_proto_type.items()
    if dtype in _DTYPE_NAMES
}


class _Thread(threading.local):
    is_unobserved = False
    stage = FORWARD
    scope = ""
    depth = 0  # of layers' calls
    differentiated: Stack = ()  # the op whose backward code, written in Python, is running

    def __init__(self) -> None:
        # Paddle never frees what a node's hook returns, so that is always this one list.
        self.handed_back: list[Any] = []


thread = _Thread()


def is_on_cpu() -> bool:
    """Elsewhere a call returns before its op has run, so its time says nothing."""
    return isinstance(paddle.base.framework._current_expected_place(), core.CPUPlace)


def dtype_name(dtype: Any) -> str | None:
    return _DTYPE_NAMES.get(dtype)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    before, thread.is_unobserved = thread.is_unobserved, True
    try:
        yield
    finally:
        thread.is_unobserved = before


@contextlib.contextmanager
def uncompiled() -> Iterator[None]:
    """Keeps Paddle from compiling what a prompt runs within a `to_static` function."""
    callback = core.set_eval_frame(None)
    try:
        yield
    finally:
        core.set_eval_frame(callback)


def in_stage(stage: int, action: Callable[[], Any]) -> Any:
    """It is no context manager, whose exit Ctrl-C can skip."""
    before = thread.stage
    try:
        thread.stage = stage
        return action()
    finally:
        thread.stage = before


def tensors_in(thing: Any) -> list[Any]:
    """Those that hold data, in nested lists and dicts."""
    if isinstance(thing, Tensor):
        return [thing] if thing._is_initialized() or 0 in thing.shape else []
    if isinstance(thing, dict):
        thing = list(thing.values())
    if isinstance(thing, list | tuple):
        return [tensor for item in thing for tensor in tensors_in(item)]
    return []


def holder_of(tensor: Any) -> Any:
    """Keeps the tensor's present memory alive, even if the tensor is given other memory."""
    holder = core.DenseTensor()
    holder._share_data_with(tensor.get_tensor())
    return holder


def node_of(tensor: Any) -> Any:
    """Paddle's `grad_fn` leaks a reference, which would keep the whole graph and its tensors."""
    if (node := tensor.grad_fn) is None:
        return None
    count = sys.getrefcount(node)
    is_same = tensor.grad_fn is node
    if is_same and sys.getrefcount(node) == count + 1:
        _release(node)
        _release(node)
    return node


def node_key(tensor: Any) -> int:
    """Tells which autograd node takes the tensor's gradient."""
    node = node_of(tensor)
    return 0 if node is None else int(node.node_ptr())
