"""One figure for each rank and step, and the ranks that stand out."""

from __future__ import annotations

import bisect
import itertools
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.figures import course
from tdbg.analysis.job import Job
from tdbg.model.dtypes import Array
from tdbg.recording.part import Part

FIGURES = {"loss": "loss", "grad": "gradient norm", "nonfinite": "count of NaN and Inf"}

# A gap is the binary logarithm of a ratio. The noise is the usual gap from one step to the next.
_LEAST_SPIKE, _SPIKE_NOISES = 1.0, 6
_LEAST_BIAS, _BIAS_NOISES, _BIAS_STEPS = 0.58, 3, 3
_WIDEST_GAP = 64.0
_SECONDS_OF_LAG = 10
_STEPS_OF_LAG = 1  # Ranks that are stopped together may be this far apart.

Tone = Literal["bad", "warn"]
Track = Callable[[Sequence[Part]], Iterable[Part]]


class Note(NamedTuple):
    """What stands out in a rank. The lowest `order` matters most."""

    order: tuple[float, float]
    text: str
    tone: Tone


@dataclass
class Row:
    """One process, a run of ordinary ones, or a run of missing ranks. Arrays have a cell a column.

    `gaps` compare `values` with the median rank's. `places` are positions in `names`.
    """

    names: list[str]
    notes: list[Note]
    values: Array
    gaps: Array
    broken: Array
    steps: Array
    places: Array
    ends_at: int | None = None  # the first column after it stopped early
    is_missing: bool = False

    @property
    def label(self) -> str:
        return self.names[0] if len(self.names) == 1 else f"{self.names[0]}-{self.names[-1]}"


class RankMap(NamedTuple):
    """`origin` is a row and a column. A gap beyond `spike` is more than noise."""

    spans: list[tuple[int, int]]
    rows: list[Row]
    spike: float
    origin: tuple[int, int] | None


class _Series(NamedTuple):
    steps: Array
    values: Array


_known: weakref.WeakKeyDictionary[Part, dict[str, _Series]] = weakref.WeakKeyDictionary()


def rank_map(
    job: Job,
    figure: str,
    *,
    most_rows: int,
    most_columns: int,
    ranks: slice = slice(None),
    steps: slice = slice(None),
    track: Track = iter,
) -> RankMap:
    """The median is of all ranks, whichever are shown. A column has the largest of its steps."""
    roster = job.roster
    names, parts = list(roster.by_name), list(roster.by_name.values())
    series = [_series(part) for part in track(parts)]
    counts = [
        max(part.steps_told, int(each["nonfinite"].steps.max(initial=-1)) + 1)
        for part, each in zip(parts, series, strict=True)
    ]
    shown = range(max(counts, default=0))[steps]
    chosen = [each[figure] for each in series]
    starts = _columns(chosen, counts, shown, most_columns)
    spans = [(start, stop - 1) for start, stop in itertools.pairwise([*starts, shown.stop])]
    values, at = _cells(chosen, starts, shown.stop)
    broken = values > 0 if figure == "nonfinite" else np.isinf(values)
    values = np.where(np.isinf(values), np.nan, values)
    gaps, noise = _gaps(values) if figure != "nonfinite" else (values * 0, 0.0)
    spike = max(_LEAST_SPIKE, _SPIKE_NOISES * noise)

    origin_part = job.part if job.verdict else None
    onsets, damaged = _onsets(series), roster.damaged()
    usual_count = sorted(counts)[len(counts) // 2] if counts else 0
    least_count = usual_count - _STEPS_OF_LAG * (job.status != "ok") if roster.has_ranks else 0
    rows = []
    for n, (name, part) in enumerate(zip(names, parts, strict=True)):
        notes = [*onsets.get(n, ()), *_outlier(gaps[n], at[n], noise, spike)]
        if job.verdict and part is origin_part:
            notes = [note for note in notes if note.tone != "bad"]
            notes.append(Note((0, 0), f"origin in step {job.verdict.origin.step}", "bad"))
        if name in damaged:
            notes.append(Note((3, 0), "damaged", "warn"))
        is_short = counts[n] < least_count and bool(part.status.host) and not _is_writing(part)
        if is_short or (part.status.failure is not None and part is job.part):
            notes.append(Note((2, counts[n]), _how_it_stopped(part, counts[n]), "warn"))
        row = Row([name], sorted(notes), values[n], gaps[n], broken[n], at[n], at[n] * 0)
        row.ends_at = bisect.bisect_left(starts, counts[n]) if is_short else None
        rows.append(row)

    low, high = ranks.start or 0, float("inf") if ranks.stop is None else ranks.stop
    rows += _missing([rank for rank in roster.missing if low <= rank < high], len(spans))
    rows = sorted((row for row in rows if low <= _rank(row) < high), key=_rank)
    rows = _folded(rows, most_rows, spike)
    origin = None
    if job.verdict and origin_part and (step := job.verdict.origin.step) in shown:
        own = (n for n, row in enumerate(rows) if row.names == [roster.name_of(origin_part)])
        origin = next(((n, bisect.bisect_right(starts, step) - 1) for n in own), None)
    return RankMap(spans, rows, spike, origin)


def _series(part: Part) -> dict[str, _Series]:
    """NaN and Inf are both given as Inf. Only these few numbers are kept of a part's history."""
    if part not in _known:
        history = part.read_history()
        entries = history.entries[history.entries["step"] >= 0]
        summaries = entries["summary"]
        bad = np.maximum(summaries["nan"] + summaries["neg_inf"] + summaries["pos_inf"], 0)
        is_loss = np.zeros(len(history.names), bool)
        is_loss[[history.names.index(name) for name in course.loss_names(history)]] = True
        of_loss = is_loss[entries["name"]] & (summaries["nan"] >= 0)
        losses = np.where(bad > 0, np.inf, summaries["mean"])
        norms = course.gradient_norms(history)
        sizes = np.array(list(norms.values()), float)
        # A step can be stored twice, and then the later entry holds.
        keys = (entries["step"] * len(history.names) + entries["name"])[::-1]
        latest = len(keys) - 1 - np.unique(keys, return_index=True)[1]
        steps, groups = np.unique(entries["step"][latest], return_inverse=True)
        _known[part] = {
            "loss": _Series(entries["step"][of_loss], losses[of_loss]),
            "grad": _Series(np.array(list(norms), int), np.where(np.isnan(sizes), np.inf, sizes)),
            "nonfinite": _Series(steps, np.bincount(groups, bad[latest], len(steps))),
        }
    return _known[part]


def _columns(all_series: list[_Series], counts: list[int], shown: range, most: int) -> list[int]:
    """Their first steps. Where thinning has left most ranks nothing, a column joins the next."""
    starts = list(shown[:: max(-(-len(shown) // most), 1)])
    filled = (~np.isnan(_cells(all_series, starts, shown.stop)[0])).sum(axis=0)
    is_full = 2 * filled > (np.array(counts)[:, None] > np.array(starts)).sum(axis=0)
    return starts[:1] + list(itertools.compress(starts[1:], is_full)) if is_full.any() else starts


def _cells(all_series: list[_Series], starts: list[int], stop: int) -> tuple[Array, Array]:
    """The largest value of each column, and the first step that has it."""
    values = np.full((len(all_series), len(starts)), np.nan)
    at = np.tile(bounds := np.array(starts, int), (len(all_series), 1))
    for row, (steps, series) in enumerate(all_series):
        is_shown = (steps >= bounds.min(initial=stop)) & (steps < stop) & ~np.isnan(series)
        steps, series = steps[is_shown], series[is_shown]
        order = np.lexsort((steps, -series))
        columns, first = np.unique(bounds.searchsorted(steps[order], "right") - 1, True)
        values[row, columns], at[row, columns] = series[order[first]], steps[order[first]]
    return values, at


def _gaps(values: Array) -> tuple[Array, float]:
    """From the lower median, so that of two ranks the higher stands out. Then the noise."""
    if not values.size:
        return values, 0.0
    middle = np.maximum(np.isfinite(values).sum(axis=0) - 1, 0) // 2
    median = np.sort(values, axis=0)[middle, np.arange(values.shape[1])]
    moves = np.abs(_gap(values[:, 1:], values[:, :-1]))
    moves = moves[np.isfinite(moves)]
    return _gap(values, median), float(np.median(moves)) if moves.size else 0.0


def _gap(value: Array, base: Array) -> Array:
    """It also has a meaning where a loss is negative."""
    with np.errstate(all="ignore"):
        ratio = 1 + np.abs(value - base) / np.minimum(np.abs(value), np.abs(base))
        size = np.where(value == base, 0.0, np.minimum(np.log2(ratio), _WIDEST_GAP))
        gap: Array = np.sign(value - base) * size
    return gap


def _outlier(gaps: Array, steps: Array, noise: float, spike: float) -> list[Note]:
    known = gaps[~np.isnan(gaps)]
    if not known.size or np.abs(known).max() < _LEAST_BIAS:
        return []
    bias = float(np.median(known))
    if known.size >= _BIAS_STEPS and abs(bias) > max(_LEAST_BIAS, _BIAS_NOISES * noise):
        return [Note((4, -abs(bias)), f"usually {times(bias)} the median", "warn")]
    if (peak := float(known.max())) > spike:
        text = f"{times(peak)} the median in step {steps[np.nanargmax(gaps)]}"
        return [Note((4, -peak), text, "warn")]
    return []


def times(gap: float) -> str:
    """Such as "3.2 times"."""
    if abs(gap) >= _WIDEST_GAP:
        return "far above" if gap > 0 else "far below"
    return f"{wording.figure(float(f'{2**gap:.2g}'))} times"


def _onsets(series: list[dict[str, _Series]]) -> dict[int, list[Note]]:
    """The ranks that had NaN or Inf before the others. A loss comes before its gradients."""
    first: dict[int, tuple[int, bool]] = {}
    for row, each in enumerate(series):
        if (bad := each["nonfinite"].steps[each["nonfinite"].values > 0]).size:
            of_loss = each["loss"].values[each["loss"].steps == bad[0]]
            first[row] = int(bad[0]), not np.isinf(of_loss).any()
    step, is_after_loss = earliest = min(first.values(), default=(0, False))
    rows = [row for row, onset in first.items() if onset == earliest]
    text = f"first with NaN or Inf{' in its loss' * (not is_after_loss)}, in step {step}"
    return {row: [Note((1, 0), text, "bad")] for row in rows if 2 * len(rows) <= len(series)}


def _is_writing(part: Part) -> bool:
    """Running ranks write their files at different moments, and may have gone on since."""
    try:
        age = time.time() - part.path.stat().st_mtime
    except OSError:
        return False
    return part.status.ending == "running" and age < _SECONDS_OF_LAG


def _how_it_stopped(part: Part, count: int) -> str:
    if part.status.failure is not None:
        return f"raised {part.status.failure.type} in step {part.status.failure.step}"
    verb = "silent" if part.status.ending == "running" else "stopped"
    return f"{verb} after step {count - 1}" if count else f"{verb} before its first step"


def _missing(ranks: list[int], columns: int) -> list[Row]:
    blank, zeros = np.full(columns, np.nan), np.zeros(columns, int)
    notes = [Note((2, -1), "missing", "warn")]
    runs = itertools.groupby(enumerate(ranks), lambda pair: pair[1] - pair[0])
    return [
        Row([str(n) for _, n in run], notes, blank, blank, zeros > 0, zeros, zeros, is_missing=True)
        for _, run in runs
    ]


def _rank(row: Row) -> int:
    return int(row.names[0].partition(".")[0])


def _folded(rows: list[Row], most: int, spike: float) -> list[Row]:
    """Those that matter most keep a row each, with each kind of note among them."""
    if len(rows) <= most:
        return rows
    kinds: dict[float, list[int]] = {}
    for at in sorted((n for n, row in enumerate(rows) if row.notes), key=lambda n: rows[n].notes):
        kinds.setdefault(rows[at].notes[0].order[0], []).append(at)
    in_turns = (at for turn in itertools.zip_longest(*kinds.values()) for at in turn)
    own = [at for at in in_turns if at is not None][: most // 3]
    size = -(-len(rows) // (most - 2 * len(own)))
    size = 1 << (size - 1).bit_length()  # Machines have a power of two of ranks.
    regular = (
        n for n in range(1, len(rows)) if _rank(rows[n]) // size > _rank(rows[n - 1]) // size
    )
    cuts = {0, len(rows), *own, *(at + 1 for at in own)}
    cuts.update(itertools.islice(regular, max(most + 1 - len(cuts), 0)))
    return [_merged(rows[a:b], spike) for a, b in itertools.pairwise(sorted(cuts))]


def _merged(rows: list[Row], spike: float) -> Row:
    """A cell is that of a broken rank, else of one with a spike, else of the median one."""
    if len(rows) == 1:
        return rows[0]
    gaps, broken = np.array([r.gaps for r in rows]), np.array([r.broken for r in rows])
    columns = np.arange(gaps.shape[1])
    middle = np.maximum((~np.isnan(gaps)).sum(axis=0) - 1, 0) // 2
    chosen = np.argsort(gaps, axis=0)[middle, columns]
    heights = np.nan_to_num(gaps, nan=-np.inf)
    chosen = np.where(heights.max(axis=0) > spike, heights.argmax(axis=0), chosen)
    chosen = np.where(broken.any(axis=0), broken.argmax(axis=0), chosen)
    values, steps = np.array([r.values for r in rows]), np.array([r.steps for r in rows])
    picked = [each[chosen, columns] for each in (values, gaps, broken, steps)]
    starts = np.cumsum([0, *(len(row.names) for row in rows)])
    notes = sorted(row.notes[0] for row in rows if row.notes)
    if count := sum(len(row.names) for row in rows if row.notes):
        notes = [notes[0]._replace(text=f"{count:,} stand{'s' * (count == 1)} out")]
    names = [name for row in rows for name in row.names]
    return Row(names, notes, picked[0], picked[1], picked[2], picked[3], starts[chosen])
