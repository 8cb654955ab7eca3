"""How each module fared in a step."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from tdbg.analysis.index import StepIndex, enclosing
from tdbg.model.dtypes import INEXACT
from tdbg.model.dumped import DumpedStep, DumpedTensor
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Stage


@dataclass(eq=False)
class ModuleHealth:
    """A module with all that is in it. Masks and other deliberate values do not count as bad.

    `first_bad` holds its first non-finite tensor of each phase, and `first_made` the first of
    those that no input passed on.
    """

    scope: str
    children: list[ModuleHealth] = field(default_factory=list)
    ops: int = 0
    weights: int = 0  # elements
    output: Tensor | None = None  # the last that its forward pass computed
    gradient_norm: float | None = None
    first_bad: dict[str, Tensor] = field(default_factory=dict)
    first_made: Tensor | None = None
    is_known: bool = True  # False if a dump tells of no result in it whether that is finite


def modules(index: StepIndex, weight_names: Collection[str] = ()) -> dict[str, ModuleHealth]:
    """By scope, each before those in it. The scope of the whole step is empty."""
    named = {name: t for block in index.step.blocks for name, t in block.named.items()}
    # A gradient, or optimizer state, is named after its weight.
    held = {name: t for name, t in named.items() if name.rpartition(".")[0] not in named}
    weights = {name: t for name, t in held.items() if name in weight_names}
    found = {"": ModuleHealth("")}
    for scope in (*index.scopes, *(name.rpartition(".")[0] for name in weights)):
        for outer in reversed(enclosing(scope)):
            if outer not in found:
                found[outer] = ModuleHealth(outer)
                found[outer.rpartition(".")[0]].children.append(found[outer])
    chains = {scope: [found[outer] for outer in enclosing(scope)] for scope in found}
    for node in index.nodes:
        if node.kind is not Kind.LEAF:
            _add_node(chains[node.site.scope], node)
    if isinstance(index.step, DumpedStep):
        told = (t for t in index.tensors if t.health and t.health.is_nonfinite is not None)
        known = {module for tensor in told for module in chains[tensor.node.site.scope]}
        for module in found.values():
            module.is_known = module in known or not module.ops
    holders: dict[Tensor, dict[ModuleHealth, None]] = {}  # A tied weight counts once in each.
    for name, weight in weights.items():
        holders.setdefault(weight, {}).update(dict.fromkeys(chains[name.rpartition(".")[0]]))
    for weight, holding in holders.items():
        _add_weight([*holding], weight, named.get(f"{weight.name}.grad"))
    for name, state in held.items():
        if name not in weights and state.is_suspect:
            for scope in found.keys() & enclosing(name.rpartition(".")[0]):
                found[scope].first_bad.setdefault("state", state)
    return found


def _add_node(chain: list[ModuleHealth], node: Node) -> None:
    bad = next((tensor for tensor in node.outputs if tensor.is_suspect), None)
    is_made = bad is not None and not any(source.is_suspect for source in bad.sources)
    if isinstance(bad, DumpedTensor):  # It may have come by a way that the dump does not show.
        told = [source.health and source.health.is_nonfinite for source in bad.sources]
        is_made = bool(told) and all(each is False for each in told)
    is_forward = node.stage is Stage.FORWARD and node.kind is not Kind.VIEW and bool(node.outputs)
    is_output = is_forward and node.outputs[0].layout.dtype in INEXACT
    for module in chain:
        module.ops += 1
        if is_output:
            module.output = node.outputs[0]
        if bad is not None:
            module.first_bad.setdefault(node.phase, bad)
            module.first_made = module.first_made or (bad if is_made else None)


def _add_weight(chain: list[ModuleHealth], weight: Tensor, gradient: Tensor | None) -> None:
    for module in chain:
        module.weights += weight.layout.count
        if weight.is_suspect:
            module.first_bad.setdefault("weights", weight)
        if gradient is not None and (summary := gradient.summary) is not None:
            module.gradient_norm = math.hypot(module.gradient_norm or 0.0, summary.norm)
            if gradient.is_suspect:
                module.first_bad.setdefault("backward", gradient)
