"""Functions under `paddle.jit.to_static`. A graph stays compiled, and a run of it is one node.

By default Paddle compiles bytecode, into any number of graphs with dynamic code between them.
"""

from __future__ import annotations

import functools
import importlib
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

import paddle
from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer
from paddle.jit.dy2static.program_translator import StaticFunction, SymbolicStaticFunction

from tdbg.frameworks.paddle import bytecode, internals, ops
from tdbg.frameworks.paddle.internals import Tensor, tensors_in, thread
from tdbg.frameworks.paddle.layers import Layers
from tdbg.frameworks.paddle.observer import Observer
from tdbg.frameworks.paddle.static import pir
from tdbg.frameworks.paddle.static.regions import Region
from tdbg.frameworks.paddle.taps import Taps
from tdbg.frameworks.regions import Refusals
from tdbg.model import families

_REGION = ops.describe(families.COMPILED, "", "x weights buffers", (2,))


class _Thread(threading.local):
    awaits_graph = False


class CompiledFunctions:
    def __init__(self, observer: Observer, taps: Taps, layers: Layers) -> None:
        self._observer, self._recorder, self._taps = observer, observer.recorder, taps
        self._hooks, self._layers, self._thread = observer.hooks, layers, _Thread()
        self._serial, self._regions = -1, dict[int, Region]()  # of one block, by node
        self._written: weakref.WeakKeyDictionary[Any, list[bool]] = weakref.WeakKeyDictionary()
        self._refusals = Refusals()

    @property
    def regions(self) -> dict[int, Region]:
        """Those of the open block."""
        if self._serial != self._recorder.log.serial:
            self._serial, self._regions = self._recorder.log.serial, {}
        return self._regions

    def install(self) -> None:
        self._hooks.wrap(StaticFunction, "__call__", self._call)
        if hasattr(PartialProgramLayer, "call_run_impl_with_hook"):
            self._hooks.wrap(PartialProgramLayer, "call_run_impl_with_hook", self._run)
        self._hooks.on_import(bytecode.COMPILER, self._install_in_compiler)

    def _install_in_compiler(self) -> None:
        bytecode.install(self._hooks, self._recorder.lock, self._taps.lifted, self._trace_and_run)

    def _call(self, call: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_compiled = function._program_trans.enable_to_static and internals.is_dynamic()
        if is_compiled and not isinstance(function, SymbolicStaticFunction):
            return self._trace_and_run(call, function, *args, **kwargs)
        if is_compiled and bytecode.COMPILER not in sys.modules:
            with self._taps.lifted():  # It takes note of Paddle's functions as it is imported.
                importlib.import_module(bytecode.COMPILER)
        return call(function, *args, **kwargs)

    def _trace_and_run(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        outer, self._thread.awaits_graph = self._thread.awaits_graph, not thread.is_unobserved
        try:
            with self._taps.lifted():
                return call(*args, **kwargs)
        finally:
            self._thread.awaits_graph = outer

    def _run(self, run: Any, graph: Any, inputs: Any, weights: Any, *rest: Any) -> Any:
        run = functools.partial(run, graph, inputs, weights, *rest)
        safely = self._hooks.safely
        if not self._thread.awaits_graph or (written := safely(self._writes_of, graph)) is None:
            return run()
        given = [*inputs, *weights]
        groups: tuple[list[int], ...] = [], [], []
        for at, tensor in enumerate(given):
            if isinstance(tensor, Tensor):
                groups[0 if at < len(inputs) else 1 + written[at - len(inputs)]].append(at)
        operands = [[given[at] for at in group] for group in groups]
        region = Region(paddle.get_rng_state(), graph, [at for group in groups for at in group])
        is_model = bool(weights) and not thread.depth and thread.stage == internals.FORWARD
        begun = safely(self._layers.begin_call, is_whole=True) if is_model else None
        outputs = self._observer.observe(_REGION, run, operands, {})
        safely(self._note, region, outputs or ())
        if begun is not None:
            safely(self._layers.end_call, begun, graph.training, inputs, outputs)
        return outputs

    def _writes_of(self, graph: Any) -> list[bool]:
        """For each of its weights and buffers, whether it writes that in place."""
        if graph not in self._written:
            self._written[graph] = list(map(_is_written, graph._param_values))
            if why := pir.why_closed(graph._origin_main_program):
                self._refusals.tell("a to_static function", why)
        return self._written[graph]

    def _note(self, region: Region, outputs: Any) -> None:
        log = self._recorder.log
        if log.sites and log.sites[-1].op == families.COMPILED:
            region.outputs = [at for at, tensor in enumerate(outputs) if tensors_in(tensor)]
            self.regions[len(log.sites) - 1] = region


def _is_written(value: Any) -> bool:
    users = [user.name() for user in value.all_used_ops()] if value.stop_gradient else []
    return any(name.endswith(("_", "batch_norm")) for name in users)
