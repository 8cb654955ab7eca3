"""The tables and the data of `lp`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from tdbg.analysis.profile.choosing import Choice
from tdbg.analysis.profile.profiles import Profile
from tdbg.analysis.profile.totals import Total
from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.links import Links
from tdbg.commands.profile import options, units
from tdbg.commands.views import Column, Lazy, Listing, Phrase, Text
from tdbg.model.dtypes import Array

COSTS = ("op_time", "total_time", "memory")
NO_MODULE = "(no module)"


@dataclass(frozen=True)
class Asked:
    """What `lp` was given, from which its links differ in a part."""

    links: Links
    choice: Choice
    unit: str = "us"
    is_average: bool = False
    by: str | None = None
    sort_by: str | None = None
    reverse: bool = False

    def link(self, text: str, **changes: Any) -> Phrase:
        new = replace(self, **changes)
        words = options.spelled(new.choice, new.unit, is_average=new.is_average)
        words += ["--by", new.by] * bool(new.by) + ["-s", new.sort_by] * bool(new.sort_by)
        return Phrase(text, "", self.links.command("lp", *words, *["-r"] * new.reverse))

    def ops(self, text: str, choice: Choice) -> Phrase:
        """A link to the ops of a total, the costliest first."""
        return self.link(text, choice=choice, by=None, sort_by="op_time", reverse=True)

    def column(self, title: str, name: str, width: int = 0, **more: Any) -> Column:
        """A click on its title sorts by it."""
        is_sorted = name == self.sort_by
        reverse = not self.reverse if is_sorted else name in (*COSTS, "nodes")
        title += f" ({self.unit})" * name.endswith("_time")
        title += (" v" if self.reverse else " ^") * is_sorted
        column = Column(self.link(title, sort_by=name, reverse=reverse), width, **more)
        return replace(column, rank=0) if is_sorted else column


def of_ops(profile: Profile, listed: Array, asked: Asked) -> Listing:
    links, unit = asked.links, asked.unit

    def row(at: int) -> list[Text]:
        node, size = profile.nodes[at], int(profile.memory[at])
        return [
            profile.devices[at],
            links.node(node.name),
            node.op,
            *(units.in_unit(column[at], unit) for column in times),
            cells.size(size) if size else "",
            cells.place_link(links, node),
        ]

    times = profile.start, profile.op_time, profile.total_time
    start, op_time, total_time = (len(units.in_unit(c[listed].max(), unit)) for c in times)
    longest = max(len(profile.nodes[at].name) for at in listed.tolist())
    columns = [
        asked.column("device", "device", rank=3 if len(set(profile.devices)) > 1 else 6),
        asked.column("node", "node", width=longest, narrowest=22),
        asked.column("op type", "op_type", rank=5, narrowest=12),
        asked.column("start", "start_time", width=start, is_number=True, rank=4),
        asked.column("op", "op_time", width=op_time, is_number=True),
        asked.column("total", "total_time", width=total_time, is_number=True),
        asked.column("memory", "memory", width=7, is_number=True, rank=2),
        asked.column("line", "line", rank=1, narrowest=16),
    ]
    return cells.listing(columns, Lazy(listed.tolist(), row))


def of_totals(cursor: Cursor, listed: list[Total], by: str, whole: float, asked: Asked) -> Listing:
    """`whole` is the op time that shares are of."""

    def row(total: Total) -> list[Text]:
        return [
            asked.ops(label(cursor, total, by), narrowed(asked.choice, total, by)),
            f"{total.nodes:,}",
            units.in_unit(total.op_time, asked.unit),
            units.share(total.op_time, whole),
            units.bar(total.op_time, whole),
            units.in_unit(total.total_time, asked.unit),
            cells.size(total.memory) if total.memory else "",
        ]

    columns = [
        asked.column(by.replace("_", " "), "node", narrowest=20),
        asked.column("nodes", "nodes", is_number=True, rank=2),
        asked.column("op", "op_time", is_number=True),
        Column("share", 0, is_number=True),
        Column("", units.BAR, rank=3),
        asked.column("total", "total_time", is_number=True),
        asked.column("memory", "memory", is_number=True, rank=1),
    ]
    return cells.listing(columns, Lazy(listed, row))


def label(cursor: Cursor, total: Total, by: str) -> str:
    if by == "line":
        file, line = total.key
        return f"{cursor.excerpts.path(file)}:{line}" if file else "(no line)"
    return str(total.key or NO_MODULE)


def narrowed(choice: Choice, total: Total, by: str) -> Choice:
    if by == "line":
        return replace(choice, place="{}:{}".format(*total.key))
    if by == "module":
        return replace(choice, module=total.key)
    if by == "phase":
        return replace(choice, phase=total.key)
    pattern = options.exactly(total.key)
    return replace(choice, device=pattern) if by == "device" else replace(choice, op=pattern)


def op_data(profile: Profile, at: int, unit: str) -> dict[str, Any]:
    node = profile.nodes[at]
    frame = node.location
    return {
        "name": node.name,
        "op": node.op,
        "device": profile.devices[at],
        "phase": node.phase,
        "scope": node.site.scope,
        "start_time": units.number(profile.start[at], unit),
        "op_time": units.number(profile.op_time[at], unit),
        "total_time": units.number(profile.total_time[at], unit),
        "memory": int(profile.memory[at]),
        "file": frame and frame.file,
        "line": frame and frame.line,
    }


def total_data(total: Total, by: str, unit: str) -> dict[str, Any]:
    key = {"file": total.key[0], "line": total.key[1]} if by == "line" else {"name": total.key}
    return key | cost_data(total, unit)


def cost_data(total: Total, unit: str) -> dict[str, Any]:
    return {
        "count": total.nodes,
        "op_time": units.number(total.op_time, unit),
        "total_time": units.number(total.total_time, unit),
        "memory": total.memory,
    }
