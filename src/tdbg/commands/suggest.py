"""The nearest known names to one that was mistyped."""

from __future__ import annotations

import difflib
import heapq
import re
from collections.abc import Collection

_MOST = 3
_MOST_COMPARED = 400  # difflib takes about 50 µs a name


def nearest(word: str, known: Collection[str]) -> list[str]:
    lowered = word.lower()
    containing = [name for name in known if lowered in name.lower()] if word[1:] else []
    if containing:
        return heapq.nsmallest(_MOST, containing, key=len)
    if len(known) > _MOST_COMPARED:
        pieces = set(re.findall(r"[a-z]{1,4}|\d+", lowered)[:8])
        known = heapq.nlargest(
            _MOST_COMPARED,
            known,
            key=lambda name: 8 * sum(map(name.__contains__, pieces)) - abs(len(name) - len(word)),
        )
    return difflib.get_close_matches(word[:200], known, _MOST, cutoff=0.5)


def hint(word: str, known: Collection[str], otherwise: str = "") -> str:
    """A sentence to put after an error's own, with its leading space."""
    *others, last = nearest(word, known) or [""]
    if not last:
        return f" {otherwise}" if otherwise else ""
    return f" Did you mean {', '.join(others)}{' or ' * bool(others)}{last}?"
