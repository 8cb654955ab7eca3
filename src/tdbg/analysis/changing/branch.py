"""A step as it would have gone with some tensors replaced, or some ops in a wider type.

A branch is more nodes beside the recorded ones: a variant of each node that a change reaches. So
replay computes it like any other graph, and shares all that the change does not reach.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tdbg.analysis.changing.blind_spots import BlindSpots
from tdbg.analysis.changing.widening import Widening
from tdbg.analysis.replaying import variants
from tdbg.errors import UsageError
from tdbg.model import families
from tdbg.model.dtypes import Array
from tdbg.model.graph import Block, Node, Tensor
from tdbg.model.op import Kind, Trait

_ALIASES = (Kind.VIEW, Kind.LEAF, Kind.REREAD)


def injection(tensor: Tensor, values: Array) -> Tensor:
    """What stands for `tensor` in a branch. `values` have its type and shape."""
    if tensor.layout.stored_shape != tensor.layout.shape:
        once = values[tensor.layout.unrepeated]
        if ((values != once) & ((values == values) | (once == once))).any():
            raise UsageError(
                f"{tensor.name} repeats memory of shape {list(tensor.layout.stored_shape)}, so "
                "the value must repeat in the same way. Inject into the op that reads it instead."
            )
    return variants.injected(tensor, values)


class Branch:
    """An injection writes the tensor's memory just after its op, as it does in a live program."""

    def __init__(
        self,
        nodes: Iterable[Node],
        injections: Mapping[Tensor, Tensor],
        widening: Widening | None = None,
        earlier: Branch | None = None,
    ) -> None:
        """The variants of an `earlier` branch are taken over where their inputs are the same."""
        self.changed: dict[Tensor, Tensor] = {}
        self.blind_spots = BlindSpots(self.changed)
        self._injections, self._widening = injections, widening
        self._made: dict[tuple[object, ...], Sequence[Tensor]] = {}
        self._reusable = earlier._made if earlier else {}
        # Injections into views, which other views of the same memory show too.
        self._aliased: dict[tuple[Block, int], list[Tensor]] = defaultdict(list)
        for node in nodes:
            self._add(node)
        self._reusable = {}

    def __getitem__(self, tensor: Tensor) -> Tensor:
        return self.changed.get(tensor, tensor)

    def variants(self) -> Iterator[Tensor]:
        yield from self.changed.values()
        for tensors in self._made.values():
            yield from tensors
        if self._widening is not None:
            yield from self._widening.variants()

    def after(self, tensor: Tensor, writes: Sequence[Tensor], position: int) -> Tensor:
        """What a tensor's memory holds once these later writes are done, before `position`."""
        layers = [tensor, *writes]
        covering = max(
            at for at, t in enumerate(layers) if not at or t.layout.covers(tensor.layout)
        )
        return self._overlaid(tensor, [self._as_read(t, position) for t in layers[covering:]])

    def _add(self, node: Node) -> None:
        recorded = self._inputs(node)
        if node.kind is Kind.VIEW:
            # Not patched: a view of a large tensor is often kept where the whole is not.
            inputs = [self[tensor] for tensor in recorded]
        else:
            inputs = [self._as_read(tensor, node.position) for tensor in recorded]
        outputs = self._outputs(node, recorded, inputs)
        for tensor, output in zip(node.outputs, outputs, strict=True):
            if tensor in self._injections:
                output = self._injections[tensor]
            elif node.kind in (Kind.VIEW, Kind.LEAF) and self._aliased:
                since = node.inputs[0].node.position + 1 if node.inputs else 0
                output = self._patched(tensor, output, since, node.position)
            if output is not tensor:
                self.changed[tensor] = output
        if node.kind in _ALIASES:
            for tensor in filter(self._injections.__contains__, node.outputs):
                self._aliased[node.block, tensor.buffer].append(tensor)

    def _inputs(self, node: Node) -> list[Tensor]:
        """Memory that the node's inputs do not account for comes from its recorded output."""
        if node.kind is not Kind.REREAD and node.meaning != "as_strided":
            return node.inputs
        known = [t for t in node.inputs if t.summary is not None or t in self.changed]
        output = node.outputs[0]
        return known if any(t.layout.covers(output.layout) for t in known) else [output, *known]

    def _outputs(
        self, node: Node, recorded: list[Tensor], inputs: list[Tensor]
    ) -> Sequence[Tensor]:
        is_reached = inputs != recorded and not node.site.traits & Trait.SHAPE_ONLY
        if self.changed and (reason := self.blind_spots.obstacle(node, is_reached)):
            return [variants.unobtainable(tensor, reason) for tensor in node.outputs]
        if self._widening and (rounded := self._widening.outputs(node, recorded, inputs)):
            return rounded
        if not is_reached:
            return node.outputs
        key = (node, *inputs)
        made = self._made[key] = self._reusable.get(key) or _on_other_inputs(node, inputs)
        if not node.meaning.startswith("foreach_"):
            return made
        reached = {old for old, new in zip(recorded, inputs, strict=True) if old is not new}
        pairs = zip(node.outputs, made, strict=True)
        return [old if reached.isdisjoint(old.sources) else new for old, new in pairs]

    def _as_read(self, tensor: Tensor, position: int) -> Tensor:
        if not self._aliased:
            return self[tensor]
        return self._patched(tensor, self[tensor], tensor.node.position, position)

    def _patched(self, tensor: Tensor, present: Tensor, since: int, until: int) -> Tensor:
        """With what was injected into other views of its memory between two positions."""
        patches = [
            self._injections[alias]
            for alias in self._aliased.get((tensor.node.block, tensor.buffer), ())
            if since <= alias.node.position < until
            and alias is not tensor
            and alias.layout.overlaps(tensor.layout)
        ]
        return self._overlaid(tensor, [present, *patches]) if patches else present

    def _overlaid(self, tensor: Tensor, layers: list[Tensor]) -> Tensor:
        key = (tensor, *layers)
        if key not in self._made:
            self._made[key] = self._reusable.get(key) or [variants.overlaid(tensor, layers)]
        return self._made[key][0]


def _on_other_inputs(node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
    if node.meaning in families.IMPORTS:
        return [variants.passed_on(node.outputs[0], inputs[0])]
    return variants.of_node(node, inputs).outputs
