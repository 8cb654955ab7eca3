"""What a comparison finds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from tdbg.analysis.diff.walk import Fork
from tdbg.model.op import PHASES

Cause = Literal[
    "data", "initial_weights", "random_state", "argument", "dtype", "code", "rounding", "unknown"
]
# Exact: the hashes say so. Likely: summaries do. Unsure: it is inferred from what came after.
Certainty = Literal["exact", "likely", "unsure"]


@dataclass
class Parting:
    """Where two runs first part. It has no `fork` if the ops of that step are gone.

    It is then known to lie in the steps from `since` to `step`. `hint` says what would tell more.
    """

    step: int
    phase: str
    kind: Cause
    message: str
    certainty: Certainty
    basis: str
    fork: Fork | None = None
    since: int | None = None
    weights: tuple[str, ...] = ()
    hint: str = ""

    @property
    def order(self) -> tuple[int, ...]:
        """Among ranks. One that only inherits a difference shows it later in the step."""
        return self.step, PHASES.index(self.phase), self.fork.b.position if self.fork else 0
