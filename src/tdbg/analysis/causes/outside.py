"""Origins where no op computed the value: it was loaded, typed, or written by unseen code."""

from __future__ import annotations

import math

from tdbg.analysis.origins import regions
from tdbg.analysis.origins.origin import Trail
from tdbg.analysis.origins.scene import Cause, Scene
from tdbg.analysis.wording import place
from tdbg.model import exchange, families
from tdbg.model.graph import Tensor
from tdbg.model.location import user_frame
from tdbg.model.op import Kind, Stage, nonfinite_numbers


def of_origin(scene: Scene, trail: Trail) -> Cause | None:
    tensor, node, value = scene.element.tensor, scene.node, scene.outcome
    if trail.is_cut_short:
        text = f"The {value} was already there. It was born in a step whose ops were thinned away."
        return _cause(text, "Run again with a larger --max-disk.")
    if node.meaning == families.COMPILED:
        return _of_region(tensor, value, trail)
    if node.meaning == families.INJECTION:
        return _cause(f"The {value} was injected at the prompt.", "Run without that injection.")
    if node.meaning == families.CUDA_GRAPH:
        text = f"The {value} was born inside a CUDA graph."
        return _cause(text, "To see the op and its line, run the captured code without the graph.")
    if node.meaning == families.EXTERNAL_WRITE:
        return _cause(
            f"The {value} was written by code outside PyTorch's ops (a kernel, or NumPy), or is "
            "memory that nothing wrote.",
            "Check the code that writes this tensor, and that it writes every element.",
        )
    if node.kind is Kind.ALLOCATE:
        return _cause(
            f"{node.op} leaves memory as it finds it, and this element was never written.",
            "Write every element before reading it, or allocate with `torch.zeros`.",
        )
    if tensor.deliberate:
        return _cause(f"This writes {value} on purpose, and nothing removed it.", _unmasking(trail))
    if node.is_from_outside:
        return _of_data(tensor, value, trail)
    return _of_number(scene)


def of_collective(scene: Scene, trail: Trail) -> Cause:
    """What one rank can say. The job's report goes on from here."""
    kind = scene.node.kwargs[exchange.KIND]
    text = f"The {outcome_of_collective(trail)} arrived by {kind}, and this rank had not put it in."
    return _cause(text, "`tdbg report` follows a harm's value to the rank that bore it.")


def outcome_of_collective(trail: Trail) -> str:
    """Its result may have been read only through views."""
    summary = next((t.summary for t, _ in trail.path if t.summary and t.is_nonfinite), None)
    return "NaN" if not summary or summary.nan else "Inf" if summary.pos_inf else "-Inf"


def _of_region(tensor: Tensor, value: str, trail: Trail) -> Cause:
    text, opened = f"The {value} was born inside a compiled region", regions.opened(tensor.node)
    advice = "To see the op and its line, run again with TORCHDYNAMO_DISABLE=1."
    if opened is None:
        if tensor.node.block.step < trail.path[-1].tensor.node.block.step:
            text += ", which was not opened because it ran in a step before that of the harm"
        return _cause(f"{text}.", advice)
    if (failure := opened.kwargs.get("failure")) is not None:
        return _cause(f"{text}, which could not be opened: {failure}.", advice)
    text += ", and appears only when compiled: its ops give none when they run one by one."
    if opened.kwargs.get("is_random"):
        return _cause(
            f"{text} They draw other random numbers then, so it may depend on those.", advice
        )
    return _cause(
        text,
        "Fused kernels round differently, and order their sums differently. Look for a value at "
        "the edge of an op's domain or of its type's range.",
        "If a run with TORCHDYNAMO_DISABLE=1 stays finite too, it may be a bug of the compiler.",
    )


def _cause(text: str, *advice: str) -> Cause:
    return Cause(text, advice, asks_float64=False)


def _of_data(tensor: Tensor, value: str, trail: Trail) -> Cause:
    node = tensor.node
    if tensor.own_name:
        text = f"{tensor.own_name} held {value} before any recorded op computed with it."
        return _cause(text, "Check the checkpoint that it was loaded from, or its initialisation.")
    advice = ["Correct the code or the file that it comes from, or leave those samples out."]
    advice.append(_unmasking(trail))
    if node.kind is Kind.LEAF and node.stage is Stage.LOADING and not user_frame(node.site.related):
        advice.append("If a DataLoader's worker made it, num_workers=0 records those ops too.")
    return _cause(f"The data held {value} before any recorded op computed with it.", *advice)


def _of_number(scene: Scene) -> Cause | None:
    numbers = nonfinite_numbers([scene.node.args, scene.node.kwargs])
    if any(map(math.isnan, numbers)):
        text = f"{scene.title} was given NaN as a Python number."
        return _cause(text, "Check the code that computes that number.")
    if numbers and scene.op == "mul" and scene.outcome == "NaN":
        text = "0 * Inf is NaN, so a mask cannot be made by multiplying."
        return _cause(text, "Build the mask with `masked_fill` or `torch.where`.")
    return None


def _unmasking(trail: Trail) -> str:
    for tensor, _ in trail.path[1:]:
        node = tensor.node
        if node.meaning == "mul" and any(_is_zero_or_one(source) for source in node.inputs):
            return (
                f"{place(node.location)} multiplies by a mask, but NaN or Inf times 0 is NaN. "
                "Replace the marked elements before any arithmetic: `torch.where(valid, x, 0)`."
            )
    return "If it marks missing values, replace or drop them before any arithmetic."


def _is_zero_or_one(tensor: Tensor) -> bool:
    summary = tensor.summary
    if summary is None or not summary.zero or summary.negative or summary.nonfinite:
        return False
    return abs(summary.mean * summary.count - summary.positive) < 0.5 and summary.max <= 1
