"""How tensors and places are shown in the tables of several commands."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from rich.cells import cell_len

from tdbg.analysis import wording
from tdbg.commands.links import Links
from tdbg.commands.views import (
    Column,
    Listing,
    Paragraph,
    Phrase,
    Section,
    Style,
    Table,
    Text,
    ViewPart,
    unstyled,
)
from tdbg.model.dumped import DumpedTensor, VagueLayout
from tdbg.model.graph import Node, Tensor
from tdbg.model.layout import Layout
from tdbg.model.op import Kind
from tdbg.model.summary import COUNTS, MOMENTS, Health, Summary

_MEASURED_ROWS = 300


def tone(tensor: Tensor) -> Style:
    """A mask is non-finite on purpose, so it is not shown as a fault."""
    return ("warn" if tensor.deliberate else "bad") if tensor.is_nonfinite else ""


def worst_tone(tensors: Iterable[Tensor]) -> Style:
    tones = set(map(tone, tensors))
    return "bad" if "bad" in tones else "warn" if "warn" in tones else ""


def tensor_link(links: Links, tensor: Tensor) -> Phrase:
    return links.tensor(tensor.name, tone(tensor))


def node_link(links: Links, node: Node) -> Phrase:
    return links.node(node.name, worst_tone(node.outputs))


def place_link(links: Links, node: Node) -> Text:
    frame = node.location
    return links.line(wording.place(frame), frame.file, frame.line) if frame else ""


def content(tensor: Tensor) -> Phrase:
    """Such as "NaN in 3 of 64", or "-1.2 to 4" if all is finite."""
    if (summary := tensor.summary) is None:
        if tensor.health is not None:
            return Phrase(wording.health(tensor.health), tone(tensor))
        is_dumped = isinstance(tensor, DumpedTensor)
        return Phrase(
            (tensor.layout.form or "no values") if is_dumped else "not summarised", "faint"
        )
    describe = wording.bad_counts if summary.nonfinite else wording.value_range
    return Phrase(describe(summary), tone(tensor))


def bad_count(summary: Summary | None) -> str:
    """Such as "3 NaN" or "2 Inf". It is empty if all is finite."""
    if summary is None or not summary.nonfinite:
        return ""
    kind = "NaN+Inf" if summary.nan and summary.inf else wording.bad_kinds(summary)
    return f"{summary.nonfinite:,} {'Inf' if ' or ' in kind else kind}"


def bad_in(tensor: Tensor) -> str:
    """As `bad_count`, also where a dump tells less than a summary."""
    if tensor.summary is not None or not tensor.is_nonfinite or (health := tensor.health) is None:
        return bad_count(tensor.summary)
    count = health.nonfinite or health.nan
    return (
        f"{count:,} {'NaN+Inf' if health.nan and health.inf else bad_kind(tensor)}"
        if count
        else bad_kind(tensor)
    )


def bad_kind(tensor: Tensor) -> str:
    """Of a non-finite tensor. NaN goes before Inf."""
    known = tensor.summary or tensor.health
    return "NaN/Inf" if known is None or known.nan is None else "NaN" if known.nan else "Inf"


def shape(layout: Layout) -> str:
    return layout.shape_text if isinstance(layout, VagueLayout) else wording.index(layout.shape)


def extent(layout: Layout) -> str:
    """Its size, or why it has none."""
    return "" if layout.form == "no values" else layout.form or size(layout.nbytes)


def size(count: int) -> str:
    """Of bytes, such as "1.5 MB"."""
    for unit, factor in (("GB", 10**9), ("MB", 10**6), ("KB", 10**3)):
        if count >= factor * 0.9995:
            return f"{count / factor:.3g} {unit}"
    return f"{count} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(
    columns: list[Column], rows: Sequence[Sequence[Text]], focus: int | None = None
) -> Listing:
    """Widens the columns to a sample of the rows, and lets those that are empty there go first."""
    sample = [*rows[:: len(rows) // _MEASURED_ROWS + 1], *rows[-1:]]
    widths = [
        max(cell_len(unstyled(cell)) for cell in cells) for cells in zip(*sample, strict=True)
    ]
    fitted = [
        replace(c, width=max(c.width, found), rank=c.rank if found or not c.rank else 99)
        for c, found in zip(columns, widths or [0] * len(columns), strict=True)
    ]
    return Listing(fitted, rows, focus)


def width(name: str) -> int:
    """In a terminal's cells. It is quick for the many names that are ASCII."""
    return len(name) if name.isascii() else cell_len(name)


def tensor_row(links: Links, tensor: Tensor) -> list[Text]:
    return [tensor_link(links, tensor), str(tensor.layout), content(tensor)]


def next_steps(lines: Iterable[tuple[str, str]]) -> Section:
    """Commands to go on with, each with its purpose."""
    rows = [(Phrase(line, "command", line), Phrase(purpose, "faint")) for line, purpose in lines]
    return Section("Next", [Table(rows)])


def cut_table(title: str, rows: list[list[Text]], count: int, more: str) -> Section:
    """The first rows of `count`. The command `more` shows the others."""
    if count > len(rows):
        rows = [*rows, [Phrase(f"... {count - len(rows):,} more", "", more)]]
    return Section(title, [Table(rows) if rows else Paragraph("none")])


def unread_note(tensors: Iterable[Tensor]) -> list[ViewPart]:
    """Or what light mode has not looked at would pass for finite. A dump says so of each."""
    count = sum(
        not isinstance(tensor, DumpedTensor)
        and tensor.summary is None
        and tensor.node.kind is Kind.COMPUTE
        and not tensor.layout.form
        for tensor in tensors
    )
    text = f"{counted(count, 'result')} had no summary made, so a NaN or Inf there would not show."
    return [Paragraph(Phrase(text, "warn"))] if count else []


def heading(text: str, *links: str | Phrase) -> Paragraph:
    return Paragraph([Phrase(text, "strong"), *links])


def summary_data(summary: Summary | None) -> dict[str, Any] | None:
    if summary is None:
        return None
    data = {name: getattr(summary, name) for name in COUNTS + MOMENTS}
    data["std"] = math.sqrt(abs(summary.variance))
    is_unknown = math.isnan(summary.mean_abs) and not math.isnan(summary.mean)
    return data | {"mean_abs": None} if is_unknown else data  # DebugNumericSummary lacks it.


def known_data(summary: Summary | None, health: Health | None) -> dict[str, Any] | None:
    """The summary, with None for what a dump does not tell."""
    if summary is not None or health is None:
        return summary_data(summary)
    data = {name: getattr(health, name, None) for name in COUNTS + MOMENTS}
    return data | {"std": None, "is_nonfinite": health.is_nonfinite}
