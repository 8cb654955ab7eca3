"""The private parts of TensorFlow that the adapter uses, and what each thread is doing."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from tdbg.errors import Unsupported
from tdbg.model.location import Stack
from tdbg.model.op import Stage

VERSION = str(getattr(tf, "__version__", "of an unknown version"))
FOLDER = os.path.dirname(tf.__file__ or "tensorflow") + os.sep
_OLDEST = 2, 16
_REFUSAL = f"tdbg cannot work with TensorFlow {VERSION}"

if tuple(int(part) for part in VERSION.split(".")[:2] if part.isdigit()) < _OLDEST:
    raise Unsupported(f"{_REFUSAL}: it needs {_OLDEST[0]}.{_OLDEST[1]} or later")
try:
    from tensorflow.core.framework import function_pb2
    from tensorflow.python import pywrap_tfe
    from tensorflow.python.autograph.impl import api as autograph
    from tensorflow.python.client.session import BaseSession
    from tensorflow.python.data.ops.iterator_ops import OwnedIterator
    from tensorflow.python.distribute import distribute_lib
    from tensorflow.python.eager import backprop, context, execute, imperative_grad, record
    from tensorflow.python.eager.polymorphic_function import atomic_function
    from tensorflow.python.framework import constant_op, op_callbacks, op_def_registry, ops
    from tensorflow.python.ops import gradients_util
    from tensorflow.python.ops.parallel_for import pfor
    from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable
    from tensorflow.python.training.optimizer import Optimizer as OptimizerV1
except ImportError as error:
    raise Unsupported(f"{_REFUSAL} ({error})") from None

__all__ = [
    "BaseResourceVariable", "BaseSession", "OptimizerV1", "OwnedIterator", "atomic_function",
    "autograph", "backprop", "constant_op", "context", "distribute_lib", "execute", "function_pb2",
    "gradients_util", "imperative_grad", "op_callbacks", "op_def_registry", "ops", "pfor",
    "pywrap_tfe", "record",
]  # fmt: skip

EagerTensor = ops.EagerTensor
RESOURCE, VARIANT = tf.resource.as_datatype_enum, tf.variant.as_datatype_enum


class Role(NamedTuple):
    """What the ops that a thread runs or traces are part of."""

    scope: str = ""
    stage: Stage = Stage.FORWARD
    forward: Any = None  # what is being differentiated: an op of a graph, or an eager op's attrs
    built_at: Stack = ()  # where they were written, if they are made later by a library


class _Thread(threading.local):
    is_unobserved = False
    role = Role()
    scaled_loss: tuple[Any, Any] = None, None  # what a loss scaler last gave, and was given


thread = _Thread()


@contextlib.contextmanager
def playing(role: Role) -> Iterator[None]:
    before, thread.role = thread.role, role
    try:
        yield
    finally:
        thread.role = before


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Ops run at once, and neither tdbg nor a tape sees them."""
    before, thread.is_unobserved = thread.is_unobserved, True
    try:
        with context.eager_mode(), record.stop_recording():
            yield
    finally:
        thread.is_unobserved = before


def call_after_each_op(callback: Callable[..., Any]) -> None:
    """In this thread. An earlier recording could take its own out of only the one that ended it."""
    state = context.context()._thread_local_data
    state.op_callbacks = _foreign(state.op_callbacks)
    op_callbacks.add_op_callback(callback)


@contextlib.contextmanager
def without_own_callbacks() -> Iterator[None]:
    """Even one that does nothing has TensorFlow gather each op's inputs and attributes."""
    state = context.context()._thread_local_data
    before = state.op_callbacks
    state.op_callbacks = _foreign(before)
    try:
        yield
    finally:
        state.op_callbacks = before


def _foreign(callbacks: list[Any]) -> list[Any]:
    return [x for x in callbacks if not getattr(x, "__module__", "").startswith("tdbg.")]


def handle_of(variable: Any) -> Any:
    """The tensor by which ops know a variable of TensorFlow's or Keras's. Others are left alone."""
    if hasattr(variable, "path"):
        variable = variable._value
    variable = getattr(variable, "_primary", getattr(variable, "_variable", variable))
    return getattr(variable, "_handle", getattr(variable, "_variable", variable))


def dense_part(gradient: Any) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        return gradient.values
    return gradient if isinstance(gradient, tf.Tensor) else None


def is_variable(tensor: Any) -> bool:
    """Whether it is a variable's handle, or a variable of the kind that came before handles."""
    dtype = getattr(tensor, "dtype", None)
    return isinstance(dtype, tf.DType) and (dtype == tf.resource or dtype._is_ref_dtype)
