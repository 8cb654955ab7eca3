"""What one run's step leaves behind, and the nodes that lead to that."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from tdbg.model import exchange, families
from tdbg.model.graph import Node, Step, Tensor
from tdbg.model.op import Kind, Stage


class Flow:
    """`carried` gives the tensor that a leaf stands for, if the step's last block made that."""

    def __init__(self, step: Step) -> None:
        self._blocks, self.nodes = step.blocks, list(step.nodes())
        self.losses = [loss for block in step.blocks for loss in block.losses] or self._lost_loss()
        named: dict[str, Tensor] = {}
        for block in step.blocks:
            named = block.named | named
        # A weight comes before its gradient and its state.
        self.named = dict(sorted(named.items(), key=lambda item: item[0].count(".")))
        self.carried = self._carried()

    def ancestors(self, tensors: Iterable[Tensor]) -> list[Node]:
        """In order."""
        found, carried = {tensor.node for tensor in tensors}, self.carried
        latest_first = []
        for node in reversed(self.nodes):
            if node in found:
                latest_first.append(node)
                for tensor in node.inputs:
                    found.add(tensor.node)
                if carried and node.outputs[0] in carried:
                    found.add(carried[node.outputs[0]].node)
        return latest_first[::-1]

    def feeding(self) -> list[Node]:
        """Without what only a print or a metric needs. With no loss, that cannot be told."""
        if not self.losses:
            return self.nodes
        lasting = *self.named.values(), *self.last_writes.values(), *self.new_weights
        return self.ancestors([*self.losses, *lasting])

    @functools.cached_property
    def trained(self) -> dict[str, None]:
        """The names of the weights that have a gradient, in order."""
        return dict.fromkeys(name for name in self.named if f"{name}.grad" in self.named)

    @functools.cached_property
    def collectives(self) -> list[Node]:
        return [node for node in self.nodes if exchange.is_collective(node)]

    @property
    def backward_call(self) -> Node | None:
        """An op that has the line on which the program asks for gradients."""
        passes = (node for node in self.nodes if node.stage is Stage.BACKWARD)
        return next((n for n in passes if any(frame.is_user for frame in n.site.stack)), None)

    @functools.cached_property
    def last_writes(self) -> dict[str, Tensor]:
        """For each name, the last write to its memory after the step first saw it."""
        found = {}
        for block in self._blocks:
            by_buffer: dict[int, list[tuple[str, Tensor]]] = {}
            for name, tensor in block.named.items():
                if tensor.buffer >= 0:
                    by_buffer.setdefault(tensor.buffer, []).append((name, tensor))
            for write in [tensor for tensor in block.tensors if tensor.buffer in by_buffer]:
                if write.node.kind in (Kind.COMPUTE, Kind.OPAQUE):
                    for name, seen in by_buffer[write.buffer]:
                        if write.position > seen.position and write.layout.overlaps(seen.layout):
                            found[name] = write
        return found

    @functools.cached_property
    def new_weights(self) -> list[Tensor]:
        """Where tensors never change, an update's results are the weights of the next step."""
        weights = list(self.trained)
        is_closed = not weights and bool(self.losses)  # Compiled code hides its gradients.
        weights = list(self.named) if is_closed else weights
        if any(name in self.last_writes for name in weights):
            return []
        shapes = {self.named[name].layout.shape for name in weights} - {()}
        update = [
            node
            for node in self.nodes
            if node.stage is Stage.OPTIMIZER or (is_closed and node.op == families.COMPILED)
        ]
        read = {tensor for node in update for tensor in node.inputs}
        made = (tensor for node in update for tensor in node.outputs)
        return [tensor for tensor in made if tensor not in read and tensor.layout.shape in shapes]

    def _lost_loss(self) -> list[Tensor]:
        """No block lists the loss of a backward pass that was too long for one."""
        last: list[Tensor] = []
        for node in self.nodes if self._blocks[1:] else ():
            if node.stage is Stage.BACKWARD:
                return [tensor for tensor in node.inputs[:1] if tensor.layout.count == 1] or last
            if node.stage is Stage.FORWARD and node.outputs:
                last = node.outputs[:1]
        return []

    def _carried(self) -> dict[Tensor, Tensor]:
        """A long step is cut into blocks by its count of ops, and so elsewhere in another run."""
        carried: dict[Tensor, Tensor] = {}
        places: dict[tuple[object, ...], Tensor] = {}
        values: dict[tuple[object, ...], Tensor] = {}
        for block in self._blocks if self._blocks[1:] else ():
            made = block.tensors if block is not self._blocks[-1] else []
            for node in block.nodes if places else ():
                if node.site.kind is Kind.LEAF:
                    leaf, facts = node.outputs[0], node.kwargs
                    layout = leaf.layout.fields()
                    earlier = places.get((facts.get("block"), facts.get("buffer"), layout))
                    if earlier is None and leaf.summary is not None:
                        earlier = values.get((layout, leaf.summary))
                    if earlier is not None and leaf.summary in (None, earlier.summary):
                        carried[leaf] = earlier
            for tensor in made:
                layout = tensor.layout.fields()
                places[block.serial, tensor.buffer, layout] = tensor
                if tensor.own_name or tensor.node.site.kind is Kind.LEAF:
                    values[layout, tensor.summary] = tensor
        return carried
