"""Trees as rows, with the guide lines before them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from tdbg.commands.views import Phrase

_T = TypeVar("_T", bound=Hashable)
_Item = TypeVar("_Item")
_DEEPEST_GUIDES = 12  # Deeper rows show the guides of their nearest ancestors only.


class Outline(Generic[_Item]):
    """The rows under a root, in columns. In a graph, a vertex is opened once, nearest the root."""

    def __init__(
        self,
        root: _T,
        children: Callable[[_T], Sequence[_Item]],
        vertex: Callable[[_Item], _T],
        deepest: int,
    ) -> None:
        self._levels, below = _breadth_first(root, children, vertex, deepest)
        self.items: list[_Item] = []
        self.depths: list[int] = []
        self.parents: list[int] = []  # rows, or -1 under the root
        waiting = [(item, 1, -1) for item in reversed(below.pop(root))]
        while waiting:
            item, depth, parent = waiting.pop()
            row = len(self.items)
            self.items.append(item)
            self.depths.append(depth)
            self.parents.append(parent)
            if self._levels[reached := vertex(item)] == depth:
                for inner in reversed(below.pop(reached, ())):
                    waiting.append((inner, depth + 1, row))
        self._last_under = dict(zip(self.parents, range(len(self.items)), strict=True))

    def __len__(self) -> int:
        return len(self.items)

    def is_open(self, row: int) -> bool:
        return row + 1 < len(self.items) and self.parents[row + 1] == row

    def is_cut(self, vertex: Hashable, deepest: int) -> bool:
        """Whether the depth limit kept it from being opened anywhere."""
        return self._levels[vertex] == deepest

    def guides(self, row: int) -> Phrase:
        text, parent = "└ " if self._is_last(row) else "├ ", self.parents[row]
        for _ in range(_DEEPEST_GUIDES - 1):
            if parent < 0:
                break
            text = ("  " if self._is_last(parent) else "│ ") + text
            parent = self.parents[parent]
        return Phrase(text if parent < 0 else f"… {text[2:]}", "faint")

    def _is_last(self, row: int) -> bool:
        return self._last_under[self.parents[row]] == row

    def width(self, name_lengths: Sequence[int]) -> int:
        """Of the widest row with its guides."""
        pairs = set(zip(self.depths, name_lengths, strict=True))
        return max((2 * min(depth, _DEEPEST_GUIDES) + length for depth, length in pairs), default=0)


def _breadth_first(
    root: _T, children: Callable[[_T], Sequence[_Item]], vertex: Callable[[_Item], _T], deepest: int
) -> tuple[dict[Hashable, int], dict[_T, Sequence[_Item]]]:
    levels: dict[Hashable, int] = {root: 0}
    below: dict[_T, Sequence[_Item]] = {}
    waiting = [root]
    for current in waiting:
        if (level := levels[current]) == deepest:
            break
        below[current] = items = children(current)
        for reached in map(vertex, items):
            if reached not in levels:
                levels[reached] = level + 1
                waiting.append(reached)
    return levels, below
