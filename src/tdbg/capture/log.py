"""The block in progress, and what is known of the memory that its tensors lie in."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tdbg.model.columns import Columns
from tdbg.model.graph import Note, Ref
from tdbg.model.layout import Layout
from tdbg.model.location import Stack
from tdbg.model.op import Site
from tdbg.model.summary import FINITE_PREFIX, NO_ROW, Summary

if TYPE_CHECKING:
    from tdbg.capture.keeper import Kept

Row = bytes | bytearray  # a bytearray is filled in later, when a device is read

_MOST_VIEWS = 32  # beyond which a write does not sort them into those it spoils and the others

# Memory outlives a recorder, so serials never repeat within a process.
_serials = itertools.count()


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


class Memory:
    """One buffer of the program. It lives exactly as long as the buffer does."""

    held: Sequence[Kept] = ()  # leaves that must be copied before it is written
    is_weight = False
    is_unwritten = False
    last_write: Stack = ()
    written_in = -1  # the block of the last write
    last_written: dict[str, Any] | None = None  # that block, and its number for this buffer
    unchanged: Mapping[Layout, Row] = {}  # summaries from an earlier block that still hold
    # Where its address was handed to code that we cannot see, and what else was handed over there.
    exposed_at: Stack = ()
    exposed_with: Sequence[tuple[int, Value]] = ()
    detached_at: Stack = ()  # the last place where it may have been handed to NumPy
    is_verified = False  # an exposed weight is summarised afresh once a block, not at each read
    # The latest writes that put non-finite elements in it, and the last of them itself.
    taints: tuple[Ref, ...] = ()
    tainted_by: Value | None = None

    def __init__(self, serial: int, buffer: int) -> None:
        self.serial = serial  # the block that the other fields speak of
        self.buffer = buffer
        self.views: dict[Layout, Value] = {}  # tensors that show its present content
        self.writes: list[Value] = []  # tensors that, laid over each other, make that content

    def enter_block(self, serial: int, buffer: int) -> None:
        if self.written_in == self.serial:
            self.last_written = {"block": self.serial, "buffer": self.buffer}
        self.unchanged = {layout: value.row for layout, value in self.views.items() if value.ready}
        self.serial, self.buffer = serial, buffer
        self.views, self.writes, self.is_verified = {}, [], False

    def overwrite(self, layout: Layout) -> None:
        """Forget what a write to this part of the buffer makes stale."""
        views, writes = self.views, self.writes
        if len(views) == 1 == len(writes) and writes[0].layout is layout and layout in views:
            writes.clear()
        else:
            apart = views.items() if len(views) <= _MOST_VIEWS else ()
            self.views = {other: value for other, value in apart if not other.overlaps(layout)}
            if len(writes) <= _MOST_VIEWS or layout.covers(writes[0].layout):
                self.writes = [write for write in writes if not layout.covers(write.layout)]
        if self.unchanged or self.is_unwritten:
            self.unchanged, self.is_unwritten = {}, False


class ModelCall(NamedTuple):
    nodes: range
    has_gradient: bool


class OpLog:
    """Flat lists, because a container per op would keep the garbage collector busy."""

    def __init__(self) -> None:
        self.serial = next(_serials)
        self.started = time.monotonic()
        self.sites: list[Site] = []
        self.stages: list[int] = []
        self.arguments: list[tuple[Any, ...]] = []
        self.forwards: list[int] = []
        self.inputs: list[Value] = []
        self.values: list[Value] = []
        self.input_ends = [0]
        self.value_ends = [0]
        self.memories: list[Memory] = []
        self.flagged: list[Value] = []  # non-finite, and not yet traced
        self.has_suspects = False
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
        self.inputs += inputs
        self.input_ends.append(len(self.inputs))
        self.value_ends.append(len(self.values))
        self.stages.append(stage)
        self.arguments.append(arguments)
        self.forwards.append(forward)
        # Last, so that a signal handler never sees half a node.
        self.sites.append(site)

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
            input_counts=[b - a for a, b in itertools.pairwise(input_ends)],
            output_counts=[b - a for a, b in itertools.pairwise(value_ends)],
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
        )


def is_summarised(value: Value) -> bool:
    return value.row is not NO_ROW
