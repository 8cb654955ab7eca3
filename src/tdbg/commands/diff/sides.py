"""The ops of a step in both runs, side by side."""

from __future__ import annotations

import functools

from tdbg.analysis import wording
from tdbg.analysis.diff.agreement import ALIKE, DIFFERENT, SAME, UNKNOWN
from tdbg.analysis.diff.steps import StepPair
from tdbg.analysis.diff.walk import Fork
from tdbg.commands.links import Links
from tdbg.commands.views import Column, Lazy, Listing, Phrase, Text
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind

Row = tuple[Node | None, Node | None]

LEGEND = "= equal, ~ alike, ! different, ? not known, - only in A, + only in B"
_BEFORE, _AFTER = 3, 5
_MARKS = {
    SAME: Phrase("=", "good"),
    ALIKE: Phrase("~", "good"),
    UNKNOWN: Phrase("?", "faint"),
    DIFFERENT: Phrase("!", "bad"),
}
_VALUE_WIDTH, _NARROWEST = 10, 16


def listing(pair: StepPair, fork: Fork | None, links: Links, *, is_whole: bool) -> Listing:
    """In B's order. Without `is_whole`, a few rows around the fork."""
    rows = _rows(pair, fork, is_whole)
    at = None
    if fork is not None:
        side, node = (0, fork.a) if fork.shape == "removed" else (1, fork.b)
        at = next((n for n, row in enumerate(rows) if row[side] is node), None)
    if not is_whole:
        rows, at = rows[max((at or 0) - _BEFORE, 0) : (at or 0) + _AFTER + 1], None
    widths = [max((len(n.name) for row in rows if (n := row[s])), default=1) for s in (0, 1)]
    mean = Column("mean", _VALUE_WIDTH, is_number=True)
    shapes = [str(n.outputs[0].layout) for row in rows[:500] for n in row if n and n.outputs]
    dtype = Column("tensor", max(map(len, shapes), default=0), rank=1, narrowest=12)
    a, b = (Column(t, w, narrowest=_NARROWEST) for t, w in zip("AB", widths, strict=True))
    cells = functools.partial(_cells, pair, fork, links)
    return Listing([a, dtype, mean, Column("", 1), b, dtype, mean], Lazy(rows, cells), at)


def _rows(pair: StepPair, fork: Fork | None, is_whole: bool) -> list[Row]:
    alignment, (ours, theirs) = pair.alignment, pair.relevant
    named = (fork.a, fork.b) if fork else ()
    if fork is not None and fork.b not in theirs:
        theirs = sorted([*theirs, fork.b], key=lambda node: node.ref)

    def is_shown(node: Node) -> bool:
        is_minor = alignment.is_looked_through(node) or (not is_whole and node.kind is Kind.VIEW)
        return node in named or not is_minor

    # One of A's alone stands before the first paired node that follows it.
    before: dict[Node | None, list[Row]] = {}
    alone: list[Row] = []
    for a in ours:
        if a not in alignment.of_a:
            alone += [(a, None)] * is_shown(a)
        elif alone and is_shown(alignment.of_a[a]):
            before[alignment.of_a[a]], alone = alone, []
    rows: list[Row] = []
    for b in filter(is_shown, theirs):
        if b in before:
            rows += before.pop(b)
        rows.append((alignment.of_b.get(b), b))
    return [*rows, *(row for rest in before.values() for row in rest), *alone]


def _cells(pair: StepPair, fork: Fork | None, links: Links, row: Row) -> list[Text]:
    a, b = row
    x, y = (node.outputs[0] if node and node.outputs else None for node in row)
    mark = Phrase("-" if b is None else "+" if a is None else "", "warn")
    if a and b and x and y:
        judged = [(pair.judge(*p), *p) for p in zip(a.outputs, b.outputs, strict=False)]
        agreement, x, y = next((each for each in judged if each[0] is DIFFERENT), judged[0])
        mark = _MARKS[agreement]
    is_fork = fork is not None and (a is fork.a if fork.shape == "removed" else b is fork.b)
    return [
        Phrase(a.name, "bad" if is_fork else "") if a else "",
        *_figures(x, ""),
        mark,
        links.node(b.name, "bad" if is_fork else "") if b else "",
        *_figures(y, links.command("pt", target=y.name) if y else ""),
    ]


def _figures(tensor: Tensor | None, command: str) -> list[Text]:
    if tensor is None:
        return ["", ""]
    mean = wording.figure(tensor.summary.mean) if tensor.summary else ""
    return [Phrase(str(tensor.layout), "faint"), Phrase(mean, "", command)]
