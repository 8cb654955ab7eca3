"""A comparison, for people."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from pathlib import Path

from tdbg.analysis import roster, wording
from tdbg.analysis.collector import collector_paused
from tdbg.analysis.diff import precision
from tdbg.analysis.diff.agreement import Tolerance
from tdbg.analysis.diff.parting import Parting
from tdbg.analysis.diff.precision import Errors, OpError
from tdbg.analysis.diff.runs import Comparison, RankPair, compare
from tdbg.analysis.diff.walk import Fork
from tdbg.analysis.job import Job
from tdbg.commands.cells import counted
from tdbg.commands.diff import data, sides
from tdbg.commands.links import Links
from tdbg.commands.progress import Progress
from tdbg.commands.source import Excerpts
from tdbg.commands.values.parts import Plot
from tdbg.commands.views import (
    Column,
    Headline,
    Lazy,
    Listing,
    Paragraph,
    Phrase,
    Section,
    Table,
    Text,
    View,
    ViewPart,
    unstyled,
)
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Stage
from tdbg.model.summary import Summary
from tdbg.recording import folder

_MOST_RANKED = 8
_CODE_WIDTH = 36
_KINDS = {
    "data": "the data differs",
    "initial_weights": "the initial weights differ",
    "random_state": "the random state differs",
    "argument": "an argument differs",
    "dtype": "a dtype differs",
    "code": "the code differs",
    "rounding": "the rounding differs",
}


def of_runs(
    a: Path,
    b: Job,
    rtol: float = 0,
    atol: float = 0,
    *,
    is_whole: bool = False,
    progress: Progress | None = None,
) -> View:
    """Links lead into `b`."""
    tolerance, progress = Tolerance.checked(rtol, atol), progress or Progress()
    with collector_paused(defers=True):
        found = compare(Job(a), b, tolerance, progress.report)
        with progress.interruptible(False):  # An import that is cut short cannot be redone.
            errors = _errors(found.pair, progress)
        return _view(found, errors, is_whole)


def _errors(pair: RankPair, progress: Progress) -> Errors | None:
    parting, step = pair.parting, pair.shown
    if parting is None or parting.fork is None or step is None:
        return None
    is_moved = any(x.layout.device != y.layout.device for x, y in step.results.pairs)
    if parting.kind not in ("dtype", "rounding") and not is_moved:
        return None
    return precision.measure(pair, step, functools.partial(progress.report, "replaying ops"))


def _view(found: Comparison, errors: Errors | None, is_whole: bool) -> View:
    pair = found.pair
    parting, step = pair.parting, pair.shown
    excerpts = [
        Excerpts(part.sources, job.manifest["cwd"], full=False)
        for part, job in ((pair.a, found.a), (pair.b, found.b))
    ]
    runs: list[list[Text]] = [
        [Phrase(letter, "strong"), folder.shown(job.path), _steps(part.step_count)]
        for letter, job, part in (("A", found.a, pair.a), ("B", found.b, pair.b))
    ]
    headline = _headline(found, parting) if parting else _headline_of_same(found)
    parts: list[ViewPart] = [headline, Table(runs)]
    parts += _parted(found, parting, excerpts) if parting else _same(found)
    notes = [*_notes(found), *found.notes]
    parts += [Section("Note", [*map(Paragraph, notes)])] if notes else []
    fork = parting.fork if parting else None
    if step is not None and (fork or (is_whole and not parting)):
        title = Paragraph(Phrase(f"Step {step.number}, side by side", "strong"))
        rows = sides.listing(step, fork, _links(found, step.number), is_whole=is_whole)
        parts.append(Section("", [title, rows, Paragraph(Phrase(sides.LEGEND, "faint"))]))
    if errors is not None and errors.ranked():
        parts += _ranking(errors, excerpts[1], _links(found, errors.step), is_whole)
    menu = _links(found, parting.step).menu(fork.b) if parting and fork else []
    if step is not None and not is_whole:
        rtol, atol = pair.tolerance
        tolerance = f" --rtol {rtol} --atol {atol}" * (not pair.tolerance.is_exact)
        menu = [Phrase("all ops", "", f"diff -a{tolerance}"), *menu]
    return View(data.of_comparison(found, errors, notes), parts, menu)


def _links(found: Comparison, step: int) -> Links:
    """Into the part of B that is shown."""
    return Links(step, found.part_name)


def _headline(found: Comparison, parting: Parting) -> Headline:
    place = f"{wording.PHASES[parting.phase]} of step {parting.step}"
    if parting.since not in (None, parting.step):
        place = f"one of steps {parting.since} to {parting.step}"
    elif parting.phase == "input" and parting.fork and parting.fork.b.stage is Stage.SETUP:
        place = "the setup before step 0"
    rank = f", on rank {found.first}" * found.b.roster.has_ranks
    kind = f": {_KINDS[parting.kind]}" if parting.kind in _KINDS else ""
    return Headline(f"the runs part in {place}{rank}{kind}", "bad")


def _headline_of_same(found: Comparison) -> Headline:
    pair = found.pair
    text = f"the {'losses' if pair.is_resharded else 'runs'} are the same"
    text += " within the tolerance" * (not pair.tolerance.is_exact)
    if pair.a.step_count != pair.b.step_count:
        text += f" in the {_steps(pair.common_steps)} that both have"
    if not found.has_every_rank:
        return Headline(f"{text}, but only on {roster.describe(list(found.ranks))}", "warn")
    if data.certainty_of_same(found) == "unsure":
        return Headline(f"{text}, as far as they were kept", "warn")
    return Headline(text, "good")


def _parted(found: Comparison, parting: Parting, excerpts: list[Excerpts]) -> list[ViewPart]:
    links = _links(found, parting.step)
    parts: list[ViewPart] = []
    if (fork := parting.fork) is not None:
        parts += [
            _source("A", fork.a, excerpts[0], links),
            _source("B", fork.b, excerpts[1], links),
        ]
    why: list[ViewPart] = [Paragraph(parting.message)]
    if fork is not None:
        node, shown = (fork.a, excerpts[0]) if fork.shape == "removed" else (fork.b, excerpts[1])
        why += _library_line(node, shown, found.pair.b.status.framework)
    if parting.stand_in is not None:
        node, role = parting.stand_in
        parts.append(_source("B", node, excerpts[1], _links(found, node.block.step)))
        why.append(Paragraph(f"The line is where step {node.block.step}, which is kept, {role}."))
    parts.append(Section("Why", why))
    one, other = (fork.x.summary, fork.y.summary) if fork else (None, None)
    if fork and one and other and one != other:
        parts.append(Section("Values", [_values(fork, one, other, links)]))
    sure = {"exact": "Exact.", "likely": "Likely.", "unsure": "Not sure."}[parting.certainty]
    parts.append(Section("How sure", [Paragraph(f"{sure} {parting.basis}")]))
    if parting.hint:
        aim = "be sure" if fork else "find the op, as those of that step are not kept in both"
        parts.append(Section("Next", [Paragraph(f"Run both with `{parting.hint}` to {aim}.")]))
    return parts


def _library_line(node: Node, excerpts: Excerpts, framework: str) -> list[ViewPart]:
    """Only that tells an eps from a beta, or one op from another in a library's model."""
    frames = itertools.takewhile(lambda frame: not frame.is_user, node.site.stack)
    is_update = node.stage is Stage.OPTIMIZER
    frame = next((f for f in frames if is_update or f"/{framework}/" not in f.file), None)
    if frame is None or not (code := excerpts.code(frame)):
        return []
    return [Paragraph([f"{excerpts.path(frame.file)}:{frame.line}: `{code.partition('  # ')[0]}`"])]


def _source(letter: str, node: Node, excerpts: Excerpts, links: Links) -> ViewPart:
    if node.location is None:
        return Paragraph([Phrase(f"{letter}  ", "strong"), f"{node.name}, at an unknown line"])
    source = excerpts.of(node.location, node.name, "bad", context=1)
    title = excerpts.title(node.location)
    if letter == "A":  # A link would lead into B.
        return dataclasses.replace(source, title=f"A: {unstyled(title)}")
    label = links.node(node.name)
    pieces = [
        piece._replace(command=links.led_here(piece.command))
        if isinstance(piece, Phrase) and piece.command
        else piece
        for piece in (title if isinstance(title, list) else [title])
    ]
    return dataclasses.replace(
        source,
        title=["B: ", *pieces],
        marks=[dataclasses.replace(source.marks[0], label=label)],
    )


def _values(fork: Fork, one: Summary, other: Summary, links: Links) -> Table:
    figures = [(s.min, s.max, s.mean, math.sqrt(abs(s.variance))) for s in (one, other)]
    columns = [_told_apart(*both) for both in zip(*figures, strict=True)]

    def row(at: int, tensor: Tensor, name: Text, summary: Summary) -> list[Text]:
        bad = wording.bad_counts(summary) if summary.nonfinite else ""
        return ["AB"[at], name, str(tensor.layout), *(column[at] for column in columns), bad]

    link = links.tensor(fork.y.name)
    header: list[Text] = ["", "tensor", "", "min", "max", "mean", "std", ""]
    return Table([header, row(0, fork.x, fork.x.name, one), row(1, fork.y, link, other)], True)


def _told_apart(one: float, other: float) -> tuple[Text, Text]:
    for digits in (4, 6, 9):
        texts = f"{one:.{digits}g}", f"{other:.{digits}g}"
        if texts[0] != texts[1]:
            return Phrase(texts[0], "warn"), Phrase(texts[1], "warn")
    return wording.figure(one), wording.figure(other)


def _same(found: Comparison) -> list[ViewPart]:
    pair, certainty = found.pair, data.certainty_of_same(found)
    with_ops, compared = len(pair.with_ops), data.comparable_steps(pair)
    how = "hashes" if pair.has_digests else "summaries"
    what = "the loss" if pair.is_resharded else "the loss and the weights"
    checked = [f"{_steps(with_ops)} op by op"] * bool(with_ops)
    if compared > with_ops:
        checked.append(f"{_steps(compared - with_ops)} by the {how} of {what}")
    ranks = f", on each of {len(found.ranks)} ranks" * (len(found.ranks) > 1)
    text = f"{wording.listing(checked)}{ranks}."
    if (gone := pair.common_steps - compared) > 0:
        text += f" Of {_steps(gone)}, nothing is kept in both."
    parts: list[ViewPart] = [Section("Checked", [Paragraph(text)])]
    if certainty == "exact":
        return [*parts, Section("How sure", [Paragraph("Exact. The hashes of every step agree.")])]
    sure = "Likely. " if certainty == "likely" else "Not sure. "
    if not found.has_every_rank:
        sure += "Some ranks could not be compared."
    elif pair.is_resharded:
        sure += "The losses agree."
    elif not pair.tolerance.is_exact:
        sure += "A tolerance is held against summaries, or values where they are kept."
    elif pair.ends_equal() and pair.shown:
        sure += f"The summaries agree, and the weights of step {pair.shown.number} do bit for bit."
    else:
        sure += "Summaries miss a change of order. With `--hash` on both runs, this is exact."
    return [*parts, Section("How sure", [Paragraph(sure)])]


def _notes(found: Comparison) -> list[str]:
    pair, notes = found.pair, []
    counts = pair.a.step_count, pair.b.step_count
    if pair.parting is None and counts[0] != counts[1]:
        longer = "AB"[counts[1] > counts[0]]
        notes.append(f"{longer} goes on for {_steps(abs(counts[0] - counts[1]))} more.")
    if pair.is_resharded:
        notes.append("The runs shard their weights differently, so only the losses are compared.")
    elif pair.parting is None and pair.shown and any(alone := pair.shown.unpaired):
        ops = [f"{len(nodes):,} only in {x}" for x, nodes in zip("AB", alone, strict=True) if nodes]
        notes.append(f"Some ops differ, and change no result: {wording.listing(ops)}.")
    if renamed := _renamed_modules(pair.names):
        notes.append(f"Renamed: {wording.listing(renamed, 4)}.")
    if pair.parting and pair.shown:
        for letter, lone in zip("AB", pair.shown.results.lone_weights(), strict=True):
            notes += [f"Only {letter} has {wording.listing(lone, 4)}."] * bool(lone)
    later: dict[int, list[int]] = {}
    for rank, each in found.ranks.items():
        if each.parting and rank != found.first:
            later.setdefault(each.parting.step, []).append(rank)
    others = [f"{roster.describe(later[step])} in step {step}" for step in sorted(later)]
    return notes + [f"It is followed by {wording.listing(others)}."] * bool(others)


def _renamed_modules(names: dict[str, str]) -> list[str]:
    found: dict[tuple[str, str], None] = {}
    for new, old in names.items():
        if new != old:
            ours, theirs = old.split("."), new.split(".")
            while ours[1:] and theirs[1:] and ours[-1] == theirs[-1]:
                del ours[-1], theirs[-1]
            found[".".join(ours), ".".join(theirs)] = None
    return [f"{old} in A is {new} in B" for old, new in found]


def _ranking(errors: Errors, excerpts: Excerpts, links: Links, is_whole: bool) -> list[ViewPart]:
    ranked = errors.ranked()[: None if is_whole else _MOST_RANKED]

    def place(op: OpError) -> Phrase:
        if (frame := op.b.location) is None:
            return Phrase("")
        return links.line(f"{excerpts.path(frame.file)}:{frame.line}", frame.file, frame.line)

    def cells(op: OpError) -> list[Text]:
        figures = f"{op.added:.1e}", f"{op.error:.1e}", str(op.depth)
        code = excerpts.code(op.b.location) if op.b.location else ""
        code = code if len(code) <= _CODE_WIDTH else f"{code[: _CODE_WIDTH - 3].rstrip('.')}..."
        return [*figures, links.node(op.b.name), place(op), Phrase(code, "faint")]

    columns = [
        *(Column(title, 7, is_number=True) for title in ("adds", "error")),
        Column("depth", 5, is_number=True, rank=2),
        Column("node", max(len(op.b.name) for op in ranked), narrowest=20),
        Column("line", max(len(place(op).text) for op in ranked), narrowest=14),
        Column("", _CODE_WIDTH, rank=1, narrowest=20),
    ]
    how = "Both runs were replayed from the same weights, and their values compared."
    if not errors.is_replayed:
        how = "These are rough, as they come from summaries. Replay needs values, the framework "
        how += f"and the device: `--steps {errors.step}` keeps the values."
    title = Phrase(f"The relative error that each op adds, in step {errors.step}", "strong")
    table = Listing(columns, Lazy(ranked, cells))
    worst = errors.by_depth()
    plot = Plot(
        [op.depth for op in worst],
        [op.error for op in worst],
        [op.depth for op in worst if math.isinf(op.error)],
        is_log=True,
        joins_gaps=True,
        unit="depth",
    )
    caption = Phrase("The largest relative error at each depth, forward and then back", "strong")
    return [
        Section("", [Paragraph(title), table, Paragraph(Phrase(how, "faint"))]),
        Section("", [Paragraph(caption), plot]),
    ]


def _steps(count: int) -> str:
    return counted(count, "step")
