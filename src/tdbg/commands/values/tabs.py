"""What a tab of the web page shows: a tensor's values, another step's, or the difference."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from tdbg.analysis import wording
from tdbg.analysis.arrays import differences, slices
from tdbg.analysis.arrays.surveys import InMemory, Readable
from tdbg.commands.cursor import Cursor
from tdbg.commands.values import changes, display, sides
from tdbg.commands.values.sides import Side
from tdbg.commands.views import unstyled
from tdbg.errors import ValueUnavailable
from tdbg.model.graph import Tensor
from tdbg.model.layout import Index
from tdbg.model.summary import Health, Summary


@dataclass(frozen=True)
class Row:
    """The statistics of a whole tensor, or of a difference, which has no step."""

    label: str
    step: int | None
    dtype: str
    summary: Summary | None
    health: Health | None = None


@dataclass(frozen=True)
class Tab:
    """The last of `rows` describes `values`. `operands` are the two sides of a difference."""

    rows: list[Row]
    values: Readable | None
    why_no_values: str = ""
    warnings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    operands: list[Readable] = field(default_factory=list)
    largest: list[Index] = field(default_factory=list)


def current(cursor: Cursor, tensor: Tensor) -> Tab:
    return _alone(cursor, tensor, cursor.index.number, "Current", as_recorded=False)


def previous(cursor: Cursor, tensor: Tensor, against: int | None) -> Tab:
    step = sides.other_step(cursor, against)
    label = _other_label(cursor, step)
    if (twin := sides.twin_in(cursor, tensor, step)) is None:
        side = sides.from_history(cursor, tensor, step)
        return Tab([Row(label, step, tensor.layout.dtype, side.summary)], None, side.why_no_values)
    tab = _alone(cursor, twin, step, label, as_recorded=step == cursor.index.number)
    mismatches = sides.mismatches(Side(cursor.index.number, tensor, None), Side(step, twin, None))
    return replace(tab, warnings=[*tab.warnings, *mismatches])


def compared(cursor: Cursor, tensor: Tensor, against: int | None, tolerance: float) -> Tab:
    whole = slices.select(tensor.layout.shape)
    ours, theirs = (side.summarised(cursor, whole) for side in sides.read(cursor, tensor, against))
    rows = [
        Row(label, side.step, (side.tensor or tensor).layout.dtype, side.summary)
        for label, side in (("Current", ours), (_other_label(cursor, theirs.step), theirs))
    ]
    warnings = [*ours.warnings, *theirs.warnings, *sides.mismatches(ours, theirs)]
    if ours.values is None or theirs.values is None:
        assert ours.summary is not None and theirs.summary is not None
        remarks = ["Only the summaries are compared."]
        if (least := differences.least_change(ours.summary, theirs.summary)) and whole.size > 1:
            figure = wording.figure(least)
            remarks.append(f"By their extremes, some element differs by {figure} or more.")
        return Tab(rows, None, ours.why_no_values or theirs.why_no_values, warnings, remarks)
    report = display.reporter(cursor, "comparing")
    found = differences.between(ours.values, theirs.values, tolerance=tolerance, report=report)
    return Tab(
        [*rows, Row("Difference", None, found.values.dtype.name, found.summary)],
        InMemory(found.values),
        warnings=warnings,
        remarks=list(map(unstyled, changes.verdict(found, theirs, tolerance, "bad"))),
        operands=[InMemory(ours.values), InMemory(theirs.values)],
        largest=[change.at for change in found.largest] * (math.prod(found.values.shape) > 1),
    )


def _alone(cursor: Cursor, tensor: Tensor, step: int, label: str, *, as_recorded: bool) -> Tab:
    row = Row(label, step, tensor.layout.dtype, tensor.summary, tensor.health)
    try:
        is_recorded = tensor.summary and (as_recorded or cursor.present(tensor) is None)
        if is_recorded and (paged := cursor.values.paged(tensor)):
            return Tab([row], paged)
        side = sides.side_of(cursor, tensor, step, as_recorded=as_recorded)
    except ValueUnavailable as error:
        is_flagged = tensor.is_nonfinite and tensor.health is not None and tensor.health.nan is None
        return Tab([row], None, str(error), ["It has NaN or Inf."] * is_flagged)
    if side.values is None:
        return Tab([row], None, side.why_no_values)
    summary = side.summarised(cursor, slices.select(side.values.shape)).summary
    row = Row(label, step, side.values.dtype.name, summary)
    return Tab([row], InMemory(side.values), warnings=side.warnings)


def _other_label(cursor: Cursor, step: int) -> str:
    now = cursor.index.number
    return "Previous" if step < now else "Later" if step > now else "Recorded"
