"""Why an op gives NaN or Inf from finite operands, and what to change. One rule per family of ops.

A rule returns None if the values do not bear it out.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tdbg.analysis.scene import Cause, Operand, Scene
from tdbg.analysis.wording import exact_figure, figure, share
from tdbg.model import families
from tdbg.model.dtypes import INEXACT, largest

Rule = Callable[[Scene], Cause | None]

_RULES: dict[str, Rule] = {}
_NARROW = ("float16", "float8")
# The least and the greatest argument for which each is finite.
_DOMAINS = {
    "acos": (-1, 1, "[-1, 1]"),
    "asin": (-1, 1, "[-1, 1]"),
    "acosh": (1, math.inf, "[1, Inf)"),
    "atanh": (math.nextafter(-1, 0), math.nextafter(1, 0), "(-1, 1)"),
    "erfinv": (math.nextafter(-1, 0), math.nextafter(1, 0), "(-1, 1)"),
    "logit": (5e-324, math.nextafter(1, 0), "(0, 1)"),
    "special_ndtri": (5e-324, math.nextafter(1, 0), "(0, 1)"),
}


def rule(ops: str, table: dict[str, Rule] = _RULES) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        table.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def of_op(scene: Scene, precise: float | None) -> Cause:
    """`precise` is what float64 gives for the element, if that is known."""
    specific = _RULES.get(scene.op)
    return (
        (specific and specific(scene))
        or _empty(scene)
        or _overflow(scene, precise)
        or _unknown(scene)
    )


@rule("div true_divide floor_divide remainder fmod reciprocal addcdiv")
def _division(scene: Scene) -> Cause | None:
    position = {"reciprocal": 0, "addcdiv": 2}.get(scene.op, 1)
    divisor = scene[position]
    if not divisor.is_zero:
        return None
    top = scene[position - 1].value if position else 1.0
    dividend = figure(top) if top is not None else "0" if scene.outcome == "NaN" else "x"
    return Cause(
        f"{dividend} / 0 is {scene.outcome}; {divisor.how_many('zero', 'divisor')}.",
        (
            "Keep the divisor away from 0: `.clamp(min=1)` for a count, or add a small epsilon.",
            "If those elements should not count, leave them out before dividing, not after.",
        ),
        divisor,
        "zero",
    )


@rule("log log2 log10 log1p xlogy xlog1py")
def _logarithm(scene: Scene) -> Cause | None:
    x = scene[1 if scene.op.startswith("x") else 0]
    pole = -1 if scene.op.startswith(("log1p", "xlog1p")) else 0
    if x.low < pole and scene.outcome == "NaN":
        counted = "" if pole else f"; {x.how_many('negative', 'input')}"
        return Cause(
            f"{scene.op}({exact_figure(x.low)}) is NaN{counted}.",
            (
                f"Make the input greater than {pole} by construction, as softplus or exp would.",
                "If it is off only by rounding, clamp it first.",
            ),
            x,
            "negative",
        )
    if not (x.low <= pole if pole else x.is_zero):
        return None
    clamp = "`.clamp(min=-1 + 1e-6)`" if pole else "`.clamp(min=1e-7)`"
    counted = "" if pole else f"; {x.how_many('zero', 'input')}"
    return Cause(
        f"{scene.op}({pole}) is -Inf{counted}.",
        (
            f"Keep the input above {pole}, as with {clamp}.",
            "If it is a probability, stay in log space: log_softmax, logsigmoid or logsumexp.",
        ),
        x,
        "value" if pole else "zero",
    )


@rule("sqrt rsqrt")
def _root(scene: Scene) -> Cause | None:
    x = scene[0]
    if x.low < 0 and scene.outcome == "NaN":
        return Cause(
            f"{scene.op}({figure(x.low)}) is NaN; {x.how_many('negative', 'input')}.",
            (
                "If rounding took it below 0, use `.clamp(min=1e-12)`. If not, look at what made it.",
            ),
            x,
            "negative",
        )
    if scene.op == "sqrt" or not x.is_zero:
        return None
    advice = f"Add an epsilon that {scene.dtype} can hold before the root."
    return Cause(f"rsqrt(0) is Inf; {x.how_many('zero', 'input')}.", (advice,), x, "zero")


@rule("pow")
def _power(scene: Scene) -> Cause | None:
    base, exponent = scene[0], scene[1]
    if base.low < 0 and scene.outcome == "NaN":
        return Cause(
            f"A negative number has no fractional power: ({figure(base.low)}) ** "
            f"{figure(exponent.high)} is NaN; {base.how_many('negative', 'base')}.",
            ("Clamp the base at a small positive number, or use `x.sign() * x.abs().pow(p)`.",),
            base,
            "negative",
        )
    if not (base.is_zero and exponent.low < 0):
        return None
    text = f"0 ** {figure(exponent.low)} is Inf; {base.how_many('zero', 'base')}."
    return Cause(text, ("Clamp the base away from 0 before the power.",), base, "zero")


@rule(" ".join(_DOMAINS))
def _domain(scene: Scene) -> Cause | None:
    x, (low, high, domain) = scene[0], _DOMAINS[scene.op]
    if low <= x.low and x.high <= high:
        return None
    worst = exact_figure(x.low if x.low < low else x.high)
    return Cause(
        f"{scene.op}({worst}) is {scene.outcome}: it is finite only in {domain}.",
        (f"Clamp the input to just inside {domain}, so that the gradient is finite too.",),
        x,
    )


@rule("lgamma digamma polygamma")
def _pole(scene: Scene) -> Cause | None:
    x = next((operand for operand in scene.operands if operand.tensor), scene[0])
    if not x.low <= 0:
        return None
    text = f"{scene.op} has poles at 0 and at the negative integers, and got {figure(x.low)}."
    return Cause(text, ("Add a small epsilon to keep the input positive.",), x)


@rule("exp expm1 exp2 sinh cosh")
def _exponential(scene: Scene) -> Cause | None:
    x, limit = scene[0], math.log(largest(scene.dtype), 2 if scene.op == "exp2" else math.e)
    value = x.high if scene.op.startswith("exp") else x.extreme
    return Cause(
        f"{scene.op}({figure(value)}) overflows {scene.dtype}, as it does above {limit:.3g}.",
        (
            "Subtract the maximum first, or use an op that does: softmax, logsumexp, "
            "logcumsumexp, softplus or sigmoid.",
            "If the input should never be that large, clamp it or look at what made it.",
        ),
        x,
        "large",
    )


@rule("var std var_mean std_mean")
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
    )


@rule("nll_loss_forward nll_loss2d_forward")
def _all_ignored(scene: Scene) -> Cause | None:
    target, ignored = scene[1], scene.arguments.get("ignore_index")
    if scene.outcome != "NaN" or not target.tensor or not target.tensor.layout.count:
        return None
    weightless = "has a class weight of 0"
    what = f"is ignore_index ({ignored})" if target.low == target.high == ignored else weightless
    return Cause(
        f"Every target {what}, so the mean over the targets that count is 0 / 0.",
        (
            "Skip batches with no target, or look at why they have none: truncation, perhaps.",
            'Or use `reduction="sum"` and divide by the count of targets, clamped to at least 1.',
        ),
        target,
    )


@rule("ctc_loss")
def _no_alignment(scene: Scene) -> Cause | None:
    return Cause(
        "CTC found no alignment: an input is shorter than its target needs, counting a blank "
        "between repeated labels.",
        ("Filter out such samples, or pass `zero_infinity=True`.",),
    )


@rule("native_batch_norm native_layer_norm native_group_norm weight_norm_interface")
def _normalisation(scene: Scene) -> Cause | None:
    if scene.arguments.get("eps", 0) > 0 or abs(scene[0].extreme) > 1e15:
        return None
    text = f"{scene.op} divides by a spread or a norm of 0, and has no epsilon."
    return Cause(text, ("Give it an `eps` above 0, or keep constant rows out of it.",), scene[0])


@rule("to_copy copy")
def _cast(scene: Scene) -> Cause | None:
    x = scene[0]
    if x.tensor is None or not abs(x.extreme) > largest(scene.dtype):
        return None
    advice = f"Scale or clamp the value before the cast, or keep it in {x.tensor.layout.dtype}."
    mask = f"For a mask, use `torch.finfo(torch.{scene.dtype}).min` and not a large literal."
    return Cause(
        f"{figure(x.extreme)} does not fit in {scene.dtype}, "
        f"whose largest value is {figure(largest(scene.dtype))}.",
        (mask, advice) if x.extreme <= -1e8 else (advice, "bfloat16 has the range of float32."),
        x,
        "large",
    )


@rule("linalg_inv_ex linalg_solve_ex linalg_cholesky_ex linalg_slogdet linalg_solve_triangular")
def _singular(scene: Scene) -> Cause | None:
    text = f"{scene.op} got a matrix that is singular, or nearly so in {scene.dtype}."
    return Cause(text, ("Add a small multiple of the identity, or work in float64.",), scene[0])


def _empty(scene: Scene) -> Cause | None:
    x = scene[0]
    if x.tensor is None or x.tensor.layout.count:
        return None
    return Cause(
        f"The {scene.op} of no elements is {scene.outcome}: its input is {x.tensor.layout}.",
        ("Use `x.sum() / max(x.numel(), 1)`, or leave the term out when nothing is selected.",),
        x,
        "empty",
    )


def _overflow(scene: Scene, precise: float | None) -> Cause | None:
    if scene.dtype not in INEXACT:
        return None
    limit = largest(scene.dtype)
    tensors = [operand for operand in scene.operands if not math.isnan(operand.extreme)]
    x = max(tensors, key=lambda operand: abs(operand.extreme), default=None)
    is_certain = precise is not None and math.isfinite(precise)
    if x is None or not (is_certain or scene.outcome != "NaN" or abs(x.extreme) ** 2 > limit / 1e3):
        return None
    if is_certain and precise is not None and abs(precise) > limit:
        text = f"the result, {figure(precise)}, is beyond its largest value, {figure(limit)}"
    elif is_certain and abs(x.extreme) ** 2 < limit / 1e6:
        return Cause(
            f"{scene.op} runs out of precision in {scene.dtype}.",
            ("Compute it in a wider type, or add an epsilon that this type can hold.",),
            x,
        )
    else:
        text = f"an operand reaches {figure(x.extreme)}, and its largest value is {figure(limit)}"
    advice = ["Find out why the operand is so large: normalise the inputs, or clamp outliers."]
    if scene.dtype.startswith(_NARROW):
        scaled = (
            " Scale the operands before the product, not after."
            if scene.op in families.PRODUCTS
            else ""
        )
        advice.insert(0, f"Run this op in float32, or use bfloat16, which has its range.{scaled}")
    return Cause(f"{scene.op} overflows {scene.dtype}: {text}.", tuple(advice), x, "large")


def _unknown(scene: Scene) -> Cause:
    summary = scene.element.tensor.summary
    counted = f"; {share(summary.nonfinite, summary.count)} non-finite" if summary else ""
    return Cause(
        f"{scene.op} gives {scene.outcome} from finite operands{counted}.",
        (f"Check the operands against the domain of {scene.op}.",),
    )


def of_mask(scene: Scene, mask: Operand) -> Cause:
    """The op failed to remove an Inf that was written on purpose."""
    op = scene.op
    if op in families.EXPECT_MASKS or "attention" in op or "pool" in op:
        return Cause(
            f"A whole row is masked, and the {op} of nothing but -Inf is {scene.outcome}.",
            (
                "Leave at least one element of each row unmasked, or drop the empty rows.",
                "Or mask with `torch.finfo(x.dtype).min`, and zero those rows' results afterwards.",
            ),
            mask,
            "mask",
        )
    if op in families.GATHERS or families.is_loss(op):
        text = f"{op} picks an element that was masked with -Inf."
        advice = "The target and the mask disagree: unmask the target, or ignore that sample."
    elif op in ("mul", *families.PRODUCTS) and scene.outcome == "NaN":
        text = "0 * Inf is NaN: multiplying by 0 does not remove a mask."
        advice = "Replace the masked elements first, as with `x.masked_fill(mask, 0)`."
    else:
        text = f"{op} takes in an Inf that was written as a mask, and gives {scene.outcome}."
        advice = "Remove the masked elements before this op, or mask with a finite number."
    return Cause(text, (advice,), mask, "mask")
