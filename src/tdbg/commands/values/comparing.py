"""`compare`: a tensor against itself in another step, or on another rank."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.arrays import differences, slices
from tdbg.analysis.arrays.differences import Difference
from tdbg.commands import cells, groups
from tdbg.commands.arguments import (
    PLACE,
    SLICED_TENSOR,
    integer,
    natural,
    step_numbers,
)
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.values import across, changes, display, printing, sides
from tdbg.commands.values.options import DISPLAY, Options
from tdbg.commands.values.sides import Side
from tdbg.commands.views import Paragraph, Phrase, Section, Text, View, ViewPart
from tdbg.errors import UsageError, ValueUnavailable
from tdbg.model.graph import Tensor

_LISTED = 5
_OFFERED_TOLERANCES = (0, 10, 50)


def _percentage(text: str) -> float:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number <= 100:
        raise UsageError(f"{text!r} is no percentage from 0 to 100.")
    return number


@command(
    "compare",
    group=groups.TENSORS,
    arguments=[
        SLICED_TENSOR,
        Argument(
            "-A",
            "--against",
            value="STEP",
            parse=integer,
            complete=step_numbers,
            help="the step to subtract (default: the one before)",
        ),
        Argument(
            "-t",
            "--tolerance",
            value="PERCENT",
            parse=_percentage,
            default=0.0,
            help="count a difference as 0 if it is at most this share of the largest finite one",
        ),
        Argument(
            "-l",
            "--largest",
            value="N",
            parse=natural,
            default=_LISTED,
            help=f"how many of the largest differences to list, and as many changes to or from "
            f"NaN or Inf (default: {_LISTED})",
        ),
        across.AGAINST_RANK,
        *DISPLAY,
        *PLACE,
    ],
    examples=[
        ("compare head.weight", "what the last update did to it"),
        ("compare filters.weight -t 50", "only the differences above half of the largest"),
        ("compare standardize/div_1:0[-1] -m", "where the last sample differs, at a glance"),
        ("compare head.weight.grad --step 9 -A 3", "step 9 against step 3, by their summaries"),
    ],
)
def compare(
    cursor: Cursor, name: str, against: int | None, tolerance: float, largest: int, **options: Any
) -> View:
    """Compare a tensor with itself in the step before, in any other, or on another rank.

    It shows the statistics of both and of the difference, which is this step minus the other. Then
    come the largest differences, and the difference as `pt` would show it, with `pt`'s options.

    The bound of a tolerance comes from the whole tensor, whatever the slice, and the difference is
    summarised after it. All statistics are of the slice, as in `pt`.

    A change to or from NaN or Inf is never tolerated. NaN in both steps is shown as NaN, and the
    same Inf in both as 0; neither counts as a change. Integers do not wrap, True counts as 1, and
    a complex difference counts by its magnitude. The dtypes may differ, but not the shapes.

    If a step's values were not kept, the recorded summaries are compared. Weights, their gradients
    and the loss have those from the first step on, thinned in a long run.

    While the stepper is open, the values are its present ones. `-A` with the stepper's own step
    compares them with the recorded ones.
    """
    tensor, slice_text = printing.find(cursor, name)
    selection = slices.select(tensor.layout.shape, slice_text)
    if (rank := options.pop("against_rank", None)) is None:
        current, other = sides.read(cursor, tensor, against)
    else:
        current, other = across.read(cursor, tensor, against, rank)
    shown = Options(**options)
    screen = _Screen(cursor, tensor, slice_text, other.step, tolerance, largest, other.rank)
    if current.values is None or other.values is None:
        if shown.write_path is not None:
            raise ValueUnavailable(current.why_no_values or other.why_no_values)
        whole = slices.select(tensor.layout.shape)
        return screen.of_summaries(*(side.summarised(cursor, whole) for side in (current, other)))
    difference = differences.between(
        current.values,
        other.values,
        selection=selection,
        tolerance=tolerance,
        most_listed=largest,
        report=display.reporter(cursor, "comparing"),
    )
    current, other = (side.summarised(cursor, selection) for side in (current, other))
    return screen.of_values(current, other, difference, selection, shown)


@dataclass(frozen=True)
class _Screen:
    cursor: Cursor
    tensor: Tensor
    slice_text: str
    against: int
    tolerance: float
    largest: int
    against_rank: str | None

    def of_values(
        self,
        current: Side,
        other: Side,
        difference: Difference,
        selection: slices.Selection,
        options: Options,
    ) -> View:
        tone, values = printing.tone(self.tensor), difference.values
        subject = display.Subject(values, selection, difference.summary, self._link, tone)
        title = f"{changes.label(current, other)} minus {changes.label(other, current)}"
        heading = cells.heading("Difference", Phrase(f"  {values.dtype.name}, {title}", "faint"))
        grid = display.show(self.cursor, subject, options, [heading])
        notes = [self._heading(self.slice_text, values.shape), *self._warnings(current, other)]
        notes += changes.verdict(difference, other, self.tolerance, tone)
        tables = changes.Tables(self.cursor, current, other, self.slice_text, tone)
        parts: list[ViewPart] = [Section("", list(map(Paragraph, notes)))]
        parts += [tables.statistics(difference)] if values.size else []
        parts += tables.elements(difference) if values.size > 1 else []
        is_plain = options == Options() and values.size <= 1
        parts += [] if is_plain else grid.parts

        def side_data(side: Side) -> dict[str, Any]:
            assert side.values is not None
            chosen, places = selection.of(side.values), grid.data.get("indices")
            return _side_data(side) | {"values": chosen[np.ix_(*places)] if places else chosen}

        data = self._identity() | {
            "current": side_data(current),
            "other": side_data(other),
            "difference": grid.data,
            "bound": difference.bound,
            "counts": difference.counts._asdict(),
            "largest": list(map(_change_data, difference.largest)),
            "nonfinite": list(map(_change_data, difference.nonfinite)),
        }
        return View(data, parts, [*grid.menu, *self._narrowing(difference), *self._menu()])

    def of_summaries(self, current: Side, other: Side) -> View:
        assert current.summary is not None and other.summary is not None
        least = differences.least_change(current.summary, other.summary)
        notes = [self._heading("", self.tensor.layout.shape), *self._warnings(current, other)]
        scope = " of the whole tensor" * bool(self.slice_text)
        notes.append(f"Only the summaries{scope} are compared.")
        if least and current.summary.count > 1:
            figure = wording.figure(least)
            notes[-1] = f"{notes[-1]} By their extremes, some element differs by {figure} or more."
        tables = changes.Tables(self.cursor, current, other, "", printing.tone(self.tensor))
        data = self._identity() | {
            "current": _side_data(current),
            "other": _side_data(other),
            "difference": None,
            "least_change": least,
        }
        parts = [Section("", list(map(Paragraph, notes))), tables.statistics(None)]
        return View(data, parts, self._menu())

    def _identity(self) -> dict[str, Any]:
        return {
            "name": self.tensor.name,
            "slice": self.slice_text or None,
            "whole_shape": self.tensor.layout.shape,
            "tolerance": self.tolerance,
        }

    def _heading(self, slice_text: str, shape: tuple[int, ...]) -> Text:
        tensor, step = self.tensor, self.cursor.index.number
        whole = f" of {wording.index(tensor.layout.shape)}" if slice_text else ""
        other = "the recording" if self.against == step else f"step {self.against}"
        if self.against_rank is not None:
            other = f"rank {self.against_rank}" + f" in {other}" * (self.against != step)
        return [
            self.cursor.links.node(tensor.node.name, "strong")._replace(text=tensor.name),
            Phrase(slice_text, "strong"),
            f"  {tensor.layout.dtype} {wording.index(shape)}{whole}  ",
            Phrase(f"step {step} against {other}", "faint"),
        ]

    def _warnings(self, current: Side, other: Side) -> Iterator[Text]:
        for side in (current, other):
            if why := side.why_no_values:
                yield Phrase(why[0].upper() + why[1:], "warn")
            yield from (Phrase(text, "warn") for text in side.warnings)
        yield from (Phrase(text, "warn") for text in sides.mismatches(current, other))

    def _link(self, *options: str, tolerance: float | None = None, is_whole: bool = False) -> str:
        tolerance = self.tolerance if tolerance is None else tolerance
        usual = self.cursor.index.number - (self.against_rank is None)
        words = ["-A", str(self.against)] * (self.against != usual)
        words += [] if self.against_rank is None else ["-R", self.against_rank]
        words += ["-t", f"{tolerance:.15g}"] * bool(tolerance)
        words += ["-l", str(self.largest)] * (self.largest != _LISTED)
        target = self.tensor.name + self.slice_text * (not is_whole)
        return self.cursor.links.command("compare", *words, *options, target=target)

    def _narrowing(self, difference: Difference) -> list[Phrase]:
        counts = difference.counts
        offered = _OFFERED_TOLERANCES if counts.different + counts.tolerated > 1 else ()
        menu = [
            Phrase(f"tolerance {percent}%", "", self._link(tolerance=percent))
            for percent in offered
            if percent != self.tolerance
        ]
        return menu + [Phrase("whole", "", self._link(is_whole=True))] * bool(self.slice_text)

    def _menu(self) -> list[Phrase]:
        usual = self.cursor.links.menu(self.tensor.node, self.tensor)
        return [item for item in usual if item.text in ("node", "why", "trend")]


def _side_data(side: Side) -> dict[str, Any]:
    return {
        "step": side.step,
        **(
            {}
            if side.rank is None
            else {
                "rank": int(side.rank.partition(".")[0]),
                "process": side.rank,
                "caution": side.caution or None,
            }
        ),
        "dtype": side.tensor and side.tensor.layout.dtype,
        "summary": cells.summary_data(side.summary),
        "values": None,
        "why_no_values": side.why_no_values or None,
        "is_rounded": side.is_rounded,
        "changed": side.changed or None,
    }


def _change_data(change: differences.Change) -> dict[str, Any]:
    at, current, other, difference = change
    return {"index": at, "current": current, "other": other, "difference": difference}
