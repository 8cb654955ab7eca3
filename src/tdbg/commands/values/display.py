"""The view of an array: its elements, its summary and its figures."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.arrays import digits, histograms, ranges, scans, tiles
from tdbg.analysis.arrays.slices import Selection
from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.values import npy
from tdbg.commands.values.options import Options
from tdbg.commands.values.parts import Grid, HeatMap, Histogram
from tdbg.commands.views import (
    Column,
    Listing,
    Paragraph,
    Phrase,
    Section,
    Text,
    Tone,
    View,
    ViewPart,
)
from tdbg.model.dtypes import Array
from tdbg.model.summary import Summary

ROUNDED = (
    "was recomputed on another kind of device, or came out only close to its recorded summary. "
    "Its last digits may differ from the program's."
)
_EDGE = 3  # elements at each end of a dimension, in data that is cut
_MOMENT_DIGITS = 7
_MAP_ROWS, _MAP_COLUMNS = 48, 512


@dataclass(frozen=True, eq=False)
class Subject:
    """The selected `values` and their summary. `link` makes the same command with other options."""

    values: Array
    selection: Selection
    summary: Summary
    link: Callable[..., str]
    tone: Tone = "bad"


def reporter(cursor: Cursor, task: str) -> scans.Report:
    return functools.partial(cursor.progress.report, task)


def show(cursor: Cursor, subject: Subject, options: Options, heading: list[ViewPart]) -> View:
    return _Display(cursor, subject, options).view(heading)


def summary_tables(summary: Summary, dtype: np.dtype[Any], tone: Tone) -> list[ViewPart]:
    counts = {
        "NaN": summary.nan,
        "-Inf": summary.neg_inf,
        "negative": summary.negative,
        "zero": summary.zero,
        "positive": summary.positive,
        "+Inf": summary.pos_inf,
        "total": summary.count,
    }
    row = {
        title: Phrase(f"{count:,}", "faint" if not count else "" if title.islower() else tone)
        for title, count in counts.items()
    }
    if math.isnan(summary.min):
        return [_one_row(row)]
    moments = {
        "min": digits.extreme_text(summary.min, dtype),
        "max": digits.extreme_text(summary.max, dtype),
        "mean": digits.float_text(np.float64(summary.mean), _MOMENT_DIGITS),
        "std": digits.float_text(np.sqrt(np.float64(summary.variance)), _MOMENT_DIGITS),
    }
    return [_one_row(row), _one_row({title: Phrase(text) for title, text in moments.items()})]


def _one_row(row: dict[str, Phrase]) -> Listing:
    columns = [Column(title, len(cell.text), is_number=True) for title, cell in row.items()]
    return Listing(columns, [list(row.values())])


class _Display:
    def __init__(self, cursor: Cursor, subject: Subject, options: Options) -> None:
        self._cursor, self._subject, self._options = cursor, subject, options
        values, summary = subject.values, subject.summary
        most = values.size if options.all else cursor.settings.print_threshold
        self._most = min(most, options.glance or most)
        self._is_cut = values.size > self._most
        self._first_bad = scans.first_bad(values, summary, reporter(cursor, "finding NaN and Inf"))
        self._limits = ranges.limits(options.ranges or [], values.dtype)
        self._data: dict[str, Any] = {
            "dtype": values.dtype.name,
            "shape": values.shape,
            **(_edges(values, most) if values.size > most else {"values": values}),
            "is_cut": values.size > most,
            "summary": cells.summary_data(summary),
            "first_bad": None,
        }

    def view(self, heading: list[ViewPart]) -> View:
        subject, options = self._subject, self._options
        parts: list[ViewPart] = [Section("", [*heading, *map(Paragraph, self._notes())])]
        if options.numeric_summary:
            parts += summary_tables(subject.summary, subject.values.dtype, subject.tone)
        if subject.values.size:
            parts += [self._histogram()] if options.histogram else []
            parts += [self._heat_map()] if options.heat_map else []
            parts += self._elements() if options.wants_elements else []
        return View(self._data, parts, self._menu())

    def _notes(self) -> list[Text]:
        options, values = self._options, self._subject.values
        notes = [self._content()] if values.size != 1 or not options.wants_elements else []
        if options.first_bad and self._first_bad is None:
            notes.append(Phrase("There is no NaN or Inf.", "good"))
        if self._first_bad is not None:
            self._data["first_bad"] = self._subject.selection.index_at(self._first_bad)
        if options.ranges is not None:
            count = ranges.count_within(values, self._limits, reporter(self._cursor, "counting"))
            self._data["highlighted"] = count
            where = " or ".join(map(str, options.ranges))
            share = f"{count:,} of {cells.counted(values.size, 'element')}"
            percent = f" ({100 * count / values.size:.4g}%)" if count else ""
            notes.append([Phrase("Highlighted", "highlight"), f": {share}{percent} in {where}."])
        if options.write_path is not None:
            self._data["written"] = path = npy.file_name(options.write_path)
            notes.append(Phrase(npy.save(self._cursor, values, path), "good"))
        return notes

    def _content(self) -> Text:
        subject, summary = self._subject, self._subject.summary
        if not summary.count:
            return "There are no elements."
        content = wording.value_range(summary)
        if subject.values.dtype.kind == "b":
            content = f"{summary.positive:,} True"
        elif subject.values.dtype.kind == "c" and summary.count > summary.nonfinite:
            content += " in magnitude"
        if self._first_bad is None:
            return f"{cells.counted(summary.count, 'element')}, {content}."
        bad, comma, rest = content.partition(", else")
        index = wording.index(subject.selection.index_at(self._first_bad))
        first = f"The first {'NaN' if summary.nan else 'Inf'} is at {index}"
        jump = Phrase(first, "command", subject.link(*self._options.kept_words, "-b"))
        return [Phrase(bad[0].upper() + bad[1:], subject.tone), f"{comma}{rest}. ", jump, "."]

    def _elements(self) -> list[ViewPart]:
        subject, options = self._subject, self._options
        marked = self._first_bad if options.first_bad else None
        grid = Grid(
            subject.values,
            subject.selection,
            subject.summary,
            self._most,
            self._cursor.settings.precision,
            self._limits,
            marked,
            subject.tone,
        )
        if not self._is_cut:
            return [grid]
        shown = "the edges are" if marked is None else "the elements around it are"
        everything = Phrase(f"-a prints all {subject.values.size:,}", "command", self._all())
        return [grid, Paragraph([Phrase(f"Only {shown} shown; ", "faint"), everything, "."])]

    def _histogram(self) -> Histogram:
        subject = self._subject
        report = reporter(self._cursor, "making the histogram")
        bins = histograms.histogram(subject.values, subject.summary, report=report)
        self._data["histogram"] = [
            {"low": float(low), "high": float(high), "count": count} for low, high, count in bins
        ]
        return Histogram(bins, subject.summary, subject.tone)

    def _heat_map(self) -> HeatMap:
        report = reporter(self._cursor, "making the heat map")
        found = tiles.tiles(self._subject.values, _MAP_ROWS, _MAP_COLUMNS, report)
        self._data["heat_map"] = found._asdict()
        return HeatMap(found, self._subject.selection)

    def _all(self) -> str:
        options = self._options
        return self._subject.link(*options.kept_words, *["-b"] * options.first_bad, "-a")

    def _menu(self) -> list[Phrase]:
        options, link = self._options, self._subject.link
        has_many = self._subject.values.size > 1
        can_jump = self._first_bad is not None and has_many and not options.first_bad
        offers = [
            ("all", self._all(), self._is_cut),
            ("first bad", link(*options.kept_words, "-b"), can_jump),
            ("values", link(), not options.wants_elements),
            ("summary", link("-s"), has_many and not options.numeric_summary),
            ("histogram", link("-H"), has_many and not options.histogram),
            ("heat map", link("-m"), has_many and not options.heat_map),
        ]
        return [Phrase(text, "", command) for text, command, is_offered in offers if is_offered]


def _edges(values: Array, most: int) -> dict[str, Any]:
    """At most `most` elements from the ends of each dimension, and their places in `values`."""
    places = []
    for size in reversed(values.shape):
        count = min(size, 2 * _EDGE, most)
        places.append([*range(count - count // 2), *range(size - count // 2, size)])
        most //= count
    places.reverse()
    return {"values": values[np.ix_(*places)], "indices": places}
