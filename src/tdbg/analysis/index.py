"""Ways into a step that its graph does not give: by name, forwards, and by source line."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence

from tdbg.model import families
from tdbg.model.graph import Node, Step, Tensor
from tdbg.model.op import Kind, Stage


class StepIndex:
    def __init__(self, step: Step) -> None:
        self.step, self.number = step, step.number
        self.nodes = list(step.nodes())
        self.tensors = [tensor for block in step.blocks for tensor in block.tensors]
        self.tensor_names = [tensor.name for tensor in self.tensors]
        self.nodes_by_name = {node.name: node for node in self.nodes}
        counts = itertools.accumulate((len(block.tensors) for block in step.blocks), initial=0)
        self._tensors_before = dict(zip(step.blocks, counts, strict=False))

    def order(self, tensor: Tensor) -> int:
        """Its position in `tensors`."""
        return self._tensors_before[tensor.node.block] + tensor.position

    def consumers(self, tensor: Tensor) -> Sequence[Node]:
        """The nodes of this step that take the tensor, in order."""
        return self._consumers.get(tensor, ())

    def recipients(self, node: Node) -> list[Node]:
        """The nodes that take any of its outputs, in order."""
        if len(node.outputs) == 1:
            return list(self.consumers(node.outputs[0]))
        takers = {taker for tensor in node.outputs for taker in self.consumers(tensor)}
        return sorted(takers, key=lambda taker: taker.ref)

    def gradients(self, node: Node) -> Sequence[Node]:
        """The backward nodes that differentiate it."""
        return self._gradients.get(node, ())

    @functools.cached_property
    def feeds(self) -> list[Tensor]:
        """What the forward pass took from outside, or from before the step, weights aside."""
        return [tensor for tensor in self.tensors if self._is_fed(tensor)]

    @property
    def losses(self) -> list[Tensor]:
        return [loss for block in self.step.blocks for loss in block.losses]

    @functools.cached_property
    def lines(self) -> dict[str, dict[int, list[Node]]]:
        """For each file and line, the nodes that ran in a call made there.

        A backward node counts for the lines of its forward node.
        """
        by_site = defaultdict(list)
        for node in self.nodes:
            if node.kind is not Kind.LEAF:
                by_site[node.site].append(node)
        files: dict[str, dict[int, list[Node]]] = defaultdict(lambda: defaultdict(list))
        for site, nodes in by_site.items():
            for file, line in {frame[:2] for frame in site.stack + site.related}:
                files[file][line] += nodes
        return {file: dict(lines) for file, lines in files.items()}

    @functools.cached_property
    def _consumers(self) -> dict[Tensor, list[Node]]:
        found: dict[Tensor, list[Node]] = {}
        for node in self.nodes:
            for tensor in node.inputs:
                if (takers := found.get(tensor)) is None:
                    found[tensor] = [node]
                elif takers[-1] is not node:
                    takers.append(node)
        return found

    @functools.cached_property
    def _gradients(self) -> dict[Node, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            if node.forward is not None:
                found[node.forward].append(node)
        return found

    def _is_fed(self, tensor: Tensor) -> bool:
        node = tensor.node
        is_early = node.stage in (Stage.SETUP, Stage.LOADING)
        if tensor.own_name or not (is_early or node.is_from_outside):
            return False
        if node.op in families.IMPORTS and not tensor.layout.shape:
            return False  # a number in the code
        takers = self.consumers(tensor)
        return any(t.stage is Stage.FORWARD and t.op not in families.IMPORTS for t in takers)
