"""Ops that failed to remove an Inf that was written on purpose."""

from __future__ import annotations

from tdbg.analysis.origins.scene import Cause, Scene
from tdbg.model import families


def of_mask(scene: Scene) -> Cause:
    op, name = scene.op, scene.title
    if op in families.EXPECT_MASKS or "attention" in op or "pool" in op:
        return _of_row(scene)
    if op in families.GATHERS or op.startswith("nll_loss"):
        text = f"{name} picks an element that was masked with an Inf."
        advice = "The target and the mask disagree: unmask the target, or ignore that sample."
    elif op in ("mul", *families.PRODUCTS) and scene.outcome == "NaN":
        text = "0 * Inf is NaN: multiplying by 0 does not remove a mask."
        if op != "mul":
            text = f"{name} multiplies and adds an Inf that was written as a mask, and gives NaN."
        advice = "Replace the masked elements first, as with `x.masked_fill(mask, 0)`."
    else:
        text = f"{name} takes in an Inf that was written as a mask, and gives {scene.outcome}."
        advice = "Remove the masked elements before this op, or mask with a finite number."
    return Cause(text, (advice,), asks_float64=False)


def _of_row(scene: Scene) -> Cause:
    summary, is_minimum = scene[0].summary, scene.op in ("min", "amin")
    filler, wrong = ("Inf", "-Inf") if is_minimum else ("-Inf", "Inf")
    if summary and summary.inf and not (summary.pos_inf if is_minimum else summary.neg_inf):
        text = f"The mask is {wrong}, which {scene.title} does not ignore."
        return Cause(text, (f"Mask with {filler}.",), asks_float64=False)
    bound = "max" if is_minimum else "min"
    return Cause(
        f"A whole row is masked, and the {scene.title} of nothing but {filler} is {scene.outcome}.",
        (
            "Leave at least one element of each row unmasked, or drop the empty rows.",
            f"Or mask with `torch.finfo(x.dtype).{bound}`, and then zero those rows' results.",
        ),
        asks_float64=False,
    )
