"""The block in progress, and what is known of the memory that its tensors lie in."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tdbg.capture.clock import Times
from tdbg.model.columns import Columns
from tdbg.model.graph import Note, Ref
from tdbg.model.layout import Layout
from tdbg.model.location import Stack
from tdbg.model.op import Site
from tdbg.model.summary import FINITE_PREFIX, NO_ROW, Summary

try:
    import cython
except ImportError:
    from tdbg.capture import uncompiled as cython

if TYPE_CHECKING:
    from tdbg.capture.keeper import Kept

Row = bytes | bytearray  # a bytearray is filled in later, when a device is read

# The row of a tensor that light mode did not read. It is stored as NO_ROW, and told by identity.
UNREAD = bytes(bytearray(NO_ROW))

MOST_VIEWS = 32  # of one buffer, beyond which they are not compared with each other
_MOST_WRITES = 8  # that a taint remembers

_NOTHING: dict[Layout, Row] = {}  # shared, so never added to

# Memory outlives a recorder, so serials never repeat within a process.
_serials = itertools.count()


# So many objects would set off full collections. The keeper breaks their only cycles.
# Cython ignores `no_gc` in a .pxd file.
@cython.no_gc
@cython.cclass
class Value:
    """A tensor of the block in progress.

    It is `backed` if replay can make it, and `ready` if it is also summarised. A tensor that only
    view ops have touched is often neither, which spares a pass over a large data set.
    """

    __slots__ = (
        "backed",
        "birth",
        "buffer",
        "deliberate",
        "layout",
        "node",
        "position",
        "ready",
        "row",
    )

    def __init__(
        self, position: int, node: int, buffer: int, layout: Layout, row: Row, ready: bool
    ) -> None:
        self._set_up(position, node, buffer, layout, row, ready)

    def _set_up(
        self, position: int, node: int, buffer: int, layout: Layout, row: Row, ready: bool
    ) -> None:
        self.position = position
        self.node = node
        self.buffer = buffer
        self.layout = layout
        self.row = row
        self.ready = self.backed = ready
        self.deliberate = False
        self.birth: Ref | None = None

    @property
    def is_nonfinite(self) -> bool:
        return not self.row.startswith(FINITE_PREFIX)

    @property
    def is_suspect(self) -> bool:
        return self.is_nonfinite and not self.deliberate

    @property
    def summary(self) -> Summary:
        return Summary.unpack(self.row)


@cython.no_gc
@cython.cclass
class Taint:
    """What is known of the non-finite elements in a buffer. It dies with that buffer.

    A long step may have a million, so most of them own no other object.
    """

    __slots__ = (
        "_before", "_position", "_serial", "birth", "claims", "is_deliberate", "start", "stop",
    )  # fmt: skip

    def __init__(self, older: Taint | None, serial: int, value: Value, birth: Ref) -> None:
        self._serial, self._position = serial, value.position
        self._before: tuple[Ref, ...] = older.writes[: _MOST_WRITES - 1] if older else ()
        # The bytes that the writes span.
        self.start: int = min(value.layout.start, older.start if older else value.layout.start)
        self.stop: int = max(value.layout.stop, older.stop if older else 0)
        self.is_deliberate, self.birth = value.deliberate, birth  # of the latest
        self.claims: tuple[object, ...] = ()  # on the blocks of the writes and of the birth

    @property
    def writes(self) -> tuple[Ref, ...]:
        """Those that put such elements there, the latest first."""
        return Ref(self._serial, self._position), *self._before

    def grounds(self) -> tuple[object, ...]:
        """All that its claims depend on."""
        before = [write.serial for write in self._before]
        return self.is_deliberate, self.birth.serial, self._serial, *before

    def shows_in(self, value: Value | None) -> bool:
        """Whether the tensor is non-finite within just the same bytes."""
        if value is None or not value.is_nonfinite:
            return False
        return value.layout.start == self.start and value.layout.stop == self.stop


@cython.no_gc
@cython.cclass
class Memory:
    """One buffer of the program. It lives as long as the buffer does."""

    __slots__ = (
        "_latest", "_views", "_writes", "buffer", "detached_at", "exposed_at", "exposed_with",
        "held", "holes", "is_unwritten", "is_verified", "is_weight", "last_write", "last_written",
        "serial", "taint", "unchanged", "written_in",
    )  # fmt: skip

    def __init__(self, serial: int, buffer: int) -> None:
        self._set_up(serial, buffer)

    def _set_up(self, serial: int, buffer: int) -> None:
        self.serial = serial  # the block that `buffer`, `views` and `writes` speak of
        self.buffer = buffer
        # Most buffers have one write and no other view. None stands for a container of only that.
        self._latest: Value | None = None
        self._views: dict[Layout, Value] | None = None
        self._writes: list[Value] | None = None
        self.unchanged = _NOTHING  # summaries from an earlier block that still hold
        self.held: Sequence[Kept] = ()  # leaves that must be copied before it is written
        self.is_weight = self.is_unwritten = False
        self.holes: Layout | None = None  # what was allocated, until one write has covered it all
        self.taint: Taint | None = None
        # The last write: its stack, its block, and as a leaf states it.
        self.last_write: Stack = ()
        self.written_in = -1
        self.last_written: dict[str, Any] | None = None
        # Where its address went to code that we cannot see, and what else went along.
        self.exposed_at: Stack = ()
        self.exposed_with: Sequence[tuple[int, Value]] = ()
        self.detached_at: Stack = ()  # the last place where it may have been handed to NumPy
        self.is_verified = False  # An exposed weight is summarised once a block, not at each read.

    def views(self) -> dict[Layout, Value]:
        """The tensors that show its present content."""
        if self._views is None:
            self._views = {} if self._latest is None else {self._latest.layout: self._latest}
        return self._views

    def writes(self) -> list[Value]:
        """The tensors that, laid over each other, make that content."""
        if self._writes is None:
            self._writes = [] if self._latest is None else [self._latest]
        return self._writes

    def latest(self) -> Value | None:
        """The last of `writes`, without making that list."""
        return self._writes[-1] if self._writes else self._latest

    def value_in(self, layout: Layout) -> Value | None:
        if self._views is not None:
            return self._views.get(layout)
        return self._latest if self._latest is not None and self._latest.layout is layout else None

    def add_write(self, value: Value) -> None:
        if self._latest is None and self._views is None and self._writes is None:
            self._latest = value
        else:
            self.views()[value.layout] = value
            self.writes().append(value)

    def enter_block(self, serial: int, buffer: int) -> None:
        if self.written_in == self.serial and not self.is_weight:
            self.last_written = {"block": self.serial, "buffer": self.buffer}
        self.unchanged = {}
        for value in (self._latest,) if self._views is None else self._views.values():
            if value is not None and value.ready and value.row is not UNREAD:
                self.unchanged[value.layout] = value.row
        self.serial, self.buffer, self.is_verified = serial, buffer, False
        self._latest = self._views = self._writes = None

    def overwrite(self, layout: Layout) -> None:
        """Forget what a write to this part of the buffer makes stale."""
        only = self._latest if self._writes is None else None
        if only is not None and only.layout is layout and not self._has_view_apart_from(layout):
            self._latest = self._views = None
        else:
            views, writes = self.views(), self.writes()
            apart = views.items() if len(views) <= MOST_VIEWS else ()
            self._views = {other: value for other, value in apart if not layout.overlaps(other)}
            if len(writes) <= MOST_VIEWS or layout.covers(writes[0].layout):
                self._writes = [old for old in writes if not layout.covers(old.layout)]
            if not self._views and not self._writes:
                self._latest = self._views = self._writes = None
        self.unchanged, self.is_unwritten = _NOTHING, False
        if self.holes is not None and layout.covers(self.holes):
            self.holes = None

    def shrink(self) -> None:
        """Forget the summaries, which a data set of a million small tensors cannot afford."""
        self._latest = self._views = self._writes = None
        self.unchanged = _NOTHING

    def _has_view_apart_from(self, layout: Layout) -> bool:
        if self._views is not None:
            for other in self._views:
                if not layout.overlaps(other):
                    return True
        return False


class ModelCall(NamedTuple):
    nodes: range
    has_gradient: bool


class OpLog:
    """Flat lists, because a container per op would keep the garbage collector busy."""

    def __init__(self) -> None:
        self.serial = next(_serials)
        self.started = time.monotonic()
        self.is_light = False  # whether the outputs of ops go unread from here on
        self.has_unread = False
        self.unread_weights: set[Memory] = set()  # in whose latest write a NaN would hide
        self.sites: list[Site] = []
        self.stages: list[int] = []
        self.arguments: list[tuple[Any, ...]] = []
        self.forwards: list[int] = []
        self.times = Times()
        self.inputs: list[Value] = []
        self.values: list[Value] = []
        self.input_ends = [0]
        self.value_ends = [0]
        self.memories: list[Memory] = []
        self.flagged: list[Value] = []  # non-finite, and not yet traced
        self.suspects: list[Value] = []  # non-finite, and not on purpose
        self.named: dict[str, Value] = {}
        self.losses: list[Value] = []
        self.batches: list[tuple[int, int]] = []
        self.notes: list[Note] = []
        self.deliberate: list[int] = []
        self.earlier: dict[int, list[Ref]] = {}
        # What tells the phases apart.
        self.differentiable: set[int] = set()
        self.weight_writes: set[int] = set()
        self.model_calls: list[ModelCall] = []
        self.side_outputs: set[int] = set()  # what models gave besides their first tensor
        self.first_backward: int | None = None

    def add(
        self,
        site: Site,
        stage: int,
        arguments: tuple[Any, ...],
        inputs: Iterable[Value],
        forward: int = -1,
    ) -> None:
        """Log a node. Its outputs are the values appended since the last one."""
        for value in inputs:  # When compiled, this is quicker than `extend` for so few.
            self.inputs.append(value)
        self.input_ends.append(len(self.inputs))
        self.value_ends.append(len(self.values))
        self.stages.append(stage)
        self.arguments.append(arguments)
        self.forwards.append(forward)
        # Last, so that a signal handler never sees half a node.
        self.sites.append(site)

    def add_value(self, memory: Memory, layout: Layout, row: Row, ready: bool) -> Value:
        """An output of the node that is logged next, which shows what the memory holds."""
        value = memory.views()[layout] = self._new_value(memory, layout, row, ready)
        return value

    def add_write(self, memory: Memory, layout: Layout, row: Row, ready: bool) -> Value:
        """The same, for one that makes a part of that."""
        value = self._new_value(memory, layout, row, ready)
        memory.add_write(value)
        return value

    def _new_value(self, memory: Memory, layout: Layout, row: Row, ready: bool) -> Value:
        value = Value.__new__(Value)  # When compiled, this way passes the numbers in C.
        value._set_up(len(self.values), len(self.sites), memory.buffer, layout, row, ready)
        self.values.append(value)
        return value

    def add_memory(self) -> Memory:
        memory = Memory.__new__(Memory)
        memory._set_up(self.serial, len(self.memories))
        self.memories.append(memory)
        return memory

    def inputs_of(self, node: int) -> list[Value]:
        return self.inputs[self.input_ends[node] : self.input_ends[node + 1]]

    def outputs_of(self, node: int) -> list[Value]:
        return self.values[self.value_ends[node] : self.value_ends[node + 1]]

    def ref(self, value: Value) -> Ref:
        return Ref(self.serial, value.position)

    def ancestors(self, values: Iterable[Value]) -> Iterator[int]:
        """The nodes that made these values, at any remove."""
        seen: set[int] = set()
        waiting = list(values)
        while waiting:
            if (node := waiting.pop().node) not in seen:
                seen.add(node)
                yield node
                waiting += self.inputs_of(node)

    def columns(self, step: int, stages: list[int]) -> Columns:
        """A copy of the first `len(stages)` nodes."""
        count = len(stages)
        input_ends, value_ends = self.input_ends[: count + 1], self.value_ends[: count + 1]
        values = self.values[: value_ends[-1]]
        return Columns(
            serial=self.serial,
            step=step,
            sites=self.sites[:count],
            stages=stages,
            arguments=self.arguments[:count],
            input_counts=[input_ends[at + 1] - input_ends[at] for at in range(count)],
            output_counts=[value_ends[at + 1] - value_ends[at] for at in range(count)],
            forwards=self.forwards[:count],
            inputs=[value.position for value in self.inputs[: input_ends[-1]]],
            layouts=[value.layout for value in values],
            buffers=[value.buffer for value in values],
            rows=b"".join([value.row for value in values]),
            named={name: value.position for name, value in self.named.items()},
            losses=[value.position for value in self.losses],
            batches=list(self.batches),
            notes=list(self.notes),
            deliberate=list(self.deliberate),
            earlier=dict(self.earlier),
            times=self.times.packed(count),
        )


def is_summarised(value: Value) -> bool:
    return value.row is not NO_ROW
