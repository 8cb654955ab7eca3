"""The parts of a view that show elements and figures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tdbg.analysis.arrays.histograms import Bin
from tdbg.analysis.arrays.ranges import Limits
from tdbg.analysis.arrays.slices import Selection
from tdbg.analysis.arrays.tiles import Tiles
from tdbg.commands.views import Tone, ViewPart
from tdbg.model.dtypes import Array
from tdbg.model.summary import Summary


@dataclass(frozen=True, eq=False)
class Grid(ViewPart):
    """The selected `values`, which are at least one, under their tensor's indices.

    At most `most` are shown: those around the position `marked`, or else the edges. `tone` is
    that of NaN and Inf.
    """

    values: Array
    selection: Selection
    summary: Summary
    most: int
    precision: int = 0
    highlighted: Limits = ()
    marked: int | None = None
    tone: Tone = "bad"


@dataclass(frozen=True)
class Histogram(ViewPart):
    """The summary gives the bars of NaN and Inf."""

    bins: list[Bin]
    summary: Summary
    tone: Tone = "bad"


@dataclass(frozen=True, eq=False)
class HeatMap(ViewPart):
    tiles: Tiles
    selection: Selection


@dataclass(frozen=True)
class Plot(ViewPart):
    """A value for each of `steps`, which rise.

    The line breaks at a value that cannot be drawn and, without `joins_gaps`, at missing steps.
    """

    steps: Sequence[int]
    values: Sequence[float]
    nonfinite_steps: Sequence[int]
    is_log: bool = False
    tone: Tone = "bad"
    joins_gaps: bool = False
    unit: str = "step"
