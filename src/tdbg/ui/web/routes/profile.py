"""The profile: its timeline, tables, source and trace. Times are in nanoseconds."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.profile import timeline
from tdbg.analysis.profile.choosing import Choice, Interval, choose, ordered
from tdbg.analysis.profile.profiles import Profile
from tdbg.analysis.profile.timeline import Span
from tdbg.analysis.profile.totals import GROUPINGS, Total, of_lines, totals
from tdbg.commands import cells, syntax
from tdbg.commands.browsing import code
from tdbg.commands.cursor import Cursor
from tdbg.commands.profile import finding, options, tables
from tdbg.commands.profile.listing import SORTINGS, sorted_totals
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.model.op import PHASES
from tdbg.ui.web import outputs
from tdbg.ui.web.routes import Binary, Query, route
from tdbg.ui.web.windows import remembered, window

_MOST_PIXELS = 4000
_THINNEST = 3  # pixels, below which neighbours are drawn as one


@route("profile/summary")
def summary(cursor: Cursor, query: Query) -> dict[str, Any]:
    """Of the whole step. `missing` says why there is no profile."""
    try:
        profile = _profile(cursor, query)
    except UsageError as reason:
        return {"missing": str(reason)}
    every = np.arange(len(profile.nodes))
    return {
        "step": profile.step,
        "title": finding.title(profile),
        "count": len(profile.nodes),
        "duration": profile.duration,
        "remarks": finding.remarks(cursor, profile),
        "devices": [_total(cursor, t, "device") for t in totals(profile, every, "device")],
        "phases": [_total(cursor, t, "phase") for t in totals(profile, every, "phase")],
    }


@route("profile/timeline")
def spans(cursor: Cursor, query: Query) -> dict[str, Any]:
    """What a strip of `width` pixels shows. An op that the filters leave out is `dim`."""
    profile, choice = _profile(cursor, query), _choice(query)
    start, end = query.number("from", 0.0), query.number("to", profile.duration)
    thinnest = _THINNEST * (end - start) / min(max(query.integer("width", 1000), 1), _MOST_PIXELS)
    every = np.arange(len(profile.nodes))
    nested = remembered(cursor.index, "spans", profile, lambda: timeline.spans(profile, every))
    chosen = set(choose(profile, replace(choice, start=None)).tolist())
    lanes = []
    for device, listed in nested.items():
        in_sight = (span for span in listed if span.end >= start and span.start <= end)
        lanes.append({"device": device, "spans": _drawn(profile, in_sight, chosen, thinnest)})
    return {"lanes": lanes}


@route("profile/table")
def table(cursor: Cursor, query: Query) -> dict[str, Any]:
    """The ops, or with `by` their totals. `op_time` is that of all that pass the filters."""
    profile, choice = _profile(cursor, query), _choice(query)
    by, reverse = query.choice("by", ["", *GROUPINGS]), query.flag("reverse")
    sort_by = query.choice("sort", ["start_time", "nodes", *SORTINGS])

    def listed() -> tuple[Array, Any]:
        chosen = choose(profile, choice)
        if by:
            return chosen, sorted_totals(totals(profile, chosen, by), sort_by, reverse=reverse)
        return chosen, ordered(profile, chosen, sort_by, reverse=reverse).tolist()

    key = profile, choice, by, sort_by, reverse
    chosen, items = remembered(cursor.index, "profile", key, listed)
    rows = window(query, items, lambda x: _total(cursor, x, by) if by else _op(profile, x))
    return rows | {"ops": len(chosen), "op_time": float(profile.op_time[chosen].sum())}


@route("profile/source")
def source(cursor: Cursor, query: Query) -> dict[str, Any]:
    """The file `source`, or else the user's costliest."""
    profile = _profile(cursor, query)
    any_line = replace(_choice(query), file=None, first_line=None, stop_line=None, place=None)
    chosen = choose(profile, any_line)
    index = cursor.index_of(profile.step)
    paths = code.users_first(cursor, index.lines.keys() & cursor.part.sources.keys())
    costliest = (total.key[0] for total in totals(profile, chosen, "line"))
    usual = next((path for path in (*costliest, *paths) if path in paths), None)
    if (name := query.text("source", usual)) is None:
        raise UsageError("no op of this step ran in a file that was kept.")
    file = cursor.source(name)
    costs = of_lines(profile, chosen, file.path)
    text = dict(enumerate(syntax.highlighted(file.lines), 1)) or dict.fromkeys(sorted(costs), "")
    return {
        "file": file.path,
        "files": {path: cursor.excerpts.path(path) for path in paths},
        "ops": len(chosen),
        "op_time": float(profile.op_time[chosen].sum()),
        "lines": [
            {"line": n, "code": outputs.text(line), "cost": _cost(costs[n]) if n in costs else None}
            for n, line in text.items()
        ],
    }


@route("profile/trace")
def trace(cursor: Cursor, query: Query) -> Binary:
    profile, left_out = _profile(cursor, query), list[str]()
    content = b"".join(finding.trace(cursor, profile, Choice(), left_out))
    lack = f".without-{len(left_out)}-of-the-ranks" * bool(left_out)
    return Binary(content, f"step{profile.step}{lack}.trace.json")


def _profile(cursor: Cursor, query: Query) -> Profile:
    return finding.profile_at(cursor, is_average=query.flag("average"))


def _choice(query: Query) -> Choice:
    """The page's texts are no patterns."""
    device, op, file = (
        options.exactly(text) if (text := query.text(name, "")) else None
        for name in ("device", "op", "file")
    )
    search, line = query.text("search", ""), query.integer("line", None)
    module = query.text("module", None)
    return Choice(
        device=device,
        name=re.compile(re.escape(search), re.IGNORECASE) if search else None,
        op=op,
        file=file,
        first_line=line,
        stop_line=None if line is None else line + 1,
        start=Interval(query.number("from", 0.0), query.number("to", math.inf)),
        phase=query.choice("phase", ["", *PHASES]) or None,
        module="" if module == tables.NO_MODULE else module,
        place=query.text("place", None),
    )


def _drawn(
    profile: Profile, in_sight: Iterable[Span], chosen: set[int], thinnest: float
) -> list[dict[str, Any]]:
    drawn: list[dict[str, Any]] = []
    crowds: dict[tuple[int, bool], dict[str, Any]] = {}  # the latest thin one, by depth
    for span in in_sight:
        is_thin, is_dim = span.end - span.start < thinnest, span.op >= 0 and span.op not in chosen
        crowd = crowds.get((span.depth, is_dim)) if is_thin else None
        if crowd is not None and span.end - crowd["start"] < 2 * thinnest:
            crowd["end"], crowd["count"] = span.end, crowd["count"] + 1
            continue
        drawn.append(
            {name: getattr(span, name) for name in ("name", "phase", "depth", "start", "end")}
        )
        drawn[-1] |= {
            "count": 1,
            "dim": is_dim,
            "op": None if span.op < 0 else _op(profile, span.op),
        }
        if is_thin:
            crowds[span.depth, is_dim] = drawn[-1]
    return drawn


def _op(profile: Profile, at: int) -> dict[str, Any]:
    node, size = profile.nodes[at], int(profile.memory[at])
    frame = node.location
    return {
        "name": node.name,
        "op": node.op,
        "device": profile.devices[at],
        "start_time": float(profile.start[at]),
        "op_time": float(profile.op_time[at]),
        "total_time": float(profile.total_time[at]),
        "memory": cells.size(size) if size else "",
        "place": frame and {"file": frame.file, "line": frame.line, "text": wording.place(frame)},
    }


def _total(cursor: Cursor, total: Total, by: str) -> dict[str, Any]:
    """`filter` has the parameters that leave only its ops."""
    name = tables.label(cursor, total, by)
    narrowed: dict[str, Any] = {"op" if by == "op_type" else by: name}
    if by == "line":
        narrowed = {"place": tables.narrowed(Choice(), total, by).place}
    return {"name": name, "filter": narrowed, **_cost(total)}


def _cost(total: Total) -> dict[str, Any]:
    return {
        "nodes": total.nodes,
        "op_time": total.op_time,
        "total_time": total.total_time,
        "memory": cells.size(total.memory) if total.memory else "",
    }
