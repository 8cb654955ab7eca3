"""The parts of a fault's operands that a script prints."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tdbg.analysis.elements import Element, broadcast_from
from tdbg.analysis.windows import window
from tdbg.model import families
from tdbg.model.dtypes import INEXACT
from tdbg.model.graph import Tensor
from tdbg.model.op import Trait
from tdbg.model.sketch import Look, Selection

_MOST_OPERANDS = 3
_MOST_ELEMENTS = 8


def at_operands(result: Element) -> Iterator[Look]:
    sources = [t for t in dict.fromkeys(result.tensor.sources) if t.layout.dtype in INEXACT]
    for source in sources[:_MOST_OPERANDS]:
        yield _look(result, source)


def _look(result: Element, source: Tensor) -> Look:
    site, shape = result.tensor.node.site, source.layout.shape
    if site.traits & Trait.POINTWISE and (at := broadcast_from(result, source).at) is not None:
        return Look(source, at, "element")
    inside = window(result, source) if result.at is not None and source.layout.count else None
    spans = [
        range(size)[part]
        for part, size in zip(inside or [slice(None)] * len(shape), shape, strict=True)
    ]
    selection: Selection = tuple(map(_index, spans, shape))
    if math.prod(map(len, spans)) <= _MOST_ELEMENTS:
        return Look(source, selection, "elements")
    return Look(source, selection, "highest" if site.op in families.EXPECT_MASKS else "largest")


def _index(span: range, size: int) -> int | slice:
    if len(span) == size:
        return slice(None)
    return span.start if len(span) == 1 else slice(span.start, span.stop)
