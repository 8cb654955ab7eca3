"""The overview."""

from __future__ import annotations

from typing import Any

from tdbg.analysis.figures.layer_map import STATISTICS
from tdbg.commands.cursor import Cursor
from tdbg.ui.web import overview
from tdbg.ui.web.routes import Query, route


@route("overview")
def whole(cursor: Cursor, query: Query) -> dict[str, Any]:
    desk = query.desk
    return overview.data(
        cursor, lambda view: desk.outputs.add("report", view, 100, desk.shell.step)
    )


@route("overview/layers")
def layers(cursor: Cursor, query: Query) -> dict[str, Any]:
    subject = query.choice("subject", overview.SUBJECTS)
    return overview.layers(cursor, subject, query.choice("statistic", STATISTICS))
