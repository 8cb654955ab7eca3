"""How tensors and places are shown in the tables of several commands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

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
    unstyled,
)
from tdbg.model.graph import Node, Tensor
from tdbg.model.summary import COUNTS, MOMENTS, Summary

_MEASURED_ROWS = 300


def tone(tensor: Tensor) -> Style:
    """A mask is non-finite on purpose, so it is not shown as a fault."""
    return ("warn" if tensor.deliberate else "bad") if tensor.is_nonfinite else ""


def tensor_link(links: Links, tensor: Tensor) -> Phrase:
    return links.tensor(tensor.name, tone(tensor))


def node_link(links: Links, node: Node) -> Phrase:
    tones = {tone(tensor) for tensor in node.outputs}
    return links.node(node.name, "bad" if "bad" in tones else "warn" if "warn" in tones else "")


def place_link(links: Links, node: Node) -> Text:
    frame = node.location
    return links.line(wording.place(frame), frame.file, frame.line) if frame else ""


def content(tensor: Tensor) -> Phrase:
    """Such as "NaN in 3 of 64", or "-1.2 to 4" if all is finite."""
    if (summary := tensor.summary) is None:
        return Phrase("not summarised", "faint")
    describe = wording.bad_counts if summary.nonfinite else wording.value_range
    return Phrase(describe(summary), tone(tensor))


def bad_count(summary: Summary | None) -> str:
    """Such as "3 NaN" or "2 Inf". It is empty if all is finite."""
    if summary is None or not summary.nonfinite:
        return ""
    kind = "NaN+Inf" if summary.nan and summary.inf else wording.bad_kinds(summary)
    return f"{summary.nonfinite:,} {'Inf' if ' or ' in kind else kind}"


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
        replace(c, width=max(c.width, width), rank=c.rank if width or not c.rank else 99)
        for c, width in zip(columns, widths or [0] * len(columns), strict=True)
    ]
    return Listing(fitted, rows, focus)


def cut_table(title: str, rows: list[list[Text]], count: int, more: str) -> Section:
    """The first rows of `count`. The command `more` shows the others."""
    if count > len(rows):
        rows = [*rows, [Phrase(f"... {count - len(rows):,} more", "", more)]]
    return Section(title, [Table(rows) if rows else Paragraph("none")])


def heading(text: str, *links: str | Phrase) -> Paragraph:
    return Paragraph([Phrase(text, "strong"), *links])


def summary_data(summary: Summary | None) -> dict[str, float] | None:
    return None if summary is None else {name: getattr(summary, name) for name in COUNTS + MOMENTS}
