"""Tensor filters as the program itself applies them, to each tensor as it is made."""

from __future__ import annotations

from collections.abc import Callable

from tdbg.commands.browsing.filters import expression
from tdbg.model.dtypes import Array
from tdbg.model.graph import Tensor

Reader = Callable[[], Array]
Test = Callable[[Tensor, Reader], bool]

# Those that the program has added. A test raises UsageError for any failure.
OWN: dict[str, Test] = {}


def test(text: str) -> Test:
    if text in OWN:
        return OWN[text]
    passes = expression("nonfinite" if text == "has_inf_or_nan" else text, OWN)
    return lambda tensor, read: passes(tensor)
