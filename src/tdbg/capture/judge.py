"""Decides which non-finite values are harm."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tdbg.capture import raised
from tdbg.capture.log import OpLog, Value, is_summarised
from tdbg.model import families
from tdbg.model.graph import Ref
from tdbg.model.location import Stack
from tdbg.model.op import Stage
from tdbg.model.outcome import Concern, HarmKind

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
            if known is None or value.deliberate or (known.birth and not value.is_nonfinite):
                seen[name] = value

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._first_seen.pop(name, None)

    def damaged(self, log: OpLog, state: Iterable[Watched]) -> list[Hit]:
        """The tensors that have turned non-finite, the earliest first."""
        found = [item for item in state if item[2].is_suspect and self._got_worse(*item)]
        found.sort(key=lambda item: (item[2].birth or log.ref(item[2]), item[2].position))
        return [Hit(kind, name, log.ref(value)) for kind, name, value in found]

    def applied_loss(self, log: OpLog, gradients: Mapping[str, Value]) -> Hit | None:
        """A non-finite loss whose gradients are among these, so were not thrown away."""
        self.losses = [loss for loss in self.losses if loss.is_bad]
        if not self.losses:
            return None
        ancestors = set(log.ancestors(gradients.values()))
        is_unknown = not all(map(is_summarised, gradients.values()))
        for loss in self.losses:
            if is_unknown or loss.serial != log.serial or not ancestors.isdisjoint(loss.backward):
                return loss.hit
        return None

    @staticmethod
    def applied_gradient(log: OpLog, gradients: Mapping[str, Value]) -> Hit | None:
        bad = [(value.position, name) for name, value in gradients.items() if value.is_nonfinite]
        return Hit("gradient", min(bad)[1], Ref(log.serial, min(bad)[0])) if bad else None

    @staticmethod
    def bad_output(log: OpLog, outputs: Sequence[Value]) -> Hit | None:
        # A model may hand on a mask of -Inf, but a NaN in its output is never a result.
        bad = (v for v in outputs if v.is_suspect or (v is outputs[0] and v.summary.nan))
        return next((Hit("output", "", log.ref(value)) for value in bad), None)

    def concerns(
        self, log: OpLog, stages: list[int], losses: list[Loss], evaluated: list[Value]
    ) -> list[Concern]:
        """What a block that ended without harm leaves to be said."""
        found = []
        unapplied = next((loss.hit.tensor for loss in losses if loss.is_bad), None)
        if unapplied is None and log.has_suspects and (value := raised.skipped_loss(log)):
            unapplied = log.ref(value)
        if unapplied is not None:
            found.append(Concern("skipped_batch", unapplied))
        if log.has_suspects and evaluated and (value := _unhandled_nan(log, stages, evaluated)):
            found.append(Concern("nonfinite_evaluation", log.ref(value)))
        return found

    def _got_worse(self, kind: HarmKind, name: str, value: Value) -> bool:
        if (known := self._first_seen.get(name)) is None:
            return kind == "state"  # which an optimizer has just made
        before, now = known.summary, value.summary
        return now.nan > before.nan or now.inf > before.inf


def _unhandled_nan(log: OpLog, stages: list[int], outputs: list[Value]) -> Value | None:
    """A NaN in the model's output or in an evaluation's loss, which the program does not expect."""
    scores = [
        log.outputs_of(node)[0]
        for node, site in enumerate(log.sites)
        if stages[node] == Stage.OPTIMIZER and families.is_loss(site.op) and log.outputs_of(node)
    ]
    bad = [value for value in outputs + scores if value.is_suspect and value.summary.nan]
    if not bad:
        return None
    handlers = [node for node, site in enumerate(log.sites) if site.op in families.NAN_AWARE]
    handled = set(log.ancestors(value for node in handlers for value in log.inputs_of(node)))
    return next((value for value in bad if value.node not in handled), None)
