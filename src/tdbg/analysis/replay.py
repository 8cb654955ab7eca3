"""Recomputes tensors from a block's leaves, and checks each against its recorded summary.

A tensor never changes once it is made: an op that writes in place gets a copy. So any tensor can
be had by running just its ancestors, and what does not fit in memory can be made again.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from tdbg.analysis.pool import Pool, Urgency
from tdbg.analysis.schedule import Schedule, urgency
from tdbg.analysis.spans import Span
from tdbg.analysis.variants import Variant
from tdbg.errors import ValueUnavailable
from tdbg.model import families
from tdbg.model.columns import Leaves
from tdbg.model.dtypes import FLOATS, Array
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import OUTPUT, Kind, Trait
from tdbg.recording.status import Status

_FRAMEWORKS = ("torch",)
_ROUNDING = {"float64": 1e-9, "float32": 1e-3}
_COARSE_ROUNDING = 3e-2
_RUN = (Kind.COMPUTE, Kind.VIEW, Kind.REREAD)
# Of --max-memory. The rest is for the op that runs, and for what is shown.
_POOL_SHARE, _PINNED_SHARE = 0.65, 0.5
_MUCH_LATER = 2**40
_MOST_REWORK = 10  # times the ops that were asked for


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
        self.rounded: set[Tensor] = set()  # close to the run's values, but perhaps not equal
        self.ops_run = 0
        self._store, self._status, self._on_op = store, status, on_op
        self.memory = status.max_memory or 2 * 10**9
        self._pool = Pool()
        self._pinned: dict[Tensor, int] = {}  # with their sizes
        self._failures: dict[Tensor, ValueUnavailable] = {}
        self._differing: dict[Tensor, Tensor] = {}  # and the first of its ancestors that differs

    @property
    def bytes_held(self) -> int:
        return self._pool.size

    def value(self, tensor: Tensor) -> Array:
        """A view of the tensor's elements, which the caller must not change."""
        was_at_hand = tensor in self._pool.spans
        try:
            return self._value(tensor)
        finally:
            if not was_at_hand:
                self._pool.remove(tensor)

    def hold(self, tensor: Tensor, *, with_ancestors: bool = False) -> Array:
        """As `value`, but it stays at hand, in place of those that were used longest ago."""
        self._pinned.clear()
        return self._value(tensor, with_ancestors)

    def peek(self, tensor: Tensor) -> Array | None:
        try:
            return self.value(tensor)
        except ValueUnavailable:
            return None

    def is_at_hand(self, tensor: Tensor) -> bool:
        return tensor in self._pool.spans and tensor not in self._differing

    def failure(self, tensor: Tensor) -> ValueUnavailable | None:
        """Why a tensor that was asked for has no values."""
        if tensor not in self._differing:
            return self._failures.get(tensor)
        return ValueUnavailable(
            f"replay gave other values for {tensor.name} than the program computed, beginning "
            f"at {self._differing[tensor].name}. That op may not be deterministic, or its "
            "input was written outside the framework."
        )

    def prefetch(self, tensors: Iterable[Tensor], share: float = 0.5) -> None:
        """Compute these in one pass, and hold the first ones in a share of the room left."""
        chosen, room = {}, (self.memory * _PINNED_SHARE - sum(self._pinned.values())) * share
        for tensor in dict.fromkeys(tensors):
            if tensor not in self._pinned and _size(tensor) <= room:
                chosen[tensor] = _size(tensor)
                room -= _size(tensor)
        self._compute(chosen, chosen, keep=False)
        self._pinned |= {t: size for t, size in chosen.items() if t in self._pool.spans}

    def sweep(self, tensors: Iterable[Tensor]) -> None:
        """Compute and check these in one pass, and hold none of them."""
        self._compute(tensors, (), keep=False)

    def advance(self, tensors: Iterable[Tensor], later: Urgency) -> None:
        """As `sweep`, but what fits stays at hand. `later` says what later calls will need."""
        self._pinned.clear()
        self._compute(tensors, (), keep=True, later=later)

    def forget(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            self._pool.remove(tensor)
            for known in (self._pinned, self._failures, self._differing):
                known.pop(tensor, None)

    def rerun(
        self, node: Node, changed: Mapping[Tensor, Array], *, widen: bool = False
    ) -> list[Array]:
        """Run one op on other inputs. With `widen`, in float64."""
        inputs = []
        for tensor in node.inputs:
            if Trait.SHAPE_ONLY in node.site.traits:
                array = _placeholder(tensor)
            else:
                array = changed[tensor] if tensor in changed else self.value(tensor)
            inputs.append(_widened(array, widen).copy(order="K"))
        destinations = [_widened(array, widen) for array in _destinations(node)]
        return self._run(node, inputs, destinations, widen)

    def _value(self, tensor: Tensor, keep: bool = False) -> Array:
        if tensor not in self._pool.spans:
            self._compute([tensor], [tensor], keep=keep)
        if (failure := self.failure(tensor)) is not None:
            raise failure
        return self._pool.use(tensor).array(tensor.layout)

    def _compute(
        self,
        wanted: Iterable[Tensor],
        held: Container[Tensor],
        *,
        keep: bool,
        later: Urgency | None = None,
    ) -> None:
        """Leaves those `held` in the pool. An input that had to go meanwhile is made again."""
        first = Schedule(wanted, self._sources)
        schedules, pool, room = [first], self._pool, int(self.memory * _POOL_SHARE)
        transient: set[Tensor] = set()
        rework = 0

        def wait(tensor: Tensor) -> int | None:
            if tensor in held or tensor in self._pinned:
                return 0
            if (soon := urgency(schedules, tensor)) is not None or later is None:
                return soon
            return (after := later(tensor)) and _MUCH_LATER + after

        while first.left:
            if not (schedule := schedules[-1]).left:
                schedules.pop()
                continue
            if self._on_op is not None:
                self._on_op(first.done, len(first.tasks))
            node, outputs, inputs = schedule.tasks[schedule.done]
            if gone := [t for t in inputs if t not in pool.spans and t not in self._failures]:
                schedules.append(Schedule(gone, self._sources))
                if (rework := rework + schedules[-1].left) > _MOST_REWORK * len(first.tasks):
                    room, rework = 2 * room, 0  # It would never end in so little memory.
                continue
            self._make(node, outputs, inputs)
            spent = schedule.advance()
            if not keep:
                transient.update(outputs)
                for tensor in (*spent, *outputs):
                    if tensor in transient and tensor not in schedule.uses and wait(tensor) is None:
                        pool.remove(tensor)
            if pool.size > room:
                pool.shrink(room, wait)

    def _sources(self, tensor: Tensor) -> list[Tensor] | None:
        if tensor in self._pool.spans or tensor in self._failures:
            return None
        site = tensor.node.site
        is_read = site.kind in _RUN and not (
            Trait.SHAPE_ONLY in site.traits or Trait.IMPURE in site.traits
        )
        return tensor.node.inputs if is_read and not self._is_given(tensor) else []

    def _is_given(self, tensor: Tensor) -> bool:
        if isinstance(tensor.node, Variant):  # Even what was empty may not be so any more.
            return bool(tensor.layout.form)
        return bool(tensor.layout.form) or not tensor.layout.count or self._store.has(tensor)

    def _make(self, node: Node, outputs: list[Tensor], inputs: list[Tensor]) -> None:
        """Each output ends in the pool, or among the failures."""
        missing = []
        for tensor in outputs:
            if tensor in self._pool.spans:
                continue
            if not self._is_given(tensor):
                missing.append(tensor)
                continue
            try:
                self._pool.add(tensor, self._given(tensor))
            except ValueUnavailable as failure:
                self._failures[tensor] = failure.with_traceback(None)
        try:
            spans = self._outputs(node, missing, inputs) if missing else []
        except ValueUnavailable as failure:
            self._failures.update(dict.fromkeys(missing, failure.with_traceback(None)))
            return
        for tensor, span in zip(missing, spans, strict=True):
            self._check(tensor, span)
            self._pool.add(tensor, span)

    def _outputs(self, node: Node, missing: list[Tensor], inputs: list[Tensor]) -> list[Span]:
        kind = node.site.kind
        if kind is Kind.ALLOCATE:
            raise ValueUnavailable(f"{missing[0].name} is memory that nothing had written yet.")
        if kind not in _RUN or Trait.IMPURE in node.site.traits:
            raise NotKept(f"{missing[0].name} was not kept.")
        for tensor in inputs:
            if tensor in self._failures:
                raise self._failures[tensor]
        pieces = [(self._pool.use(tensor), tensor.layout) for tensor in inputs]
        if kind is not Kind.COMPUTE:
            return [Span.overlay(pieces, tensor.layout) for tensor in missing]
        if isinstance(node, Variant) and node.compute is not None:
            arrays = node.compute([span.array(layout) for span, layout in pieces])
        else:
            arrays = self._run(node, _inputs(node, self._pool.spans), _destinations(node), False)
        return [_laid_out(arrays, tensor) for tensor in missing]

    def _given(self, tensor: Tensor) -> Span:
        layout = tensor.layout
        if layout.form:
            raise ValueUnavailable(f"{tensor.name} has no elements that tdbg reads: {layout}.")
        if not layout.count:
            return Span.blank(layout.start, layout.stop)
        array = self._store.stored(tensor)
        if array is None or array.shape != layout.stored_shape:
            raise NotKept(f"{tensor.name} was overwritten before it could be kept.")
        return Span.of(array, layout)

    def _check(self, tensor: Tensor, span: Span) -> None:
        recorded, differing = tensor.summary, self._differing
        inherited = next(filter(None, map(differing.get, tensor.node.inputs)), None)
        if self._may_be_rounded(tensor.node):
            self.rounded.add(tensor)
        if recorded is None:
            if isinstance(tensor.node, Variant):
                tensor.summary = span.summary(tensor.layout)
            if inherited is not None:
                differing[tensor] = inherited
            return
        if isinstance(tensor.node, Variant) or (not inherited and self._is_mere_alias(tensor)):
            return
        summary = span.summary(tensor.layout)
        if summary == recorded or summary.agrees_with(recorded):
            return
        if summary.agrees_with(recorded, _ROUNDING.get(tensor.layout.dtype, _COARSE_ROUNDING)):
            self.rounded.add(tensor)
        else:
            differing[tensor] = inherited or tensor

    def _may_be_rounded(self, node: Node) -> bool:
        """For a change in a few last bits, which a summary does not show."""
        if isinstance(node, Variant):
            return False
        if not self.rounded.isdisjoint(node.inputs):
            return True
        computes = node.kind is Kind.COMPUTE and node.op not in families.MOVES
        is_on_host = all(tensor.layout.device == "cpu" for tensor in node.outputs)
        if not computes or is_on_host:
            return False
        return bool(_runner(self._status.framework).missing_device(node))

    def _is_mere_alias(self, tensor: Tensor) -> bool:
        """Whether it shows all the elements of a tensor that has matched the same summary."""
        node = tensor.node
        if node.site.kind is not Kind.VIEW or len(node.inputs) != 1:
            return False
        source = node.inputs[0]
        is_same = source.summary == tensor.summary and source not in self.rounded
        return is_same and source.layout.has_same_elements(tensor.layout)

    def _run(
        self, node: Node, inputs: list[Array], destinations: list[Array], widen: bool
    ) -> list[Array]:
        state = self._store.random_state(node)
        if state is None and draws_numbers(node):
            is_drawn_anew = isinstance(node, Variant) and any(map(self._store.has, node.outputs))
            kind = ValueUnavailable if is_drawn_anew else NotKept  # No budget would have kept it.
            raise kind(f"the random state of {node.name} was not kept.")
        threads = self._status.threads
        self.ops_run += 1
        arrays: list[Array] = _runner(self._status.framework).run(
            node, inputs, destinations, state, threads=threads, widen=widen
        )
        return arrays


def draws_numbers(node: Node) -> bool:
    """Attention counts as random, but is so only with dropout."""
    if Trait.RANDOM not in node.site.traits:
        return False
    return "attention" not in node.op or bool(dict(node.operands()).get("dropout_p"))


def _size(tensor: Tensor) -> int:
    return tensor.layout.stop - tensor.layout.start


@functools.cache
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
    if Trait.SHAPE_ONLY in node.site.traits:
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
    arguments = (*node.args, *node.kwargs.values())
    count = sum(x.count(OUTPUT) if isinstance(x, list) else x == OUTPUT for x in arguments)
    return [_placeholder(tensor) for tensor in node.outputs[:count]]


def _laid_out(arrays: list[Array], tensor: Tensor) -> Span:
    shape = arrays[tensor.slot].shape if tensor.slot < len(arrays) else None
    if shape == tensor.layout.shape:
        return Span.around(arrays[tensor.slot], tensor.layout)
    if shape is None or not isinstance(tensor.node, Variant):
        raise ValueUnavailable(f"replay gave another shape for {tensor.name} than was recorded.")
    raise ValueUnavailable(
        f"the shape of {tensor.name} depends on the data. It would now be {list(shape)}, and the "
        f"later ops were recorded for {list(tensor.layout.shape)}."
    )


def _widened(array: Array, widen: bool) -> Array:
    return array.astype(np.float64) if widen and array.dtype.name in FLOATS else array
