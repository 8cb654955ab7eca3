"""`trend`: a tensor's statistics over the run."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tdbg.analysis import wording
from tdbg.analysis.figures import trends
from tdbg.analysis.figures.course import loss_names
from tdbg.analysis.figures.trends import STATISTICS, Trend
from tdbg.commands import cells, groups
from tdbg.commands.arguments import PLACE
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.suggest import hint
from tdbg.commands.values import printing
from tdbg.commands.values.parts import Plot
from tdbg.commands.views import (
    Column,
    Lazy,
    Listing,
    Paragraph,
    Phrase,
    Section,
    Text,
    Tone,
    View,
    unstyled,
)
from tdbg.errors import UsageError
from tdbg.model.graph import LEARNING_RATE, LOSS, Tensor
from tdbg.recording.part import describe_steps

_LOG_RATIO = 100  # of the highest value to the lowest, from which a log scale reads better
_NOT_IN_HISTORY = {
    LOSS: "no tensor is known to be one. Name another, as `lt` lists them",
    LEARNING_RATE: "no optimizer has told its learning rate",
}
_BESIDE = ("min", "max", "mean", "std")


class _Series(NamedTuple):
    """One statistic of a trend. `title` is what to call it."""

    title: str
    values: dict[int, float]
    nonfinite_steps: list[int]
    is_scalar: bool
    tone: Tone


def _names(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return [*cursor.part.history.names, *cursor.index.tensor_names]


@command(
    "trend",
    group=groups.TENSORS,
    arguments=[
        Argument(
            "name", value="TENSOR", complete=_names, help="a tensor, `loss` or `optimizer/lr`"
        ),
        Argument(
            "-s",
            "--statistic",
            value="NAME",
            choices=list(STATISTICS),
            help=f"what to plot: {', '.join(STATISTICS)}; the last two are counts "
            "(default: max_abs, or the value of a single number)",
        ),
        Argument(
            "-y",
            "--scale",
            value="SCALE",
            choices=("linear", "log"),
            help=f"linear or log (default: log for positive values that span a factor of "
            f"{_LOG_RATIO})",
        ),
        *PLACE,
    ],
    examples=[
        ("trend loss", "the loss curve"),
        ("trend head.weight.grad -s norm -y log", "a gradient's norm"),
        ("trend standardize/std_1:0 -s min", "how the smallest spread fell to 0"),
    ],
)
def trend(cursor: Cursor, name: str, statistic: str | None, scale: str | None) -> View:
    """Plot a tensor's statistics over the run.

    Weights, their gradients, `loss` and `optimizer/lr` are covered from the first step. In a long
    run the older steps are thinned, and the extremes kept. Any other tensor is covered in the steps
    whose ops were kept, unless light mode did not read it. It needs no replay.

    Statistics are of the finite elements, and `!` marks a step with NaN or Inf. In the table, a
    step whose ops were kept is a link to that step.
    """
    tensor = _tensor(cursor, name)
    found = _gather(cursor, tensor, name)
    name = tensor.name if tensor else name
    is_scalar = all(summary.count == 1 for summary in found.summaries.values())
    chosen = statistic or ("mean" if is_scalar else "max_abs")
    series = _Series(
        "value" if is_scalar and chosen == "mean" else chosen,
        dict(zip(found.summaries, found.values(chosen), strict=True)),
        [step for step, summary in found.summaries.items() if summary.nonfinite],
        is_scalar,
        printing.tone(tensor) if tensor else "bad",
    )
    is_log = _is_log(series, scale)
    data = {
        "name": name,
        "statistic": chosen,
        "scale": "log" if is_log else "linear",
        "history_name": found.history_name,
        "steps": list(series.values),
        "values": list(series.values.values()),
        "nonfinite_steps": series.nonfinite_steps,
        "summaries": Lazy(list(found.summaries.values()), cells.summary_data),
    }
    plot = _plot(found, series, is_log)
    heading = [_title(cursor, name, tensor, series, is_log), _notes(cursor, found, series, plot)]
    parts = [
        Section("", list(map(Paragraph, heading))),
        plot,
        _table(cursor, found, series),
    ]
    return View(data, parts, _menu(cursor, name, tensor, series, statistic, is_log))


def _tensor(cursor: Cursor, name: str) -> Tensor | None:
    """None for a name that only the history has."""
    tensor, known = cursor.find_tensor(name), cursor.part.history.names
    if name in known:
        return tensor if tensor is not None and tensor.name == name else None
    if tensor is None and name in _NOT_IN_HISTORY:
        if cursor.part.damage:
            raise UsageError(f"no {name} can be read: {cursor.part.damage[0]}")
        raise UsageError(f"this run has no {name}: {_NOT_IN_HISTORY[name]}.")
    if tensor is None and name.rpartition(":")[0] not in cursor.index.nodes_by_name:
        near = hint(name, dict.fromkeys(_names(cursor, (), name)), "`lt` lists them.")
        raise UsageError(f"step {cursor.index.number} has no tensor {name!r}.{near}")
    return cursor.tensor(name)


def _gather(cursor: Cursor, tensor: Tensor | None, name: str) -> Trend:
    numbers = cursor.progress.track("reading steps", cursor.part.kept_steps)
    found = trends.gather(cursor.part, tensor or name, (cursor.index_of(n).step for n in numbers))
    if not found.summaries:
        raise UsageError(f"{name} was not summarised in any step, so there is nothing to plot.")
    if not any(summary.count for summary in found.summaries.values()):
        raise UsageError(f"{name} has no elements in any step, so there is nothing to plot.")
    return found


def _is_log(series: _Series, scale: str | None) -> bool:
    finite = [value for value in series.values.values() if math.isfinite(value)]
    if scale == "log" and max(finite, default=1) <= 0:
        raise UsageError(f"a log scale needs values above 0, and the {series.title} has none.")
    if scale is not None:
        return scale == "log"
    return bool(finite) and min(finite) > 0 and max(finite) >= _LOG_RATIO * min(finite)


def _plot(found: Trend, series: _Series, is_log: bool) -> Plot:
    """A long run keeps the ops of its first step, which would squeeze the latest to a point."""
    steps, is_thinned = list(series.values), found.history_name is not None
    pairs = [] if is_thinned else itertools.pairwise(steps[:-1])
    start = max((b for a, b in pairs if b - a > max(steps[-1] - b, 1)), default=steps[0])
    steps = steps[steps.index(start) :]
    values = [series.values[step] for step in steps]
    nonfinite = [step for step in series.nonfinite_steps if step >= start]
    return Plot(steps, values, nonfinite, is_log, series.tone, joins_gaps=is_thinned)


def _title(cursor: Cursor, name: str, tensor: Tensor | None, series: _Series, is_log: bool) -> Text:
    subject = cursor.links.tensor(name, "strong") if tensor else Phrase(name, "strong")
    return [subject, f"  {series.title} by step{', on a log scale' * is_log}"]


def _notes(cursor: Cursor, found: Trend, series: _Series, plot: Plot) -> Text:
    steps, total = list(series.values), cursor.part.step_count
    if len(steps) >= total:
        covered = f"All {total:,} steps." if total > 1 else "The run has one step."
    elif found.history_name is not None:
        covered = f"{len(steps):,} of {total:,} steps, from {steps[0]} to {steps[-1]}."
        covered += " Thinning keeps the extremes." * (len(steps) <= steps[-1] - steps[0])
    else:
        described = describe_steps(steps)
        if len(described) > 60:
            described = f"{len(steps):,} steps from {steps[0]} to {steps[-1]}"
        covered = f"Only {described} of {total:,}: the others have no summary of it."
        covered += f" The plot begins at step {plot.steps[0]}." * (plot.steps[0] != steps[0])
    notes: list[str | Phrase] = [Phrase(covered, "faint")]
    if bad := series.nonfinite_steps:
        where = f"step {bad[0]}" if len(bad) == 1 else f"{len(bad):,} steps, first in {bad[0]}"
        notes += [" ", Phrase(f"NaN or Inf (!) in {where}.", series.tone)]
    if found.history_name == LOSS:
        notes += _other_losses(cursor)
    if plot.is_log and (hidden := sum(value <= 0 for value in plot.values)):
        notes.append(f" Left out, as not above 0: {cells.counted(hidden, 'step')}.")
    return notes


def _other_losses(cursor: Cursor) -> Iterator[str | Phrase]:
    """Micro-batches, and models that take turns, give a step several losses."""
    history = cursor.part.history
    if others := loss_names(history)[1:]:
        yield f" This is the first of up to {len(others) + 1} losses in a step. The next is "
        yield from (Phrase(others[0], "", f"trend {others[0]}"), ".")
    for name in others:
        if bad := [step for step, summary in history.series(name).items() if summary.nonfinite]:
            yield from (" ", Phrase(name, "bad", f"trend {name}"))
            yield Phrase(f" is not finite in step {bad[0]}.", "bad")
            return


def _notable(cursor: Cursor, series: _Series) -> dict[int, list[str]]:
    """The steps for the table, with what is notable about each."""
    values = series.values
    steps = list(values)
    finite = [step for step in steps if math.isfinite(values[step])]
    picked = [(steps[0], ""), (steps[-1], ""), (cursor.index.number, "this step")]
    low, high = (pick(finite, key=values.__getitem__, default=0) for pick in (min, max))
    picked += [(low, "lowest"), (high, "highest")] if low != high else []
    for bad in series.nonfinite_steps[:1]:
        picked += [(bad, ""), (steps[max(steps.index(bad) - 1, 0)], "")]
    notable: dict[int, list[str]] = {step: [] for step, _ in sorted(picked) if step in values}
    for step, remark in picked:
        if remark and step in notable:
            notable[step].append(remark)
    return notable


def _table(cursor: Cursor, found: Trend, series: _Series) -> Listing:
    beside = [] if series.is_scalar else [name for name in _BESIDE if name != series.title]
    is_count = series.title in ("zero", "nonfinite")
    rows: list[list[Text]] = []
    for step, remarks in _notable(cursor, series).items():
        summary, value = found.summaries[step], series.values[step]
        link = f"goto {step}{cursor.links.on_rank}" if step in cursor.part.kept_steps else ""
        figures = [value, *(STATISTICS[name](summary) for name in beside)]
        texts = ["" if math.isnan(x) else wording.figure(x) for x in figures]
        texts[0] = f"{value:,}" if is_count else texts[0]
        bad = wording.bad_counts(summary) if summary.nonfinite else ""
        row: list[Text] = [Phrase(str(step), "", link), *texts, Phrase(bad, series.tone)]
        if bad and series.title == "value":
            row[1:] = [row[-1], ""]
        rows.append([*row, Phrase(", ".join(remarks), "faint")])
    widths = [max(len(unstyled(cell)) for cell in column) for column in zip(*rows, strict=True)]
    titles = ["step", series.title, *beside]
    columns = [Column(t, widths[at], True, max(at - 1, 0)) for at, t in enumerate(titles)]
    columns += [Column("", widths[-2]), Column("", widths[-1])]
    used = [at for at, width in enumerate(widths) if width or at < 2]
    return Listing([columns[at] for at in used], [[row[at] for at in used] for row in rows])


def _menu(
    cursor: Cursor,
    name: str,
    tensor: Tensor | None,
    series: _Series,
    statistic: str | None,
    is_log: bool,
) -> list[Phrase]:
    def item(text: str, *options: str) -> Phrase:
        return Phrase(text, "", cursor.links.command("trend", *options, target=name))

    menu = []
    if is_log or any(value > 0 for value in series.values.values()):
        other = "linear" if is_log else "log"
        menu.append(item(other, *(["-s", statistic] if statistic else []), "-y", other))
    others = [] if series.is_scalar else ["max_abs", "norm", "mean", "std"]
    menu += [item(each, "-s", each) for each in others if each != series.title]
    usual = cursor.links.menu(tensor.node, tensor) if tensor else []
    return menu + [each for each in usual if each.text != "trend"]
