"""Weights that get a gradient, and stay as they are."""

from __future__ import annotations

import collections
import math

from tdbg.analysis.findings import phrases
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.pulse import Pulse, Update
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import NEGLIGIBLE_RATE, Record, Run
from tdbg.analysis.wording import figure, place
from tdbg.model.conduct import Holder
from tdbg.model.graph import Node
from tdbg.model.location import Stack
from tdbg.model.op import Stage, Trait
from tdbg.model.summary import Summary

Records = dict[str, Record]

_LEAST_DRIFT = 1e-6  # of a weight's statistics in a step, as a share of its size
_MOST_OF_A_GROUP = 0.5
_FEWEST_UPDATES = 5
_FEWEST_PASSES = 4
_FEWEST_IDLE_STEPS = 20
_LONGER_THAN_ACCUMULATION = 4  # times
_CONVERGED = 0.01  # the gradient's norm, as a share of its peak
_SAY_IT_IS_FROZEN = (
    "If they are meant to stay fixed, requires_grad_(False) says so, and saves time."
)


def _by_holder(look: Look) -> dict[int | None, Records]:
    found: dict[int | None, Records] = collections.defaultdict(dict)
    for name, record in look.run.weights.items():
        if record.weight.is_trainable and record.first is not None:
            found[record.weight.holder and record.weight.holder.key][name] = record
    return found


def _holder(records: Records) -> Holder | None:
    return next(iter(records.values())).weight.holder


def _first_step(records: Records) -> int:
    return min(record.first_step for record in records.values())


class InNoOptimizer(Rule):
    kind = "weight_not_changed"

    def check(self, look: Look) -> None:
        idle = {
            name: record
            for name, record in _by_holder(look)[None].items()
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


class NeverUpdated(Rule):
    """Only the end of the run tells this from a long accumulation."""

    kind = "weight_not_changed"
    sees_light = True

    def check(self, look: Look) -> None:
        if not look.is_last or self.run.backward_passes < _FEWEST_PASSES:
            return
        for key, held in _by_holder(look).items():
            records = {name: r for name, r in held.items() if r.last_gradient_in is not None}
            if not records or key in self.run.courses or any(map(self.run.has_changed, records)):
                continue
            who = phrases.weights(list(records), self.run.weights)
            passes = f"though backward was called {self.run.backward_passes:,} times"
            if holder := _holder(records):
                message = f"{holder.name} never stepped, so {who} never changed, {passes}."
                advice = "Call its step() after backward(). Check any condition around that call."
                clue = phrases.line_of(holder.made_at), "its step() is never called"
            elif node := _update_out_of_place(look, records):
                message = f"The update at {place(node.location)} makes a new tensor, so {who} "
                message += f"never changed, {passes}."
                advice = "Write the weight in place, as in `p -= rate * p.grad` under no_grad()."
                clue = node.location, "this result never reaches the weight"
            else:
                continue
            backward = map(phrases.line_of, look.conduct.backward_calls[-1:])
            self.report(
                look,
                key,
                message,
                advice,
                tensors=list(records),
                clues=[clue, *((frame, "the gradients are made here") for frame in backward)],
                since=_first_step(records),
                reach=records,
            )


class NoLongerUpdated(Rule):
    """Backward passes at other lines may follow training, as for a saliency map."""

    kind = "weight_not_changed"
    sees_light = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._calls: list[Stack] = []  # of backward, before the last update
        self._passes = self._most_passes = 0  # since the last update, and between any two

    def glance(self, pulse: Pulse) -> bool:
        calls = pulse.conduct.backward_calls
        if pulse.updates:
            self._most_passes = max(self._most_passes, self._passes + len(calls))
            self._calls, self._passes = calls[-1:] or self._calls, 0
        else:
            self._passes += sum(call in self._calls or not self._calls for call in calls)
        return False

    def check(self, look: Look) -> None:
        if not look.is_last or len(self.run.updates) < _FEWEST_UPDATES:
            return  # The first update may come early, as with `if batch % 64 == 0`.
        update = self.run.updates[-1]
        least = max(_FEWEST_IDLE_STEPS, _LONGER_THAN_ACCUMULATION * self._most_passes)
        if update.holder and update.gradients and self._passes >= least:
            names = list(update.gradients)
            self.report(
                look,
                update.holder,
                f"The last update of {phrases.weights(names, self.run.weights)} was in step "
                f"{update.step}, though backward was called {self._passes:,} more times.",
                "Check any condition around the call of step().",
                tensors=names,
                clues=[
                    (phrases.line_of(update.stack), "no longer reached"),
                    *((phrases.line_of(call), "this goes on") for call in self._calls),
                ],
                since=update.step + 1,
                reach=names,
            )


class UpdateTooSmall(Rule):
    kind = "weight_not_changed"

    def check(self, look: Look) -> None:
        for key, records in _by_holder(look).items():
            updates, count = self.run.applied(key), max(look.patience, _FEWEST_UPDATES)
            read_in = max(record.read_in for record in records.values())
            # A model that takes part only in some steps may not have been seen since its updates.
            if len(updates) < count or read_in <= updates[1 - count].step:
                continue
            stuck = _stuck(look, records, updates[-count:])
            if not stuck:
                self.withdraw(look, key)
            elif not (self.is_open(key) or self._is_at_an_end_of_its_schedule(updates)):
                self._report(look, stuck, updates[-1])

    def _is_at_an_end_of_its_schedule(self, updates: list[Update]) -> bool:
        before, now = updates[0].rate or 0, updates[-1].rate or 0
        return now > before or (now < before < NEGLIGIBLE_RATE and self.run.is_resumed)

    def _report(self, look: Look, stuck: Records, update: Update) -> None:
        name = max(stuck, key=lambda name: _elements({name: stuck[name]}))
        summary, holder, tensor = stuck[name].summary, _holder(stuck), look.block.named.get(name)
        assert summary is not None
        rate, since = holder and holder.rate, _first_step(stuck)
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
                    reach=update.gradients,
                )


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
        and (not record.weight.is_loaded or (name in after_held and record.weight.model in models))
    }


def _update_out_of_place(look: Look, records: Records) -> Node | None:
    """An op after backward that gives a weight's shape from the weight and from its gradient."""
    from_gradients = set(look.descendants(look.gradients))
    for node in look.block.nodes:
        if (
            node.stage is Stage.OPTIMIZER
            and node.meaning in ("sub", "add")
            and len(node.inputs) == 2
        ):
            is_of_weight = look.weights.get(look.source(node.inputs[0])) in records
            if is_of_weight and node.inputs[1] in from_gradients:
                return node
    return None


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
