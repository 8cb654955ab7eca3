"""The prompt's commands, and the state that the page's frame shows."""

from __future__ import annotations

from typing import Any

from tdbg.commands import words
from tdbg.commands.cursor import Cursor
from tdbg.commands.live.cursor import StillRunning
from tdbg.commands.views import Request
from tdbg.errors import UsageError
from tdbg.ui.web.routes import Query, route

# Only these run again when their URL is opened. Any other might move a program or a stepper.
_ONLY_LOOK = {
    *("report", "findings", "why", "diff", "steps", "ranks", "ri", "hits", "conditions"),
    *("lt", "pt", "pf", "eval", "compare", "trend", "whatif", "ni", "li", "lo", "ir", "tree"),
    *("ps", "ls", "lp", "where", "output", "help", "version"),
}
_NOTICES = {"exit": "Close the tab to leave, and press Ctrl-C where `tdbg web` runs."}


@route("state", waits=False)
def state(cursor: Cursor, query: Query) -> dict[str, Any]:
    return query.desk.state()


@route("cancel", "POST", waits=False)
def cancel(cursor: Cursor, query: Query) -> dict[str, Any]:
    query.desk.cancel()
    return {}


@route("command", "POST")
def command(cursor: Cursor, query: Query) -> dict[str, Any]:
    return _run(cursor, query, query.text("line"))


@route("output")
def output(cursor: Cursor, query: Query) -> dict[str, Any]:
    """What a command gave, for its URL. It is null if that would take running the command."""
    line, known = query.text("line"), query.desk.outputs.find(query.integer("id", 0))
    if known is not None and known.json["line"] == line:
        return {"output": known.json}
    return {"output": _run(cursor, query, line) if _only_looks(cursor, line) else None}


@route("lines")
def lines(cursor: Cursor, query: Query) -> dict[str, Any]:
    start = max(query.integer("start"), 0)
    stop = min(query.integer("stop"), start + 1000)
    return {
        "rows": query.desk.outputs.get(query.integer("output")).lines(
            query.integer("part"), start, stop
        )
    }


@route("complete")
def complete(cursor: Cursor, query: Query) -> dict[str, Any]:
    found = query.desk.shell.complete(query.text("line", ""))
    shown = [{"text": each, "typed": found.accept(each)} for each in found.candidates[:200]]
    return {"start": found.start, "common": found.common(), "candidates": shown}


def _only_looks(cursor: Cursor, line: str) -> bool:
    first = next((word.text for word in words.split(line)), "")
    return first in cursor.registry.by_name and cursor.registry.by_name[first].name in _ONLY_LOOK


def _run(cursor: Cursor, query: Query, line: str) -> dict[str, Any]:
    desk, only_looks = query.desk, _only_looks(cursor, line)
    if ((part := query.part()) or cursor.job.part) is not cursor.any_part:
        if only_looks:
            with cursor.looking_at(part, as_own=True):
                return _run(cursor, query, line)
        cursor.switch_to(part)
    if (step := query.integer("step", None)) is not None and cursor.stepper is None:
        cursor.go_to(step)
    elif step is not None and step != cursor.position and only_looks:
        with cursor.visiting(step):  # Moving would close the stepper.
            return _answer(query, line, step)
    try:
        return _answer(query, line, None)
    finally:
        if not only_looks and not line.lstrip().startswith(("/", "@")):
            desk.note_change()


def _answer(query: Query, line: str, step: int | None) -> dict[str, Any]:
    desk, cursor = query.desk, query.desk.shell.cursor
    try:
        view = desk.shell.execute(line)
    except StillRunning:
        view = None
    if view is None or (view.data.get("state") == "running" and not _only_looks(cursor, line)):
        # An output that says so would outlast the run. The bar does not.
        return {"line": line, "parts": [], "menu": [], "is_running": True}
    answer: dict[str, Any] = {"step": desk.shell.step if step is None else step}
    answer["rank"] = cursor.rank if cursor.any_part is not desk.usual_part else None
    if query.flag("with_data"):
        answer["data"] = view.data
    if view.request is not None:
        return answer | {"line": line, "parts": [], "menu": []} | _request(query, view.request)
    return answer | desk.outputs.add(line, view, query.columns(), desk.shell.step).json


def _request(query: Query, request: Request) -> dict[str, Any]:
    if request.kind in ("prev", "next"):
        return {"turn": request.kind}
    if request.kind not in ("search", "scroll"):
        return {"notice": _NOTICES.get(request.kind, request.argument)}
    if (shown := query.desk.outputs.find(query.integer("shown", 0))) is None:
        raise UsageError("that works on the output of a command, and none is shown.")
    if request.kind == "scroll":
        return {"reveal": shown.locate(request.argument)}
    if (pattern := request.argument or shown.pattern) is None:
        raise UsageError("type a pattern after the /.")
    shown.pattern = pattern
    after = query.integer("part", 0), query.integer("row", -1)
    if (found := shown.search(pattern, after, query.desk.shell.cursor.progress)) is None:
        raise UsageError(f"no line of a listing here matches {pattern.pattern}.")
    return {"reveal": found}
