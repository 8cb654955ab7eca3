"""What the op log can say about an exception."""

from __future__ import annotations

import ast
import contextlib
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch

from tdbg import imported
from tdbg.capture import raised
from tdbg.capture.log import OpLog, Value
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.calls import Call
from tdbg.frameworks.torch.gpu.room import Room, is_out_of_memory
from tdbg.frameworks.torch.observer import Observer
from tdbg.model import families
from tdbg.model.graph import Ref
from tdbg.model.location import Frame, Stack
from tdbg.model.op import Kind
from tdbg.model.outcome import Failure

_MOST_OPERANDS = 6


class _FailedOp(NamedTuple):
    """Holds no reference to the exception, whose frames a program may need to see freed."""

    message: str
    node: Ref
    cause: Value | None


class Failures:
    def __init__(self, observer: Observer) -> None:
        self._observer, self._recorder = observer, observer.recorder
        self._room = Room(observer.recorder)
        self._last: _FailedOp | None = None
        self._on_failed_device: tuple[OpLog, int] | None = None  # the first op to raise there

    def op_failed(self, call: Call, error: Exception, args: Any, kwargs: Any) -> bool:
        """Whether the op should be tried again, as our own memory may have been in its way."""
        if is_out_of_memory(error) and self._room.make(call, args, kwargs):
            return True
        if call.log is self._recorder.log:
            self._log_failure(call, error, args, kwargs)
        return False

    def _log_failure(self, call: Call, error: Exception, args: Any, kwargs: Any) -> None:
        log = call.log
        node, devices = len(log.sites), self._observer.tracker.devices
        self._observer.add(call)
        devices.wait()
        if not (devices.has_failed or is_out_of_memory(error)):
            self._recorder.catch_up()
        self._recorder.settle_quietly()
        if devices.has_failed:  # The op that a device failed in is seldom the one that raises.
            self._on_failed_device = self._on_failed_device or (log, node)
            return
        cause = raised.tested_by(log, node)
        if is_out_of_memory(error) or (
            cause in call.inputs and not _works_when_finite(call, args, kwargs)
        ):
            cause = None
        self._last = _FailedOp(str(error), Ref(log.serial, node), cause)

    def explain(self, error: BaseException) -> Failure:
        """Describe the exception that ends the program. May find harm behind it."""
        recorder, last = self._recorder, self._last
        stack = recorder.stacks.of_traceback(error.__traceback__)
        message = str(error)
        if (failed := self._failed_on_device()) is not None:
            log, node = failed
            site, is_recent = log.sites[node], log is recorder.log
            stack = site.stack or site.related
            recorder.op_raised(stack, raised.tested_by(log, node) if is_recent else None)
            ref = Ref(log.serial, node)
            return Failure(type(error).__name__, message, stack, recorder.timeline.step, ref)
        if last and any(_is_same(last.message, each) for each in _with_causes(error)):
            is_recent = last.node.serial == recorder.log.serial
            recorder.op_raised(stack, last.cause if is_recent else None)
            return Failure(type(error).__name__, message, stack, recorder.timeline.step, last.node)
        recorder.check_raised(stack, message)
        operands = {
            name: recorder.log.ref(self._observer.read(internals.unwrapped(tensor), stack))
            for name, tensor in self._operands(error, stack)
        }
        return Failure(type(error).__name__, message, stack, recorder.timeline.step, None, operands)

    def _failed_on_device(self) -> tuple[OpLog, int] | None:
        """The node whose kernel killed a device: its summary is the first that never came."""
        devices = self._observer.tracker.devices
        devices.wait()
        self._recorder.settle_quietly()
        if not devices.has_failed:
            return None
        if devices.first_lost is not None:
            log, end = devices.first_lost[0], devices.first_lost[1].node
        else:
            log, end = self._on_failed_device or (self._recorder.log, len(self._recorder.log.sites))
        # An assert has no output, and so no summary.
        for node in range(end - 1, -1, -1):
            if log.sites[node].op == "assert_async" and _is_false(log.inputs_of(node)[0]):
                return log, node
        is_op = end < len(log.sites) and log.sites[end].kind in (Kind.COMPUTE, Kind.OPAQUE)
        return (log, end) if is_op and log.sites[end].op not in families.READBACKS else None

    def _operands(self, error: BaseException, stack: Stack) -> list[tuple[str, torch.Tensor]]:
        """The tensors named in the call that raised: PyTorch checks some shapes before any op."""
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if not frames or not stack or not isinstance(error, RuntimeError | ValueError | IndexError):
            return []
        variables = _variables(frames[-1])
        # Not by `isinstance`, which asks each object for its `__class__`, and so runs its code.
        tensors = {name: t for name, t in variables.items() if issubclass(type(t), torch.Tensor)}
        return [(n, tensors[n]) for n in _names_at(stack[0]) if n in tensors][:_MOST_OPERANDS]


def _is_same(message: str, error: BaseException) -> bool:
    """The native engine has only the text of an exception, which C++ may add a backtrace to."""
    text = str(error)
    first, other = (each.partition("\n")[0] for each in (message, text))
    return first in (other, f"{type(error).__name__}: {other}")


def _is_false(flag: Value) -> bool:
    return flag.summary.zero == 1


def _works_when_finite(call: Call, args: Any, kwargs: Any) -> bool:
    """Whether the op gets through once its non-finite elements are replaced, on copies."""

    def healed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [healed(item) for item in value]
        if isinstance(value, torch.Generator):
            return None
        if not isinstance(value, torch.Tensor):
            return value
        if not value.is_floating_point():
            return value.clone()
        # The identity suits both the matrix factorisations and the ops that take probabilities.
        is_square = value.dim() > 1 and value.shape[-1] == value.shape[-2]
        if is_square and not value.isfinite().all():
            return torch.eye(value.shape[-1]).to(value).expand_as(value).clone()
        return value.nan_to_num(0.5, 0.5, 0.5)

    if call.spec.is_impure:
        return False
    gpus = {tensor.get_device() for tensor in call.tensors if tensor.is_cuda}
    with contextlib.suppress(Exception), internals.unobserved(), torch.random.fork_rng(gpus):
        call.spec.call(*healed(args), **{name: healed(value) for name, value in kwargs.items()})
        return True
    return False


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _variables(frame: FrameType) -> dict[str, Any]:
    return {**frame.f_globals, **frame.f_locals}


def _names_at(frame: Frame) -> list[str]:
    lines = imported.lines(frame.file)[frame.line - 1 : frame.end_line]
    try:
        tree = ast.parse("".join(lines).strip())
    except SyntaxError:
        return []
    return list(dict.fromkeys(node.id for node in ast.walk(tree) if isinstance(node, ast.Name)))
