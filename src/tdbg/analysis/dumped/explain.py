"""From a non-finite tensor of a dump to a verdict, which says no more than the dump shows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tdbg.analysis import causes, dialects, wording
from tdbg.analysis.dumped import guesses, walk
from tdbg.analysis.dumped.values import DumpedValues
from tdbg.analysis.dumped.walk import DumpedTrail
from tdbg.analysis.elements import Element, number_at_hand
from tdbg.analysis.origins import culprit, facts, growth, places
from tdbg.analysis.origins.culprit import Chain
from tdbg.analysis.origins.explain import bare_verdict, optional
from tdbg.analysis.origins.scene import Cause, Offence
from tdbg.analysis.verdict import Hop, OperandFacts, Verdict
from tdbg.model.dumped import DumpedTensor
from tdbg.model.graph import Tensor
from tdbg.model.layout import Index
from tdbg.model.outcome import Harmed
from tdbg.recording.part import Part

_HARMS = {
    "loss": "In step {step} it reached the loss, {name}.",
    "gradient": "In step {step} it reached the gradient {name}.",
    "weight": "In step {step} it reached {name}, by the update.",
    "fetch": "In step {step} it reached {name}, which the run fetched.",
    "result": "In step {step} it reached {name}. With no loss known, the last bad result counts.",
}


def explain(part: Part, harm: Harmed | None, harmed: Tensor, at: Index | None = None) -> Verdict:
    """With no `harm`, it explains a non-finite tensor that the user asks about."""
    assert part.dumped is not None
    values, notes = DumpedValues(part), list[str]()
    trail = None
    with optional(notes, "follow the values"):
        trail = walk.trace(part.dumped, values, Element(harmed, at), by_values=True)
    trail = trail or walk.trace(part.dumped, values, Element(harmed, at), by_values=False)
    tensor, scene = trail.origin.tensor, None
    outcome = _outcome(values, trail)
    cause = guesses.cause(trail, outcome)
    if _has_figures(trail):
        with optional(notes, "work out the cause"):
            cause, scene = causes.find(values, trail)
    verdict = replace(bare_verdict(part, None, trail, cause, scene), value=outcome, notes=notes)
    verdict.harm = _HARMS[harm.kind].format(name=harm.name, step=harm.step) if harm else ""
    verdict.element = wording.index(trail.origin.at) if trail.origin.at else ""
    verdict.where = _where(trail, "the harm" if harm else harmed.name)
    verdict.path = list(_hops(values, trail))
    verdict.notes += [*_limits(trail), *(part.dumped.lacks(is_harmed=True) if harm else ())]
    with optional(notes, "describe the origin"):
        verdict.places += places.around_origin(trail)
        if not (tensor.node.is_from_outside or walk.reads_state(tensor)):
            verdict.operands = list(facts.operands(scene) if scene else _operands(tensor))
    with optional(notes, "trace the operand"):
        _go_further_back(part, values, verdict, cause)
    verdict.advice = dialects.all_translated(verdict.advice, part.dumped.framework)
    return verdict


def _has_figures(trail: DumpedTrail) -> bool:
    """Whether the usual rules have enough to go by."""
    tensor = trail.origin.tensor
    if not tensor.sources:
        return tensor.summary is not None and tensor.node.is_from_outside
    return all(each.summary is not None for each in (tensor, *tensor.sources))


def _outcome(values: DumpedValues, trail: DumpedTrail) -> str:
    if (value := number_at_hand(values, trail.origin)) is not None:
        return wording.figure(value)
    health = trail.origin.tensor.health
    if health is None or not (health.nan or health.inf):
        return "NaN or Inf"
    return "NaN" if health.nan else "Inf" if health.pos_inf else "-Inf"


def _where(trail: DumpedTrail, goal: str) -> str:
    tensor = trail.origin.tensor
    if tensor.summary is not None and str(tensor.layout):
        return facts.where(trail, None, goal)
    name = f"{tensor.name} ({tensor.layout})" if str(tensor.layout) else tensor.name
    return f"{name} has {wording.health(tensor.health)}." if tensor.health else ""


def _hops(values: DumpedValues, trail: DumpedTrail) -> Iterator[Hop]:
    was_nan: bool | None = True
    for element in trail.path[trail.origin_at :]:
        tensor, node = element.tensor, element.tensor.node
        is_nan = walk.has_nan(values, element)
        content = wording.health(tensor.health) if tensor.health else ""
        content = wording.bad_counts(tensor.summary) if tensor.summary else content
        is_view = node.only_rearranges or (isinstance(tensor, DumpedTensor) and tensor.time < 0)
        turns = bool(is_nan) and was_nan is False and not is_view
        yield Hop(tensor.name, node.block.step, is_view, node.location, content, turns)
        was_nan = is_nan


def _operands(tensor: Tensor) -> Iterator[OperandFacts]:
    for name, operand in tensor.node.operands(tensor.slot):
        if isinstance(operand, Tensor):
            known = wording.health(operand.health) if operand.health else "not dumped"
            known = wording.value_range(operand.summary) if operand.summary else known
            role = facts.role(tensor.node.meaning, name)
            yield OperandFacts(role, operand.name, str(operand.layout), "", known)


def _limits(trail: DumpedTrail) -> Iterator[str]:
    if unknown := [tensor.name for tensor in trail.unknown if not trail.origin_at]:
        yield (
            f"This is the earliest known place. The dump does not tell whether "
            f"{wording.listing(unknown, 3)} {'were' if unknown[1:] else 'was'} finite."
        )
    if trail.is_guessed:
        yield (
            "The dump does not record each way that a value can take, such as into a loop or "
            "through a copy. A part of the path is inferred from the order of the dumps."
        )
    if trail.has_gap:
        yield "The path leaves out steps in which the value was there all along."


def _go_further_back(part: Part, values: DumpedValues, verdict: Verdict, cause: Cause) -> None:
    if cause.culprit is None or (operand := cause.culprit.element) is None:
        return
    if cause.offence == "large":
        verdict.growth = growth.of_overflow(part, operand.tensor, verdict.recorded_step)
        if verdict.growth is not None and verdict.growth.began is not None:
            verdict.advice = verdict.growth.advice + verdict.advice
            return
    verdict.places += places.of_culprit(part, follow(part, values, operand, cause.offence))


def follow(part: Part, values: DumpedValues, start: Element, offence: Offence) -> Chain:
    """As `culprit.follow`, which would take an input with no dump for one that is not to blame."""
    chain = culprit.follow(part, values, start, offence)
    last = chain.links[-1].element.tensor
    is_blind = last.node.op == "Placeholder" or not all(map(values.is_at_hand, last.sources))
    return chain._replace(is_unsure=chain.is_unsure or is_blind)
