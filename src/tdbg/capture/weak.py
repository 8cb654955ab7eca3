"""Weak references whose callbacks run no Python code.

A signal handler may run in any Python code, and within a callback Python only prints what it
raises. So with the standard library's containers, the program could lose a Ctrl-C or a timeout.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterator, MutableMapping
from typing import Any, TypeVar

_K = TypeVar("_K")
_T = TypeVar("_T")


def dropping(thing: _T, table: dict[_K, Any], key: _K) -> weakref.ref[_T]:
    """While it is held, `key` leaves `table` when `thing` dies."""
    return weakref.ref(thing, functools.partial(table.pop, key))


class WeakValues(MutableMapping[_K, _T]):
    def __init__(self) -> None:
        self._refs: dict[_K, weakref.ref[_T]] = {}

    def __getitem__(self, key: _K) -> _T:
        if (thing := self._refs[key]()) is None:
            raise KeyError(key)
        return thing

    def __contains__(self, key: object) -> bool:
        return key in self._refs

    def __setitem__(self, key: _K, thing: _T) -> None:
        self._refs[key] = dropping(thing, self._refs, key)

    def __delitem__(self, key: _K) -> None:
        del self._refs[key]

    def clear(self) -> None:
        self._refs.clear()

    def __len__(self) -> int:
        return len(self._refs)

    def __iter__(self) -> Iterator[_K]:
        for key, ref in self._refs.copy().items():
            if (held := ref()) is not None:  # It lives until the caller has looked it up.
                yield key
                del held
