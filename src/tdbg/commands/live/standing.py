"""Where a paused step stands: its nodes so far, those that are likely to come, and their labels."""

from __future__ import annotations

from collections.abc import Sequence

from tdbg.analysis import updates
from tdbg.analysis.index import StepIndex
from tdbg.model.families import INJECTION
from tdbg.model.graph import Tensor
from tdbg.model.op import Kind, Stage
from tdbg.recording.part import Part


class Standing:
    """Of one pause. It asks the program nothing, so a screen can read it at any time."""

    def __init__(
        self, part: Part, done: StepIndex, expected: StepIndex | None, waiting: Sequence[str]
    ) -> None:
        self.done, self.expected = done, expected
        self.nodes = done.nodes + [
            node
            for node in (expected.nodes if expected else ())
            if node.name not in done.nodes_by_name
            and node.op != INJECTION
            and node.stage is not Stage.SETUP
        ]
        self._part, self._waiting = part, set(waiting)
        self._updated = set(updated_weights(done, 0))

    def labels(self, at: int) -> str:
        node, has_run = self.nodes[at], at < len(self.done.nodes)
        names = {node.name, *(tensor.name for tensor in node.outputs)}
        is_replaced = has_run and any(replacement(self.done, tensor) for tensor in node.outputs)
        is_no_op = node.kind in (Kind.OPAQUE, Kind.REREAD)
        facts = {
            "P": node.is_from_outside,
            "U": is_no_op or all(tensor.layout.form for tensor in node.outputs),
            "H": has_run and not node.is_from_outside,
            "I": has_run and any(map(self._part.has, node.outputs)),
            "O": is_replaced or not names.isdisjoint(self._waiting),
            "D": node.name in self._updated,
        }
        return "".join(label for label, is_so in facts.items() if is_so)


def replacement(index: StepIndex, tensor: Tensor) -> Tensor | None:
    """The latest value that was injected in its place."""
    for node in index.consumers(tensor):
        if node.op == INJECTION:
            return replacement(index, node.outputs[0]) or node.outputs[0]
    return None


def updated_weights(index: StepIndex, first: int) -> list[str]:
    """The weights and buffers that the nodes from this one on have written."""
    fresh = set(index.nodes[first:])
    return [
        tensor.name
        for tensor, writes in updates.writes_by_tensor(index.step.blocks).items()
        if any(write.node in fresh and write.node.op != INJECTION for write in writes)
        and not updates.is_optimizer_state(tensor.name, tensor.node.block)
    ]
