"""What a verdict says about the origin's elements and operands, the path and the harm."""

from __future__ import annotations

from collections.abc import Iterator

from tdbg.analysis import wording
from tdbg.analysis.elements import is_nan
from tdbg.analysis.origins.origin import Trail
from tdbg.analysis.origins.samples import Samples
from tdbg.analysis.origins.scene import Scene
from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.verdict import Hop, OperandFacts
from tdbg.model.graph import LIGHT_STEP, Node, Tensor
from tdbg.model.location import user_frame
from tdbg.model.op import Kind, Stage
from tdbg.model.outcome import Harmed
from tdbg.recording.part import Part

HOPS_AT_EACH_END = 1000  # of a path, that a verdict keeps
_VIEWS = (Kind.VIEW, Kind.REREAD, Kind.LEAF)

# What it reached, and how to name the line where that showed.
_HARMS = {
    "loss": ("the loss", ", on which {place} called backward"),
    "gradient": ("the gradient {name}", ", which {place} was to apply"),
    "weight": ("{name}, one of the weights", " ({place})"),
    "buffer": ("{name}, one of the model's buffers", ""),
    "state": ("{name}, in the optimizer's state", " ({place})"),
    "output": ("the output of the model", " ({place})"),
    "raise": ("an op or a check that ended the program", " ({place})"),
}
# Plainer words for the framework's names of operands.
_ROLES = {
    "div": {"self": "dividend", "other": "divisor"},
    "addcdiv": {"tensor1": "dividend", "tensor2": "divisor"},
    "pow": {"self": "base"},
    "mm": {"self": "left", "mat2": "right"},
    "bmm": {"self": "left", "mat2": "right"},
    "addmm": {"self": "bias", "mat1": "left", "mat2": "right"},
}


def role(op: str, parameter: str) -> str:
    return _ROLES.get(op, {}).get(parameter, "input" if parameter == "self" else parameter)


def where(trail: Trail, samples: Samples | None, goal: str) -> str:
    """Which elements of the origin are bad, which of them reached `goal`, and in which sample."""
    tensor, at = trail.origin
    summary, name = tensor.summary, f"{tensor.name} ({tensor.layout})"
    if summary is None or not summary.nonfinite:
        return f"The elements of {name} were not summarised."
    kinds, sample = wording.bad_kinds(summary), f", in {_sample(samples)}" if samples else ""
    if summary.count == 1:
        return f"{name} is {kinds}{sample}."
    if summary.nonfinite == 1 and at:
        return f"Element {wording.index(at)} of {name} is {kinds}{sample}."
    text = f"In {name}, {wording.share(summary.nonfinite, summary.count)} {kinds}."
    if samples and len(samples.rows) == samples.size > 1:
        return f"{text} All {samples.size} samples of the batch have some."
    if not at or (summary.nonfinite == summary.count and not samples):
        return text
    which = (
        f"The one traced to {goal}" if trail.is_traced and goal != tensor.name else "One of them"
    )
    text += f" {which} is {wording.index(at)}{sample}."
    others = [row for row in samples.rows if row != samples.chosen] if samples else []
    if others:
        noun = "samples" if others[1:] else "sample"
        text += f" There are more in {noun} {wording.listing(others)}."
    return text


def _sample(samples: Samples) -> str:
    source = f", which is {samples.source}" if samples.source else ""
    return f"sample {samples.chosen} of the batch of {samples.size}{source}"


def operands(scene: Scene) -> Iterator[OperandFacts]:
    for operand in scene.operands:
        name, tensor = role(scene.op, operand.name), operand.tensor
        value = "" if operand.value is None else wording.exact_figure(operand.value)
        if tensor is None:
            yield OperandFacts(name, "", "", value, "")
            continue
        is_single = tensor.layout.count == 1 and value
        spread = wording.value_range(tensor.summary) if tensor.summary and not is_single else ""
        yield OperandFacts(name, _undetached(tensor).name, str(tensor.layout), value, spread)


def _undetached(tensor: Tensor) -> Tensor:
    while tensor.node.meaning in ("detach", "alias") and tensor.node.inputs and not tensor.own_name:
        tensor = tensor.node.inputs[0]
    return tensor


def hops(replayer: Replayer, trail: Trail) -> Iterator[Hop]:
    """Of the middle of a very long path, only where an Inf becomes NaN."""
    was_nan, path = True, trail.path[trail.origin_at :]
    for at, element in enumerate(path):
        tensor, node = element.tensor, element.tensor.node
        now_nan = is_nan(replayer, element) if tensor.summary else was_nan
        is_view = node.kind in _VIEWS
        turns = now_nan and not was_nan and not is_view
        if turns or not HOPS_AT_EACH_END <= at < len(path) - HOPS_AT_EACH_END:
            content = wording.bad_counts(tensor.summary) if tensor.summary else "not summarised"
            yield Hop(tensor.name, node.block.step, is_view, node.location, content, turns)
        was_nan = now_nan


def harm(part: Part, harmed: Harmed, trail: Trail) -> str:
    what, at_line = _HARMS[harmed.kind]
    frame = user_frame(harmed.stack)
    reached = (what + (at_line if frame else "")).format(
        name=harmed.name, place=wording.place(frame)
    )
    text = f"In step {harmed.step} it reached {reached}."
    if harmed.damaged:
        others = [name for name in harmed.damaged if name != harmed.name]
        names = wording.listing(["That", *others] if harmed.name in harmed.damaged else others, 3)
        verb = "are" if harmed.damaged[1:] else "is"
        return f"{text} {names} {verb} already damaged: do not save this model."
    if harmed.kind == "output" or any(_is_stored(tensor) for tensor, _ in trail.path):
        return text
    if part.status.keep_going:
        return f"{text} The weights were still finite then."
    return f"{text} The weights are still finite."


def _is_stored(tensor: Tensor) -> bool:
    return bool(tensor.own_name) and not tensor.name.endswith(".grad") and not tensor.deliberate


def timing(trail: Trail) -> Iterator[str]:
    node = trail.origin.tensor.node
    if node.stage is Stage.SETUP:
        yield f"It was made before the training loop, and step {trail.step} used it."
    elif node.block.step != trail.step:
        yield f"It was made during step {node.block.step}, and step {trail.step} used it."


def _unread_step(trail: Trail) -> int | None:
    """The step of a light block that the value comes from, if its birth was not found there."""
    node = trail.path[0].tensor.node
    if node.kind is Kind.LEAF:
        step = node.kwargs.get(LIGHT_STEP)
        return step if isinstance(step, int) else None
    unread = (t for t in node.inputs if t.summary is None and t.node.kind is Kind.COMPUTE)
    return node.block.step if any(not t.layout.form for t in unread) else None


def _lacks_forward_op(node: Node) -> bool:
    is_derivative = node.stage is Stage.BACKWARD and not user_frame(node.site.stack)
    is_cut = bool(node.block.preceding)
    return is_derivative and is_cut and node.kind is Kind.COMPUTE and node.forward is None


def limits(part: Part, replayer: Replayer, trail: Trail) -> Iterator[str]:
    tensor = trail.origin.tensor
    if _lacks_forward_op(tensor.node):
        yield (
            "The step is too long to link this op to the forward op that it differentiates, so "
            "the cause is that of the derivative's own arithmetic. Try a larger --max-memory."
        )
    if trail.crosses_python:
        yield "The path passes through Python or NumPy, where it is inferred from the order of ops."
    if part.status.is_light and (step := _unread_step(trail)) is not None:
        node = trail.path[0].tensor.node
        written = node.kind is Kind.LEAF and user_frame(node.site.related)
        yield (
            f"This is only the earliest known place. The value comes from step {step}"
            + (f", where {wording.place(written)} wrote it" if written else "")
            + ". That step ran light, and could not be replayed. Run again with "
            f"--steps {step}:{step + 1} to find the op."
        )
    if (
        trail.has_gap
        and trail.path[0].tensor.node.block.step == trail.path[-1].tensor.node.block.step
    ):
        yield "The path skips a stretch of this step, which is too long for the budgets."
    elif trail.has_gap:
        yield "The path passes through steps whose ops were thinned away, or too many to read."
    if (length := len(trail.path) - trail.origin_at) > 2 * HOPS_AT_EACH_END:
        yield (
            f"The path was followed through {length:,} tensors, of which it lists the first and "
            f"the last {HOPS_AT_EACH_END:,}."
        )
    if tensor.summary is not None and not replayer.is_at_hand(tensor):
        more = " A larger --max-memory keeps more." if part.status.over_memory else ""
        yield f"The origin's values could not be replayed, so this is drawn from summaries.{more}"
    elif replayer.rounded:
        yield "Replay may differ from the run in its rounding."
