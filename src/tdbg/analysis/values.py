"""The values of any tensor of a recording, or the reason why there are none."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from tdbg.analysis.replay import NotKept, Replayer
from tdbg.errors import ValueUnavailable
from tdbg.model.dtypes import Array
from tdbg.model.graph import Tensor
from tdbg.recording.part import Part, describe_steps

_STORED_HELD = 2


class Values:
    def __init__(self, part: Part, on_op: Callable[[int, int], None]) -> None:
        """`on_op` is told how many ops of how many have been replayed."""
        self.replayer = Replayer(part, part.status, on_op)
        self._part = part
        self._stored = functools.lru_cache(maxsize=_STORED_HELD)(part.stored)

    def of(self, tensor: Tensor) -> Array:
        """A read-only array. Recent ones are held, so a walk in order replays each op once."""
        # A stored one is not laid out for replay, which would take another copy of it.
        stored = self._stored(tensor) if self._part.has(tensor) else None
        if stored is not None and stored.shape == tensor.layout.stored_shape:
            return np.broadcast_to(stored, tensor.layout.shape)
        try:
            array = self.replayer.hold(tensor)
        except ValueUnavailable as error:
            step = tensor.node.block.step
            why = self._why_not_kept(step, error) if isinstance(error, NotKept) else error
            raise ValueUnavailable(f"step {step} has no values for {tensor.name}: {why}") from None
        array.flags.writeable = False
        return array

    def is_rounded(self, tensor: Tensor) -> bool:
        """Whether its replay came out close to its recorded summary, but not equal."""
        return tensor in self.replayer.rounded

    def source(self, tensor: Tensor) -> str:
        """Where its values would come from, as far as can be told without replaying."""
        if tensor.layout.form:
            return "not readable"
        if self._part.has(tensor):
            return "stored"
        return "by replay" if tensor.node.block.step in self._part.steps_with_values else "not kept"

    def _why_not_kept(self, step: int, error: NotKept) -> str:
        part, status = self._part, self._part.status
        if step in part.steps_with_values:
            if budget := "memory" if status.over_memory else "disk" if status.over_disk else "":
                return f"{error} A larger --max-{budget} keeps more."
            return f"{error} Of a large table, only the rows that the step read are kept."
        if status.ending == "running":
            return "values are written on harm, at exit and on SIGTERM, and none of these has come."
        kept = f"this recording keeps values for {describe_steps(part.steps_with_values)}."
        if step >= part.step_count - 2 and (status.over_disk or status.over_memory):
            return f"{kept} A larger --max-{'disk' if status.over_disk else 'memory'} keeps more."
        return f"{kept} To keep this one, record again with --steps {step}:{step + 1}."
