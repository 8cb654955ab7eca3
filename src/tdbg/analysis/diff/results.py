"""The tensors of a step by which two runs are judged. What leads to none is no difference."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tdbg.analysis.diff.agreement import Side, fingerprint
from tdbg.analysis.diff.alignment import Alignment
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Stage

Pair = tuple[Tensor, Tensor]  # of A, and of B


class Results:
    """`names` gives A's name for each of B's weights, gradients and buffers."""

    def __init__(self, alignment: Alignment) -> None:
        self._alignment = alignment
        self._a, self._b = a, b = alignment.a, alignment.b
        self._named = _named(a), _named(b)
        self.names = self._paired_names()
        losses = _losses(a), _losses(b)
        self.pairs: list[Pair]
        if alignment.is_by_name:
            self.pairs = [(x, y) for y in _dumped(b) if (x := self._dumped_twin(y)) is not None]
        elif all(losses):
            self.pairs = [*self._loss_pairs(*losses), *self._state()]
        else:
            self.pairs = [*self._outputs(), *self._state()]

    def _dumped_twin(self, y: Tensor) -> Tensor | None:
        return self._alignment.twin(y) or self._a.step.tensors.get(y.name)

    def _loss_pairs(self, ours: list[Tensor], theirs: list[Tensor]) -> list[Pair]:
        if len(ours) != len(theirs) and any(name.endswith(".grad") for name in self.names):
            return []  # The gradients tell whether two passes amount to one.
        others = {fingerprint(x): x for x in ours}
        pairs = zip(ours, theirs, strict=False)
        return [(others.get(fingerprint(y) or (), x), y) for x, y in pairs]

    def _paired_names(self) -> dict[str, str]:
        (ours, theirs), alignment = self._named, self._alignment
        by_origin: dict[Tensor | None, list[str]] = {}
        for name, tensor in ours.items():
            by_origin.setdefault(alignment.origin(tensor), []).append(name)
        names: dict[str, str] = {}
        is_renamed = ours.keys() != theirs.keys()
        for name, tensor in theirs.items():
            weight, _, suffix = name.rpartition(".")
            twins = by_origin.get(alignment.twin(alignment.origin(tensor)), [])
            if weight in names and weight in theirs:
                found = f"{names[weight]}.{suffix}"
            elif name in ours and not is_renamed and not self._has_moved(name, twins):
                found = name
            else:
                found = name if name in twins or not twins else twins[0]
            if found in ours:
                names[name] = found
        return names

    def _has_moved(self, name: str, twins: list[str]) -> bool:
        """As when two modules swap their names."""
        ours, y = self._named[0], self._named[1][name]
        return bool(twins) and fingerprint(ours[twins[0]]) == fingerprint(y) != fingerprint(
            ours[name]
        )

    def _state(self) -> Iterator[Pair]:
        (ours, theirs), a, b = self._named, self._a, self._b
        last_a, last_b = _last_writes(a, ours), _last_writes(b, theirs)
        may_lack_update = _is_cut_short(a) or _is_cut_short(b)
        is_in_place = False
        for name, y in theirs.items():
            if name not in self.names:
                continue
            x, is_trained = ours[self.names[name]], f"{name}.grad" in theirs
            new_x, new_y = last_a.get(self.names[name]), last_b.get(name)
            if name.endswith(".grad"):
                yield x, y
            elif new_x and new_y and (is_trained or new_x.layout.shape == new_y.layout.shape):
                is_in_place |= is_trained
                yield new_x, new_y
            elif is_trained or f"{self.names[name]}.grad" in ours:
                yield (x, y) if may_lack_update else (new_x or x, new_y or y)
        if not is_in_place and not may_lack_update:
            yield from self._new_weights()

    def _new_weights(self) -> Iterator[Pair]:
        """Where tensors never change, an update's results are the weights of the next step."""
        theirs = self._named[1]
        shapes = {y.layout.shape for name, y in theirs.items() if f"{name}.grad" in theirs}
        ends = [_update_results(side, shapes - {()}) for side in (self._a, self._b)]
        others = {fingerprint(x): x for x in ends[0]}
        for y in ends[1]:
            x = others.get(fingerprint(y) or ()) or self._alignment.twin(self._alignment.origin(y))
            if x is not None:
                yield x, y

    def _outputs(self) -> Iterator[Pair]:
        """With no loss: the last ops that both runs have, in their models if they call any."""
        alignment = self._alignment
        inside = [[n for n in side.nodes if _is_in_model(n)] for side in (self._a, self._b)]
        read: set[Node] = set()
        if all(inside) and not (_is_cut_short(self._a) or _is_cut_short(self._b)):
            x, y = map(_handed_out, inside)
            if x is not None and y is not None:
                yield x, y
                read.add(y.node)
        for node in reversed(inside[1] if all(inside) else self._b.nodes):
            a = alignment.of_b.get(node)
            if a is not None and node not in read and node.kind is not Kind.LEAF:
                yield from zip(a.outputs, node.outputs, strict=False)
            if a is not None or node in read:
                read.update(tensor.node for tensor in node.inputs)


def ancestors(nodes: list[Node], tensors: Iterable[Tensor]) -> set[Node]:
    """Among `nodes`, which are in order."""
    found = {tensor.node for tensor in tensors}
    for node in reversed(nodes):
        if node in found:
            for tensor in node.inputs:
                found.add(tensor.node)
    return found


def _losses(side: Side) -> list[Tensor]:
    return [loss for block in side.step.blocks for loss in block.losses]


def _named(side: Side) -> dict[str, Tensor]:
    named: dict[str, Tensor] = {}
    for block in side.step.blocks:
        named = block.named | named
    return dict(sorted(named.items(), key=lambda item: item[0].count(".")))


def _dumped(side: Side) -> Iterator[Tensor]:
    return (tensor for node in side.nodes for tensor in node.outputs)


def _last_writes(side: Side, named: dict[str, Tensor]) -> dict[str, Tensor]:
    """For each name, the last write to its memory after the step first saw it."""
    found = {}
    for block in side.step.blocks:
        by_buffer: dict[int, list[tuple[str, Tensor]]] = {}
        for name, tensor in block.named.items():
            if name in named and tensor.buffer >= 0:
                by_buffer.setdefault(tensor.buffer, []).append((name, tensor))
        for write in [tensor for tensor in block.tensors if tensor.buffer in by_buffer]:
            if write.node.kind in (Kind.COMPUTE, Kind.OPAQUE):
                for name, tensor in by_buffer[write.buffer]:
                    if write.position > tensor.position and write.layout.overlaps(tensor.layout):
                        found[name] = write
    return found


def _update_results(side: Side, shapes: set[tuple[int, ...]]) -> list[Tensor]:
    update = [node for node in side.nodes if node.stage is Stage.OPTIMIZER]
    read = {tensor for node in update for tensor in node.inputs}
    made = (tensor for node in update for tensor in node.outputs)
    return [tensor for tensor in made if tensor not in read and tensor.layout.shape in shapes]


def _is_cut_short(side: Side) -> bool:
    part = side.part
    return part.status.ending != "finished" and side.step.number == part.step_count - 1


def _is_in_model(node: Node) -> bool:
    """The outermost module has no scope."""
    return bool(node.site.scope) or any(
        frame.function == "forward" or (frame.function == "call" and frame.is_user)
        for frame in node.site.stack
    )


def _handed_out(inside: list[Node]) -> Tensor | None:
    """A model's last tensor, unless it goes on to make a number of that, as for a print."""
    read: set[Tensor] = set()
    for node in reversed(inside):
        if node.kind is not Kind.LEAF and node.outputs and node.outputs[0].layout.shape:
            return None if node.outputs[0] in read else node.outputs[0]
        read.update(node.inputs)
    return None
