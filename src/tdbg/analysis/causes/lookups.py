"""Lookups that answer an index out of range with NaN, and not with an error."""

from __future__ import annotations

from tdbg.analysis.causes.rules import Rules
from tdbg.analysis.origins.scene import Cause, Scene

RULES = Rules()


@RULES.of("gather")
def _out_of_range(scene: Scene) -> Cause | None:
    table, indices = scene[0], scene[1]
    if table.tensor is None or indices.summary is None or scene.outcome != "NaN":
        return None
    # With several axes to an index, a summary does not tell which index was too large.
    which = "An index"
    if indices.tensor and indices.tensor.layout.shape[-1:] == (1,):
        which = f"The index {indices.low if indices.low < 0 else indices.high:.0f}"
    return Cause(
        f"{which} is outside the array, which is {table.tensor.layout}. "
        "This lookup gives NaN there, and raises no error.",
        (
            "Check the size of the table, or the number of classes, against the largest index.",
            "If that index marks padding, replace it before the lookup and mask the result.",
        ),
        indices,
        asks_float64=False,
    )
