"""A selection seen as a matrix, and the labels of its rows."""

from __future__ import annotations

from tdbg.analysis.arrays.slices import Selection


class Matrix:
    """The columns are the last dimension longer than 1, and the rows all those before it."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        *self._outer, self._along = selection.long_dimensions or [-1]
        self.column_indices = selection.axes[self._along] if selection.size > 1 else range(1)
        self.columns = len(self.column_indices)
        self.rows = selection.size // self.columns
        self._digits = [len(str(max(axis[0], axis[-1]))) for axis in selection.axes]

    @property
    def rows_in_slab(self) -> int:
        """How many rows differ only in the last of their dimensions."""
        return len(self._selection.axes[self._outer[-1]]) if self._outer else 1

    def label(self, row: int, column: int | None = None) -> str:
        """An element's index. With no column, it has `:` in the column's place."""
        index = self._selection.index_at(row * self.columns + (column or 0))
        words = [str(number).rjust(n) for number, n in zip(index, self._digits, strict=True)]
        if column is None and self.columns > 1:
            words[self._along] = ":"
        return f"[{', '.join(words)}]"
