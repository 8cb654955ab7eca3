"""What the figures share: the labels along a horizontal axis."""

from __future__ import annotations

from collections.abc import Iterable


def ruler(labels: Iterable[tuple[int, str]], width: int) -> str:
    """Each label from its cell on. One that would touch another, or the edge, is left out."""
    line = ""
    for cell, label in labels:
        if (not line or cell + label.count(" ") > len(line)) and cell + len(label) <= width:
            line = line.ljust(cell) + label
    return line
