"""From a harm to its verdict: the origin, why it went wrong there, and what to change."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tdbg.analysis import causes, culprit, gradient_causes, growth, origin, outside_causes, places
from tdbg.analysis import samples, wording
from tdbg.analysis.elements import Element, computable, unravel
from tdbg.analysis.origin import Trail
from tdbg.analysis.precision import in_float64
from tdbg.analysis.replay import Replayer
from tdbg.analysis.scene import Cause, Operand, Scene
from tdbg.analysis.verdict import Hop, OperandFacts, Origin, Place, Verdict
from tdbg.model.dtypes import FLOATS, smallest
from tdbg.model.graph import Tensor
from tdbg.model.location import user_frame
from tdbg.model.op import Kind, Stage
from tdbg.model.outcome import Harmed
from tdbg.recording.part import Part

_HARMS = {
    "loss": "the loss that backward was called on",
    "gradient": "{name}, which was about to be applied",
    "weight": "the weight {name}",
    "buffer": "the buffer {name}",
    "state": "the optimizer's state {name}",
    "output": "the output of the model",
    "raise": "an op or a check that then ended the program",
}


class Explanation(NamedTuple):
    verdict: Verdict
    evidence: list[Tensor]  # worth storing outright, the most telling first


def explain(part: Part, replayer: Replayer, harm: Harmed, harmed: Tensor) -> Explanation:
    trail = origin.trace(part, replayer, harmed)
    tensor, node = trail.origin.tensor, trail.origin.tensor.node
    differentiated = (
        node.forward if node.stage is Stage.BACKWARD and not user_frame(node.site.stack) else None
    )
    replayer.prefetch([tensor, *node.inputs, *(differentiated.inputs if differentiated else ())])
    scene = Scene(replayer, node, trail.origin)
    cause = None
    if differentiated is not None and not trail.origin_at:
        forward = Scene(replayer, differentiated, trail.origin)
        if (cause := gradient_causes.of_derivative(forward)) is not None:
            scene = forward
    is_computed = not trail.origin_at and node.kind is Kind.COMPUTE and not node.is_from_outside
    cause = cause or _cause(replayer, scene, trail)
    if differentiated is not None and scene.node is node:
        text = f"In the gradient of {differentiated.op}: {cause.text}"
        cause = Cause(text, cause.advice, cause.culprit, cause.offence)

    frame, summary = node.location, tensor.summary
    verdict = Verdict(
        origin=Origin(
            trail.step, trail.phase, node.op, node.name, tensor.name,
            frame and frame.file, frame and frame.line, part.status.rank, cause.text,
        ),
        value=scene.outcome,
        frame=frame,
        stack=list(node.site.stack if user_frame(node.site.stack) else node.site.stack + node.site.related),
        recorded_step=node.block.step,
        has_values=replayer.peek(tensor) is not None,
        elements=_elements(replayer, trail),
        samples=samples.describe(replayer, trail),
        precision=_precision(replayer, trail.origin) if is_computed and not tensor.deliberate else "",
        harm=_harm(part, harm),
        advice=list(cause.advice),
        operands=[_facts(operand) for operand in scene.operands] if node.kind is Kind.COMPUTE else [],
        places=list(places.around_origin(trail)),
        path=[_hop(element.tensor) for element in trail.path[trail.origin_at :]],
        notes=_notes(part, replayer, trail),
    )  # fmt: skip
    if cause.culprit and cause.culprit.element and cause.offence != "mask":
        _go_further_back(part, replayer, verdict, cause.culprit.element, cause)
    verdict.places = _distinct(verdict)
    path = [element.tensor for element in trail.path]
    operands = [operand.tensor for operand in scene.operands if operand.tensor]
    return Explanation(
        verdict, [tensor, *operands, *node.inputs, harmed, *path] if summary else path
    )


def _cause(replayer: Replayer, scene: Scene, trail: Trail) -> Cause:
    if trail.origin_at:
        return causes.of_mask(scene, Operand("", trail.path[trail.origin_at - 1], None))
    return outside_causes.of_origin(scene, trail) or causes.of_op(
        scene, in_float64(replayer, trail.origin, with_operands=False)
    )


def _go_further_back(
    part: Part, replayer: Replayer, verdict: Verdict, operand: Element, cause: Cause
) -> None:
    chain = culprit.follow(part, replayer, operand, cause.offence)
    if cause.offence == "large":
        verdict.growth = growth.of_overflow(part, operand.tensor, verdict.recorded_step)
        if verdict.growth is not None and verdict.growth.began is not None:
            verdict.advice = verdict.growth.advice + verdict.advice[:-1]
            return  # Everything is large by now, so no one line is to blame.
    verdict.places += places.of_culprit(part, replayer, chain, cause.offence)
    if cause.offence == "zero" and (lost := _lost_epsilon(chain)):
        dtype = operand.tensor.layout.dtype
        verdict.notes.append(
            f"The epsilon of {wording.figure(lost)} is 0 in {dtype}, so it guards nothing."
        )
        verdict.advice = [
            f"Keep these tensors in float32, and use autocast for speed, or raise the epsilon to "
            f"1e-4: {dtype} holds nothing between 0 and {wording.figure(smallest(dtype))}."
        ]


def _lost_epsilon(chain: list[Element]) -> float | None:
    for tensor, _ in chain:
        if tensor.layout.dtype in FLOATS and tensor.node.op.removeprefix("foreach_").startswith(
            ("add", "clamp")
        ):
            numbers = (v for _, v in tensor.node.operands(tensor.slot) if isinstance(v, float))
            if lost := next(
                (x for x in numbers if 0 < x < smallest(tensor.layout.dtype) / 2), None
            ):
                return lost
    return None


def _elements(replayer: Replayer, trail: Trail) -> str:
    tensor, at = trail.origin
    if tensor.summary is None:
        return f"{tensor.name} is {tensor.layout}"
    text = f"{tensor.name}, {tensor.layout}, holds {wording.bad_counts(tensor.summary)}"
    array = replayer.peek(tensor)
    if array is None or not at:
        return text
    bad = np.flatnonzero(~np.isfinite(computable(array)))
    if len(bad) > 4:
        return f"{text}, such as {wording.index(at)}"
    return f"{text}, at {wording.listing([wording.index(unravel(i, array.shape)) for i in bad])}"


def _precision(replayer: Replayer, element: Element) -> str:
    for with_operands, subject in ((False, "this op"), (True, "this op and the few before it")):
        value = in_float64(replayer, element, with_operands=with_operands)
        if value is None:
            return ""
        if math.isfinite(value):
            return f"With {subject} in float64, the result is {wording.figure(value)}."
    return "float64 would not avoid it."


def _harm(part: Part, harm: Harmed) -> str:
    where = (
        f" ({wording.place(frame)})"
        if (frame := user_frame(harm.stack)) and harm.kind != "buffer"
        else ""
    )
    text = f"In step {harm.step} it reached {_HARMS[harm.kind].format(name=harm.name)}{where}."
    if harm.damaged:
        verb = "is" if len(harm.damaged) == 1 else "are"
        return f"{text} {wording.listing(harm.damaged, 3)} {verb} already damaged: do not save this model."
    return (
        f"{text} The weights are not damaged{' at that point' if part.status.keep_going else ''}."
    )


def _facts(operand: Operand) -> OperandFacts:
    tensor, value = (
        operand.tensor,
        "" if operand.value is None else wording.exact_figure(operand.value),
    )
    if tensor is None:
        return OperandFacts(operand.name, "", "", value, "")
    has_range = tensor.summary is not None and (tensor.layout.count != 1 or not value)
    values = wording.value_range(tensor.summary) if tensor.summary and has_range else ""
    return OperandFacts(operand.name, tensor.name, str(tensor.layout), value, values)


def _hop(tensor: Tensor) -> Hop:
    node = tensor.node
    content = wording.bad_counts(tensor.summary) if tensor.summary else "not summarised"
    is_view = node.kind in (Kind.VIEW, Kind.REREAD, Kind.LEAF)
    return Hop(tensor.name, node.block.step, is_view, node.location, content)


def _notes(part: Part, replayer: Replayer, trail: Trail) -> list[str]:
    tensor, notes = trail.origin.tensor, []
    if tensor.node.block.step != trail.step or tensor.node.stage is Stage.SETUP:
        when = (
            "before the training loop"
            if tensor.node.stage is Stage.SETUP
            else f"during step {tensor.node.block.step}"
        )
        notes.append(f"It was made {when}, and step {trail.step} used it.")
    if (
        tensor.node.kind is Kind.LEAF
        and tensor.node.stage is Stage.LOADING
        and not tensor.node.site.related
    ):
        notes.append("Ops in a DataLoader's worker are not recorded. With num_workers=0, they are.")
    if trail.has_gap:
        notes.append("The path passes through steps whose ops were thinned away.")
    if tensor.summary is not None and replayer.peek(tensor) is None:
        reason = " They did not fit in --max-memory." if part.status.over_memory else ""
        notes.append(f"The origin's values were not kept, so this is drawn from summaries.{reason}")
    elif replayer.rounded:
        notes.append("Replay differs from the run in its rounding.")
    return notes


def _distinct(verdict: Verdict) -> list[Place]:
    seen = {verdict.frame[:5]} if verdict.frame else set()
    distinct = []
    for place in verdict.places:
        if place.frame[:5] not in seen:
            seen.add(place.frame[:5])
            distinct.append(place)
    return distinct
