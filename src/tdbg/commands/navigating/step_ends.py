"""What goes into a step and what comes out: its feeds and fetches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tdbg.analysis.index import StepIndex
from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.views import Section, Text, ViewPart
from tdbg.model.graph import Tensor

_MOST_ROWS = 12


def table(cursor: Cursor, title: str, tensors: Sequence[Tensor], more: str) -> Section:
    """The command `more` shows those that are left out."""
    rows = [_row(cursor, tensor) for tensor in tensors[:_MOST_ROWS]]
    return cells.cut_table(title, rows, len(tensors), more)


def of_graph_run(cursor: Cursor, index: StepIndex) -> list[ViewPart]:
    """By the program's own names, if the step is one run of a static graph."""
    if (run := index.graph_run) is None:
        return []

    def named(title: str, tensors: Mapping[str, Tensor | None], more: str) -> Section:
        rows = [[name, *_row(cursor, tensor)] for name, tensor in [*tensors.items()][:_MOST_ROWS]]
        line = cursor.links_in(index.number).command(more)
        return cells.cut_table(title, rows, len(tensors), line)

    return [named("Fetches", run.fetches, "lt"), named("Feeds", run.feeds, "pf")]


def data(index: StepIndex, feeds: Sequence[Tensor], fetches: Sequence[Tensor]) -> dict[str, Any]:
    names = {"feeds": [t.name for t in feeds], "fetches": [t.name for t in fetches]}
    return names | graph_run_data(index)


def graph_run_data(index: StepIndex) -> dict[str, Any]:
    if (run := index.graph_run) is None:
        return {}
    names = {
        side: {name: tensor and tensor.name for name, tensor in tensors.items()}
        for side, tensors in run._asdict().items()
    }
    return {"graph_run": names}


def _row(cursor: Cursor, tensor: Tensor | None) -> list[Text]:
    if tensor is None:
        return ["", "", ""]
    return cells.tensor_row(cursor.links_in(tensor.node.block.step), tensor)
