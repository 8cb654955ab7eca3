"""The digest of every step, which `--hash` stores."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tdbg.model.dtypes import Array
from tdbg.recording import segment, typed

# Each field is a sum of hashes, so rows add up: over a step's blocks, and over a span of steps.
# In `locator` each weight counts by its number, which tells a lone weight that differs.
ROW = np.dtype(
    [("data", "<u2"), ("random", "<u2")]
    + [(name, "<u4") for name in ("loss", "gradients", "weights", "locator")]
)
NAMES = "digests-names.seg"
_OF_ROWS = ("span", "first", "steps")


class BlockDigest(NamedTuple):
    """Sums of hashes, and the hash of each weight as the step found it.

    `first_serial` changes when the steps so far turn out to have been setup.
    """

    first_serial: int
    step: int
    data: int
    random: int
    loss: int
    gradients: int
    weights: dict[str, int]


class Digests(NamedTuple):
    """A row for each `span` steps, of `steps` in all. `details` has each weight's term, by step."""

    span: int
    steps: int
    rows: Array
    names: list[str]
    details: dict[int, Array]


def folded(rows: Array, factor: int) -> Array:
    """Each `factor` rows, added up."""
    starts = np.arange(0, len(rows), factor)
    sums = np.zeros(len(starts), ROW)
    for name in (ROW.names or ()) if len(rows) else ():
        sums[name] = np.add.reduceat(rows[name], starts, dtype=ROW[name])
    return sums


def write_rows(path: Path, span: int, first: int, steps: int, rows: Array) -> int:
    return segment.write(path, {"span": span, "first": first, "steps": steps}, [rows.tobytes()])


def write_details(path: Path, steps: list[int], terms: list[Array]) -> int:
    table = np.zeros((len(terms), max(map(len, terms))), "<u4")
    for row, each in zip(table, terms, strict=True):
        row[: len(each)] = each
    return segment.write(path, {}, [np.array(steps, "<i8").tobytes(), table.tobytes()])


def write_names(path: Path, names: list[str]) -> int:
    return segment.write(path, {}, [segment.deflate(segment.dump_json(names))])


def read(part: Path, on_damage: Callable[[str], None]) -> Digests | None:
    """None without `--hash`. The rows end before a file that is missing or damaged."""
    pieces: dict[int, list[Array]] = {}
    covered: dict[int, int] = {}
    names: list[str] = []
    details: dict[int, Array] = {}
    for path in sorted(part.glob("digests-*.seg")):
        try:
            with segment.decoding(path):
                header, sections = segment.read(path)
                if path.name == NAMES:
                    names = typed.decode(list[str], segment.load_json(sections[0]))
                elif path.name.startswith("digests-weights-"):
                    steps = np.frombuffer(sections[0], "<i8").tolist()
                    table = np.frombuffer(sections[1], "<u4").reshape(len(steps), -1)
                    details.update(zip(steps, table, strict=True))
                elif path.name.startswith("digests-rows-"):
                    span, first, last = (typed.decode(int, header[key]) for key in _OF_ROWS)
                    typed.require_steps(span - 1, first, last)
                    typed.require(span.bit_count() == 1, "its span")
                    if first == sum(map(len, known := pieces.setdefault(span, []))):
                        known.append(np.frombuffer(sections[0], ROW))
                        covered[span] = min(last, sum(map(len, known)) * span)
        except FileNotFoundError:
            pass  # A live writer has folded it.
        except segment.Damaged as error:
            on_damage(str(error))
    if not covered:
        return None
    span = max(covered, key=covered.__getitem__)
    rows = np.concatenate(pieces[span])[: -(-covered[span] // span)]
    return Digests(span, covered[span], rows, names, details)
