"""Results that do not fit in their type."""

from __future__ import annotations

import math

from tdbg.analysis.causes.rules import Rules, is_narrow
from tdbg.analysis.origins.scene import Cause, Scene
from tdbg.analysis.wording import figure
from tdbg.model import families
from tdbg.model.dtypes import INEXACT, largest

RULES = Rules()
_MASK_LITERAL = -1e8


@RULES.of("exp expm1 exp2 sinh cosh")
def _exponential(scene: Scene) -> Cause | None:
    x, limit = scene[0], math.log(largest(scene.dtype), 2 if scene.op == "exp2" else math.e)
    if scene.op.startswith("exp"):
        value, bound = x.high, f"above {limit:.3g}"
        advice = (
            "Use an op that never forms the large number: softmax, logsumexp, logcumsumexp, "
            "softplus or sigmoid. Or subtract the maximum first."
        )
    else:
        value, bound = x.extreme, f"beyond {limit + math.log(2):.3g} either way"
        advice = "Work with its logarithm, or clamp the input."
    if not abs(value) >= 0.99 * limit:
        return None
    text = f"{scene.op}({figure(value)}) overflows {scene.dtype}, as any input {bound} does."
    return Cause(text, (advice,), x, "large")


@RULES.of("to_copy copy")
def _cast(scene: Scene) -> Cause | None:
    x = scene[0]
    if x.tensor is None or not abs(x.extreme) > largest(scene.dtype):
        return None
    advice = [f"Scale or clamp the value before the cast, or keep it in {x.tensor.layout.dtype}."]
    if x.extreme <= _MASK_LITERAL:
        advice.append(f"For a mask, use `torch.finfo(torch.{scene.dtype}).min`, not a literal.")
    elif is_narrow(scene.dtype):
        advice.append("Or use bfloat16, which has the range of float32.")
    limit = figure(largest(scene.dtype))
    text = f"{figure(x.extreme)} does not fit in {scene.dtype}, whose largest value is {limit}."
    return Cause(text, tuple(advice), x, "large", asks_float64=False)


def of_any_op(scene: Scene, precise: float | None) -> Cause | None:
    """`precise` is what float64 gives for the element, if that is known."""
    operands = [operand for operand in scene.operands if math.isfinite(operand.extreme)]
    if scene.dtype not in INEXACT or not operands:
        return None
    x, limit = max(operands, key=lambda operand: abs(operand.extreme)), largest(scene.dtype)
    start = f"{scene.title} overflows {scene.dtype}, whose largest value is {figure(limit)}"
    is_avoidable = precise is not None and math.isfinite(precise)
    if precise is not None and is_avoidable and abs(precise) > limit:
        text = f"{start}: the result would be {figure(precise)}."
        return Cause(text, _advice(scene), x, "large", asks_float64=False)
    if abs(x.extreme) > math.sqrt(limit / 1e3):
        return Cause(
            f"{start}: an operand reaches {figure(x.extreme)}.", _advice(scene), x, "large"
        )
    if not is_avoidable:
        return None
    advice = "Compute it in a wider type, or add an epsilon that this type can hold."
    return Cause(f"{scene.title} runs out of range or precision in {scene.dtype}.", (advice,), x)


def _advice(scene: Scene) -> tuple[str, ...]:
    if not is_narrow(scene.dtype):
        return ()
    wider = "Run this op in float32, or in bfloat16, which has float32's range."
    scaled = "If the product is scaled down afterwards, scale an operand first instead."
    return (wider, scaled) if scene.op in families.PRODUCTS else (wider,)
