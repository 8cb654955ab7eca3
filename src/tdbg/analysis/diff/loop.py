"""Differences in the training loop, which the first op that differs would explain badly."""

from __future__ import annotations

from typing import NamedTuple

from tdbg.analysis import wording
from tdbg.analysis.diff.agreement import ALIKE, SAME, Judge, Side
from tdbg.analysis.diff.alignment import Alignment
from tdbg.analysis.diff.flow import Flow
from tdbg.analysis.diff.results import Results
from tdbg.analysis.diff.walk import Fork
from tdbg.model import exchange
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Stage


class Slip(NamedTuple):
    fork: Fork
    phase: str
    message: str


def find(fork: Fork, judge: Judge, alignment: Alignment, names: dict[str, str]) -> Slip | None:
    """For a fork in the code or the backward pass. `names` gives A's name for each of B's."""
    a, b = judge.a, judge.b
    losses = list(zip(a.flow.losses, b.flow.losses, strict=False))
    if _is_in_backward(fork):  # A later loss, as of a GAN's generator, may differ because of it.
        losses[1:] = [(x, y) for x, y in losses[1:] if y.node.ref < fork.b.ref]
    if not losses or any(judge(x, y) not in (SAME, ALIKE) for x, y in losses):
        return None
    in_b = {old: new for new, old in names.items()}
    for view in (_View(a, b, in_b, False), _View(b, a, names, True)):
        if fork.shape == "op":  # A backward op may be told which gradients are wanted.
            found = _lone_gradient(view, alignment)
        else:
            found = (
                _lone_update(view)
                or _lone_gradient(view, alignment)
                or _left_alone(view, fork)
                or _lone_collective(view, fork)
                or _uncleared(view, fork)
                or _cut(view, fork, alignment)
            )
        if found is not None:
            return found
    return None


def only_buffers(judge: Judge, results: Results) -> str:
    """A sentence to append, if the step's losses and weights agree."""
    flow = judge.b.flow
    names = {
        tensor: name
        for name, named in flow.named.items()
        if name not in flow.trained and name.rpartition(".")[0] not in flow.trained
        for tensor in (named, flow.last_writes.get(name))
    }
    changed = []
    for x, y in results.pairs if flow.trained else ():
        if judge(x, y) not in (SAME, ALIKE):
            if y not in names:
                return ""
            changed.append(names[y])
    return f" In this step that changes only {wording.listing(changed, 2)}." * bool(changed)


class _View(NamedTuple):
    """From the run that does something. `names` gives the other's name for each of its own."""

    own: Side
    other: Side
    names: dict[str, str]
    is_b: bool

    @property
    def letters(self) -> str:
        return "BA" if self.is_b else "AB"

    def fork(self, own: Node, other: Node, mine: Tensor, theirs: Tensor) -> Fork:
        if self.is_b:
            return Fork("added", other, own, theirs, mine)
        return Fork("removed", own, other, mine, theirs)

    def moved(self, fork: Fork, own: Node, other: Node) -> Fork:
        """The same tensors, at other nodes."""
        return self.fork(own, other, *((fork.y, fork.x) if self.is_b else (fork.x, fork.y)))


def _lone_update(view: _View) -> Slip | None:
    """A step ends with an update, so one that is skipped leaves two turns of the loop in a step."""
    own, other = view.own.flow, view.other.flow
    count, total = len(own.losses), len(other.losses)
    name = next((n for n in own.trained if n in own.last_writes and n in view.names), None)
    if name is None or total <= count:
        return None
    if other.losses[count].node.location != other.losses[0].node.location:
        return None
    write, old = own.last_writes[name], other.named[view.names[name]]
    late = other.last_writes.get(view.names[name])
    message = (
        "{0} updates the weights here, and {1} goes on to its next backward pass without that. "
        "The backward passes in this step are {2} in {0} and {3} in {1}."
    ).format(*view.letters, count, total)
    place = late.node if late else other.backward_call or other.losses[0].node
    return Slip(view.fork(write.node, place, write, old), "optimizer", message)


def _lone_gradient(view: _View, alignment: Alignment) -> Slip | None:
    own, other = view.own.flow, view.other.flow
    lone = [n for n in own.trained if n in view.names and view.names[n] not in other.trained]
    if not lone or not other.trained or len(own.losses) != len(other.losses):
        return None
    if _backward_ops(own) == _backward_ops(other):
        return None  # Both compute them, and only those that an optimizer holds have names.
    twins = alignment.of_b if view.is_b else alignment.of_a
    for node in own.ancestors(own.named[f"{name}.grad"] for name in lone):
        is_lone = node not in twins and not alignment.is_looked_through(node)
        if is_lone and node.forward is not None and (twin := twins.get(node.forward)):
            message = (
                "Only {0} has a gradient for {2}. In {1} none flows back from here, as with "
                "a detached value or a frozen weight."
            ).format(*view.letters, wording.listing(lone, 4))
            weights = own.named[lone[0]], other.named[view.names[lone[0]]]
            return Slip(view.fork(node, twin, *weights), "backward", message)
    return None


def _left_alone(view: _View, fork: Fork) -> Slip | None:
    own, other = view.own.flow, view.other.flow
    idle = {
        view.names[name]: write
        for name in own.trained
        if (write := own.last_writes.get(name)) and write.node.stage is Stage.OPTIMIZER
        if name in view.names and view.names[name] not in other.last_writes
    }
    old = fork.x if view.is_b else fork.y
    if old.own_name not in idle or other.backward_call is None:
        return None
    message = (
        "Only {0} updates {2}, as when {1} clears the gradients before its update, or its "
        "optimizer lacks a weight."
    ).format(*view.letters, wording.listing(list(idle), 4))
    return Slip(
        view.moved(fork, idle[old.own_name].node, other.backward_call), "optimizer", message
    )


def _lone_collective(view: _View, fork: Fork) -> Slip | None:
    """As where one run calls the module inside DDP's wrapper, or stays in `no_sync`."""
    own, other = view.own.flow, view.other.flow

    def sums(flow: Flow) -> list[Node]:
        found = {node for node in flow.collectives if node.kwargs[exchange.KIND] in exchange.SUMS}
        gradients = (flow.named[f"{name}.grad"] for name in flow.trained)
        return [node for node in flow.ancestors(gradients) if node in found] if found else []

    if not _is_in_backward(fork) or other.backward_call is None:
        return None
    if not (lone := sums(own)) or sums(other):
        return None
    kind = lone[0].kwargs[exchange.KIND]
    message = f"Only {view.letters[0]} combines its gradients with those of other ranks, by {kind}."
    return Slip(view.moved(fork, lone[0], other.backward_call), "backward", message)


def _uncleared(view: _View, fork: Fork) -> Slip | None:
    node = fork.b if view.is_b else fork.a
    if fork.shape != ("added" if view.is_b else "removed") or node.stage is not Stage.BACKWARD:
        return None
    old = {t.buffer for t in node.inputs if t.node.kind is Kind.LEAF}
    kept = old & {tensor.buffer for tensor in node.outputs}
    for name, tensor in node.block.named.items():
        if name.endswith(".grad") and tensor.buffer in kept:
            message = (
                "{0} adds to the {2} that an earlier step left, and {1} starts afresh. "
                "So {0} does not clear its gradients."
            ).format(*view.letters, name)
            call = view.other.flow.backward_call or (fork.a if view.is_b else fork.b)
            fork = fork._replace(a=call) if view.is_b else fork._replace(b=call)
            return Slip(fork, "backward", message)
    return None


def _cut(view: _View, fork: Fork, alignment: Alignment) -> Slip | None:
    """A value that only the other run detaches, where its weights have other paths to the loss."""
    if not _is_in_backward(fork):
        return None
    own = view.own.flow
    twins = alignment.of_b if view.is_b else alignment.of_a
    tracked, found = {own.named[name] for name in own.trained}, None
    for node in own.ancestors(own.losses):
        if node.meaning == "detach" or tracked.isdisjoint(node.inputs):
            continue
        tracked.update(node.outputs)
        theirs = twins[node].inputs if node in twins and node.stage is Stage.FORWARD else ()
        for mine, other in zip(node.inputs, theirs, strict=False):
            if mine in tracked and (cut := _detach_behind(other, alignment)):
                found = node, cut, mine  # The last is the first that the backward pass meets.
    if found is None:
        return None
    node, cut, mine = found
    message = "{1} detaches {2} here, so a gradient flows back this way only in {0}.".format(
        *view.letters, cut.inputs[0].name
    )
    return Slip(view.moved(fork, node, cut), "backward", message)


def _backward_ops(flow: Flow) -> int:
    return sum(node.stage is Stage.BACKWARD and bool(node.inputs) for node in flow.nodes)


def _is_in_backward(fork: Fork) -> bool:
    return Stage.BACKWARD in (fork.a.stage, fork.b.stage)


def _detach_behind(tensor: Tensor, alignment: Alignment) -> Node | None:
    while alignment.is_looked_through(node := tensor.node) and node.inputs:
        if node.meaning == "detach":
            return node
        tensor = node.inputs[0]
    return None
