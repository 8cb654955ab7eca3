"""A comparison in words and tables."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.arrays import digits
from tdbg.analysis.arrays.differences import Change, Difference
from tdbg.analysis.figures.trends import STATISTICS
from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.links import Links
from tdbg.commands.values.sides import Side
from tdbg.commands.views import Column, Lazy, Listing, Phrase, Style, Text, Tone, ViewPart
from tdbg.model.dtypes import NUMPY_DTYPES
from tdbg.model.summary import Summary

# Each with its rank: on a narrow screen, the highest goes first.
_MOMENTS = {"min": 0, "max": 0, "mean": 0, "std": 1, "norm": 2}
_NONFINITE = {"NaN": "nan", "-Inf": "neg_inf", "+Inf": "pos_inf"}
_SIGNS = {"negative": 4, "zero": 3, "positive": 4}


def label(side: Side, opposite: Side) -> str:
    if side.rank is not None:
        return f"rank {side.rank}" + f", step {side.step}" * (side.step != opposite.step)
    if side.step != opposite.step:
        return f"step {side.step}"
    return "present" if side.changed else "recorded"


def verdict(difference: Difference, other: Side, tolerance: float, tone: Tone) -> list[Text]:
    """How many elements differ, and in which ways."""
    counts, total = difference.counts, difference.values.size
    if not total:
        return ["There are no elements."]
    if counts.changes:
        text = f"{wording.share(counts.changes, total).capitalize()} different."
    else:
        text = f"No element differs{' beyond the tolerance' * bool(counts.tolerated)}."
    base, norm = other.summary.norm if other.summary else 0, difference.summary.norm
    if 0 < base < math.inf and 0 < norm < math.inf and total > 1 and not counts.tolerated:
        text += f" That is a change of {wording.figure(100 * norm / base)}%, by norm."
    lines: list[Text] = [text]
    kinds: list[tuple[int, str, Tone | None]] = [
        (counts.became_nonfinite, "went from finite to NaN or Inf", tone),
        (counts.became_finite, "went from NaN or Inf to finite", "warn"),
        (counts.other_nonfinite, "went from one of NaN, Inf and -Inf to another", tone),
        (counts.same_nonfinite, "had the same NaN or Inf in both", None),
    ]
    lines += [
        Phrase(f"{cells.counted(count, 'element')} {what}.", style or "")
        for count, what, style in kinds
        if count
    ]
    if tolerance:
        lines.append(
            f"A tolerance of {tolerance:g}% counts up to {wording.figure(difference.bound)} as 0, "
            f"which hides {cells.counted(counts.tolerated, 'difference')}."
        )
    return lines


@dataclass(frozen=True)
class Tables:
    cursor: Cursor
    current: Side
    other: Side
    slice_text: str
    tone: Tone

    def statistics(self, difference: Difference | None) -> Listing:
        """Without a difference, the last row tells how each statistic has changed."""
        ours, theirs = self.current.summary, self.other.summary
        assert ours is not None and theirs is not None
        summaries = [ours, theirs, *([difference.summary] if difference else [])]
        table: dict[str, list[Text]] = {
            "": [*self._labels(), "difference" if difference else "change"]
        }
        if ours.count == 1:
            table["value"] = self._only_elements(summaries, difference)
        else:
            table |= _moments(summaries) | _counts(summaries, self.tone)
        ranks = _MOMENTS | _SIGNS
        columns = [Column(t, len(t), is_number=bool(t), rank=ranks.get(t, 0)) for t in table]
        return cells.listing(columns, list(zip(*table.values(), strict=True)))

    def elements(self, difference: Difference) -> list[ViewPart]:
        titles = [*(phrase.text for phrase in self._labels()), "difference"]
        numbers = [Column(title, len(title), is_number=True) for title in titles]
        lists = {"not finite at": difference.nonfinite, "largest at": difference.largest}
        return [
            cells.listing([Column(title, len(title)), *numbers], Lazy(found, self._row))
            for title, found in lists.items()
            if found
        ]

    def _only_elements(self, summaries: list[Summary], difference: Difference | None) -> list[Text]:
        numbers = [math.inf * (s.pos_inf - s.neg_inf) if s.inf else s.min for s in summaries]
        tensors = self.current.tensor, self.other.tensor or self.current.tensor
        dtypes = [NUMPY_DTYPES[tensor.layout.dtype] for tensor in tensors if tensor]
        dtypes += [difference.values.dtype] if difference else []
        texts = list(map(digits.extreme_text, numbers, dtypes))
        texts += [] if difference else [wording.figure(numbers[0] - numbers[1])]
        return list(map(self._toned, texts))

    def _toned(self, text: str) -> Phrase:
        return Phrase(text, self.tone if "NaN" in text or "Inf" in text else "")

    def _labels(self) -> list[Phrase]:
        pairs = (self.current, self.other), (self.other, self.current)
        return [Phrase(label(*pair), "", self._pt(pair[0], self.slice_text)) for pair in pairs]

    def _row(self, change: Change) -> list[Text]:
        at, *elements = change
        texts = (digits.texts(np.array([e]), self.cursor.settings.precision)[0] for e in elements)
        return [wording.index(at), *map(self._toned, texts)]

    def _pt(self, side: Side, slice_text: str) -> str:
        """Empty where `pt` would not show this side."""
        is_recorded_one = side is self.other and side.step == self.current.step and not side.rank
        if side.tensor is None or is_recorded_one:
            return ""
        options = ["-s"] * (side.values is None)
        target = side.tensor.name + slice_text
        links = Links(side.step, side.rank) if side.rank else self.cursor.links_in(side.step)
        return links.command("pt", *options, target=target)


def _moments(summaries: list[Summary]) -> dict[str, list[Text]]:
    columns: dict[str, list[Text]] = {}
    for name in _MOMENTS:
        numbers = _with_change(list(map(STATISTICS[name], summaries)))
        columns[name] = ["" if math.isnan(number) else wording.figure(number) for number in numbers]
    return columns


def _counts(summaries: list[Summary], tone: Tone) -> dict[str, list[Text]]:
    columns: dict[str, list[Text]] = {}
    for title in (*_NONFINITE, *_SIGNS):
        counts = [getattr(summary, _NONFINITE.get(title, title)) for summary in summaries]
        if title in _SIGNS or any(counts):
            style: Style = "" if title in _SIGNS else tone
            columns[title] = [
                Phrase(f"{n:,}", style if n else "faint") for n in _with_change(counts)
            ]
    return columns


def _with_change(numbers: list[float]) -> list[float]:
    return numbers if len(numbers) == 3 else [*numbers, numbers[0] - numbers[1]]
