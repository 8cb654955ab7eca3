"""Stands in for `cython` where that is not installed."""

from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

compiled = False


def cclass(decorated: _Class) -> _Class:
    return decorated


no_gc = cclass
