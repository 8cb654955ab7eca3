"""Logs the ops that run one at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from tdbg.capture.clock import Lap
from tdbg.capture.hooks import Hooks
from tdbg.capture.scribe import Scribe
from tdbg.frameworks.tensorflow import internals, meanings, ops
from tdbg.frameworks.tensorflow.events import Place, Ran
from tdbg.frameworks.tensorflow.places import Places, calls_here
from tdbg.frameworks.tensorflow.sights import INEXACT, is_on_cpu
from tdbg.frameworks.tensorflow.training import Training
from tdbg.frameworks.tensorflow.transcripts import Transcriber
from tdbg.frameworks.tensorflow.variables import Variable, Variables
from tdbg.model.location import Stack
from tdbg.model.op import INPUT, Stage, Trait

_MOST_SIGNATURES = 20_000


class _Thread(threading.local):
    lap: Lap | None = None  # of the op that runs


class Eager:
    """TensorFlow calls back after each op, in the thread that asked it to."""

    def __init__(
        self,
        hooks: Hooks,
        scribe: Scribe,
        places: Places,
        variables: Variables,
        transcriber: Transcriber,
        training: Training,
    ) -> None:
        self._hooks, self._scribe, self._recorder = hooks, scribe, scribe.recorder
        self._places, self._variables = places, variables
        self._transcriber, self._training = transcriber, training
        self._signatures: dict[Any, ops.Signature] = {}
        self._thread = _Thread()
        callback = self._after_op
        internals.call_after_each_op(callback)
        hooks.on_removal(lambda: internals.op_callbacks.remove_op_callback(callback))
        for name in ("TFE_Py_FastPathExecute", "TFE_Py_Execute"):
            hooks.wrap(internals.pywrap_tfe, name, self._execute)
        hooks.wrap(internals.backprop.GradientTape, "_push_tape", self._begin_tape)
        hooks.wrap(internals.constant_op, "convert_to_eager_tensor", self._convert)
        hooks.wrap(internals.ops._EagerTensorBase, "_numpy", self._read_back)
        hooks.wrap(internals.BaseResourceVariable, "__init__", self._make_variable)

    def _execute(self, execute: Callable[..., Any], *args: Any) -> Any:
        """No callback tells when an op begins."""
        self._thread.lap = Lap()
        return execute(*args)

    def _after_op(
        self, op: Any, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> Any:
        thread, lap, self._thread.lap = internals.thread, self._thread.lap, None
        if graph is not None:  # The next callback, such as tfdbg's, is given what this returns.
            return outputs if len(internals.context.context().op_callbacks) > 1 else None
        if thread.is_unobserved:
            return None
        # A quarter of a backward pass only looks up shapes, which its other ops show as numbers.
        if op not in meanings.SHAPE_LOOKUPS or thread.role.stage is not Stage.BACKWARD:
            self._hooks.safely(self._log, op, inputs, attrs or (), outputs or (), lap and lap.end())
        return None

    def _log(
        self,
        op: Any,
        inputs: Sequence[Any],
        attrs: Any,
        outputs: Sequence[Any],
        lap: Lap | None = None,
    ) -> None:
        if outputs and type(outputs[0]) is not internals.EagerTensor:
            return
        variables, signature = self._variables, self._signature(op, attrs, len(inputs))
        stack, place = self._place(attrs)
        operands, written = [*inputs], []
        if signature.op in ops.READERS or (writes := ops.writes_variables(signature.op)):
            operands = [variables.of_handle(x) or x for x in inputs]
            found = [
                (v, x) for v, x in zip(operands, inputs, strict=True) if isinstance(v, Variable)
            ]
            handles = [handle for _, handle in found]
            if signature.op not in ops.READERS and writes:
                written = variables.fetch(handles)
            elif found:
                is_read = signature.op == "ReadVariableOp"
                variables.refresh(
                    found[0][0], outputs[0] if is_read else variables.fetch(handles)[0]
                )
        # On a GPU, the call returns before the op has run.
        with self._scribe.timing(lap if all(map(is_on_cpu, (*outputs, *written))) else None):
            self._transcriber.write(ran := Ran(signature, operands, outputs, place, written))
        self._training.after_op(ran, stack)

    def _place(self, key: Any) -> tuple[Stack, Place]:
        """This may begin a new block."""
        stack = self._recorder.stacks.here()
        scope, stage, forward, built_at = internals.thread.role
        self._scribe.before_op(stack)
        own = self._places.of_eager(stack, is_backward=False)
        own = self._places.joined(built_at, own) if built_at else own
        is_taped = internals.record.could_possibly_record()
        key = key if is_taped else None
        if stage is not Stage.BACKWARD:
            return stack, Place(own, scope, stage, is_taped, key=key)
        inner = self._places.of_eager(stack, is_backward=True)
        return stack, Place(inner, scope, stage, is_taped, own, key, forward)

    def _signature(self, op: Any, attrs: Any, count: int) -> ops.Signature:
        key: Any = op, attrs, count
        try:
            known = self._signatures.get(key)
        except (TypeError, ValueError):  # It has a list or a shape.
            known = self._signatures.get(key := repr(key))
        if known is None:
            if len(self._signatures) > _MOST_SIGNATURES:
                self._signatures.clear()
            name = op.decode() if isinstance(op, bytes) else op
            named = dict(zip(attrs[::2], attrs[1::2], strict=True))
            known = self._signatures[key] = ops.signature(name, named, count)
        return known

    def _convert(self, convert: Callable[..., Any], value: Any, *args: Any, **kwargs: Any) -> Any:
        """No op makes a tensor of the program's data, but its line is worth knowing."""
        tensor = convert(value, *args, **kwargs)
        is_data = tensor is not value and tensor._rank() and tensor._datatype_enum() in INEXACT
        if is_data and not internals.thread.is_unobserved and self._has_callback():
            self._hooks.safely(self._log, "Const", (), (), [tensor])
        return tensor

    def _begin_tape(self, begin: Callable[..., Any], tape: Any) -> None:
        """Callbacks are by thread, and the program may train in one of its own."""
        if internals.context.executing_eagerly() and not self._has_callback():
            internals.call_after_each_op(self._after_op)
        begin(tape)

    def _has_callback(self) -> bool:
        """A thread that only loads data has none."""
        return self._after_op in internals.context.context().op_callbacks

    def _read_back(self, read: Callable[..., Any], tensor: Any) -> Any:
        array = read(tensor)
        log = self._recorder.log
        may_be_test = not tensor._rank() and (log.flagged or log.suspects)
        if may_be_test or (log.differentiable and internals.record.could_possibly_record()):
            self._hooks.safely(self._log_read_back, tensor)
        return array

    def _log_read_back(self, tensor: Any) -> None:
        """Shows that the program tested a non-finite number, or took a value off the tape."""
        if internals.thread.is_unobserved or (value := self._scribe.find(tensor)) is None:
            return
        is_test = not value.layout.shape and (value.is_nonfinite or value.layout.dtype == "bool")
        if is_test or value.node in self._recorder.log.differentiable:
            stack = self._places.of_eager(self._recorder.stacks.here(), is_backward=False)
            site = self._scribe.site(
                "numpy", stack, meaning="local_scalar_dense", traits=Trait.IMPURE, parameters=("x",)
            )
            self._scribe.add(site, internals.thread.role.stage.value, (INPUT, None), [value])

    def _make_variable(
        self, make: Callable[..., Any], variable: Any, *args: Any, **kw: Any
    ) -> None:
        make(variable, *args, **kw)
        if type(variable).__name__ != "_UnreadVariable":  # which each assignment returns
            self._hooks.safely(self._meet, variable)

    def _meet(self, variable: Any) -> None:
        if (ours := self._variables.meet(variable)) is not None:
            ours.made_at(self._places.of_calls(calls_here())[0])
