"""Runs a compiled graph again op by op, after a harm, and logs that at the end of the block."""

from __future__ import annotations

import dataclasses
import sys
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np
import torch

from tdbg.capture.log import Memory, ModelCall, Value
from tdbg.frameworks.torch import buffers, internals
from tdbg.frameworks.torch.calls import BACKWARD, Call
from tdbg.frameworks.torch.compiled import listing
from tdbg.frameworks.torch.compiled.graphs import GraphCall
from tdbg.frameworks.torch.compiled.listing import CannotOpen, Listing
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import OpSpec, outputs_of, spec_of
from tdbg.model import families
from tdbg.model.dtypes import Array
from tdbg.model.op import Site

Read = Callable[[int], Array | None]  # the elements of the open block's tensor at a position

_MOST_GRAPHS = 8


class Opening:
    """Its callers hold the recorder's lock, and have paused the hooks."""

    def __init__(self, observer: Observer, calls: dict[int, GraphCall], read: Read) -> None:
        self._observer, self._calls, self._read = observer, calls, read
        self._log = observer.recorder.log
        self._results: dict[int, list[torch.Tensor]] = {}  # by node, and empty if that failed

    def open_before(self, harmed: Value) -> None:
        """The first few graphs that gave a non-finite value, and that this one comes from."""
        log = self._log
        nodes = sorted(self._calls.keys() & log.ancestors([harmed]))
        spoiled = [node for node in nodes if any(v.is_nonfinite for v in log.outputs_of(node))]
        # One that was given no NaN is where it was born, however many masks came before.
        spoiled.sort(key=lambda node: not any(v.is_suspect for v in log.outputs_of(node)))
        gpus = {v.layout.device for v in log.values if v.layout.device.startswith("cuda")}
        with internals.on_our_own(), torch.random.fork_rng([*gpus]), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for node in spoiled[:_MOST_GRAPHS]:
                self._open(node)

    def _open(self, node: int) -> list[torch.Tensor]:
        if node in self._results:
            return self._results[node]
        log, region, results = self._log, self._log.sites[node], list[torch.Tensor]()
        facts: dict[str, Any] = {"region": node}
        try:
            results, facts["is_random"] = self._run(node)
        except CannotOpen as reason:
            facts["failure"] = str(reason)
        except Exception as error:
            facts["failure"] = f"running its ops raised {type(error).__name__}: {error}"[:300]
        inputs = self._observer.read_all(results, region.stack)
        site = dataclasses.replace(region, op=families.OPENED, meaning="")
        log.add(site, log.stages[node], (facts,), inputs)
        self._results[node] = results
        return results

    def _run(self, node: int) -> tuple[list[torch.Tensor], bool]:
        log, (graph, arguments, slots) = self._log, self._calls[node]
        ops, tensors = Listing(graph), iter([self._tensor(v) for v in log.inputs_of(node)])
        inputs = [next(tensors) if each is torch.Tensor else each for each in arguments]
        first, mode = len(log.sites), _Logging(self._observer, ops, node)
        internals.push_mode(mode)
        try:
            result = ops.run(inputs)
        finally:
            internals.remove_mode(mode)
            # That keeps them in the forward pass, though they follow the backward pass.
            log.model_calls.append(ModelCall(range(first, len(log.sites) + 1), True))
        outputs = outputs_of(result, [inputs[at] for at in graph.mutated_input_idxs])
        return [outputs[slot] for slot in slots], ops.is_random

    def _tensor(self, value: Value) -> torch.Tensor:
        """A copy of the value, which the tracker takes for the value itself."""
        layout = value.layout
        if (array := self._read(value.position)) is None:
            # A backward graph overwrites much of what its forward graph gave it.
            results = self._open(value.node) if value.node in self._calls else []
            if not results:
                raise CannotOpen("not all of its inputs were kept")
            return results[value.position - self._log.value_ends[value.node]]
        storage = torch.empty(
            layout.stop, dtype=torch.uint8, device=layout.device
        ).untyped_storage()
        stored = np.broadcast_to(array, layout.shape)[layout.unrepeated]
        tensor = buffers.tensor_of(storage, layout, layout.stored_shape)
        tensor.copy_(buffers.from_numpy(stored, tensor.dtype))
        memory = Memory(self._log.serial, value.buffer)
        self._observer.tracker.storages.memories.assign(storage, memory)
        memory.add_write(value)
        return buffers.tensor_of(storage, layout)


class _Logging(internals.Mode):
    def __init__(self, observer: Observer, ops: Listing, region: int) -> None:
        super().__init__()
        self._observer, self._ops, self._log = observer, ops, observer.recorder.log
        self._region, self._stage = self._log.sites[region], self._log.stages[region]

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        observer, spec, kwargs = self._observer, spec_of(func), kwargs or {}
        if spec.is_ignored:
            return func(*args, **kwargs)
        if spec.is_composite or func.namespace == "prims":  # Replay runs only the ops of `aten`.
            return self.run_parts(func, args, kwargs)
        call = Call()
        call.spec, call.log, call.site, call.stage = spec, self._log, self._site(spec), self._stage
        call.forward, call.is_differentiable, call.random_state = -1, False, None
        observer.reading_at = call.site.stack or call.site.related
        observer.read_arguments(call, args, kwargs)
        result = func(*args, **kwargs)
        observer.end(call, result)
        return result

    def _site(self, spec: OpSpec) -> Site:
        stack, related = self._region.stack, self._region.related
        if place := self._ops.places.get(_line_in_listing()):
            frame = self._observer.recorder.stacks.at_line(*place)
            is_backward = self._stage == BACKWARD
            stack, related = ((), (frame, *related)) if is_backward else ((frame, *stack), related)
        scope = ".".join(filter(None, [self._region.scope, "compiled"]))
        return Site(
            spec.op, spec.target, spec.kind, spec.traits, spec.parameters, scope, stack, related
        )


def _line_in_listing() -> int:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename != listing.FILE:
        frame = frame.f_back
    return 0 if frame is None else frame.f_lineno
