"""The digests of all steps, kept within a budget however long the run is."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tdbg.model.dtypes import Array
from tdbg.recording import digests
from tdbg.recording.digests import ROW, BlockDigest

_MOST_BYTES = 128 * 10**6
_MOST_ROWS = 2**20
_ROWS_A_FILE = 4096
_DETAIL_BYTES_A_FILE = 2**18


def share_of(budget: int) -> int:
    return min(budget // 4, _MOST_BYTES)


class Ledger:
    """Half of the budget is for the rows, which are added up in pairs when they outgrow it.

    A quarter is for the copy that this takes. The rest holds each weight's own term, for as many
    of the first steps as fit, since the latest have their ops.
    """

    def __init__(self, path: Path, budget: int) -> None:
        self._path, self._budget = path, budget
        self._most_rows = max(min(budget // 2 // ROW.itemsize, _MOST_ROWS), 2)
        self._sizes: dict[str, int] = {}
        self._begin(-1)

    def add(self, blocks: Iterable[BlockDigest]) -> None:
        """If a write fails, it still has them all."""
        for block in blocks:
            if block.first_serial != self._first_serial:
                self._begin(block.first_serial)
            self._add(block)
        self._write()

    def sizes(self) -> dict[str, int]:
        return dict(self._sizes)

    def _begin(self, first_serial: int) -> None:
        self._remove(list(self._sizes))
        self._first_serial, self._span, self._steps = first_serial, 1, 0
        self._rows = np.zeros(self._most_rows, ROW)
        self._first_unwritten = self._written_names = self._detail_file = 0
        self._numbers: dict[str, int] = {}
        self._details: dict[int, Array] = {}  # of the file that is still growing
        self._has_room = True

    def _add(self, block: BlockDigest) -> None:
        step, numbers = block.step, self._numbers
        while step // self._span >= self._most_rows:
            halved = digests.folded(self._rows, 2)
            self._rows[: len(halved)], self._rows[len(halved) :] = halved, 0
            self._span, self._first_unwritten = 2 * self._span, 0
        terms = {
            numbers.setdefault(name, len(numbers)): _term(hashed, step)
            for name, hashed in block.weights.items()
        }
        sums = [_term(x, step) for x in (block.data, block.random, block.loss, block.gradients)]
        sums += [sum(terms.values()), sum((at + 1) * term for at, term in terms.items())]
        at = step // self._span
        self._rows[at] = tuple(
            (old + new) % 256 ** ROW[field].itemsize
            for field, (old, new) in enumerate(zip(self._rows[at].item(), sums, strict=True))
        )
        self._steps = max(self._steps, step + 1)
        self._first_unwritten = min(self._first_unwritten, at)
        if terms and self._has_room:
            self._add_details(step, terms)

    def _add_details(self, step: int, terms: dict[int, int]) -> None:
        size = len(self._details) * (8 + 4 * len(self._numbers))
        if step not in self._details and size > min(_DETAIL_BYTES_A_FILE, self._budget // 32):
            with contextlib.suppress(OSError):  # A diff can do without them, but not without rows.
                self._write_details()
            self._details, self._detail_file = {}, self._detail_file + 1
        row = np.zeros(len(self._numbers), np.uint32)
        earlier = self._details.get(step, row)
        row[: len(earlier)] = earlier
        row[list(terms)] = list(terms.values())
        self._details[step] = row

    def _write(self) -> None:
        span, end = self._span, -(-self._steps // self._span)
        start = self._first_unwritten // _ROWS_A_FILE * _ROWS_A_FILE
        prefix = f"digests-rows-{span}-"
        for first in range(start, end, _ROWS_A_FILE):
            name, rows = f"{prefix}{first:09d}.seg", self._rows[first:end][:_ROWS_A_FILE]
            self._sizes[name] = digests.write_rows(
                self._path / name, span, first, self._steps, rows
            )
        self._first_unwritten = end
        self._remove([n for n in self._sizes if "-rows-" in n and not n.startswith(prefix)])
        if self._written_names != len(self._numbers):
            names = list(self._numbers)
            self._sizes[digests.NAMES] = digests.write_names(self._path / digests.NAMES, names)
            self._written_names = len(names)
        self._write_details()

    def _write_details(self) -> None:
        name = f"digests-weights-{self._detail_file:09d}.seg"
        used = sum(size for n, size in self._sizes.items() if "-rows-" not in n and n != name)
        size = len(self._details) * (8 + 4 * len(self._numbers))
        self._has_room &= used + 2 * size <= self._budget // 4
        if self._details and self._has_room:
            self._sizes[name] = digests.write_details(
                self._path / name, list(self._details), list(self._details.values())
            )

    def _remove(self, names: list[str]) -> None:
        for name in names:
            del self._sizes[name]
            (self._path / name).unlink(missing_ok=True)


def _term(hashed: int, step: int) -> int:
    """It depends on the step, or two steps of a span could swap their values unseen."""
    return hashed * (2 * step + 1) % 2**32
