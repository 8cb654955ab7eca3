"""From a harm to its verdict: the origin, why it went wrong there, and what to change."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from tdbg.analysis import causes, dialects, wording
from tdbg.analysis.causes.outside import outcome_of_collective
from tdbg.analysis.elements import Element
from tdbg.analysis.origins import culprit, facts, growth, origin, places, precision, samples
from tdbg.analysis.origins.culprit import Chain
from tdbg.analysis.origins.origin import Trail
from tdbg.analysis.origins.scene import Cause, Offence, Scene
from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.verdict import Origin, Verdict
from tdbg.model.dtypes import FLOATS, smallest
from tdbg.model.exchange import Call
from tdbg.model.graph import Tensor
from tdbg.model.layout import Index
from tdbg.model.location import user_frame
from tdbg.model.op import Kind
from tdbg.model.outcome import Harmed
from tdbg.recording.part import Part

_OUTLIER_ADVICE = "If the operand should never be so large, fix what made it, or clamp outliers."


class Explanation(NamedTuple):
    verdict: Verdict
    evidence: list[Tensor]  # worth storing outright, the most telling first


def explain(
    part: Part, replayer: Replayer, harm: Harmed | None, harmed: Tensor, at: Index | None = None
) -> Explanation:
    """With no `harm`, it explains a non-finite tensor that the user asks about."""
    notes: list[str] = []
    trail = scene = None
    with optional(notes, "follow the values"):
        trail = origin.trace(part, replayer, harmed, at)
    trail = trail or origin.trace(part, replayer, harmed, by_values=False)
    tensor = trail.origin.tensor
    cause = causes.unknown(tensor.node.op, "a non-finite value")
    with optional(notes, "work out the cause"):
        cause, scene = causes.find(replayer, trail)
    verdict = bare_verdict(part, harm, trail, cause, scene)
    verdict.notes = notes
    _add_details(part, replayer, trail, verdict, scene)
    if cause.culprit and cause.culprit.element:
        _go_further_back(part, replayer, verdict, cause.culprit.element, cause.offence)
    with optional(notes, "try float64"):
        if cause.asks_float64 and (remark := precision.remark(part, replayer, trail.origin, harm)):
            verdict.remarks.insert(0, remark)
    verdict.advice = dialects.all_translated(verdict.advice, part.status.framework)
    verdict.harm = dialects.respelled(verdict.harm, part.status.framework)
    operands = [operand.tensor for operand in scene.operands if operand.tensor] if scene else []
    path = [element.tensor for element in trail.path]
    del path[trail.origin_at + facts.HOPS_AT_EACH_END : -facts.HOPS_AT_EACH_END]
    return Explanation(verdict, [tensor, *operands, *tensor.node.inputs, harmed, *path])


@contextlib.contextmanager
def optional(notes: list[str], task: str) -> Iterator[None]:
    """A failure in one part of the explanation must not lose the origin."""
    try:
        yield
    except Exception as error:
        if os.environ.get("TDBG_DEBUG"):
            raise
        notes.append(f"tdbg failed to {task} ({type(error).__name__}); TDBG_DEBUG=1 shows where.")


def bare_verdict(
    part: Part, harm: Harmed | None, trail: Trail, cause: Cause, scene: Scene | None
) -> Verdict:
    tensor, node = trail.origin.tensor, trail.origin.tensor.node
    frame, stack = node.location, node.site.stack
    value = scene.outcome if scene else "NaN or Inf"
    if (arrival := Call.of_node(node)) is not None:
        value = outcome_of_collective(trail)
    return Verdict(
        origin=Origin(
            step=trail.step,
            phase=trail.phase,
            op=node.op,
            node=node.name,
            tensor=tensor.name,
            file=frame.file if frame else None,
            line=frame.line if frame else None,
            rank=part.status.rank,
            cause=cause.text,
        ),
        value=value,
        frame=frame,
        stack=list(stack if user_frame(stack) else node.site.related or stack),
        recorded_step=node.block.step,
        harm=facts.harm(part, harm, trail) if harm else "",
        advice=list(cause.advice),
        remarks=list(facts.timing(trail)),
        arrival=arrival,
    )


def _add_details(
    part: Part, replayer: Replayer, trail: Trail, verdict: Verdict, scene: Scene | None
) -> None:
    (tensor, at), found = trail.origin, None
    with optional(verdict.notes, "name the samples"):
        found = samples.find(part, replayer, trail)
    with optional(verdict.notes, "describe the origin"):
        verdict.element = wording.index(at) if at else ""
        verdict.where = facts.where(
            trail, found, "the harm" if verdict.harm else trail.path[-1].tensor.name
        )
        verdict.path = list(facts.hops(replayer, trail))
        verdict.notes += facts.limits(part, replayer, trail)
        verdict.places += places.around_origin(trail)
        is_computed = tensor.node.kind is Kind.COMPUTE and not tensor.node.is_from_outside
        if scene and is_computed and verdict.arrival is None:
            verdict.operands = list(facts.operands(scene))


def _go_further_back(
    part: Part, replayer: Replayer, verdict: Verdict, operand: Element, offence: Offence
) -> None:
    if offence == "large":
        with optional(verdict.notes, "read the history"):
            verdict.growth = growth.of_overflow(part, operand.tensor, verdict.recorded_step)
        if verdict.growth is not None and verdict.growth.began is not None:
            verdict.advice = verdict.growth.advice + verdict.advice
            return  # Everything is large by now, so no one line is to blame.
        verdict.advice.append(_OUTLIER_ADVICE)
    with optional(verdict.notes, "trace the operand"):
        chain = culprit.follow(part, replayer, operand, offence)
        verdict.places += places.of_culprit(part, chain)
        if offence == "zero":
            _note_lost_epsilon(verdict, chain)


def _note_lost_epsilon(verdict: Verdict, chain: Chain) -> None:
    for tensor in (link.element.tensor for link in chain.links):
        dtype, op = tensor.layout.dtype, wording.op_name(tensor.node.meaning)
        if dtype not in FLOATS or not op.startswith(("add", "clamp")):
            continue
        for _, number in tensor.node.operands(tensor.slot):
            if isinstance(number, float) and 0 < number < smallest(dtype) / 2:
                lost, least = wording.figure(number), wording.figure(smallest(dtype))
                verdict.remarks.append(f"The epsilon of {lost} is 0 in {dtype}.")
                verdict.advice = [
                    f"Use a wider type for these tensors, or a larger epsilon: {dtype} holds "
                    f"nothing between 0 and {least}."
                ]
                return
