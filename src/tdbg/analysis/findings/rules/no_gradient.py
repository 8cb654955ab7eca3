"""Weights that the forward pass uses, and whose path to the loss autograd does not follow."""

from __future__ import annotations

import collections

from tdbg.analysis import wording
from tdbg.analysis.findings import cuts, phrases
from tdbg.analysis.findings.cuts import Cut
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.pulse import Pulse
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import Record, Run

# For each way to cut a gradient: what the op did, its label in the source, and what to do.
_CUTS = {
    "detached": (
        "the result is detached at {place}, on its way to the loss",
        "the gradient stops here",
        "Remove the detach() or .data there. If they are frozen on purpose, say so with "
        "requires_grad_(False).",
    ),
    "no_derivative": (
        "the result reaches the loss only through {op} at {place}, which has no derivative",
        "{op} has no derivative",
        "Compute the loss from the scores and not from the choice, or add a straight-through "
        "path: `soft + (hard - soft).detach()`.",
    ),
    "sampled": (
        "the result reaches the loss only through the sample() at {place}, which has no derivative",
        "a sample has no derivative",
        "Draw it with rsample(), or add a term with its log_prob() to the loss.",
    ),
    "no_grad": (
        "the result passes through {op} at {place}, which runs with gradients turned off",
        "autograd is off here",
        "Move that op out of torch.no_grad().",
    ),
    "frozen": (
        "autograd is off for the call at {place}",
        "autograd is off here",
        "Move the call out of torch.no_grad(). If they are frozen on purpose, say so with "
        "requires_grad_(False).",
    ),
    "left": (
        "the result leaves autograd at {place}, for a Python number, NumPy or a new tensor",
        "the value leaves autograd here",
        "Keep it a tensor all the way to the loss, with no item(), numpy() or torch.tensor().",
    ),
    "dropped": (
        "the result of {op} at {place} is never used",
        "this result is dropped",
        "Assign that result and pass it on: an op without a trailing underscore leaves its input "
        "as it was. Check too that the next line reads the right variable.",
    ),
    "unused": (
        "the result at {place} is part of no loss",
        "this leads to no loss",
        "That is fine for a head that is not being trained. Otherwise add its term to the loss.",
    ),
    "unused_loss": (
        "the loss at {place} is no part of the one on which backward is called",
        "this loss trains nothing",
        "Add it to the total, and check that no later line overwrites that.",
    ),
}
_CHECKPOINTED = (
    "A reentrant checkpoint needs an input that requires a gradient, so pass use_reentrant=False."
)


class GradientCut(Rule):
    """A part may be trained only now and then, so a gap must outlast those that have ended."""

    kind = "no_gradient"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # For each finding: a weight, the last step of its gradient, and its longest gap.
        self._gaps: dict[object, tuple[str, int, int]] = {}

    def glance(self, pulse: Pulse) -> bool:
        is_over = False
        for key, (name, last, longest) in self._gaps.items():
            if any(update.has_gradient(name) for update in pulse.updates):
                self._gaps[key] = name, pulse.step, max(longest, pulse.step - last)
                is_over |= self.is_open(key) and pulse.step - last > longest
        return is_over

    def check(self, look: Look) -> None:
        given = {name for update in look.recent_updates for name in update.gradients}
        self.withdraw_for(look, given)
        by_cause: dict[object, dict[str, Cut]] = collections.defaultdict(dict)
        for name in (name for name in look.meant_to_learn if name not in given):
            record, tensor = self.run.weights[name], look.block.named.get(name)
            if record.last_gradient_in != record.counted_in and tensor is not None:
                cut = cuts.find(look, tensor)
                if cut and given and _is_frozen_on_purpose(self.run, cut, record):
                    self.withdraw_for(look, {name})
                elif cut:
                    # Each layer under one no_grad() has a line of its own.
                    by_cause[cut.how, cut.how == "frozen" or cut.node.location][name] = cut
        for key, group in by_cause.items():
            _, last, longest = self._gaps.get(key, ("", -1, 0))
            cut = next(iter(group.values()))
            is_news = not self.is_open(key) or (look.is_last and cut.how == "unused_loss")
            if is_news and look.step - last > 2 * longest:
                self._report(look, key, list(group), cut, bool(given))

    def _report(self, look: Look, key: object, names: list[str], cut: Cut, has_any: bool) -> None:
        since = min(self.run.weights[name].first_step for name in names)
        if self.run.weights[names[0]].last_gradient_in is not None:
            since = max(self.run.history().series(f"{names[0]}.grad"), default=since - 1) + 1
        self._gaps.setdefault(key, (names[0], since - 1, 0))
        words = {"op": wording.op_name(cut.node.op), "place": wording.place(cut.node.location)}
        why, label, advice = (text.format(**words) for text in _CUTS[cut.how])
        self.report(
            look,
            key,
            f"The forward pass uses {phrases.weights(names, self.run.weights)}, but no gradient "
            f"came back in {phrases.steps(since, look.step)}: {why}.",
            _CHECKPOINTED if cuts.is_checkpointed(cut) else advice,
            tensors=names,
            clues=[(cut.node.location, label)],
            since=since,
            is_warning=not (has_any and _may_be_spare(look, cut, self.run.weights[names[0]])),
            reach=names,
        )


def _may_be_spare(look: Look, cut: Cut, record: Record) -> bool:
    """A loss may yet be switched on, and that of a trained head is worth logging by itself."""
    is_forgotten = look.is_last and record.is_as_initialised
    return cut.how == "unused" or (cut.how == "unused_loss" and not is_forgotten)


def _is_frozen_on_purpose(run: Run, cut: Cut, record: Record) -> bool:
    weight = record.weight
    if cuts.is_checkpointed(cut) or cut.how == "dropped":
        return False
    # An average of other weights changes with no gradient of its own.
    is_average = record.changed_in is not None and record.last_gradient_in is None
    if is_average or run.is_set_aside(weight.name):
        return True
    if cut.how == "frozen":
        return weight.holder is None or not record.is_as_initialised
    return weight.holder is None and not record.is_as_initialised
