"""The debug ops of version 1: how a watch spells them, and what they give."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tdbg.errors import UsageError
from tdbg.model.dtypes import FLOATS, INTEGERS, Array
from tdbg.model.dumps import IDENTITY, NAN_COUNT, NUMERIC_SUMMARY, Header
from tdbg.model.summary import Summary
from tdbg.tfdbg.tensors import DTYPE_NUMBERS

_GATED = "gated_grpc"
_BOUNDS = ("lower_bound", "upper_bound")
_ATTRIBUTES = {
    IDENTITY: (_GATED,),
    NAN_COUNT: (_GATED,),
    NUMERIC_SUMMARY: (*_BOUNDS, "mute_if_healthy", _GATED),
}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_ELEMENTS_AT_ONCE = 2**16


class DebugOp(NamedTuple):
    name: str
    gated_grpc: bool = False
    lower_bound: float = -math.inf
    upper_bound: float = math.inf
    mute_if_healthy: bool = False

    @property
    def has_bounds(self) -> bool:
        return not (math.isinf(self.lower_bound) and math.isinf(self.upper_bound))

    def fits(self, dtype: str) -> bool:
        """TensorFlow's kernels, and the narrow floats for which it has none."""
        if self.name == NAN_COUNT:
            return dtype in FLOATS | INTEGERS
        is_real = dtype in FLOATS | INTEGERS or dtype == "bool"
        return dtype in DTYPE_NUMBERS and (is_real or self.name == IDENTITY)

    def mutes(self, output: Array) -> bool:
        return self.mute_if_healthy and not output[[2, 3, 7]].any()


def parse(text: str) -> DebugOp:
    """From `Op` or `Op(name=value;name=value)`."""
    match = re.fullmatch(r"\s*(\w*)\s*(?:\(([^()]*)\))?\s*", text)
    if match is None or match[1] not in _ATTRIBUTES:
        raise UsageError(
            f"there is no debug op {text!r}. Use {IDENTITY}, {NAN_COUNT} or {NUMERIC_SUMMARY}, "
            f"with any attributes as in {NUMERIC_SUMMARY}(lower_bound=-10;mute_if_healthy=true)."
        )
    name, bounds, flags = match[1], dict[str, float](), dict[str, bool]()
    for setting in filter(str.strip, re.split("[;,]", match[2] or "")):
        key, _, value = map(str.strip, setting.partition("="))
        if key not in _ATTRIBUTES[name]:
            known = ", ".join(_ATTRIBUTES[name])
            raise UsageError(f"{name} has no attribute {key!r}. It has {known}.")
        if key in bounds or key in flags:
            raise UsageError(f"{text} sets {key} twice.")
        if key in _BOUNDS:
            bounds[key] = _bound(key, value)
        elif value.lower() in _TRUTHS:
            flags[key] = _TRUTHS[value.lower()]
        else:
            raise UsageError(f"{key} is true or false, not {value!r}.")
    return DebugOp(
        name,
        flags.get(_GATED, False),
        bounds.get("lower_bound", -math.inf),
        bounds.get("upper_bound", math.inf),
        flags.get("mute_if_healthy", False),
    )


def _bound(key: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise UsageError(f"{key} takes a number, not {text!r}.")
    with np.errstate(all="ignore"):
        return float(np.float32(number))  # as TensorFlow holds it


def of_values(op: DebugOp, header: Header, array: Array | None) -> Array:
    """The output of an op other than the identity. An uninitialized tensor has no array."""
    with np.errstate(all="ignore"):  # The program may have set NumPy to raise.
        if op.name == NAN_COUNT:
            return np.array([sum(np.isnan(part).sum() for part in _parts(array))], np.int64)
        return _numeric_summary(op, header, array)


def of_summary(op: DebugOp, header: Header, summary: Summary) -> Array:
    """The same, for an op with no bounds. The mean and variance have about six digits."""
    if op.name == NAN_COUNT:
        return np.array([summary.nan], np.int64)
    signs = summary.negative, summary.zero, summary.positive
    ends = (summary.min, summary.max) if any(signs) else (math.inf, -math.inf)
    counts = [summary.nan, summary.neg_inf, *signs, summary.pos_inf]
    return _vector(header, counts, [*ends, summary.mean, summary.variance])


def _numeric_summary(op: DebugOp, header: Header, array: Array | None) -> Array:
    lower = op.lower_bound if math.isfinite(op.lower_bound) else -math.inf
    upper = op.upper_bound if math.isfinite(op.upper_bound) else math.inf
    counts = np.zeros(6)
    least, most, total, count = math.inf, -math.inf, 0.0, 0
    for part in _parts(array):
        is_low = part <= lower
        is_high = (part >= upper) & ~is_low
        within = part[~(is_low | is_high)]
        kinds = np.isnan(part), is_low, within < 0, within == 0, within > 0, is_high
        counts += [np.count_nonzero(kind) for kind in kinds]
        if (finite := part[np.isfinite(part)]).size:
            least, most = min(least, finite.min()), max(most, finite.max())
            total, count = total + finite.sum(), count + finite.size
    mean = variance = math.nan
    if count:
        mean = total / count
        squares = (np.square(part[np.isfinite(part)] - mean).sum() for part in _parts(array))
        variance = sum(squares) / count
    return _vector(header, counts.tolist(), [least, most, mean, variance])


def _vector(header: Header, counts: Sequence[float], moments: list[float]) -> Array:
    # A type that TensorFlow lacks gets its number for an invalid one.
    facts = DTYPE_NUMBERS.get(header.dtype, 0), len(header.shape), *header.shape
    return np.array([header.is_initialized, sum(counts), *counts, *moments, *facts], np.float64)


def _parts(array: Array | None) -> Iterator[Array]:
    """As float64, and few enough at a time that a large tensor needs no large copy."""
    if array is not None:
        flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
        for start in range(0, array.size, _ELEMENTS_AT_ONCE):
            yield flat[start : start + _ELEMENTS_AT_ONCE].astype(np.float64)
