"""Where a change leaves the recorded ops, so that replay cannot follow it."""

from __future__ import annotations

import math
from collections.abc import Mapping

from tdbg.model import families
from tdbg.model.graph import Block, Node, Tensor
from tdbg.model.op import Kind, Stage, Trait, flatten

_NAMED = 3


class BlindSpots:
    """It is shown each node after the first change, in order."""

    def __init__(self, changed: Mapping[Tensor, Tensor]) -> None:
        self._changed = changed
        self._read_back: list[Node] = []
        self._numbers: dict[str, Tensor] = {}  # that Python was given, by their `repr`
        self._imported: list[Node] = []
        self._block: Block | None = None
        self._buffers: set[tuple[object, object]] = set()  # that changed in earlier blocks
        self._names: set[str] = set()
        self._later_blocks: list[Node] = []  # by their first nodes

    def obstacle(self, node: Node, is_reached: bool) -> str:
        """Why the node cannot be computed after the change, if that is so."""
        if node.block is not self._block:
            self._enter(node)
        if node.meaning in families.READBACKS:
            if is_reached:
                self._note_read_back(node)
            return ""
        if node.kind is Kind.LEAF:
            return self._of_leaf(node)
        is_import = node.meaning in families.IMPORTS
        is_opaque = node.kind is Kind.OPAQUE or bool(node.site.traits & Trait.IMPURE)
        if is_reached and is_opaque and not is_import:
            return f"{node.name} depends on the change, and is no op that replay can run."
        if self._numbers and (source := self._number_taken_by(node)):
            return (
                f"{node.name} takes the very number that {source.name} gave to Python, and replay "
                "cannot run the program's Python code with the new one."
            )
        may_derive = node.meaning == families.EXTERNAL_WRITE or (is_import and not is_reached)
        if may_derive and node.stage is not Stage.LOADING and _holds_data(node):
            self._imported.append(node)
        return ""

    def caveats(self, until: Node | None = None) -> list[str]:
        """What may be wrong in the results up to this node, or in any."""

        def before(nodes: list[Node]) -> list[Node]:
            return [node for node in nodes if until is None or node.ref <= until.ref]

        found = []
        if read := before(self._read_back):
            found.append(
                f"Python read {_listed([node.inputs[0].name for node in read])}, as `.item()` "
                "does. Whatever the program computed or decided from that stays as recorded."
            )
        if imported := before(self._imported):
            found.append(
                f"Data came in from Python after the change ({_listed([n.name for n in imported])}"
                "). It stays as recorded, even if the program derived it from a changed tensor."
            )
        if before(self._later_blocks):
            found.append(
                "The step was recorded in several blocks, and a change is not carried from one "
                "to the next."
            )
        return found

    def _enter(self, node: Node) -> None:
        self._block = node.block
        for tensor in self._changed:
            if (block := tensor.node.block) is not node.block:
                self._buffers.add((block.serial, tensor.buffer))
        for block in {tensor.node.block for tensor in self._changed} - {node.block}:
            named = block.named.items()
            self._names |= {name for name, t in named if (block.serial, t.buffer) in self._buffers}
        if self._buffers:
            self._later_blocks.append(node)

    def _of_leaf(self, node: Node) -> str:
        if not self._buffers:
            return ""
        written_in = node.kwargs.get("block"), node.kwargs.get("buffer")
        is_named = any(node.block.named.get(name) is node.outputs[0] for name in self._names)
        if written_in not in self._buffers and not is_named:
            return ""
        return (
            f"{node.name} comes from an earlier block of the step, where it has changed, and a "
            "change is not carried from one block to the next."
        )

    def _note_read_back(self, node: Node) -> None:
        self._read_back.append(node)
        summary = node.inputs[0].summary
        if summary is not None and summary.count == 1 and not summary.inf:
            number = math.nan if summary.nan else summary.min
            if not number.is_integer():  # A whole number is too likely to be a coincidence.
                self._numbers[repr(number)] = node.inputs[0]

    def _number_taken_by(self, node: Node) -> Tensor | None:
        numbers = [x for x in flatten([node.args, node.kwargs]) if isinstance(x, float)]
        summary = node.outputs[0].summary if node.meaning in families.IMPORTS else None
        if summary is not None and summary.count == 1 and not summary.inf:
            numbers.append(summary.min)
        return next(filter(None, (self._numbers.get(repr(x)) for x in numbers)), None)


def _holds_data(node: Node) -> bool:
    """As against a constant in the code: an empty cache, or the 0 that an optimizer counts from."""
    summary, count = node.outputs[0].summary, node.outputs[0].layout.count
    return count > 1 or (count == 1 and not (summary and summary.min.is_integer()))


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
    return ", ".join(names[:_NAMED]) + more
