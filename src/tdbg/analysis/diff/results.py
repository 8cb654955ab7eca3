"""The tensors of a step by which two runs are judged. What leads to none is no difference."""

from __future__ import annotations

from collections.abc import Iterator

from tdbg.analysis.diff.agreement import Side, fingerprint
from tdbg.analysis.diff.alignment import Alignment
from tdbg.model import exchange
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind

Pair = tuple[Tensor, Tensor]  # of A, and of B


class Results:
    """`names` gives A's name for each of B's weights, gradients and buffers."""

    def __init__(self, alignment: Alignment) -> None:
        self._alignment = alignment
        self._a, self._b = a, b = alignment.a, alignment.b
        self._named = a.flow.named, b.flow.named
        self.names = self._paired_names()
        losses = a.flow.losses, b.flow.losses
        self.is_resharded = self._is_resharded()
        self.pairs: list[Pair]
        if alignment.is_by_name:
            self.pairs = [(x, y) for y in _dumped(b) if (x := self._dumped_twin(y)) is not None]
        elif self.is_resharded:
            self.pairs = list(zip(*losses, strict=False))
        elif all(losses):
            self.pairs = [*self._loss_pairs(*losses), *self._state()]
        else:
            self.pairs = [*self._outputs(), *self._state()]

    def lone_weights(self) -> tuple[list[str], list[str]]:
        """Of A and of B, those that the other model lacks."""
        ours, theirs, paired = self._a.flow.trained, self._b.flow.trained, {*self.names.values()}
        if not (ours and theirs):
            return [], []
        return (
            [name for name in ours if name not in paired and name not in self._named[1]],
            [name for name in theirs if name not in self.names and name not in self._named[0]],
        )

    def _is_resharded(self) -> bool:
        """Whether a rank holds other parts of the weights in one run, as under FSDP and DDP."""
        (ours, theirs), a, b = self._named, self._a, self._b
        shared = [name for name in b.flow.trained if name in ours]
        if all(ours[name].layout.shape == theirs[name].layout.shape for name in shared):
            return False
        # The sizes of the job, if it scatters its gradients.
        sizes = {
            side.part.status.world_size
            * any(node.kwargs[exchange.KIND] == "reduce_scatter" for node in side.flow.collectives)
            for side in (a, b)
        }
        return len(sizes) > 1 and bool(a.flow.losses and b.flow.losses)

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
        last_a, last_b = a.flow.last_writes, b.flow.last_writes
        may_lack_update = _is_cut_short(a) or _is_cut_short(b)
        for name, y in theirs.items():
            if name not in self.names:
                continue
            x, is_trained = ours[self.names[name]], f"{name}.grad" in theirs
            new_x, new_y = last_a.get(self.names[name]), last_b.get(name)
            if name.endswith(".grad"):
                yield x, y
            elif new_x and new_y and (is_trained or new_x.layout.shape == new_y.layout.shape):
                yield new_x, new_y
            elif is_trained or f"{self.names[name]}.grad" in ours:
                yield (x, y) if may_lack_update else (new_x or x, new_y or y)
        if not may_lack_update:
            yield from self._new_weights()

    def _new_weights(self) -> Iterator[Pair]:
        others = {fingerprint(x): x for x in self._a.flow.new_weights}
        for y in self._b.flow.new_weights:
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


def _dumped(side: Side) -> Iterator[Tensor]:
    return (tensor for node in side.nodes for tensor in node.outputs)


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
