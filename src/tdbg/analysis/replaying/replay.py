"""Recomputes tensors from a block's leaves, and checks each against its recorded summary.

A tensor never changes once it is made: an op that writes in place gets a copy, unless the tensor
would be dropped after that op anyway. So any tensor can be had by running just its ancestors, and
what does not fit in memory can be made again.
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tdbg.analysis.replaying import placing
from tdbg.analysis.replaying.checking import Checker
from tdbg.analysis.replaying.pool import Pool, Urgency
from tdbg.analysis.replaying.runners import runner_of
from tdbg.analysis.replaying.schedule import Schedule, urgency
from tdbg.analysis.replaying.spans import Span
from tdbg.analysis.replaying.stores import Store
from tdbg.analysis.replaying.variants import Variant
from tdbg.errors import ValueUnavailable
from tdbg.model.dtypes import Array
from tdbg.model.dumped import DumpedNode
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Site, Trait
from tdbg.recording.status import Status

_T = TypeVar("_T")
_RUN = (Kind.COMPUTE, Kind.VIEW, Kind.REREAD)
# Of --max-memory. The rest is for the op that runs, and for what is shown.
_POOL_SHARE, _PINNED_SHARE = 0.65, 0.5
_MUCH_LATER = 2**40
_MOST_REWORK = 10  # times the ops that were asked for
_SITES = 2**14
_buffer = operator.attrgetter("buffer")


class NotKept(ValueUnavailable):
    """A leaf that replay needs is not in the recording."""

    def __init__(self, message: str, node: Node) -> None:
        super().__init__(message)
        self.node = node


@dataclass(frozen=True, slots=True)
class _Manner:
    """How replay treats the nodes of a site. Testing its flags anew takes as long as a small op."""

    is_run: bool
    computes: bool
    reads: bool
    is_random: bool


@functools.lru_cache(maxsize=_SITES)
def _manner(site: Site) -> _Manner:
    is_run = site.kind in _RUN and Trait.IMPURE not in site.traits
    return _Manner(
        is_run=is_run,
        computes=site.kind is Kind.COMPUTE,
        reads=is_run and Trait.SHAPE_ONLY not in site.traits,
        is_random=Trait.RANDOM in site.traits,
    )


class Replayer:
    def __init__(
        self, store: Store, status: Status, on_op: Callable[[int, int], None] | None = None
    ) -> None:
        self._checker = Checker(lambda node: bool(runner_of(status.framework).missing_device(node)))
        self.rounded, self._differing = self._checker.rounded, self._checker.differing
        self.ops_run = 0
        self._store, self._status, self._on_op = store, status, on_op
        self.memory = status.max_memory or 2 * 10**9
        self._pool = Pool()
        self._pinned: dict[Tensor, int] = {}  # with their sizes
        self._failures: dict[Tensor, ValueUnavailable] = {}
        self._is_prepared = False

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

    def summarise(self, tensors: Iterable[Tensor], take: Callable[[Tensor, bytes], None]) -> None:
        """As `sweep`, and gives the packed summary of each that was recorded without one."""
        self._checker.on_unsummarised = take
        try:
            self.sweep(tensors)
        finally:
            self._checker.on_unsummarised = None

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
        if isinstance(node, DumpedNode):
            raise ValueUnavailable("an op from a dump is never run.")
        inputs = []
        for tensor in node.inputs:
            if Trait.SHAPE_ONLY in node.site.traits:
                array = placing.placeholder(tensor)
            else:
                array = changed[tensor] if tensor in changed else self.value(tensor)
            inputs.append(placing.widened(array, widen).copy(order="K"))
        state, runner = self._random_state(node), runner_of(self._status.framework)

        def run() -> list[Array]:
            natives = [runner.from_array(array) for array in inputs]
            blanks = (
                runner.from_array(placing.widened(placing.placeholder(t), widen))
                for t in node.outputs
            )
            self.ops_run += 1
            return [runner.to_array(x)[0] for x in runner.run(node, natives, blanks, state, widen)]

        return self._prepared(run)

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
        """Leaves those `held` in the pool."""
        work, before = self._work(Schedule(wanted, self._sources), held, keep, later), self.ops_run
        for _ in work:
            if self.ops_run > before:  # Until an op is run, the framework need not be installed.
                self._prepared(lambda: collections.deque(work, maxlen=0))

    def _prepared(self, action: Callable[[], _T]) -> _T:
        runner, was_prepared = runner_of(self._status.framework), self._is_prepared
        self._is_prepared = True
        try:
            return runner.prepared(self._status.threads, action)
        finally:
            self._is_prepared = was_prepared

    def _work(
        self, first: Schedule, held: Container[Tensor], keep: bool, later: Urgency | None
    ) -> Iterator[None]:
        """Yields after each task. An input that had to go meanwhile is made again."""
        schedules, pool, room = [first], self._pool, int(self.memory * _POOL_SHARE)
        is_pooled, pinned, total = pool.spans.__contains__, self._pinned, len(first.tasks)
        transient: set[Tensor] = set()  # made here, and only for the tasks that read them
        rework = 0

        def wait(tensor: Tensor) -> int | None:
            if tensor in held or tensor in pinned:
                return 0
            if (soon := urgency(schedules, tensor)) is not None or later is None:
                return soon
            return (after := later(tensor)) and _MUCH_LATER + after

        def is_spare(tensor: Tensor) -> bool:
            return tensor in transient and len(schedules) == 1 and first.is_last_use(tensor)

        while first.done < total:
            schedule = schedules[-1]
            if schedule is not first and not schedule.left:
                schedules.pop()
                continue
            if self._on_op is not None:
                self._on_op(first.done, total)
            node, outputs, inputs = schedule.tasks[schedule.done]
            if not all(map(is_pooled, inputs)) and (
                gone := [t for t in inputs if not is_pooled(t) and t not in self._failures]
            ):
                schedules.append(Schedule(gone, self._sources))
                if (rework := rework + schedules[-1].left) > _MOST_REWORK * total:
                    room, rework = 2 * room, 0  # It would never end in so little memory.
                continue
            self._make(node, outputs, inputs, is_spare)
            spent = schedule.advance()
            if not keep:
                for tensor in outputs:
                    if tensor not in held and tensor not in pinned:
                        transient.add(tensor)
                        if tensor not in schedule.uses:
                            spent.append(tensor)
                for tensor in spent:
                    if tensor in transient and (schedule is first or wait(tensor) is None):
                        pool.remove(tensor)
            if pool.size > room:
                pool.shrink(room, wait)
            yield

    def _sources(self, tensor: Tensor) -> list[Tensor] | None:
        if tensor in self._pool.spans or tensor in self._failures:
            return None
        node = tensor.node
        return node.inputs if _manner(node.site).reads and not self._is_given(tensor) else []

    def _is_given(self, tensor: Tensor) -> bool:
        if tensor.layout.form:
            return True
        if isinstance(tensor.node, Variant):  # Even what was empty may not be so any more.
            return False
        return not tensor.layout.count or self._store.has(tensor)

    def _make(
        self,
        node: Node,
        outputs: list[Tensor],
        inputs: list[Tensor],
        is_spare: Callable[[Tensor], bool],
    ) -> None:
        """Each output ends in the pool, or among the failures."""
        missing, pool = [], self._pool
        is_made = len(outputs) == 1 and bool(inputs)  # What is given has no sources.
        for tensor in outputs:
            if tensor in pool.spans:
                continue
            if is_made or not self._is_given(tensor):
                missing.append(tensor)
                continue
            try:
                pool.add(tensor, span := self._given(tensor))
                if tensor.summary is None:
                    self._checker.check(tensor, span)
            except ValueUnavailable as failure:
                self._failures[tensor] = failure.with_traceback(None)
        if not missing:
            return
        try:
            spans = self._outputs(node, missing, inputs, is_spare)
        except ValueUnavailable as failure:
            self._failures.update(dict.fromkeys(missing, failure.with_traceback(None)))
            return
        for tensor, span in zip(missing, spans, strict=True):
            self._checker.check(tensor, span)
            pool.add(tensor, span)

    def _outputs(
        self,
        node: Node,
        missing: list[Tensor],
        inputs: list[Tensor],
        is_spare: Callable[[Tensor], bool],
    ) -> list[Span]:
        manner = _manner(node.site)
        if not manner.is_run:
            if node.kind is Kind.ALLOCATE:
                raise ValueUnavailable(f"{missing[0].name} is memory that nothing had written yet.")
            raise NotKept(f"{missing[0].name} was not kept.", node)
        for tensor in inputs if self._failures else ():
            if tensor in self._failures:
                raise self._failures[tensor]
        if not manner.computes:
            if len(inputs) == len(missing) == 1:
                span = self._pool.use(inputs[0])
                if span.holds(missing[0].layout):
                    return [span]
            pieces = [(self._pool.use(tensor), tensor.layout) for tensor in inputs]
            return [Span.overlay(pieces, tensor.layout) for tensor in missing]
        if isinstance(node, Variant) and node.compute is not None:
            arrays = node.compute([self._pool.use(t).array(t.layout) for t in inputs])
            for tensor in inputs:  # The result may be the input itself.
                self._pool.spans[tensor].is_own = False
            return [Span.around(placing.shaped(arrays[t.slot], t), t.layout) for t in missing]
        state = self._random_state(node) if manner.is_random else None
        if self._is_prepared:
            return self._run(node, missing, manner.reads, state, is_spare)
        return self._prepared(lambda: self._run(node, missing, manner.reads, state, is_spare))

    def _run(
        self,
        node: Node,
        missing: list[Tensor],
        reads: bool,
        state: Array | None,
        is_spare: Callable[[Tensor], bool],
    ) -> list[Span]:
        runner, pool = runner_of(self._status.framework), self._pool
        from_array, outputs = runner.from_array, node.outputs
        buffers = (outputs[0].buffer,) if len(outputs) == 1 else set(map(_buffer, outputs))
        natives, addresses = [], set()
        written: dict[Tensor, Span] = {}
        by_native: dict[int, Span] = {}
        for tensor in node.inputs:
            layout = tensor.layout
            if not reads:
                span = placing.blank(tensor)
            elif tensor.buffer not in buffers:
                span = pool.use(tensor)
            elif tensor in written:
                span = written[tensor]
            else:
                span = written[tensor] = self._writable(tensor, is_spare(tensor))
                by_native[id(span.native(layout, from_array))] = span
            natives.append(span.native(layout, from_array))
            addresses.add(span.address + layout.start - span.start)
        self.ops_run += 1
        results = runner.run(node, natives, map(self._destination, outputs), state)
        spans = []
        for tensor in missing:
            if tensor.slot >= len(results):
                raise ValueUnavailable(placing.other_shape(tensor))
            same = by_native.get(id(result := results[tensor.slot]))
            if same is not None and same.natives.get(tensor.layout) is result:
                spans.append(same)
            else:
                array, address = runner.to_array(result)
                spans.append(placing.adopted(result, array, address, tensor, addresses))
        return spans

    def _destination(self, tensor: Tensor) -> Any:
        return runner_of(self._status.framework).from_array(placing.placeholder(tensor))

    def _writable(self, tensor: Tensor, is_spare: bool) -> Span:
        span = self._pool.use(tensor)
        if is_spare and tensor.layout.dense and self._pool.is_alone(tensor):
            self._pool.remove(tensor)  # Before the write, which may be interrupted.
            return span
        return Span.of(span.array(tensor.layout), tensor.layout)

    def _given(self, tensor: Tensor) -> Span:
        layout = tensor.layout
        if layout.form:
            raise ValueUnavailable(f"{tensor.name} has no elements that tdbg reads: {layout}.")
        if not layout.count:
            return Span.blank(layout.start, layout.stop)
        array = self._store.stored(tensor)
        if array is None or array.shape != (layout.shape if layout.dense else layout.stored_shape):
            raise NotKept(f"{tensor.name} was overwritten before it could be kept.", tensor.node)
        return Span.of(array, layout)

    def _random_state(self, node: Node) -> Array | None:
        state = self._store.random_state(node)
        if state is None and draws_numbers(node):
            message = f"the random state of {node.name} was not kept."
            if isinstance(node, Variant) and any(map(self._store.has, node.outputs)):
                raise ValueUnavailable(message)  # No budget would have kept it.
            raise NotKept(message, node)
        return state


def draws_numbers(node: Node) -> bool:
    """Attention counts as random, but is so only with dropout."""
    if Trait.RANDOM not in node.site.traits:
        return False
    return "attention" not in node.meaning or bool(dict(node.operands()).get("dropout_p"))


def _size(tensor: Tensor) -> int:
    return tensor.layout.stop - tensor.layout.start
