"""Layers' scopes, the names of weights, and the calls of the model."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import paddle

from tdbg.capture.judge import Watched
from tdbg.capture.log import ModelCall
from tdbg.capture.weak import WeakValues, dropping
from tdbg.frameworks.namespaces import global_variables
from tdbg.frameworks.paddle import internals
from tdbg.frameworks.paddle.internals import tensors_in, thread
from tdbg.frameworks.paddle.observer import Observer
from tdbg.frameworks.paddle.taps import Taps
from tdbg.model.conduct import Pass
from tdbg.model.location import Stack
from tdbg.model.outcome import HarmKind

Layer: Any = paddle.nn.Layer
STATISTICS = ("_mean", "_variance")  # Paddle keeps a batch norm's among its parameters.


@dataclass
class _Root:
    """A layer that is part of no other. Its prefix is empty unless its names were taken."""

    layer: weakref.ref[Any]
    prefix: str
    serial: int = -1  # the block in which its tensors were last read
    names: dict[int, str] = field(default_factory=dict)  # by id of the tensor


class _Begun(NamedTuple):
    """A call of a model, with its block and its first node."""

    serial: int
    first: int
    has_gradient: bool


class Layers:
    def __init__(self, observer: Observer) -> None:
        self._observer, self._recorder, self._hooks = observer, observer.recorder, observer.hooks
        self._made: WeakValues[int, Any] = WeakValues()
        self._roots: list[_Root] = []
        self._paths: dict[int, tuple[str, _Root, Any]] = {}  # with a reference that removes it

    def install(self, taps: Taps) -> None:
        taps.wrap(Layer, "__init__", self._construct)
        taps.wrap(Layer, "__call__", self._call)

    def name_of(self, weight: Any) -> str | None:
        found = (root.names.get(id(weight)) for root in self._live_roots())
        return next(filter(None, found), None)

    def adopt_owner(self, weight: Any, stack: Stack) -> str | None:
        """A name for a weight of no layer that was called."""
        for layer in list(self._made.values()):
            if any(weight is own for own in vars(layer).get("_parameters", {}).values()):
                self._adopt(layer, stack)
                return self.name_of(weight)
        return next((name for name, value in global_variables() if value is weight), None)

    def state(self, stack: Stack) -> list[Watched]:
        return [item for root in self._live_roots() for item in self._read(root, stack)]

    def weights(self) -> dict[int, tuple[Any, Any, int]]:
        """Those of the models that were called, by id, each with its layer and its model's id."""
        return {
            id(tensor): (tensor, layer, id(root))
            for root in self._live_roots()
            for path, layer in _walk(root.layer(), "")
            for kind, _, tensor in _tensors([(path, layer)])
            if kind == "weight"
        }

    def _construct(self, construct: Any, layer: Any, *args: Any, **kwargs: Any) -> None:
        construct(layer, *args, **kwargs)
        self._made[id(layer)] = layer

    def _call(self, call: Callable[..., Any], layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        known, outer, begun = self._paths.get(id(layer)), thread.scope, None
        if known is None or not thread.depth or known[1].serial != self._recorder.log.serial:
            begun = self._hooks.safely(self._enter, layer)
            known = self._paths.get(id(layer))
        thread.scope = known[0] if known and known[0] else outer
        thread.depth += 1
        try:
            output = call(layer, *args, **kwargs)
        finally:
            thread.scope = outer
            thread.depth -= 1
        if begun is not None or isinstance(output, tuple | list | dict):
            self._hooks.safely(self._note_offered, output)
        if begun is not None:
            self._hooks.safely(self.end_call, begun, layer.training, [args, kwargs], output)
        return output

    def _enter(self, layer: Any) -> _Begun | None:
        """Gives None unless this is a call of a model."""
        has_weights = any(kind == "weight" for kind, _, _ in _tensors(_walk(layer, "")))
        if not has_weights and id(layer) not in self._paths:
            return None
        recorder, stack = self._recorder, self._recorder.stacks.here()
        is_model = has_weights and not thread.depth and thread.stage != internals.BACKWARD
        begun = None
        if is_model:
            known = self._paths.get(id(layer))
            whole = known[1].layer() if known else self._outermost(layer)
            begun = self.begin_call(is_whole=whole is layer)
        if id(layer) not in self._paths:
            self._adopt(layer, stack)
        if (root := self._paths[id(layer)][1]).serial != recorder.log.serial:
            self._refresh(root, stack)
        return begun and begun._replace(first=len(recorder.log.sites))

    def _note_offered(self, output: Any) -> None:
        values = filter(None, map(self._observer.tracker.peek, tensors_in(output)))
        self._recorder.timeline.conduct.offered.update(value.buffer for value in values)

    def begin_call(self, *, is_whole: bool) -> _Begun:
        recorder, stack = self._recorder, self._recorder.stacks.here()
        has_gradient = bool(internals.is_grad_enabled())
        self._observer.scribe.before_op(stack)
        recorder.model_call_begins(stack, has_gradient=has_gradient, is_whole=is_whole)
        return _Begun(recorder.log.serial, len(recorder.log.sites), has_gradient)

    def end_call(self, begun: _Begun, is_training: bool, given: Any, output: Any) -> None:
        recorder, log, tracker = self._recorder, self._recorder.log, self._observer.tracker
        serial, first, has_gradient = begun
        nodes = range(first if serial == log.serial else 0, len(log.sites))
        batch = next(map(tracker.peek, tensors_in(given)), None)
        log.batches.append((nodes.start, next(iter(batch.layout.shape), 0) if batch else 0))
        stack = recorder.stacks.here()
        recorder.timeline.conduct.passes.append(
            Pass(nodes, stack, has_gradient, not is_training, batch)
        )
        is_judged = not has_gradient or not recorder.steps.is_training
        values = [tracker.read(tensor, stack) for tensor in tensors_in(output) if is_judged]
        recorder.model_call_ended(stack, ModelCall(nodes, has_gradient), values)

    def _outermost(self, layer: Any) -> Any:
        parents = {
            id(child): parent
            for parent in reversed(list(self._made.values()))
            for child in vars(parent).get("_sub_layers", {}).values()
        }
        while id(layer) in parents:
            layer = parents.pop(id(layer))
        return layer

    def _adopt(self, layer: Any, stack: Stack) -> None:
        """Name a layer after its outermost parent, whether or not that is ever called."""
        whole = self._outermost(layer)
        if id(whole) in self._paths:  # It has gained a child.
            self._refresh(self._paths[id(whole)][1], stack)
            return
        roots = self._live_roots()
        taken, prefix = {name for root in roots for name in root.names.values()}, ""
        if any(name in taken for _, name, _ in _tensors(_walk(whole, ""))):
            variables = (name for name, value in global_variables() if value is whole)
            stem = prefix = next(variables, type(whole).__name__)
            for count in range(2, len(roots) + 2):
                prefix = f"{stem}_{count}" if any(r.prefix == prefix for r in roots) else prefix
        self._roots = [*roots, root := _Root(weakref.ref(whole), prefix)]
        self._refresh(root, stack, is_new=True)

    def _refresh(self, root: _Root, stack: Stack, *, is_new: bool = False) -> None:
        root.serial, paths = self._recorder.log.serial, self._paths
        for path, child in _walk(root.layer(), root.prefix):
            if (key := id(child)) not in paths:
                paths[key] = path, root, dropping(child, paths, key)
        self._recorder.see(self._read(root, stack), is_new=is_new)

    def _read(self, root: _Root, stack: Stack) -> list[Watched]:
        root.names, state = {}, []
        for kind, name, tensor in _tensors(_walk(root.layer(), root.prefix)):
            if id(tensor) not in root.names:
                root.names[id(tensor)] = name
                value = self._observer.tracker.read(tensor, stack, is_weight=True)
                state.append((kind, name, value))
        return state

    def _live_roots(self) -> list[_Root]:
        return [root for root in self._roots if root.layer() is not None]


def _walk(layer: Any, prefix: str) -> list[tuple[str, Any]]:
    if layer is None:
        return []
    found, seen = [(prefix, layer)], {id(layer)}
    for path, parent in found:
        for name, child in parent._sub_layers.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                found.append((f"{path}.{name}" if path else name, child))
    return found


def _tensors(layers: list[tuple[str, Any]]) -> Iterator[tuple[HarmKind, str, Any]]:
    for path, layer in layers:
        stem = f"{path}." if path else ""
        for name, tensor in layer._parameters.items():
            if isinstance(tensor, internals.Tensor):
                yield "buffer" if name in STATISTICS else "weight", stem + name, tensor
        for name, tensor in layer._buffers.items():
            if isinstance(tensor, internals.Tensor):
                yield "buffer", stem + name, tensor
