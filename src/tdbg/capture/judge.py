"""Decides which non-finite values are harm."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tdbg.capture import raised
from tdbg.capture.log import OpLog, Value, is_summarised
from tdbg.capture.results import Results
from tdbg.model import families
from tdbg.model.dtypes import INEXACT
from tdbg.model.graph import Ref
from tdbg.model.location import Stack
from tdbg.model.op import Kind, Stage
from tdbg.model.outcome import Concern, HarmKind

_WORKING = (Kind.COMPUTE, Kind.OPAQUE)
_MOST_LOSSES = 256
_MOST_NAMES = 100_000

# A weight, a buffer or a piece of optimizer state, with its name, as it is now.
Watched = tuple[HarmKind, str, Value]


class Hit(NamedTuple):
    kind: HarmKind
    name: str
    tensor: Ref
    stack: Stack = ()


class Loss(NamedTuple):
    """A tensor that backward was called on, and the nodes of that pass."""

    value: Value
    serial: int
    stack: Stack
    backward: range
    is_sure: bool  # Gradients that are asked for by value may be for anything.

    @property
    def is_bad(self) -> bool:
        # A pass can also start from an activation, with its gradient given.
        is_mask = self.value.deliberate and self.value.layout.count > 1
        return self.value.is_nonfinite and not is_mask

    @property
    def hit(self) -> Hit:
        return Hit("loss", "", Ref(self.serial, self.value.position), self.stack)


class Judge:
    def __init__(self) -> None:
        self.losses: list[Loss] = []  # not yet judged
        self.evaluated: list[Value] = []  # outputs of the model, in evaluation during training
        self._first_seen: dict[str, Value] = {}

    def see(self, state: Iterable[Watched]) -> None:
        """Note how tensors were at first: what was never finite cannot turn non-finite."""
        seen = self._first_seen
        for _, name, value in state:
            known = seen.get(name)
            if known is None or value.deliberate:
                seen[name] = value

    def shed_losses(self) -> None:
        """A step may never end, as beside an optimizer that is not used. Needs their summaries."""
        old, recent = self.losses[:-_MOST_LOSSES], self.losses[-_MOST_LOSSES:]
        self.losses = [loss for loss in old if loss.is_bad][:_MOST_LOSSES] + recent

    def shed_names(self, log: OpLog) -> None:
        """A program may name a weight or a buffer after each step."""
        if len(self._first_seen) > _MOST_NAMES + len(log.named):
            self.forget(self._first_seen.keys() - log.named.keys())

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._first_seen.pop(name, None)

    def damaged(self, log: OpLog, state: Sequence[Watched]) -> list[Hit]:
        """The tensors that have turned non-finite, the earliest first."""
        found = [item for item in state if item[2].is_suspect and self._got_worse(*item)]
        found.sort(key=lambda item: (item[2].birth or log.ref(item[2]), item[2].position))
        found = found or _spoiled_shadows(log, state)
        return [Hit(kind, name, log.ref(value)) for kind, name, value in found]

    def applied_loss(self, log: OpLog, gradients: Mapping[str, Value]) -> Hit | None:
        """A non-finite loss whose gradients are among these, so were not thrown away."""
        self.losses = [loss for loss in self.losses if loss.is_bad]
        if not self.losses:
            return None
        # A view that one pass took of a weight may serve the next, and carries no gradient.
        ancestors = {
            node for node in log.ancestors(gradients.values()) if log.sites[node].kind in _WORKING
        }
        is_unknown = not all(map(is_summarised, gradients.values()))
        for loss in self.losses:
            is_assumed = loss.is_sure and (is_unknown or loss.serial != log.serial)
            if is_assumed or not ancestors.isdisjoint(loss.backward):
                return loss.hit
        return None

    @staticmethod
    def applied_gradient(log: OpLog, gradients: Mapping[str, Value]) -> Hit | None:
        bad = [(value.position, name) for name, value in gradients.items() if value.is_nonfinite]
        return Hit("gradient", min(bad)[1], Ref(log.serial, min(bad)[0])) if bad else None

    @staticmethod
    def bad_output(log: OpLog, outputs: Sequence[Value]) -> Hit | None:
        bad = next(Results(log).spoiled(outputs), None) if log.suspects else None
        return None if bad is None else Hit("output", "", log.ref(bad))

    @staticmethod
    def bad_last_result(log: OpLog) -> Hit | None:
        """For a program with no model, whose output is taken to be what it computed last."""
        numbers = (v for v in reversed(log.values) if v.layout.dtype in INEXACT and v.ready)
        last = next(numbers, None)
        return Judge.bad_output(log, [last]) if last is not None and last.summary.nan else None

    def concerns(self, log: OpLog, losses: list[Loss], evaluated: list[Value]) -> list[Concern]:
        """What a block that ended without harm leaves to be said."""
        found = []
        unapplied = next((loss.hit.tensor for loss in losses if loss.is_sure and loss.is_bad), None)
        if unapplied is None and log.suspects and (value := raised.skipped_loss(log)):
            unapplied = log.ref(value)
        if unapplied is not None:
            found.append(Concern("skipped_batch", unapplied))
        if log.suspects and evaluated and (value := _unhandled_nan(log, evaluated)):
            found.append(Concern("nonfinite_evaluation", log.ref(value)))
        return found

    def _got_worse(self, kind: HarmKind, name: str, value: Value) -> bool:
        if (known := self._first_seen.get(name)) is None:
            return kind == "state"  # which an optimizer has just made
        before, now = known.summary, value.summary
        return now.nan > before.nan or now.inf > before.inf


def _unhandled_nan(log: OpLog, outputs: list[Value]) -> Value | None:
    """A NaN in the model's output or in an evaluation's score, which nothing expects."""
    results = Results(log)
    for value in results.spoiled(outputs):
        is_score = families.is_loss(log.sites[value.node].meaning) or results.is_read_back(value)
        is_passed_on = any(output.birth == value.birth for output in outputs)
        if value.summary.nan and (is_score or is_passed_on):
            return value
    return None


def _spoiled_shadows(log: OpLog, state: Sequence[Watched]) -> list[Watched]:
    """Lasting tensors of a weight's shape that an update spoiled: an average, or a moment."""
    names = {v.layout.shape: name for _, name, v in reversed(state) if len(v.layout.shape) > 1}
    gradients = {v.buffer for v in log.suspects if log.stages[v.node] == Stage.BACKWARD}
    found: list[Watched] = []
    for value in log.suspects if log.first_backward is not None else ():
        memory = log.memories[value.buffer]
        was_finite = memory.taint and all(w.serial == log.serial for w in memory.taint.writes)
        if (
            value.layout.shape in names
            and value.node > (log.first_backward or 0)
            and value.buffer not in gradients
            and memory.last_written is not None
            and memory.value_in(value.layout) is value
            and was_finite
        ):
            found.append(("state", f"a tensor kept beside {names[value.layout.shape]}", value))
    return found
