"""The comparison with another run."""

from __future__ import annotations

import dataclasses
from typing import Any

from tdbg.commands.cursor import Cursor
from tdbg.commands.diff.command import diff
from tdbg.commands.values.parts import Plot
from tdbg.commands.views import Section, ViewPart
from tdbg.ui.web.routes import Query, route


@route("diff")
def comparison(cursor: Cursor, query: Query) -> dict[str, Any]:
    """The page draws the plot itself."""
    if cursor.against is None:
        return {"parts": None}
    tolerance = query.number("rtol", 0.0), query.number("atol", 0.0)
    view = diff.handler(cursor, None, *tolerance, query.flag("all"))
    shown = dataclasses.replace(view, parts=[part for part in view.parts if not _is_plot(part)])
    errors = view.data["errors"]
    return {
        "parts": query.desk.outputs.add("diff", shown, query.columns()).json["parts"],
        "errors": errors
        and {"step": errors["step"], "rank": errors["part"], "points": errors["by_depth"]},
    }


def _is_plot(part: ViewPart) -> bool:
    return isinstance(part, Section) and any(isinstance(each, Plot) for each in part.parts)
