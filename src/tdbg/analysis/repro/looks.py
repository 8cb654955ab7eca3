"""The parts of a fault's operands that a script prints."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tdbg.analysis.elements import Element, broadcast_from
from tdbg.analysis.origins.windows import Window, window
from tdbg.model import families
from tdbg.model.dtypes import INEXACT, INTEGERS
from tdbg.model.graph import Tensor
from tdbg.model.op import Trait
from tdbg.model.sketch import Look, Selection

_MOST_OPERANDS = 3
_MOST_ELEMENTS = 8


def at_operands(result: Element) -> Iterator[Look]:
    is_pointwise = bool(result.tensor.node.site.traits & Trait.POINTWISE)
    telling = INEXACT | INTEGERS if is_pointwise else INEXACT
    sources = [t for t in dict.fromkeys(result.tensor.sources) if t.layout.dtype in telling]
    for source in sources[:_MOST_OPERANDS]:
        at = broadcast_from(result, source).at if is_pointwise else None
        yield _at_many(result, source) if at is None else Look(source, at, "element")


def _at_many(result: Element, source: Tensor) -> Look:
    shape = source.layout.shape
    spans = [range(n)[part] for part, n in zip(_read(result, source), shape, strict=True)]
    selection: Selection = tuple(map(_index, spans, shape))
    if math.prod(map(len, spans)) <= _MOST_ELEMENTS:
        return Look(source, selection, "elements")
    is_mask = result.tensor.node.meaning in families.EXPECT_MASKS
    return Look(source, selection, "highest" if is_mask else "largest")


def _read(result: Element, source: Tensor) -> Window:
    """The part of the operand that the element depends on, or else all of it."""
    node, at, rank = result.tensor.node, result.at, len(source.layout.shape)
    if at and node.meaning in families.SOFTMAXES and isinstance(dim := node.args[1], int):
        return tuple(slice(None) if d == dim % rank else slice(i, i + 1) for d, i in enumerate(at))
    inside = window(result, source) if at is not None and source.layout.count else None
    return inside or (slice(None),) * rank


def _index(span: range, size: int) -> int | slice:
    if len(span) == size:
        return slice(None)
    return span.start if len(span) == 1 else slice(span.start, span.stop)
