"""Layers that an optimizer holds and the forward pass never calls."""

from __future__ import annotations

import re

from tdbg import imported
from tdbg.analysis.findings import cuts, phrases
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.phrases import layer_of
from tdbg.analysis.findings.rule import Rule
from tdbg.model.graph import Node


class LayerNotCalled(Rule):
    """A spare head is no fault. It is one if a twin is called in its place, or if it is hidden."""

    kind = "no_gradient"
    sees_light = True

    def check(self, look: Look) -> None:
        given = {name for update in self.run.updates for name in update.gradients}
        self.withdraw_for(look, given)
        if not look.is_last or not given:
            return
        for name in look.meant_to_learn:
            tensor = look.block.named.get(name)
            is_idle = name not in given and self.run.weights[name].last_gradient_in is None
            is_unused = is_idle and tensor and not any(cuts.uses_of(look, tensor))
            if is_unused and (twin := _twin_called_twice(look, name)):
                self._report(look, name, *twin)
            elif is_unused and (block := _forgotten_block(look, name)):
                self._report_forgotten(look, name, block)

    def _report_forgotten(self, look: Look, name: str, block: str) -> None:
        names = [each for each in self.run.weights if each.startswith(f"{block}.")]
        self.report(
            look,
            block,
            f"The forward pass never calls {block}, so it gets no gradient. It is made between "
            "layers that are called, and no other line of its file names it.",
            f"Call {block} in forward(), or remove it.",
            tensors=names,
            clues=[(phrases.made_at(self.run, names[0]), f"{block} is made here")],
            since=self.run.weights[name].first_step,
            reach=names,
        )

    def _report(self, look: Look, name: str, twin: str, second: Node) -> None:
        layer, other = layer_of(name), layer_of(twin)
        names = [each for each in self.run.weights if layer_of(each) == layer]
        self.report(
            look,
            layer,
            f"The forward pass never calls {layer}, so it gets no gradient. It calls {other}, "
            "which has the same shape, from two places.",
            f"If {layer} was meant there, call it. If {other} is shared on purpose, remove "
            f"{layer}.",
            tensors=names,
            clues=[
                (second.location, f"the second call of {other}"),
                (phrases.made_at(self.run, name), f"{layer} is made here"),
            ],
            since=self.run.weights[name].first_step,
            reach=names,
        )


def _twin_called_twice(look: Look, name: str) -> tuple[str, Node] | None:
    """A matrix of the same shape in a sibling module, and its second use within one forward()."""
    shape, parent = look.block.named[name].layout.shape, layer_of(name).rpartition(".")[0]
    for tensor, other in look.weights.items() if len(shape) > 1 and "." in name else ():
        if tensor.layout.shape == shape and layer_of(other).rpartition(".")[0] == parent:
            uses = {node.location: node for node in cuts.uses_of(look, tensor)}
            functions = {frame and (frame.file, frame.function) for frame in uses}
            if len(uses) > 1 and len(functions) == 1:
                return other, [*uses.values()][1]
    return None


def _forgotten_block(look: Look, name: str) -> str | None:
    """The weight's module, if that would fit between its neighbours and no code can call it."""
    made = phrases.made_at(look.run, name)
    is_matrix = len(look.block.named[name].layout.shape) > 1
    if made is None or not is_matrix or look.run.weights[name].began_loaded:
        return None
    source, parts = "".join(imported.lines(made.file)), name.split(".")
    for at, part in enumerate(parts[:-1]):
        word = re.escape(part)
        if (
            re.search(rf"\bself\.{word} *=", source)
            and len(re.findall(rf"\b{word}\b", source)) == 1
        ):
            block = ".".join(parts[: at + 1])
            return block if _fits_between_used_layers(look, block) else None
    return None


def _fits_between_used_layers(look: Look, block: str) -> bool:
    """A head comes last, or gives another width than it takes."""
    parent, named = block[: block.rfind(".") + 1], look.block.named
    family = [name for name in look.run.weights if name.startswith(parent) and name in named]
    own = [at for at, name in enumerate(family) if name.startswith(f"{block}.")]
    used = [at for at, name in enumerate(family) if any(cuts.uses_of(look, named[name]))]
    sides = [shape[:2] for at in own if len(shape := named[family[at]].layout.shape) > 1]
    if not (sides and used) or set(own) & set(used):
        return False
    return used[0] < own[0] and own[-1] < used[-1] and sides[0] == sides[-1][::-1]
