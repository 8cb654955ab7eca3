"""The fetches and feeds of a step that is one run of a static graph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tdbg.analysis.index import StepIndex
from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.views import Section, Text, ViewPart
from tdbg.model.graph import Tensor

_MOST_ROWS = 16


def parts(cursor: Cursor, index: StepIndex) -> list[ViewPart]:
    """None for any other step."""
    if (run := index.graph_run) is None:
        return []
    links = cursor.links_in(index.number)

    def row(name: str, tensor: Tensor | None) -> list[Text]:
        if tensor is None:
            return [name, "", "", ""]
        return [name, cells.tensor_link(links, tensor), str(tensor.layout), cells.content(tensor)]

    def table(title: str, tensors: Mapping[str, Tensor | None], more: str) -> Section:
        rows = [row(*pair) for pair in [*tensors.items()][:_MOST_ROWS]]
        return cells.cut_table(title, rows, len(tensors), links.command(more))

    return [table("Fetches", run.fetches, "lt"), table("Feeds", run.feeds, "pf")]


def data(index: StepIndex) -> dict[str, Any]:
    if (run := index.graph_run) is None:
        return {}
    names = {
        side: {name: tensor and tensor.name for name, tensor in tensors.items()}
        for side, tensors in run._asdict().items()
    }
    return {"graph_run": names}
