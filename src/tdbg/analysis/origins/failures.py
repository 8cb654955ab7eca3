"""An exception that no NaN or Inf caused: the op that raised it, and its inputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tdbg.analysis import wording
from tdbg.analysis.origins import facts, places
from tdbg.model import families
from tdbg.model.dtypes import INTEGERS
from tdbg.model.graph import Node, Tensor
from tdbg.model.location import Frame, user_frame
from tdbg.model.op import Kind
from tdbg.model.outcome import Failure
from tdbg.recording.part import Part


class Input(NamedTuple):
    """`base` is the tensor before the views that a library took of it, made at `frame`."""

    name: str
    tensor: Tensor
    base: Tensor
    frame: Frame | None

    @property
    def description(self) -> str:
        tensor, base = self.tensor, self.base
        text = f"{self.name} is {tensor.layout}"
        if tensor.layout.dtype in INTEGERS and tensor.summary and tensor.layout.count:
            text += f", {wording.value_range(tensor.summary)}"
        if base.layout.shape != tensor.layout.shape:
            return f"{text}, a view of {base.name} ({base.layout})"
        is_named = base.own_name or base.node.site.scope
        return f"{text} ({base.name})" if is_named and base.name != self.name else text


class Raised(NamedTuple):
    node: Node | None
    frame: Frame | None
    inputs: list[Input]


def examine(part: Part, failure: Failure) -> Raised:
    node = part.node(failure.node) if failure.node else None
    if node is None:
        frame = user_frame(failure.stack) or next(iter(failure.stack), None)
        named = [(name, t) for name, ref in failure.operands.items() if (t := part.tensor(ref))]
    else:
        frame, named = node.location, list(_operands(node))
    return Raised(node, frame, [_input(name, tensor, frame) for name, tensor in named])


def reason(node: Node) -> str:
    """What the framework's own message tends to leave out. Empty if there is nothing to add."""
    shapes = [tensor.layout.shape for tensor in node.inputs]
    if node.meaning in ("mm", "addmm") and [len(shape) for shape in shapes[-2:]] == [2, 2]:
        (_, given), (wanted, _) = shapes[-2:]
        if given != wanted:
            taker = _base(node.inputs[-1], None).own_name or "the right one"
            return f"The left operand has {given} features, and {taker} takes {wanted}."
    if node.meaning == "embedding" and shapes[0] and (indices := node.inputs[1].summary):
        worst, rows = indices.min if indices.min < 0 else indices.max, shapes[0][0]
        if worst < 0 or worst >= rows:
            table = node.inputs[0].own_name or "the table"
            return f"The index {worst:.0f} is not among the rows of {table}, 0 to {rows - 1}."
    return ""


def _operands(node: Node) -> Iterator[tuple[str, Tensor]]:
    for name, value in node.operands():
        if isinstance(value, list):
            yield from ((f"{name}[{i}]", t) for i, t in enumerate(value) if isinstance(t, Tensor))
        elif isinstance(value, Tensor):
            yield facts.role(node.op, name), value


def _input(name: str, tensor: Tensor, call: Frame | None) -> Input:
    base = _base(tensor, call)
    # A weight's last write is an update, which says nothing about its shape.
    return Input(name, tensor, base, None if base.own_name else places.made_at(base))


def _base(tensor: Tensor, call: Frame | None) -> Tensor:
    """Looks through the failing call's own views and casts, and those of a weight."""
    while tensor.node.inputs and not tensor.own_name:
        node = tensor.node
        is_copy = node.kind is Kind.VIEW or node.meaning in (*families.CASTS, "clone")
        if not is_copy or not (node.location == call or node.inputs[0].own_name):
            break
        tensor = node.inputs[0]
    return tensor
