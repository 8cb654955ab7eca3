"""Ops that had too few elements to work with."""

from __future__ import annotations

from tdbg.analysis.causes.rules import Rules
from tdbg.analysis.origins.scene import Cause, Scene

RULES = Rules()


@RULES.of("var std var_mean std_mean")
def _spread(scene: Scene) -> Cause | None:
    source, result = scene[0].tensor, scene.element.tensor
    if source is None or not 0 < source.layout.count <= result.layout.count:
        return None
    return Cause(
        f"The unbiased {scene.op} of a single value divides by n - 1 = 0. "
        f"Its input is {source.layout}.",
        (
            "If this is a last batch of one, drop it (`drop_last=True`) or merge it with another.",
            "Or pass `correction=0`, which gives 0 for a single value.",
        ),
        scene[0],
        "empty",
        asks_float64=False,
    )


@RULES.of("nll_loss_forward nll_loss2d_forward")
def _all_ignored(scene: Scene) -> Cause | None:
    target, ignored = scene[1], scene.arguments.get("ignore_index")
    if scene.outcome != "NaN" or not target.tensor or not target.tensor.layout.count:
        return None
    if target.low == target.high == ignored:
        what = f"is ignore_index ({ignored})"
    elif scene[2].is_zero:
        what = "is ignored or has a class weight of 0"
    else:
        return None
    return Cause(
        f"Every target {what}, so the mean over the targets that count is 0 / 0.",
        (
            "Skip batches with no target, or look at why they have none: truncation, perhaps.",
            'Or use `reduction="sum"` and divide by the count of targets, clamped to at least 1.',
        ),
        target,
        asks_float64=False,
    )


@RULES.of("ctc_loss")
def _no_alignment(scene: Scene) -> Cause | None:
    if scene.outcome == "NaN":
        return None
    return Cause(
        "CTC found no alignment: an input is shorter than its target needs, counting a blank "
        "between repeated labels.",
        ("Filter out such samples, or pass `zero_infinity=True`.",),
        asks_float64=False,
    )


def of_library_spread(scene: Scene) -> Cause | None:
    """Where the variance is no op of its own, the library writes this NaN itself."""
    callers = {frame.function.strip("_") for frame in scene.node.site.stack if not frame.is_user}
    if not scene.element.tensor.deliberate or callers.isdisjoint(("var", "nanvar")):
        return None
    return Cause(
        "A variance divides by the count less `ddof`, and is NaN as that is not positive.",
        (
            "If this is a last batch of one, drop it or merge it with another.",
            "Or pass `ddof=0`, which gives 0 for a single value.",
        ),
        asks_float64=False,
    )


def of_empty_input(scene: Scene) -> Cause | None:
    x = scene[0]
    if x.tensor is None or x.tensor.layout.count:
        return None
    advice = ["Leave this term out when its input is empty, as with `if x.numel():`."]
    if scene.op == "mean":
        advice.append("Or divide the sum by a count of at least 1: `x.sum() / max(x.numel(), 1)`.")
    text = f"The {scene.title} of no elements is {scene.outcome}: its input is {x.tensor.layout}."
    return Cause(text, tuple(advice), x, "empty", asks_float64=False)
