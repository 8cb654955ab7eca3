"""Why a derivative is not finite, in terms of the forward op that the user wrote."""

from __future__ import annotations

from tdbg.analysis.causes.rules import Rules, epsilon
from tdbg.analysis.origins.scene import Cause, Scene
from tdbg.analysis.wording import figure

RULES = Rules()
_MASK_FIRST = (
    "Make the operand safe before the op, as in `torch.where(ok, x, 1)`. A `where` or a mask after "
    "it hides the forward value, but not this gradient."
)


@RULES.of("sqrt")
def _root(forward: Scene) -> Cause | None:
    x = forward[0]
    if not x.is_zero:
        return None
    times_zero = " Times an incoming gradient of 0, that is NaN." * (forward.outcome == "NaN")
    of_length = ["For a distance or a length, `torch.linalg.vector_norm` has a gradient of 0 at 0."]
    return Cause(
        f"The gradient of sqrt is infinite at 0; {x.how_many('zero', 'input')}.{times_zero}",
        (
            f"Add an epsilon inside the root: `(x + {epsilon(forward.dtype)}).sqrt()`.",
            *(of_length if x.maker in ("sum", "add") else ()),
        ),
        x,
        "zero",
    )


@RULES.of("div reciprocal log log2 log10 rsqrt xlogy")
def _pole_at_zero(forward: Scene) -> Cause | None:
    x = forward[1 if forward.op in ("div", "xlogy") else 0]
    noun = "divisor" if forward.op == "div" else "input"
    if x.is_zero:
        text = f"The gradient of {forward.op} divides by 0; {x.how_many('zero', noun)}."
        return Cause(text, (_MASK_FIRST,), x, "zero")
    if x.value is None or abs(x.value) > 1e-3:
        return None
    return Cause(
        f"The gradient of {forward.op} overflows {forward.dtype} "
        f"where its {noun} is only {figure(x.value)}.",
        (f"Keep the {noun} further from 0, with a clamp or a larger epsilon.",),
        x,
    )


@RULES.of("pow")
def _power(forward: Scene) -> Cause | None:
    base, exponent = forward[0], forward[1]
    if base.is_zero and exponent.low < 1:
        return Cause(
            f"The gradient of x ** {figure(exponent.low)} is infinite at 0; "
            f"{base.how_many('zero', 'base')}.",
            ("Clamp the base at a small positive number before the power.",),
            base,
            "zero",
        )
    if not (base.low < 0 and exponent.tensor):
        return None
    return Cause(
        f"The gradient of pow by its exponent takes the log of the base, {figure(base.low)}.",
        ("Make the base positive, or keep the exponent out of training.",),
        base,
        "negative",
    )


@RULES.of("acos asin atanh acosh log1p")
def _edge_of_domain(forward: Scene) -> Cause | None:
    x = forward[0]
    edge = x.low if forward.op in ("acosh", "log1p") else x.extreme
    if abs(edge) != 1:
        return None
    return Cause(
        f"The gradient of {forward.op} is infinite at {figure(edge)}, the edge of its domain.",
        ("Clamp the input to at least `torch.finfo(x.dtype).eps` inside the domain.",),
        x,
    )


@RULES.of("atan2 hypot")
def _origin_of_plane(forward: Scene) -> Cause | None:
    if not (forward[0].is_zero and forward[1].is_zero):
        return None
    text = f"The gradient of {forward.op} is 0 / 0 where both its inputs are 0."
    return Cause(text, ("Add a small epsilon to one of the inputs.",), forward[1], "zero")


@RULES.of("std std_mean")
def _no_spread(forward: Scene) -> Cause | None:
    text = "The gradient of std divides by the std, which is 0 where all values are equal."
    return Cause(text, ("Use `(x.var() + 1e-8).sqrt()`.",), forward[0])


@RULES.of("linalg_svd linalg_eigh linalg_eig")
def _repeated_values(forward: Scene) -> Cause | None:
    return Cause(
        f"The gradient of {forward.op}'s vectors divides by the gaps between its values, "
        "and two of those are equal, or nearly so.",
        ("Use only the values (`svdvals`, `eigvalsh`), or add a little noise to the matrix.",),
        forward[0],
    )
