"""What a comparison finds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from tdbg.analysis.diff.walk import Fork
from tdbg.model.exchange import is_collective
from tdbg.model.graph import Node
from tdbg.model.op import PHASES

Cause = Literal[
    "data", "initial_weights", "random_state", "argument", "dtype", "code", "rounding", "unknown"
]
# Exact: the hashes say so. Likely: summaries do. Unsure: it is inferred from what came after.
Certainty = Literal["exact", "likely", "unsure"]


class StandIn(NamedTuple):
    """An op of B in a kept step, and what that step does there."""

    node: Node
    role: str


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
    stand_in: StandIn | None = None

    @property
    def order(self) -> tuple[int, ...]:
        """Among ranks. One that only inherits a difference gets it from a collective."""
        node = self.fork.b if self.fork else None
        is_inherited = node is not None and is_collective(node)
        position = node.position if node else 0
        return self.step, is_inherited, PHASES.index(self.phase), position
