"""NumPy's basic indexing, read from text, with the way back to a tensor's own indices."""

from __future__ import annotations

import math
import re
from types import EllipsisType
from typing import NamedTuple

from tdbg.analysis import wording
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.model.layout import Index

_Item = int | slice | EllipsisType | None
_INTEGER = re.compile(r"[-+]?\s*[0-9]{1,40}")
_NOTHING = ("None", "np.newaxis")


class Selection(NamedTuple):
    """Some elements of a tensor. A position counts the selected ones in row-major order.

    `axes` has the chosen indices of each of the tensor's dimensions, also of those that an
    integer takes away.
    """

    whole_shape: Index
    axes: tuple[range, ...]
    key: tuple[_Item, ...]

    def of(self, array: Array) -> Array:
        """A view, and an array also where NumPy would give a scalar."""
        return array[self.key if ... in self.key else (*self.key, ...)]

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes))

    @property
    def is_everything(self) -> bool:
        return self.size == math.prod(self.whole_shape)

    @property
    def long_dimensions(self) -> list[int]:
        """Those along which more than one element is selected."""
        return [dimension for dimension, axis in enumerate(self.axes) if len(axis) > 1]

    def index_at(self, position: int) -> Index:
        index = []
        for axis in reversed(self.axes):
            position, place = divmod(position, len(axis))
            index.append(axis[place])
        return tuple(reversed(index))

    def position_of(self, index: Index) -> int:
        if len(index) != len(self.axes):
            raise UsageError(
                f"{wording.index(index)} is no element's index: the shape is "
                f"{wording.index(self.whole_shape)}, so it takes {_numbers(len(self.axes))}."
            )
        position = 0
        for dimension, axis in enumerate(self.axes):
            number = _within(index[dimension], dimension, self.whole_shape)
            if number not in axis:
                raise UsageError(f"{wording.index(index)} is outside the slice that is shown.")
            position = position * len(axis) + axis.index(number)
        return position


def select(shape: Index, text: str = "") -> Selection:
    """`text` is such as "[0, -1, ::2]", or empty for everything."""
    key = _key(text) if text else ()
    items = [item for item in key if item is not None]
    if items.count(...) > 1:
        raise UsageError(f"{text} has `...` more than once.")
    if (given := len(items) - items.count(...)) > len(shape):
        raise UsageError(
            f"{text} has too many indices: the shape is {wording.index(shape)}, "
            f"so it takes {'at most ' * bool(shape)}{_numbers(len(shape))}."
        )
    at = items.index(...) if ... in items else len(items)
    items[at : at + 1] = [slice(None)] * (len(shape) - given)
    axes = []
    for dimension, item in enumerate(items):
        if isinstance(item, int):
            number = _within(item, dimension, shape)
            item = slice(number, number + 1)
        assert isinstance(item, slice)
        axes.append(range(shape[dimension])[item])
    return Selection(shape, tuple(axes), key)


def _key(text: str) -> tuple[_Item, ...]:
    if not (text.startswith("[") and text.endswith("]")):
        raise UsageError(f"the slice {text} does not end with `]`.")
    if re.search(r"\]\s*\[", text):
        raise UsageError(f"write {text} in one pair of brackets, as in [0, 2:5].")
    pieces = text[1:-1].strip().removesuffix(",").split(",")
    if len(pieces) > 32:
        raise UsageError(f"a slice takes at most 32 indices, not {len(pieces)}.")
    return tuple(_item(piece.strip(), text) for piece in pieces)


def _item(piece: str, text: str) -> _Item:
    if piece == "..." or piece in _NOTHING:
        return ... if piece == "..." else None
    words = [word.strip() for word in piece.split(":")]
    given = [word for word in words if word not in ("", "None")]
    if not piece or len(words) > 3 or not all(map(_INTEGER.fullmatch, given)):
        problem = f"{piece!r} is no index" if piece else "an index is missing"
        raise UsageError(
            f"in {text}, {problem}. A slice takes whole numbers, START:STOP:STEP and `...`; "
            "`eval` takes any NumPy index."
        )
    numbers = [int("".join(word.split())) if word in given else None for word in words]
    if numbers[2:] == [0]:
        raise UsageError(f"in {text}, the step of {piece} is 0.")
    return slice(*numbers) if len(numbers) > 1 else numbers[0]


def _within(number: int, dimension: int, shape: Index) -> int:
    if not -shape[dimension] <= number < shape[dimension]:
        raise UsageError(
            f"index {number} is out of range for dimension {dimension} "
            f"of the shape {wording.index(shape)}."
        )
    return number % shape[dimension]


def _numbers(count: int) -> str:
    return f"{count or 'no'} number{'s' * (count != 1)}"
