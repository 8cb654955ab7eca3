"""Logs the ops of a framework whose tensors never change, and so are known by their identity."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tdbg.capture.arrays import Sight
from tdbg.capture.clock import Lap
from tdbg.capture.gate import Gate, PastOp
from tdbg.capture.log import Memory, Value
from tdbg.capture.recorder import Recorder
from tdbg.capture.steps import Event
from tdbg.model.dtypes import Array
from tdbg.model.location import Stack
from tdbg.model.op import Kind, Site, Stage, Trait
from tdbg.model.summary import FINITE_PREFIX, NO_ROW

_MOST_SITES = 100_000


class _Known(weakref.ref[Any]):
    """It holds the memory too, as more objects would keep the garbage collector busy."""

    __slots__ = ("memory",)
    memory: Memory


class Scribe:
    """Its callers hold the recorder's lock.

    An op is logged by `before_op`, a `read` of each input, an `output` for each result, and `add`.
    """

    def __init__(self, recorder: Recorder, on_first_op: Callable[[], None]) -> None:
        self.recorder = recorder
        self.gate: Gate | None = None
        self._on_first_op: Callable[[], None] | None = on_first_op
        self._known: dict[int, _Known] = {}
        self._for_probes: list[tuple[Value, Array]] = []
        self._sites: dict[tuple[Any, ...], Site] = {}
        self._lap: Lap | None = None  # for the next node
        self._is_timing = self._has_waited = False

    @contextlib.contextmanager
    def timing(self, lap: Lap | None, *, has_waited: bool = False) -> Iterator[None]:
        """The nodes that are added in here took that time together. `Lap.put` has the flag."""
        outer = self._lap, self._is_timing, self._has_waited
        self._lap, self._is_timing, self._has_waited = lap, lap is not None, has_waited
        try:
            yield
        finally:
            self._lap, self._is_timing, self._has_waited = outer

    def before_op(self, stack: Stack) -> None:
        """This may begin a new block. `stack` is that of the running program."""
        recorder = self.recorder
        if self._on_first_op is not None:
            tell, self._on_first_op = self._on_first_op, None
            tell()
        if recorder.steps.anchor is not None:
            recorder.before(stack, Event.OP)
        if len(recorder.log.sites) > recorder.most_nodes:
            recorder.cut_long_block(stack)

    def find(self, tensor: object) -> Value | None:
        """A tensor's value, if the open block has one."""
        known = self._known.get(id(tensor))
        if known is None or known.memory.serial != self.recorder.log.serial:
            return None
        return known.memory.latest()

    def knows(self, tensor: object) -> bool:
        """Whether this or an earlier block has a value for it."""
        return id(tensor) in self._known

    def forget(self, tensor: object) -> None:
        """Code that we do not see has written it."""
        self._known.pop(id(tensor), None)

    def read(self, tensor: object, look: Callable[[Any, bool], Sight], stack: Stack) -> Value:
        """Its value, as a new leaf if need be. `look` is told whether a summary is needed."""
        if (value := self.find(tensor)) is not None:
            return value
        log, known = self.recorder.log, self._known.get(id(tensor))
        if known is None:
            self.bind(tensor, value := self.leaf(look(tensor, True), stack))
            return value
        memory = known.memory
        memory.enter_block(log.serial, len(log.memories))
        log.memories.append(memory)
        array = memory.held[-1].buffer if memory.held else None  # kept from the last step
        if array is not None and memory.unchanged:
            layout, known_row = next(iter(memory.unchanged.items()))
            return self._leaf(memory, Sight(layout, bytes(known_row), array), stack)
        sight = look(tensor, not memory.unchanged)
        row = next(iter(memory.unchanged.values()), sight.row)
        return self._leaf(memory, sight._replace(row=bytes(row)), stack)

    def leaf(self, sight: Sight, stack: Stack) -> Value:
        """For data that is no tensor of the framework's, such as a copy of a NumPy array."""
        return self._leaf(self.recorder.log.add_memory(), sight, stack)

    def output(
        self, sight: Sight, stack: Stack, *, is_kept: bool = False, shown: Array | None = None
    ) -> Value:
        """Of the node that is added next. It has to be kept if replay cannot make it.

        If the sight has no array, probes get `shown`, which need last only until `add`.
        """
        log = self.recorder.log
        memory = log.add_memory()
        memory.last_write, memory.written_in = stack, log.serial
        value = self._value(memory, sight, is_kept)
        array = shown if sight.array is None else sight.array
        if self.recorder.probes and array is not None:
            self._for_probes.append((value, array))
        return value

    def bind(self, tensor: object, value: Value) -> None:
        """From now on, this is what the tensor holds. A write to it is a new output, bound anew."""
        # The callback is no Python code, for the reason that `weak` gives.
        forget = functools.partial(self._known.pop, id(tensor))
        known = self._known[id(tensor)] = _Known(tensor, forget)
        known.memory = self.recorder.log.memories[value.buffer]

    def add(
        self,
        site: Site,
        stage: int,
        arguments: tuple[Any, ...],
        inputs: Iterable[Value],
        *,
        forward: int = -1,
        is_differentiable: bool = False,
    ) -> int:
        """Gives the node's position. `arguments` ends with a dict of the named ones, or None."""
        log = self.recorder.log
        node = len(log.sites)
        if is_differentiable:
            log.differentiable.add(node)
        log.add(site, stage, arguments, inputs, forward)
        if self._lap is not None:
            self._lap.put(log.times, node, has_waited=self._has_waited)
            self._lap = None
        elif self._is_timing:
            log.times.join(node)
        while self._for_probes:
            value, array = self._for_probes.pop(0)
            for probe in [probe for probe in self.recorder.probes if probe.wants(site)]:
                probe.take(log, value, functools.partial(_first_rows, array))
        if self.gate is not None:
            self.gate.after_op(PastOp(site, stage, is_differentiable))
        return node

    def is_probed(self, op: str, scope: str) -> bool:
        """Whether a probe wants such ops wherever they are, for an adapter that logs them late."""
        probes = self.recorder.probes
        return any(probe.wants(self.site(op, (), scope=scope)) for probe in probes)

    def announce(self, site: Site, stage: int, *, is_differentiable: bool = False) -> None:
        """Lets a prompt pause before the op, whose outputs must not have been logged yet."""
        if self.gate is not None:
            self.gate.before_op(PastOp(site, stage, is_differentiable))

    def site(
        self,
        op: str,
        stack: Stack,
        *,
        meaning: str = "",
        target: str = "",
        kind: Kind = Kind.COMPUTE,
        traits: Trait = Trait.NONE,
        parameters: Sequence[str] = (),
        scope: str = "",
        related: Stack = (),
        alias: str = "",
    ) -> Site:
        """Equal ones are one object, provided that their stacks are."""
        key = op, id(stack), meaning, target, traits, scope, id(related), len(parameters), alias
        if (site := self._sites.get(key)) is None:
            if len(self._sites) > _MOST_SITES:
                self._sites.clear()
            site = Site(
                op, target, kind, traits, (*parameters,), scope, stack, related, meaning, alias
            )
            self._sites[key] = site
        return site

    def _leaf(self, memory: Memory, sight: Sight, stack: Stack) -> Value:
        value = self._value(memory, sight, True)
        site = self.site("tensor", stack, kind=Kind.LEAF, related=memory.last_write)
        self.recorder.log.add(site, Stage.FORWARD.value, (memory.last_written,), ())
        return value

    def _value(self, memory: Memory, sight: Sight, is_kept: bool) -> Value:
        layout, row, array = sight
        log = self.recorder.log
        value = log.add_write(memory, layout, row, row is not NO_ROW)
        if not row.startswith(FINITE_PREFIX):
            log.flagged.append(value)
        if is_kept and array is not None:
            self.recorder.keeper.keep(value, memory, array, False)
        return value


def _first_rows(array: Array, most_elements: int | None = None) -> Array:
    if most_elements is None or array.size <= most_elements:
        return array
    return array[: max(len(array) * most_elements // array.size, 1)]
