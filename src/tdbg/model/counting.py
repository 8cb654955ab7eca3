"""What the names in a block depend on, of the blocks before it, worked out without their graphs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tdbg.model.graph import stem
from tdbg.model.op import Kind, Site, Stage


class Ops(NamedTuple):
    """Of one block. `named` gives the node that made each named tensor."""

    sites: Sequence[Site]
    stages: Sequence[int]
    named: Mapping[str, int]


class Count:
    """It numbers as `graph.Step` does."""

    def __init__(self) -> None:
        self.stems: Counter[str] = Counter()
        self.names: set[str] = set()

    def add(self, ops: Ops) -> set[int]:
        """Gives the nodes that have no number: the leaves that go by a name of their own."""
        sites, stages, named = ops
        new = (node for name, node in named.items() if name not in self.names)
        own = {node for node in new if node < len(stages) and sites[node].kind is Kind.LEAF}
        self.names.update(named)
        alike = Counter(zip(sites, stages, strict=False))
        alike.subtract((sites[node], stages[node]) for node in own)
        for (site, stage), count in (+alike).items():
            self.stems[stem(site, Stage(stage))] += count
        return own
