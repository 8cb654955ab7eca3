"""The values of any tensor of a recording, or the reason why there are none."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from tdbg.analysis.replaying.replay import NotKept, Replayer
from tdbg.analysis.replaying.variants import Variant
from tdbg.errors import ValueUnavailable
from tdbg.model.dtypes import Array
from tdbg.model.dumped import DumpedTensor
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind
from tdbg.recording.part import Part, describe_steps
from tdbg.recording.status import Status
from tdbg.recording.values import Paged

_STORED_HELD = 2
_LAST_STEPS = 2  # which keep their values unless a budget is reached


class Values:
    def __init__(self, part: Part, on_op: Callable[[int, int], None]) -> None:
        """`on_op` is told how many ops of how many have been replayed."""
        self.replayer = Replayer(part, part.status, on_op)
        self._part = part
        self._stored = functools.lru_cache(maxsize=_STORED_HELD)(part.stored)

    def of(self, tensor: Tensor, *, with_ancestors: bool = False) -> Array:
        """A read-only array. Recent ones are held, so a walk in order replays each op once."""
        if isinstance(tensor, DumpedTensor):
            try:
                dumped = tensor.evidence.values()
            except ValueUnavailable as error:
                raise self.explained(tensor, error) from None
            return np.broadcast_to(dumped, dumped.shape)
        # A stored one is not laid out for replay, which would take another copy of it.
        must_read = self._is_stored(tensor) and not self.replayer.is_at_hand(tensor)
        stored = self._stored(tensor) if must_read else None
        if stored is not None and stored.shape == tensor.layout.stored_shape:
            return np.broadcast_to(stored, tensor.layout.shape)
        try:
            array = self.replayer.hold(tensor, with_ancestors=with_ancestors)
        except ValueUnavailable as error:
            raise self.explained(tensor, error) from None
        array.flags.writeable = False
        return array

    def paged(self, tensor: Tensor) -> Paged | None:
        """A large stored tensor, so that a part of it can be shown without reading the rest."""
        paged = self._part.paged(tensor) if self._is_stored(tensor) else None
        return paged if paged and paged.shape == tensor.layout.shape else None

    def explained(self, tensor: Tensor, error: ValueUnavailable) -> ValueUnavailable:
        """A failure of replay, with what would have kept the values."""
        step = tensor.node.block.step
        why = self._why_not_kept(step, error) if isinstance(error, NotKept) else error
        if isinstance(tensor.node, Variant):
            return ValueUnavailable(f"{tensor.name} cannot be recomputed: {why}")
        return ValueUnavailable(f"step {step} has no values for {tensor.name}: {why}")

    def is_at_hand(self, tensor: Tensor) -> bool:
        return self.replayer.is_at_hand(tensor) or self._is_stored(tensor)

    def is_rounded(self, tensor: Tensor) -> bool:
        """Whether its replay came out close to its recorded summary, but not equal."""
        return tensor in self.replayer.rounded

    def source(self, tensor: Tensor) -> str:
        """Where its values would come from, as far as can be told without replaying."""
        if isinstance(tensor, DumpedTensor):
            return "stored" if tensor.evidence.has_values else "not kept"
        if tensor.layout.form:
            return "not readable"
        if self._part.has(tensor):
            return "stored"
        has_leaves = tensor.node.block.step in self._part.steps_with_values
        is_computed = tensor.node.kind in (Kind.COMPUTE, Kind.VIEW, Kind.REREAD)
        return "by replay" if has_leaves and is_computed else "not kept"

    def _is_stored(self, tensor: Tensor) -> bool:
        return not isinstance(tensor.node, Variant) and self._part.has(tensor)

    def _why_not_kept(self, step: int, error: NotKept) -> str:
        part, status = self._part, self._part.status
        if lost := [text for text in part.damage if text.startswith("values-")]:
            return f"{error} {lost[0]}"
        if part.damage and step not in part.steps_with_values:
            return f"they were not kept, or were lost with the damage. {part.damage[0]}"
        advice = _larger_budget(status)
        if step in part.steps_with_values:
            node = error.node
            if len(part.packed(step)) > 1 and not any(map(part.has, node.block.tensors)):
                advice = advice or " Of a long step, a larger --max-memory keeps more."
            elif node.kind is Kind.LEAF and not (advice and _was_read(node, status)):
                advice = " Of a large table, only the rows that a step reads or writes are kept."
            return f"{error}{advice}"
        if status.ending == "running":
            return "values are written on harm, at exit and on SIGTERM, and none of these has come."
        if not advice or step < part.step_count - _LAST_STEPS:
            advice = f" To keep this one, record again with --steps {step}:{step + 1}."
        return f"this recording keeps values for {describe_steps(part.steps_with_values)}.{advice}"


def _was_read(leaf: Node, status: Status) -> bool:
    """What has no summary was never copied, whatever the budget. Light mode does not tell."""
    return leaf.outputs[0].summary is not None or status.is_light


def _larger_budget(status: Status) -> str:
    """A sentence to append, if a budget was reached."""
    budgets = {"--max-memory": status.over_memory, "--max-disk": status.over_disk}
    reached = " or ".join(option for option, is_over in budgets.items() if is_over)
    return f" A larger {reached} keeps more." if reached else ""
