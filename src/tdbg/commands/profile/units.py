"""Times and costs, as they are typed and as they are shown."""

from __future__ import annotations

import math
import re

from tdbg.analysis.profile.choosing import Interval
from tdbg.commands.views import Phrase
from tdbg.errors import UsageError

UNITS = {"us": 1e3, "ms": 1e6, "s": 1e9}  # in nanoseconds
_DECIMALS = {"us": 1, "ms": 3, "s": 6}
_TIME = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(ns|[uµ]s|ms|s)?")
_FORMS = "Write >100us, <2ms or [1ms,2s]."
_EIGHTHS = " ▏▎▍▌▋▊▉"
BAR = 10  # cells


def interval(text: str) -> Interval:
    """As tfdbg takes it. A number with no unit is in microseconds."""
    if bound := re.fullmatch(r"([<>])(=?)(.*)", text.strip()):
        sign, is_closed, time = bound[1], bound[2], _time(bound[3])
        if sign == ">":
            return Interval(time if is_closed else math.nextafter(time, math.inf), math.inf, text)
        return Interval(-math.inf, time if is_closed else math.nextafter(time, -math.inf), text)
    if not (ends := re.fullmatch(r"\[(.*),(.*)\]", text.strip())):
        raise UsageError(f"{text!r} is no range of time. {_FORMS}")
    low = _time(ends[1]) if ends[1].strip() else 0
    high = _time(ends[2]) if ends[2].strip() else math.inf
    if low > high:
        raise UsageError(f"{text} ends before it begins.")
    return Interval(low, high, text)


def in_unit(nanoseconds: float, unit: str) -> str:
    return f"{nanoseconds / UNITS[unit]:,.{_DECIMALS[unit]}f}"


def number(nanoseconds: float, unit: str) -> float:
    """For a command's data."""
    return round(nanoseconds) / UNITS[unit]


def duration(nanoseconds: float) -> str:
    """Such as "1.25 ms"."""
    unit = next((u for u in ("s", "ms") if nanoseconds >= UNITS[u] * 0.9995), "us")
    figure = nanoseconds / UNITS[unit]
    return f"{figure:,.0f} {unit}" if figure >= 100 else f"{figure:.3g} {unit}"


def share(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}%" if whole else ""


def bar(part: float, whole: float) -> Phrase:
    cells, eighths = divmod(round(8 * BAR * part / whole) if whole else 0, 8)
    return Phrase(("█" * cells + _EIGHTHS[eighths].strip()).ljust(BAR), "warn")


def _time(text: str) -> float:
    if not (found := _TIME.fullmatch(text.strip())):
        raise UsageError(f"{text.strip()!r} is no time. {_FORMS}")
    return float(found[1]) * (UNITS | {"ns": 1, "µs": 1e3})[found[2] or "us"]
