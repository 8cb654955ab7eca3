"""Backward passes that no update follows."""

from __future__ import annotations

from tdbg.analysis.findings import backward_passes, phrases
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.pulse import Pulse, Update
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import Records, Run, first_step_of, holder_of
from tdbg.analysis.wording import place
from tdbg.model.graph import Node
from tdbg.model.location import Stack
from tdbg.model.op import Stage

_FEWEST_PASSES = 4
_FEWEST_UPDATES = 5
_FEWEST_IDLE_PASSES = 20
_LONGER_THAN_ACCUMULATION = 4  # times
_FEW_UPDATES = 2  # too few for a state to persist


class NeverUpdated(Rule):
    """Only the end of the run tells this from a long accumulation."""

    kind = "weight_not_changed"
    sees_light = True

    def check(self, look: Look) -> None:
        if not look.is_last or self.run.backward_passes < _FEWEST_PASSES:
            return
        for key, held in self.run.by_holder().items():
            records = {name: r for name, r in held.items() if r.last_gradient_in is not None}
            if not records or key in self.run.courses or any(map(self.run.has_changed, records)):
                continue
            who = phrases.weights(list(records), self.run.weights)
            passes = f"though backward was called {self.run.backward_passes:,} times"
            if holder := holder_of(records):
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
                since=first_step_of(records),
                reach=records,
            )


class NoLongerUpdated(Rule):
    """Backward passes may follow training, as for a saliency map or the Fisher information."""

    kind = "weight_not_changed"
    sees_light = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._calls: list[Stack] = []  # of backward, before the last update
        self._modes: set[bool] = set()  # of the models then
        self._passes = self._most_passes = 0  # since the last update, and between any two

    def glance(self, pulse: Pulse) -> bool:
        calls = pulse.conduct.backward_calls
        if pulse.updates:
            self._most_passes = max(self._most_passes, self._passes + len(calls))
            self._calls, self._modes = calls[-1:] or self._calls, _modes(pulse) or self._modes
            self._passes = 0
        else:
            self._passes += sum(call in self._calls or not self._calls for call in calls)
        return False

    def check(self, look: Look) -> None:
        least = max(_FEWEST_IDLE_PASSES, _LONGER_THAN_ACCUMULATION * self._most_passes)
        if not (look.is_last and self.run.updates and self._passes >= least):
            return
        update, fates = self.run.updates[-1], {each.fate for each in backward_passes.of(look)}
        if "read" in fates or not _modes(look.pulse) <= self._modes:
            return
        # The first update may come early, as with `if batch % 64 == 0`.
        is_period_known = len(self.run.updates) >= _FEWEST_UPDATES or self._most_passes > 1
        if update.holder and update.gradients and (is_period_known or fates == {"lost"}):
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


class PassesLost(Rule):
    """Only passes from one place are compared: a GAN rightly drops gradients from another."""

    kind = "weight_not_changed"

    def check(self, look: Look) -> None:
        updates = [update for update in look.pulse.updates if update.gradients]
        if not updates or self.found:
            return
        seeds = _lost_before_update(look)
        if not seeds:
            self.withdraw(look, "lost")
        elif (since := self.persists(look, "lost")) is not None:
            self._report(look, updates[-1], seeds, since)
        elif look.is_last and len(self.run.updates) <= _FEW_UPDATES < len(seeds):
            self._report(look, updates[-1], seeds, 0)

    def _report(self, look: Look, update: Update, seeds: list[Node], since: int) -> None:
        frame, names = phrases.line_of(update.stack), list(update.gradients)
        self.report(
            look,
            "lost",
            f"In step {look.step}, the gradients of {len(seeds):,} of the {len(seeds) + 1:,} "
            f"backward passes are cleared before the update at {place(frame)}, so only the last "
            "batch changes the weights.",
            "Call step() inside the loop, after each backward(). To accumulate gradients, call "
            "zero_grad() only after step().",
            tensors=names,
            clues=[(frame, "applies only the last"), (seeds[0].location, "the others are lost")],
            since=since,
            reach=names,
        )


def _modes(pulse: Pulse) -> set[bool]:
    return {call.is_in_evaluation_mode for call in pulse.conduct.passes if call.has_gradient}


def _lost_before_update(look: Look) -> list[Node]:
    """The seeds of those passes, if only the last from their place is used."""
    if len(look.conduct.backward_calls) < 2 or len(_modes(look.pulse)) > 1:
        return []
    passes = backward_passes.of(look)
    used = next((each for each in reversed(passes) if each.fate == "read"), None)
    if used is None:
        return []
    alike = [p for p in passes[: passes.index(used)] if p.seed.site == used.seed.site]
    is_lost = all(each.fate == "lost" and each.is_finite for each in alike)
    return [each.seed for each in alike if is_lost]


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
