"""Whether a tensor of one run holds the same values as a tensor of the other."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

import numpy as np

from tdbg.analysis.diff.flow import Flow
from tdbg.errors import UsageError
from tdbg.model.dtypes import INEXACT, ITEMSIZES, Array, computable
from tdbg.model.graph import Step, Tensor
from tdbg.model.op import Kind
from tdbg.model.summary import COUNTS, Summary, counts_of, nonfinite_counts_of
from tdbg.recording.part import Part
from tdbg.summaries.hashing import NO_HASH, content_hash

_ALLOCATE = Kind.ALLOCATE  # Looking up a member of an enum is slow.
_SUMMING = 1e-5  # how far a summary's sums depend on the order of their terms
_EPSILONS = {"float64": 2**-52, "complex128": 2**-52, "float16": 2**-10, "bfloat16": 2**-7}
_WITH_SCRATCH = ("rnn", "attention", "cudnn_batch_norm", "lstm")


class Agreement(enum.Enum):
    SAME = enum.auto()  # element by element
    ALIKE = enum.auto()  # by their summaries
    UNKNOWN = enum.auto()
    DIFFERENT = enum.auto()


SAME, ALIKE, UNKNOWN, DIFFERENT = Agreement


class Tolerance(NamedTuple):
    rtol: float = 0.0
    atol: float = 0.0

    @classmethod
    def checked(cls, rtol: float, atol: float) -> Tolerance:
        for name, number in (("--rtol", rtol), ("--atol", atol)):
            if not isinstance(number, int | float) or not 0 <= number < math.inf:
                raise UsageError(f"{name} takes a finite number that is 0 or more, not {number}.")
        return cls(float(rtol), float(atol))

    @property
    def is_exact(self) -> bool:
        return not (self.rtol or self.atol)


EXACT = Tolerance()


class Side:
    """One run's step, and what is known of its tensors beyond their summaries."""

    def __init__(self, part: Part, step: Step) -> None:
        self.part, self.step = part, step
        self.flow = Flow(step)
        self.nodes = self.flow.nodes
        self.has_values = step.number in part.steps_with_values
        self._recorded = {
            block.serial: np.frombuffer(hashes, "<u8", len(hashes) // 8).tolist()
            for block in part.packed(step.number)
            if (hashes := block.hashes)
        }
        self.is_hashed = bool(self._recorded)
        self._made: dict[Tensor, int] = {}

    def recorded_hash(self, tensor: Tensor) -> int:
        hashes = self._recorded.get(tensor.node.block.serial, ())
        return hashes[tensor.position] if tensor.position < len(hashes) else NO_HASH

    def is_stored(self, tensor: Tensor) -> bool:
        return self.has_values and self.part.has(tensor)

    def stored(self, tensor: Tensor) -> Array | None:
        try:
            array = self.part.stored(tensor) if self.is_stored(tensor) else None
            return None if array is None else np.broadcast_to(array, tensor.layout.shape)
        except (UsageError, ValueError):  # Its summary is still there to go by.
            return None

    def hash_of_stored(self, tensor: Tensor) -> int:
        if tensor not in self._made:
            array = self.stored(tensor)
            is_numeric = array is not None and array.dtype.name in ITEMSIZES
            self._made[tensor] = (
                content_hash(array) if is_numeric and array is not None else NO_HASH
            )
        return self._made[tensor]


class Judge:
    def __init__(self, a: Side, b: Side, tolerance: Tolerance) -> None:
        self.a, self.b, self.tolerance = a, b, tolerance
        self._is_exact = tolerance.is_exact
        self._has_bits = (a.is_hashed or a.has_values) and (b.is_hashed or b.has_values)
        self._sums_alike = sums_alike(a.part, b.part)

    def __call__(self, x: Tensor, y: Tensor) -> Agreement:
        """`x` is of run A, and `y` of run B."""
        one, other = x.layout, y.layout
        if one.form or other.form:
            return _by_health(x, y)
        if one.shape != other.shape:
            return DIFFERENT
        if not one.count or _is_scratch(y):
            return SAME
        is_whole = one.dtype not in INEXACT and other.dtype not in INEXACT
        tolerance = EXACT if is_whole else self.tolerance  # No label or index is near another.
        if one.dtype != other.dtype:
            if self._is_exact and not is_whole:
                return DIFFERENT
        elif self._has_bits and (by_bits := self._by_bits(x, y)) is not None:
            return by_bits
        if x.summary is None or y.summary is None:
            return _by_health(x, y)
        is_strict = self._sums_alike and (one.strides, one.device) == (other.strides, other.device)
        return ALIKE if agree(x.summary, y.summary, tolerance, is_strict) else DIFFERENT

    def is_by_bits(self, x: Tensor, y: Tensor) -> bool:
        return self._has_bits and self._by_bits(x, y) is not None

    def _by_bits(self, x: Tensor, y: Tensor) -> Agreement | None:
        a, b = self.a, self.b
        ours, theirs = a.recorded_hash(x), b.recorded_hash(y)
        if not ((ours or a.is_stored(x)) and (theirs or b.is_stored(y))):
            return None
        ours, theirs = ours or a.hash_of_stored(x), theirs or b.hash_of_stored(y)
        if not (ours and theirs):
            return None
        if ours == theirs or self._is_exact or y.layout.dtype not in INEXACT:
            return SAME if ours == theirs else DIFFERENT
        if (first := a.stored(x)) is None or (second := b.stored(y)) is None:
            return None
        is_close = np.allclose(computable(second), computable(first), *self.tolerance, True)
        return ALIKE if is_close else DIFFERENT


def sums_alike(a: Part, b: Part) -> bool:
    """Whether equal tensors have equal summaries to the last bit, as one kernel made them."""
    one, other = a.status, b.status
    return (one.host, one.threads, one.engine) == (other.host, other.threads, other.engine)


def agree(x: Summary, y: Summary, tolerance: Tolerance, is_strict: bool) -> bool:
    """`is_strict` says that their sums were taken in the same order."""
    rtol, atol = tolerance
    if not (rtol or atol) and abs(x.min - y.min) + abs(x.max - y.max) > 0:
        return False  # That settles most pairs, in a tenth of the time.
    if x == y:
        return True
    counts = nonfinite_counts_of if rtol or atol else counts_of
    if counts(x) != counts(y):
        return False
    ends = atol + rtol * x.magnitude
    sums = atol + max(rtol, 0 if is_strict else _SUMMING) * _typical(x)
    gaps = zip(_gaps(x, y), (ends, ends, sums, sums, sums), strict=True)
    return not any(gap > bound for gap, bound in gaps)  # A gap is NaN if no element is finite.


def estimated_error(x: Tensor, y: Tensor) -> float:
    """How far their summaries lie apart, relative to A's. It is NaN if either has none."""
    one, other = x.summary, y.summary
    if one is None or other is None:
        return math.nan
    if one.nonfinite != other.nonfinite:
        return math.inf
    scales = [one.magnitude or other.magnitude] * 2 + [_typical(one) or _typical(other)] * 3
    shares = (gap / scale for gap, scale in zip(_gaps(one, other), scales, strict=True) if scale)
    return max((share for share in shares if share > 0), default=0.0)


def is_rounding(x: Tensor, y: Tensor) -> bool:
    """Whether they lie no further apart than sums in another order would."""
    if x.layout.shape != y.layout.shape or not {x.layout.dtype, y.layout.dtype} <= INEXACT:
        return False
    epsilon = max(_EPSILONS.get(t.layout.dtype, 2**-23) for t in (x, y))
    return estimated_error(x, y) <= min(256 * epsilon, 0.03)


def fingerprint(tensor: Tensor) -> tuple[object, ...] | None:
    """Equal for equal tensors, in any layout."""
    if (summary := tensor.summary) is None or math.isnan(summary.min):
        return None
    return tensor.layout.shape, summary.min, summary.max, summary.positive


def _typical(summary: Summary) -> float:
    return math.hypot(math.sqrt(abs(summary.variance)), summary.mean)


def _gaps(x: Summary, y: Summary) -> list[float]:
    spread = math.sqrt(abs(x.variance)) - math.sqrt(abs(y.variance))
    return [
        *map(abs, (x.min - y.min, x.max - y.max, x.mean - y.mean, x.mean_abs - y.mean_abs, spread))
    ]


def _is_scratch(tensor: Tensor) -> bool:
    """Memory that nothing has written, or that a kernel fills only in part for its backward op."""
    site = tensor.node.site
    if not tensor.slot or tensor.layout.dtype in INEXACT:
        return site.kind is _ALLOCATE
    return any(word in site.meaning for word in _WITH_SCRATCH)


def _by_health(x: Tensor, y: Tensor) -> Agreement:
    """A dump may tell only some counts. That it has no NaN says too little to call it alike."""
    if (one := x.health) is None or (other := y.health) is None:
        return UNKNOWN
    for name in ("is_nonfinite", "count", *COUNTS):
        ours, theirs = getattr(one, name), getattr(other, name)
        if None not in (ours, theirs) and ours != theirs:
            return DIFFERENT
    return UNKNOWN if one.positive is None or other.positive is None else ALIKE
