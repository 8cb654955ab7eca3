"""The ranks of a job."""

from __future__ import annotations

from typing import Any

from tdbg.analysis.figures.rank_map import FIGURES
from tdbg.commands.cursor import Cursor
from tdbg.commands.navigating import ranks
from tdbg.ui.web import overview
from tdbg.ui.web.routes import Query, route


@route("rank")
def steps_of_rank(cursor: Cursor, query: Query) -> dict[str, Any]:
    """What the state says of the rank that a URL with none leads to."""
    kept = cursor.part.kept_steps
    usual = query.desk.state()["first_step"]
    first = cursor.first_step if usual is None else min(kept, key=lambda n: abs(n - usual))
    return {"rank": cursor.rank, "kept_steps": kept, "first_step": first}


@route("ranks")
def by_steps(cursor: Cursor, query: Query) -> dict[str, Any]:
    return overview.rank_map(
        cursor,
        query.choice("figure", tuple(FIGURES)),
        most_rows=min(max(query.integer("rows", overview.RANK_ROWS), 8), 128),
        ranks=ranks.span(query.text("ranks", ":")),
        steps=ranks.span(query.text("steps", ":")),
    )
