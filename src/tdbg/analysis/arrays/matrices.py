"""A slice of a tensor of any rank, laid out in rows and columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tdbg.analysis.arrays import slices
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.model.layout import Index

_WRAP = 10  # columns, so that an index is its row's plus one digit


class Matrix(NamedTuple):
    """The columns run along the last long dimension, and the rows along all those before it.

    With only one long dimension, that is wrapped.
    """

    selection: slices.Selection

    @property
    def columns(self) -> int:
        lengths = [len(self.selection.axes[d]) for d in self.selection.long_dimensions]
        return lengths[-1] if lengths[1:] else min([_WRAP, *lengths] if lengths else [1])

    @property
    def rows(self) -> int:
        return -(-self.selection.size // self.columns)

    def positions(self, rows: range, columns: range) -> Array:
        """Where those of these cells that exist lie in the whole tensor, row after row."""
        rows, columns = rows[: max(self.rows - rows.start, 0)], columns[: self._room(columns)]
        cells = np.add.outer(np.array(rows, int) * self.columns, np.array(columns, int))
        rest = cells[cells < self.selection.size]
        positions: Array = np.zeros_like(rest)
        stride = 1
        for axis, size in zip(
            self.selection.axes[::-1], self.selection.whole_shape[::-1], strict=True
        ):
            rest, place = np.divmod(rest, len(axis))
            positions += (axis.start + place * (axis.step if len(axis) > 1 else 0)) * stride
            stride *= size
        return positions

    def _room(self, columns: range) -> int:
        return max(self.columns - columns.start, 0)


def of_boxes(shape: Index, boxes: Sequence[str]) -> tuple[Matrix, list[str]]:
    """Each box has the index or range of one dimension. With them comes what is wrong with each.

    A box that is missing, empty or wrong selects all of its dimension.
    """
    axes, problems = [], []
    for dimension, size in enumerate(shape):
        try:
            axes.append(_axis("".join(boxes[dimension : dimension + 1]).strip(), size))
            problems.append("")
        except UsageError as error:
            axes.append(range(size))
            problems.append(str(error))
    key = tuple(slice(a.start, None if a.stop < 0 else a.stop, a.step) for a in axes)
    return Matrix(slices.Selection(shape, tuple(axes), key)), problems


def _axis(box: str, size: int) -> range:
    if not box or not size:
        return range(size)
    allowed = f"Give an index from {-size} to {size - 1}, or START:STOP."
    try:
        selection = slices.select((size,), f"[{box}]")
    except UsageError:
        raise UsageError(f"{box} is no index of this dimension. {allowed}") from None
    if len(selection.key) > 1 or not selection.size:
        raise UsageError(f"{box} selects no element. {allowed}")
    return selection.axes[0]
