"""Origins where no op computed the value: it was loaded, typed, or written by unseen code."""

from __future__ import annotations

from tdbg.analysis.origin import Trail
from tdbg.analysis.scene import Cause, Scene
from tdbg.analysis.wording import place, share
from tdbg.model import families
from tdbg.model.graph import Tensor
from tdbg.model.op import Kind, nonfinite_numbers


def of_origin(scene: Scene, trail: Trail) -> Cause | None:
    tensor, node, value = scene.element.tensor, scene.node, scene.outcome
    summary = tensor.summary
    counted = f"; {share(summary.nonfinite, summary.count)} non-finite" if summary else ""
    if trail.is_cut_short:
        return Cause(
            f"The {value} was already there. It was born in a step whose ops were thinned away.",
            ("Run again with a larger --max-disk.",),
        )
    if node.op == families.COMPILED:
        return Cause(
            f"The {value} was born inside a compiled region, whose inputs were finite{counted}.",
            ("To see the op and its line, run again with TORCHDYNAMO_DISABLE=1.",),
        )
    if node.op == families.EXTERNAL_WRITE:
        return Cause(
            f"The {value} was written by code outside PyTorch's ops (a kernel, or NumPy), or is "
            f"memory that nothing wrote{counted}.",
            (
                f"Check the code that writes this tensor before {place(next(iter(node.site.related), None))} reads it.",
            ),
        )
    if node.kind is Kind.ALLOCATE:
        return Cause(
            f"{node.op} leaves memory as it finds it, and this element was never written.",
            ("Write every element before reading it, or allocate with `torch.zeros`.",),
        )
    if tensor.deliberate:
        return Cause(f"This writes {value} on purpose, and nothing removed it.", _unmasking(trail))
    if node.is_from_outside:
        what = f"{tensor.own_name} held {value}" if tensor.own_name else f"The data held {value}"
        return Cause(
            f"{what} before any PyTorch op computed with it{counted}.",
            (
                "Fix the code or the file that it comes from, or leave those samples out.",
                *_unmasking(trail)[:1],
            ),
        )
    if nonfinite_numbers([node.args, node.kwargs]) and node.op in (*families.FILLS, "mul", "add"):
        if node.op == "mul" and value == "NaN":
            advice = "Build the mask with `masked_fill` or `torch.where`."
            return Cause("0 * Inf is NaN, so a mask cannot be made by multiplying.", (advice,))
    return None


def _unmasking(trail: Trail) -> tuple[str, ...]:
    for tensor, _ in trail.path[1:]:
        node = tensor.node
        if node.op == "mul" and any(_is_zero_or_one(source) for source in node.inputs):
            return (
                f"{place(node.location)} multiplies by a mask, but NaN * 0 is NaN. Replace the "
                "marked elements before any arithmetic, as with `torch.where(valid, x, 0)`.",
            )
    return ("If it marks missing values, replace or drop them before any arithmetic.",)


def _is_zero_or_one(tensor: Tensor) -> bool:
    summary = tensor.summary
    if summary is None or not summary.zero or summary.negative or summary.nonfinite:
        return False
    return abs(summary.mean * summary.count - summary.positive) < 0.5 and summary.max <= 1
