"""Ops that were given a value outside their domain."""

from __future__ import annotations

import math

from tdbg.analysis.causes.rules import Rules, epsilon
from tdbg.analysis.origins.origin import Trail
from tdbg.analysis.origins.scene import Cause, Operand, Scene
from tdbg.analysis.wording import exact_figure, figure
from tdbg.model.dtypes import FLOATS, INEXACT, largest
from tdbg.model.op import Stage

RULES = Rules()
_ROUNDING = 1e-3  # of its tensor's magnitude, within which a negative value may be meant as 0
# By the op that made the divisor.
_DIVISOR_ADVICE = {
    "": "The divisor is a Python number: check the code that computes it.",
    "linalg_vector_norm": "Clamp the norm, as in `.clamp(min={epsilon})`, or use `F.normalize`.",
    "std": "Add an epsilon to the spread: values that are all equal have none.",
    "std_mean": "Add an epsilon to the spread: values that are all equal have none.",
    "sum": "Clamp the sum: `.clamp(min=1)` if it is a count, else at a small epsilon.",
}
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


@RULES.of("div true_divide floor_divide remainder fmod reciprocal addcdiv")
def _division(scene: Scene) -> Cause | None:
    position = {"reciprocal": 0, "addcdiv": 2}.get(scene.op, 1)
    divisor, top = scene[position], scene[position - 1].value if position else 1.0
    if not divisor.is_zero:
        return _small_divisor(scene, top, divisor)
    dividend = figure(top) if top is not None else "0" if scene.outcome == "NaN" else "x"
    sign = "%" if scene.op in ("remainder", "fmod") else "/"
    text = f"{dividend} {sign} 0 is {scene.outcome}; {divisor.how_many('zero', 'divisor')}."
    return Cause(text, _divisor_advice(scene, divisor), divisor, "zero")


def _divisor_advice(scene: Scene, divisor: Operand) -> tuple[str, ...]:
    if scene.op == "addcdiv" and scene.node.stage is Stage.OPTIMIZER:
        return ("Give the optimizer an `eps` above 0: a weight with no gradient yet needs it.",)
    usual = "Keep the divisor away from 0, with a clamp or a small epsilon."
    advice = _DIVISOR_ADVICE.get(divisor.maker, usual).format(epsilon=epsilon(scene.dtype))
    if divisor.summary is None or divisor.summary.zero == divisor.summary.count:
        return (advice,)
    return advice, "If those elements should not count, leave them out before dividing, not after."


def _small_divisor(scene: Scene, top: float | None, divisor: Operand) -> Cause | None:
    """An overflow that is more the divisor's doing than the dividend's."""
    bottom = divisor.value
    if not top or not bottom or scene.dtype not in INEXACT or abs(top * bottom) > 1:
        return None
    if abs(top / bottom) <= largest(scene.dtype):
        return None
    text = f"{figure(top)} / {figure(bottom)} overflows {scene.dtype}: the divisor is nearly 0."
    return Cause(text, ("Keep the divisor further from 0, with a clamp or an epsilon.",), divisor)


@RULES.of("log log2 log10 xlogy")
def _logarithm(scene: Scene) -> Cause | None:
    x, name = (scene[1], "log") if scene.op == "xlogy" else (scene[0], scene.op)
    if x.low < 0 and scene.outcome == "NaN":
        return _negative(scene, name, x)
    if not x.is_zero:
        return None
    advice = [f"Keep the input above 0, as with `.clamp(min={epsilon(scene.dtype)})`."]
    if x.summary and x.summary.max <= 1:
        advice.append("For a probability, stay in log space: log_softmax, logsigmoid or logsumexp.")
    elif x.summary and x.summary.count > 1:
        advice.append("For counts or amounts that can be 0, use `log1p`.")
    return Cause(f"{name}(0) is -Inf; {x.how_many('zero', 'input')}.", tuple(advice), x, "zero")


@RULES.of("log1p xlog1py special_xlog1py")
def _shifted_logarithm(scene: Scene) -> Cause | None:
    x = scene[0 if scene.op == "log1p" else 1]
    if not x.low <= -1:
        return None
    result = "-Inf" if x.low == -1 else "NaN"
    return Cause(
        f"log1p({exact_figure(x.low)}) is {result}: it is finite only above -1.",
        ("Keep the input above -1, as with `.clamp(min=-1 + torch.finfo(x.dtype).eps)`.",),
        x,
    )


@RULES.of("sqrt rsqrt")
def _root(scene: Scene) -> Cause | None:
    x = scene[0]
    if x.low < 0 and scene.outcome == "NaN":
        return _negative(scene, scene.op, x)
    if scene.op == "sqrt" or not x.is_zero:
        return None
    advice = f"Add an epsilon inside the root: `(x + {epsilon(scene.dtype)}).rsqrt()`."
    return Cause(f"rsqrt(0) is Inf; {x.how_many('zero', 'input')}.", (advice,), x, "zero")


def _negative(scene: Scene, name: str, x: Operand) -> Cause:
    clamp = f"`.clamp(min={epsilon(scene.dtype)})`"
    scale = max(x.summary.magnitude, 1.0) if x.summary else 1.0
    if scene.dtype in FLOATS and -x.low < _ROUNDING * scale:
        advice = f"It is so near 0 that rounding may be to blame: use {clamp}."
    else:
        advice = f"Correct what makes the input negative. If it can rightly be so, use {clamp}."
    text = f"{name}({figure(x.low)}) is NaN; {x.how_many('negative', 'input')}."
    return Cause(text, (advice,), x, "negative")


@RULES.of("pow")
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


@RULES.of(" ".join(_DOMAINS))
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


@RULES.of("lgamma digamma polygamma")
def _pole(scene: Scene) -> Cause | None:
    x = next((operand for operand in scene.operands if operand.tensor), scene[0])
    if not x.low <= 0:
        return None
    text = f"{scene.op} has poles at 0 and at the negative integers, and got {figure(x.low)}."
    return Cause(text, ("Add a small epsilon to keep the input positive.",), x)


@RULES.of("cross_entropy")
def _label_out_of_range(scene: Scene) -> Cause | None:
    logits, labels = scene[0].tensor, scene[1]
    if logits is None or labels.tensor is None or labels.tensor.layout.dtype in INEXACT:
        return None
    classes = logits.layout.shape[-1]
    if labels.low >= 0 and labels.high < classes:
        return None
    label = exact_figure(labels.low if labels.low < 0 else labels.high)
    return Cause(
        f"A label is {label}, but the logits have only the classes 0 to {classes - 1}.",
        ("Correct the labels or the number of classes. Leave out samples that have no label.",),
        labels,
        "negative" if labels.low < 0 else "value",
        asks_float64=False,
    )


@RULES.of("native_batch_norm native_layer_norm native_group_norm weight_norm_interface")
def _normalisation(scene: Scene) -> Cause | None:
    if scene.arguments.get("eps", 0) > 0 or abs(scene[0].extreme) > 1e15:
        return None
    text = f"{scene.title} divides by a spread or a norm of 0, and has no epsilon."
    return Cause(text, ("Give it an `eps` above 0, or keep constant rows out of it.",), scene[0])


@RULES.of("linalg_inv_ex linalg_solve_ex linalg_cholesky_ex linalg_slogdet linalg_solve_triangular")
def _singular(scene: Scene) -> Cause | None:
    flaw = "not positive definite" if "cholesky" in scene.op else "singular"
    text = f"{scene.title} got a matrix that is {flaw}, or nearly so in {scene.dtype}."
    return Cause(text, ("Add a small multiple of the identity, or work in float64.",), scene[0])


def of_negative_determinant(trail: Trail) -> Cause | None:
    """`logdet` is no op of its own: it picks between `slogdet` and a NaN that it writes."""
    pickers = (t.node for t, _ in trail.path[:3] if t.node.meaning == "where")
    makers = {tensor.node.meaning for node in pickers for tensor in node.inputs}
    if not trail.origin.tensor.deliberate or not {"linalg_slogdet", "eq"} <= makers:
        return None
    return Cause(
        "The determinant is negative, so its logarithm is NaN.",
        ("Make the matrix positive definite, or take `slogdet` if its sign does not matter.",),
        asks_float64=False,
    )
