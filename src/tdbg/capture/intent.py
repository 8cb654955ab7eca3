"""Whether an op's non-finite output was written on purpose, as a mask or a marker."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from tdbg import imported
from tdbg.capture.log import OpLog, Value
from tdbg.model import families
from tdbg.model.dtypes import FLOATS, largest
from tdbg.model.op import Kind, Site, Trait, nonfinite_numbers

_LITERAL = re.compile(r"(?<![a-z])(inf|infinity|nan)(?![a-z_])", re.IGNORECASE)
_RECENT_NODES = 64


def is_deliberate(log: OpLog, value: Value) -> bool:
    inputs = log.inputs_of(value.node)
    for source in inputs:
        if source.is_suspect:
            return False
    site, arguments = log.sites[value.node], log.arguments[value.node]
    carriers = [source for source in inputs if source.is_nonfinite]
    if site.meaning in families.IMPORTS:
        return _is_literal(log, site, value) or _looks_like_mask(log, value)
    if site.kind is Kind.LEAF:
        return _looks_like_mask(log, value)
    if site.meaning in (families.COMPILED, families.CUDA_GRAPH):
        # We cannot look inside for a mask.
        return value.summary.nonfinite == value.summary.neg_inf < value.layout.count
    if site.kind is not Kind.COMPUTE:
        return bool(carriers)
    if site.meaning in families.MOVES and carriers:
        return site.meaning not in families.CASTS or _only_carries(value, carriers)
    if _writes_number(log, site, arguments, value):
        return True
    if not carriers:
        is_learned = site.meaning == "log" and value.node in log.differentiable
        return not is_learned and _builds_mask(site, inputs, value)
    if value.summary.nan and not any(source.summary.nan for source in carriers):
        return False
    if site.meaning in families.ADD_TO_PRODUCTS and carriers == inputs[:1]:
        return _only_carries(value, carriers)
    if value.node in log.weight_writes and value.summary.nan > inputs[0].summary.nan:
        return False  # A marker that an update brings into a weight spoils it.
    if families.combines_elements(site):
        # The least of "no result yet" markers is such a marker. A whole masked row is a mistake.
        is_marker = value.layout.count == 1 and not value.summary.nan
        return is_marker and site.meaning in ("min", "amin", "aminmax")
    if site.traits & Trait.POINTWISE:
        return _only_carries(value, carriers) or _builds_mask(site, inputs, value)
    return not value.summary.nan


def _is_literal(log: OpLog, site: Site, value: Value) -> bool:
    frame = site.stack[0] if site.stack else None
    if frame and _LITERAL.search(imported.line(frame.file, frame.line)):
        return True
    return value.layout.count == 1 and not _follows_readback(log, value.node)


def _looks_like_mask(log: OpLog, value: Value) -> bool:
    """Data of nothing but 0 and -Inf, of which NumPy has not just warned."""
    summary = value.summary
    is_warned = any(note.position == value.node for note in log.notes)
    return summary.count == summary.zero + summary.neg_inf and not is_warned


def _writes_number(log: OpLog, site: Site, arguments: Sequence[Any], value: Value) -> bool:
    numbers = nonfinite_numbers(arguments)
    if not numbers or _follows_readback(log, value.node):
        return False
    if site.meaning in families.FILLS:
        return True
    # As in `ones * -inf`. But `mask * -inf` also makes NaN of the zeros, which nobody means.
    makes_nan = value.summary.nan and not any(map(math.isnan, numbers))
    is_update = value.node in log.weight_writes  # by a learning rate that is not finite
    return bool(site.traits & Trait.POINTWISE) and not makes_nan and not is_update


def _follows_readback(log: OpLog, node: int) -> bool:
    """Whether a non-finite number may have come through Python, by `item()`."""
    return bool(log.suspects) and any(
        log.sites[earlier].meaning in families.READBACKS
        and any(source.is_suspect for source in log.inputs_of(earlier))
        for earlier in range(max(node - _RECENT_NODES, 0), node)
    )


def _only_carries(value: Value, carriers: list[Value]) -> bool:
    count = value.layout.count
    spread = sum(c.summary.nonfinite * count / c.layout.count for c in carriers)
    return value.summary.nonfinite <= spread + 0.5


def _builds_mask(site: Site, inputs: list[Value], value: Value) -> bool:
    """The logarithm of zeros and ones, or -Inf from the lowest finite number of a type."""
    result = value.summary
    if result.nan or result.pos_inf or not inputs:
        return False
    if site.meaning == "log":
        return result.negative == result.positive == 0 and result.zero > 0
    return any(
        source.layout.dtype in FLOATS and source.summary.min <= -0.99 * largest(source.layout.dtype)
        for source in inputs
    ) and (
        site.meaning in families.CASTS
        or site.meaning in ("add", "sub", "mul", "div", "log_softmax")
    )
