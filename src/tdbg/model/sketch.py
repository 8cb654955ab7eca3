"""A reproduction before it is spelled: what analysis chooses, and what a framework writes of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tdbg.model.dtypes import Array
from tdbg.model.graph import Node, Tensor
from tdbg.model.layout import Index
from tdbg.model.op import Trait

Selection = tuple[int | slice, ...]


class Look(NamedTuple):
    """A part of a tensor that the script prints."""

    tensor: Tensor
    at: Selection
    how: Literal["element", "elements", "highest", "largest"]


class Fault(NamedTuple):
    """The non-finite element that the script must give. `at` is None if it is not known."""

    tensor: Tensor
    at: Index | None
    is_nan: bool


class Backward(NamedTuple):
    """Autograd runs from `root`, which is given `gradient`. The fault is `leaf`'s gradient."""

    root: Tensor
    gradient: Tensor
    leaf: Tensor


class Raising(NamedTuple):
    """An op that must raise an error with this type and first line."""

    node: Node
    type: str
    message: str


class Name(NamedTuple):
    """With `is_own`, the program had it in a variable. Else it may stay inside an expression."""

    text: str
    is_own: bool


class Remark(NamedTuple):
    """What a given tensor holds, and where it came from."""

    content: str
    source: str


@dataclass
class Sketch:
    """All its text comes from a recording, and must be made safe before it is written.

    `computed` is in the order of execution. `same` maps a tensor to an earlier one with the same
    elements, which stands for it. `patches` gives, for memory that was written through views, the
    part that each of its node's later inputs overwrote. `is_literal` asks for the framework's own
    ops in place of ordinary spellings.
    """

    given: dict[Tensor, Array]
    computed: list[Tensor]
    goal: Fault | Raising
    same: dict[Tensor, Tensor] = field(default_factory=dict)
    patches: dict[Tensor, list[Selection]] = field(default_factory=dict)
    random_states: dict[Node, Array | None] = field(default_factory=dict)  # None if not kept
    backward: Backward | None = None
    looks: list[Look] = field(default_factory=list)
    is_literal: bool = False
    caveat: str = ""  # what the script does not show
    names: dict[Tensor, Name] = field(default_factory=dict)
    remarks: dict[Tensor, Remark] = field(default_factory=dict)
    captions: dict[Node, str] = field(default_factory=dict)


class Script(NamedTuple):
    """`data` is a zip file, or empty. The output of a good run matches the pattern `expected`."""

    code: str
    data: bytes
    expected: str


def operands_of(tensor: Tensor) -> list[Tensor]:
    """The tensors that a script needs to compute this one."""
    return tensor.sources if tensor.node.site.traits & Trait.PER_TENSOR else tensor.node.inputs
