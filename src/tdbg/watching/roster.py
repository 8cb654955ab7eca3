"""Who the tensors of a block are. Steps repeat, so one roster serves many blocks."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

from tdbg.model.columns import Columns
from tdbg.model.dtypes import INEXACT, Array
from tdbg.model.graph import Step, Tensor, stem
from tdbg.model.op import Kind, Site, Stage

_STAGES = list(Stage)
_RETURNED_GRADIENT = re.compile(r"gradient_\d+")  # as `autograd.grad` gives, for no named weight
_serials = itertools.count()


class Entry(NamedTuple):
    """`names` are all that it goes by: its usual name first, and its node's last."""

    names: tuple[str, ...]
    role: str  # "weight", "gradient" or "loss", or empty
    scope: str
    dtype: str
    site: Site
    stage: Stage
    node: int
    slot: int


class Roster:
    """It gives the names that `Step` does, without building the graph.

    `before` is the roster of the step's previous block, whose counts go on.
    """

    def __init__(self, block: Columns, before: Roster | None, buffers: Collection[str]) -> None:
        self.serial = next(_serials)
        # What its users have worked out from it, and its ties to the step before.
        self.derived: dict[Hashable, Any] = {}
        self.links: tuple[Hashable, Array] | None = None
        self._structure = _structure(block, before)
        self._layouts = block.layouts
        self._counts: Counter[str] = before._counts.copy() if before else Counter()
        self._taken: frozenset[str] = before._taken if before else frozenset()
        own: dict[int, list[str]] = {}
        for name, position in block.named.items():
            if name not in self._taken:
                own.setdefault(position, []).append(name)
        self._taken = self._taken.union(block.named)
        self.entries: list[Entry] = []
        nodes = zip(block.sites, block.stages, block.output_counts, strict=True)
        for at, (site, number, outputs) in enumerate(nodes):
            stage, first = _STAGES[number], len(self.entries)
            if block.node_names is not None:
                node = block.node_names[at]
            elif site.kind is Kind.LEAF and first in own:
                node = own[first][0]
            else:
                self._counts[node := stem(site, stage)] += 1
                node = f"{node}_{self._counts[node]}"
            for slot in range(outputs):
                names = (*own.get(first + slot, ()), f"{node}:{slot}", node)
                dtype, role, scope = block.layouts[first + slot].dtype, "", site.scope
                if names[2:]:
                    role = _role(names[0], dtype, self._taken, buffers)
                    scope = _holder(names[0])
                self.entries.append(Entry(names, role, scope, dtype, site, stage, at, slot))
        for position in block.losses:
            self.entries[position] = self.entries[position]._replace(role="loss")
        self.roles = {entry.role for entry in self.entries}
        self.positions = {entry.names[0]: at for at, entry in enumerate(self.entries)}

    def fits(self, block: Columns, before: Roster | None) -> bool:
        return self._structure == _structure(block, before) and (
            self._layouts == block.layouts
            or all(a.dtype == b.dtype for a, b in zip(self._layouts, block.layouts, strict=True))
        )


def entries_of(step: Step, buffers: Collection[str]) -> list[Entry]:
    """For a step whose graph is at hand. Each tensor goes by its usual name alone."""
    named = {name for block in step.blocks for name in block.named}
    losses = {loss for block in step.blocks for loss in block.losses}

    def entry(tensor: Tensor) -> Entry:
        node, own, dtype = tensor.node, tensor.own_name, tensor.layout.dtype
        role = "loss" if tensor in losses else _role(own, dtype, named, buffers) if own else ""
        scope = _holder(own) if own else node.site.scope
        names = (tensor.name,)
        return Entry(names, role, scope, dtype, node.site, node.stage, node.position, tensor.slot)

    return [entry(tensor) for block in step.blocks for tensor in block.tensors]


def weights_of(step: Step, buffers: Collection[str]) -> set[str]:
    """Their names. A dump may tell nothing of one but that it has a gradient."""
    named = {name: tensor for block in step.blocks for name, tensor in block.named.items()}
    return {
        name
        for name, tensor in named.items()
        if f"{name}.grad" in named or _role(name, tensor.layout.dtype, named, buffers) == "weight"
    }


def _holder(own_name: str) -> str:
    return own_name.removesuffix(".grad").rpartition(".")[0]


def _structure(block: Columns, before: Roster | None) -> tuple[object, ...]:
    earlier = before and before.serial
    nodes = block.sites, block.stages, block.output_counts, block.node_names
    return earlier, *nodes, block.named, block.losses


def _role(name: str, dtype: str, named: Collection[str], buffers: Collection[str]) -> str:
    if name.endswith(".grad") or _RETURNED_GRADIENT.fullmatch(name):
        return "gradient"
    is_state = name.rpartition(".")[0] in named
    return "" if is_state or name in buffers or dtype not in INEXACT else "weight"
