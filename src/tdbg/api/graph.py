"""The steps, nodes and tensors of a recording, as `tdbg.open` shows them.

They wrap the model's own classes, so that those stay free to change.
"""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from tdbg.analysis.index import StepIndex
from tdbg.analysis.profile.profiles import profile_of
from tdbg.analysis.signature import signature
from tdbg.commands import cells
from tdbg.commands.browsing import filters, ir
from tdbg.commands.cursor import Cursor
from tdbg.commands.last_resort import last_resort
from tdbg.commands.links import Links
from tdbg.commands.views import unstyled
from tdbg.errors import UsageError
from tdbg.model import graph, location, summary
from tdbg.model.dtypes import Array


@dataclass(frozen=True)
class Summary:
    """Counts of a tensor's elements, and statistics of the finite ones: NaN if there are none."""

    nan: int
    neg_inf: int
    pos_inf: int
    negative: int
    zero: int
    positive: int
    min: float
    max: float
    mean: float
    mean_abs: float
    variance: float

    @property
    def nonfinite(self) -> int:
        return self.nan + self.neg_inf + self.pos_inf

    @property
    def count(self) -> int:
        return self.nonfinite + self.negative + self.zero + self.positive

    @property
    def max_abs(self) -> float:
        return max(abs(self.min), abs(self.max))

    @property
    def std(self) -> float:
        return math.sqrt(self.variance)


@dataclass(frozen=True)
class Frame:
    """A call on a stack. `code` is its line as it was in the run, or empty if that was not kept."""

    file: str
    line: int
    function: str
    code: str


def _public_summary(own: summary.Summary) -> Summary:
    return Summary(*(getattr(own, name) for name in summary.COUNTS + summary.MOMENTS))


class Step:
    """A step whose ops are kept."""

    def __init__(self, cursor: Cursor, index: StepIndex) -> None:
        self._cursor, self._index = cursor, index

    @property
    def number(self) -> int:
        return self._index.number

    @property
    def nodes(self) -> list[Node]:
        """In the order they ran."""
        return [Node(self, node) for node in self._index.nodes]

    @property
    def tensors(self) -> list[Tensor]:
        """In the order they were made."""
        return [Tensor(self, tensor) for tensor in self._index.tensors]

    def node(self, name: str) -> Node:
        with self._cursor.visiting(self.number):
            return Node(self, self._cursor.node(str(name)))

    def tensor(self, name: str) -> Tensor:
        with self._cursor.visiting(self.number):
            return Tensor(self, self._cursor.tensor(str(name)))

    def nodes_at(self, file: str, line: int) -> list[Node]:
        """Those that a line made, as `ps` shows them. `file` may be the end of a path."""
        with self._cursor.visiting(self.number):
            path = self._cursor.source(file).path
        return [Node(self, node) for node in self._index.lines.get(path, {}).get(line, [])]

    def find(self, test: str | Callable[[Tensor], object]) -> list[Tensor]:
        """The tensors that pass a predicate, a named filter, or an expression as `lt -f` takes."""
        if callable(test):
            return [tensor for tensor in self.tensors if test(tensor)]
        if not isinstance(test, str):
            raise UsageError(f"find takes a function or a string, not {type(test).__name__}.")
        passing = filters.select(self._cursor, test, self._index.tensors)
        return [Tensor(self, tensor) for tensor in passing]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and other._index is self._index

    def __hash__(self) -> int:
        return id(self._index)

    def __repr__(self) -> str:
        return f"<Step {self.number}: {cells.counted(len(self._index.nodes), 'node')}>"


class Node:
    """One execution of an op."""

    def __init__(self, step: Step, node: graph.Node) -> None:
        self._step, self._node = step, node

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def op(self) -> str:
        return self._node.op

    @property
    def scope(self) -> str:
        return self._node.site.scope

    @property
    def phase(self) -> str:
        return self._node.phase

    @property
    def step(self) -> int:
        return self._step.number

    @property
    def inputs(self) -> list[Tensor]:
        return [Tensor(self._step, tensor) for tensor in self._node.inputs]

    @property
    def outputs(self) -> list[Tensor]:
        return [Tensor(self._step, tensor) for tensor in self._node.outputs]

    @property
    def consumers(self) -> list[Node]:
        """The nodes of its step that take any of its outputs."""
        return [Node(self._step, node) for node in self._step._index.recipients(self._node)]

    @property
    def forward(self) -> Node | None:
        """For a backward node, the one that it differentiates."""
        return None if self._node.forward is None else Node(self._step, self._node.forward)

    @property
    def attributes(self) -> dict[str, Any]:
        """The arguments that are not tensors."""
        return copy.deepcopy(signature(self._node).attributes)

    @property
    def op_time(self) -> float | None:
        """In seconds, as `lp` has it. None if it was not timed."""
        return self._time("op_time")

    @property
    def total_time(self) -> float | None:
        """With the wait since the op before it."""
        return self._time("total_time")

    @property
    def source(self) -> Frame | None:
        """The line that a report would show for it."""
        return self._node.location and self._frame(self._node.location)

    @property
    def stack(self) -> list[Frame]:
        """The outermost call first. A backward node with no Python code has its forward node's."""
        site = self._node.site
        return [self._frame(frame) for frame in reversed(site.stack or site.related)]

    def _time(self, column: str) -> float | None:
        profile = profile_of(self._step._cursor.part, self.step)
        at = profile.positions.get(self.name)
        return None if at is None else float(getattr(profile, column)[at]) / 1e9

    def _frame(self, frame: location.Frame) -> Frame:
        code = self._step._cursor.excerpts.code(frame)
        return Frame(frame.file, frame.line, frame.function, code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and other._node is self._node

    def __hash__(self) -> int:
        return id(self._node)

    def __str__(self) -> str:
        return unstyled(ir.code(Links(None), self._node))

    def __repr__(self) -> str:
        return f"<Node {self.name} of step {self.step}>"


class Tensor:
    """One output of a node, as it was then."""

    def __init__(self, step: Step, tensor: graph.Tensor) -> None:
        self._step, self._tensor = step, tensor

    @property
    def name(self) -> str:
        return self._tensor.name

    @property
    def dtype(self) -> str:
        return self._tensor.layout.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tensor.layout.shape

    @property
    def device(self) -> str:
        return self._tensor.layout.device

    @property
    def step(self) -> int:
        return self._step.number

    @property
    def summary(self) -> Summary | None:
        """None for one whose elements were not read, such as a sparse one."""
        return None if self._tensor.summary is None else _public_summary(self._tensor.summary)

    @property
    def node(self) -> Node:
        """The node that made it."""
        return Node(self._step, self._tensor.node)

    @property
    def consumers(self) -> list[Node]:
        """The nodes of its step that take it."""
        return [Node(self._step, node) for node in self._step._index.consumers(self._tensor)]

    def values(self) -> Array:
        """Its elements, recomputed if need be, and checked against its recorded summary."""
        cursor = self._step._cursor
        with last_resort():
            values = cursor.array(self._tensor).copy()
        if cursor.values.is_rounded(self._tensor):
            message = f"replay of {self.name} may differ from the recorded run in its rounding"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return values

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.values(), dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and other._tensor is self._tensor

    def __hash__(self) -> int:
        return id(self._tensor)

    def __repr__(self) -> str:
        content = cells.content(self._tensor).text
        return f"<Tensor {self.name} of step {self.step}: {self._tensor.layout}, {content}>"
