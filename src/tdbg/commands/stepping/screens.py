"""What the stepper shows: its nodes, and the outcome of a move."""

from __future__ import annotations

from typing import Any

from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.links import Links
from tdbg.commands.values import printing
from tdbg.commands.values.options import Options
from tdbg.commands.views import (
    Column,
    Lazy,
    Lines,
    Listing,
    Paragraph,
    Phrase,
    Section,
    Table,
    Text,
    View,
    ViewPart,
)
from tdbg.errors import ValueUnavailable
from tdbg.model.graph import Tensor
from tdbg.model.stepping import LABELS, Move, Stepper

_POINTER = "-->"
_LEGEND = {_POINTER: "next", **LABELS}
_BEFORE, _AFTER = 3, 3  # nodes that a move shows around the pointer
_MOST_NAMES, _MOST_ELEMENTS = 12, 64
_MENU = {"step": "step", "back": "back", "nodes": "lsn", "leave": "exit_stepper"}


def nodes_view(cursor: Cursor, stepper: Stepper, lower: int = 0, upper: int | None = None) -> View:
    places = range(len(stepper.nodes))[lower:upper]
    rows = _Rows(stepper)
    entries = [Phrase(f"{sign} {meaning}  ", "faint") for sign, meaning in _LEGEND.items()]
    legend = Lines([[*entries[:4]], [*entries[4:]]])
    parts: list[ViewPart] = [Section("", [_title(cursor, stepper), legend])]
    parts += [rows.listing(places)] if places else []
    data = _position(cursor, stepper) | {"nodes": Lazy(places, rows.data), "legend": LABELS}
    return View(data, parts, _menu())


def move_view(cursor: Cursor, stepper: Stepper, move: Move) -> View:
    at = stepper.next_at
    nearby = range(len(stepper.nodes))[max(at - _BEFORE, 0) : at + _AFTER]
    parts: list[ViewPart] = [_title(cursor, stepper)]
    parts += [_Rows(stepper).listing(nearby)] if nearby else []
    parts += _effects(cursor.links, move) if move.feeds or move.updated or move.restored else []
    value = _value(cursor, move.tensor)
    said = value.data.get("changed", "")
    if notes := [Paragraph(Phrase(note, "warn")) for note in move.notes if note not in said]:
        parts.append(Section("", [*notes]))
    data = value.data | _position(cursor, stepper)
    data |= {
        "node": move.node and move.node.name,
        "inputs": dict(move.feeds),
        "updated": list(move.updated),
        "restored": list(move.restored),
        "notes": list(move.notes),
    }
    return View(data, [*parts, *value.parts], [*_menu(), *value.menu])


class _Rows:
    """The nodes and the pointer are taken now, since rows are made when they come into sight."""

    def __init__(self, stepper: Stepper) -> None:
        self._stepper, self._nodes, self._next = stepper, stepper.nodes, stepper.next_at

    def listing(self, places: range) -> Listing:
        columns = [
            Column("", len(_POINTER)),
            Column("#", len(str(places[-1])), is_number=True),
            Column("labels", len(LABELS)),
            Column("node", 4, narrowest=20),
            Column("type", 4, rank=2),
            Column("line", 4, rank=1),
        ]
        focus = places.index(self._next) if self._next in places else None
        if len(places) <= _BEFORE + _AFTER:
            return cells.listing(columns, list(map(self._cells, places)))
        return cells.listing(columns, Lazy(places, self._cells), focus)

    def data(self, at: int) -> dict[str, Any]:
        node = self._nodes[at]
        return {"index": at, "name": node.name, "op": node.op, "labels": self._labels(at)}

    def _cells(self, at: int) -> list[Text]:
        node, links, is_next = self._nodes[at], Links(None), at == self._next
        return [
            Phrase(_POINTER * is_next, "strong"),
            Phrase(str(at), "faint"),
            self._labels(at),
            Phrase(node.name, "strong" if is_next else "", links.command("cont", target=node.name)),
            Phrase(str(node.outputs[0].layout) if node.outputs else "", "faint"),
            cells.place_link(links, node),
        ]

    def _labels(self, at: int) -> str:
        nodes = self._stepper.nodes  # A live program may have gone on since.
        is_same = at < len(nodes) and nodes[at].name == self._nodes[at].name
        return self._stepper.labels(at) if is_same else ""


def _title(cursor: Cursor, stepper: Stepper) -> Paragraph:
    at, count = stepper.next_at, len(stepper.nodes)
    where = f"after {at:,} of {cells.counted(count, 'node')}" if count else "no node has run yet"
    return cells.heading(f"Step {cursor.position}", Phrase(f", {where}", "faint"))


def _position(cursor: Cursor, stepper: Stepper) -> dict[str, Any]:
    at, nodes = stepper.next_at, stepper.nodes
    following = nodes[at].name if at < len(nodes) else None
    return {"step": cursor.position, "next": following, "next_index": at, "count": len(nodes)}


def _effects(links: Links, move: Move) -> list[ViewPart]:
    feeds: list[list[Text]] = [
        [links.tensor(name), Phrase(source, "warn" if source == "override" else "faint")]
        for name, source in move.feeds.items()
    ]
    tables: dict[str, list[list[Text]]] = {
        "Inputs": feeds,
        "Updated": [[links.tensor(name)] for name in move.updated],
        "Restored": [[links.tensor(name)] for name in move.restored],
    }
    return [Section(title, [Table(_cut(rows))]) for title, rows in tables.items() if rows]


def _cut(rows: list[list[Text]]) -> list[list[Text]]:
    more = len(rows) - _MOST_NAMES
    return [*rows[:_MOST_NAMES], [Phrase(f"... {more:,} more", "faint")]] if more > 0 else rows


def _value(cursor: Cursor, tensor: Tensor | None) -> View:
    """A move has happened, whether or not its value can be shown."""
    blank: dict[str, Any] = dict.fromkeys(("name", "dtype", "shape", "values", "summary"))
    if tensor is None:
        return View(blank)
    try:
        cursor.array(tensor)
    except ValueUnavailable as error:
        why, layout = str(error), tensor.layout
        data = {"name": tensor.name, "dtype": layout.dtype, "shape": layout.shape}
        text = why if why.startswith(tensor.name) else why[0].upper() + why[1:]
        return View(blank | data | {"why_no_values": why}, [Paragraph(Phrase(text, "warn"))])
    return printing.tensor_view(cursor, "pt", tensor, "", Options(glance=_MOST_ELEMENTS))


def _menu() -> list[Phrase]:
    return [Phrase(text, "", line) for text, line in _MENU.items()]
