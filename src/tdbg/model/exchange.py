"""What a rank has exchanged with the others. It is small, as a report reads it for every rank.

A group is written `NAME@RANKS`, and so says who is in it. Each member numbers its calls on the
group from 1, which tells the same collective on all of them. Sends from one rank to another are a
group of their own, with `#TAG` added.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tdbg.model.graph import Node
from tdbg.model.location import Frame

# The facts that a collective's node has among its named arguments.
KIND, GROUP, NUMBER, GIVES = "collective", "group", "number", "gives"
ANY_SOURCE = "any"  # the tag of a receive that names no sender
UNDECLARED = ""  # the group of weights of which the program does not say that they are replicas
OWN_VERDICT = -1

SUMS = frozenset({"all_reduce", "reduce", "reduce_scatter"})
PAIRED = frozenset({"send", "recv"})

_MOST_RANKS = 2**20


def group_of(name: str, ranks: Sequence[int]) -> str:
    stride = ranks[1] - ranks[0] if len(ranks) > 2 else 0
    if stride > 0 and list(ranks) == list(range(ranks[0], ranks[-1] + 1, stride)):
        return f"{name}@{ranks[0]}:{ranks[-1] + 1}:{stride}"
    return f"{name}@{','.join(map(str, ranks))}"


def members(group: str) -> Sequence[int]:
    text = group.rpartition("@")[2].partition("#")[0]
    if ":" in text:
        return range(*map(int, text.split(":")))[:_MOST_RANKS]
    return [*map(int, text.split(","))]


class Call(NamedTuple):
    """One rank's call of a collective. `size` is empty where the ranks' sizes may differ."""

    group: str
    number: int
    kind: str
    step: int
    frame: Frame | None
    size: str = ""

    @classmethod
    def of_node(cls, node: Node) -> Call | None:
        facts = node.kwargs
        if KIND not in facts or GROUP not in facts:
            return None
        return cls(facts[GROUP], facts[NUMBER], facts[KIND], node.block.step, node.location)

    def check(self) -> None:
        """Raises ValueError for what no rank would have stored."""
        if not self.kind or self.number < 0 or not members(self.group):
            raise ValueError("a collective's call is not valid")


class Sent(NamedTuple):
    """A non-finite value that a rank gave to a collective.

    Either it had arrived by the collective `source`, or the rank bore it. Then `verdict` is the
    position of its explanation among the rank's, or OWN_VERDICT for that of the rank's own harm.
    """

    call: Call
    has_nan: bool
    is_deliberate: bool
    source: Call | None
    verdict: int | None


@dataclass(frozen=True)
class Exchange:
    job: str = ""  # tells the ranks of one launch from those of a restart
    ended: float = 0.0  # seconds since 1970, or 0 while it runs and after a kill
    calls: list[Call] = field(default_factory=list)  # the latest on each group
    has_more_groups: bool = False  # than `calls` has room for
    sent: list[Sent] = field(default_factory=list)
    arrival: Call | None = None  # by which the value came that harmed it
    obeyed: bool = False  # It stopped because another rank had.
    # For at least how many seconds no op has run, and where the program stands if so.
    still_for: int = 0
    at: Frame | None = None
    error: Literal["", "lost", "timeout"] = ""  # how a collective ended the program
    saving: Literal["", "begun", "done"] = ""  # of all that the job's report may need
    # By group, for a few steps: `[step, calls on the group so far, checksum of the weights]`.
    replicas: dict[str, list[list[int]]] = field(default_factory=dict)
    # For the first steps: `[step, checksum of the batches or 0, checksum of the losses]`.
    batches: list[list[int]] = field(default_factory=list)
    batch_at: Frame | None = None
    data_groups: list[str] = field(default_factory=list)  # whose ranks share out the data
    model_groups: list[str] = field(default_factory=list)  # whose ranks work on one batch
    is_split: bool = False  # Its loss needs values from other ranks.
    averages_weights: bool = False

    def check(self) -> None:
        """Raises ValueError for what no rank would have stored."""
        of_sent = (call for each in self.sent for call in (each.call, each.source))
        for call in filter(None, [*self.calls, self.arrival, *of_sent]):
            call.check()
        for group in filter(None, [*self.replicas, *self.data_groups, *self.model_groups]):
            members(group)
        if any(len(row) != 3 for rows in (self.batches, *self.replicas.values()) for row in rows):
            raise ValueError("a row of checksums is not valid")


def is_collective(node: Node) -> bool:
    return KIND in node.kwargs
