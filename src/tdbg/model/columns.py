"""A block as capture hands it to a sink: flat columns, which are cheap to fill and to store."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tdbg.model.dtypes import Array
from tdbg.model.graph import Note, Ref
from tdbg.model.layout import Layout
from tdbg.model.op import Site


@dataclass(slots=True)
class Columns:
    """The nodes and tensors of one block. Tensors are numbered in the order they were made.

    A sink may keep the lists, so they must not change afterwards.
    """

    serial: int
    step: int
    # One entry per node.
    sites: list[Site]
    stages: list[int]
    arguments: list[tuple[Any, ...]]  # the positional ones, then a dict or None for the named ones
    input_counts: list[int]
    output_counts: list[int]
    forwards: list[int]  # the node that a backward node differentiates, or -1
    # The inputs of all nodes, end to end.
    inputs: list[int]
    # One entry per tensor.
    layouts: list[Layout]
    buffers: list[int]
    rows: bytes
    # Sparse facts.
    named: dict[str, int]
    losses: list[int]
    batches: list[tuple[int, int]]
    notes: list[Note]
    deliberate: list[int]
    earlier: dict[int, list[Ref]]
    node_names: list[str] | None = None  # of a dump, whose nodes have names of their own
    times: bytes = b""  # as `model.times` packs them
    preceding: dict[str, int] = field(default_factory=dict)  # as a `Block` has it


class Leaves(NamedTuple):
    """What the replay of one block starts from, while it is still in the program's memory.

    A tensor's reader gives its elements in `Layout.stored_shape`, or None if they were lost.
    """

    serial: int
    tensors: dict[int, tuple[int, Callable[[], Array | None]]]  # position: (bytes, reader)
    random_states: dict[int, Array]  # by node position
