"""Recomputes tensors from a block's leaves, and checks each against its recorded summary.

A tensor never changes once it is made: an op that writes in place gets a copy. So any tensor can
be had by running just its ancestors.
"""

from __future__ import annotations

import importlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tdbg.analysis.spans import Span
from tdbg.errors import ValueUnavailable
from tdbg.model.columns import Leaves
from tdbg.model.dtypes import FLOATS, Array
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import OUTPUT, Kind, Trait, flatten
from tdbg.recording.status import Status
from tdbg.summaries import summarize

_FRAMEWORKS = ("torch",)
_ROUNDING = {"float64": 1e-9, "float32": 1e-3}
_COARSE_ROUNDING = 3e-2


class NotKept(ValueUnavailable):
    """A leaf that replay needs is not in the recording."""


class Store(Protocol):
    def has(self, tensor: Tensor) -> bool: ...
    def stored(self, tensor: Tensor) -> Array | None: ...
    def random_state(self, node: Node) -> Array | None: ...


class LiveStore:
    """Leaves that are still in the program's memory, whether or not they fit on disk."""

    def __init__(self, leaves: Iterable[Leaves]) -> None:
        self._blocks = {block.serial: block for block in leaves}

    def has(self, tensor: Tensor) -> bool:
        block = self._blocks.get(tensor.ref.serial)
        return block is not None and tensor.position in block.tensors

    def stored(self, tensor: Tensor) -> Array | None:
        return self._blocks[tensor.ref.serial].tensors[tensor.position][1]()

    def random_state(self, node: Node) -> Array | None:
        block = self._blocks.get(node.ref.serial)
        return block.random_states.get(node.position) if block else None


class Replayer:
    def __init__(
        self, store: Store, status: Status, on_op: Callable[[int, int], None] | None = None
    ) -> None:
        self.rounded: set[Tensor] = set()  # replayed close to their summaries, but not equal
        self._store, self._status, self._on_op = store, status, on_op
        self._room = status.max_memory // 2 or 10**9
        self._cache: dict[Tensor, Span] = {}
        self._failures: dict[Tensor, ValueUnavailable] = {}
        self._differing: dict[Tensor, Tensor] = {}  # and the first of its ancestors that differs

    def value(self, tensor: Tensor) -> Array:
        """A view of the tensor's elements, which the caller must not change."""
        span = self._cache.get(tensor)
        if span is None and tensor not in self._failures:
            span = self._compute([tensor]).get(tensor)
        if span is None:
            raise self._failures[tensor]
        if tensor in self._differing:
            raise ValueUnavailable(
                f"replay gave other values for {tensor.name} than the program computed, beginning "
                f"at {self._differing[tensor].name}. That op may not be deterministic, or its "
                "input was written outside the framework."
            )
        return span.array(tensor.layout)

    def hold(self, tensor: Tensor) -> Array:
        """As `value`, but it stays at hand, in place of those that were used longest ago."""
        if tensor in self._cache:
            self._cache[tensor] = self._cache.pop(tensor)
        elif tensor not in self._failures and (span := self._compute([tensor]).get(tensor)):
            self._make_room(_size(tensor))
            self._cache[tensor] = span
            self._room -= _size(tensor)
        return self.value(tensor)

    def _make_room(self, size: int) -> None:
        while self._cache and self._room < size:
            oldest = next(iter(self._cache))
            del self._cache[oldest]
            self._room += _size(oldest)

    def peek(self, tensor: Tensor) -> Array | None:
        try:
            return self.value(tensor)
        except ValueUnavailable:
            return None

    def is_at_hand(self, tensor: Tensor) -> bool:
        return tensor in self._cache and tensor not in self._differing

    def prefetch(self, tensors: Iterable[Tensor], share: float = 0.5) -> None:
        """Compute these in one pass, and hold the first ones in a share of the room left."""
        chosen, room = [], self._room * share
        for tensor in dict.fromkeys(tensors):
            if tensor not in self._cache and _size(tensor) <= room:
                chosen.append(tensor)
                room -= _size(tensor)
        spans = self._compute(chosen)
        for tensor in filter(spans.__contains__, chosen):
            self._cache[tensor] = spans[tensor]
            self._room -= _size(tensor)

    def rerun(
        self, node: Node, changed: Mapping[Tensor, Array], *, widen: bool = False
    ) -> list[Array]:
        """Run one op on other inputs. With `widen`, in float64."""
        inputs = []
        for tensor in node.inputs:
            if node.site.traits & Trait.SHAPE_ONLY:
                array = _placeholder(tensor)
            else:
                array = changed[tensor] if tensor in changed else self.value(tensor)
            inputs.append(_widened(array, widen).copy(order="K"))
        destinations = [_widened(array, widen) for array in _destinations(node)]
        return self._run(node, inputs, destinations, widen)

    def _compute(self, wanted: Sequence[Tensor]) -> dict[Tensor, Span]:
        plan, uses = self._plan(wanted)
        spans: dict[Tensor, Span] = {}
        for done, (node, needed) in enumerate(plan):
            if self._on_op is not None:
                self._on_op(done, len(plan))
            try:
                spans.update(self._outputs(node, needed, spans))
            except ValueUnavailable as failure:
                self._failures.update(dict.fromkeys(needed, failure.with_traceback(None)))
            for tensor in self._dependencies(node, needed):
                uses[tensor] -= 1
                if not uses[tensor]:
                    spans.pop(tensor, None)
        return spans

    def _plan(
        self, wanted: Sequence[Tensor]
    ) -> tuple[list[tuple[Node, list[Tensor]]], Counter[Tensor]]:
        """The nodes to run in order, with the outputs needed of each, and each tensor's uses."""
        needed: dict[Node, list[Tensor]] = {}
        seen: set[Tensor] = set()
        waiting = list(wanted)
        while waiting:
            if (tensor := waiting.pop()) not in seen:
                seen.add(tensor)
                needed.setdefault(tensor.node, []).append(tensor)
                waiting += self._dependencies(tensor.node, [tensor])
        uses = Counter(wanted)
        for node, outputs in needed.items():
            uses.update(self._dependencies(node, outputs))
        return sorted(needed.items(), key=lambda item: item[0].ref), uses

    def _dependencies(self, node: Node, needed: list[Tensor]) -> list[Tensor]:
        runs = node.kind in (Kind.COMPUTE, Kind.VIEW, Kind.REREAD)
        if not runs or node.site.traits & (Trait.SHAPE_ONLY | Trait.IMPURE):
            return []
        return [] if all(map(self._is_given, needed)) else node.inputs

    def _is_given(self, tensor: Tensor) -> bool:
        layout = tensor.layout
        return (
            bool(layout.form)
            or not layout.count
            or tensor in self._cache
            or self._store.has(tensor)
        )

    def _outputs(
        self, node: Node, needed: list[Tensor], spans: dict[Tensor, Span]
    ) -> dict[Tensor, Span]:
        results = {}
        for tensor in filter(self._is_given, needed):
            try:
                results[tensor] = self._given(tensor)
            except ValueUnavailable as failure:
                self._failures[tensor] = failure.with_traceback(None)
        missing = [tensor for tensor in needed if not self._is_given(tensor)]
        if not missing:
            return results
        if node.kind is Kind.ALLOCATE:
            raise ValueUnavailable(f"{missing[0].name} is memory that nothing had written yet.")
        if node.kind in (Kind.LEAF, Kind.OPAQUE) or node.site.traits & Trait.IMPURE:
            raise NotKept(f"{missing[0].name} was not kept.")
        sources = self._dependencies(node, missing)
        if (lost := next((tensor for tensor in sources if tensor not in spans), None)) is not None:
            raise self._failures[lost]
        if node.kind is Kind.COMPUTE:
            arrays = self._run(node, _inputs(node, spans), _destinations(node), False)
            results |= {t: _laid_out(arrays, t) for t in missing}
        else:
            pieces = [(spans[tensor], tensor.layout) for tensor in sources]
            results |= {t: Span.overlay(pieces, t.layout) for t in missing}
        for tensor in missing:
            self._check(tensor, results[tensor])
        return results

    def _given(self, tensor: Tensor) -> Span:
        layout = tensor.layout
        if layout.form:
            raise ValueUnavailable(f"{tensor.name} has no elements that tdbg reads: {layout}.")
        if tensor in self._cache or not layout.count:
            return self._cache.get(tensor) or Span.blank(layout.start, layout.stop)
        array = self._store.stored(tensor)
        if array is None or array.shape != layout.stored_shape:
            raise NotKept(f"{tensor.name} was overwritten before it could be kept.")
        return Span.of(array, layout)

    def _check(self, tensor: Tensor, span: Span) -> None:
        inherited = next(filter(None, map(self._differing.get, tensor.node.inputs)), None)
        if tensor.summary is not None:
            summary = summarize(span.array(tensor.layout))
            if summary.agrees_with(tensor.summary):
                return
            rounding = _ROUNDING.get(tensor.layout.dtype, _COARSE_ROUNDING)
            if summary.agrees_with(tensor.summary, rounding):
                self.rounded.add(tensor)
                return
        if inherited is not None or tensor.summary is not None:
            self._differing[tensor] = inherited or tensor

    def _run(
        self, node: Node, inputs: list[Array], destinations: list[Array], widen: bool
    ) -> list[Array]:
        state = self._store.random_state(node)
        if state is None and node.site.traits & Trait.RANDOM:
            raise NotKept(f"the random state of {node.name} was not kept.")
        threads = self._status.threads
        arrays: list[Array] = _runner(self._status.framework).run(
            node, inputs, destinations, state, threads=threads, widen=widen
        )
        return arrays


def _size(tensor: Tensor) -> int:
    return tensor.layout.stop - tensor.layout.start


def _runner(framework: str) -> Any:
    if framework not in _FRAMEWORKS:
        raise ValueUnavailable(f"this version of tdbg cannot replay ops of {framework!r}.")
    try:
        return importlib.import_module(f"tdbg.frameworks.{framework}.replay")
    except ImportError as error:
        raise ValueUnavailable(
            f"it must be recomputed, which needs {framework} ({error}). Without it, only weights, "
            "inputs and the tensors on the path to a harm can be read."
        ) from None


def _inputs(node: Node, spans: Mapping[Tensor, Span]) -> list[Array]:
    if node.site.traits & Trait.SHAPE_ONLY:
        return [_placeholder(tensor) for tensor in node.inputs]
    written = {tensor.buffer for tensor in node.outputs}
    arrays = {}
    for tensor in node.inputs:
        array = spans[tensor].array(tensor.layout)
        is_written = tensor.buffer in written
        arrays[tensor] = Span.of(array, tensor.layout).array(tensor.layout) if is_written else array
    return [arrays[tensor] for tensor in node.inputs]


def _placeholder(tensor: Tensor) -> Array:
    if tensor.layout.form:
        raise ValueUnavailable(f"{tensor.name} has no elements that tdbg reads: {tensor.layout}.")
    return Span.blank(tensor.layout.start, tensor.layout.stop).array(tensor.layout)


def _destinations(node: Node) -> list[Array]:
    count = sum(argument == OUTPUT for argument in flatten([node.args, node.kwargs]))
    return [_placeholder(tensor) for tensor in node.outputs[:count]]


def _laid_out(arrays: list[Array], tensor: Tensor) -> Span:
    if tensor.slot >= len(arrays) or arrays[tensor.slot].shape != tensor.layout.shape:
        raise ValueUnavailable(f"replay gave another shape for {tensor.name} than was recorded.")
    return Span.of(arrays[tensor.slot], tensor.layout)


def _widened(array: Array, widen: bool) -> Array:
    return array.astype(np.float64) if widen and array.dtype.name in FLOATS else array
