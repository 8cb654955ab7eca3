"""The recorded files, the ops of their lines, and stacks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from tdbg.analysis import wording
from tdbg.analysis.calls import Line, calls_of, is_suspect
from tdbg.commands import cells, syntax
from tdbg.commands.browsing import code
from tdbg.commands.cursor import Cursor
from tdbg.model.graph import Node
from tdbg.model.location import Frame, Stack, user_frame
from tdbg.ui.web import outputs
from tdbg.ui.web.fault import fault_in_step
from tdbg.ui.web.routes import Query, route
from tdbg.ui.web.routes.ops import marks, row_of
from tdbg.ui.web.windows import remembered, window


class _Remark(NamedTuple):
    """What the report says about a line."""

    file: str
    line: int
    tone: str
    title: str
    text: str


@route("source/files")
def files(cursor: Cursor, query: Query) -> dict[str, Any]:
    """`first` is where the page opens: at the origin, a finding, or the user's busiest line."""
    index, lines = cursor.index, calls_of(cursor.index).files
    remarks = [remark for remark in _remarks(cursor) if remark.file in cursor.part.sources]
    paths = code.users_first(cursor, cursor.part.sources)
    listed = [
        {
            "file": path,
            "text": cursor.excerpts.path(path),
            "is_user": path in index.user_files,
            "ops": sum(map(len, index.lines.get(path, {}).values())),
            "remark": next((r._asdict() for r in remarks if r.file == path), None),
        }
        for path in paths
    ]
    own = [line for path in paths for line in lines.get(path, {}).values() if not line.only_calls]
    busiest = max(own, key=lambda line: (line.frame.is_user, line.ops), default=None)
    first = remarks[0] if remarks else busiest and busiest.frame
    return {"files": listed, "first": first and {"file": first.file, "line": first.line}}


@route("source/file")
def file(cursor: Cursor, query: Query) -> dict[str, Any]:
    source = cursor.source(query.text("file"))
    lines = calls_of(cursor.index).files.get(source.path, {})
    remarks = [remark for remark in _remarks(cursor) if remark.file == source.path]
    text = dict(enumerate(syntax.highlighted(source.lines), 1))
    numbers = text or sorted({*lines, *(remark.line for remark in remarks)})
    return {
        "file": source.path,
        "text": cursor.excerpts.path(source.path),
        "is_kept": bool(source.lines) or not source.size,
        "has_changed": code.has_changed(source),
        "remarks": [remark._asdict() for remark in remarks],
        "lines": [
            {"line": n, "code": outputs.text(text.get(n, "")), **_counts(lines.get(n))}
            for n in numbers
        ],
    }


@route("source/places")
def places(cursor: Cursor, query: Query) -> dict[str, Any]:
    """The lines that ops ran under, with `search` in their place, function or code."""
    lines, excerpts = calls_of(cursor.index).files, cursor.excerpts
    word, found = query.text("search", "").strip().lower(), []
    for path in code.users_first(cursor, lines):
        shown = excerpts.path(path)
        for number, line in sorted(lines[path].items()):
            text = f"{shown}:{number} {line.frame.function} {excerpts.code(line.frame)}"
            if word in text.lower():
                found.append(line)
    return window(query, found, lambda line: _frame(cursor, line.frame) | _counts(line))


@route("source/ops")
def ops(cursor: Cursor, query: Query) -> dict[str, Any]:
    """`chosen` is the one to show: `node`, or else that at fault, a non-finite one or the first."""
    calls, fault = calls_of(cursor.index), fault_in_step(cursor)
    line = calls.files.get(cursor.source(query.text("file")).path, {}).get(query.integer("line"))

    def find() -> tuple[list[Node], Node | None]:
        nodes = calls.nodes(line) if line else []
        if fault is not None and fault.node in nodes:
            return nodes, fault.node
        return nodes, next(filter(is_suspect, nodes), nodes[0] if nodes else None)

    nodes, usual = remembered(cursor.index, "ops of a line", line and line.frame, find)
    chosen = cursor.node(name) if (name := query.text("node", "")) else usual
    facts = {"chosen": chosen and chosen.name, "revealed": row_of(chosen, nodes)}
    return window(query, nodes, lambda node: marks(node, fault)) | _counts(line) | facts


@route("source/stack")
def stack(cursor: Cursor, query: Query) -> dict[str, Any]:
    node = cursor.node(query.text("node"))
    site, frame = node.site, node.location
    is_backward = node.phase == "backward"
    stacks: dict[str, Stack] = {
        "Stack": site.stack,
        "Stack of its forward op" if is_backward else "Last written at": site.related,
    }
    return {
        "node": node.name,
        "phase": node.phase,
        "place": frame and _frame(cursor, frame),
        "outputs": [
            {
                "name": tensor.name,
                "layout": str(tensor.layout),
                "content": outputs.text(cells.content(tensor)),
            }
            for tensor in node.outputs
        ],
        "stacks": [
            {"title": title, "frames": [_frame(cursor, each) for each in frames]}
            for title, frames in stacks.items()
            if frames
        ],
    }


def _frame(cursor: Cursor, frame: Frame) -> dict[str, Any]:
    return {
        "file": frame.file,
        "line": frame.line,
        "text": wording.place(frame),
        "path": cursor.excerpts.path(frame.file),
        "function": frame.function,
        "code": cursor.excerpts.code(frame),
        "is_user": frame.is_user,
    }


def _counts(line: Line | None) -> dict[str, Any]:
    if line is None:
        return {}
    return {"ops": line.ops, "suspect": line.suspect, "only_calls": line.only_calls}


def _remarks(cursor: Cursor) -> Iterator[_Remark]:
    job, part = cursor.job, cursor.any_part
    if (verdict := cursor.verdict) is not None:
        if (frame := verdict.frame) is not None:
            title = f"{verdict.value} born here in step {verdict.origin.step}"
            yield _Remark(frame.file, frame.line, "bad", title, verdict.origin.cause)
        for place in verdict.places:
            yield _Remark(place.frame.file, place.frame.line, "warn", place.heading, place.label)
    if part and (failure := part.status.failure) and (frame := user_frame(failure.stack)):
        yield _Remark(frame.file, frame.line, "bad", failure.type, failure.message)
    for finding in job.findings:
        tone = "warn" if finding.severity == "warning" else "strong"
        if finding.file is not None and finding.line is not None:
            yield _Remark(finding.file, finding.line, tone, finding.kind, finding.message)
        for clue, label in finding.clues:
            if (clue.file, clue.line) != (finding.file, finding.line):
                yield _Remark(clue.file, clue.line, tone, finding.kind, label)
