"""A model that is given one batch again and again."""

from __future__ import annotations

import math

from tdbg.analysis.findings import phrases
from tdbg.analysis.findings.look import PATIENCE, Look
from tdbg.analysis.findings.pulse import Pulse
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import Run
from tdbg.model.summary import NO_ROW, Summary


class SameBatch(Rule):
    kind = "same_batch"
    sees_light = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._rows: list[bytes] = []
        self._has_varied = False
        self._steps = 0

    def glance(self, pulse: Pulse) -> bool:
        if self._has_varied or not pulse.is_training:
            return False
        rows = [call.batch_row for call in pulse.conduct.passes if call.has_gradient]
        self._has_varied = not rows or NO_ROW in rows or rows != (self._rows or rows)
        self._rows, self._steps = rows, self._steps + 1
        return self._has_varied and bool(self.found)

    def check(self, look: Look) -> None:
        call = next((call for call in look.conduct.passes if call.has_gradient), None)
        if self._has_varied:
            self.withdraw(look, "batch")
        elif self._steps >= PATIENCE and call and call.batch and is_telling(call.batch_row):
            batch = look.block.tensors[call.batch.position]
            self.report(
                look,
                "batch",
                f"The model was given the same batch, {batch.layout}, in all "
                f"{self._steps:,} steps.",
                "That is fine for full-batch training, or to overfit one batch on purpose. "
                "Otherwise the loop takes its batch from a new iterator, or sets the seed again.",
                tensors=[batch.name],
                clues=[(phrases.line_of(call.stack), "the same input in each step")],
                since=0,
                is_warning=False,
            )


def is_telling(row: bytes) -> bool:
    """All one-hot batches of a size have the same summary."""
    summary = Summary.unpack(row)
    total = summary.mean * summary.count
    return summary.min != 0 or not math.isclose(total, summary.positive * summary.max, rel_tol=1e-6)
