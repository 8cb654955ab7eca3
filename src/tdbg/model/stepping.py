"""What the stepper's commands know of a stepper, be it of a recording or of a paused program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from tdbg.model.dtypes import Array
from tdbg.model.graph import Node, Tensor

# Where an op's input came from, in tfdbg's words, strongest first: it was injected; it was the
# target of an earlier move; it was computed on the way to one; it came from outside the step.
FeedType = Literal["override", "handle", "dumped_intermediate", "client"]

LABELS = {
    "P": "input or weight",
    "U": "cannot be fed",
    "H": "reached",
    "I": "values at hand",
    "O": "overridden",
    "D": "weight already updated",
}


@dataclass(frozen=True)
class Move:
    """The outcome of a move or an injection.

    `tensor` is the one to show. It is of the cursor's present step, so `Cursor.array` reads it.
    `node` is the one that ran last, or that made `tensor`. `feeds` are by tensor name, and
    `updated` names weights. `notes` are whole sentences, such as why the move ended early.
    """

    node: Node | None = None
    tensor: Tensor | None = None
    feeds: Mapping[str, FeedType] = field(default_factory=dict)
    updated: Sequence[str] = ()
    restored: Sequence[str] = ()
    notes: Sequence[str] = ()


class Target(NamedTuple):
    """What an injected value must fit."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class Present(NamedTuple):
    """A tensor's values where they are not the recorded ones. `note` is a sentence on why."""

    values: Array
    note: str


class Stepper(Protocol):
    """Tensors are given by name, and a node's name stands for its first output.

    What cannot be done raises a UsageError, and changes nothing.
    """

    @property
    def nodes(self) -> Sequence[Node]:
        """In order. It is read anew after each move."""

    @property
    def next_at(self) -> int:
        """The place in `nodes` of the next one to run, or their number if none is known."""

    def labels(self, at: int) -> str:
        """The letters of `LABELS` that apply to `nodes[at]`."""

    def step(self, count: int) -> Move: ...

    def back(self, count: int) -> Move: ...

    def cont(self, name: str, *, restore: bool, invalidate: bool) -> Move:
        """Go to just after the op that makes this tensor. The flags are tfdbg's -r and -i."""

    def target(self, name: str) -> Target | None:
        """None if the tensor's type and shape are not known yet."""

    def inject(self, name: str, values: Array) -> Move:
        """`values` fit `target(name)` or, where that is None, are numbers as the user gave them."""

    def remove_override(self, name: str) -> Move: ...

    def restore(self) -> Move:
        """Give the updated weights the values that they had before."""

    def present(self, tensor: Tensor) -> Present | None:
        """None where the recording has the tensor's present values."""

    def close(self) -> None:
        """The user leaves the stepper, or its step."""
