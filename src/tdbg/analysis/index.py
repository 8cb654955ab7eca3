"""Ways into a step that its graph does not give: by name, forwards, and by source line."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tdbg.model import families
from tdbg.model.dumped import DumpedNode, DumpedStep
from tdbg.model.graph import Node, Step, Tensor
from tdbg.model.op import Kind, Site, Stage, Trait

_PICKS = families.names("slice select narrow index index_select")
_DEBUG_OP = ":DebugIdentity"


def enclosing(scope: str) -> list[str]:
    """The scope and those around it, out to the empty one."""
    scopes = [scope]
    while scopes[-1]:
        scopes.append(scopes[-1].rpartition(".")[0])
    return scopes


class GraphRun(NamedTuple):
    """By the program's own names. A fetch has no tensor if it is an op, or was not reached."""

    feeds: dict[str, Tensor]
    fetches: dict[str, Tensor | None]


class StepIndex:
    def __new__(cls, step: Step) -> StepIndex:
        return super().__new__(_DumpIndex if isinstance(step, DumpedStep) else cls)

    def __init__(self, step: Step) -> None:
        self.step, self.number = step, step.number
        self.nodes = list(step.nodes())
        counts = itertools.accumulate((len(block.tensors) for block in step.blocks), initial=0)
        self._tensors_before = dict(zip(step.blocks, counts, strict=False))

    @functools.cached_property
    def tensors(self) -> list[Tensor]:
        return [tensor for block in self.step.blocks for tensor in block.tensors]

    @functools.cached_property
    def nodes_by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    def find(self, name: str) -> Tensor | None:
        """A node's name stands for its first output. tfdbg's `:DebugIdentity` may follow."""
        tensors, name = self.step.tensors, name.removesuffix(_DEBUG_OP)
        return tensors.get(name) or tensors.get(f"{name}:0")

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

    def controls(self, node: Node) -> Sequence[Node]:
        """The nodes that it had to wait for, though it takes nothing from them."""
        return ()

    def controlled(self, node: Node) -> Sequence[Node]:
        return ()

    @functools.cached_property
    def tensor_names(self) -> list[str]:
        return [tensor.name for tensor in self.tensors]

    @functools.cached_property
    def graph_run(self) -> GraphRun | None:
        """What the program asked of a static graph, if the step is such a run."""
        runs = (node for node in reversed(self.nodes) if node.meaning == families.GRAPH_RUN)
        if (run := next(runs, None)) is None:
            return None
        later = (node for node in run.block.nodes[run.position :] if node.meaning == families.FETCH)
        fetched = {node.kwargs["name"]: node.inputs[0] for node in later}
        feeds = dict(zip(run.kwargs["feeds"], run.inputs, strict=True))
        return GraphRun(feeds, {name: fetched.get(name) for name in run.kwargs["fetches"]})

    @functools.cached_property
    def feeds(self) -> list[Tensor]:
        """What the forward pass took from outside, from before the step or by chance; no weights.

        Of a data set that the program only takes rows from, it is those rows.
        """
        if self.graph_run and self.graph_run.feeds:
            return list(self.graph_run.feeds.values())
        fed = (tensor for tensor in self.tensors if self._is_fed(tensor))
        return list(dict.fromkeys(part for tensor in fed for part in self._taken_from(tensor)))

    @property
    def fetches(self) -> list[Tensor]:
        """The losses or, with none, the last result of the forward pass."""
        if self.graph_run and (fetched := [*filter(None, self.graph_run.fetches.values())]):
            return fetched
        return [loss for block in self.step.blocks for loss in block.losses] or self._results()

    @functools.cached_property
    def scopes(self) -> dict[str, None]:
        """The modules that ran, and those around them, in order."""
        own = dict.fromkeys(site.scope for site in self._sites)
        return dict.fromkeys(outer for scope in own for outer in enclosing(scope)[-2::-1])

    @functools.cached_property
    def user_files(self) -> set[str]:
        return {f.file for site in self._sites for f in site.stack + site.related if f.is_user}

    @functools.cached_property
    def lines(self) -> dict[str, dict[int, list[Node]]]:
        """For each file and line, the nodes whose innermost frame in that file is there, in order.

        A backward node counts for the line of its forward node.
        """
        files: dict[str, dict[int, list[Node]]] = {}
        lists_of_site: dict[Site, list[list[Node]]] = {}
        for node in self.nodes:
            if (site := node.site) not in lists_of_site:
                stack = () if site.kind is Kind.LEAF else site.stack + site.related
                innermost = {frame.file: frame.line for frame in reversed(stack)}
                lists_of_site[site] = [
                    files.setdefault(file, {}).setdefault(line, [])
                    for file, line in innermost.items()
                ]
            for nodes in lists_of_site[site]:
                nodes.append(node)
        return files

    @functools.cached_property
    def _sites(self) -> dict[Site, None]:
        return dict.fromkeys(node.site for node in self.nodes)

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

    def _results(self) -> list[Tensor]:
        computed = (n for n in reversed(self.nodes) if n.stage is Stage.FORWARD and n.outputs)
        return [node.outputs[0] for node in itertools.islice(computed, 1)]

    def _takers(self, tensor: Tensor) -> list[Node]:
        """Its consumers in the forward pass, apart from a view that only NumPy looked at."""
        forward = (node for node in self.consumers(tensor) if node.stage is Stage.FORWARD)
        return [node for node in forward if node.kind is not Kind.VIEW or self.recipients(node)]

    def _taken_from(self, tensor: Tensor) -> list[Tensor]:
        takers = self._takers(tensor)
        if not all(node.meaning in _PICKS and not node.site.scope for node in takers):
            return [tensor]
        picked = [output for node in takers for output in node.outputs]
        return [last for each in picked for last in self._rows_by(each)]

    def _rows_by(self, picked: Tensor) -> list[Tensor]:
        """A slice of a permutation is no data: the rows that it picks are."""
        takers = self.consumers(picked)
        is_index = all(
            n.meaning in _PICKS and picked in n.inputs[1:] and not n.site.scope for n in takers
        )
        return [node.outputs[0] for node in takers] if takers and is_index else [picked]

    def _is_fed(self, tensor: Tensor) -> bool:
        node = tensor.node
        is_early = node.stage in (Stage.SETUP, Stage.LOADING)
        is_drawn = node.site.traits & Trait.RANDOM and not (node.inputs or node.site.scope)
        if tensor.own_name or not (is_early or is_drawn or node.is_from_outside):
            return False
        if node.meaning in families.IMPORTS and not (tensor.layout.shape and tensor.layout.count):
            return False  # a number in the code, or an empty cache
        return any(taker.meaning not in families.IMPORTS for taker in self._takers(tensor))


class _DumpIndex(StepIndex):
    """It lists only what was dumped, by time. A dump names its feeds, fetches and control edges."""

    step: DumpedStep

    @functools.cached_property
    def tensors(self) -> list[Tensor]:
        return [*self.step.listed]

    @functools.cached_property
    def feeds(self) -> list[Tensor]:
        return self.step.feeds

    def find(self, name: str) -> Tensor | None:
        return super().find(name) or self.step.on_device(name.removesuffix(_DEBUG_OP))

    def order(self, tensor: Tensor) -> int:
        return self._places.get(tensor, -1)

    def controls(self, node: Node) -> Sequence[Node]:
        return node.controls if isinstance(node, DumpedNode) else ()

    def controlled(self, node: Node) -> Sequence[Node]:
        return self._controlled.get(node, ())

    def _results(self) -> list[Tensor]:
        return self.step.fetches

    @functools.cached_property
    def _places(self) -> dict[Tensor, int]:
        return {tensor: at for at, tensor in enumerate(self.tensors)}

    @functools.cached_property
    def _controlled(self) -> dict[Node, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            for control in self.controls(node):
                found[control].append(node)
        return found
