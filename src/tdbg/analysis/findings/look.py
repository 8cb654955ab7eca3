"""What rules see of a sampled block: its whole graph."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Set

from tdbg.analysis.findings.phrases import layer_of
from tdbg.analysis.findings.pulse import Pulse, Update
from tdbg.analysis.findings.run import Run
from tdbg.analysis.index import StepIndex
from tdbg.model import families
from tdbg.model.graph import Node, Step, Tensor
from tdbg.model.op import Site, Stage, Trait

# A state must last this many steps to be told of during the run, and this many at its end.
PATIENCE, PATIENCE_AT_END = 10, 3
_SAMPLERS = families.names("multinomial normal bernoulli")
_FAR = 32  # tensors
_CLASS_LOSSES = families.names("nll_loss_forward nll_loss2d_forward")
_NEARLY = 0.9


class Look:
    def __init__(
        self, run: Run, pulse: Pulse, step: Step, *, is_first_block: bool, is_last: bool
    ) -> None:
        self.run, self.pulse, self.is_last = run, pulse, is_last
        self.is_first_block = is_first_block  # of its step
        self.step, self.conduct, self.block = pulse.step, pulse.conduct, step.blocks[0]
        self.consumers = StepIndex(step).consumers
        self.patience = PATIENCE_AT_END if is_last else PATIENCE
        self.wants_another = False  # A rule sets it to see the next step too.

    @functools.cached_property
    def weights(self) -> dict[Tensor, str]:
        named = reversed(self.block.named.items())
        return {tensor: name for name, tensor in named if name in self.run.weights}

    @functools.cached_property
    def recent_updates(self) -> list[Update]:
        return [update for update in self.run.updates if update.step > self.step - PATIENCE]

    @functools.cached_property
    def meant_to_learn(self) -> list[str]:
        """The trainable weights whose optimizers have been stepping for long enough to judge."""
        updates, names = self.recent_updates, []
        if any(update.is_skipped for update in updates):
            return []
        holders = {update.holder for update in updates}
        for name, record in self.run.weights.items():
            weight, holder = record.weight, record.weight.holder
            is_updated = holder.key in holders and holder.rate != 0 if holder else holders == {None}
            if weight.is_trainable and is_updated and self.has_lasted(record.first_step):
                names.append(name)
        return names

    def has_lasted(self, since: int) -> bool:
        return self.step - since + 1 >= self.patience

    @functools.cached_property
    def leading_to_loss(self) -> set[Node]:
        return {tensor.node for tensor in self.ancestors(self.block.losses)}

    @functools.cached_property
    def forward(self) -> list[Node]:
        """The ops that computed the losses, in order."""
        needed = self.leading_to_loss
        return [n for n in self.block.nodes if n.stage is Stage.FORWARD and n in needed]

    @functools.cached_property
    def learned(self) -> set[Tensor]:
        """The tensors that a loss was computed from, and that depend on a trainable weight."""
        records = self.run.weights
        return self.fed_by(t for t, n in self.weights.items() if records[n].weight.is_trainable)

    @functools.cached_property
    def hidden(self) -> set[Node]:
        """The ops that lead to another layer, and so are no part of the output or the loss."""
        layers = (n for n in self.forward if self.weights_of(n) and not _scales_by_number(n))
        return {tensor.node for tensor in self.ancestors(t for n in layers for t in n.inputs)}

    @functools.cached_property
    def has_moving_target(self) -> bool:
        """Whether the loss may rise while all is well, as in a game or with sampled rewards."""
        run = self.run
        if len({update.holder for update in run.updates}) > 1:
            return True
        if not all(series.is_positive for series in run.losses.values()):
            return True
        for node in self.forward:
            if node.meaning in _SAMPLERS and not self.learned.isdisjoint(node.inputs):
                return True
            if (
                node not in self.hidden
                and not self.is_differentiable(node)
                and self.weights_of(node)
            ):
                return True  # A model gives the targets.
        return False

    def is_stalled(self, share: float) -> bool:
        """Whether the loss should be down to this share of its start, and is not."""
        return not (self.run.has_loss_fallen(share) or self.has_moving_target)

    @functools.cached_property
    def may_have_converged(self) -> bool:
        """Before this run, whose first losses then say nothing of how far it has come."""
        return self.run.is_resumed and not any(map(_is_as_bad_as_a_guess, self.forward))

    @functools.cached_property
    def gradients(self) -> set[Tensor]:
        """What backward computed from its seed, and not from saved tensors alone."""
        found: set[Tensor] = set()
        for node in self.block.nodes:
            if node.stage is Stage.BACKWARD and (
                self.is_seed(node) or not found.isdisjoint(node.inputs)
            ):
                found.update(node.outputs)
        return found

    def is_seed(self, node: Node) -> bool:
        """Whether a backward pass begins with it."""
        is_one = node.meaning == "ones_like" and node.forward is None
        return node.stage is Stage.BACKWARD and (is_one or node.position in self.conduct.seeds)

    def fed_by(self, tensors: Iterable[Tensor]) -> set[Tensor]:
        found = set(tensors)
        for node in self.forward:
            if _reads_any(node, found):
                found.update(node.outputs)
        return found

    def ancestors(self, tensors: Iterable[Tensor]) -> Iterator[Tensor]:
        """These and what they were computed from, the nearest first, as far as the weights."""
        return _walk(tensors, lambda tensor: () if tensor in self.weights else tensor.sources)

    def descendants(self, tensors: Iterable[Tensor]) -> Iterator[Tensor]:
        """These and what was computed from them outside the backward pass, the nearest first."""
        return _walk(
            tensors, lambda t: [o for n in self.users(t) for o in n.outputs if t in o.sources]
        )

    def users(self, tensor: Tensor) -> list[Node]:
        return [node for node in self.consumers(tensor) if node.phase != "backward"]

    def weights_of(self, node: Node) -> list[str]:
        """The weights that an op computes with."""
        sources = map(self.source, node.inputs) if not node.only_rearranges else ()
        return [self.weights[tensor] for tensor in sources if tensor in self.weights]

    def weights_before(self, tensor: Tensor) -> Iterator[str]:
        return (self.weights[each] for each in self.ancestors([tensor]) if each in self.weights)

    def layers_before(self, nodes: Iterable[Node]) -> dict[tuple[str, str], list[Node]]:
        """By the layer that feeds each, and by op. So the turns of a recurrence go together."""
        found = collections.defaultdict(list)
        known: dict[Tensor, str] = {}
        for node in nodes:
            given, output = node.inputs[0], node.outputs[0]
            is_known = output.summary and output.layout.count and not output.is_nonfinite
            if is_known and given in self.learned and self.source(given) not in self.weights:
                known[given] = self._nearest_weight(given, known)
                found[layer_of(known[given]), node.meaning].append(node)
        return dict(found)

    def _nearest_weight(self, tensor: Tensor, known: dict[Tensor, str]) -> str:
        """A far one is taken from an earlier answer, or a long loop would cost its square."""
        return next(
            self.weights.get(each) or known[each]
            for walked, each in enumerate(self.ancestors([tensor]))
            if each in self.weights or (walked > _FAR and each in known)
        )

    def source(self, tensor: Tensor, through: Set[str] = families.CASTS) -> Tensor:
        """What a tensor is a view of, or has been passed on from by these ops."""
        known, passed = self._sources.setdefault(frozenset(through), {}), []
        while tensor not in known and tensor not in self.weights and tensor.node.inputs:
            if not tensor.node.only_rearranges and tensor.node.meaning not in through:
                break
            passed.append(tensor)
            tensor = tensor.node.inputs[0]
        found = known.get(tensor, tensor)
        known.update(dict.fromkeys(passed, found))  # A loop can make a long chain of views.
        return found

    @functools.cached_property
    def _sources(self) -> dict[frozenset[str], dict[Tensor, Tensor]]:
        return {}

    def live_site(self, node: Node) -> Site:
        """The very object that capture has for the node's site."""
        return self.pulse.block.sites[node.position]

    def is_differentiable(self, node: Node) -> bool:
        return node.position in self.conduct.differentiable


def _is_as_bad_as_a_guess(node: Node) -> bool:
    """For the mean losses whose value for a constant prediction is known."""
    if node.meaning not in _CLASS_LOSSES and node.meaning != "mse_loss":
        return False
    if (
        dict(node.operands()).get("reduction", families.MEAN) != families.MEAN
        or len(node.inputs) < 2
    ):
        return False
    loss, shape, targets = node.outputs[0].summary, node.inputs[0].layout.shape, node.inputs[1]
    if loss is None or targets.summary is None or len(shape) < 1 + (node.meaning != "mse_loss"):
        return False
    guess = targets.summary.variance if node.meaning == "mse_loss" else math.log(shape[1] or 1)
    return loss.mean > _NEARLY * guess > 0


def _scales_by_number(node: Node) -> bool:
    """As a learnt temperature, or the learnt weight of a loss's term, does."""
    return node.meaning in ("mul", "div", "add") and any(t.layout.count == 1 for t in node.inputs)


def _reads_any(node: Node, tensors: set[Tensor]) -> bool:
    return not tensors.isdisjoint(node.inputs) and not node.site.traits & Trait.SHAPE_ONLY


def _walk(
    start: Iterable[Tensor], neighbours: Callable[[Tensor], Iterable[Tensor]]
) -> Iterator[Tensor]:
    waiting = collections.deque(dict.fromkeys(start))
    seen = set(waiting)
    while waiting:
        yield (tensor := waiting.popleft())
        for other in neighbours(tensor):
            if other not in seen:
                seen.add(other)
                waiting.append(other)
