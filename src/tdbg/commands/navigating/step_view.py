"""A step at a glance, as `goto`, `rank` and `ri` show it."""

from __future__ import annotations

from collections import Counter

from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.navigating import step_ends
from tdbg.commands.views import Paragraph, Phrase, Section, Text, View, ViewPart
from tdbg.model.dumped import DumpedStep
from tdbg.model.op import PHASES


def step_view(cursor: Cursor) -> View:
    index, links = cursor.index, cursor.links
    has_values = index.number in cursor.part.steps_with_values
    kept = "values are kept" if has_values else "ops and summaries are kept, but no values"
    if isinstance(index.step, DumpedStep):
        kept = f"from dumps, {'with' if has_values else 'without'} values"
    counts = {"Nodes": _nodes(cursor), "Tensors": _tensors(cursor)}
    parts: list[ViewPart] = [
        cells.heading(f"Step {index.number}{of_rank(cursor)}", Phrase(f"  {kept}", "faint")),
        Section("", [Section(title, [Paragraph(text)]) for title, text in counts.items()]),
        *cells.unread_note(index.tensors),
    ]
    parts += step_ends.of_graph_run(cursor, index) or [
        step_ends.table(cursor, "Feeds", index.feeds, links.command("pf")),
        step_ends.table(cursor, "Fetches", index.fetches, links.command("lt")),
    ]
    data = {"step": index.number, "nodes": len(index.nodes), "has_values": has_values}
    return View(data | step_ends.data(index, index.feeds, index.fetches), parts, _near(cursor))


def of_rank(cursor: Cursor) -> str:
    return "" if cursor.rank is None else f" of rank {cursor.rank}"


def _nodes(cursor: Cursor) -> Text:
    counts = Counter(node.phase for node in cursor.index.nodes)
    text: list[str | Phrase] = []
    for phase in filter(counts.__contains__, PHASES):
        line = cursor.links.command("ir", "-p", phase)
        text += [Phrase(f"{counts[phase]:,} {phase}", "", line), ", "]
    return text[:-1]


def _tensors(cursor: Cursor) -> Text:
    tensors, links = cursor.index.tensors, cursor.links
    text: list[str | Phrase] = [Phrase(f"{len(tensors):,}", "", links.command("lt"))]
    if bad := [tensor for tensor in tensors if tensor.is_nonfinite]:
        tone, line = cells.worst_tone(bad), links.command("lt", "-f", "has_inf_or_nan")
        text += [", of which ", Phrase(f"{len(bad):,} with NaN or Inf", tone, line)]
        text += [", all on purpose"] * (tone != "bad")
    return text


def _near(cursor: Cursor) -> list[Phrase]:
    kept, step = cursor.part.kept_steps, cursor.index.number
    near = [*[n for n in kept if n < step][-1:], *[n for n in kept if n > step][:1]]
    return [Phrase(f"step {n}", "", f"goto {n}{cursor.links.on_rank}") for n in near]
