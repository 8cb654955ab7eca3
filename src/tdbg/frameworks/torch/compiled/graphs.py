"""Logs each call of a compiled graph as one node, and notes what it takes to open that."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from tdbg.capture.weak import dropping
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.calls import Call
from tdbg.frameworks.torch.compiled import listing
from tdbg.frameworks.torch.compiled.tracing import TracedPlaces
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import outputs_of
from tdbg.frameworks.torch.regions import Regions
from tdbg.frameworks.torch.tap import Tap
from tdbg.model import families

_INDUCTOR = "torch._inductor.output_code"


class GraphCall(NamedTuple):
    graph: Any
    arguments: list[Any]  # with `torch.Tensor` in the place of each input
    slots: list[int]  # which of all that it returned and wrote are the node's outputs


class CompiledGraphs:
    def __init__(self, observer: Observer, hooks: Hooks, regions: Regions, tap: Tap) -> None:
        self._observer, self._hooks, self._regions, self._tap = observer, hooks, regions, tap
        self._calls: tuple[int, dict[int, GraphCall]] = -1, {}
        self._reused: dict[int, tuple[list[int], Any]] = {}  # by id of the graph

    @property
    def calls(self) -> dict[int, GraphCall]:
        """Those of the open block, by node."""
        if self._calls[0] != self._observer.recorder.log.serial:
            self._calls = self._observer.recorder.log.serial, {}
        return self._calls[1]

    def install(self) -> None:
        self._observer.recorder.stacks.places_behind = TracedPlaces().behind
        self._hooks.on_import(_INDUCTOR, self._install_in_compiler)
        self._hooks.on_import("torch._dynamo.eval_frame", self._silence_compiler)

    def _install_in_compiler(self) -> None:
        self._hooks.wrap(sys.modules[_INDUCTOR].CompiledFxGraph, "__call__", self._run)

    def _run(self, run: Callable[..., Any], graph: Any, inputs: list[Any]) -> Any:
        written = [inputs[index] for index in getattr(graph, "mutated_input_idxs", ())]
        # A graph's first call runs under a mode of PyTorch's own, which must not keep us in.
        above = self._tap.modes_above() or []
        with _without(above):
            call = self._regions.enter(families.COMPILED, inputs, written)
        if call is None:
            return run(graph, inputs)
        result = noted = None
        try:
            noted = self._hooks.safely(self._note, graph, inputs)
            self._regions.start(call)
            result = run(graph, inputs)
        finally:
            self._regions.stop(call)
            with _without(above):
                outputs = noted and self._hooks.safely(self._own_outputs, call, noted, result)
                # CUDA graphs watch which of their outputs are still held, so we must hold none.
                is_lent = getattr(graph, "cudagraph_info", None) is not None
                self._regions.leave(call, outputs, is_lent=is_lent)
                if noted is not None:
                    self._hooks.safely(self._keep, call, noted)
        return result

    def _note(self, graph: Any, inputs: list[Any]) -> GraphCall:
        """Before the call, which empties the list."""
        if (key := id(graph)) not in self._reused:
            forget = dropping(graph, self._reused, key)
            self._reused[key] = listing.reused_inputs(graph), forget
        for at in self._reused[key][0]:
            if (memory := self._observer.tracker.find_memory(inputs[at])) is not None:
                self._observer.recorder.keeper.give_up(memory)
        return GraphCall(graph, [torch.Tensor if torch.is_tensor(x) else x for x in inputs], [])

    def _own_outputs(self, call: Call, noted: GraphCall, result: Any) -> list[torch.Tensor]:
        """Not the inputs that it only hands on to the backward graph, as it does most weights."""
        given, written = {value.buffer for value in call.inputs}, set(map(id, call.written))
        outputs, serial = [], call.log.serial
        for slot, tensor in enumerate(outputs_of(result, call.written)):
            memory = self._observer.tracker.find_memory(tensor)
            is_given = memory is not None and memory.serial == serial and memory.buffer in given
            if id(tensor) in written or not is_given:
                noted.slots.append(slot)
                outputs.append(tensor)
        return outputs

    def _keep(self, call: Call, noted: GraphCall) -> None:
        if call.log is self._observer.recorder.log and (node := Observer.node_of(call)) is not None:
            self.calls[node] = noted

    def _silence_compiler(self) -> None:
        """`torch.compile` warns of global module hooks, but ours are safe with it."""
        hooks = torch.nn.modules.module

        def has_others(has_any: Callable[[], bool]) -> bool:
            if sys._getframe(2).f_code.co_name != "__call__":
                return has_any()
            others = hooks._global_backward_hooks or hooks._global_backward_pre_hooks
            return (
                bool(others)
                or len(hooks._global_forward_pre_hooks | hooks._global_forward_hooks) > 2
            )

        with contextlib.suppress(AttributeError):
            self._hooks.wrap(hooks, "_has_any_global_hook", has_others)


@contextlib.contextmanager
def _without(modes: list[Any]) -> Iterator[None]:
    for mode in modes:
        internals.remove_mode(mode)
    try:
        yield
    finally:
        for mode in modes:
            internals.push_mode(mode)
