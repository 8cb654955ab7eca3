"""Whether the harm is gone in a branch of its step, and where it is born if it is not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tdbg.analysis import updates
from tdbg.analysis.changing.branch import Branch
from tdbg.analysis.origins import origin
from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.replaying.variants import Variant
from tdbg.errors import ValueUnavailable
from tdbg.model.graph import Step, Tensor
from tdbg.model.op import Kind, Stage
from tdbg.model.outcome import Harmed, HarmKind
from tdbg.recording.part import Part

# The last three are for a step that did no harm. In "elsewhere", another step did.
Answer = Literal["gone", "remains", "moved", "unknown", "none", "new", "elsewhere"]


class Place(NamedTuple):
    """A tensor in which NaN or Inf does harm, as recorded and as it is in the branch.

    `allowed` counts the non-finite elements that it had before the step.
    """

    kind: HarmKind
    name: str
    recorded: Tensor
    now: Tensor
    allowed: int = 0

    @property
    def is_bad(self) -> bool:
        summary = self.now.summary
        return summary is not None and summary.nonfinite > self.allowed


@dataclass
class Outcome:
    """`reached` is the first harmed place, and `birth` where its NaN or Inf comes from."""

    answer: Answer
    places: list[Place]
    reached: Place | None = None
    birth: Tensor | None = None
    failure: tuple[Tensor, ValueUnavailable] | None = None
    notes: list[str] = field(default_factory=list)


def judge(
    part: Part, replayer: Replayer, step: Step, branch: Branch, harm: Harmed | None, born: str
) -> Outcome:
    """`born` names the recorded origin's tensor, if that is in this step."""
    harmed = part.tensor(harm.tensor) if harm else None
    if harmed is None or harmed.node.block not in step.blocks:
        harm = harmed = None
    places = sorted(_places(step, branch, harm, harmed), key=lambda place: place.recorded.ref)
    replayer.sweep(place.now for place in places if place.now is not place.recorded)
    outcome = Outcome("gone" if harm else "none", places)
    has_scaler = any(node.meaning.startswith("amp_") for node in step.nodes())
    for place in places:
        is_changed, is_harmed = place.now is not place.recorded, place.recorded is harmed
        if is_changed and (failure := replayer.failure(place.now)):
            outcome.failure = outcome.failure or (place.now, failure)
        elif place.is_bad and place.kind == "gradient" and has_scaler and not is_harmed:
            outcome.notes = ["Gradients are not finite, so the loss scaler would skip the update."]
        elif outcome.reached is None and (place.is_bad or (is_harmed and not is_changed)):
            _trace(part, replayer, branch, place, outcome)
    outcome.answer = _answer(outcome, harm, born)
    if harm is not None and outcome.answer == "gone":
        outcome.notes += _unchecked(step, harm)
    if outcome.answer != "unknown":
        outcome.notes += branch.blind_spots.caveats(places[-1].recorded.node if places else None)
    return outcome


def role_of(tensor: Tensor) -> str:
    return tensor.node.role if isinstance(tensor.node, Variant) else "op"


def _answer(outcome: Outcome, harm: Harmed | None, born: str) -> Answer:
    birth = outcome.birth
    if birth is None:
        return "unknown" if outcome.failure else outcome.answer
    if harm is None:
        return "new"
    is_recorded = not isinstance(birth.node, Variant)
    is_same = birth.name == born if born else is_recorded
    return "remains" if is_same else "moved"


def _places(
    step: Step, branch: Branch, harm: Harmed | None, harmed: Tensor | None
) -> Iterator[Place]:
    found = {place.recorded: place for place in _usual_places(step, branch, harm)}
    if harm is not None and harmed is not None and harmed not in found:
        found[harmed] = Place(harm.kind, harm.name or harmed.name, harmed, branch[harmed])
    if not found:  # A program that does not train is judged by its last result.
        computed = [n for n in step.nodes() if n.stage is Stage.FORWARD and n.outputs]
        for last in (node.outputs[0] for node in computed[-1:]):
            found[last] = Place("output", last.name, last, branch[last])
    for place in found.values():
        # What was non-finite and was no harm then, as in a skipped batch, is none now.
        is_excused = place.recorded.is_nonfinite and (
            harm is None or (place.kind == "loss" and harm.kind != "loss")
        )
        if not is_excused:
            yield place


def _usual_places(step: Step, branch: Branch, harm: Harmed | None) -> Iterator[Place]:
    for block in step.blocks:
        for loss in block.losses:
            if not (loss.deliberate and loss.layout.count > 1):
                yield Place("loss", loss.name, loss, branch[loss])
        for name, tensor in block.named.items():
            if updates.is_gradient(name) and not tensor.layout.form:
                yield Place("gradient", name, tensor, branch[tensor])
    for tensor, writes in updates.writes_by_tensor(step.blocks).items():
        last, name = writes[-1], tensor.name
        is_state = updates.is_optimizer_state(name, tensor.node.block)
        kind: HarmKind = harm.kind if harm and harm.name == name else "weight"
        allowed = tensor.summary.nonfinite if tensor.summary and name != (harm and harm.name) else 0
        if not last.deliberate:
            yield Place("state" if is_state else kind, name, last, branch[last], allowed)


def _trace(part: Part, replayer: Replayer, branch: Branch, place: Place, outcome: Outcome) -> None:
    """By summaries through the branch, and from where that joins the recording, as the report."""
    birth = place.now
    while isinstance(birth.node, Variant) and (source := _passed_on_by(birth)) is not None:
        birth = source
    if not isinstance(birth.node, Variant):
        trail = origin.trace(part, replayer, birth)
        birth = trail.origin.tensor
        if changed := [t for t, _ in trail.path if branch[t] is not t]:
            why = f"the value of {changed[-1].name} reaches it outside the recorded ops."
            outcome.failure = outcome.failure or (place.now, ValueUnavailable(why))
            return
    may_hold_masks = place.kind in ("output", "raise") and not _has_nan(place.now)
    was_more_than_mask = _has_nan(place.recorded) or not place.recorded.is_nonfinite
    if not (may_hold_masks and was_more_than_mask and _is_mask(birth)):
        outcome.reached, outcome.birth = place, birth


def _passed_on_by(tensor: Tensor) -> Tensor | None:
    """NaN is followed before Inf, and a mask only if the tensor is no more than that."""
    is_alias = tensor.node.kind is not Kind.COMPUTE
    # Of writes over each other, the last one shows.
    sources = tensor.sources[::-1] if is_alias else tensor.sources
    bad = sorted((source for source in sources if source.is_nonfinite), key=_is_mask)
    with_nan = list(filter(_has_nan, bad)) if _has_nan(tensor) else []
    others = [source for source in bad if is_alias or not _is_mask(source)]
    unsummarised = [source for source in sources if source.summary is None and is_alias]
    return next(iter(with_nan or others or unsummarised), None)


def _has_nan(tensor: Tensor) -> bool:
    return bool(tensor.summary and tensor.summary.nan)


def _is_mask(tensor: Tensor) -> bool:
    return tensor.deliberate and not (isinstance(tensor.node, Variant) and _has_nan(tensor))


def _unchecked(step: Step, harm: Harmed) -> list[str]:
    if harm.kind == "raise":
        return ["The recorded step ends where the program raised, so nothing later was checked."]
    if harm.kind not in ("loss", "gradient"):
        return []
    if not any(node.stage is Stage.BACKWARD for node in step.nodes()):
        return ["The recorded step ends before the backward pass, so no gradient was checked."]
    written = updates.writes_by_tensor(step.blocks).values()
    if not any(writes[-1].node.stage is Stage.OPTIMIZER for writes in written):
        return ["The recorded step ends before the update, so the new weights were not checked."]
    return []
