"""Weights that get a gradient, and stay as they are."""

from __future__ import annotations

import collections
import math

from tdbg.analysis.findings import phrases
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.pulse import Update
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import NEGLIGIBLE_RATE, Record, Records, first_step_of, holder_of
from tdbg.analysis.wording import figure, place
from tdbg.model.conduct import Holder
from tdbg.model.op import Trait
from tdbg.model.summary import Summary

_LEAST_DRIFT = 1e-6  # of a weight's statistics in a step, as a share of its size
_MOST_OF_A_GROUP = 0.5
_FEWEST_UPDATES = 5
_FEWEST_IDLE_STEPS = 20
_DECAYED = 0.1  # the rate, as a share of the one that its schedule began with
_CONVERGED = 0.01  # the gradient's norm, as a share of its peak
_SAY_IT_IS_FROZEN = (
    "If they are meant to stay fixed, requires_grad_(False) says so, and saves time."
)


class InNoOptimizer(Rule):
    kind = "weight_not_changed"

    def check(self, look: Look) -> None:
        idle = {
            name: record
            for name, record in self.run.by_holder()[None].items()
            if record.last_gradient_in == record.counted_in
            and record.changed_in is None
            and look.has_lasted(record.first_gradient_in or 0)
        }
        for key, found in list(self.found.items()):
            if not found.reach <= idle.keys():
                self.withdraw(look, key)
        holders = (record.weight.holder for record in self.run.weights.values())
        holder = next((each for each in holders if each and each.key in self.run.courses), None)
        if not idle or holder is None:
            return
        meant = _meant_to_be_held(look, idle)
        for is_warning in (True, False):
            records = {name: r for name, r in idle.items() if (name in meant) == is_warning}
            known = self.found[is_warning].reach if self.is_open(is_warning) else set()
            if not records.keys() <= known:
                self._report(look, records, holder, is_warning=is_warning)

    def _report(self, look: Look, records: Records, holder: Holder, *, is_warning: bool) -> None:
        names, since = list(records), min(r.first_gradient_in or 0 for r in records.values())
        made, built = phrases.made_at(self.run, names[0]), phrases.line_of(holder.made_at)
        advice = "Give them to the optimizer. Layers in a plain list need an nn.ModuleList."
        is_beside = made and built and (made.file, made.function) == (built.file, built.function)
        if made and built and is_beside and made.line > built.line:
            advice = (
                f"They are made at {place(made)}, after the optimizer. Make the optimizer last."
            )
        self.report(
            look,
            is_warning,
            f"No optimizer holds {phrases.weights(names, self.run.weights)}. Backward gave them "
            f"gradients in {phrases.steps(since, look.step)}, and they never changed.",
            f"{advice} {_SAY_IT_IS_FROZEN}",
            tensors=names,
            clues=[(built, "does not hold them"), (made, f"{names[0]} is made here")],
            since=since,
            is_warning=is_warning,
            reach=names,
        )


class MadeInEachStep(Rule):
    kind = "weight_not_changed"

    def check(self, look: Look) -> None:
        applied = {name for update in look.pulse.updates for name in update.gradients}
        for name, tensor in look.block.named.items() if applied and look.step else ():
            node = tensor.node
            is_new = node.site.traits & Trait.RANDOM and node in look.leading_to_loss
            if is_new and name not in applied and name.endswith("weight"):
                since = self.persists(look, node.location)
                if since is not None and not self.is_open(node.location):
                    self.report(
                        look,
                        node.location,
                        f"The layer at {place(node.location)} is made anew in each step, so its "
                        "weights are always random, and no optimizer holds them.",
                        "Make it once, in __init__.",
                        tensors=[name],
                        clues=[(node.location, "a new layer each time")],
                        since=since,
                    )


class UpdateTooSmall(Rule):
    kind = "weight_not_changed"

    def check(self, look: Look) -> None:
        for key, records in self.run.by_holder().items():
            updates, count = self.run.applied(key), max(look.patience, _FEWEST_UPDATES)
            read_in = max(record.read_in for record in records.values())
            # A model that takes part only in some steps may not have been seen since its updates.
            if len(updates) < count or read_in <= updates[1 - count].step:
                continue
            stuck = _stuck(look, records, updates[-count:])
            if not stuck:
                self.withdraw(look, key)
            elif not (self.is_open(key) or self._is_at_an_end_of_its_schedule(updates, stuck)):
                self._report(look, stuck, updates[-1])

    def _is_at_an_end_of_its_schedule(self, updates: list[Update], stuck: Records) -> bool:
        before, now, holder = updates[0].rate or 0, updates[-1].rate or 0, holder_of(stuck)
        full_rate = (holder and holder.full_rate) or math.inf
        has_decayed = now < before < min(NEGLIGIBLE_RATE, _DECAYED * full_rate)
        return now > before or (has_decayed and self.run.is_resumed)

    def _report(self, look: Look, stuck: Records, update: Update) -> None:
        name = max(stuck, key=lambda name: _elements({name: stuck[name]}))
        summary, holder, tensor = stuck[name].summary, holder_of(stuck), look.block.named.get(name)
        assert summary is not None
        rate, since = holder and holder.rate, first_step_of(stuck)
        if rate == 0:
            advice = "Check where the rate is set. A warm-up from 0 needs its scheduler's step()."
        elif tensor and tensor.layout.dtype in ("float16", "bfloat16"):
            advice = f"Such an update is lost in rounding to {tensor.layout.dtype}. Keep the "
            advice += "weights in float32, and use autocast."
        elif _should_move(name, stuck[name], update):
            advice = "That should move it, so look for code that restores the weights."
        else:
            advice = "Raise the learning rate, or find out why the gradient is so small."
        how = "all but unchanged" if any(map(self.run.has_changed, stuck)) else "unchanged"
        self.report(
            look,
            update.holder,
            f"The updates of {phrases.steps(since, look.step)} left "
            f"{phrases.weights(list(stuck), self.run.weights)} {how}. The mean size of {name} is "
            f"{figure(summary.mean_abs)}, and of its gradient {figure(update.size(name) or 0)}"
            + ("." if rate is None else f", at a learning rate of {figure(rate)}."),
            advice,
            tensors=list(dict.fromkeys([name, *stuck])),
            clues=phrases.update_clues(self.run, update, "this update is too small to count"),
            since=since,
            reach=stuck,
        )


class RateCollapsed(Rule):
    """A schedule may end at a rate of 0, but not spend a third of the run there."""

    kind = "weight_not_changed"

    def check(self, look: Look) -> None:
        for update in look.pulse.updates:
            key, rate, course = update.holder, update.rate, self.run.courses[update.holder]
            since = course.had_rate_in + 1
            is_long = look.step - course.had_rate_in >= max(_FEWEST_IDLE_STEPS, look.step / 3)
            has_converged = update.norm < _CONVERGED * course.peak_norm
            if rate is None or not is_long or has_converged:
                self.withdraw(look, key)
            elif update.gradients and not self.is_open(key):
                self.report(
                    look,
                    key,
                    "The weights hardly change any more. The learning rate fell from "
                    f"{figure(course.peak_rate)} to {figure(rate)}, and has been below "
                    f"{figure(course.collapsed_rate)} in {phrases.steps(since, look.step)}.",
                    "Check the schedule's length, and whether a scheduler that counts epochs is "
                    "stepped after each batch.",
                    tensors=list(update.gradients),
                    clues=[(phrases.line_of(update.stack), f"steps at a rate of {figure(rate)}")],
                    since=since,
                    is_warning=not _is_frozen_by_its_rate(look, update),
                    reach=update.gradients,
                )


def _is_frozen_by_its_rate(look: Look, update: Update) -> bool:
    """While another optimizer goes on with the same loss."""
    goes_on = any(look.run.courses[u.holder].had_rate_in == look.step for u in look.pulse.updates)
    return update.rate == 0 and goes_on and len(look.conduct.backward_calls) == 1


def _meant_to_be_held(look: Look, idle: Records) -> set[str]:
    """A loaded backbone, or a loaded model of its own, is a fixed one that nobody froze."""
    run = look.run
    held = [t for t, name in look.weights.items() if run.weights[name].weight.holder]
    fed = look.fed_by(held)
    after_held = {
        n for node in look.forward if node.outputs[0] in fed for n in look.weights_of(node)
    }
    if not after_held:  # The optimizer has another model's weights.
        return set(idle)
    models = {record.weight.model for record in run.weights.values() if record.weight.holder}
    return {
        name
        for name, record in idle.items()
        if not run.is_set_aside(name)
        and (
            not record.weight.is_loaded
            or (record.weight.model in models and (name in after_held or record.began_frozen))
        )
    }


def _stuck(look: Look, records: Records, updates: list[Update]) -> Records:
    """Most of a group with one rate, or else the matrices that ought to have moved."""
    groups: dict[float | None, Records] = collections.defaultdict(dict)
    update, pushed = updates[-1], set.intersection(*(each.nonzero for each in updates))
    for name, record in records.items():
        if name in pushed and update.size(name):
            groups[record.weight.holder and record.weight.holder.rate][name] = record
    if len(groups) > 1:
        groups.pop(0, None)  # That is one way to freeze a part.
    found: Records = {}
    for rate, group in groups.items():
        still = {name: r for name, r in group.items() if _is_still(r, update.gradients[name])}
        # With no optimizer, what does not move beside what does may be an input.
        least = _MOST_OF_A_GROUP if update.holder else 1
        if _elements(still) >= least * _elements(group):
            found |= still
        elif rate is not None:
            found |= {
                name: record
                for name, record in still.items()
                if record.changed_in is None
                and _should_move(name, record, update)
                and name in look.block.named
                and look.block.named[name].layout.dtype == "float32"
                and len(look.block.named[name].layout.shape) > 1
            }
    return found


def _should_move(name: str, record: Record, update: Update) -> bool:
    rate = record.weight.holder and record.weight.holder.rate
    step = (rate or 0) * (update.size(name) or 0)
    return record.summary is not None and step > 100 * _LEAST_DRIFT * record.summary.mean_abs


def _is_still(record: Record, gradient: Summary | None) -> bool:
    """Since it was first seen, which a model that has converged is not."""
    a, b, steps = record.first, record.summary, record.read_in - record.first_read_in
    if a is None or b is None or steps < 2:
        return False
    # Each extreme follows one element, and the means follow all of them.
    changes = a.min - b.min, a.max - b.max, a.mean - b.mean, a.mean_abs - b.mean_abs
    least = _LEAST_DRIFT * min(steps, 10) * a.mean_abs
    if gradient is not None and gradient.zero > gradient.count / 2:
        # In a table whose rows are seldom used, only the means follow a random walk of a few.
        least *= math.sqrt(gradient.count - gradient.zero) / gradient.count
    return max(map(abs, changes)) <= least


def _elements(records: Records) -> int:
    return sum(record.summary.count for record in records.values() if record.summary)
