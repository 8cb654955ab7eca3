"""Numbers, counts and places, as a report words them."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence

from tdbg.model.layout import Index
from tdbg.model.location import Frame
from tdbg.model.summary import Health, Summary

PHASES = {
    "input": "the input",
    "forward": "the forward pass",
    "backward": "the backward pass",
    "optimizer": "the update",
}


def figure(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    mantissa, _, exponent = f"{value + 0.0:.5g}".partition("e")
    if exponent:
        return f"{float(mantissa):.3g}e{int(exponent)}"
    return mantissa if abs(value) >= 1e4 else f"{value + 0.0:.4g}"


def exact_figure(value: float) -> str:
    """For a value whose last digits matter, such as one just above 1."""
    if float(value).is_integer() and abs(value) < 1e6:
        return str(int(value))
    return f"{value:.9g}" if figure(value) in ("1", "-1") else figure(value)


def index(at: Index) -> str:
    return f"[{', '.join(map(str, at))}]"


def listing(items: Sequence[object], most: int = 6, conjunction: str = "and") -> str:
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        return f"{', '.join(words)} and {len(items) - most:,} more"
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def share(count: int, total: int, noun: str = "element") -> str:
    """Such as "3 of 64 elements are"."""
    if total == 1:
        return f"the only {noun} is"
    if count == total:
        return f"all {total:,} {noun}s are"
    return f"{count:,} of {total:,} {noun}s {'is' if count == 1 else 'are'}"


def bad_kinds(summary: Summary) -> str:
    """Such as "NaN or -Inf"."""
    counts = {"NaN": summary.nan, "Inf": summary.pos_inf, "-Inf": summary.neg_inf}
    return listing([name for name, count in counts.items() if count], conjunction="or")


def bad_counts(summary: Summary) -> str:
    """Such as "NaN in 3 of 64"."""
    if not summary.nonfinite:
        return "finite"
    if summary.nonfinite == summary.count:
        return bad_kinds(summary) if summary.count == 1 else f"all {bad_kinds(summary)}"
    return f"{bad_kinds(summary)} in {summary.nonfinite:,} of {summary.count:,}"


def health(known: Health) -> str:
    """Such as "1 NaN and 2 -Inf in 64", with no figure that is not known."""
    if not known.is_nonfinite:
        return "no NaN" if known.is_nonfinite is None else "finite"
    counts = {"NaN": known.nan, "Inf": known.pos_inf, "-Inf": known.neg_inf}
    if not (kinds := {name: count for name, count in counts.items() if count}):
        return "NaN or Inf"
    if known.count == 1:
        return listing(list(kinds))
    among = f" in {known.count:,}" if known.count else ""
    return listing([f"{count:,} {name}" for name, count in kinds.items()]) + among


def value_range(summary: Summary) -> str:
    if math.isnan(summary.min):
        return bad_counts(summary) if summary.count else "empty"
    text = figure(summary.min)
    if summary.max != summary.min:
        text += f" to {figure(summary.max)}"
    elif summary.count > 1 and not summary.nonfinite:
        text = f"all {text}"
    return f"{bad_counts(summary)}, else {text}" if summary.nonfinite else text


def op_name(op: str) -> str:
    """An op's name without the parts that only the framework's internals have."""
    return op.removeprefix("foreach_").removeprefix("native_").removesuffix("_forward")


def place(frame: Frame | None) -> str:
    return f"{os.path.basename(frame.file)}:{frame.line}" if frame else "an unknown line"
